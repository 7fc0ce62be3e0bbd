"""Huawei Ascend cube cores: one cost model, and a set of rules for each kernel."""

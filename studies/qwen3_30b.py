"""Qwen3-30B-A3B, a mixture of experts, on the Ascend 950PR."""

from pathlib import Path

from studies.common.models import build_model_study


def build(folder: Path) -> None:
    build_model_study(folder, "qwen3-30b-a3b", "Qwen3-30B-A3B", chips=["ascend-950pr"])

"""Qwen3-32B against tt_transformers' configs. Its weights do not fit one card, so this is one of four."""

from pathlib import Path

from studies.common.stack import build_stack_study


def build(folder: Path) -> None:
    title = "Qwen3-32B on four cards against tt_transformers"
    build_stack_study(folder, "qwen3-32b", title, ["blackhole-p150a"], tp=4)

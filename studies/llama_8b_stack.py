"""Llama-3.1-8B as tt_transformers runs it, against that stack's own configs."""

from pathlib import Path

from studies.common.stack import build_stack_study


def build(folder: Path) -> None:
    title = "Llama-3.1-8B against tt_transformers"
    build_stack_study(folder, "llama-3.1-8b", title, ["blackhole-p150a", "wormhole-n150"])

"""MiniCPM5-1B on the Ascend 950PR and on Blackhole."""

from pathlib import Path

from studies.common.models import build_model_study


def build(folder: Path) -> None:
    build_model_study(folder, "minicpm5-1b", "MiniCPM5-1B")

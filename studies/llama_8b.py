"""Llama-3.1-8B on the Ascend 950PR and on Blackhole."""

from pathlib import Path

from studies.common.models import build_model_study


def build(folder: Path) -> None:
    build_model_study(folder, "llama-3.1-8b", "Llama-3.1-8B")

"""Llama-3.1-8B on TT-NN, against the library's default program configs."""

from pathlib import Path

from studies.common.models import build_model_study


def build(folder: Path) -> None:
    build_model_study(
        folder,
        "llama-3.1-8b",
        "Llama-3.1-8B on TT-NN",
        chips=["blackhole-p150a-140"],
        tokens=[32, 128, 512, 2048],
        kernel="ttnn",
    )

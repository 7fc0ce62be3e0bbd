"""DeepSeek-V3, with latent attention and 256 experts, on the Ascend 950PR."""

from pathlib import Path

from studies.common.models import build_model_study


def build(folder: Path) -> None:
    build_model_study(folder, "deepseek-v3", "DeepSeek-V3", chips=["ascend-950pr"])

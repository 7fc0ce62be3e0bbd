"""What tt_transformers sets by a model's name: precision, padding and the length of prefill's pieces.

A config does not always hold that name, so the model is identified by its family and sizes. If two models
share those, the name of the config's file or folder decides, or else its `_name_or_path`.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from tilesat.inputs.models.config import Config


class Precision(NamedTuple):
    b_dtype: str
    fidelity: str
    fp32_dest_acc: int


_ATTENTION, _WIDE_ATTENTION = Precision("bfp8_b", "HiFi2", 1), Precision("bf16", "HiFi4", 1)
_MLP, _COARSE_MLP = Precision("bfp8_b", "HiFi2", 0), Precision("bfp4_b", "LoFi", 0)
_EXACT_BFP8 = Precision("bfp8_b", "HiFi4", 1)
HEAD_PRECISION = _MLP


@dataclass(frozen=True)
class StackModel:
    """The defaults are what the stack gives a model that it has no rule for."""

    name: str = "models without a rule of their own"
    # Each pair is for the accuracy setting, and for the performance setting.
    attention: tuple[Precision, Precision] = (_WIDE_ATTENTION, _ATTENTION)
    gate_up: tuple[Precision, Precision] = (_MLP, _COARSE_MLP)
    down: Precision = _MLP
    # The type of the activations that the stack otherwise narrows.
    narrow_dtype: str = "bfp8_b"
    prefill_qkv_has_fp32: bool = True
    # Some layers keep gate and up in bfp8_b under the performance setting.
    has_wider_layers: bool = False
    # The MLP's width on one chip is padded to a multiple of this many tiles.
    mlp_multiple_tiles: int = 0
    # On exactly this many Wormhole chips, the MLP's prefill runs in shorter pieces.
    short_pieces_on: int = 0
    # The workers for each DRAM bank, on a single P150.
    bank_workers: int = 0


_LLAMA_3 = StackModel("Llama 3", attention=(_ATTENTION, _ATTENTION))
_LLAMA_8B = replace(_LLAMA_3, name="Llama-3.1-8B", has_wider_layers=True, short_pieces_on=1, bank_workers=2)
_LLAMA_70B = replace(_LLAMA_3, name="Llama-3.1-70B", gate_up=(_COARSE_MLP, _COARSE_MLP))
_MISTRAL_7B = replace(_LLAMA_3, name="Mistral-7B", short_pieces_on=1)
_PHI_3_MINI = replace(_LLAMA_3, name="Phi-3-mini", prefill_qkv_has_fp32=False)
_GEMMA_27B_IT = StackModel("gemma-3-27b-it", attention=(_EXACT_BFP8, _ATTENTION), short_pieces_on=1)
_QWEN_7B = StackModel(
    "Qwen2.5-7B", (_WIDE_ATTENTION, _WIDE_ATTENTION), (_MLP, _MLP), mlp_multiple_tiles=16, short_pieces_on=2
)
_QWEN_7B_INSTRUCT = replace(
    _QWEN_7B, name="Qwen2.5-7B-Instruct", gate_up=(_EXACT_BFP8,) * 2, down=_EXACT_BFP8, narrow_dtype="bf16"
)
# By model_type, hidden_size and layers.
_BY_SIZE = {
    ("mistral", 4096, 32): _MISTRAL_7B,
    ("phi3", 3072, 32): _PHI_3_MINI,
    ("phi3", 5120, 40): StackModel("Phi-4", has_wider_layers=True),
    ("gemma3", 2560, 34): StackModel("gemma-3-4b", short_pieces_on=1),
    ("gemma3", 5376, 62): StackModel("gemma-3-27b", short_pieces_on=1),
    ("qwen2", 3584, 28): _QWEN_7B,
    ("qwen2", 5120, 64): StackModel("Qwen2.5-32B", mlp_multiple_tiles=16),
    ("qwen2", 8192, 80): StackModel("Qwen2.5-72B", mlp_multiple_tiles=32),
    ("qwen2_5_vl", 3584, 28): replace(_QWEN_7B, name="Qwen2.5-VL-7B", mlp_multiple_tiles=0),
    ("qwen2_5_vl", 5120, 64): StackModel("Qwen2.5-VL-32B", mlp_multiple_tiles=16),
    ("qwen2_5_vl", 8192, 80): StackModel("Qwen2.5-VL-72B", mlp_multiple_tiles=32),
}
_LLAMA_3_VOCABULARY = 128256
# The token that ends a turn. Only a chat model's config lists it in eos_token_id.
_QWEN_END_OF_TURN, _GEMMA_END_OF_TURN = 151645, 106
_FAMILY_NAME = re.compile(r"(meta-)?llama|mistral|phi|gemma|qwen|qwq", re.IGNORECASE)
# A name as the hub has them, such as DeepSeek-R1-Distill-Llama-8B.
_HUB_NAME = re.compile(r".+-\d+(\.\d+)?B(-.*)?")


def stack_model(config: Config, document: Mapping[str, object], path: Path | None) -> StackModel:
    name, family = _model_name(document, path).lower(), family_of(config, document)
    if name and not _FAMILY_NAME.match(name):
        return StackModel()
    size = (config.hidden, config.layers)
    if family == "llama" and config.size("vocab_size") == _LLAMA_3_VOCABULARY:
        if size == (8192, 80) and re.search(r"3[._-]1\D", name):
            return _LLAMA_70B
        return _LLAMA_8B if size == (4096, 32) else _LLAMA_3
    model = _BY_SIZE.get((family, *size), StackModel())
    ends = document.get("eos_token_id")
    ends = ends if isinstance(ends, list) else [ends]
    if model is _PHI_3_MINI and re.search(r"phi-?(3[._]5|4)", name):
        return StackModel()
    if model is _QWEN_7B and ("instruct" in name if name else _QWEN_END_OF_TURN in ends):
        return _QWEN_7B_INSTRUCT
    if model.name == "gemma-3-27b" and (re.search(r"[-_]it\b", name) if name else _GEMMA_END_OF_TURN in ends):
        return _GEMMA_27B_IT
    return model


def family_of(config: Config, document: Mapping[str, object]) -> str:
    """The config's model_type, or else what its class's name begins with."""
    stated = config.values.get("model_type") or document.get("model_type")
    by_class = re.search(r"(\w+?)For[A-Z]", str(document.get("architectures")))
    return str(stated or (by_class[1] if by_class else "")).lower().removesuffix("_text")


def _model_name(document: Mapping[str, object], path: Path | None) -> str:
    """The model's name, or empty if nothing looks like one. The stack uses the last part of its path."""
    names = []
    if path:
        folders = path.absolute().parents
        # The hub's cache keeps a config in models--OWNER--NAME/snapshots/REVISION.
        cached = [folder.name.rpartition("--")[2] for folder in folders if folder.name.startswith("models--")]
        names = [*cached, folders[0].name] if path.stem == "config" else [path.stem]
    names.append(str(document.get("_name_or_path") or "").rstrip("/").rpartition("/")[2])
    is_named = (
        name
        for name in names
        if (_FAMILY_NAME.match(name) and re.search(r"\d", name)) or _HUB_NAME.fullmatch(name)
    )
    return next(is_named, "")

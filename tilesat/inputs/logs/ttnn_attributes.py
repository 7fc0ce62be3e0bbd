"""The settings that TT-NN prints about a matmul, as option and plan columns."""

import re
from collections.abc import Callable, Iterable, Mapping

from tilesat.inputs.source import Row

_CONFIG = re.compile(r"\b(Matmul\w*ProgramConfig|MinimalMatmulConfig)\((.*?)(?:'|$)", re.DOTALL)
# Printed as (x=8;y=8), and by some releases as 8-8.
_GRID = re.compile(r"compute_with_storage_grid_size=[({]?(?:x=)?(\d{1,9})\s*[;,-]\s*(?:y=)?(\d{1,9})\b")
_NO_CONFIG = re.compile(r"\bprogram_config(?:=|'\s*:\s*'?)(?:(?:std::)?nullopt|None)\b")
_CORE_GRID = re.compile(
    r"\buser_core_coord(?:=|'\s*:\s*'?)[({]?(?:x=)?(\d{1,9})\s*[;,-]\s*(?:y=)?(\d{1,9})\b"
)
_FIDELITY = re.compile(r"\b(LoFi|HiFi[234])\b", re.IGNORECASE)
# The activation in a config or in minimal_matmul. `user_fused_activation` alone runs as a second op.
_ACTIVATION = re.compile(
    r"\bfused_activation(?:=|'\s*:\s*'?)(?:[\w:]+(?:<[^>]*>)?[({]\s*)*(?:op_type=)?(?:\w+::)*(\w+)"
)
# This follows the activation's name. GELU's first parameter chooses the approximation.
_SET_PARAMETER = re.compile(r"\s*[;,]\s*params?=[{\[(]*\s*(?:\d*\.?\d*[1-9]|true)", re.IGNORECASE)
_THROTTLE = re.compile(r"\bthrottle_level(?:=|'\s*:\s*'?)(?:\w+(?:::|\.))*(?:LEVEL_)?([1-9])\b")
_PREFETCHER = re.compile(r"'global_cb'\s*:\s*'(?!(?:std::)?nullopt|None)")
_TILE_SHAPE = re.compile(r"\btile_shape=[{\[(](\d{1,9})\s*[;,]\s*(\d{1,9})")
_SHARE_FIELDS = ("in0_block_w", "per_core_M", "per_core_N")
_SUBBLOCK_FIELDS = ("out_subblock_h", "out_subblock_w")


def fidelity(text: str) -> str | None:
    match = _FIDELITY.search(text)
    return match[1].title().replace("fi", "Fi") if match else None


def compute_config(attributes: str, fidelity_cell: str) -> Row:
    return {
        "fidelity": fidelity(fidelity_cell) or fidelity(attributes),
        "fp32_dest_acc": setting(attributes, "fp32_dest_acc_en"),
        "packer_l1_acc": setting(attributes, "packer_l1_acc"),
        **({"math_approx": 1} if setting(attributes, "math_approx_mode") else {}),
        **({"throttle_level": int(throttle[1])} if (throttle := _THROTTLE.search(attributes)) else {}),
    }


def fused_activation(attributes: str) -> Row:
    """The `fused_activation` cell. An unknown activation is kept, so that its row can report it."""
    match = _ACTIVATION.search(attributes)
    name = match[1].lower() if match else "none"
    if match and name == "gelu" and _SET_PARAMETER.match(attributes, match.end()):
        name = "gelu_approx"
    return {} if name in ("none", "nullopt") else {"fused_activation": name}


def unmodelled_op(attributes: str) -> str | None:
    """The `op` of a call that no config of ours could replace."""
    config, tile = _CONFIG.search(attributes), _TILE_SHAPE.search(attributes)
    signs = {
        "gather_in0": setting(attributes, "gather_in0"),
        "prefetched": _PREFETCHER.search(attributes),
        "batched_dram_sharded": config and "BatchedDRAMSharded" in config[1],
        "tiny_tiles": tile and tile.groups() != ("32", "32"),
    }
    return next((name for name, is_shown in signs.items() if is_shown), None)


def program_config(attributes: str) -> Row:
    """The plan columns; none for a config of any other class. No config states `in0_shard_cores`."""
    match = _CONFIG.search(attributes)
    read = _READERS.get(match[1]) if match else None
    return read(match[2]) if match and read else {}


def has_no_config(attributes: str, *, is_minimal: bool) -> bool:
    """Whether the call ran without a config. minimal_matmul may log nothing at all in that case."""
    return not _CONFIG.search(attributes) if is_minimal else bool(_NO_CONFIG.search(attributes))


def core_grid(attributes: str) -> Row:
    """The call's `core_grid`, if it had one."""
    grid = _CORE_GRID.search(attributes)
    return {"grid_x": int(grid[1]), "grid_y": int(grid[2])} if grid else {}


def setting(text: str, name: str) -> int | None:
    """A number or a flag, printed as name=1 or as 'name': 'true'."""
    match = re.search(rf"\b{name}(?:=|'\s*:\s*'?)(\d{{1,9}}|true|false)\b", text, re.IGNORECASE)
    if match is None:
        return None
    return int(match[1]) if match[1].isdigit() else int(match[1].lower() == "true")


def _two_d(fields: str) -> Row:
    blocks = _settings(fields, (*_SHARE_FIELDS, *_SUBBLOCK_FIELDS))
    return {
        "config_kind": "2d",
        **_grid(fields),
        **blocks,
        # Releases from before output blocks worked on a core's whole share at once.
        "out_block_h": setting(fields, "out_block_h") or blocks["per_core_M"],
        "out_block_w": setting(fields, "out_block_w") or blocks["per_core_N"],
        "transpose_mcast": setting(fields, "transpose_mcast") or 0,
    }


def _one_d(fields: str) -> Row:
    return _two_d(fields) | {
        "config_kind": "1d_mcast_in0" if setting(fields, "mcast_in0") else "1d_mcast_in1"
    }


def _dram_sharded(fields: str) -> Row:
    # Releases from before this field had one worker for each bank.
    workers = setting(fields, "num_workers_per_dram_bank") or 1
    return {
        "config_kind": "dram_sharded",
        **_settings(fields, _SHARE_FIELDS),
        "num_workers_per_dram_bank": workers,
    }


def _reuse(fields: str) -> Row:
    return {"config_kind": "reuse", **_grid(fields), **_settings(fields, (*_SHARE_FIELDS, *_SUBBLOCK_FIELDS))}


def _minimal(fields: str) -> Row:
    return {
        "config_kind": "minimal",
        **_grid(fields),
        **_settings(fields, ("M_block_size", "K_block_size", "N_block_size")),
        **{name: setting(fields, name.removeprefix("out_")) for name in _SUBBLOCK_FIELDS},
    }


def _settings(fields: str, names: Iterable[str]) -> Row:
    return {name: setting(fields, name) for name in names}


def _grid(fields: str) -> Row:
    grid = _GRID.search(fields)
    return {"grid_x": int(grid[1]) if grid else None, "grid_y": int(grid[2]) if grid else None}


_READERS: Mapping[str, Callable[[str], Row]] = {
    "MatmulMultiCoreReuseMultiCastProgramConfig": _two_d,
    "MatmulMultiCoreReuseMultiCast1DProgramConfig": _one_d,
    "MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig": _dram_sharded,
    "MatmulMultiCoreReuseProgramConfig": _reuse,
    "MatmulMultiCoreProgramConfig": lambda fields: {"config_kind": "multi_core"},
    "MinimalMatmulConfig": _minimal,
}

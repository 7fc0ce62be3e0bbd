"""The settings that TT-NN prints about a matmul, as option and plan columns."""

import re

from tilesat.inputs.source import Row

_PROGRAM_CONFIG = re.compile(r"MatmulMultiCoreReuseMultiCast(\w*?)ProgramConfig\((.*?)(?:'|$)", re.DOTALL)
# Printed as (x=8;y=8), and by some releases as 8-8.
_GRID = re.compile(r"compute_with_storage_grid_size=[({]?(?:x=)?(\d{1,9})\s*[;,-]\s*(?:y=)?(\d{1,9})\b")
_FIDELITY = re.compile(r"\b(LoFi|HiFi[234])\b", re.IGNORECASE)
_BLOCK_FIELDS = (
    *("in0_block_w", "per_core_M", "per_core_N"),
    *("out_block_h", "out_block_w", "out_subblock_h", "out_subblock_w"),
)


def fidelity(text: str) -> str | None:
    match = _FIDELITY.search(text)
    return match[1].title().replace("fi", "Fi") if match else None


def compute_config(attributes: str, fidelity_cell: str) -> Row:
    return {
        "fidelity": fidelity(fidelity_cell) or fidelity(attributes),
        "fp32_dest_acc": setting(attributes, "fp32_dest_acc_en"),
        "packer_l1_acc": setting(attributes, "packer_l1_acc"),
    }


def program_config(attributes: str) -> Row:
    """The plan columns of a 2D or 1D multicast config. Other kinds have no such columns."""
    match = _PROGRAM_CONFIG.search(attributes)
    if match and match[1] == "DRAMSharded":
        return {"config_kind": "dram_sharded"}
    if match is None or match[1] not in ("", "1D") or setting(match[2], "gather_in0"):
        return {}
    fields, grid = match[2], _GRID.search(match[2])
    blocks = {name: setting(fields, name) for name in _BLOCK_FIELDS}
    one_dimensional = "1d_mcast_in0" if setting(fields, "mcast_in0") else "1d_mcast_in1"
    return {
        "config_kind": one_dimensional if match[1] else "2d",
        "grid_x": int(grid[1]) if grid else None,
        "grid_y": int(grid[2]) if grid else None,
        **blocks,
        # Releases from before output blocks worked on a core's whole share at once.
        "out_block_h": blocks["out_block_h"] or blocks["per_core_M"],
        "out_block_w": blocks["out_block_w"] or blocks["per_core_N"],
        "transpose_mcast": setting(fields, "transpose_mcast") or 0,
    }


def setting(text: str, name: str) -> int | None:
    """A number or a flag, printed as name=1 or as 'name': 'true'."""
    match = re.search(rf"\b{name}(?:=|'\s*:\s*'?)(\d{{1,9}}|true|false)\b", text, re.IGNORECASE)
    if match is None:
        return None
    return int(match[1]) if match[1].isdigit() else int(match[1].lower() == "true")

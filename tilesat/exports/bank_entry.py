"""One plan as an entry of the knowledge bank that the stock MatMulV3 reads on the 910B and the A3."""

import struct
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from tilesat.costmodel.algebra import ceil_div, round_up
from tilesat.costmodel.ascend.dtypes import INPUT_TYPES, OUTPUT_BYTES
from tilesat.costmodel.ascend.operands import MIB
from tilesat.costmodel.ascend.plan import FRACTAL, AscendProblem, Plan
from tilesat.costmodel.ascend.single_core_split_k import SingleCorePlan, rectangles_of
from tilesat.costmodel.ascend.split_k import ChunkPlan, SplitKPlan
from tilesat.costmodel.query import Result
from tilesat.exports.ascend import check_matmul_v3_takes, has_nz_weight
from tilesat.exports.exporter import RefusedError

OPERATOR = "MatMulV3"
BANK_SUFFIX = "_runtime_kb.json"

_BATCH_KEYS = [f"batch_{operand}{axis}" for operand in "ab" for axis in (1, 2, 3, 4)]
_FUSION_KEYS = {"l1_fused_num": 0.0, "aub_double_num": 1.0, "bub_double_num": 1.0}
_FUSION_KEYS |= {"fused_double_operand_num": 0.0}
_RESERVED_KEYS = [f"reserved_params{number}" for number in range(1, 7)]
# The values of `info_dict` in order, unpadded: 183 bytes.
_KEY_LAYOUT = struct.Struct("<11q4f6i7?6Q")
# The bank does not tell fp16 from bf16, nor fp32 from hf32.
_TYPE_CODES = {"fp32": 0, "hf32": 0, "fp16": 1, "bf16": 1}
_ND, _NZ = 2, 29
# The values of `tilingEnable`.
_BASIC, _SINGLE_CORE_SPLIT_K, _SPLIT_K = 0, 2, 3
# Unless a split-K slab is exactly n wide, the kernel pads its rows to a multiple of this many floats.
_SLAB_ROW_ALIGNMENT = 64

_HASH_SEED, _HASH_STEP, _WORD_MASK = 271828, 0x9E3779B9, 0xFFFFFFFF


def bank_path(problem: AscendProblem) -> PurePosixPath:
    """Where CANN looks for the bank, under the folder that TUNE_BANK_PATH names. Raises RefusedError."""
    chip = problem.chip
    if not chip.soc_version:
        raise RefusedError(
            f"a bank's file is named after the chip, and {problem.profile.name} has no soc_version; "
            "add CANN's name for it, as in @soc_version=Ascend910B3"
        )
    name = f"{chip.soc_version}_{chip.cores}_AiCore_{OPERATOR}{BANK_SUFFIX}"
    return PurePosixPath(chip.soc_version, "unified_bank", name)


def bank_entry(result: Result) -> dict[str, Any]:
    """One line of the bank, before it is written as JSON. Raises RefusedError."""
    check_matmul_v3_takes(result.query.problem)
    called = _as_called(result.query.problem)
    if called != result.query.problem and result.query.target.breaches(called, result.plan):
        raise RefusedError(
            f"CANN runs this as trans_a={called.matmul.trans_a:d} and trans_b={called.matmul.trans_b:d}, "
            "where the plan is not legal; solve it so"
        )
    key = _key(called)
    return {"id": _hash(key), "info_dict": key, "knowledge": _knowledge(result), "op": OPERATOR, "version": 0}


def exact_k(entry: Mapping[str, Any]) -> int | None:
    """The only k for which the entry computes correctly, or None if it suits every k that its key matches."""
    knowledge = entry["knowledge"]
    holds_k = knowledge["tilingEnable"] == _BASIC and not entry["info_dict"]["k_align_flag"]
    return int(knowledge["singleCoreK"]) if holds_k else None


def _as_called(problem: AscendProblem) -> AscendProblem:
    """The problem with the transposes under which CANN looks it up.

    A vector is stored the same way whether or not it is transposed, and CANN always lays it along K.
    """
    matmul = problem.matmul
    trans_a = bool(matmul.trans_a) and matmul.m > 1
    trans_b = bool(matmul.trans_b) or (matmul.n == 1 and not has_nz_weight(problem))
    return replace(problem, matmul=replace(matmul, trans_a=trans_a, trans_b=trans_b))


def _key(problem: AscendProblem) -> dict[str, Any]:
    matmul = problem.matmul
    alignments = {"m": FRACTAL, "k": INPUT_TYPES[matmul.dtype].k_alignment, "n": FRACTAL}
    return {
        **{size: round_up(getattr(matmul, size), unit) for size, unit in alignments.items()},
        **dict.fromkeys(_BATCH_KEYS, 1),
        **_FUSION_KEYS,
        "a_dtype": _TYPE_CODES[matmul.dtype],
        "b_dtype": _TYPE_CODES[matmul.b_dtype],
        "out_dtype": _TYPE_CODES[matmul.out_dtype],
        "a_format": _ND,
        "b_format": _NZ if has_nz_weight(problem) else _ND,
        "out_format": _ND,
        "trans_a_flag": bool(matmul.trans_a),
        "trans_b_flag": bool(matmul.trans_b),
        "bias_flag": bool(matmul.bias),
        "reserved_bool": False,
        **{f"{size}_align_flag": getattr(matmul, size) % unit == 0 for size, unit in alignments.items()},
        **dict.fromkeys(_RESERVED_KEYS, 0),
    }


def _hash(key: dict[str, Any]) -> int:
    """The id under which CANN looks a key up."""
    packed = _KEY_LAYOUT.pack(*key.values())
    words = struct.unpack_from(f"<{len(packed) // 4}I", packed)
    # For the three bytes that are left over, CANN takes the key's first three, not its last.
    leftover = (words[-1] & 0xFF) << 24 | words[0] & 0xFFFFFF
    state = _HASH_SEED
    for word in (*words, leftover):
        state ^= (word + _HASH_STEP + (state << 6) + (state >> 2)) & _WORD_MASK
    state ^= len(packed)
    return int(state ^ state >> 16)


def _knowledge(result: Result) -> dict[str, int]:
    problem, plan = result.query.problem, result.plan
    own_fields = _FIELDS_OF_FAMILY[result.family.name](problem, plan)
    shared = ("usedCoreNum", "baseM", "baseN", "baseK", "stepKa", "stepKb", "dbL0C")
    fields = {name: getattr(plan, name) for name in shared} | {"dbL0A": 2, "dbL0B": 2, "l2IterateOrder": 0}
    return {name: int(value) for name, value in sorted((fields | own_fields).items())}


def _basic_fields(problem: AscendProblem, plan: Plan) -> dict[str, int]:
    matmul = problem.matmul
    rows, columns = ceil_div(matmul.m, plan.baseM), ceil_div(matmul.n, plan.baseN)
    return {
        # The kernel computes one block of a tile, so a larger tile would leave output unwritten.
        "singleCoreM": plan.baseM,
        "singleCoreN": plan.baseN,
        "singleCoreK": matmul.k,
        "stepM": 1,
        "stepN": 1,
        "depthA1": 2 * plan.stepKa,
        "depthB1": 2 * plan.stepKb,
        "iterateOrder": 0,
        "tilingEnable": _BASIC,
        **_l2_fields(rows, columns, *_l2_tile_counts(problem, plan, rows, columns)),
    }


def _split_k_fields(problem: AscendProblem, plan: SplitKPlan) -> dict[str, int]:
    """A core's tile is a slab: a few blocks of the operand that L1 holds, times all of the other operand."""
    matmul = problem.matmul
    height = plan.stepM * plan.baseM if plan.holds_a else round_up(matmul.m, FRACTAL)
    # The workspace is laid out by this width, so slabs overlap if it is less than their padded rows.
    whole_width = round_up(matmul.n, _SLAB_ROW_ALIGNMENT) if matmul.n % FRACTAL else matmul.n
    width = whole_width if plan.holds_a else plan.stepN * plan.baseN
    return _chunk_fields(problem, plan, height, width) | {"tilingEnable": _SPLIT_K}


def _single_core_fields(problem: AscendProblem, plan: SingleCorePlan) -> dict[str, int]:
    rectangles = rectangles_of(problem, plan)
    fields = _chunk_fields(problem, plan, rectangles.height, rectangles.width)
    return fields | {"tilingEnable": _SINGLE_CORE_SPLIT_K}


def _chunk_fields(problem: AscendProblem, plan: ChunkPlan, height: int, width: int) -> dict[str, int]:
    matmul, (depth_a, depth_b) = problem.matmul, plan.l1_blocks
    return {
        "singleCoreM": height,
        "singleCoreN": width,
        "singleCoreK": plan.chunk_k,
        "stepM": plan.stepM,
        "stepN": plan.stepN,
        "depthA1": depth_a,
        "depthB1": depth_b,
        "iterateOrder": plan.stepN == 1,
        **_l2_fields(ceil_div(matmul.m, height), ceil_div(matmul.n, width)),
    }


_FIELDS_OF_FAMILY: dict[str, Callable[[AscendProblem, Any], dict[str, int]]] = {
    "tiled": _basic_fields,
    "split_k": _split_k_fields,
    "single_core_split_k": _single_core_fields,
}


def _l2_tile_counts(problem: AscendProblem, plan: Plan, rows: int, columns: int) -> tuple[int, int]:
    """Into how many parts, down and across, to cut the output so that each part's data fits L2.

    The kernel finishes one such L2 tile before the next, and the predicted time assumes that it fits.
    """
    matmul, chip = problem.matmul, problem.chip
    in_bytes, out_bytes = INPUT_TYPES[matmul.dtype].data_bytes, OUTPUT_BYTES[matmul.out_dtype]
    down = across = 1
    # In a single line of blocks, the large operand is read only once.
    while min(rows, columns) > 1:
        tile_rows, tile_columns = ceil_div(rows, down), ceil_div(columns, across)
        height, width = tile_rows * plan.baseM, tile_columns * plan.baseN
        size_bytes = (height + width) * matmul.k * in_bytes + height * width * out_bytes
        if size_bytes <= chip.l2_spill_start * chip.l2_mib * MIB:
            break
        if tile_rows * tile_columns < 2 * plan.usedCoreNum:
            break
        down, across = (down + 1, across) if height > width else (down, across + 1)
    return down, across


def _l2_fields(rows: int, columns: int, down: int = 1, across: int = 1) -> dict[str, int]:
    tile_rows, tile_columns = ceil_div(rows, down), ceil_div(columns, across)
    return {
        "l2MTileCnt": ceil_div(rows, tile_rows),
        "l2NTileCnt": ceil_div(columns, tile_columns),
        "l2MTileBlock": tile_rows,
        "l2NTileBlock": tile_columns,
    }

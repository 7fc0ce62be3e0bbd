"""A plan for MatMulV3: on the 950 its tiling struct, key and workspace, and on the 910B a bank's entry."""

import struct
from collections.abc import Mapping

from tilesat.costmodel.algebra import round_up
from tilesat.costmodel.ascend.dtypes import ACCUMULATOR_BYTES, INPUT_TYPES, OUTPUT_BYTES
from tilesat.costmodel.ascend.kernels import is_950
from tilesat.costmodel.ascend.operands import MIB
from tilesat.costmodel.ascend.plan import FRACTAL, AscendProblem
from tilesat.costmodel.ascend.rules import STREAMK_SLOT_FLOATS, shares_ub_rows, ub_buffers
from tilesat.exports.ascend import check_matmul_v3_takes, has_nz_weight
from tilesat.exports.bank_entry import bank_entry, bank_path, exact_k
from tilesat.exports.exporter import Exporter, ExportRow, Language, Piece, RefusedError, comment

# MatMulV3BasicTilingData, in order, with each field's code for `struct`.
LAYOUT = {
    **dict.fromkeys(("usedCoreNum", "m", "n", "k", "mL1", "nL1", "kL1", "baseM", "baseN", "baseK"), "I"),
    **dict.fromkeys(("skSingleCoreK", "mTailCnt", "nTailCnt"), "I"),
    **dict.fromkeys(("mBaseTailSplitCnt", "nBaseTailSplitCnt", "mTailMain", "nTailMain"), "I"),
    **dict.fromkeys(("mmadParam", "l1BufferNum", "l0cDB", "ubDB"), "B"),
    **dict.fromkeys(("l2CacheDisable", "sliceM", "srcNdStride", "rowStride", "innerBatch"), "I"),
}
_C_TYPES = {"I": "uint32_t", "B": "uint8_t"}

_L2_LINE_BYTES = 128
_SYSTEM_WORKSPACE_BYTES = 20 * MIB
_SLICE_WORKSPACE_BYTES = STREAMK_SLOT_FLOATS * ACCUMULATOR_BYTES

# The parts of the tiling key.
_BLAZE_KERNELS = 2
_FULL_LOADS = {"a_full_load": 1, "b_full_load": 2}
_STREAMK, _K_CHUNKS = 1, 6
_LEAST_CHUNKED_K = 2048

_APPLY = (
    "The stock MatMulV3 operator has no switch for a tiling. Patch its host tiler (ops-nn, arch35) to give",
    "this struct, tiling key, workspace size and schedule mode, with usedCoreNum as the block dim; rebuild.",
    "The layout is that of ops-nn e5c3fa93 (92 bytes); release 9.1.0 has no rowStride (88 bytes).",
)


class MatmulV3Exporter(Exporter):
    languages = ("json", "bin", "c")
    families = ("tiled", "split_k", "single_core_split_k")

    def languages_for(self, problem: AscendProblem) -> tuple[Language, ...]:
        """The 950's tiler reads no bank, and the 910B's kernel takes another struct."""
        return self.languages if is_950(problem) else ("bank", "json")

    def preamble(self, language: Language) -> str:
        advice = "".join(comment(line, language) + "\n" for line in _APPLY)
        members = "".join(f"    {_C_TYPES[code]} {name};\n" for name, code in LAYOUT.items())
        return (
            f"{advice}#ifndef TILESAT_MATMUL_V3\n#define TILESAT_MATMUL_V3\n#include <stdint.h>\n\n"
            f"typedef struct {{\n{members}}} TilesatMatMulV3Tiling;\n#endif\n"
        )

    def render(self, row: ExportRow, language: Language) -> Piece:
        if not is_950(row.problem):
            entry = bank_entry(row.result)
            only_for = {"only_for_k": exact_k(entry)} if exact_k(entry) else {}
            return {**entry, "bank_file": str(bank_path(row.problem)), **only_for}
        _check_expressible(row)
        fields = _struct_fields(row)
        packed = struct.pack("<" + "".join(LAYOUT.values()), *fields.values())
        launch = _launch(row)
        if language == "bin":
            return packed
        if language == "json":
            return {**fields, **launch, "bytes_hex": packed.hex(), "apply": " ".join(_APPLY)}
        return _c_text(row.identifier, fields, launch)


def _check_expressible(row: ExportRow) -> None:
    check_matmul_v3_takes(row.problem)
    if has_nz_weight(row.problem):
        raise RefusedError(
            "this struct and its key are known only for ND operands, not for b_layout=nz. "
            "Solve with --kernel matmul-api or catlass"
        )
    if not row.plan.unit_flag:
        raise RefusedError(
            "the MatMulV3 struct has no field for UnitFlag, which its kernels always turn on, and this plan "
            "has unit_flag=0. Pin unit_flag=1, or solve with --kernel matmul-api or catlass"
        )


def _struct_fields(row: ExportRow) -> dict[str, int]:
    plan, matmul, strategy = row.plan, row.problem.matmul, row.cells["strategy"]
    padded_m, padded_n = round_up(matmul.m, FRACTAL), round_up(matmul.n, FRACTAL)
    fields = {
        "usedCoreNum": plan.usedCoreNum,
        "m": matmul.m,
        "n": matmul.n,
        "k": matmul.k,
        "mL1": padded_m if strategy == "a_full_load" else min(padded_m, plan.baseM),
        "nL1": padded_n if strategy == "b_full_load" else min(padded_n, plan.baseN),
        "kL1": plan.baseK * plan.stepKa,
        "baseM": plan.baseM,
        "baseN": plan.baseN,
        "baseK": plan.baseK,
        "skSingleCoreK": plan.skSingleCoreK if strategy == "streamk" else matmul.k,
        "mTailCnt": plan.mTailCnt,
        "nTailCnt": plan.nTailCnt,
        "mBaseTailSplitCnt": 1,
        "nBaseTailSplitCnt": 1,
        "mTailMain": 0,
        "nTailMain": 0,
        "mmadParam": matmul.dtype == "hf32",
        "l1BufferNum": plan.l1BufferNum,
        "l0cDB": plan.dbL0C,
        "ubDB": ub_buffers(row.problem, plan),
        "sliceM": plan.baseM,
        "srcNdStride": 1,
        "rowStride": 1 if matmul.trans_a else matmul.k,
        "innerBatch": 0,
    }
    fields["l2CacheDisable"] = _l2_bypass(row, fields)
    return {name: int(fields[name]) for name in LAYOUT}


def _l2_bypass(row: ExportRow, fields: Mapping[str, int]) -> int:
    """The l2CacheDisable bits, 0 for A and 1 for B.

    If the matmul does not fit L2, an operand that is read once, in whole cache lines, bypasses L2.
    """
    matmul, plan = row.problem.matmul, row.plan
    m, k, n = matmul.m, matmul.k, matmul.n
    size, out_size = INPUT_TYPES[matmul.dtype].bytes_of(1), OUTPUT_BYTES[matmul.out_dtype]
    if m * n * out_size + (m + n) * k * size < row.problem.chip.l2_mib * MIB:
        return 0

    def in_whole_lines(*lengths: int) -> bool:
        return all(length * size % _L2_LINE_BYTES == 0 for length in lengths)

    a_rows = (m, fields["mL1"]) if matmul.trans_a else (k, fields["kL1"])
    b_rows = (k, fields["kL1"]) if matmul.trans_b else (n, fields["nL1"])
    a_bypasses = plan.baseN >= n and plan.nTailCnt == 1 and in_whole_lines(*a_rows)
    b_bypasses = plan.baseM >= m and plan.mTailCnt == 1 and in_whole_lines(*b_rows)
    return int(a_bypasses + 2 * b_bypasses)


def _launch(row: ExportRow) -> dict[str, int]:
    is_streamk = row.cells["strategy"] == "streamk"
    slices_bytes = row.problem.chip.cores * _SLICE_WORKSPACE_BYTES if is_streamk else 0
    return {
        "tiling_key": _tiling_key(row),
        "workspace_bytes": _SYSTEM_WORKSPACE_BYTES + slices_bytes,
        "schedule_mode": int(is_streamk),
    }


def _tiling_key(row: ExportRow) -> int:
    matmul, strategy = row.problem.matmul, str(row.cells["strategy"])
    is_streamk, is_direct = strategy == "streamk", row.cells["output"] == "direct"
    # Long fp32 sums are cut into chunks, to keep their precision.
    summed_k = row.plan.skSingleCoreK if is_streamk else matmul.k
    has_chunked_kernel = is_streamk or (strategy == "basic" and is_direct)
    is_chunked = matmul.dtype == "fp32" and summed_k >= _LEAST_CHUNKED_K and has_chunked_kernel
    model = _STREAMK * is_streamk + _K_CHUNKS * is_chunked
    # How many vector cores receive each block.
    path = 0 if is_direct else 2 if shares_ub_rows(row.problem, row.plan) else 1
    layout = matmul.trans_a << 4 | matmul.trans_b << 6
    return int(_BLAZE_KERNELS | layout | model << 12 | _FULL_LOADS.get(strategy, 0) << 16 | path << 20)


def _c_text(identifier: str, fields: Mapping[str, int], launch: Mapping[str, int]) -> str:
    members = "".join(f"    .{name} = {value},\n" for name, value in fields.items())
    constants = "".join(f"static const uint64_t {identifier}_{name} = {launch[name]};\n" for name in launch)
    return f"static const TilesatMatMulV3Tiling {identifier} = {{\n{members}}};\n{constants}"

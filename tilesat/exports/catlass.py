"""An Ascend plan as CATLASS tile shapes, a dispatch policy and a block order."""

from collections.abc import Sequence
from typing import Any

from tilesat.costmodel.ascend.dtypes import INPUT_TYPES
from tilesat.costmodel.ascend.kernels import is_950, scales_in_fixpipe
from tilesat.exports.ascend import boolean, check_types, dequantisation_notes, has_nz_weight
from tilesat.exports.exporter import Exporter, ExportRow, Language, Piece, comment

_L0_STAGES = 2
# Visits the blocks in bands of four rows, the nearest order to the one that the predicted time assumes.
_SWIZZLE = "Catlass::Gemm::Block::GemmIdentityBlockSwizzle<4, 0>"
# This scheduler derives the split of the last round from the number of cores launched.
_SLIDING_WINDOW = "Catlass::Gemm::Block::BlockSchedulerAswt<L1TileShape, L0TileShape>"
# The L1 loads whose MX scales are held at once. The library's default of 16 takes more of L1.
_SCALE_LOADS = 1
_APPLY = (
    "In a CATLASS matmul, use these types for the BlockMmad and the block scheduler, rebuild, and launch",
    "usedCoreNum cores. Tile shapes are M, N, K. Include this after the CATLASS headers.",
)


class CatlassExporter(Exporter):
    languages = ("cpp", "json")
    families = ("tiled",)

    def preamble(self, language: Language) -> str:
        return "".join(comment(line, language) + "\n" for line in _APPLY) + "#include <cstdint>\n"

    def render(self, row: ExportRow, language: Language) -> Piece:
        check_types(row.problem)
        plan = row.plan
        shapes = {
            "L1TileShape": [plan.baseM, plan.baseN, plan.baseK * plan.stepKa],
            "L0TileShape": [plan.baseM, plan.baseN, plan.baseK],
        }
        types = {
            "ArchTag": f"Catlass::Arch::{'Ascend950' if is_950(row.problem) else 'AtlasA2'}",
            "DispatchPolicy": _policy(row),
            "BlockScheduler": _SLIDING_WINDOW if _has_sliding_window(row) else _SWIZZLE,
        }
        if row.problem.matmul.bias:
            types["ElementBias"] = "int32_t" if row.problem.matmul.dtype == "int8" else "float"
        if has_nz_weight(row.problem):
            types["LayoutB"] = f"Catlass::layout::{'nZ' if row.problem.matmul.trans_b else 'zN'}"
        constants = {"usedCoreNum": plan.usedCoreNum}
        if _has_sliding_window(row):
            constants |= {"mTailCnt": plan.mTailCnt, "nTailCnt": plan.nTailCnt}
        if language == "json":
            return {**types, **shapes, **constants, "notes": _notes(row), "apply": " ".join(_APPLY)}
        types = {name: _shape_type(row, sizes) for name, sizes in shapes.items()} | types
        lines = [
            *(comment(note, language) for note in _notes(row)),
            f"namespace {row.identifier} {{",
            *(f"using {name} = {text};" for name, text in types.items()),
            *(f"constexpr unsigned {name} = {value};" for name, value in constants.items()),
            "}",
        ]
        return "\n".join(lines) + "\n"


def _needs_tla(row: ExportRow) -> bool:
    """Whether the plan needs a policy of CATLASS's TLA interface.

    The older policy runs only on the 910B, with two L1 stages, one L0C buffer, no HF32 and no scales.
    """
    plan, problem = row.plan, row.problem
    needs_more = problem.matmul.dtype == "hf32" or scales_in_fixpipe(problem)
    return is_950(problem) or (plan.l1BufferNum, plan.dbL0C) != (2, 1) or needs_more


def _policy(row: ExportRow) -> str:
    plan, matmul = row.plan, row.problem.matmul
    if not _needs_tla(row):
        return f"Catlass::Gemm::MmadAtlasA2Pingpong{'Bias' * matmul.bias}<{boolean(plan.unit_flag)}>"
    is_mx, is_l1_resident = INPUT_TYPES[matmul.dtype].scaled, False
    usual = "MmadDequant" if scales_in_fixpipe(row.problem) else "MmadPingpong"
    name, third = ("MmadMx", _SCALE_LOADS) if is_mx else (usual, boolean(matmul.dtype == "hf32"))
    arguments: list[Any] = ["ArchTag", boolean(plan.unit_flag), third, plan.dbL0C]
    arguments += [boolean(is_l1_resident), plan.l1BufferNum, plan.l1BufferNum, _L0_STAGES, _L0_STAGES]
    return f"Catlass::Gemm::{name}<{', '.join(map(str, arguments))}>"


def _shape_type(row: ExportRow, sizes: Sequence[int]) -> str:
    if _needs_tla(row):
        return f"tla::Shape<{', '.join(f'tla::Int<{size}>' for size in sizes)}>"
    return f"Catlass::GemmShape<{', '.join(map(str, sizes))}>"


def _has_sliding_window(row: ExportRow) -> bool:
    return bool(row.plan.through_ub or row.plan.mTailCnt * row.plan.nTailCnt > 1)


def _notes(row: ExportRow) -> list[str]:
    """Notes that name the CATLASS kernel to use, if the basic one cannot take these types."""
    matmul, is_grouped = row.problem.matmul, bool(row.problem.options.group_rows)
    needs = {
        "Use a kernel that drives the ASWT scheduler; BasicMatmulTla does not compile with it. "
        "On usedCoreNum cores it cuts the last round's tiles mTailCnt x nTailCnt.": _has_sliding_window(row),
        "The output goes through UB: use the kernel of matmul_mix_fixpipe_opti.hpp.": row.plan.through_ub,
        "Use the MX kernel of mx_matmul_tla.hpp.": INPUT_TYPES[matmul.dtype].scaled,
        f"Use a batched kernel, for {matmul.batch} matrices.": matmul.batch > 1 and not is_grouped,
        "Use a grouped kernel that slices M.": is_grouped,
        "Use a kernel that adds a bias, and give it the bias as ElementBias.": matmul.bias,
    }
    return [*(note for note, applies in needs.items() if applies), *dequantisation_notes(row)]

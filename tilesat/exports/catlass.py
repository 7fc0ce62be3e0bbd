"""An Ascend plan as CATLASS tile shapes, a dispatch policy and a block order."""

from collections.abc import Sequence
from typing import Any

from tilesat.exports.ascend import boolean, dequantisation_notes, is_950
from tilesat.exports.exporter import Exporter, ExportRow, Language, Piece, comment

_L0_STAGES = 2
# Bands of four block rows: the walk that the predicted time assumes.
_SWIZZLE = "Catlass::Gemm::Block::GemmIdentityBlockSwizzle<4, 0>"
_APPLY = (
    "In a CATLASS matmul, use these types for the BlockMmad and the block scheduler, rebuild, and launch",
    "usedCoreNum cores. Tile shapes are M, N, K. Include this after the CATLASS headers.",
)


class CatlassExporter(Exporter):
    languages = ("cpp", "json")
    families = ("tiled",)

    def preamble(self, language: Language) -> str:
        return "".join(comment(line, language) + "\n" for line in _APPLY)

    def render(self, row: ExportRow, language: Language) -> Piece:
        plan = row.plan
        shapes = {
            "L1TileShape": [plan.baseM, plan.baseN, plan.baseK * plan.stepKa],
            "L0TileShape": [plan.baseM, plan.baseN, plan.baseK],
        }
        types = {
            "ArchTag": f"Catlass::Arch::{'Ascend950' if is_950(row) else 'AtlasA2'}",
            "DispatchPolicy": _policy(row),
            "BlockScheduler": _SWIZZLE,
        }
        constants = {"usedCoreNum": plan.usedCoreNum}
        if _splits_last_round(row):
            constants |= {"mTailCnt": plan.mTailCnt, "nTailCnt": plan.nTailCnt}
        if language == "json":
            return {**types, **shapes, **constants, "notes": _notes(row), "apply": " ".join(_APPLY)}
        types |= {name: _shape_type(row, sizes) for name, sizes in shapes.items()}
        lines = [
            *(comment(note, language) for note in _notes(row)),
            f"namespace {row.identifier} {{",
            *(f"using {name} = {text};" for name, text in types.items()),
            *(f"constexpr unsigned {name} = {value};" for name, value in constants.items()),
            "}",
        ]
        return "\n".join(lines) + "\n"


def _needs_tla(row: ExportRow) -> bool:
    """The plain policy is for the 910B, with two L1 stages, one L0C buffer and no HF32."""
    plan = row.plan
    return is_950(row) or (plan.l1BufferNum, plan.dbL0C) != (2, 1) or row.problem.matmul.dtype == "hf32"


def _policy(row: ExportRow) -> str:
    plan = row.plan
    if not _needs_tla(row):
        return f"Catlass::Gemm::MmadAtlasA2Pingpong<{boolean(plan.unit_flag)}>"
    is_hf32, is_l1_resident = row.problem.matmul.dtype == "hf32", False
    arguments: list[Any] = ["ArchTag", boolean(plan.unit_flag), boolean(is_hf32), plan.dbL0C]
    arguments += [boolean(is_l1_resident), plan.l1BufferNum, plan.l1BufferNum, _L0_STAGES, _L0_STAGES]
    return f"Catlass::Gemm::MmadPingpong<{', '.join(map(str, arguments))}>"


def _shape_type(row: ExportRow, sizes: Sequence[int]) -> str:
    if _needs_tla(row):
        return f"tla::Shape<{', '.join(f'tla::Int<{size}>' for size in sizes)}>"
    return f"Catlass::GemmShape<{', '.join(map(str, sizes))}>"


def _splits_last_round(row: ExportRow) -> bool:
    return bool(row.plan.mTailCnt * row.plan.nTailCnt > 1)


def _notes(row: ExportRow) -> list[str]:
    """What the types alone do not bring about."""
    matmul = row.problem.matmul
    needs = {
        "The last round is split: use the sliding-window (ASWT) scheduler in place of BlockScheduler, "
        "with mTailCnt and nTailCnt.": _splits_last_round(row),
        "The output goes through UB: use a kernel whose epilogue writes C from the vector cores.": (
            row.cells["output"] == "ub"
        ),
        "MX types have a block of their own: give it this policy's flag and stages.": (
            matmul.dtype.startswith("mx")
        ),
        f"Use a batched kernel, for {matmul.batch} matrices.": matmul.batch > 1,
        "Use a block and a kernel that add a bias.": matmul.bias,
    }
    return [*(note for note, applies in needs.items() if applies), *dequantisation_notes(row)]

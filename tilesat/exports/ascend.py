"""What the exporters for the Ascend kernels share."""

from tilesat.costmodel.ascend.kernels import (
    OTHER_KERNELS,
    beyond_matmul_v3,
    dequantises_on_vector_cores,
    scales_in_fixpipe,
)
from tilesat.costmodel.ascend.plan import AscendProblem, Dequant, Layout
from tilesat.costmodel.cells import FP8_FORMATS
from tilesat.exports.exporter import ExportRow, RefusedError


def boolean(value: object) -> str:
    return "true" if value else "false"


def has_nz_weight(problem: AscendProblem) -> bool:
    return problem.options.b_layout == Layout.NZ


def dequantisation_notes(row: ExportRow) -> list[str]:
    matmul = row.problem.matmul
    if dequantises_on_vector_cores(row.problem):
        scales = "by column and by row" if row.problem.options.dequant == Dequant.TOKEN else "by column"
        return [
            "Use a mixed kernel. The cube writes each int32 block to one of two slots in global memory, and "
            f"the vector cores scale it {scales} into {matmul.out_dtype}."
        ]
    if matmul.dtype == "int8" and matmul.out_dtype != "int32":
        return [f"Give Fixpipe the scales that turn the int32 sums into {matmul.out_dtype}."]
    return []


def check_types(problem: AscendProblem) -> None:
    """Raises RefusedError for a type or a scaling that has a price, but that the code would get wrong."""
    matmul = problem.matmul
    for dtype in (matmul.dtype, matmul.b_dtype):
        if dtype.endswith("fnuz"):
            raise RefusedError(
                f"the cube has no {dtype}, whose exponent has another bias; "
                "convert the tensor, and state fp8 (E4M3) or fp8_e5m2"
            )
    if matmul.out_dtype in FP8_FORMATS:
        raise RefusedError(f"an 8-bit float output is known only as fp8 (E4M3), not as {matmul.out_dtype}")
    if scales_in_fixpipe(problem) and problem.options.dequant == Dequant.TOKEN:
        raise RefusedError(
            f"only Fixpipe writes {matmul.out_dtype} here, and it has no scale for each row (dequant=token); "
            "state dequant=channel, or a float output"
        )


def check_matmul_v3_takes(problem: AscendProblem) -> None:
    """Raises RefusedError unless MatMulV3 is the operator that would run this matmul."""
    if reason := beyond_matmul_v3(problem):
        raise RefusedError(f"{reason}. Solve with {OTHER_KERNELS}")

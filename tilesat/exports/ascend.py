"""What the exporters for the Ascend kernels share."""

from tilesat.costmodel.ascend.kernels import scales_in_fixpipe
from tilesat.costmodel.ascend.plan import AscendProblem, Dequant, Layout
from tilesat.costmodel.ascend.vector import dequantises_on_vector_cores
from tilesat.costmodel.cells import FP8_FORMATS
from tilesat.exports.exporter import ExportRow, RefusedError

_MATMUL_V3_TYPES = ("fp16", "bf16", "fp32", "hf32")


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
    """What is priced like another type or scaling must not be written as that one. Raises RefusedError."""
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
    """The model prices more than the operator does. Raises RefusedError."""
    matmul = problem.matmul
    if problem.options.group_rows:
        raise RefusedError(
            "MatMulV3 has no groups (group_rows); GroupedMatmul is another operator, which takes no tiling. "
            "Solve with --kernel matmul-api or catlass"
        )
    if matmul.batch > 1:
        raise RefusedError(
            f"MatMulV3 has no batch (batch={matmul.batch}); BatchMatMulV3 is another operator. "
            "Solve with --kernel matmul-api or catlass"
        )
    if matmul.dtype not in _MATMUL_V3_TYPES:
        raise RefusedError(
            f"MatMulV3 takes {', '.join(_MATMUL_V3_TYPES)}; the quantised type {matmul.dtype} belongs to "
            "another operator. Solve with --kernel matmul-api or catlass"
        )
    if matmul.out_dtype not in (matmul.dtype, "fp32"):
        raise RefusedError(
            f"MatMulV3 writes its input type or fp32, not {matmul.out_dtype} from {matmul.dtype}. "
            "Solve with --kernel matmul-api or catlass"
        )

"""What the exporters for the Ascend kernels share."""

from tilesat.costmodel.ascend.plan import AscendProblem, Dequant, Layout
from tilesat.costmodel.ascend.vector import dequantises_on_vector_cores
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

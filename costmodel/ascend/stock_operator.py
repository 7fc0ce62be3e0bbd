"""Which of CANN's operators would run a `matmul-v3` row. The model prices more than MatMulV3 takes."""

from tilesat.costmodel.ascend.kernels import MATMUL_V3, is_950
from tilesat.costmodel.ascend.plan import AscendProblem

OTHER_KERNELS = "--kernel matmul-api or catlass"
_MATMUL_V3_TYPES = ("fp16", "bf16", "fp32", "hf32")


def beyond_matmul_v3(problem: AscendProblem) -> str:
    """Why MatMulV3 would not run this row, and what would; empty if it would."""
    matmul = problem.matmul
    if problem.options.group_rows:
        return "MatMulV3 has no groups, so this row stands for GroupedMatmul"
    if matmul.dtype not in _MATMUL_V3_TYPES:
        return f"MatMulV3 lacks the quantised type {matmul.dtype}, so this row stands for QuantBatchMatmul"
    if matmul.batch > 1:
        return "MatMulV3 has no batch, so this row stands for BatchMatMulV3"
    if matmul.out_dtype not in (matmul.dtype, "fp32"):
        return (
            f"MatMulV3 writes its input type or fp32, not {matmul.out_dtype} from {matmul.dtype}, "
            "so this row stands for a kernel of your own"
        )
    return ""


def operator_warning(problem: AscendProblem) -> str:
    if problem.kernel != MATMUL_V3 or not (reason := beyond_matmul_v3(problem)):
        return ""
    return (
        f"{reason}, priced by MatMulV3's rules. No {'tiling struct' if is_950(problem) else 'bank'} can "
        f"apply its plan; for one that you can apply, solve with {OTHER_KERNELS}"
    )

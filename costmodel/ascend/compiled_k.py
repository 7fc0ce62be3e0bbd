"""BLOCK_K, in a kernel whose compiler chooses baseK."""

from tilesat.costmodel.algebra import Value, maximum
from tilesat.costmodel.ascend.dtypes import INPUT_TYPES
from tilesat.costmodel.ascend.kernels import abilities
from tilesat.costmodel.ascend.plan import AscendProblem


def compilers_base_k(problem: AscendProblem, base_m: Value, base_n: Value) -> Value:
    """As much of K as half of L0A or L0B holds beside the block's longer side."""
    chip, multiple = problem.chip, abilities(problem).base_k_multiple
    step_bytes = INPUT_TYPES[problem.matmul.dtype].bytes_of(multiple)
    most_steps = min(chip.l0a_bytes, chip.l0b_bytes) // 2 // step_bytes
    return maximum(1, most_steps // maximum(base_m, base_n)) * multiple


def base_k_of_block(problem: AscendProblem, base_m: int, base_n: int, block_k: int) -> int:
    """The compiler's, if BLOCK_K is a multiple of it. Else the longest shorter one that divides BLOCK_K."""
    longest, multiple = compilers_base_k(problem, base_m, base_n), abilities(problem).base_k_multiple
    return next((depth for depth in range(longest, 0, -multiple) if block_k % depth == 0), block_k)

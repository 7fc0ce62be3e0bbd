"""When the 910B's stock operator splits K, and with which of its two kernels.

These are the main conditions of its tiler (hicann/ops-nn, matmul_v3_base_tiling.cpp).
"""

from tilesat.costmodel.algebra import ceil_div
from tilesat.costmodel.ascend import single_core_split_k, split_k
from tilesat.costmodel.ascend.baseline_block import Block, block_count, is_linear_layer
from tilesat.costmodel.ascend.plan import AscendProblem
from tilesat.costmodel.ascend.single_core_split_k import SingleCorePlan, rectangles_of
from tilesat.costmodel.ascend.split_k import BLOCK_SIDE, MOST_STEPS, ChunkPlan, SplitKPlan
from tilesat.costmodel.rule import broken

# From this k on, the operator splits K whatever the size of the output.
_VERY_LONG_K = 27392
# The single-core kernel needs rectangles this wide, and this share of the cores filled.
_LEAST_WIDTH, _LEAST_FILL = 512, 0.7
# A small output is split once each core gets this much of K.
_K_PER_CORE = 384
# If neither side of the output exceeds _TINY_SIDE, the operator splits any k from _TINY_OUTPUT_K on.
_TINY_SIDE, _TINY_OUTPUT_K = 64, 6144


def stock_split_k_plan(problem: AscendProblem) -> ChunkPlan | None:
    matmul, cores = problem.matmul, problem.chip.cores
    is_small = 2 * block_count(problem, Block(BLOCK_SIDE, BLOCK_SIDE)) < cores
    if is_small and matmul.k >= _K_PER_CORE * cores and not is_linear_layer(problem):
        return _deterministic_plan(problem)
    if max(matmul.m, matmul.n) <= _TINY_SIDE and matmul.k >= _TINY_OUTPUT_K:
        return _deterministic_plan(problem)
    # The operator's recorded choices for a large fp32 output are all unsplit.
    if matmul.k >= _VERY_LONG_K and (is_small or matmul.dtype != "fp32"):
        return _single_core_plan(problem) or _deterministic_plan(problem)
    return None


def _deterministic_plan(problem: AscendProblem) -> SplitKPlan | None:
    matmul, block = problem.matmul, split_k.fixed_block(problem)
    holds_a = matmul.m <= matmul.n <= split_k.SUM_PIECE_FLOATS
    plan = SplitKPlan(
        strategy=split_k.STRATEGY,
        usedCoreNum=min(problem.chip.cores, ceil_div(matmul.k, MOST_STEPS * block["baseK"])),
        **block,
        stepKa=MOST_STEPS,
        stepKb=MOST_STEPS,
        dbL0C=2,
        unit_flag=0,
        stepM=MOST_STEPS if holds_a else 1,
        stepN=1 if holds_a else MOST_STEPS,
    )
    return None if broken(split_k.rules(problem, plan)) else plan


def _single_core_plan(problem: AscendProblem) -> SingleCorePlan | None:
    matmul, cores = problem.matmul, problem.chip.cores
    plan = SingleCorePlan(
        strategy=single_core_split_k.STRATEGY,
        usedCoreNum=cores,
        **split_k.fixed_block(problem),
        stepKa=MOST_STEPS,
        stepKb=MOST_STEPS,
        dbL0C=2,
        unit_flag=0,
        stepM=MOST_STEPS,
        stepN=1,
    )
    rectangles = rectangles_of(problem, plan)
    fill = matmul.m * matmul.n / (cores * rectangles.height * rectangles.width)
    suits = rectangles.width >= _LEAST_WIDTH and fill >= _LEAST_FILL
    return plan if suits and not broken(single_core_split_k.rules(problem, plan)) else None

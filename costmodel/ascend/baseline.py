"""The references that tilesat is compared with: a baseline plan, and Huawei's published estimate of a time.

The baseline is what a competent tiler gives without a cost model: a plan that fills the cores, and then the
buffers. Its rule is tilesat's own. The tests compare its predicted times with those of the vendor's choices.
"""

import math
from dataclasses import replace

from tilesat.costmodel.algebra import ceil_div, round_up
from tilesat.costmodel.ascend.baseline_block import Block, block_count, filling_block, usual_block
from tilesat.costmodel.ascend.baseline_split_k import stock_split_k_plan
from tilesat.costmodel.ascend.dtypes import INPUT_TYPES, OUTPUT_BYTES, l0c_bytes
from tilesat.costmodel.ascend.kernels import abilities
from tilesat.costmodel.ascend.plan import AscendProblem, BlockPlan, Output, Plan, Strategy
from tilesat.costmodel.ascend.rules import allows_flag, l1_bytes
from tilesat.costmodel.ascend.tiles import scheduled_split

_PS_PER_NS = 1000
# Once a row of A is this long, StreamK gains more than the sum of its slices costs.
_LONG_K_BYTES = 8192
# With rows of A this short, the arithmetic is too brief to hide a slow output.
_SHORT_K_BYTES = 512
# Longer loads only delay the first MMAD.
_USUAL_STEPS = 4


def baseline_plan(problem: AscendProblem) -> BlockPlan:
    """The plan is not checked. If the problem has no legal plan, the one returned breaks a rule."""
    kernel, cores, usual = abilities(problem), problem.chip.cores, usual_block(problem)
    is_long = INPUT_TYPES[problem.matmul.dtype].bytes_of(problem.matmul.k) >= _LONG_K_BYTES
    left_over = block_count(problem, usual) % cores
    if is_long and Strategy.STREAMK in kernel.strategies and 0 < left_over <= cores // 2:
        return _streamk_plan(problem, usual, cores // left_over)
    if kernel.splits_k and (plan := stock_split_k_plan(problem)):
        return plan
    if Strategy.BASIC not in kernel.strategies:
        return _full_load_plan(problem)
    return _with_last_round_split(problem, _tiled_plan(problem, filling_block(problem), Strategy.BASIC))


def _tiled_plan(problem: AscendProblem, block: Block, strategy: Strategy) -> Plan:
    chip, matmul, kernel = problem.chip, problem.matmul, abilities(problem)
    fits_twice = l0c_bytes(*block, 2 * kernel.l0c_copies) <= chip.l0c_bytes
    buffers = 2 if fits_twice and strategy != Strategy.STREAMK and not kernel.always_flags else 1
    is_unaligned = matmul.n * OUTPUT_BYTES[matmul.out_dtype] % chip.row_alignment_bytes
    is_short = INPUT_TYPES[matmul.dtype].bytes_of(matmul.k) <= _SHORT_K_BYTES
    is_large = block_count(problem, block) > chip.cores
    through_ub = kernel.writes_through_ub and is_unaligned and is_short and is_large
    plan = Plan(
        strategy=strategy.value,
        usedCoreNum=min(chip.cores, block_count(problem, block)),
        baseM=block.height,
        baseN=block.width,
        baseK=_longest_base_k(problem, block),
        stepKa=1,
        stepKb=1,
        l1BufferNum=2,
        dbL0C=buffers,
        unit_flag=int(allows_flag(problem, buffers) and not kernel.ignores_flag),
        mTailCnt=1,
        nTailCnt=1,
        skSingleCoreK=matmul.k,
        output=(Output.UB if through_ub else Output.DIRECT).value,
    )
    return _with_l1_filled(problem, plan)


def _longest_base_k(problem: AscendProblem, block: Block) -> int:
    """The longest baseK that half of L0A and of L0B holds. A power of two keeps the loads aligned."""
    chip, alignment = problem.chip, abilities(problem).base_k_multiple
    row_bytes = min(chip.l0a_bytes // (2 * block.height), chip.l0b_bytes // (2 * block.width))
    longest = max(alignment, int(row_bytes / INPUT_TYPES[problem.matmul.dtype].data_bytes))
    if not abilities(problem).chooses_base_k:
        longest = 2 ** (longest.bit_length() - 1)
    return int(min(longest // alignment * alignment, round_up(problem.matmul.k, alignment)))


def _with_l1_filled(problem: AscendProblem, plan: Plan) -> Plan:
    kernel = abilities(problem)
    room_bytes = problem.chip.l1_bytes - kernel.reserved_l1_bytes
    # A load along K is a whole line of L2, if there is room.
    step_bytes = INPUT_TYPES[problem.matmul.dtype].bytes_of(plan.baseK)
    usual = max(_USUAL_STEPS, problem.chip.l2_line_bytes // step_bytes)
    most = min(usual, ceil_div(problem.matmul.k, plan.baseK)) if kernel.loads_many_steps else 1
    choices = [(steps, steps) for steps in range(min(most, _USUAL_STEPS), 0, -1)]
    if most > _USUAL_STEPS:
        choices.insert(0, (most, most))
    if kernel.independent_steps and most >= _USUAL_STEPS:
        # The narrower operand's loads may be twice as long.
        longer = (2 * _USUAL_STEPS, _USUAL_STEPS)
        choices.insert(most > _USUAL_STEPS, longer if plan.baseM <= plan.baseN else longer[::-1])
    plans = (replace(plan, stepKa=a_steps, stepKb=b_steps) for a_steps, b_steps in choices)
    filled = next((each for each in plans if l1_bytes(problem, each) <= room_bytes), None)
    if filled or plan.baseK == kernel.base_k_multiple:
        return filled or plan
    return _with_l1_filled(problem, replace(plan, baseK=round_up(plan.baseK // 2, kernel.base_k_multiple)))


def _with_last_round_split(problem: AscendProblem, plan: Plan) -> Plan:
    """The idle cores of the last round take pieces of its blocks."""
    kernel, cores = abilities(problem), problem.chip.cores
    blocks = block_count(problem, Block(plan.baseM, plan.baseN))
    if not kernel.splits_last_round or blocks < cores or blocks % cores == 0:
        return plan
    if kernel.computes_split:
        down, across = scheduled_split(problem.matmul, plan.baseM, plan.baseN, cores, cores)
    else:
        pieces = cores // (blocks % cores)
        across = math.isqrt(pieces)
        down = pieces // across
    return replace(plan, mTailCnt=down, nTailCnt=across)


def _streamk_plan(problem: AscendProblem, block: Block, slices: int) -> Plan:
    plan = _tiled_plan(problem, block, Strategy.STREAMK)
    return replace(plan, usedCoreNum=problem.chip.cores, skSingleCoreK=ceil_div(problem.matmul.k, slices))


def _full_load_plan(problem: AscendProblem) -> Plan:
    """For a kernel that must keep an operand in L1. The plan keeps the smaller operand."""
    matmul, block = problem.matmul, filling_block(problem)
    keeps_a = matmul.m <= matmul.n
    plan = _tiled_plan(problem, block, Strategy.A_FULL_LOAD if keeps_a else Strategy.B_FULL_LOAD)
    lines = ceil_div(matmul.n, block.width) if keeps_a else ceil_div(matmul.m, block.height)
    return replace(plan, usedCoreNum=min(problem.chip.cores, matmul.batch * lines))


def published_time_ps(problem: AscendProblem, plan: BlockPlan) -> int:
    """Huawei's estimate: the slowest of four pipes (hicann/cann-samples, matmul_performance.md).

    The estimate has no rounds, start-up, UnitFlag or L0C buffering. Only `validate` uses it.
    """
    matmul, chip = problem.matmul, problem.chip
    kind, cores = INPUT_TYPES[matmul.dtype], plan.usedCoreNum
    # A block is clipped to the matrix, and each operand is read again for every block along the other.
    a_bytes = matmul.macs * kind.data_bytes / min(plan.baseN, matmul.n)
    b_bytes = matmul.macs * kind.data_bytes / min(plan.baseM, matmul.m)
    first_touch_bytes = matmul.batch * (matmul.m + matmul.n) * matmul.k * kind.data_bytes
    output_bytes = matmul.batch * matmul.m * matmul.n * OUTPUT_BYTES[matmul.out_dtype]

    cube_cycles = matmul.macs / kind.macs_per_cycle(chip)
    mte1_cycles = a_bytes / chip.l0a_bytes_per_cycle + b_bytes / chip.l0b_bytes_per_cycle
    mte2_ns = first_touch_bytes / chip.hbm_gb_s + (a_bytes + b_bytes - first_touch_bytes) / chip.l2_gb_s
    fixpipe_ns = output_bytes / (chip.fixpipe_gb_s * cores)
    on_cores_ps = max(cube_cycles, mte1_cycles) * chip.cycle_ps / cores
    return math.ceil(max(on_cores_ps, max(mte2_ns, fixpipe_ns) * _PS_PER_NS))

"""The rules that come from a kernel's code, not from the chip."""

import math
from collections.abc import Mapping

from tilesat.costmodel.algebra import Value, any_of, ceil_div, maximum, minimum, negate, shape_term
from tilesat.costmodel.ascend.block_names import compilers_base_k
from tilesat.costmodel.ascend.groups import products_by_rows
from tilesat.costmodel.ascend.kernels import abilities, scales_in_fixpipe
from tilesat.costmodel.ascend.plan import MAX_BLOCK, STRATEGY_LABELS, AscendProblem, Plan
from tilesat.costmodel.ascend.tiles import scheduled_split
from tilesat.costmodel.column import Cell
from tilesat.costmodel.rule import Rule, require


def kernel_rules(problem: AscendProblem, plan: Plan) -> list[Rule]:
    return [
        *_feature_rules(problem, plan),
        *_whole_block_rules(problem, plan),
        *_step_rules(problem, plan),
        *_compiler_rules(problem, plan),
        *scheduler_rules(problem, plan),
    ]


def _feature_rules(problem: AscendProblem, plan: Plan) -> list[Rule]:
    kernel, matmul = abilities(problem), problem.matmul
    name = problem.kernel + kernel.setting
    if problem.options.group_rows:
        name += ", given group_rows,"
    strategies = " or ".join(STRATEGY_LABELS[strategy] for strategy in kernel.strategies)
    stage_counts = "2" if kernel.most_stages == 2 else "2 or 4"
    extras = " with a bias" if matmul.bias else " with Fixpipe's scales" * scales_in_fixpipe(problem)
    case = f"{matmul.dtype}{' in a batch' if matmul.batch > 1 else ''} on this chip"
    return [
        require(
            "strategy",
            any_of(plan.strategy == strategy.value for strategy in kernel.strategies),
            f"{name} runs {strategies}, not {{strategy}}",
        ),
        require(
            "L1 stages",
            (plan.l1BufferNum == 2) | (plan.l1BufferNum == kernel.most_stages),
            f"{name} takes l1BufferNum={stage_counts}{extras}, not {{l1BufferNum}}",
        ),
        require(
            "output path",
            kernel.writes_through_ub,
            f"{name} cannot send its output through UB for {case}",
            plan.through_ub,
        ),
        require(
            "UnitFlag",
            plan.unit_flag == 1,
            f"{name} always has it on, so unit_flag must be 1",
            kernel.always_flags,
        ),
        require(
            "full load of A and UB",
            negate(plan.keeps_a),
            f"{name} has no kernel for a_full_load with output=ub",
            plan.through_ub,
        ),
        require(
            "last-round split",
            kernel.splits_last_round,
            f"{name} cannot split the last round for {case}, so mTailCnt and nTailCnt must be 1",
            plan.mTailCnt * plan.nTailCnt > 1,
        ),
    ]


@shape_term
def _common_rows(problem: AscendProblem) -> int:
    return math.gcd(*products_by_rows(problem))


def _whole_block_rules(problem: AscendProblem, plan: Plan) -> list[Rule]:
    if abilities(problem).takes_edge_blocks:
        return []
    sides = (("baseM", "m", _common_rows(problem)), ("baseN", "n", problem.matmul.n))
    return [
        Rule(
            f"whole blocks along {axis}",
            size % getattr(plan, field),
            0,
            f"the basic-block template has no edge blocks, and {field}={{{field}}} leaves {{needed}} of "
            f"{axis}={size}",
        )
        for field, axis, size in sides
    ]


def _step_rules(problem: AscendProblem, plan: Plan) -> list[Rule]:
    if not abilities(problem).independent_steps:
        breach = f"{problem.kernel} loads A and B together, so stepKa={{stepKa}} must equal stepKb={{stepKb}}"
        return [require("equal steps", plan.stepKa == plan.stepKb, breach)]
    # The MDL loop advances by the smaller step, and takes each such run from one load of the other operand.
    # The manual also allows steps whose numbers of loads divide, but there a run can straddle two loads.
    longer, shorter = maximum(plan.stepKa, plan.stepKb), minimum(plan.stepKa, plan.stepKb)
    return [
        require(
            "MDL steps",
            (longer % shorter == 0) | (longer >= ceil_div(problem.matmul.k, plan.baseK)),
            "neither of stepKa={stepKa} and stepKb={stepKb} divides the other or covers K with "
            "baseK={baseK}, so the kernel would read outside a load and sum wrongly",
            abilities(problem).loads_many_steps,
        )
    ]


def _compiler_rules(problem: AscendProblem, plan: Plan) -> list[Rule]:
    kernel, matmul, rules = abilities(problem), problem.matmul, []
    if kernel.chooses_base_k and not problem.options.uneven_block_k:
        # A longer baseK overflows L0A or L0B. A shorter baseK is possible only as a whole BLOCK_K.
        breach = (
            "beside a {baseM}x{baseN} block the compiler cuts BLOCK_K into steps of {needed}, "
            "not of baseK={available}; state BLOCK_K instead"
        )
        chosen = compilers_base_k(problem, plan.baseM, plan.baseN)
        rules.append(Rule("compiler's baseK", chosen, plan.baseK, breach, plan.stepKa > 1))
    longest_row = maximum(matmul.k, matmul.n)
    if kernel.offset_bits and longest_row * MAX_BLOCK >= (limit := 2 ** (kernel.offset_bits - 1)):
        longest_side = maximum(plan.baseM, plan.baseN, plan.baseK * plan.stepKa)
        breach = "a block's side of {needed} would overflow them on rows this long; {available} would not"
        rules.append(Rule("offsets", longest_side, (limit - 1) // longest_row, breach))
    return rules


def scheduler_rules(problem: AscendProblem, plan: Plan) -> list[Rule]:
    """CATLASS's plain swizzle never splits. Its sliding window, which the UB kernel has, always does."""
    kernel = abilities(problem)
    if not (kernel.computes_split and kernel.splits_last_round):
        return []

    def split(block_m: Value, block_n: Value, cores: Value) -> tuple[Value, Value]:
        return scheduled_split(problem.matmul, block_m, block_n, cores, problem.chip.cores)

    def breach(cells: Mapping[str, Cell]) -> str:
        m_pieces, n_pieces = split(*(cells[name] for name in ("baseM", "baseN", "usedCoreNum")))
        return (
            f"with {cells['baseM']}x{cells['baseN']} blocks on {cells['usedCoreNum']} cores, "
            f"{problem.kernel} cuts the last round's tiles {m_pieces}x{n_pieces}, "
            f"not {cells['mTailCnt']}x{cells['nTailCnt']}; only direct output can leave them whole"
        )

    m_pieces, n_pieces = split(plan.baseM, plan.baseN, plan.usedCoreNum)
    is_as_scheduled = (plan.mTailCnt == m_pieces) & (plan.nTailCnt == n_pieces)
    has_sliding_window = plan.through_ub | (plan.mTailCnt * plan.nTailCnt > 1)
    return [require("scheduler's split", is_as_scheduled, breach, has_sliding_window)]

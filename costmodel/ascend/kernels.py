"""What each kernel can be told to do."""

from dataclasses import dataclass, replace
from functools import cache

from tilesat.costmodel.algebra import round_up
from tilesat.costmodel.ascend.dtypes import INPUT_TYPES
from tilesat.costmodel.ascend.plan import FRACTAL, AscendProblem, Plan, Strategy

MATMUL_V3, MATMUL_API, CATLASS = KERNELS = ("matmul-v3", "matmul-api", "catlass")
# CATLASS does not compile unless every side of a tile is a multiple of this.
CATLASS_SIDE_BYTES = 32


@dataclass(frozen=True)
class Abilities:
    strategies: tuple[Strategy, ...]
    independent_steps: bool
    most_stages: int
    splits_last_round: bool
    writes_through_ub: bool
    stacks_flag_on_two_buffers: bool
    flags_int8: bool
    bias_slots: int
    # Of baseM and baseN, and of baseK.
    block_multiple: int
    base_k_multiple: int


def as_run(problem: AscendProblem, plan: Plan) -> Plan:
    """A StreamK slice may be one ragged step, which fills buffers and cube like the next size up."""
    base_k = round_up(plan.baseK, abilities(problem).base_k_multiple)
    return plan if type(base_k) is int and base_k == plan.baseK else replace(plan, baseK=base_k)


def abilities(problem: AscendProblem) -> Abilities:
    chip, matmul = problem.chip, problem.matmul
    k_is_contiguous = not matmul.trans_a and matmul.trans_b
    return _abilities(
        problem.kernel, matmul.dtype, k_is_contiguous, chip.splits_last_round, chip.fixpipe_reaches_ub
    )


@cache
def _abilities(kernel: str, dtype: str, k_is_contiguous: bool, splits: bool, reaches_ub: bool) -> Abilities:
    is_v3, is_api = kernel == MATMUL_V3, kernel == MATMUL_API
    kind = INPUT_TYPES[dtype]
    side = int(CATLASS_SIDE_BYTES / kind.data_bytes) if kernel == CATLASS else FRACTAL
    # Only the Matmul API moves 32-bit types in units of 8, and only with K contiguous in both operands.
    in_half_fractals = is_api and k_is_contiguous
    return Abilities(
        strategies=tuple(Strategy) if is_v3 else (Strategy.BASIC,),
        independent_steps=is_api,
        most_stages=2 if is_api else 4,
        splits_last_round=not is_api and splits,
        writes_through_ub=not is_api and reaches_ub,
        stacks_flag_on_two_buffers=is_v3,
        flags_int8=kernel != CATLASS,
        bias_slots=2 if is_v3 else 1,
        block_multiple=max(side, FRACTAL),
        base_k_multiple=kind.k_grain if in_half_fractals else max(kind.k_grain, FRACTAL),
    )

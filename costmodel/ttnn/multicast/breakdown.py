"""A 1D or 2D config in words."""

import math

from tilesat.costmodel.ttnn.breakdown import padding_note
from tilesat.costmodel.ttnn.multicast.plan import Plan
from tilesat.costmodel.ttnn.options import TtnnProblem
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.timing import Timing
from tilesat.costmodel.ttnn.work import Work


def describe(problem: TtnnProblem, work: Work, plan: Plan, timing: Timing) -> dict[str, str]:
    return {
        "cores": _cores_note(problem, work, plan),
        "blocks": _blocks_note(work, plan),
        "padding": _padding_note(problem, work, plan),
    }


def _cores_note(problem: TtnnProblem, work: Work, plan: Plan) -> str:
    shared = {
        Kind.MCAST_2D: "A and B are both multicast",
        Kind.MCAST_IN0: "A is multicast and each core reads its own B",
        Kind.MCAST_IN1: "B is multicast and each core reads its own A",
    }
    return (
        f"{plan.cores(work)} of {math.prod(problem.chip.grid)}, {plan.cores_m(work)} along M by "
        f"{plan.cores_n(work)} along N; {shared[Kind(plan.config_kind)]}"
    )


def _blocks_note(work: Work, plan: Plan) -> str:
    blocks_m, blocks_n = plan.per_core_M // plan.out_block_h, plan.per_core_N // plan.out_block_w
    return (
        f"{blocks_m}x{blocks_n} output blocks a core, each in {work.k_blocks(plan.in0_block_w)} K block(s); "
        f"A is read {blocks_n}x and B {blocks_m}x"
    )


def _padding_note(problem: TtnnProblem, work: Work, plan: Plan) -> str:
    edges = [
        f"the last core along {name} has {tiles % per_core} of {per_core} tiles"
        for name, tiles, per_core in (("M", work.mt, plan.per_core_M), ("N", work.nt, plan.per_core_N))
        if tiles % per_core
    ]
    products = plan.cores(work) * plan.per_core_M * plan.per_core_N * work.kt * work.batch
    return padding_note(problem, products, *edges)

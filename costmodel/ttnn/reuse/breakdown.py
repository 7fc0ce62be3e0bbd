"""A Reuse config in words."""

import math

from tilesat.costmodel.ttnn.breakdown import padding_note
from tilesat.costmodel.ttnn.options import TtnnProblem
from tilesat.costmodel.ttnn.reuse.plan import Plan
from tilesat.costmodel.ttnn.timing import Timing
from tilesat.costmodel.ttnn.work import Work


def describe(problem: TtnnProblem, work: Work, plan: Plan, timing: Timing) -> dict[str, str]:
    return {
        "cores": f"{plan.cores(work)} of {math.prod(problem.chip.grid)}; each reads its own A and B",
        "blocks": f"{plan.blocks(work)} blocks, {plan.core_blocks(work)} on the busiest core, each in "
        f"{work.k_blocks(plan.in0_block_w)} K block(s); B is read {work.mt // plan.pass_rows(work)}x",
        "padding": padding_note(problem, work.batch * work.mt * work.kt * work.nt),
    }

"""A Reuse config in words."""

import math

from tilesat.costmodel.ttnn.breakdown import Description, padding_note
from tilesat.costmodel.ttnn.evidence import ALL_IN_DRAM, BF16_ON_BLACKHOLE, evidence
from tilesat.costmodel.ttnn.options import TtnnProblem
from tilesat.costmodel.ttnn.reuse.plan import Plan
from tilesat.costmodel.ttnn.timing import Timing
from tilesat.costmodel.ttnn.work import Work

SWEPT = (
    *BF16_ON_BLACKHOLE,
    *ALL_IN_DRAM,
    *("bf16 B", "fp32 A", "fp32 B", "fp32 output", "HiFi4", "a batch"),
)


def describe(problem: TtnnProblem, work: Work, plan: Plan, timing: Timing) -> Description:
    notes = {
        "cores": f"{plan.cores(work)} of {math.prod(problem.chip.grid)}; each reads its own A and B",
        "blocks": f"{plan.blocks(work)} blocks, {plan.core_blocks(work)} on the busiest core, each in "
        f"{work.k_blocks(plan.in0_block_w)} K block(s); B is read {work.mt // plan.pass_rows(work)}x",
        "padding": padding_note(problem, work.batch * work.mt * work.kt * work.nt),
    }
    unswept = {
        "a single product": work.batch == 1,
        "a block of several products": plan.block_passes(work) > 1,
    }
    return Description(evidence(problem, work, SWEPT, unswept), notes)

"""A config of `minimal_matmul` in words."""

import math

from tilesat.costmodel.algebra import round_up
from tilesat.costmodel.ttnn.breakdown import padding_note
from tilesat.costmodel.ttnn.minimal.plan import Plan
from tilesat.costmodel.ttnn.options import TtnnProblem
from tilesat.costmodel.ttnn.timing import Timing
from tilesat.costmodel.ttnn.work import Work


def describe(problem: TtnnProblem, work: Work, plan: Plan, timing: Timing) -> dict[str, str]:
    tiles = {
        "M": (work.mt, plan.cores_m(work) * plan.share_m(work)),
        "K": (work.kt, round_up(work.kt, plan.K_block_size)),
        "N": (work.nt, plan.cores_n(work) * plan.share_n(work)),
    }
    padding = [
        f"{name} runs as {padded} tiles for {own}" for name, (own, padded) in tiles.items() if padded > own
    ]
    return {
        "cores": f"{plan.grid_x * plan.grid_y} of {math.prod(problem.chip.grid)}, "
        f"{plan.cores_m(work)} along M by {plan.cores_n(work)} along N; A and B pass from core to core",
        "blocks": f"{plan.blocks_m(work)}x{plan.blocks_n(work)} output blocks a core, each in "
        f"{work.k_blocks(plan.K_block_size)} K block(s)",
        "padding": padding_note(problem, math.prod(padded for _, padded in tiles.values()), *padding),
    }

"""`minimal_matmul` as a family."""

import math
from dataclasses import replace

from tilesat.costmodel.algebra import Value, round_up
from tilesat.costmodel.ttnn.breakdown import padding_note
from tilesat.costmodel.ttnn.family import TtnnFamily
from tilesat.costmodel.ttnn.minimal import rules, time
from tilesat.costmodel.ttnn.minimal.plan import Plan
from tilesat.costmodel.ttnn.options import INTERLEAVED, Op, TtnnProblem
from tilesat.costmodel.ttnn.plan import columns_of
from tilesat.costmodel.ttnn.timing import Timing
from tilesat.costmodel.ttnn.work import Work

_BLOCK_FIELDS = ("M_block_size", "K_block_size", "N_block_size")


class Minimal(TtnnFamily[Plan]):
    name = "minimal"
    kinds = (name,)
    op = Op.MINIMAL
    plan_type = Plan
    columns = columns_of(Plan)
    headline_fields = ("config_kind", "grid_x", "grid_y", *_BLOCK_FIELDS)
    distinct_fields = block_fields = ("config_kind", *_BLOCK_FIELDS)
    variant_fields = (*distinct_fields, "out_subblock_h", "out_subblock_w")
    a_layouts = INTERLEAVED

    admission = staticmethod(rules.admission)
    plan_rules = staticmethod(rules.plan_rules)
    l1_use = staticmethod(rules.l1_use)
    timing = staticmethod(time.timing)

    def work(self, problem: TtnnProblem) -> Work:
        """`minimal_matmul` always folds A's batch into M."""
        work = Work.of(problem)
        return replace(work, mt=work.mt * work.batch, batch=1)

    def cores(self, problem: TtnnProblem, plan: Plan) -> Value:
        return plan.grid_x * plan.grid_y

    def describe(self, problem: TtnnProblem, work: Work, plan: Plan, timing: Timing) -> dict[str, str]:
        tiles = {
            "M": (work.mt, plan.cores_m(work) * plan.share_m(work)),
            "K": (work.kt, round_up(work.kt, plan.K_block_size)),
            "N": (work.nt, plan.cores_n(work) * plan.share_n(work)),
        }
        padding = [
            f"{name} runs as {padded} tiles for {own}"
            for name, (own, padded) in tiles.items()
            if padded > own
        ]
        return {
            "cores": f"{plan.grid_x * plan.grid_y} of {math.prod(problem.chip.grid)}, "
            f"{plan.cores_m(work)} along M by {plan.cores_n(work)} along N; A and B pass from core to core",
            "blocks": f"{plan.blocks_m(work)}x{plan.blocks_n(work)} output blocks a core, each in "
            f"{work.k_blocks(plan.K_block_size)} K block(s)",
            "padding": padding_note(problem, math.prod(padded for _, padded in tiles.values()), *padding),
        }

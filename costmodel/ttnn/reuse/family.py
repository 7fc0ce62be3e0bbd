"""The Reuse config as a family."""

import math
from collections.abc import Mapping
from dataclasses import replace

from tilesat.costmodel.algebra import Value
from tilesat.costmodel.ttnn.breakdown import padding_note
from tilesat.costmodel.ttnn.family import TtnnFamily
from tilesat.costmodel.ttnn.layouts import Shards
from tilesat.costmodel.ttnn.options import TtnnProblem
from tilesat.costmodel.ttnn.plan import columns_of
from tilesat.costmodel.ttnn.reuse import rules, time
from tilesat.costmodel.ttnn.reuse.plan import Plan
from tilesat.costmodel.ttnn.timing import Timing
from tilesat.costmodel.ttnn.work import Work, is_l1_sharded


class Reuse(TtnnFamily[Plan]):
    name = "reuse"
    kinds = (name,)
    plan_type = Plan
    columns = columns_of(Plan)
    headline_fields = ("config_kind", "grid_x", "grid_y", "in0_block_w", "per_core_M", "per_core_N")
    distinct_fields = block_fields = ("config_kind", "in0_block_w", "per_core_M")
    variant_fields = (*distinct_fields, "out_subblock_h", "out_subblock_w")
    a_layouts = rules.LAYOUTS

    admission = staticmethod(rules.admission)
    plan_rules = staticmethod(rules.plan_rules)
    l1_use = staticmethod(rules.l1_use)
    timing = staticmethod(time.timing)

    def work(self, problem: TtnnProblem) -> Work:
        """A second op adds any bias."""
        return replace(Work.of(problem), bias=False, adds_bias_apart=bool(problem.matmul.bias))

    def is_meant_for(self, problem: TtnnProblem) -> bool:
        return super().is_meant_for(problem) and Work.of(problem).batched_b

    def cores(self, problem: TtnnProblem, plan: Plan) -> Value:
        return plan.cores(Work.of(problem))

    def l1_shards(self, problem: TtnnProblem, plan: Plan) -> Mapping[str, Shards]:
        work = Work.of(problem)
        sizes = {
            "a": (work.in0_mem, plan.per_core_M, work.kt),
            "b": (work.in1_mem, plan.block_passes(work) * work.kt, work.nt),
        }
        return {
            operand: Shards(plan.cores(work), plan.grid_x, height, width)
            for operand, (layout, height, width) in sizes.items()
            if is_l1_sharded(layout)
        }

    def describe(self, problem: TtnnProblem, work: Work, plan: Plan, timing: Timing) -> dict[str, str]:
        return {
            "cores": f"{plan.cores(work)} of {math.prod(problem.chip.grid)}; each reads its own A and B",
            "blocks": f"{plan.blocks(work)} blocks, {plan.core_blocks(work)} on the busiest core, each in "
            f"{work.k_blocks(plan.in0_block_w)} K block(s); B is read {work.mt // plan.pass_rows(work)}x",
            "padding": padding_note(problem, work.batch * work.mt * work.kt * work.nt),
        }

"""The Reuse config as a family."""

from collections.abc import Mapping
from dataclasses import replace

from tilesat.costmodel.algebra import Value
from tilesat.costmodel.ttnn.family import TtnnFamily
from tilesat.costmodel.ttnn.memory import Shards
from tilesat.costmodel.ttnn.options import TtnnProblem
from tilesat.costmodel.ttnn.plan import columns_of
from tilesat.costmodel.ttnn.reuse import breakdown, rules, time
from tilesat.costmodel.ttnn.reuse.plan import Plan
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
    describe = staticmethod(breakdown.describe)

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

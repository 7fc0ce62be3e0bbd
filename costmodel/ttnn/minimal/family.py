"""`minimal_matmul` as a family."""

from dataclasses import replace

from tilesat.costmodel.algebra import Value
from tilesat.costmodel.ttnn.family import TtnnFamily
from tilesat.costmodel.ttnn.minimal import breakdown, rules, time
from tilesat.costmodel.ttnn.minimal.plan import Plan
from tilesat.costmodel.ttnn.options import INTERLEAVED, Op, TtnnProblem
from tilesat.costmodel.ttnn.plan import columns_of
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
    describe = staticmethod(breakdown.describe)

    def work(self, problem: TtnnProblem) -> Work:
        """It always folds A's batch into M."""
        work = Work.of(problem)
        return replace(work, mt=work.mt * work.batch, batch=1)

    def cores(self, problem: TtnnProblem, plan: Plan) -> Value:
        return plan.grid_x * plan.grid_y

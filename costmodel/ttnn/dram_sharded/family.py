"""The DRAM-sharded config as a family."""

from collections.abc import Mapping

from tilesat.costmodel.algebra import Value
from tilesat.costmodel.ttnn.dram_sharded import breakdown, rules, time
from tilesat.costmodel.ttnn.dram_sharded.plan import Plan
from tilesat.costmodel.ttnn.family import TtnnFamily
from tilesat.costmodel.ttnn.memory import Shards
from tilesat.costmodel.ttnn.options import Layout, TtnnProblem
from tilesat.costmodel.ttnn.plan import columns_of
from tilesat.costmodel.ttnn.work import Work


class DramSharded(TtnnFamily[Plan]):
    name = "dram_sharded"
    kinds = (name,)
    plan_type = Plan
    columns = columns_of(Plan)
    headline_fields = (
        "config_kind",
        "in0_block_w",
        "per_core_N",
        "in0_shard_cores",
        "num_workers_per_dram_bank",
    )
    distinct_fields = block_fields = variant_fields = (
        "config_kind",
        "in0_block_w",
        "num_workers_per_dram_bank",
    )
    a_layouts = (Layout.L1_WIDTH_SHARDED,)

    admission = staticmethod(rules.admission)
    plan_rules = staticmethod(rules.plan_rules)
    l1_use = staticmethod(rules.l1_use)
    timing = staticmethod(time.timing)
    describe = staticmethod(breakdown.describe)

    def cores(self, problem: TtnnProblem, plan: Plan) -> Value:
        return plan.cores(Work.of(problem))

    def l1_shards(self, problem: TtnnProblem, plan: Plan) -> Mapping[str, Shards]:
        return {
            "a": Shards(plan.in0_shard_cores, problem.chip.grid[0], 1, plan.shard_k_tiles(Work.of(problem)))
        }

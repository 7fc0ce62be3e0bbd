"""The DRAM-sharded config as a family."""

from collections.abc import Mapping

from tilesat.costmodel.algebra import Value
from tilesat.costmodel.ttnn.breakdown import padding_note
from tilesat.costmodel.ttnn.dram_sharded import rules, time
from tilesat.costmodel.ttnn.dram_sharded.plan import Plan, used_banks
from tilesat.costmodel.ttnn.family import TtnnFamily
from tilesat.costmodel.ttnn.layouts import Shards
from tilesat.costmodel.ttnn.options import Layout, TtnnProblem
from tilesat.costmodel.ttnn.plan import columns_of
from tilesat.costmodel.ttnn.timing import Timing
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

    def cores(self, problem: TtnnProblem, plan: Plan) -> Value:
        return plan.cores(Work.of(problem))

    def l1_shards(self, problem: TtnnProblem, plan: Plan) -> Mapping[str, Shards]:
        return {
            "a": Shards(plan.in0_shard_cores, problem.chip.grid[0], 1, plan.shard_k_tiles(Work.of(problem)))
        }

    def describe(self, problem: TtnnProblem, work: Work, plan: Plan, timing: Timing) -> dict[str, str]:
        computed_tiles = plan.cores(work) * plan.padded_worker_tiles(work)
        padding = [f"the workers compute {computed_tiles} tiles of N for {work.nt}"] * (
            computed_tiles > work.nt
        )
        return {
            "cores": f"{plan.cores(work)} compute, {plan.num_workers_per_dram_bank} beside each of "
            f"{used_banks(work)} banks; A lies on {plan.in0_shard_cores} "
            f"and the output on {plan.output_cores(work)}",
            "blocks": f"each streams {plan.worker_tiles(work)} tiles of N in "
            f"{work.k_blocks(plan.in0_block_w)} K block(s), and A's blocks are multicast to all",
            "padding": padding_note(problem, computed_tiles * work.kt, *padding),
        }

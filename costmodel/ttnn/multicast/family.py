"""The 1D and 2D configs as families. With A sharded they have one more field, and so are a second family."""

import math
from collections.abc import Mapping
from dataclasses import replace

from tilesat.costmodel.algebra import Value
from tilesat.costmodel.ttnn.breakdown import padding_note
from tilesat.costmodel.ttnn.family import TtnnFamily
from tilesat.costmodel.ttnn.layouts import Shards
from tilesat.costmodel.ttnn.multicast import buffers, rules, time
from tilesat.costmodel.ttnn.multicast.plan import MULTICAST_KINDS, Plan, ShardedPlan
from tilesat.costmodel.ttnn.options import INTERLEAVED, L1_SHARDED, Layout, TtnnProblem
from tilesat.costmodel.ttnn.plan import KINDS, Kind, columns_of
from tilesat.costmodel.ttnn.timing import Timing
from tilesat.costmodel.ttnn.work import Work, is_l1_sharded

_BLOCK_FIELDS = ("in0_block_w", "per_core_M", "per_core_N", "out_block_h", "out_block_w")


class Multicast(TtnnFamily[Plan]):
    name = "multicast"
    kinds = tuple(KINDS[kind] for kind in MULTICAST_KINDS)
    plan_type = Plan
    columns = columns_of(Plan)
    headline_fields: tuple[str, ...] = ("config_kind", "grid_x", "grid_y", *_BLOCK_FIELDS)
    distinct_fields = ("config_kind", *_BLOCK_FIELDS)
    block_fields = ("config_kind", "in0_block_w", "per_core_M", "per_core_N")
    variant_fields = (
        *("config_kind", "transpose_mcast", "in0_block_w"),
        *("out_block_h", "out_block_w", "out_subblock_h", "out_subblock_w"),
    )
    a_layouts: tuple[Layout, ...] = INTERLEAVED
    shares_a = True

    admission = staticmethod(rules.admission)
    plan_rules = staticmethod(rules.plan_rules)
    l1_use = staticmethod(buffers.l1_use)
    timing = staticmethod(time.timing)

    def cores(self, problem: TtnnProblem, plan: Plan) -> Value:
        return plan.cores(Work.of(problem))

    def l1_shards(self, problem: TtnnProblem, plan: Plan) -> Mapping[str, Shards]:
        """The library assumes that shards lie on the first cores of the config's grid, and does not check."""
        work, shards = Work.of(problem), dict[str, Shards]()
        if isinstance(plan, ShardedPlan):
            columns, _ = plan.shard_rectangle(work)
            row_length = columns if plan.is_kind(Kind.MCAST_2D) else plan.grid_x
            height, width = plan.per_core_M, plan.shard_k_tiles(work)
            shards["a"] = Shards(plan.in0_shard_cores, row_length, height, width, bool(plan.transpose_mcast))
        if is_l1_sharded(work.in1_mem):
            shards["b"] = Shards(plan.cores_n(work), plan.grid_x, work.kt, plan.per_core_N)
            if not plan.is_kind(Kind.MCAST_2D):
                shards["bias"] = replace(shards["b"], height=1)
        return shards

    def describe(self, problem: TtnnProblem, work: Work, plan: Plan, timing: Timing) -> dict[str, str]:
        return {
            "cores": _cores_note(problem, work, plan),
            "blocks": _blocks_note(work, plan),
            "padding": _padding_note(problem, work, plan),
        }


class ShardedMulticast(Multicast):
    name = "sharded_multicast"
    plan_type = ShardedPlan
    columns = columns_of(ShardedPlan)
    headline_fields = (*Multicast.headline_fields, "in0_shard_cores")
    a_layouts = L1_SHARDED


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

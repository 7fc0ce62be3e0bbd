"""What a 1D or 2D config must meet where a tensor is sharded."""

from tilesat.costmodel.algebra import Value, any_of, ceil_div, where
from tilesat.costmodel.rule import Rule, require
from tilesat.costmodel.ttnn.multicast.plan import Plan, ShardedPlan, columns_and_rows
from tilesat.costmodel.ttnn.options import LAYOUTS, Layout, TtnnProblem
from tilesat.costmodel.ttnn.plan import KINDS, Kind
from tilesat.costmodel.ttnn.rules import WRONG_NUMBERS, sharded_output_subblock
from tilesat.costmodel.ttnn.work import Work, is_l1_sharded

# The kinds that can take each sharded layout of a tensor.
_KINDS_TAKING = {
    "in0_mem": {
        Layout.L1_WIDTH_SHARDED: (Kind.MCAST_IN0,),
        Layout.L1_HEIGHT_SHARDED: (Kind.MCAST_2D, Kind.MCAST_IN1),
        Layout.L1_BLOCK_SHARDED: (Kind.MCAST_2D,),
    },
    "in1_mem": {
        Layout.L1_WIDTH_SHARDED: (Kind.MCAST_2D, Kind.MCAST_IN0),
        Layout.DRAM_WIDTH_SHARDED: (Kind.MCAST_2D,),
    },
    "out_mem": {
        Layout.L1_WIDTH_SHARDED: (Kind.MCAST_IN0,),
        Layout.L1_HEIGHT_SHARDED: (Kind.MCAST_IN1,),
        Layout.L1_BLOCK_SHARDED: (Kind.MCAST_2D,),
    },
}


def sharding_rules(problem: TtnnProblem, work: Work, plan: Plan) -> list[Rule]:
    rules = _kinds(work, plan)
    if isinstance(plan, ShardedPlan):
        rules += _sharded_a(work, plan)
    if work.in1_mem in _KINDS_TAKING["in1_mem"]:
        rules += _sharded_b(problem, work, plan)
    if is_l1_sharded(work.out_mem):
        rules += _sharded_output(plan)
    return rules


def _kinds(work: Work, plan: Plan) -> list[Rule]:
    return [
        require(
            f"kind for {column}",
            any_of(plan.is_kind(kind) for kind in kinds),
            f"{LAYOUTS[layout]} needs {' or '.join(KINDS[kind] for kind in kinds)}, not {{config_kind}}",
        )
        for column, by_layout in _KINDS_TAKING.items()
        for layout, kinds in by_layout.items()
        if getattr(work, column) == layout
    ]


def _sharded_a(work: Work, plan: ShardedPlan) -> list[Rule]:
    two_d, cores = plan.is_kind(Kind.MCAST_2D), plan.in0_shard_cores
    columns, rows = columns_and_rows(plan.transpose_mcast, _shard_rows(work, plan), plan.k_shards(work))
    fits = where(two_d, (columns <= plan.grid_x) & (rows <= plan.grid_y), cores <= plan.grid_x * plan.grid_y)
    rules = [
        require("shard grid", fits, "A's {in0_shard_cores} shards do not fit a grid of {grid_x}x{grid_y}"),
    ]
    if work.in0_mem == Layout.L1_HEIGHT_SHARDED:
        return [*rules, *_height_shards(work, plan)]
    shard_tiles = plan.shard_k_tiles(work)
    rules += [
        require(
            "shard count",
            ceil_div(work.kt, shard_tiles) * plan.cores_m(work) == cores,
            f"in0_shard_cores={{in0_shard_cores}} is no number of shards that the {work.mt}x{work.kt} tiles "
            "of A make, at per_core_M={per_core_M}",
        ),
        require(
            "shard width",
            shard_tiles % plan.in0_block_w == 0,
            "in0_block_w={in0_block_w} does not divide the width of A's shards on {in0_shard_cores} cores",
        ),
    ]
    if work.in0_mem == Layout.L1_WIDTH_SHARDED:
        words = f"per_core_M={{per_core_M}} is not the {work.mt} tiles of a width shard"
        rules.append(require("shard height", plan.per_core_M == work.mt, words))
    return rules


def _shard_rows(work: Work, plan: ShardedPlan) -> Value:
    return plan.in0_shard_cores if work.in0_mem == Layout.L1_HEIGHT_SHARDED else plan.cores_m(work)


def _height_shards(work: Work, plan: ShardedPlan) -> list[Rule]:
    return [
        Rule(
            "shard count",
            plan.cores_m(work),
            plan.in0_shard_cores,
            "per_core_M={per_core_M} cuts A into {needed} shards; in0_shard_cores is {available}",
        ),
        require(
            "height shards in 2d",
            (plan.in0_block_w == work.kt) & (plan.transpose_mcast == 0),
            f"they need in0_block_w={work.kt}, all of K, and no transpose_mcast",
            plan.is_kind(Kind.MCAST_2D),
        ),
    ]


def _sharded_b(problem: TtnnProblem, work: Work, plan: Plan) -> list[Rule]:
    rules = [
        require("upright B", plan.transpose_mcast == 0, "a sharded B allows no transpose_mcast"),
        require(
            "whole width",
            plan.out_block_w == plan.per_core_N,
            "with a sharded B, out_block_w={out_block_w} is narrower than per_core_N={per_core_N}; "
            + WRONG_NUMBERS,
        ),
    ]
    if work.in1_mem == Layout.L1_WIDTH_SHARDED:
        words = "a B in L1 is passed to the kernel once, so out_block_h={out_block_h} must be per_core_M"
        rules.append(require("whole height", plan.out_block_h == plan.per_core_M, words))
    elif problem.chip.ttnn_split_bank_faulty:
        words = f"on this card, per_core_N={{per_core_N}} is not a bank's {work.bank_tiles} tiles of B; "
        rules.append(require("bank width", plan.per_core_N == work.bank_tiles, words + WRONG_NUMBERS))
    return rules


def _sharded_output(plan: Plan) -> list[Rule]:
    return [
        require(
            "output block",
            (plan.out_block_w == plan.per_core_N) | (plan.out_block_h == 1),
            "a sharded output needs a block of one row, or as wide as per_core_N={per_core_N}; "
            "it is {out_block_h}x{out_block_w}",
        ),
        sharded_output_subblock(plan, applies=True),
    ]

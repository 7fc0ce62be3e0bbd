"""What a 1D or 2D config must meet where a tensor is sharded."""

from tilesat.costmodel.algebra import any_of
from tilesat.costmodel.rule import Rule, require
from tilesat.costmodel.ttnn.multicast.plan import Plan, ShardedPlan
from tilesat.costmodel.ttnn.options import LAYOUTS, Layout, TtnnProblem
from tilesat.costmodel.ttnn.plan import KINDS, Kind
from tilesat.costmodel.ttnn.release import unless_fixed
from tilesat.costmodel.ttnn.rules import WRONG_NUMBERS, sharded_output_subblock
from tilesat.costmodel.ttnn.work import Work, is_l1_sharded

# The kinds that can take each sharded layout of a tensor.
_KINDS_TAKING: dict[str, dict[Layout, tuple[Kind, ...]]] = {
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
    rules = [*_kinds(work, plan), *_unpadded_shards(work, plan)]
    if isinstance(plan, ShardedPlan):
        rules += _sharded_a(problem, work, plan)
    if work.in1_mem in _KINDS_TAKING["in1_mem"]:
        rules += _sharded_b(problem, work, plan)
    if is_l1_sharded(work.out_mem):
        rules += _sharded_output(problem, plan)
    return rules


def common_kind(work: Work) -> Rule:
    """At least one kind accepts the layouts of all three tensors."""
    needs = _kinds_needed(work)
    words = "; ".join(f"{column}={words}" for column, (_, words) in needs.items())
    is_taken = any(all(kind in kinds for kinds, _ in needs.values()) for kind in Kind)
    return require("layouts", is_taken, f"no 1D or 2D config takes them all ({words})")


def _kinds(work: Work, plan: Plan) -> list[Rule]:
    return [
        require(f"kind for {column}", any_of(map(plan.is_kind, kinds)), words + ", not {config_kind}")
        for column, (kinds, words) in _kinds_needed(work).items()
    ]


def _kinds_needed(work: Work) -> dict[str, tuple[tuple[Kind, ...], str]]:
    """For the column of each sharded tensor: the kinds that accept it, and a message that says so."""
    return {
        column: (kinds, f"{LAYOUTS[layout]} needs {' or '.join(KINDS[kind] for kind in kinds)}")
        for column, by_layout in _KINDS_TAKING.items()
        for layout, kinds in by_layout.items()
        if getattr(work, column) == layout
    }


def _unpadded_shards(work: Work, plan: Plan) -> list[Rule]:
    """A shard is exactly as long as the tensor, along the side that is not cut."""
    return [
        require(
            "shard height",
            plan.per_core_M == work.mt,
            f"width shards need per_core_M={work.mt}, all of M, not {{per_core_M}}",
            Layout.L1_WIDTH_SHARDED in (work.in0_mem, work.out_mem),
        ),
        require(
            "output width",
            plan.per_core_N == work.nt,
            f"a height-sharded output needs per_core_N={work.nt}, all of N, not {{per_core_N}}",
            work.out_mem == Layout.L1_HEIGHT_SHARDED,
        ),
    ]


def _sharded_a(problem: TtnnProblem, work: Work, plan: ShardedPlan) -> list[Rule]:
    two_d, cores, (chip_columns, chip_rows) = (
        plan.is_kind(Kind.MCAST_2D),
        plan.in0_shard_cores,
        problem.chip.grid,
    )
    columns, rows = plan.shard_rectangle(work)
    rules = [
        require(
            "shard rectangle",
            (columns <= chip_columns) & (rows <= chip_rows),
            "the rectangle of A's {in0_shard_cores} shards does not fit the chip",
            two_d,
        ),
        Rule(
            "shard grid",
            cores,
            plan.grid_x * plan.grid_y,
            "A's shards need {needed} cores; the grid has {available}",
            plan.is_kind(Kind.MCAST_IN0),
        ),
        # Here a core past the last shard has no part, so it need not lie in the grid.
        Rule(
            "shard rows",
            cores,
            plan.grid_x * chip_rows,
            "A's shards need {needed} cores; the chip has {available} in rows of grid_x={grid_x}",
            plan.is_kind(Kind.MCAST_IN1),
        ),
    ]
    if work.in0_mem == Layout.L1_HEIGHT_SHARDED:
        return [*rules, *_height_shards(problem, work, plan)]
    return [
        *rules,
        require(
            "shard count",
            (cores >= plan.cores_m(work)) & (cores % plan.k_shards(work) == 0),
            "in0_shard_cores={in0_shard_cores} makes no rectangle with a row for each shard that "
            "per_core_M={per_core_M} cuts along M",
        ),
        require(
            "shard width",
            plan.shard_k_tiles(work) % plan.in0_block_w == 0,
            "in0_block_w={in0_block_w} does not divide the width of A's shards on {in0_shard_cores} cores",
        ),
    ]


def _height_shards(problem: TtnnProblem, work: Work, plan: ShardedPlan) -> list[Rule]:
    # A's buffer is one block, laid over the start of the shard.
    is_one_block = plan.out_block_h == plan.per_core_M
    blocks = "with a height-sharded A, out_block_h={out_block_h} below per_core_M={per_core_M}"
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
        require(
            "row blocks in 2d",
            is_one_block,
            f"{blocks} reads the first rows again; {WRONG_NUMBERS}",
            plan.is_kind(Kind.MCAST_2D),
        ),
        unless_fixed(
            problem.options.ttnn_release,
            "row blocks in 1d",
            is_one_block,
            f"{blocks} can give wrong numbers",
            plan.is_kind(Kind.MCAST_IN1),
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
        rules += [
            require(
                "whole height",
                plan.out_block_h == plan.per_core_M,
                "a B that is sharded in L1 is handed to compute once, so a core waits for ever if "
                "out_block_h={out_block_h} is less than per_core_M={per_core_M}",
            ),
            require(
                "whole K",
                plan.in0_block_w == work.kt,
                f"only the first K block of a B that is sharded in L1 is multicast; {WRONG_NUMBERS}",
                plan.cores_m(work) > 1,
            ),
        ]
    else:
        # Each column of cores was told to read the rest of a bank, even past the end of its own block.
        fault = f"per_core_N={{per_core_N}}, below a bank's {work.bank_tiles} tiles of B, gives wrong numbers"
        is_wide = plan.per_core_N >= work.bank_tiles
        rules.append(unless_fixed(problem.options.ttnn_release, "bank width", is_wide, fault))
    return rules


def _sharded_output(problem: TtnnProblem, plan: Plan) -> list[Rule]:
    # The library fixed sharded outputs late. With one block, no release has to move within the shard.
    one_block = unless_fixed(
        problem.options.ttnn_release,
        "one output block",
        (plan.out_block_h == plan.per_core_M) & (plan.out_block_w == plan.per_core_N),
        "a sharded output in several blocks is not known to be right",
    )
    return [
        require(
            "output block",
            (plan.out_block_w == plan.per_core_N) | (plan.out_block_h == 1),
            "a sharded output needs a block of one row, or as wide as per_core_N={per_core_N}; "
            "it is {out_block_h}x{out_block_w}",
        ),
        sharded_output_subblock(plan, applies=True),
        one_block._replace(margin=1),
    ]

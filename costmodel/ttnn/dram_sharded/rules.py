"""What the library checks of a DRAM-sharded config, and the L1 that it takes."""

import math
from dataclasses import replace

from tilesat.costmodel.algebra import ceil_div, maximum, where
from tilesat.costmodel.rule import Rule, require
from tilesat.costmodel.tensix import TILE
from tilesat.costmodel.ttnn import rules
from tilesat.costmodel.ttnn.dram_sharded.plan import Plan
from tilesat.costmodel.ttnn.options import Layout, TtnnProblem
from tilesat.costmodel.ttnn.release import BANK_WORKERS, UNSTATED, release_text, unless_fixed
from tilesat.costmodel.ttnn.rules import L1Use
from tilesat.costmodel.ttnn.work import Work

_LAYOUTS = {"in1_mem": (Layout.DRAM_WIDTH_SHARDED,), "out_mem": (Layout.L1_WIDTH_SHARDED,)}


def admission(problem: TtnnProblem, work: Work) -> list[Rule]:
    one_row = f"dram_sharded takes an m of at most {TILE}, and no batch"
    return [
        *rules.layouts(problem, "dram_sharded", _LAYOUTS),
        require("one row", work.mt * work.batch == 1, one_row),
    ]


def plan_rules(problem: TtnnProblem, work: Work, plan: Plan) -> list[Rule]:
    cores, shard_tiles = math.prod(problem.chip.grid), plan.shard_k_tiles(work)
    workers = "num_workers_per_dram_bank={num_workers_per_dram_bank}"
    return [
        rules.k_block(work, plan.in0_block_w),
        Rule(
            "rows of a core", plan.per_core_M, 1, "per_core_M={needed} needs that many tiles of M; there is 1"
        ),
        Rule(
            "shard grid",
            plan.in0_shard_cores,
            cores,
            "A's shards need {needed} cores; the chip has {available}",
        ),
        require(
            "shard count",
            work.kt % shard_tiles == 0,
            f"in0_shard_cores={{in0_shard_cores}} does not divide the {work.kt} tiles of K",
        ),
        Rule(
            "empty shards",
            plan.in0_shard_cores,
            ceil_div(work.kt, shard_tiles),
            "the kernel takes all {needed} cores of A to hold a shard, but there are {available} shards",
        ),
        require(
            "shard width",
            (shard_tiles % plan.in0_block_w == 0) | (plan.in0_block_w % shard_tiles == 0),
            "in0_block_w={in0_block_w} and the width of A's shards on {in0_shard_cores} cores "
            "must divide one another",
        ),
        Rule(
            "output cores",
            plan.output_cores(work),
            cores,
            "per_core_N={per_core_N} spreads the output over {needed} cores; the chip has {available}",
        ),
        Rule(
            "workers",
            plan.num_workers_per_dram_bank,
            problem.chip.ttnn_bank_workers,
            workers + " is more than this chip's {available}",
        ),
        require(
            "worker width",
            work.bank_tiles % plan.num_workers_per_dram_bank == 0,
            f"{workers} does not divide a bank's {work.bank_tiles} tiles of N",
        ),
        Rule("cores", plan.cores(work), cores, workers + " needs {needed} cores; the chip has {available}"),
        *_release_rules(problem, work, plan),
        _free_cores(problem, plan),
        _idle_worker(work, plan),
        rules.l1(problem, work, l1_use(work, plan), f"in0_block_w={{in0_block_w}} with {workers}"),
    ]


def _release_rules(problem: TtnnProblem, work: Work, plan: Plan) -> list[Rule]:
    """Older releases refuse these plans outright, so a plan that has run is excused."""
    release, has_workers = problem.options.ttnn_release, plan.num_workers_per_dram_bank > 1
    since = f"num_workers_per_dram_bank={{num_workers_per_dram_bank}} needs ttnn {release_text(BANK_WORKERS)}"
    # With no release stated, the export falls back to one worker on a library that has no more.
    least_use = l1_use(work, replace(plan, num_workers_per_dram_bank=1, in0_block_w=1))
    fallback = rules.l1(problem, work, least_use, "")
    found = [
        unless_fixed(
            release,
            "K block across shards",
            plan.in0_block_w <= plan.shard_k_tiles(work),
            "in0_block_w={in0_block_w} is wider than A's shards, which the library refuses",
        ),
        require(
            "workers and release",
            fallback.holds if release == UNSTATED else False,
            f"{since}; state it as ttnn_release, since one worker would not fit L1"
            if release == UNSTATED
            else f"{since}, not {release_text(release)}",
            has_workers if release < BANK_WORKERS else False,
        ),
    ]
    return [rule._replace(margin=1) for rule in found]


def _free_cores(problem: TtnnProblem, plan: Plan) -> Rule:
    """A bank's first worker has a fixed core. Each other needs one with no shard of A, even for an idle bank.

    Shards fill the grid row by row. Two first workers are in its last row, one of them at the start.
    """
    columns, rows = problem.chip.grid
    taken = plan.in0_shard_cores + where(plan.in0_shard_cores > columns * (rows - 1), 1, 2)
    return Rule(
        "free cores",
        problem.chip.banks * (plan.num_workers_per_dram_bank - 1),
        maximum(columns * rows - taken, 0),
        "num_workers_per_dram_bank={num_workers_per_dram_bank} needs {needed} free cores; "
        "in0_shard_cores={in0_shard_cores} leaves {available}",
    )


def _idle_worker(work: Work, plan: Plan) -> Rule:
    """Workers narrower than the output's shards must each start inside one, even those of only padding."""
    width = plan.worker_tiles(work)
    return Rule(
        "idle worker",
        (plan.cores(work) - 1) * width + 1,
        plan.output_cores(work) * plan.per_core_N,
        "with num_workers_per_dram_bank={num_workers_per_dram_bank}, the last worker starts at tile {needed} "
        "of N; the output's shards of per_core_N={per_core_N} end at {available}",
        width < plan.per_core_N,
    )


def l1_use(work: Work, plan: Plan) -> L1Use:
    several_k_blocks = plan.in0_block_w < work.kt
    a_bytes = where(several_k_blocks, 2, 1) * work.a_tile_bytes
    # A K block that spans several shards is first gathered in one place.
    a_bytes = a_bytes + where(plan.in0_block_w > plan.shard_k_tiles(work), work.a_tile_bytes, 0)
    # Two blocks of B are on their way while a third is used.
    b_bytes = where(several_k_blocks, 3, 1) * plan.worker_tiles(work) * work.b_tile_bytes
    column_bytes = work.out_tile_bytes + work.own_partial_tile_bytes(plan.in0_block_w) + work.bias_tile_bytes
    return L1Use(
        buffer_bytes=plan.in0_block_w * (a_bytes + b_bytes) + plan.padded_worker_tiles(work) * column_bytes,
        shard_bytes=plan.shard_k_tiles(work) * work.a_tile_bytes + plan.per_core_N * work.out_tile_bytes,
    )

"""The default config for an A that is sharded in L1: it runs on A's cores, and follows A's shards."""

import math

from tilesat.costmodel.algebra import ceil_div
from tilesat.costmodel.problem import Pins, UnsupportedError
from tilesat.costmodel.tensix import divisors
from tilesat.costmodel.ttnn.default.blocks import L1Estimate, subblocks
from tilesat.costmodel.ttnn.default.core_grid import core_grid_default
from tilesat.costmodel.ttnn.layouts import Shards
from tilesat.costmodel.ttnn.multicast.plan import Plan, ShardedPlan
from tilesat.costmodel.ttnn.options import INTERLEAVED, L1_SHARDED, Layout, TtnnProblem
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.reuse.plan import Plan as ReusePlan
from tilesat.costmodel.ttnn.work import Work

# The plan fields that say how A lies.
SHARD_FIELDS = ("in0_shard_cores", "per_core_M", "grid_x", "grid_y", "transpose_mcast")


def ways_to_shard(problem: TtnnProblem, pins: Pins) -> list[Pins]:
    """The pins, with each number of shards along K that they leave open, most first."""
    work = Work.of(problem)
    if "in0_shard_cores" in pins or work.in0_mem not in (Layout.L1_WIDTH_SHARDED, Layout.L1_BLOCK_SHARDED):
        return [pins]
    widest = shards_of_a(problem, pins)
    most_k = ceil_div(work.kt, widest.width)
    counts = dict.fromkeys(_filled_cores(work.kt, most) for most in range(most_k, 0, -1))
    along_m = widest.cores // most_k
    return [{**pins, "per_core_M": widest.height, "in0_shard_cores": along_m * count} for count in counts]


def shards_of_a(problem: TtnnProblem, pins: Pins) -> Shards:
    """A's shards as the pins state them. Where the pins are silent, A spreads over the most cores."""
    work, (row_length, rows) = Work.of(problem), _grid(problem, pins)
    mt, cores = work.mt * work.batch, pins.get("in0_shard_cores")
    if work.in0_mem == Layout.L1_BLOCK_SHARDED:
        return _block_shards(problem, pins)
    if work.in0_mem == Layout.L1_WIDTH_SHARDED:
        cores = cores or _filled_cores(work.kt, row_length * rows)
        return Shards(cores, row_length, mt, ceil_div(work.kt, cores))
    height = pins.get("per_core_M") or _shard_height(work, cores or row_length * rows)
    return Shards(cores or ceil_div(mt, height), row_length, height, work.kt)


def _grid(problem: TtnnProblem, pins: Pins) -> tuple[int, int]:
    columns, rows = problem.chip.grid
    return pins.get("grid_x", columns), pins.get("grid_y", rows)


def _shard_height(work: Work, cores: int) -> int:
    """With a B for each product, a shard is an even part of a product, or whole products."""
    least = ceil_div(work.mt * work.batch, cores)
    if not work.batched_b:
        return least
    heights = [*divisors(work.mt), *(work.mt * count for count in divisors(work.batch))]
    if work.in1_mem in L1_SHARDED:
        least = max(least, work.mt)
    return min(height for height in heights if height >= least)


def _block_shards(problem: TtnnProblem, pins: Pins) -> Shards:
    work, is_transposed = Work.of(problem), bool(pins.get("transpose_mcast"))
    mt, cores, height = work.mt * work.batch, pins.get("in0_shard_cores"), pins.get("per_core_M")
    most_k, most_m = _grid(problem, pins)[:: -1 if is_transposed else 1]
    along_m = ceil_div(mt, height) if height else _filled_cores(mt, most_m)
    along_k = _filled_cores(work.kt, most_k)
    if cores:
        if not height:
            along_m = max(count for count in divisors(cores) if count <= along_m)
        along_k = max(cores // along_m, 1)
    return Shards(
        cores or along_m * along_k,
        along_m if is_transposed else along_k,
        height or ceil_div(mt, along_m),
        ceil_div(work.kt, along_k),
        is_transposed,
    )


def _filled_cores(tiles: int, most_cores: int) -> int:
    return ceil_div(tiles, ceil_div(tiles, most_cores))


def sharded_default(problem: TtnnProblem, shards: Shards, most_grid: tuple[int, int]) -> Plan | ReusePlan:
    work = Work.of(problem)
    grid = min(shards.cores, shards.row_length), ceil_div(shards.cores, shards.row_length)
    if work.batched_b:
        sub = _subblock(work, shards.height, work.nt)
        return ReusePlan(int(Kind.REUSE), *grid, shards.width, shards.height, work.nt, *sub)
    if work.in1_mem not in INTERLEAVED:
        raise UnsupportedError("with a sharded A, the library chooses a config for an interleaved B only")
    if work.in0_mem == Layout.L1_WIDTH_SHARDED:
        kind, share = Kind.MCAST_IN0, (work.mt, ceil_div(work.nt, shards.cores))
        k_width = math.gcd(shards.width, work.kt)
    elif work.in0_mem == Layout.L1_HEIGHT_SHARDED:
        kind, share, k_width = Kind.MCAST_IN1, (shards.height, work.nt), work.kt
    elif min(grid) == 1:
        return core_grid_default(problem, most_grid, shards)
    else:
        along_k, along_m = grid[:: -1 if shards.column_major else 1]
        kind, share = Kind.MCAST_2D, (ceil_div(work.mt, along_m), ceil_div(work.nt, along_k))
        k_width = shards.width if along_k == work.kt // shards.width else 1
    height, width, _ = L1Estimate(problem, shards).largest_block(share, [k_width])
    if work.out_mem in L1_SHARDED and width < share[1] and kind != Kind.MCAST_2D:
        height = 1
    sub = _subblock(work, height, width)
    return ShardedPlan(
        int(kind), *grid, k_width, *share, height, width, *sub, int(shards.column_major), shards.cores
    )


def _subblock(work: Work, height: int, width: int) -> tuple[int, int]:
    """For a sharded output the library takes a whole row of the block, or else a single tile."""
    if work.out_mem in L1_SHARDED:
        return (1, width) if width <= work.register_tiles else (1, 1)
    return next(subblocks(work, height, width))

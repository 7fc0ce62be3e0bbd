"""The config that the library picks when it is given a `core_grid`. It fuses the batch of a shared B."""

import math

from tilesat.costmodel.algebra import ceil_div
from tilesat.costmodel.tensix import TILE, divisors
from tilesat.costmodel.ttnn.default.blocks import L1Estimate, is_narrow, subblocks
from tilesat.costmodel.ttnn.layouts import Shards
from tilesat.costmodel.ttnn.multicast.plan import Plan, ShardedPlan
from tilesat.costmodel.ttnn.options import TtnnProblem
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.reuse.plan import Plan as ReusePlan
from tilesat.costmodel.ttnn.work import Work

WIDEST_2D_K_BLOCK = 4


def core_grid_default(problem: TtnnProblem, grid: tuple[int, int], shards: Shards | None = None) -> Plan:
    """The config for one B. It also serves an A whose block `shards` form a single row or column."""
    work = Work.of(problem)
    kind, share, k_width = _share(problem, grid, shards)
    height, width, _ = L1Estimate(problem, shards).largest_block(share, [k_width])
    sub_h, sub_w = next(subblocks(work, height, width, wide_first=True))
    if kind == Kind.MCAST_2D and sub_w != share[1]:
        sub_h = 1
    fields = int(kind), *grid, k_width, *share, height, width, sub_h, sub_w
    return ShardedPlan(*fields, int(shards.column_major), shards.cores) if shards else Plan(*fields)


def core_grid_reuse(problem: TtnnProblem, grid: tuple[int, int]) -> ReusePlan | None:
    """The config for a batch of B: whole products, one tile of K at a time. None if one overflows L1."""
    work = Work.of(problem)
    if not L1Estimate(problem).fits(work.mt, work.nt, 1):
        return None
    subblock = next(subblocks(work, work.mt, work.nt, wide_first=True))
    return ReusePlan(int(Kind.REUSE), *grid, 1, work.mt, work.nt, *subblock)


def _share(
    problem: TtnnProblem, grid: tuple[int, int], shards: Shards | None
) -> tuple[Kind, tuple[int, int], int]:
    """The kind, a core's tiles along M and N, and in0_block_w."""
    work, matmul = Work.of(problem), problem.matmul
    if shards:
        per_core_n = max(work.nt * shards.width // work.kt, 1)
        return Kind.MCAST_2D, (shards.height, per_core_n), math.gcd(shards.width, work.kt)
    (columns, rows), cores = grid, math.prod(grid)
    if not (is_narrow(work) or min(matmul.m, matmul.k, matmul.n) <= TILE):
        share = ceil_div(work.mt, rows), ceil_div(work.nt, columns)
        return Kind.MCAST_2D, share, _k_width(work, WIDEST_2D_K_BLOCK)
    k_width = _k_width(work, ceil_div(work.kt, cores))
    if work.mt > work.nt:
        return Kind.MCAST_IN1, (ceil_div(work.mt, cores), work.nt), k_width
    return Kind.MCAST_IN0, (work.mt, ceil_div(work.nt, cores)), k_width


def _k_width(work: Work, most: int) -> int:
    return max(width for width in divisors(work.kt) if width <= most)

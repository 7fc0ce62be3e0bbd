"""The default config for an interleaved A. Only with every tensor in DRAM does it fill the grid in 2D."""

from collections.abc import Sequence

from tilesat.costmodel.algebra import ceil_div
from tilesat.costmodel.problem import UnsupportedError
from tilesat.costmodel.tensix import divisors
from tilesat.costmodel.ttnn.default.blocks import L1Estimate, is_narrow, subblocks
from tilesat.costmodel.ttnn.multicast.plan import Plan
from tilesat.costmodel.ttnn.options import INTERLEAVED, L1_SHARDED, Layout, TtnnProblem, with_options
from tilesat.costmodel.ttnn.plan import Kind, MultiCorePlan
from tilesat.costmodel.ttnn.work import Work

# The sides that the library tries for a core's square of output tiles.
SQUARE_SIDES = (16, 8, 4, 2)
_KIND_FOR_OUTPUT = {
    Layout.L1_WIDTH_SHARDED: Kind.MCAST_IN0,
    Layout.L1_HEIGHT_SHARDED: Kind.MCAST_IN1,
    Layout.L1_BLOCK_SHARDED: Kind.MCAST_2D,
}


def is_all_in_dram(problem: TtnnProblem) -> bool:
    options = problem.options
    return options.in0_mem == options.in1_mem == options.out_mem == Layout.DRAM_INTERLEAVED


def interleaved_default(problem: TtnnProblem, grid: tuple[int, int]) -> Plan | MultiCorePlan:
    """The library chooses by the shape of one product, even where it then fuses the batch."""
    estimate = L1Estimate(with_options(problem, fuse_batch=0))
    work = estimate.work
    if not is_all_in_dram(problem):
        return _by_squares(problem, estimate, grid)
    if work.shared_a:
        return _one_d(problem, estimate, Kind.MCAST_IN1)
    if is_narrow(work) or min(work.mt, work.nt) == 1:
        return _one_d(problem, estimate, _along_longer_side(work))
    columns, rows = grid
    widest = work.kt // columns if work.kt % columns == 0 else 1
    share = ceil_div(work.mt, rows), ceil_div(work.nt, columns)
    return _on_whole_grid(problem, estimate, Kind.MCAST_2D, share, divisors(widest)[::-1])


def _by_squares(problem: TtnnProblem, estimate: L1Estimate, grid: tuple[int, int]) -> Plan | MultiCorePlan:
    """The library cuts the output into the largest squares that fit L1, and chooses by their layout."""
    work, (columns, rows) = estimate.work, grid
    side = next((side for side in SQUARE_SIDES if estimate.fits(side, side, 2)), 1)
    down, across = ceil_div(work.mt, side), ceil_div(work.nt, side)
    is_single, is_output_sharded = down * across == 1, work.out_mem in L1_SHARDED
    if down * across > columns * rows or (is_single and work.kt % 2 and not is_output_sharded):
        return _fallback(problem)
    if work.shared_a:
        return _one_d(problem, estimate, Kind.MCAST_IN1)
    is_rectangle = not is_single and down <= rows and across <= columns
    wanted = None if is_rectangle else _KIND_FOR_OUTPUT.get(work.out_mem)
    if is_narrow(work) and work.in1_mem in INTERLEAVED and not is_output_sharded:
        wanted = _along_longer_side(work)
    if wanted == Kind.MCAST_IN0 or (is_rectangle and down == 1):
        return _one_d(problem, estimate, Kind.MCAST_IN0)
    if wanted == Kind.MCAST_IN1 or (is_rectangle and across == 1):
        return _one_d(problem, estimate, Kind.MCAST_IN1)
    if not is_rectangle and wanted is None:
        return _fallback(problem)
    share = min(side, work.mt), min(side, work.nt)
    sub = next((h, w) for h, w in subblocks(work, *share) if h == 1 or w == share[1])
    return Plan(int(Kind.MCAST_2D), columns, rows, _k_width(work), *share, *share, *sub)


def _fallback(problem: TtnnProblem) -> MultiCorePlan:
    matmul = problem.matmul
    # Ops before it do the transposing, yet the library swaps the sides again to shape the sum with the bias.
    if matmul.bias and (
        (matmul.trans_a and matmul.m != matmul.k) or (matmul.trans_b and matmul.n != matmul.k)
    ):
        raise UnsupportedError("the library's fallback fails on a bias with a transposed input")
    return MultiCorePlan(int(Kind.MULTI_CORE))


def _along_longer_side(work: Work) -> Kind:
    return Kind.MCAST_IN0 if work.nt > work.mt else Kind.MCAST_IN1


def _k_width(work: Work) -> int:
    return 1 if work.kt % 2 else 2


def _one_d(problem: TtnnProblem, estimate: L1Estimate, kind: Kind) -> Plan:
    work, (columns, rows) = estimate.work, problem.chip.grid
    if kind == Kind.MCAST_IN0:
        share = work.mt, ceil_div(work.nt, columns * rows)
    else:
        share = ceil_div(work.mt, columns * rows), work.nt
    return _on_whole_grid(problem, estimate, kind, share, [_k_width(work)])


def _on_whole_grid(
    problem: TtnnProblem, estimate: L1Estimate, kind: Kind, share: tuple[int, int], k_widths: Sequence[int]
) -> Plan:
    height, width, k_width = estimate.largest_block(share, k_widths)
    sub = next(subblocks(estimate.work, height, width))
    return Plan(int(kind), *problem.chip.grid, k_width, *share, height, width, *sub)

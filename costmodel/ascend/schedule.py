"""The blocks that one core works through, in the kernel's order and at their true sizes.

The cost formula summarises this order in tiles.py. The simulation follows the order block by block.
"""

import bisect
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tilesat.costmodel.algebra import ceil_div
from tilesat.costmodel.ascend.groups import rows_of_groups
from tilesat.costmodel.ascend.plan import AscendProblem, Plan
from tilesat.costmodel.ascend.tiles import WINDOW_ROWS
from tilesat.costmodel.matmul import Matmul


@dataclass(frozen=True)
class Pass:
    """One filling of L0C, and its read-out."""

    matrix: int
    height: int
    width: int
    depth: int
    # The distance along N between the starts of neighbouring passes, which decides the output's alignment.
    stride: int
    # A StreamK slice, whose result is a partial sum.
    is_partial: bool = False


def window_position(index: int, rows: int, columns: int) -> tuple[int, int]:
    """A tile's row and column: down and across each band of rows, every other band from right to left."""
    window = min(WINDOW_ROWS, rows)
    last_band = rows // window - 1
    band = min(index // (window * columns), last_band)
    height = rows - band * window if band == last_band else window
    column, row = divmod(index - band * window * columns, height)
    return band * window + row, columns - 1 - column if band % 2 else column


def passes_of(problem: AscendProblem, plan: Plan, core: int) -> Iterator[Pass]:
    for tile in _tiles_of(problem, plan, core):
        # Under a full load a tile spans several blocks.
        for top in range(0, tile.height, plan.baseM):
            for left in range(0, tile.width, plan.baseN):
                height, width = min(plan.baseM, tile.height - top), min(plan.baseN, tile.width - left)
                yield replace(tile, height=height, width=width, stride=min(plan.baseN, tile.stride))


def _tile_size(matmul: Matmul, plan: Plan) -> tuple[int, int]:
    return (
        matmul.m if plan.keeps_a else min(plan.baseM, matmul.m),
        matmul.n if plan.keeps_b else min(plan.baseN, matmul.n),
    )


def _tiles_of(problem: AscendProblem, plan: Plan, core: int) -> Iterator[Pass]:
    matmul = problem.matmul
    height, width = _tile_size(matmul, plan)
    columns = ceil_div(matmul.n, width)
    # Tiles are numbered through all groups, and a batch repeats its one product.
    groups = rows_of_groups(problem) or (matmul.m,)
    starts = [0, *itertools.accumulate(ceil_div(m, height) * columns for m in groups)]

    def tile(index: int) -> Pass:
        repeat, within = divmod(index, starts[-1])
        group = bisect.bisect(starts, within) - 1
        m = groups[group]
        row, column = window_position(within - starts[group], ceil_div(m, height), columns)
        sizes = min(height, m - row * height), min(width, matmul.n - column * width)
        return Pass(repeat + group, *sizes, matmul.k, width)

    tiles = starts[-1] * (1 if problem.options.group_rows else matmul.batch)
    in_whole_rounds = tiles - tiles % plan.usedCoreNum
    whole = range(core, in_whole_rounds, plan.usedCoreNum)
    m_pieces, n_pieces, slices = _cuts(matmul, plan)
    number, part = divmod(core, m_pieces * n_pieces * slices)
    rest = [tile(index) for index in range(in_whole_rounds, tiles)[number : number + 1]]
    if plan.is_streamk:
        # The slice runs before the last whole tile, so that the tile hides the sum of the slices.
        yield from map(tile, whole[:-1])
        depth = min(plan.skSingleCoreK, matmul.k - part * plan.skSingleCoreK)
        yield from (replace(each, depth=depth, is_partial=True) for each in rest)
        yield from map(tile, whole[-1:])
    else:
        yield from map(tile, whole)
        yield from (_piece(each, m_pieces, n_pieces, part) for each in rest)


def _cuts(matmul: Matmul, plan: Plan) -> tuple[int, int, int]:
    """How many parts a tile of the last round has, along M, N and K. The edge tile sets the first two."""
    height, width = _tile_size(matmul, plan)
    edge_height, edge_width = matmul.m % height or height, matmul.n % width or width
    return (
        len(range(0, edge_height, ceil_div(edge_height, plan.mTailCnt))),
        len(range(0, edge_width, ceil_div(edge_width, plan.nTailCnt))),
        ceil_div(matmul.k, plan.skSingleCoreK) if plan.is_streamk else 1,
    )


def _piece(tile: Pass, m_pieces: int, n_pieces: int, part: int) -> Pass:
    """One piece of a tile. If a small tile has no such piece, the height or width is zero or less."""
    across, down = divmod(part, m_pieces)
    height, width = ceil_div(tile.height, m_pieces), ceil_div(tile.width, n_pieces)
    return replace(
        tile,
        height=min(height, tile.height - down * height),
        width=min(width, tile.width - across * width),
        stride=width if n_pieces > 1 else tile.stride,
    )

"""How a plan cuts the output into tiles and deals them to the cores, round by round."""

import math
from dataclasses import dataclass, replace

from tilesat.costmodel.algebra import (
    Value,
    ceil_div,
    known_at_least,
    maximum,
    minimum,
    round_up,
    shape_term,
    tabulate,
    where,
)
from tilesat.costmodel.ascend.groups import product_count, products_by_rows
from tilesat.costmodel.ascend.plan import FRACTAL, AscendProblem, Plan
from tilesat.costmodel.matmul import Matmul

# The sliding window takes this many rows of tiles at a time.
WINDOW_ROWS = 4


@dataclass(frozen=True)
class Extent:
    """The work of one pass through L0C."""

    height: Value
    width: Value
    depth: Value
    # Height and width as the cube sees them.
    padded_height: Value
    padded_width: Value

    @property
    def padded_area(self) -> Value:
        return self.padded_height * self.padded_width


@dataclass(frozen=True)
class Walk:
    """A tile is what a core takes in one round: one block, or under a full load a whole line of them."""

    # The rows of blocks in the tallest product, and in all products together.
    block_rows: Value
    all_block_rows: Value
    block_columns: Value
    blocks_per_tile: Value
    tiles: Value
    rounds: Value
    last_tiles: Value
    # The parts into which each tile of the last round is cut.
    m_pieces: Value
    n_pieces: Value
    k_slices: Value
    # A whole block clipped to the matrix, the mean block that a core meets, and the busiest core's last.
    whole: Extent
    mean: Extent
    last: Extent

    @property
    def pieces(self) -> Value:
        return self.m_pieces * self.n_pieces * self.k_slices

    @property
    def blocks_per_core(self) -> Value:
        """The number of blocks on the busiest core."""
        return self.rounds * self.blocks_per_tile


def _edge(size: int, base: Value) -> Value:
    """The size of the last block."""
    return (size - 1) % base + 1


def _pieces(size: int, base: Value, asked: Value) -> Value:
    """The kernel sizes the pieces on the edge block, so a thin edge weakens the split of every tile."""
    edge = _edge(size, base)
    return ceil_div(edge, ceil_div(edge, asked))


def scheduled_split(
    matmul: Matmul, base_m: Value, base_n: Value, cores: Value, most_cores: int
) -> tuple[Value, Value]:
    """The pieces along M and N into which CATLASS's sliding window cuts each tile of the last round.

    CATLASS starts each count at the cores that a tile can have, or at the edge block's size if that is less.
    It lowers the larger count, M on a tie, until each piece has a core. This is that loop in closed form.
    """
    tiles = ceil_div(matmul.m, base_m) * ceil_div(matmul.n, base_n)
    share = cores // ((tiles - 1) % cores + 1)
    root = 1 + sum((share >= side**2) * 1 for side in range(2, math.isqrt(most_cores) + 1))
    m_start, n_start = minimum(share, _edge(matmul.m, base_m)), minimum(share, _edge(matmul.n, base_n))
    m_count = minimum(m_start, where(n_start <= root, share // n_start, root))
    n_count = minimum(n_start, where(m_start <= root, share // m_start, minimum(root + 1, share // root)))
    return _pieces(matmul.m, base_m, m_count), _pieces(matmul.n, base_n, n_count)


def _mean_width(n: int, base: Value, columns: Value, visits: Value) -> Value:
    """The window moves a core across the columns, so each meets its share of edge blocks, rounded down."""
    width = minimum(base, n)
    saved = (columns * width - n) * (visits // columns) // visits
    # The width is never under 1 anyway. Saying so halves the work of the solver's bounds.
    return known_at_least(maximum(1, width - saved), n // columns)


def _extent(matmul: Matmul, height: Value, width: Value, depth: Value) -> Extent:
    """The extent rounded up to whole fractals, as far as the matrix reaches."""
    padded_height, padded_width = round_up(height, FRACTAL), round_up(width, FRACTAL)
    return Extent(
        minimum(padded_height, matmul.m), minimum(padded_width, matmul.n), depth, padded_height, padded_width
    )


def _group_block_rows(base: int, problem: AscendProblem) -> int:
    """The rows of blocks in all groups together."""
    return sum(count * ceil_div(rows, base) for rows, count in products_by_rows(problem).items())


def _mean_height(base: int, problem: AscendProblem, multiple: int) -> int:
    """Uneven groups shift the tiles from round to round, so that every core meets every size of group.

    Edge blocks fall unevenly: if the core count shares a factor with a group's rows of blocks, some cores
    get none. Over random groups, the busiest core meets about half its share of the edge blocks.
    """
    products = [(round_up(rows, multiple), count) for rows, count in products_by_rows(problem).items()]
    with_edges = sum(count * rows for rows, count in products)
    without = sum(count * ceil_div(rows, base) * min(base, rows) for rows, count in products)
    return int(ceil_div(with_edges + without, 2 * _group_block_rows(base, problem)))


@shape_term
def _has_uneven_groups(problem: AscendProblem) -> bool:
    return len(products_by_rows(problem)) > 1


def walk_of(problem: AscendProblem, plan: Plan) -> Walk:
    matmul = problem.matmul
    rows, columns = ceil_div(matmul.m, plan.baseM), ceil_div(matmul.n, plan.baseN)
    is_grouped = bool(problem.options.group_rows)
    all_rows = tabulate(_group_block_rows, plan.baseM, problem) if is_grouped else matmul.batch * rows
    tiles = where(plan.keeps_a, product_count(problem), all_rows) * where(plan.keeps_b, 1, columns)
    rounds = ceil_div(tiles, plan.usedCoreNum)
    m_pieces = _pieces(matmul.m, plan.baseM, plan.mTailCnt)
    n_pieces = _pieces(matmul.n, plan.baseN, plan.nTailCnt)
    last_tiles = (tiles - 1) % plan.usedCoreNum + 1

    whole = _extent(matmul, minimum(plan.baseM, matmul.m), minimum(plan.baseN, matmul.n), matmul.k)
    visits = rounds * where(plan.keeps_b, columns, 1)
    mean = replace(
        whole,
        width=_mean_width(matmul.n, plan.baseN, columns, visits),
        padded_width=_mean_width(round_up(matmul.n, FRACTAL), plan.baseN, columns, visits),
    )
    if is_grouped and _has_uneven_groups(problem):
        height, padded_height = (tabulate(_mean_height, plan.baseM, problem, unit) for unit in (1, FRACTAL))
        mean = replace(mean, height=height, padded_height=padded_height)
    # Each piece of the last round needs a core of its own, which limits how small a piece can be.
    most_pieces = plan.usedCoreNum // last_tiles
    piece_height, piece_width, slice_k = (
        known_at_least(length, ceil_div(uncut, most_pieces))
        for length, uncut in (
            (ceil_div(whole.height, m_pieces), whole.height),
            (ceil_div(whole.width, n_pieces), whole.width),
            (where(plan.is_streamk, minimum(plan.skSingleCoreK, matmul.k), matmul.k), matmul.k),
        )
    )
    piece = _extent(matmul, piece_height, piece_width, slice_k)
    last_width = minimum(piece.width, mean.width)
    last_padded_width = minimum(piece.padded_width, mean.padded_width)
    return Walk(
        block_rows=rows,
        all_block_rows=all_rows,
        block_columns=columns,
        blocks_per_tile=where(plan.keeps_a, rows, where(plan.keeps_b, columns, 1)),
        tiles=tiles,
        rounds=rounds,
        last_tiles=last_tiles,
        m_pieces=m_pieces,
        n_pieces=n_pieces,
        k_slices=where(plan.is_streamk, ceil_div(matmul.k, plan.skSingleCoreK), 1),
        whole=whole,
        mean=mean,
        last=Extent(piece.height, last_width, slice_k, piece.padded_height, last_padded_width),
    )

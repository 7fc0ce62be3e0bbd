"""The baseM by baseN cost map, with the L0C boundaries."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tilesat.costmodel.ascend.plan import AscendProblem, Plan
from tilesat.costmodel.cost import Cost
from tilesat.reports.drawing import palette
from tilesat.reports.drawing.ascend.blocks import MEANING, BlockTimes, block_times
from tilesat.reports.drawing.marks import Box, Lines, Mark, Picture, Text, frame, us_text

# For each colour: the longest time as a multiple of the plan's own, its label, and the colour.
_BANDS = (
    (0.9995, "faster", "#b8479a"),
    (1.02, "within 2%", "#16346e"),
    (1.05, "2 to 5% slower", "#24559f"),
    (1.10, "5 to 10%", "#3a7cc4"),
    (1.25, "10 to 25%", "#6ba4d9"),
    (1.50, "25 to 50%", "#9fc6e8"),
    (2.00, "50 to 100%", "#c6ddf2"),
    (float("inf"), "over twice the time", "#e3eef9"),
)
_LIMITS = [limit for limit, _, _ in _BANDS]
_BOUNDARIES = {1: (palette.INK, "one buffer"), 2: (palette.ORANGE, "two buffers")}
_OWN = "#ffd23f"
_LEFT, _TOP, _MAP_WIDTH, _MAP_HEIGHT, _KEY_LEFT = 44, 22, 660, 330, 736
_LEAST_HEIGHT = 250


@dataclass(frozen=True)
class _Grid:
    """baseN grows to the right, and baseM upwards."""

    rows: int
    columns: int

    @property
    def cell_width(self) -> int:
        return min(90, _MAP_WIDTH // self.columns)

    @property
    def cell_height(self) -> int:
        return min(56, _MAP_HEIGHT // self.rows)

    def x(self, column: float) -> float:
        return _LEFT + column * self.cell_width

    def y(self, row: float) -> float:
        return _TOP + (self.rows - row) * self.cell_height


def draw(problem: AscendProblem, plan: Plan, cost: Cost) -> Picture:
    times = block_times(problem, plan)
    grid = _Grid(len(times.base_ms), len(times.base_ns))
    left, top = grid.x(times.base_ns.index(plan.baseN)), grid.y(times.base_ms.index(plan.baseM) + 1)
    own = frame(left, top, grid.cell_width, grid.cell_height)
    marks = [
        Box(_LEFT, _TOP, grid.x(grid.columns) - _LEFT, grid.y(0) - _TOP, palette.WHITE, palette.RULE),
        *_cells(times, grid, cost.time_ps),
        *(Lines(_boundary(times.buffers >= count, grid), _BOUNDARIES[count][0], 2) for count in (2, 1)),
        Lines(own, palette.INK, 4.5),
        Lines(own, _OWN, 2.5),
        *_axes(times, grid),
        *_key(times, plan, cost),
    ]
    height = max(_LEAST_HEIGHT, int(grid.y(0)) + 38)
    return Picture("Cost of each block size (predicted)", MEANING, height, [marks])


def _cells(times: BlockTimes, grid: _Grid, own_ps: int) -> Iterator[Box]:
    width, height = grid.cell_width, grid.cell_height
    lefts = [grid.x(column) for column in range(grid.columns)]
    for row, (base_m, row_ps) in enumerate(zip(times.base_ms, times.time_ps.tolist(), strict=True)):
        top = grid.y(row + 1)
        for left, base_n, time_ps in zip(lefts, times.base_ns, row_ps, strict=True):
            if time_ps:
                color = _BANDS[bisect_left(_LIMITS, time_ps / own_ps)][2]
                yield Box(
                    left, top, width - 1, height - 1, color, tip=f"{base_m}x{base_n}: {us_text(time_ps)}"
                )


def _boundary(fits: np.ndarray, grid: _Grid) -> list[float]:
    """The edges between the blocks that fit and those that do not."""
    ends: list[float] = []
    for row, column in np.argwhere(fits[:, :-1] & ~fits[:, 1:]).tolist():
        ends += [grid.x(column + 1), grid.y(row), grid.x(column + 1), grid.y(row + 1)]
    for row, column in np.argwhere(fits[:-1] & ~fits[1:]).tolist():
        ends += [grid.x(column), grid.y(row + 1), grid.x(column + 1), grid.y(row + 1)]
    return ends


def _axes(times: BlockTimes, grid: _Grid) -> Iterator[Mark]:
    yield Text(0, 8, "baseM", palette.MUTED, bold=True)
    yield Text(grid.x(grid.columns / 2), grid.y(0) + 28, "baseN", palette.MUTED, "middle", bold=True)
    for row, size in enumerate(times.base_ms):
        if grid.cell_height >= 16 or row % 2:
            yield Text(_LEFT - 7, grid.y(row + 0.5), str(size), palette.MUTED, "end", 10)
    for column, size in enumerate(times.base_ns):
        if grid.cell_width >= 32 or column % 2:
            yield Text(grid.x(column + 0.5), grid.y(0) + 11, str(size), palette.MUTED, "middle", 10)


def _key(times: BlockTimes, plan: Plan, cost: Cost) -> Iterator[Mark]:
    yield Text(_KEY_LEFT, 8, f"Against this plan's {us_text(cost.time_ps)}", palette.MUTED, bold=True)
    swatches = [*((label, color) for _, label, color in _BANDS), ("no legal plan tried", palette.WHITE)]
    has_faster = np.any((times.time_ps > 0) & (times.time_ps <= _LIMITS[0] * cost.time_ps))
    y = _TOP
    for label, color in swatches[0 if has_faster else 1 :]:
        yield Box(_KEY_LEFT, y, 18, 13, color, palette.RULE if color == palette.WHITE else "")
        yield Text(_KEY_LEFT + 26, y + 7, label)
        y += 17
    yield Lines(frame(_KEY_LEFT + 1, y + 9, 16, 11), palette.INK, 4.5)
    yield Lines(frame(_KEY_LEFT + 1, y + 9, 16, 11), _OWN, 2.5)
    yield Text(_KEY_LEFT + 26, y + 15, f"this plan: {plan.baseM}x{plan.baseN}")
    for count, (color, name) in _BOUNDARIES.items():
        line_y = y + 17 + 19 * count
        yield Lines([_KEY_LEFT, line_y, _KEY_LEFT + 18, line_y], color, 2)
        is_beyond = np.all(times.buffers >= count)
        yield Text(_KEY_LEFT + 26, line_y, f"L0C, {name}: all fit" if is_beyond else f"L0C limit, {name}")

"""A TT-NN program config: its cores and multicasts, and its blocking."""

from collections.abc import Iterator
from functools import lru_cache

from tilesat.costmodel.algebra import ceil_div
from tilesat.costmodel.cost import Cost
from tilesat.costmodel.ttnn.multicast.plan import Plan, columns_and_rows
from tilesat.costmodel.ttnn.options import TtnnProblem
from tilesat.costmodel.ttnn.plan import KINDS, Kind
from tilesat.costmodel.ttnn.work import Work
from tilesat.reports.drawing import palette
from tilesat.reports.drawing.marks import Box, Layer, Lines, Mark, Picture, Text, arrow, frame, legend
from tilesat.tables.numbers import counted

_LEFT, _TOP, _GRID_WIDTH, _GRID_HEIGHT = 22, 38, 429, 320
_HEIGHT = _TOP + _GRID_HEIGHT + 26
_SENDS = {"A": palette.ORANGE, "B": palette.TEAL, "AB": palette.VIOLET}
_PANEL_LEFTS, _PANEL_TOP, _PANEL_SIDE = (492, 654, 816), 100, 140
# Cuts closer than this would fill the box.
_LEAST_CUT = 3


def draw(problem: TtnnProblem, plan: Plan, cost: Cost) -> Picture:
    work, device = Work.of(problem), problem.chip.grid
    kind, pitch = Kind(plan.config_kind), min(40, _GRID_WIDTH // device[0], _GRID_HEIGHT // device[1])
    if kind is Kind.MCAST_2D:
        columns, rows = columns_and_rows(plan.transpose_mcast, plan.cores_m(work), plan.cores_n(work))
        across, down = "BA" if plan.transpose_mcast else ("A", "B")
        cores = _two_d(pitch, columns, rows, across, down)
        sharing = (
            f"The first core of each row reads {across} and multicasts it to the right; the first of each "
            f"column reads {down} and multicasts it down."
        )
    else:
        shared, own = ("A", "B") if kind is Kind.MCAST_IN0 else ("B", "A")
        cores = _one_d(pitch, min(plan.grid_x, plan.cores(work)), plan.cores(work), shared)
        sharing = f"The first core reads {shared} and multicasts it to the others; each reads its own {own}."
    title = f"{KINDS[kind]} on {plan.cores(work)} of {device[0] * device[1]} cores"
    caption = (
        f"{sharing} Sizes are rows x columns in tiles of 32x32; each dark part is enlarged to its right."
    )
    return Picture(title, caption, _HEIGHT, [_backdrop(pitch, *device), cores, list(_blocking(work, plan))])


def _core(pitch: int, x: int, y: int, fill: str) -> Box:
    return Box(_LEFT + x * pitch, _TOP + y * pitch, pitch - 4, pitch - 4, fill, radius=4)


def _centre(pitch: int, x: int, y: int) -> tuple[int, int]:
    return _LEFT + x * pitch + pitch // 2 - 2, _TOP + y * pitch + pitch // 2 - 2


def _sender(pitch: int, x: int, y: int, operands: str) -> tuple[Mark, Mark]:
    label = Text(*_centre(pitch, x, y), operands, palette.WHITE, "middle", min(11, pitch // 2), True)
    return _core(pitch, x, y, _SENDS[operands]), label


@lru_cache(maxsize=16)
def _backdrop(pitch: int, columns: int, rows: int) -> Layer:
    keys = [
        *((color, f"sends {' and '.join(name)}") for name, color in _SENDS.items()),
        (palette.SKY, "receives"),
    ]
    return [
        Text(_LEFT, 8, "Cores, by logical x and y", palette.MUTED, bold=True),
        Text(_PANEL_LEFTS[0], 8, "Blocking", palette.MUTED, bold=True),
        *(
            Text(_centre(pitch, x, 0)[0], _TOP - 10, str(x), palette.MUTED, "middle", 9)
            for x in range(columns)
        ),
        *(Text(_LEFT - 8, _centre(pitch, 0, y)[1], str(y), palette.MUTED, "end", 9) for y in range(rows)),
        *(_core(pitch, x, y, palette.IDLE) for y in range(rows) for x in range(columns)),
        *legend(_LEFT, _HEIGHT - 12, keys),
        *(
            Text(left, _PANEL_TOP - 68, name, bold=True)
            for left, name in zip(
                _PANEL_LEFTS, ("The output", "One core's share", "One output block"), strict=True
            )
        ),
    ]


@lru_cache(maxsize=1024)
def _two_d(pitch: int, columns: int, rows: int, across: str, down: str) -> Layer:
    last_x, last_y = _centre(pitch, columns - 1, rows - 1)
    firsts = [_centre(pitch, 0, y) for y in range(rows)], [_centre(pitch, x, 0) for x in range(columns)]
    rightwards = [end for x, y in firsts[0] if columns > 1 for end in arrow(x, y, last_x + pitch // 3, y)]
    downwards = [end for x, y in firsts[1] if rows > 1 for end in arrow(x, y, x, last_y + pitch // 3)]
    return [
        *(_core(pitch, x, y, palette.SKY) for y in range(1, rows) for x in range(1, columns)),
        Lines(rightwards, _SENDS[across], 1.5),
        Lines(downwards, _SENDS[down], 1.5),
        *_sender(pitch, 0, 0, "AB"),
        *(mark for y in range(1, rows) for mark in _sender(pitch, 0, y, across)),
        *(mark for x in range(1, columns) for mark in _sender(pitch, x, 0, down)),
    ]


@lru_cache(maxsize=1024)
def _one_d(pitch: int, columns: int, cores: int, shared: str) -> Layer:
    """The cores fill the config's grid row by row."""
    rows = ceil_div(cores, columns)
    left, top = _centre(pitch, 0, 0)
    ends: list[float] = [left, top, *_centre(pitch, 0, rows - 1)]
    for row in range(rows if cores > 1 else 0):
        x, y = _centre(pitch, min(columns, cores - row * columns) - 1, row)
        ends += arrow(left, y, x + pitch // 3, y)
    return [
        *(_core(pitch, index % columns, index // columns, palette.SKY) for index in range(1, cores)),
        Lines(ends, _SENDS[shared], 1.5),
        *_sender(pitch, 0, 0, shared),
    ]


def _blocking(work: Work, plan: Plan) -> Iterator[Mark]:
    sizes = (
        (work.mt, work.nt),
        (plan.per_core_M, plan.per_core_N),
        (plan.out_block_h, plan.out_block_w),
        (plan.out_subblock_h, plan.out_subblock_w),
    )
    parts = (("share", "per_core"), ("block", "out_block"), ("subblock", "out_subblock"))
    for left, whole, part, (noun, field) in zip(_PANEL_LEFTS, sizes, sizes[1:], parts, strict=False):
        scale = _PANEL_SIDE / max(whole)
        width, height = max(14, round(whole[1] * scale)), max(14, round(whole[0] * scale))
        count = ceil_div(whole[0], part[0]) * ceil_div(whole[1], part[1])
        yield Text(left, _PANEL_TOP - 50, f"{whole[0]}x{whole[1]} tiles", palette.MUTED)
        yield from _cut(left, _PANEL_TOP, width, height, part[1] / whole[1], part[0] / whole[0])
        yield Text(left, _PANEL_TOP - 30, f"in {counted(count, noun)}")
        yield Text(left, _PANEL_TOP - 14, f"{field} {part[0]}x{part[1]}", palette.MUTED)
    left, top = _PANEL_LEFTS[0], _PANEL_TOP + _PANEL_SIDE + 64
    yield Text(left, top - 32, "K, for each output block", bold=True)
    yield Text(left, top - 15, counted(work.kt, "tile"), palette.MUTED)
    yield from _cut(left, top, _PANEL_LEFTS[-1] + _PANEL_SIDE - left, 22, plan.in0_block_w / work.kt, 1)
    k_blocks = counted(work.k_blocks(plan.in0_block_w), "K block")
    yield Text(left, top + 38, f"{k_blocks} of in0_block_w {plan.in0_block_w}")


def _cut(x: int, y: int, width: int, height: int, across: float, down: float) -> Iterator[Mark]:
    """A box cut into parts that take these shares of its sides, with the first part dark."""
    part_width, part_height = width * min(1, across), height * min(1, down)
    yield Box(x, y, width, height, palette.PALE_BLUE)
    yield Box(x, y, max(2, round(part_width)), max(2, round(part_height)), palette.BLUE)
    ends = frame(x, y, width, height)
    for cut in _cuts(width, part_width):
        ends += (x + cut, y, x + cut, y + height)
    for cut in _cuts(height, part_height):
        ends += (x, y + cut, x + width, y + cut)
    yield Lines(ends, palette.BLUE, 0.6)


def _cuts(length: int, step: float) -> list[int]:
    return (
        [round(step * index) for index in range(1, int((length - 0.5) / step) + 1)]
        if step >= _LEAST_CUT
        else []
    )

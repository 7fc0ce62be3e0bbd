"""What a picture is made of. Lengths are in pixels, from the top left corner."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from tilesat.costmodel.algebra import PS_PER_US
from tilesat.reports.drawing.palette import BLUE, INK, MUTED, PALE_BLUE
from tilesat.tables.cells import time_text

WIDTH = 960
# No sans-serif font in common use is wider, on average, for its size.
_CHARACTER_WIDTH = 0.58
# Cuts closer than this would fill the box.
_LEAST_CUT = 3


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    fill: str = ""
    stroke: str = ""
    radius: float = 0
    # Shown under the pointer, on the page.
    tip: str = ""


class Text(NamedTuple):
    x: float
    # The middle of the line's height.
    y: float
    text: str
    color: str = INK
    anchor: Literal["start", "middle", "end"] = "start"
    size: float = 11
    bold: bool = False


class Lines(NamedTuple):
    # Four numbers for each stroke: from x, from y, to x, to y.
    ends: Sequence[float]
    color: str = INK
    width: float = 1
    dashed: bool = False


Mark: TypeAlias = Box | Text | Lines
Layer: TypeAlias = Sequence[Mark]


@dataclass(frozen=True)
class Picture:
    title: str
    # Says exactly what the picture shows.
    caption: str
    height: int
    # The back layer first. If pictures share a layer object, a report stores it only once.
    layers: Sequence[Layer]


def arrow(x: float, y: float, to_x: float, to_y: float) -> list[float]:
    """The strokes of an arrow that points right or down."""
    if y == to_y:
        return [x, y, to_x, y, to_x - 5, y - 4, to_x, y, to_x - 5, y + 4, to_x, y]
    return [x, y, x, to_y, x - 4, to_y - 5, x, to_y, x + 4, to_y - 5, x, to_y]


def frame(x: float, y: float, width: float, height: float) -> list[float]:
    """The strokes of a rectangle."""
    right, bottom = x + width, y + height
    return [x, y, right, y, right, y, right, bottom, right, bottom, x, bottom, x, bottom, x, y]


def cut_box(x: int, y: int, width: int, height: int, across: float, down: float) -> Iterator[Mark]:
    """A box cut into parts that take these shares of its sides, with the first part dark."""
    part_width, part_height = width * min(1, across), height * min(1, down)
    yield Box(x, y, width, height, PALE_BLUE)
    yield Box(x, y, max(2, round(part_width)), max(2, round(part_height)), BLUE)
    ends = frame(x, y, width, height)
    for cut in _cuts(width, part_width):
        ends += (x + cut, y, x + cut, y + height)
    for cut in _cuts(height, part_height):
        ends += (x, y + cut, x + width, y + cut)
    yield Lines(ends, BLUE, 0.6)


def _cuts(length: int, step: float) -> list[int]:
    return (
        [round(step * index) for index in range(1, int((length - 0.5) / step) + 1)]
        if step >= _LEAST_CUT
        else []
    )


def legend(x: float, y: float, entries: Iterable[tuple[str, str]]) -> list[Mark]:
    """A swatch for each colour and label, in one line."""
    marks: list[Mark] = []
    for color, label in entries:
        marks += [Box(x, y - 5, 11, 11, color, radius=2), Text(x + 16, y, label, MUTED)]
        x += 32 + round(len(label) * 11 * _CHARACTER_WIDTH)
    return marks


def us_text(time_ps: float) -> str:
    return f"{time_text(time_ps / PS_PER_US)} µs"


def bytes_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} PB"

"""Three nested cuts of a matrix, and the cut of K."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tilesat.costmodel.algebra import ceil_div
from tilesat.reports.drawing import palette
from tilesat.reports.drawing.marks import Mark, Text, cut_box
from tilesat.tables.cells import counted

CAPTION = "Sizes are rows x columns in tiles of 32x32; each dark part is enlarged to its right."
_PANEL_LEFTS, _PANEL_TOP, _PANEL_SIDE = (492, 654, 816), 100, 140


class Cut(NamedTuple):
    """One panel: what it shows, and what that is cut into."""

    title: str
    noun: str
    # The config's name for the part's size, if it has one.
    field: str
    rows: int
    columns: int


def panels(whole: tuple[int, int], cuts: Sequence[Cut]) -> Iterator[Mark]:
    """Each panel cuts up the part of the one before."""
    yield Text(_PANEL_LEFTS[0], 8, "Blocking", palette.MUTED, bold=True)
    rows, columns = whole
    for left, cut in zip(_PANEL_LEFTS, cuts, strict=True):
        scale = _PANEL_SIDE / max(rows, columns)
        width, height = max(14, round(columns * scale)), max(14, round(rows * scale))
        count = ceil_div(rows, cut.rows) * ceil_div(columns, cut.columns)
        yield Text(left, _PANEL_TOP - 68, cut.title, bold=True)
        yield Text(left, _PANEL_TOP - 50, f"{rows}x{columns} tiles", palette.MUTED)
        yield from cut_box(left, _PANEL_TOP, width, height, cut.columns / columns, cut.rows / rows)
        yield Text(left, _PANEL_TOP - 30, f"in {counted(count, cut.noun)}")
        yield Text(left, _PANEL_TOP - 14, f"{cut.field or 'of'} {cut.rows}x{cut.columns}", palette.MUTED)
        rows, columns = cut.rows, cut.columns


def k_bar(title: str, k_tiles: int, field: str, block_tiles: int) -> Iterator[Mark]:
    left, top = _PANEL_LEFTS[0], _PANEL_TOP + _PANEL_SIDE + 64
    blocks = counted(ceil_div(k_tiles, block_tiles), "K block")
    yield Text(left, top - 32, title, bold=True)
    yield Text(left, top - 15, counted(k_tiles, "tile"), palette.MUTED)
    yield from cut_box(left, top, _PANEL_LEFTS[-1] + _PANEL_SIDE - left, 22, block_tiles / k_tiles, 1)
    yield Text(left, top + 38, f"{blocks} of {field} {block_tiles}")

"""Paints pictures into a PNG, SVG or PDF file."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tilesat.costmodel.query import Result
from tilesat.files import replacing
from tilesat.reports.drawing import palette
from tilesat.reports.drawing.marks import WIDTH, Box, Layer, Lines, Mark, Picture, Text, us_text
from tilesat.tables.cells import counted
from tilesat.tables.queries import headline_text, matmul_text, problem_cells

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Each format, with metadata that leaves the date out, so that the same plan gives the same bytes.
_METADATA: dict[str, dict[str, Any]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
_STYLE: dict[Any, Any] = {"svg.hashsalt": "tilesat", "svg.fonttype": "none", "pdf.fonttype": 42}
# A pixel of a picture is a point of the figure, and a PNG has 1.5 dots for each.
_POINTS_PER_INCH, _DOTS_PER_INCH = 72, 108
_MARGIN, _LINE, _CAPTION_CHARACTERS = 20, 15, 176
# A plan's fields and digits are wider than prose.
_SUBHEADING_CHARACTERS = 160
_ALIGNMENTS = {"start": "left", "middle": "center", "end": "right"}


def save_plot(path: Path, result: Result) -> None:
    """The pictures one under another, each with its title and caption."""
    import matplotlib.style
    from matplotlib.figure import Figure

    from tilesat.reports.drawing.pictures import pictures_of

    heading, cores = matmul_text(problem_cells(result.query.problem)), counted(result.cores, "core")
    time = f"{us_text(result.time_ps)} predicted on {cores}, limited by {result.cost.limited_by}"
    placed, height = _placed(heading, f"{time}. {headline_text(result)}", pictures_of(result))
    width = WIDTH + 2 * _MARGIN
    # A user's own matplotlib settings would move the marks.
    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=(width / _POINTS_PER_INCH, height / _POINTS_PER_INCH))
        axes = figure.add_axes((0, 0, 1, 1), xlim=(-_MARGIN, WIDTH + _MARGIN), ylim=(height, 0))
        axes.set_axis_off()
        for top, layer in placed:
            _paint(axes, layer, top)
        with replacing(path) as file:
            format = path.suffix.lower()[1:]
            figure.savefig(file, format=format, dpi=_DOTS_PER_INCH, metadata=_METADATA[format])


def _placed(
    heading: str, subheading: str, pictures: Sequence[Picture]
) -> tuple[list[tuple[int, Layer]], int]:
    """Each layer with its top, and the height of them all."""
    lines = list(_paragraph(subheading, _SUBHEADING_CHARACTERS))
    placed: list[tuple[int, Layer]] = [(_MARGIN, [Text(0, 6, heading, size=15, bold=True)]), (38, lines)]
    top = 46 + _LINE * len(lines)
    for picture in pictures:
        title: list[Mark] = [
            Lines([0, 0, WIDTH, 0], palette.RULE),
            Text(0, 18, picture.title, size=13, bold=True),
        ]
        caption = list(_paragraph(picture.caption, _CAPTION_CHARACTERS))
        placed += [(top, title), *((top + 34, layer) for layer in picture.layers)]
        top += 38 + picture.height
        placed.append((top, caption))
        top += _LINE * len(caption) + 10
    return placed, top + 4


def _paragraph(text: str, characters: int) -> Iterator[Text]:
    for number, line in enumerate(textwrap.wrap(text, characters)):
        yield Text(0, 7 + number * _LINE, line, palette.MUTED, size=10.5)


def _paint(axes: "Axes", layer: Layer, top: int) -> None:
    from matplotlib.collections import PatchCollection

    for kind, group in groupby(layer, type):
        marks: list[Any] = list(group)
        if kind is Box:
            patches = [_patch(box, top) for box in marks]
            axes.add_collection(PatchCollection(patches, match_original=True, zorder=1), autolim=False)
        else:
            for mark in marks:
                (_write if kind is Text else _stroke)(axes, mark, top)


def _patch(box: Box, top: int) -> Any:
    from matplotlib.patches import FancyBboxPatch

    radius = min(box.radius, box.width / 2, box.height / 2)
    return FancyBboxPatch(
        (box.x, box.y + top),
        box.width,
        box.height,
        boxstyle=f"round,pad=0,rounding_size={radius}" if radius else "square,pad=0",
        facecolor=box.fill or "none",
        edgecolor=box.stroke or "none",
        linewidth=1 if box.stroke else 0,
    )


def _write(axes: "Axes", mark: Any, top: int) -> None:
    axes.text(
        mark.x,
        mark.y + top + 0.35 * mark.size,
        mark.text,
        color=mark.color,
        fontsize=mark.size,
        fontweight="bold" if mark.bold else "normal",
        horizontalalignment=_ALIGNMENTS[mark.anchor],
        parse_math=False,
        zorder=1,
    )


def _stroke(axes: "Axes", mark: Any, top: int) -> None:
    from matplotlib.collections import LineCollection

    points = [(x, y + top) for x, y in zip(mark.ends[::2], mark.ends[1::2], strict=True)]
    lines = LineCollection(
        list(zip(points[::2], points[1::2], strict=True)),
        colors=mark.color,
        linewidths=mark.width,
        linestyles="dashed" if mark.dashed else "solid",
        capstyle="butt" if mark.dashed else "round",
        zorder=1,
    )
    axes.add_collection(lines, autolim=False)

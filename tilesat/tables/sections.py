"""Tables for reading, as plain text and as Markdown. Users' text cannot act on a terminal or a page."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len

WIDTH = 120
_GUTTER = "  "
_BELOW = "    "
_NARROWEST_WRAP = 50
_SPACE_BEFORE_UNIT = re.compile(r"(?<=\d) (?=(us|B)\b)")
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


@dataclass(frozen=True)
class Section:
    title: str = ""
    # Empty for a list of labels and texts, or for no table at all.
    header: Sequence[str] = ()
    # A row that stops short ends in a remark, which runs on over the remaining columns.
    rows: Sequence[Sequence[str]] = ()
    # The positions of the columns that hold numbers.
    right_aligned: frozenset[int] = frozenset()
    # Whether the last column is prose, to be wrapped at the edge of the screen.
    wrapped: bool = False
    footer: Sequence[str] = ()


def printable(text: str) -> str:
    """`text` with control characters spelled out, as in a Python string."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def text_width(header: Sequence[str], rows: Iterable[Sequence[str]]) -> int:
    """The width of these cells as a grid."""
    widths = [max(map(cell_len, set(cells))) for cells in zip(header, *rows, strict=True)]
    return sum(widths) + len(_GUTTER) * (len(widths) - 1)


def as_text(sections: Iterable[Section]) -> Iterator[str]:
    for position, section in enumerate(sections):
        if position:
            yield "\n"
        if section.title:
            yield printable(section.title) + "\n"
        yield from (line + "\n" for line in _text_grid(section))
        for remark in section.footer:
            yield "\n".join(_wrap(printable(remark), WIDTH, hanging="  ")) + "\n"


def as_markdown(sections: Iterable[Section]) -> Iterator[str]:
    for position, section in enumerate(sections):
        blocks = [f"### {_escape(section.title)}"] if section.title else []
        if section.header or section.rows:
            blocks.append("\n".join(_markdown_grid(section)))
        blocks += map(_escape, section.footer)
        yield ("\n" if position else "") + "\n\n".join(blocks) + "\n"


def _text_grid(section: Section) -> Iterator[str]:
    rows = [list(map(printable, row)) for row in (section.header, *section.rows) if row]
    if not rows:
        return
    size = max(map(len, rows))
    widths = [0] * size
    for position in range(size - section.wrapped):
        cells = {row[position] for row in rows if len(row) == size or position < len(row) - 1}
        widths[position] = max(map(cell_len, cells))
    padded = [_Padding(width, at in section.right_aligned) for at, width in enumerate(widths)]
    for row in rows:
        if len(row) == size and not section.wrapped:
            yield _GUTTER.join(map(_Padding.__getitem__, padded, row)).rstrip()
            continue
        start = "".join(pad[cell] + _GUTTER for pad, cell in zip(padded, row[:-1], strict=False))
        yield from _with_prose(start, row[-1])


def _with_prose(start: str, prose: str) -> Iterator[str]:
    """Beside the other cells where there is room, and otherwise below them."""
    indent = cell_len(start)
    if WIDTH - indent < min(len(prose), _NARROWEST_WRAP):
        yield start.rstrip()
        start, indent = _BELOW, len(_BELOW)
    first, *rest = _wrap(prose, WIDTH - indent)
    yield (start + first).rstrip()
    yield from (" " * indent + line for line in rest)


class _Padding(dict[str, str]):
    """Pads the cells of one column, each distinct one once."""

    def __init__(self, width: int, to_the_right: bool) -> None:
        self._width, self._to_the_right = width, to_the_right

    def __missing__(self, cell: str) -> str:
        space = " " * (self._width - cell_len(cell))
        self[cell] = space + cell if self._to_the_right else cell + space
        return self[cell]


def _wrap(text: str, width: int, hanging: str = "") -> list[str]:
    if len(text) <= width:
        return [text]
    # A figure stays with its unit. Printable text has no no-break space of its own.
    bound = _SPACE_BEFORE_UNIT.sub("\N{NO-BREAK SPACE}", text)
    lines = textwrap.wrap(bound, width, subsequent_indent=hanging, break_on_hyphens=False)
    return [line.replace("\N{NO-BREAK SPACE}", " ") for line in lines] or [""]


def _markdown_grid(section: Section) -> Iterator[str]:
    header = section.header or [""] * len(section.rows[0])
    rules = ["---:" if position in section.right_aligned else "---" for position in range(len(header))]
    yield _markdown_row(header, len(header))
    yield f"|{'|'.join(rules)}|"
    yield from (_markdown_row(row, len(header)) for row in section.rows)


def _markdown_row(row: Sequence[str], size: int) -> str:
    return f"| {' | '.join([*map(_escape, row), *[''] * (size - len(row))])} |"


def _escape(text: str) -> str:
    if text.isalnum():
        return text
    # An entity is text in every dialect of Markdown; a backslash before < is not.
    return _MARKDOWN_SPECIAL.sub(
        lambda match: {"<": "&lt;", ">": "&gt;", "&": "&amp;"}.get(match[0], "\\" + match[0]), printable(text)
    )

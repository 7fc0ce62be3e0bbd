"""Tables for reading, as plain text and as Markdown. Users' text cannot act on a terminal or a page."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

WIDTH = 100
_GUTTER = "  "
_BELOW = "    "
_NARROWEST_WRAP = 40
_SPACE_BEFORE_UNIT = re.compile(r"(?<=\d) (?=(us|B)\b)")
# An arrow, ->, is plain text: every < is escaped, so it closes no tag, and it cannot begin a quotation.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<|&~$]|(?<!-)>|(?<![^\W_])_|_(?![^\W_])")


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
    widths = [max(map(_screen_width, set(cells))) for cells in zip(header, *rows, strict=True)]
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
        if header := section.header or [""] * max(map(len, section.rows), default=0):
            rows = [list(map(_escape, row)) for row in section.rows]
            blocks.append(_tabulate(section, rows, len(header), "pipe", list(map(_escape, header))))
        blocks += map(_escape, section.footer)
        yield ("\n" if position else "") + "\n\n".join(blocks) + "\n"


def _tabulate(
    section: Section, rows: list[list[str]], size: int, style: str, header: Sequence[str] = ()
) -> str:
    from tabulate import tabulate

    filled = [row + [""] * (size - len(row)) for row in rows]
    sides = ["right" if position in section.right_aligned else "left" for position in range(size)]
    return tabulate(filled, header, style, colalign=sides, disable_numparse=True, preserve_whitespace=True)


def _text_grid(section: Section) -> Iterator[str]:
    # The header goes in as a row, since tabulate would widen its columns.
    rows = [list(map(printable, row)) for row in (section.header, *section.rows) if row]
    size = max(map(len, rows), default=0)
    remarks = {at: row.pop() for at, row in enumerate(rows) if section.wrapped or len(row) < size}
    if not rows or (section.wrapped and not section.right_aligned and {*map(len, rows)} == {1}):
        # Only labels are left, which need no aligning. This spares `solve` the import of tabulate.
        lines = [label.rstrip() for (label,) in rows]
    else:
        lines = _tabulate(section, rows, size, "plain").split("\n")
    widths = {at: _screen_width(lines[at]) for at in remarks}
    indent = max(widths.values(), default=0) + len(_GUTTER)
    for at, line in enumerate(lines):
        if at in remarks:
            yield from _with_remark(line + " " * (indent - widths[at]), indent, remarks[at])
        else:
            yield line


def _screen_width(text: str) -> int:
    if text.isascii() and text.isprintable():
        return len(text)
    from wcwidth import wcswidth

    return wcswidth(text)


def _with_remark(start: str, indent: int, remark: str) -> Iterator[str]:
    """Beside the other cells where there is room, and otherwise below them."""
    if WIDTH - indent < min(len(remark), _NARROWEST_WRAP):
        yield start.rstrip()
        start, indent = _BELOW, len(_BELOW)
    first, *rest = _wrap(remark, WIDTH - indent)
    yield (start + first).rstrip()
    yield from (" " * indent + line for line in rest)


def _wrap(text: str, width: int, hanging: str = "") -> list[str]:
    if len(text) <= width:
        return [text]
    # A figure stays with its unit. Printable text has no no-break space of its own.
    bound = _SPACE_BEFORE_UNIT.sub("\N{NO-BREAK SPACE}", text)
    lines = textwrap.wrap(bound, width, subsequent_indent=hanging, break_on_hyphens=False)
    return [line.replace("\N{NO-BREAK SPACE}", " ") for line in lines] or [""]


def _escape(text: str) -> str:
    # An entity is text in every dialect of Markdown; a backslash before < is not.
    return _MARKDOWN_SPECIAL.sub(
        lambda match: {"<": "&lt;", ">": "&gt;", "&": "&amp;"}.get(match[0], "\\" + match[0]), printable(text)
    )

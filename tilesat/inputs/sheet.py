"""A grid of cells, whatever it was stored in, and the search for a column by its name."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

# How far down to look for a header, past titles, notes and empty rows.
HEADER_SEARCH_ROWS = 200
EMPTY_SEARCH_ROWS = 5000
_SPACING = re.compile(r"[\s_\-\ufeff\u200b]|^\s*#")


class Record(NamedTuple):
    # As the user would count: the line of a text file, the row of a spreadsheet, the item of a list.
    number: int
    cells: Sequence[object]
    fault: str = ""


class Sheet(NamedTuple):
    """One way to see a source as a grid: a worksheet, or a text file under one separator."""

    records: Iterator[Record]
    # What to tell the user if this is the sheet that is read. Reading the records may add to it.
    notes: list[str]
    separator: str | None = None
    # False if the file also holds other sheets, prose or formulas.
    is_whole_file: bool = True
    # The header must be among this many first records.
    head_rows: int = EMPTY_SEARCH_ROWS
    # Given a limit and what to call it, quickly refuses a sheet that has more rows.
    check_rows: Callable[[int, str], None] | None = None


class Header:
    """Finds columns whatever their case and spacing."""

    def __init__(self, cells: Sequence[object]) -> None:
        self.cells = cells
        self.folded = [fold(cell) for cell in cells]

    def find(self, *names: str) -> int | None:
        """The position of the first of `names` that is present."""
        return next((self.folded.index(name) for name in map(fold, names) if name in self.folded), None)

    def has(self, *names: str) -> bool:
        return self.find(*names) is not None


def fold(name: object) -> str:
    return _SPACING.sub("", unicodedata.normalize("NFKC", cell_text(name))).lower()


def cell_text(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


def filled_width(cells: Sequence[object]) -> int:
    """Spreadsheets may save thousands of empty cells after the last column."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1] not in (None, "")), 0)


def has_no_numbers(cells: Sequence[object]) -> bool:
    """A quick way to tell that a row is not data, and so may be a header."""
    return not any(str(cell).lstrip(" -")[:1].isdigit() for cell in cells)


def numbered(rows: Iterable[Iterable[object]], first: int = 0) -> Iterator[Record]:
    return (Record(number, [scalar(cell) for cell in row]) for number, row in enumerate(rows, first))


def scalar(value: object) -> object:
    """A typed value as a plain cell: None, text, or a number that is not NaN."""
    if isinstance(value, type):
        return value.__name__
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, list | tuple):
        return ";".join(map(str, value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return None if type(value).__name__ in ("NAType", "NaTType") else str(value)

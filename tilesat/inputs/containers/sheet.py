"""A grid of cells, whatever it was stored in."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

# Titles and notes may stand above a header, but not without end.
HEADER_SEARCH_ROWS = 200


class Record(NamedTuple):
    # As the user would count: the line of a text file, the row of a spreadsheet, the item of a list.
    number: int
    cells: Sequence[object]
    fault: str = ""


@dataclass(frozen=True)
class Sheet:
    """One way to see a source as a grid: a worksheet, or a text file under one separator."""

    records: Iterator[Record]
    # What to tell the user if this is the sheet that is read.
    note: str = ""
    separator: str | None = None

    @property
    def marks_empty_cells(self) -> bool:
        """False where cells are only set apart by spaces, so that an empty one shifts the rest."""
        return self.separator != " "

    @property
    def has_decimal_commas(self) -> bool:
        """Spreadsheets separate with semicolons where the comma is the decimal mark."""
        return self.separator == ";"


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

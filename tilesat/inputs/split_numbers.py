"""Finds the rows in which an unquoted size such as 14,336 has become two cells."""

import re
from collections.abc import Container, Sequence
from itertools import pairwise
from typing import NamedTuple

from tilesat.inputs.source import ROW_FAULT, Row
from tilesat.tables.queries import SIZES

_FIRST_GROUP = re.compile(r"[1-9]\d{0,2}")
_LATER_GROUP = re.compile(r"\d{3}")
# A weight's sides are nearly always multiples of this.
_USUAL_FACTOR = 8


class _Suspect(NamedTuple):
    row: Row
    cells: int
    fault: str
    # Whether k and n look more like a weight's if the two cells are one number.
    reads_better_joined: bool


class SplitNumbers:
    """Such a row has a cell more than the others, which shows only once they have all been read."""

    def __init__(self, separator: str, names: Sequence[str], typed: Container[str]) -> None:
        self._separator, self._names = separator, names
        self._before_typed = {name for name, after in pairwise(names) if after in typed}
        self._suspects: list[_Suspect] = []
        # How many cells the other rows have.
        self._widths: set[int] = set()
        # Whether some row leaves no doubt that this file's writer groups digits.
        self._groups_digits = False

    def watch(self, row: Row, cells: Sequence[object], line: int) -> None:
        names, texts = self._names, [str(cell).strip() for cell in cells]
        for at, (name, (first, later)) in enumerate(zip(names, pairwise(texts), strict=False)):
            if name in SIZES and _FIRST_GROUP.fullmatch(first) and _LATER_GROUP.fullmatch(later):
                fault = (
                    f"line {line} has {first}{self._separator}{later}, which may be one number; "
                    "write plain digits"
                )
                # A number does not begin with a zero, so this must be a later group of digits. A label may.
                if later.startswith("0") and name in self._before_typed:
                    row[ROW_FAULT], self._groups_digits = fault, True
                    return
                joined = [*texts[:at], first + later, *texts[at + 2 :]]
                gain = _usual_sides(names, joined) - _usual_sides(names, texts)
                if gain >= 0:
                    self._suspects.append(_Suspect(row, len(cells), fault, gain > 0))
                    return
        self._widths.add(len(cells))

    def mark(self) -> None:
        for suspect in self._suspects:
            usual_cells = (min if suspect.reads_better_joined else max)(self._widths, default=suspect.cells)
            if suspect.cells > usual_cells or (self._groups_digits and suspect.reads_better_joined):
                suspect.row[ROW_FAULT] = suspect.fault


def _usual_sides(names: Sequence[str], texts: Sequence[str]) -> int:
    sides = (text for name, text in zip(names, texts, strict=False) if name in ("k", "n"))
    return sum(text.isdecimal() and int(text[-3:]) % _USUAL_FACTOR == 0 for text in sides)

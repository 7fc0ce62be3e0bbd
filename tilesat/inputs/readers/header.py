"""Finds columns by name, whatever their case and spacing."""

import re
import unicodedata
from collections.abc import Sequence

_SPACING = re.compile(r"[\s_\-\ufeff\u200b]|^\s*#")


def fold(name: object) -> str:
    return "" if name is None else _SPACING.sub("", unicodedata.normalize("NFKC", str(name))).lower()


class Header:
    def __init__(self, cells: Sequence[object]) -> None:
        self.cells = cells
        self.folded = [fold(cell) for cell in cells]

    def find(self, *names: str) -> int | None:
        """The position of the first of `names` that is present."""
        return next((self.folded.index(name) for name in map(fold, names) if name in self.folded), None)

    def has(self, *names: str) -> bool:
        return self.find(*names) is not None


def has_no_numbers(cells: Sequence[object]) -> bool:
    """A quick way to tell that a row is not data, and so may be a header."""
    return not any(str(cell).lstrip(" -")[:1].isdigit() for cell in cells)


def text_at(cells: Sequence[object], position: int | None) -> str:
    """A log's cell as text: empty if the column or the value is missing."""
    if position is None or position >= len(cells) or cells[position] is None:
        return ""
    return str(cells[position]).strip()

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

    def is_repeated_by(self, cells: Sequence[object]) -> bool:
        """Whether a later row is this header again, as in files joined end to end."""
        if not cells or fold(cells[0]) != self.folded[0]:
            return False
        return (
            all(fold(cell) == name for cell, name in zip(cells, self.folded, strict=False)) and len(cells) > 1
        )


def text_at(cells: Sequence[object], position: int | None) -> str:
    """A log's cell as text: empty if the column or the value is missing."""
    if position is None or position >= len(cells) or cells[position] is None:
        return ""
    return str(cells[position]).strip()

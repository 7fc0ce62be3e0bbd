"""Drops a spreadsheet's rows of totals and averages, which would otherwise be read as shapes."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

from tilesat.costmodel.cells import parse_float, parse_int
from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.source import Row
from tilesat.tables.queries import SIZES

_SUM_WORDS = (
    r"(?:sub-?)?total[esi]?|totaal|sum|somm[ae]|suma|[a-z]*summe|gesamt|[a-z]*ergebnis|итого?|всего"
    r"|[合总總小集][计計]|汇总|합계"
)
# A group's name may stand before or after the word, as in "MLP Total".
_SUM = re.compile(rf"(?:.{{1,60}} )?(?:{_SUM_WORDS})(?:[ :].{{0,60}})?", re.IGNORECASE)
_MEAN = re.compile(r"(?:average|avg|mean|mittelwert|moyenne|promedio|平均值?):?", re.IGNORECASE)
# A label stands among the names, or in one of the first columns.
_LABEL_COLUMNS = 3


class _Sums(NamedTuple):
    rows: int = 0
    sizes: tuple[float, ...] = (0,) * len(SIZES)

    def plus(self, row: Row) -> "_Sums":
        sizes = (total + _size(row.get(name)) for total, name in zip(self.sizes, SIZES, strict=True))
        return _Sums(self.rows + 1, tuple(sizes))

    def are_in(self, row: Row, label: str = "") -> bool:
        """Whether the row holds these sums. Its sizes may be a merged label, formulas or rounded means."""
        divisor = self.rows if _MEAN.fullmatch(label) else 1
        return self.rows > 0 and all(
            abs(_size(row[name]) - total / divisor) < 1
            for name, total in zip(SIZES, self.sizes, strict=True)
            if row.get(name) not in (None, label) and not str(row[name]).startswith("=")
        )


def drop_summaries(rows: list[Row], columns: Sequence[str]) -> list[str]:
    """Removes each row whose label and sizes both show a total or a mean. One sign alone gives a note."""
    labels = _labels(rows, columns)
    if not labels:
        is_doubtful = _ends_in_sums(rows)
        return ["the last row is read as a matmul, though its sizes are the sums of the others"] * is_doubtful
    unlabelled = _sums(row for at, row in enumerate(rows) if at not in labels)
    kept = []
    doubtful: list[str] = []
    above = group = _Sums()
    for at, row in enumerate(rows):
        if label := labels.get(at):
            if any(sums.are_in(row, label) for sums in (group, above, unlabelled)):
                group = _Sums()
                continue
            doubtful.append(label)
        kept.append(row)
        above, group = above.plus(row), group.plus(row)
    rows[:] = kept
    return [f"the row {label!r} is read as a matmul: its sizes sum up no others" for label in doubtful[:1]]


def _labels(rows: list[Row], columns: Sequence[str]) -> dict[int, str]:
    """By position, the labels that speak of a sum or a mean."""
    labels: dict[int, str] = {}
    for column in dict.fromkeys(("name", *columns[:_LABEL_COLUMNS])):
        texts = (cell for cell in {row.get(column) for row in rows} if isinstance(cell, str))
        if found := {text for text in texts if _SUM.fullmatch(text) or _MEAN.fullmatch(text)}:
            labels |= {at: str(row[column]) for at, row in enumerate(rows) if row.get(column) in found}
    return labels


def _ends_in_sums(rows: list[Row]) -> bool:
    if len(rows) < 3:
        return False
    last, before = (_sums([row]).sizes for row in (rows[-1], rows[-2]))
    # In a sweep of cubes, such as 1024, 2048 and 3072, the last is the sum only by chance.
    is_possible = len(set(last)) > 1 and all(size > other for size, other in zip(last, before, strict=True))
    return is_possible and _sums(rows[:-1]).are_in(rows[-1])


def _sums(rows: Iterable[Row]) -> _Sums:
    return reduce(_Sums.plus, rows, _Sums())


def _size(cell: object) -> float:
    for parse in (parse_int, parse_float):
        with suppress(InputError):
            return parse(cell, "")
    return 0

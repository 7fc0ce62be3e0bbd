"""Decisions that need a whole column: its decimal mark, and whether an ambiguous header fits its cells."""

import difflib
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

from tilesat.costmodel.cells import decimal_marks, parse_float, parse_int, with_decimal_mark
from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.sheet import fold
from tilesat.inputs.source import ROW_FAULT, Row
from tilesat.tables.queries import SIZES

# How R, pandas, databases and people write an empty cell.
EMPTY_MARKS = frozenset({"na", "n/a", "#n/a", "nan", "<na>", "null", "none", "-", "\\n"})
_MONTH = r"(?:jan|feb|m[aä]r|mrz|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*"
_DATE = re.compile(
    rf"\d{{4}}([-/])\d\d?\1\d\d?(?: 00:00:00)?|\d\d?([./])\d\d?\2\d{{4}}|\d\d?[-. ]+{_MONTH}|{_MONTH}[- ]\d+"
    r"|\d+月\d+日",
    re.IGNORECASE,
)
_SCIENTIFIC = re.compile(r"\d[.,](\d+)[eE]\+?(\d{1,3})")
_CARRIED_SHOWN = 10
_CARRIED_COMPARED = 200

_Reader = Callable[[object, str], object]


def _time_in(us_per_unit: float) -> _Reader:
    return lambda cell, column: round(parse_float(cell, column) * us_per_unit, 6)


# Headers that may also mean something else: `bs` can be a batch size or a block size. Such a column stands
# in for ours only if the table lacks ours, and if some of its cells can be read as ours.
_LOOSE_NAMES: tuple[tuple[str, _Reader, str], ...] = (
    ("batch", parse_int, "bs bsz"),
    ("count", parse_int, "occurrences numcalls"),
    ("measured_us", _time_in(1e3), "measuredms measured(ms)"),
    ("measured_us", _time_in(1e-3), "measuredns measured(ns)"),
    ("measured_us", _time_in(1e6), "measureds measured(s)"),
)


def settle_decimal_marks(rows: list[Row], columns: Collection[str]) -> list[str]:
    """Rewrites ambiguous cells such as 1.234 and 26,125, by the decimal mark of the column's other cells."""
    texts = {name: _texts(rows, name) for name in columns}
    marks = {name: decimal_marks(cells) for name, cells in texts.items()}
    marks_of_times = {mark for name in columns if _is_time(name) for mark in marks[name]}
    notes = []
    for name, cells in texts.items():
        shown = marks[name] or (marks_of_times if _is_time(name) else set())
        if len(shown) == 1:
            _replace(rows, name, {cell: with_decimal_mark(cell, *shown) for cell in cells})
        elif not shown and marks_of_times == {","}:
            # In a table with decimal commas, a point in a size groups its digits.
            _replace(rows, name, {cell: with_decimal_mark(cell, ",") for cell in cells if "." in cell})
        elif shown and any(with_decimal_mark(cell, ",") != cell for cell in cells):
            notes.append(f"{name} has decimal points and decimal commas: 1.234 is read as a fraction")
    return notes


def explain_spreadsheet_cells(rows: list[Row], columns: Collection[str]) -> list[str]:
    """Returns notes on cells that hold dates or formulas, and rewords each date for its row's `reason`."""
    notes = []
    for name in columns:
        texts = _texts(rows, name)
        if dates := {
            text: f"the date {text.removesuffix(' 00:00:00')}" for text in texts if _DATE.fullmatch(text)
        }:
            _replace(rows, name, dates)
            notes.append(
                f"{name} holds {min(dates.values())}: a spreadsheet makes a date of text such as 1-2; "
                "format the column as text and enter it again"
            )
        if formulas := [text for text in texts if text.startswith("=")]:
            notes.append(
                f"{name} holds the formula {min(formulas)[:60]!r} with no stored value: "
                "open the file in a spreadsheet and save it"
            )
    return notes


def refuse_rounded_sizes(rows: list[Row]) -> None:
    """Marks rows whose sizes lost digits, as when a spreadsheet saves 128256 as 1.28E+05."""
    for size in SIZES:
        rounded = set(filter(_is_rounded, _texts(rows, size)))
        for row in rows if rounded else ():
            if row.get(size) in rounded:
                row.setdefault(
                    ROW_FAULT,
                    f"{size} is {row[size]}, which a spreadsheet may have rounded: write all its digits",
                )


def _is_rounded(text: str) -> bool:
    scientific = _SCIENTIFIC.fullmatch(text)
    return scientific is not None and len(scientific[1]) < int(scientific[2])


def take_loose_names(rows: list[Row], columns: list[str], known: Collection[str]) -> dict[str, str]:
    """Renames the columns in _LOOSE_NAMES, in `rows` and in `columns`. Returns each one's old header."""
    renamed = {}
    for name, read, loose_names in _LOOSE_NAMES:
        for given in [each for each in columns if fold(each) in loose_names.split()]:
            if name in known and name not in columns and (values := _readable(rows, given, read)):
                empty = {cell: None for cell in _texts(rows, given) if cell.lower() in EMPTY_MARKS}
                _replace(rows, given, values | empty)
                rows[:] = [{name if key == given else key: cell for key, cell in row.items()} for row in rows]
                columns[columns.index(given)], renamed[name] = name, given
    return renamed


def carried_note(columns: list[str], known: Collection[str]) -> list[str]:
    carried = [name for name in columns if name not in known and name != ROW_FAULT]
    absent = {fold(name): name for name in known if name not in columns}
    near_misses = {
        name: f"{name[:40]!r} (did you mean {absent[nearest[0]]}?)"
        for name in carried[:_CARRIED_COMPARED]
        if (nearest := difflib.get_close_matches(fold(name), absent, n=1, cutoff=0.75))
    }
    words = [*near_misses.values(), *(repr(name[:40]) for name in carried if name not in near_misses)]
    more = f" and {len(words) - _CARRIED_SHOWN} more" if len(words) > _CARRIED_SHOWN else ""
    return [f"only carried along, not read: {', '.join(words[:_CARRIED_SHOWN])}{more}"] if words else []


def _is_time(column: str) -> bool:
    return fold(column).rstrip(")").endswith("us") or fold(column).startswith("measured")


def _texts(rows: list[Row], column: str) -> set[str]:
    return {cell for cell in {row.get(column) for row in rows} if isinstance(cell, str)}


def _readable(rows: list[Row], column: str, read: _Reader) -> dict[object, object]:
    values = {}
    for cell in {row.get(column) for row in rows} - {None}:
        with suppress(InputError):
            values[cell] = read(cell, column)
    return values


def _replace(rows: list[Row], column: str, new_cells: Mapping[Any, object]) -> None:
    if changes := {old: new for old, new in new_cells.items() if old != new}:
        for row in rows:
            if row.get(column) in changes:
                row[column] = changes[row[column]]

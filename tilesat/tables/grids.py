"""Rows and columns as a section for reading."""

from collections.abc import Iterable, Sequence
from functools import cache, partial
from typing import Any

from tilesat.tables.cells import cell_text, range_text
from tilesat.tables.queries import Row
from tilesat.tables.sections import WIDTH, Section, text_width
from tilesat.tables.table import UNANSWERED

# In text, time_low_us and time_high_us share a cell, which keeps the lines short.
INTERVAL = "80% interval"


class Figure(str):
    """A number that is already formatted as text, but is still right-aligned."""


def is_filled(rows: Sequence[Row], column: str) -> bool:
    return any(row.get(column) is not None for row in rows)


def varies(rows: Sequence[Row], column: str) -> bool:
    return len({row.get(column) for row in rows}) > 1


def grid(title: str, rows: Sequence[Row], columns: Sequence[str], footer: Iterable[str] = ()) -> Section:
    by_column = [
        [_interval_cell(row) if name == INTERVAL else row.get(name) for row in rows] for name in columns
    ]
    texts = [
        map(cache(partial(cell_text, name)), cells) for name, cells in zip(columns, by_column, strict=True)
    ]
    numeric = frozenset(
        at for at, cells in enumerate(by_column) if {int, float, Figure} & set(map(type, cells))
    )
    return Section(title, columns, list(zip(*texts, strict=True)), numeric, footer=list(footer))


def fits(section: Section) -> bool:
    return text_width(section.header, section.rows) <= WIDTH


def fitted_grid(title: str, rows: Sequence[Row], columns: Sequence[str], spare: Sequence[str]) -> Section:
    """Leaves out the `spare` columns, first to last, until the grid fits the screen."""
    section = grid(title, rows, columns)
    for name in (name for name in spare if name in columns):
        if fits(section):
            break
        section = grid(title, rows, [each for each in section.header if each != name])
    return section


def interval_columns(rows: Sequence[Row]) -> list[str]:
    """What follows `time_us` in a table for reading."""
    return [INTERVAL] if is_filled(rows, "time_low_us") else []


def types_text(row: Row) -> str:
    return str(row["dtype"]) if row["dtype"] == row["b_dtype"] else f"{row['dtype']} x {row['b_dtype']}"


def leading_columns(rows: Sequence[Row]) -> list[str]:
    """The columns that say which matmul a row is."""
    shown = {
        "name": is_filled(rows, "name"),
        "rank": is_filled(rows, "rank"),
        **dict.fromkeys(("m", "k", "n"), True),
        "batch": any(row.get("batch") not in (1, None) for row in rows),
        "dtype": varies(rows, "dtype"),
        "b_dtype": len({types_text(row) for row in rows if row["status"] not in UNANSWERED}) > 1
        and any(row.get("b_dtype") not in (row.get("dtype"), None) for row in rows),
        "count": any(row.get("count") not in (1, None) for row in rows),
    }
    return [name for name, is_shown in shown.items() if is_shown]


def naming_columns(rows: Sequence[Row]) -> list[str]:
    """The fewest columns that a reader needs to find a row again."""
    sizes = [] if all(row.get("name") is not None for row in rows) else ["m", "k", "n"]
    return [*(name for name in ("name", "rank") if is_filled(rows, name)), *sizes]


def _interval_cell(row: Any) -> str | None:
    return row.get("time_low_us") and range_text(row["time_low_us"], row["time_high_us"])

"""A table in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tilesat.hwprofiles.errors import InputError, unknown
from tilesat.tables.columns import FLOAT_COLUMNS, known_columns
from tilesat.tables.queries import Row

if TYPE_CHECKING:
    import pandas as pd

UNANSWERED = frozenset({"infeasible", "illegal", "unsupported", "invalid"})
ALL_COLUMNS = ("all",)
_INT64_RANGE = range(-(2**63), 2**63)


@dataclass(frozen=True)
class Table:
    """A row may lack a column; that cell is empty."""

    columns: tuple[str, ...]
    rows: Sequence[Row]

    @property
    def is_empty(self) -> bool:
        """Whether no row holds a result.

        `illegal` and `infeasible` are results; `invalid` and `unsupported` are not.
        """
        return all(row.get("status") in ("invalid", "unsupported") for row in self.rows)

    def unanswered(self) -> list[tuple[int, Row]]:
        """The rows that have no answer, each with its number, counted from 1."""
        return [(number, row) for number, row in enumerate(self.rows, 1) if row.get("status") in UNANSWERED]

    def with_columns(self, names: tuple[str, ...]) -> "Table":
        """A column that tilesat knows, but that no row fills, is empty. The rows keep their other cells."""
        if names in ((), ALL_COLUMNS):
            return self
        for name in names:
            if name not in self.columns and name not in known_columns():
                raise unknown("column", name, dict.fromkeys((*self.columns, *known_columns())))
        return Table(names, self.rows)

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        columns = {name: [row.get(name) for row in self.rows] for name in self.columns}
        return pd.DataFrame(
            {name: pd.Series(cells, dtype=_frame_type(name, cells)) for name, cells in columns.items()}
        )


def read_column_names(given: Any) -> tuple[str, ...]:
    """From `--columns`: a text such as "name,time_us", or a list."""
    if given is None:
        return ()
    names = [str(name).strip() for name in (given.split(",") if isinstance(given, str) else given)]
    if not names or not all(names):
        raise InputError(f"columns takes names separated by commas, or all; not {given!r}")
    return tuple(dict.fromkeys(names))


def cell_type(column: str, cells: Sequence[Any]) -> type:
    """int, float or str; or object, where a malformed row has put text among numbers."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {int, float} and (float in kinds or column in FLOAT_COLUMNS or column.endswith("_us")):
        return float
    if kinds == {int} and all(cell in _INT64_RANGE for cell in set(cells) - {None}):
        return int
    return str if kinds <= {str} else object


def _frame_type(column: str, cells: Sequence[Any]) -> Any:
    kind = cell_type(column, cells)
    if kind is int:
        return "Int64" if None in cells else "int64"
    # Text is left to pandas, whose type for it depends on the release.
    return {float: "float64", object: "object", str: None}[kind]

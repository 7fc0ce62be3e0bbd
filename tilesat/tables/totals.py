"""Count-weighted totals for each chip and token count."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tilesat.costmodel.column import Cell
from tilesat.tables.alternatives import occurrences
from tilesat.tables.cells import case_of, counted, speedup_verdict
from tilesat.tables.queries import Row
from tilesat.tables.table import Table

# In the table of a layer, each of these totals also includes a column of resharding times.
_RESHARDS = {"time_us": "reshard_us", "best_us": "reshard_us", "baseline_us": "baseline_reshard_us"}


@dataclass
class Group:
    """The rows of one chip, kernel, token count and case."""

    hw: Cell
    kernel: Cell
    tokens: Cell
    case: Cell = None
    rows: list[Row] = field(default_factory=list)

    @cached_property
    def alternatives(self) -> list[list[Row]]:
        """The rows of each occurrence of a matmul."""
        return [[self.rows[place] for place in places] for places in occurrences(self.rows)]

    @cached_property
    def counted(self) -> list[Row]:
        return [rows[0] for rows in self.alternatives]

    @cached_property
    def answered(self) -> list[Row]:
        return [row for row in self.counted if row.get("time_us") is not None]

    def total(self, column: str) -> float | None:
        """The sum of `count` times a column over the answered rows, if each of them has it."""
        rows: list[Any] = self.answered
        terms = [row["count"] * cell for row in rows if (cell := row.get(column)) is not None]
        if not rows or len(terms) < len(rows):
            return None
        reshards = ((row["count"], row.get(_RESHARDS.get(column))) for row in rows)
        terms += [count * cell for count, cell in reshards if isinstance(cell, int | float)]
        return round(math.fsum(terms), 6)

    @property
    def later_release_saving_us(self) -> float:
        rows: list[Any] = [row for row in self.answered if row.get("later_release_us")]
        return math.fsum(row["count"] * (row["time_us"] - row["later_release_us"]) for row in rows)

    @property
    def measured_us(self) -> float | None:
        """The total of each matmul's least measured time, if every one with an answer has been timed."""
        terms = []
        alternatives: list[list[Any]] = self.alternatives
        for rows in alternatives:
            times_us = [cell for row in rows if isinstance(cell := row.get("measured_us"), int | float)]
            if times_us and isinstance(rows[0]["count"], int):
                terms.append(rows[0]["count"] * min(times_us))
            elif rows[0].get("time_us") is not None:
                return None
        return round(math.fsum(terms), 6) if terms else None

    @property
    def model_error(self) -> float | None:
        """The largest of the rows' errors.

        Errors do not cancel in a sum, since similar rows err in the same direction.
        """
        rows: list[Any] = self.answered
        return max((row["model_error"] for row in rows if row.get("model_error") is not None), default=None)

    @property
    def memory_warning(self) -> Cell:
        return max(
            (str(row["memory_warning"]) for row in self.rows if row.get("memory_warning")), default=None
        )

    def place_among(self, found: Sequence["Group"]) -> str:
        """Words that tell this group from the others in `found`, such as "ascend-950pr and 32 tokens"."""
        words = {"case": self.case, "hw": self.hw, "tokens": self.tokens, "kernel": self.kernel}
        if isinstance(self.tokens, int):
            words["tokens"] = counted(self.tokens, "token")
        telling = [name for name in words if len({getattr(group, name) for group in found}) > 1]
        if len({(group.hw, group.kernel) for group in found}) == len({group.hw for group in found}):
            telling = [name for name in telling if name != "kernel"]
        return " and ".join(str(words[name]) for name in telling if words[name])

    def summary(self) -> Row:
        total_us, baseline_us = self.total("time_us"), self.total("baseline_us")
        speedup = round(baseline_us / total_us, 6) if baseline_us and total_us else None
        return {
            "hw": self.hw,
            "kernel": self.kernel,
            "tokens": self.tokens,
            "rows": len(self.counted),
            "rows_without_answer": len(self.counted) - len(self.answered),
            "total_us": total_us,
            "baseline_us": baseline_us,
            "speedup": speedup,
            "lower_bound_us": self.total("lower_bound_us"),
            "speedup_verdict": speedup_verdict(speedup, self.model_error),
            "memory_warning": self.memory_warning,
            "case": self.case,
        }


def groups(rows: Iterable[Row]) -> list[Group]:
    """In order of first appearance."""
    found: dict[tuple[Cell, Cell, Cell, Cell], Group] = {}
    for row in rows:
        key = (row.get("hw"), row.get("kernel"), row.get("tokens"), case_of(row))
        group = found.get(key) or found.setdefault(key, Group(*key))
        group.rows.append(row)
    return list(found.values())


# Every summary has the same keys, that of no rows too.
TOTAL_COLUMNS = tuple(Group(None, None, None).summary())


def totals(table: Table) -> Table:
    return Table(TOTAL_COLUMNS, [group.summary() for group in groups(table.rows)])

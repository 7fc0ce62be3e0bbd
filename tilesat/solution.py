"""The answer for one matmul."""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tilesat.batches.answering import Goal
from tilesat.batches.reading import Workload
from tilesat.batches.runner import Runner
from tilesat.batches.settings import Settings
from tilesat.batches.tables import batch_sheet
from tilesat.costmodel.column import Cell
from tilesat.explain import explanation
from tilesat.hwprofiles.errors import InputError
from tilesat.tables.columns import plan_names
from tilesat.tables.sections import Section, as_text
from tilesat.tables.task import read_matmul

if TYPE_CHECKING:
    import pandas as pd


class Solution(Mapping[str, Any]):
    """What `tilesat.solve` returns. Each column of the best plan's row is an attribute, and a key."""

    status: str
    # Why there is no plan.
    reason: str | None
    # Predicted, for one occurrence; None without a plan.
    time_us: float | None

    def __init__(self, settings: Settings, goal: Goal) -> None:
        if not settings.profiles:
            raise InputError("no chip is named: give --hw (`tilesat hw` lists the chips)")
        if len(settings.profiles) > 1 or len(settings.kernels) > 1:
            raise InputError("solve takes one chip and one kernel; batch takes several")
        read_matmul(settings.shape)
        runner = Runner()
        sheet = batch_sheet(Workload([{}], ()), settings, runner.listener)
        case = sheet.entries[0][1]
        if case.cells.get("status") == "invalid":
            raise InputError(case.cells["reason"])
        self._table = sheet.table(sheet.answers(goal, runner), ["rank"] if goal.top else [])
        self._task, self._goal = case.task, goal
        self.rows: list[dict[str, Cell]] = [
            {name: row.get(name) for name in self._table.columns} for row in self._table.rows
        ]

    @property
    def row(self) -> dict[str, Cell]:
        """The first of `rows`, of which `top` asks for more."""
        return self.rows[0]

    @property
    def plan(self) -> dict[str, Cell] | None:
        """The plan columns, which `pins` accepts; None without a plan."""
        if self._task is None or self.time_us is None:
            return None
        return {name: self.row[name] for name in plan_names(self._task.target)}

    @cached_property
    def _sections(self) -> list[Section]:
        return explanation(self._table, self._task, self._goal)

    def explain(self) -> str:
        """The text that `tilesat solve` prints."""
        return "".join(as_text(self._sections))

    def plot(self, path: str | os.PathLike[str]) -> Path:
        """Save the pictures of the best plan as PNG, SVG or PDF, by the suffix."""
        from tilesat.reports.drawing.plot import checked_plot_path
        from tilesat.reports.drawing.priced import Priced

        checked = checked_plot_path(path)
        if self._task is None or self.time_us is None:
            raise InputError(f"there is no plan to draw: {self.reason}")
        Priced.of_row(self._task, self.row).plot(checked)
        return checked

    def to_frame(self) -> "pd.DataFrame":
        """A row for each plan."""
        return self._table.to_frame()

    def __getitem__(self, column: str) -> Any:
        return self.row[column]

    def __iter__(self) -> Iterator[str]:
        return iter(self.row)

    def __len__(self) -> int:
        return len(self.row)

    def __getattr__(self, column: str) -> Any:
        rows = self.__dict__.get("rows")
        if not rows or column not in rows[0]:
            raise AttributeError(f"a Solution has no attribute or column {column!r}")
        return rows[0][column]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.row]

    def __str__(self) -> str:
        return self.explain()

    def __repr__(self) -> str:
        outcome = ("reason",) if self.time_us is None else ("time_us", "limited_by")
        shown = ("m", "k", "n", "hw", "kernel", "status", *outcome)
        return f"Solution({', '.join(f'{name}={self.row[name]!r}' for name in shown)})"

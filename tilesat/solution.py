"""`tilesat.solve`, and its answer for one matmul."""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tilesat.batches.batch import batch_to_search
from tilesat.batches.overwrites import check_overwrites
from tilesat.batches.reading import Workload
from tilesat.batches.rows import outcomes_table
from tilesat.batches.run import Listener
from tilesat.batches.settings import PinsLike, Requirements, Settings
from tilesat.batches.solving import Goal, solve_query
from tilesat.costmodel.column import Cell
from tilesat.explain import explanation
from tilesat.files import checked_path, write_text
from tilesat.hwprofiles.errors import InputError
from tilesat.solver.engine.errors import SearchError
from tilesat.solver.registry import search_for
from tilesat.tables.queries import read_matmul
from tilesat.tables.sections import Section, as_text

if TYPE_CHECKING:
    import pandas as pd


def checked_plot_path(name: str | os.PathLike[str]) -> Path:
    return checked_path(name, "a plot is a .png, .svg or .pdf", ".png", ".svg", ".pdf")


def checked_model_path(name: str | os.PathLike[str]) -> Path:
    """OR-Tools reads a model as text only from a file with one of these suffixes."""
    return checked_path(name, "a model is written as a .pbtxt", ".pbtxt", ".txt", ".textproto")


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
        batch = batch_to_search(Workload([{}]), settings, Listener())
        (request,) = batch.requests
        if request.cells.get("status") == "invalid":
            raise InputError(request.cells["reason"])
        outcomes = {query: solve_query(query, goal) for query in batch.queries}
        self._results = [result for outcome in outcomes.values() for result in outcome.results]
        self._table = outcomes_table(batch, outcomes, goal)
        self._query, self._goal, self._settings = request.query, goal, settings
        self.rows: list[dict[str, Cell]] = [
            {name: row.get(name) for name in self._table.columns} for row in self._table.rows
        ]

    @property
    def row(self) -> dict[str, Cell]:
        """The best plan's row. With `top`, `rows` holds the other plans too."""
        return self.rows[0]

    @property
    def plan(self) -> dict[str, Cell] | None:
        """The plan columns, which `pins` accepts; None without a plan."""
        return self._results[0].plan_cells if self._results else None

    @cached_property
    def _sections(self) -> list[Section]:
        return explanation(self._table, self._query, self._results, self._goal)

    def explain(self) -> str:
        """The text that `tilesat solve` prints."""
        return "".join(as_text(self._sections))

    def plot(self, path: str | os.PathLike[str]) -> Path:
        """Save the pictures of the best plan as PNG, SVG or PDF, by the suffix."""
        from tilesat.reports.drawing.plot import save_plot

        checked = checked_plot_path(path)
        if not self._results:
            raise InputError(f"there is no plan to draw: {self.reason}")
        check_overwrites([checked], Workload(), self._settings)
        save_plot(checked, self._results[0])
        return checked

    def write_model(self, path: str | os.PathLike[str]) -> Path:
        """Save the whole CP-SAT model, pins and requirements included, as a text proto."""
        checked = checked_model_path(path)
        if self._query is None:
            raise InputError(f"there is no model to write: {self.reason}")
        check_overwrites([checked], Workload(), self._settings)
        try:
            write_text(checked, [search_for(self._query.problem.kernel).model_text(self._query)])
        except SearchError as error:
            raise InputError(f"there is no model to write: {error}") from None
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


def solve(
    *,
    m: int,
    k: int,
    n: int,
    hw: str | os.PathLike[str],
    kernel: str | None = None,
    pins: PinsLike = None,
    top: int | None = None,
    within: float | None = None,
    search: str | None = None,
    require: Requirements = None,
    **columns: object,
) -> Solution:
    """The best plan for C[m,n] = A[m,k] B[k,n].

    `pins` holds plan fields fixed, and `require` sets conditions on them, such as "baseN % 128 == 0". `top`
    asks for that many plans that differ, and `within` for the fewest cores within that percentage of the best
    time. `search="cp-sat"` solves with CP-SAT alone. Any shape or option column is a keyword.
    """
    settings = Settings.read(hw, kernel, pins, {"m": m, "k": k, "n": n, **columns}, require)
    return Solution(settings, Goal.read(top, within, search))

"""The commands as functions. A wrong call raises InputError; a row without an answer has a status."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeAlias

from tilesat.batches.reading import Workload, read_workload
from tilesat.batches.runner import Listener, Runner
from tilesat.batches.settings import Chips, Kernels, PinsLike, Settings, search_goal
from tilesat.batches.tables import batch_table, evaluate_table, shapes_table
from tilesat.chips import constants_table, profiles_table
from tilesat.exports.routing import Export, export_table, read_language
from tilesat.hwprofiles.loader import load_profile
from tilesat.inputs.read import SourceLike
from tilesat.joint_plans.command import joint_outcome
from tilesat.joint_plans.request import RangeLike, Request, TokenWeights
from tilesat.solution import Solution
from tilesat.tables.table import Table

if TYPE_CHECKING:
    import pandas as pd

Tokens: TypeAlias = int | str | Iterable[int] | None
TableLike: TypeAlias = "SourceLike | Solution"
PathLike: TypeAlias = str | os.PathLike[str]


def solve(
    *,
    m: int,
    k: int,
    n: int,
    hw: PathLike,
    kernel: str | None = None,
    pins: PinsLike = None,
    top: int | None = None,
    within: float | None = None,
    **columns: object,
) -> Solution:
    """The best plan for C[m,n] = A[m,k] B[k,n].

    `pins` holds plan fields fixed, `top` asks for that many plans that differ, and `within` for the fewest
    cores within that percentage of the best time. Any shape or option column is a keyword.
    """
    settings = Settings.read(hw, kernel, pins, {"m": m, "k": k, "n": n, **columns})
    return Solution(settings, search_goal(top, within))


def batch(
    *sources: TableLike,
    hw: Chips = None,
    kernel: Kernels = None,
    tokens: Tokens = None,
    tp: int = 1,
    fuse: bool = False,
    head_rows: int | None = None,
    pins: PinsLike = None,
    top: int | None = None,
    within: float | None = None,
    jobs: int = 1,
    cache: PathLike | None = None,
    scheduler: str | None = None,
    **columns: object,
) -> "pd.DataFrame":
    """The best plan for every row of the sources, on each chip. The keywords are the command's flags."""
    settings, goal = Settings.read(hw, kernel, pins, columns), search_goal(top, within)
    runner = Runner(jobs, cache, scheduler)
    workload = workload_of(sources, settings, runner.listener, tokens, tp, fuse, head_rows)
    return as_frame(batch_table(workload, settings, goal, runner), runner.listener)


def joint(
    *sources: TableLike,
    hw: Chips = None,
    kernel: Kernels = None,
    max_configs: int | None = None,
    curve: bool = False,
    token_weights: TokenWeights = None,
    dispatch: RangeLike = None,
    max_loss: float | None = None,
    step: int | None = None,
    tokens: Tokens = None,
    tp: int = 1,
    fuse: bool = False,
    head_rows: int | None = None,
    pins: PinsLike = None,
    jobs: int = 1,
    cache: PathLike | None = None,
    scheduler: str | None = None,
    **columns: object,
) -> "pd.DataFrame":
    """The rows of `batch` with their plans chosen together, or with `dispatch` a row for each range of m.

    `attrs["curve"]` has a record for each number of variants up to `max_configs`. It is empty if the rows'
    own plans are within that limit, unless `curve` is set.
    """
    request = Request.read(max_configs, token_weights, dispatch, max_loss, step, needs_curve=curve)
    settings, runner = Settings.read(hw, kernel, pins, columns), Runner(jobs, cache, scheduler)
    workload = workload_of(sources, settings, runner.listener, tokens, tp, fuse, head_rows)
    outcome = joint_outcome(workload, settings, request, runner)
    runner.listener.notes += outcome.remarks
    frame, points = as_frame(outcome.table, runner.listener), outcome.curve
    frame.attrs["curve"] = [{name: row.get(name) for name in points.columns} for row in points.rows]
    return frame


def shapes(
    *sources: TableLike,
    tokens: Tokens = None,
    tp: int = 1,
    fuse: bool = False,
    head_rows: int | None = None,
    **columns: object,
) -> "pd.DataFrame":
    """The matmuls of the sources, with no search."""
    settings, listener = Settings.read(columns=columns), Listener()
    workload = workload_of(sources, settings, listener, tokens, tp, fuse, head_rows)
    return as_frame(shapes_table(workload, settings), listener)


def evaluate(
    table: TableLike,
    *,
    best: bool = False,
    hw: Chips = None,
    kernel: Kernels = None,
    pins: PinsLike = None,
    jobs: int = 1,
    cache: PathLike | None = None,
    scheduler: str | None = None,
    **columns: object,
) -> "pd.DataFrame":
    """Judge and time a table's own plans; the solver fills empty fields. `best` adds each row's optimum."""
    settings, runner = Settings.read(hw, kernel, pins, columns), Runner(jobs, cache, scheduler)
    workload = workload_of([table], settings, runner.listener)
    return as_frame(evaluate_table(workload, settings, runner, best=best), runner.listener)


def export(
    table: TableLike,
    language: str | None = None,
    *,
    hw: Chips = None,
    kernel: Kernels = None,
    pins: PinsLike = None,
    **columns: object,
) -> Export:
    """The plans in a table as code for their kernel: json, c, cpp, python or bin."""
    settings, runner = Settings.read(hw, kernel, pins, columns), Runner()
    workload = workload_of([table], settings, runner.listener)
    return export_table(workload, settings, runner, read_language(language))


def hw(name: PathLike | None = None) -> "pd.DataFrame":
    """The built-in profiles, or the constants of one with their sources."""
    return (profiles_table() if name is None else constants_table(load_profile(str(name)))).to_frame()


def workload_of(
    sources: Iterable[TableLike],
    settings: Settings,
    listener: Listener,
    tokens: Tokens = None,
    tp: int = 1,
    fuse: bool = False,
    head_rows: int | None = None,
) -> Workload:
    tables = map(as_source, sources)
    return read_workload(
        tables, listener, settings.shape, tokens=tokens, tp=tp, fuse=fuse, head_rows=head_rows
    )


def as_frame(table: Table, listener: Listener) -> "pd.DataFrame":
    """What the command would print on standard error is in `attrs["notes"]`."""
    frame = table.to_frame()
    frame.attrs["notes"] = listener.notes
    return frame


def as_source(table: TableLike) -> SourceLike:
    return table.rows if isinstance(table, Solution) else table

"""The commands as functions. A wrong call raises InputError; a row without an answer has a status."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

from tilesat.batches.batch import shapes_table
from tilesat.batches.best_plans import check_states_plans, losses_over
from tilesat.batches.cases import Vary, cases_table, read_cases
from tilesat.batches.comparing import comparison_of
from tilesat.batches.overwrites import check_overwrites
from tilesat.batches.reading import SourceFlags, Workload, read_workload
from tilesat.batches.rows import batch_table, evaluate_table
from tilesat.batches.run import Listener, Runner
from tilesat.batches.settings import Chips, Kernels, PinsLike, Requirements, Settings, read_percent
from tilesat.batches.solving import Goal
from tilesat.chips import constants_table, profiles_table
from tilesat.exports.languages import read_language
from tilesat.exports.routing import Export, export_table
from tilesat.files import has_content, write_text
from tilesat.hwprofiles.loader import load_profile
from tilesat.inputs.read import SourceLike
from tilesat.joint_plans.choosing import joint_tables
from tilesat.joint_plans.options import JointOptions, RangeLike, TokenWeights
from tilesat.solution import Solution
from tilesat.tables.table import Table, read_column_names

if TYPE_CHECKING:
    import pandas as pd

Tokens: TypeAlias = int | str | Iterable[int] | None
TableLike: TypeAlias = "SourceLike | Solution"
PathLike: TypeAlias = str | os.PathLike[str]


def batch(
    *sources: TableLike,
    hw: Chips = None,
    kernel: Kernels = None,
    tokens: Tokens = None,
    tp: int = 1,
    fuse: bool = False,
    head_rows: int | None = None,
    ep: int | None = None,
    pins: PinsLike = None,
    top: int | None = None,
    within: float | None = None,
    search: str | None = None,
    vary: Vary = None,
    jobs: int = 1,
    cache: PathLike | None = None,
    scheduler: str | None = None,
    require: Requirements = None,
    encoding: str | None = None,
    **columns: object,
) -> "pd.DataFrame":
    """The best plan for every row of the sources, on each chip. The keywords are the command's flags."""
    shown = _shown(columns)
    settings, goal = Settings.read(hw, kernel, pins, columns, require), Goal.read(top, within, search)
    runner = Runner(jobs, cache, scheduler)
    flags = SourceFlags(encoding, tokens, tp, fuse, head_rows, ep)
    workload = _workload(sources, settings, runner.listener, flags)
    if cases := read_cases(vary, settings, flags):
        return _frame(cases_table(cases, sources, workload, runner, goal), runner.listener, shown)
    return _frame(batch_table(workload, settings, runner, goal), runner.listener, shown)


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
    ep: int | None = None,
    pins: PinsLike = None,
    jobs: int = 1,
    cache: PathLike | None = None,
    scheduler: str | None = None,
    require: Requirements = None,
    encoding: str | None = None,
    **columns: object,
) -> "pd.DataFrame":
    """The rows of `batch` with their plans chosen together, or with `dispatch` a row for each range of m.

    `attrs["curve"]` has a record for each number of variants up to `max_configs`. It is empty if the rows'
    own plans are within that limit, unless `curve` is set.
    """
    shown = _shown(columns)
    options = JointOptions.read(max_configs, token_weights, dispatch, max_loss, step, needs_curve=curve)
    settings, runner = Settings.read(hw, kernel, pins, columns, require), Runner(jobs, cache, scheduler)
    flags = SourceFlags(encoding, tokens, tp, fuse, head_rows, ep)
    workload = _workload(sources, settings, runner.listener, flags)
    tables = joint_tables(workload, settings, runner, options)
    runner.listener.notes += tables.remarks
    frame, points = _frame(tables.plans, runner.listener, shown), tables.curve
    frame.attrs["curve"] = [{name: row.get(name) for name in points.columns} for row in points.rows]
    return frame


def shapes(
    *sources: TableLike,
    hw: Chips = None,
    tokens: Tokens = None,
    tp: int = 1,
    fuse: bool = False,
    head_rows: int | None = None,
    ep: int | None = None,
    encoding: str | None = None,
    **columns: object,
) -> "pd.DataFrame":
    """The matmuls of the sources, with no search. `hw` names the chips that the rows are for."""
    shown = _shown(columns)
    settings, listener = Settings.read(hw, columns=columns), Listener()
    flags = SourceFlags(encoding, tokens, tp, fuse, head_rows, ep)
    workload = _workload(sources, settings, listener, flags)
    return _frame(shapes_table(workload, settings, listener), listener, shown)


def evaluate(
    table: TableLike,
    *,
    best: bool = False,
    max_loss: float | None = None,
    hw: Chips = None,
    kernel: Kernels = None,
    pins: PinsLike = None,
    jobs: int = 1,
    cache: PathLike | None = None,
    scheduler: str | None = None,
    require: Requirements = None,
    encoding: str | None = None,
    **columns: object,
) -> "pd.DataFrame":
    """Judge and time a table's own plans; the solver fills empty fields. `best` adds each row's optimum.

    With `max_loss`, `attrs["over_max_loss"]` has a reason for each row that is over so many percent slower
    than its best plan, by its number from 1.
    """
    shown, most_loss = _shown(columns), None if max_loss is None else read_percent(max_loss, "max_loss")
    settings, runner = Settings.read(hw, kernel, pins, columns, require), Runner(jobs, cache, scheduler)
    workload = _workload([table], settings, runner.listener, SourceFlags(encoding))
    if most_loss is not None:
        check_states_plans(workload, settings)
    judged = evaluate_table(workload, settings, runner, best=best or most_loss is not None)
    frame = _frame(judged, runner.listener, shown)
    if most_loss is not None:
        frame.attrs["over_max_loss"] = dict(losses_over(judged, most_loss))
    return frame


def compare(
    *tables: TableLike,
    hw: Chips = None,
    kernel: Kernels = None,
    pins: PinsLike = None,
    jobs: int = 1,
    cache: PathLike | None = None,
    scheduler: str | None = None,
    encoding: str | None = None,
    columns: str | Iterable[str] | None = None,
) -> "pd.DataFrame":
    """The same matmuls side by side, across the tables and across their cases, chips and kernels.

    `attrs["totals"]` has a record for each token count.
    """
    settings, runner = Settings.read(hw, kernel, pins), Runner(jobs, cache, scheduler)
    workloads = [_workload([table], settings, runner.listener, SourceFlags(encoding)) for table in tables]
    comparison = comparison_of(workloads, settings, runner)
    frame, totals = _frame(comparison.table, runner.listener, read_column_names(columns)), comparison.totals
    frame.attrs["totals"] = [{name: row.get(name) for name in totals.columns} for row in totals.rows]
    return frame


def export(
    table: TableLike,
    language: str | None = None,
    *,
    fastest: bool = False,
    unaligned_k: bool = False,
    current: bool = False,
    hw: Chips = None,
    kernel: Kernels = None,
    pins: PinsLike = None,
    require: Requirements = None,
    encoding: str | None = None,
    **columns: object,
) -> Export:
    """The plans in a table as code for their kernel: json, c, cpp, python, bin or bank; or a timing script.

    `fastest` keeps, of each matmul's rows, only the one with the least `measured_us`.
    `unaligned_k` lets a bank have the entries that are wrong for a neighbouring k.
    A table of `evaluate(best=True)` gives its best plans, or with `current` the rows' own.
    """
    settings, runner = Settings.read(hw, kernel, pins, columns, require), Runner()
    workload = _workload([table], settings, runner.listener, SourceFlags(encoding))
    exported = export_table(
        workload,
        settings,
        runner,
        read_language(language),
        fastest=fastest,
        unaligned_k=unaligned_k,
        current=current,
    )
    return replace(exported, notes=(*runner.listener.notes, *exported.notes))


def report(
    table: TableLike,
    output: PathLike | None = None,
    *,
    title: str | None = None,
    all_pictures: bool = False,
    hw: Chips = None,
    kernel: Kernels = None,
    tokens: Tokens = None,
    tp: int = 1,
    fuse: bool = False,
    head_rows: int | None = None,
    ep: int | None = None,
    pins: PinsLike = None,
    jobs: int = 1,
    cache: PathLike | None = None,
    scheduler: str | None = None,
    require: Requirements = None,
    encoding: str | None = None,
    **columns: object,
) -> str:
    """The table as an HTML page. It is also written to `output`, unless it is empty and that file is not."""
    from tilesat.reports.html import checked_page_path, page_text, title_of
    from tilesat.reports.rows import report_rows

    path = None if output is None else checked_page_path(output)
    settings, runner = Settings.read(hw, kernel, pins, columns, require), Runner(jobs, cache, scheduler)
    flags = SourceFlags(encoding, tokens, tp, fuse, head_rows, ep)
    workload = _workload([table], settings, runner.listener, flags)
    check_overwrites([path], workload, settings, cache)
    rows = report_rows(workload, settings, runner)
    text = page_text(rows, title or title_of([table]), runner.listener, all_pictures=all_pictures)
    if path is not None and not (rows.table.is_empty and has_content(path)):
        write_text(path, [text])
    return text


def hw(name: PathLike | None = None) -> "pd.DataFrame":
    """The built-in profiles, or the constants of one with their sources."""
    return (profiles_table() if name is None else constants_table(load_profile(str(name)))).to_frame()


def _workload(
    sources: Iterable[TableLike], settings: Settings, listener: Listener, flags: SourceFlags
) -> Workload:
    tables = (source.rows if isinstance(source, Solution) else source for source in sources)
    return read_workload(tables, listener, settings, flags)


def _shown(keywords: dict[str, object]) -> tuple[str, ...]:
    """Takes `columns=` out of the keywords, which are otherwise shape and option columns."""
    return read_column_names(keywords.pop("columns", None))


def _frame(table: Table, listener: Listener, shown: tuple[str, ...]) -> "pd.DataFrame":
    """What the command would print on standard error is in `attrs["notes"]`."""
    frame = table.with_columns(shown).to_frame()
    frame.attrs["notes"] = listener.notes
    return frame

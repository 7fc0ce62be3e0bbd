"""The rows of a report. A whole plan is checked and priced; only a row that lacks one is solved."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from tilesat.batches.batch import batch_to_judge
from tilesat.batches.reading import Workload
from tilesat.batches.requests import Request
from tilesat.batches.rows import compared, outcome_rows, ratio
from tilesat.batches.run import Runner
from tilesat.batches.settings import Settings
from tilesat.batches.solving import Goal, solve_query
from tilesat.costmodel.cells import parse_float
from tilesat.costmodel.query import Query, Result
from tilesat.hwprofiles.errors import InputError
from tilesat.solver.engine.garbage import garbage_collection_paused
from tilesat.tables.columns import BEST_COLUMNS, JOINT_COLUMNS, RANGE_COLUMNS, columns_in, in_order
from tilesat.tables.numbers import counted, time_text
from tilesat.tables.queries import Cells, Row, is_empty
from tilesat.tables.table import UNANSWERED, Table

# What only a search can tell.
_SEARCHED_STATUSES = ("optimal", "feasible")
_SEARCHED_COLUMNS = ("gap", "baseline_us", *BEST_COLUMNS, *JOINT_COLUMNS)
_TEXT_COLUMNS = ("best_plan", "variant_id", "checked_m")
_NOTES = {
    "solved": "Solved here, for lack of a whole plan in the table: {}.",
    "repriced": (
        "Priced anew, because the table's time_us is not what this version and profile predict: {}. "
        "Their baselines and proofs are dropped; `tilesat batch` renews them."
    ),
}


@dataclass(frozen=True)
class ReportRows:
    table: Table
    # For each row, its plan if it has an answer.
    results: list[Result | None]
    # For each row, the target's few plan columns that a table shows.
    headline_fields: list[tuple[str, ...]]
    notes: list[str]


def report_rows(workload: Workload, settings: Settings, runner: Runner) -> ReportRows:
    batch = batch_to_judge(workload, settings, runner.listener)
    refusals = [_stored_refusal(request, settings) for request in batch.requests]
    open_queries = (
        request.query for request, refusal in zip(batch.requests, refusals, strict=True) if not refusal
    )
    queries = dict.fromkeys(filter(None, open_queries))
    searched = dict.fromkeys(query for query in queries if query.stated_plan is None)
    answers = _answers(queries, searched, runner)

    rows, results, events = [], [], Counter[str]()
    for request, refusal in zip(batch.requests, refusals, strict=True):
        cells, result = answers[request.query] if request.query and not refusal else (refusal, None)
        row, given_us = request.cells | cells | request.own, request.given.get("time_us")
        if not refusal and request.query in searched:
            events["solved"] += 1
        elif result and _is_same_time(given_us, result.time_us):
            row |= _searched_cells(request.given, result)
        elif result and not is_empty(given_us):
            events["repriced"] += 1
        rows.append(row | compared(request, row) if result else row)
        results.append(result)
    notes = [_NOTES[event].format(counted(count, "row")) for event, count in events.items()]
    if set(RANGE_COLUMNS) <= set(workload.columns):
        notes.append("This is a dispatch table: its totals add up every range of m, and are no model's time.")
    fields = [request.target.headline_fields if request.target else () for request in batch.requests]
    return ReportRows(Table(in_order(columns_in(rows), batch.targets), rows), results, fields, notes)


def _stored_refusal(request: Request, settings: Settings) -> Row:
    """The table's own reason for a row without an answer, unless flags have made it another problem."""
    given, query = request.given, request.query
    is_moved = any(given.get(name) != request.cells.get(name) for name in ("hw", "kernel"))
    is_changed = settings.shape or settings.options or settings.pins or (is_moved and query)
    if is_changed or given.get("status") not in UNANSWERED or is_empty(given.get("reason")):
        return {}
    pins = query.target.pin_cells(query.pins) if query else {}
    return {**pins, "status": given["status"], "reason": str(given["reason"])}


def _answers(
    queries: Collection[Query], searched: Collection[Query], runner: Runner
) -> dict[Query, tuple[Row, Result | None]]:
    check = Goal(judge=True, with_baseline=False)
    with garbage_collection_paused():
        outcomes = {check: {query: solve_query(query, check) for query in queries if query not in searched}}
    for judge in dict.fromkeys(bool(query.pins) for query in searched):
        alike = (query for query in searched if bool(query.pins) == judge)
        outcomes[Goal(judge)] = runner.solve(alike, Goal(judge))
    return {
        query: (outcome_rows(query, outcome, goal)[0], outcome.first)
        for goal, of_goal in outcomes.items()
        for query, outcome in of_goal.items()
    }


def _searched_cells(given: Cells, result: Result) -> Row:
    """What the search that made the table found. It holds while the plan's time does."""
    cells: Row = {
        name: given[name] if name in _TEXT_COLUMNS else _number(given[name])
        for name in _SEARCHED_COLUMNS
        if not is_empty(given.get(name))
    }
    if given.get("status") in _SEARCHED_STATUSES:
        cells["status"] = given["status"]
    if isinstance(baseline_us := cells.get("baseline_us"), float):
        cells["speedup"] = ratio(baseline_us / result.time_us)
    return cells


def _is_same_time(cell: object, time_us: float) -> bool:
    """Markdown rounds its times."""
    return _number(cell) in (time_us, float(time_text(time_us)))


def _number(cell: object) -> float | None:
    text = str(cell).strip()
    try:
        return parse_float(text.removesuffix("%"), "") / (100 if text.endswith("%") else 1)
    except InputError:
        return None

"""The rows of a report. A complete plan is checked and priced, and only a row without one is solved."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache

from tilesat.batches.batch import batch_to_judge
from tilesat.batches.capacity import mark_oversized_models
from tilesat.batches.failures import FailedPlans
from tilesat.batches.reading import Workload
from tilesat.batches.requests import Request
from tilesat.batches.rows import compared, outcome_rows, speedup_cells
from tilesat.batches.run import Runner
from tilesat.batches.settings import Settings
from tilesat.batches.solving import Goal, solve_query
from tilesat.costmodel.algebra import PS_PER_US
from tilesat.costmodel.cells import parse_float
from tilesat.costmodel.query import Query, Result
from tilesat.exports.selection import Choice, fastest_plans
from tilesat.hwprofiles.errors import InputError
from tilesat.reports.comparison import with_tables_as_cases
from tilesat.solver.engine.garbage import garbage_collection_paused
from tilesat.tables.alternatives import occurrences
from tilesat.tables.cells import DEFAULT_PLAN, counted, is_default, time_text
from tilesat.tables.columns import JOINT_COLUMNS, RANGE_COLUMNS, columns_in, in_order, plan_names
from tilesat.tables.queries import SIZES, Cells, Row, is_empty, plan_text, read_columns
from tilesat.tables.table import UNANSWERED, Table
from tilesat.tables.views import DISPATCH_TOTAL

# Only a search can give these. They are kept from the table while the plan's time is unchanged.
_SEARCHED_STATUSES = ("optimal", "feasible")
_SEARCHED_COLUMNS = ("gap", "baseline_us", "changes", *JOINT_COLUMNS)
_TEXT_COLUMNS = ("variant_id", "checked_m", "changes")
_NOTES = {
    "solved": "Solved here, for lack of a complete plan in the table: {}.",
    "repriced": (
        "Priced anew, because the table's time_us is not what this version and profile predict: {}. "
        "Their baselines and proofs are dropped; `tilesat batch` renews them."
    ),
    "now_answered": (
        "Checked again and answered, though the table gives no answer: {}. "
        "A table does not hold the --require that it was made with; give that again."
    ),
}


@dataclass(frozen=True)
class ReportRows:
    table: Table
    # For each row, its plan if it has an answer.
    results: list[Result | None]
    # For each row of an `evaluate --best` table, the best plan for its problem.
    optima: list[Result | None]
    # For a timed table: the rows that `export --fastest` takes.
    winners: list[Choice]
    notes: list[str]
    # The notes from reading the sources, which the command has already printed.
    source_notes: Sequence[str]
    failed: FailedPlans


def report_rows(workload: Workload, settings: Settings, runner: Runner) -> ReportRows:
    batch = batch_to_judge(with_tables_as_cases(workload), settings, runner.listener)
    queries = dict.fromkeys(
        each.query for each in batch.requests if each.query and not is_default(each.given)
    )
    searched = dict.fromkeys(query for query in queries if query.stated_plan is None)
    answers, optima = _answers(queries, searched, runner), _optima(batch.requests, runner)

    rows: list[Row] = []
    results: list[Result | None] = []
    events = Counter[str]()
    for request, best in zip(batch.requests, optima, strict=True):
        if request.query and is_default(request.given):
            rows.append(_default_row(request))
            results.append(None)
            continue
        cells, result = answers[request.query] if request.query else ({}, None)
        row, given = request.cells | cells | request.own, request.given
        if not result:
            row |= _stored_refusal(given, row)
        elif given.get("status") in UNANSWERED:
            events["now_answered"] += 1
        elif request.query in searched:
            events["solved"] += 1
        elif _is_same_time(given.get("time_us"), result.time_us):
            row |= _searched_cells(given, result)
        elif not is_empty(given.get("time_us")):
            events["repriced"] += 1
        if best:
            row |= {"best_us": best.time_us, "best_plan": plan_text(best.plan_cells)}
            # Only the table knows which of the row's fields were the user's own.
            is_current = row["best_plan"] == given.get("best_plan") and (
                not result or _is_same_time(given.get("time_us"), result.time_us)
            )
            row["changes"] = given.get("changes") if is_current else None
        rows.append(row | compared(request, row) if request.query else row)
        results.append(result)
    mark_oversized_models(rows, [each.query for each in batch.requests])
    notes = [_NOTES[event].format(counted(count, "row")) for event, count in events.items()]
    if set(RANGE_COLUMNS) <= set(workload.columns):
        notes.append(DISPATCH_TOTAL)
    table = Table(in_order(columns_in(rows), batch.targets), rows)
    choices = fastest_plans(batch.requests).choices if _has_rival_timings(workload, rows) else []
    winners = [each for each in choices if each.measured_us]
    return ReportRows(table, results, optima, winners, notes, workload.notes, batch.failed)


def _has_rival_timings(workload: Workload, rows: Sequence[Row]) -> bool:
    """The timing script wrote the table, or several plans of a matmul were timed by hand."""
    if "timing_status" in workload.columns:
        return True
    timed = [row for row in rows if row.get("measured_us") and "m_to" not in row]
    return any(len(places) > 1 for places in occurrences(timed))


def _default_row(request: Request) -> Row:
    """The row of a timed default. It has no plan, even if `evaluate` has filled one in."""
    fields = plan_names(request.target) if request.target else ()
    cells = {name: cell for name, cell in (request.cells | request.own).items() if name not in fields}
    return cells | {"status": DEFAULT_PLAN, "reason": "What runs without tilesat, timed for comparison."}


def _stored_refusal(given: Cells, row: Cells) -> Row:
    """For a row that still has no answer: the stored status and reason, if they say more than new ones."""
    if given.get("status") == "infeasible" and row["status"] == "illegal":
        # Its plan cells are the pins of a search, not a plan.
        return {"status": "infeasible"}
    # A line that could not be read is stored without its sizes, so only its reason tells the cause.
    is_unread = all(is_empty(row.get(name)) for name in SIZES)
    if is_unread and given.get("status") in UNANSWERED and not is_empty(given.get("reason")):
        return {"status": given["status"], "reason": str(given["reason"])}
    return {}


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


def _optima(requests: list[Request], runner: Runner) -> list[Result | None]:
    """Each row's stored best plan. One that no longer holds, as after an edit, is searched for again."""
    optima: list[Result | None] = [None] * len(requests)
    stale: dict[int, Query] = {}
    for place, request in enumerate(requests):
        if (
            request.query
            and {"best_us", "best_plan"} <= request.given.keys()
            and not is_default(request.given)
        ):
            free = Query(request.query.problem, requirements=request.query.requirements)
            optima[place] = _stored_best(free, request.given)
            if optima[place] is None:
                stale[place] = free
    if stale:
        outcomes = runner.solve(stale.values(), Goal(with_baseline=False))
        for place, query in stale.items():
            optima[place] = outcomes[query].first
    return optima


def _searched_cells(given: Cells, result: Result) -> Row:
    """The stored cells that only a search can give. Use them only if the plan's time is unchanged."""
    cells: Row = {
        name: given[name] if name in _TEXT_COLUMNS else _stored_number(given[name])
        for name in _SEARCHED_COLUMNS
        if not is_empty(given.get(name))
    }
    if given.get("status") in _SEARCHED_STATUSES:
        cells["status"] = given["status"]
    if isinstance(baseline_us := cells.get("baseline_us"), float):
        cells |= speedup_cells(result, round(baseline_us * PS_PER_US))
    return cells


def _stored_number(cell: object) -> float | None:
    text = str(cell).strip()
    try:
        return parse_float(text.removesuffix("%"), "") / (100 if text.endswith("%") else 1)
    except InputError:
        return None


def _is_same_time(cell: object, time_us: float) -> bool:
    """Markdown rounds its times."""
    return _stored_number(cell) in (time_us, float(time_text(time_us)))


def _stored_best(query: Query, given: Cells) -> Result | None:
    """The row's `best_plan`, if it is legal for the query and takes the row's `best_us`."""
    best = _priced(query, str(given["best_plan"]))
    return best if best and _is_same_time(given["best_us"], best.time_us) else None


# The rows of a sweep over plans share their best.
@lru_cache(maxsize=1024)
def _priced(query: Query, plan_text: str) -> Result | None:
    cells = dict(word.partition("=")[::2] for word in plan_text.split())
    try:
        pinned = query.pinning(read_columns(cells, query.target.plan_columns))
    except InputError:
        return None
    if pinned.stated_plan is None:
        return None
    return solve_query(pinned, Goal(judge=True, with_baseline=False)).first

"""The rows of a report. A whole plan is checked and priced; only a row that lacks one is solved."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from tilesat.batches.answering import Goal, Job, cost_cells, ratio
from tilesat.batches.placing import Case
from tilesat.batches.reading import Workload
from tilesat.batches.runner import Runner
from tilesat.batches.settings import Settings
from tilesat.batches.tables import Sheet, compared, evaluate_sheet
from tilesat.costmodel.cells import parse_float
from tilesat.costmodel.column import Cell
from tilesat.hwprofiles.errors import InputError
from tilesat.reports.drawing.priced import Priced
from tilesat.solver.engine.garbage import garbage_collection_paused
from tilesat.tables.columns import BEST_COLUMNS, JOINT_COLUMNS, RANGE_COLUMNS, in_order
from tilesat.tables.numbers import counted, time_text
from tilesat.tables.table import UNANSWERED, Table
from tilesat.tables.task import Cells, Row, Task, is_empty

# Leads from a placed row back to the row as it was given.
_GIVEN = "\0given"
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
    # For each row, its plan if it has an answer. Rows of one case share the object.
    plans: list[Priced | None]
    # For each row, the target's few plan columns that a table shows.
    headline_fields: list[tuple[str, ...]]
    notes: list[str]


@dataclass(frozen=True)
class _Answer:
    cells: Row
    priced: Priced | None = None
    was_solved: bool = False


def report_rows(workload: Workload, settings: Settings, runner: Runner) -> ReportRows:
    numbered = [{**row, _GIVEN: number} for number, row in enumerate(workload.rows)]
    sheet = evaluate_sheet(Workload(numbered, (*workload.columns, _GIVEN)), settings, runner.listener)
    givens = [workload.rows[int(str(own.pop(_GIVEN)))] for own, _ in sheet.entries]
    refusals = [
        _refusal(given, case, settings) for given, (_, case) in zip(givens, sheet.entries, strict=True)
    ]
    open_cases = (case for (_, case), refusal in zip(sheet.entries, refusals, strict=True) if not refusal)
    answers = _answers(dict.fromkeys(open_cases), runner)

    rows, plans, events = [], [], Counter[str]()
    for (own, case), given, refusal in zip(sheet.entries, givens, refusals, strict=True):
        answer = _Answer(_pin_cells(case) | refusal) if refusal else answers[case]
        row = case.cells | answer.cells | own
        if answer.was_solved:
            events["solved"] += 1
        elif answer.priced and _is_same_time(given.get("time_us"), row["time_us"]):
            row |= _searched_cells(given, answer.priced)
        elif answer.priced and not is_empty(given.get("time_us")):
            events["repriced"] += 1
        if answer.priced:
            row |= compared(own, answer.priced.task, row)
        rows.append(row)
        plans.append(answer.priced)
    notes = [_NOTES[event].format(counted(count, "row")) for event, count in events.items()]
    if set(RANGE_COLUMNS) <= set(workload.columns):
        notes.append("This is a dispatch table: its totals add up every range of m, and are no model's time.")
    fields = [case.target.headline_fields if case.target else () for _, case in sheet.entries]
    return ReportRows(_table(rows, sheet), plans, fields, notes)


def _table(rows: list[Row], sheet: Sheet) -> Table:
    layouts = dict.fromkeys(map(tuple, rows))
    return Table(in_order(dict.fromkeys(name for layout in layouts for name in layout), sheet.targets), rows)


def _pin_cells(case: Case) -> Row:
    return case.task.target.pin_cells(case.task.pins) if case.task else {}


def _refusal(given: Cells, case: Case, settings: Settings) -> Row:
    """The table's own reason for a row without an answer, unless flags have made it another problem."""
    is_moved = any(given.get(name) != case.cells.get(name) for name in ("hw", "kernel"))
    is_changed = settings.shape or settings.options or settings.pins or (is_moved and case.task)
    if is_changed or given.get("status") not in UNANSWERED or is_empty(given.get("reason")):
        return {}
    return {"status": given["status"], "reason": str(given["reason"])}


def _answers(cases: Collection[Case], runner: Runner) -> dict[Case, _Answer]:
    with garbage_collection_paused():
        answers = {case: answer for case in cases if (answer := _unsolved_answer(case.task))}
    tasks = {case: case.task for case in cases if case.task and case not in answers}
    jobs = {case: Job.of(task, Goal(judge=bool(task.pins))) for case, task in tasks.items()}
    solved = runner.answers(jobs.values())
    for case, task in tasks.items():
        cells = solved[jobs[case]].rows[0]
        answers[case] = _Answer(cells, Priced.of_row(task, cells) if cells.get("time_us") else None, True)
    return answers


def _unsolved_answer(task: Task | None) -> _Answer | None:
    """None where the answer takes a search."""
    if task is None:
        return _Answer({})
    if (plan := task.stated_plan) is None:
        return None
    if breaches := task.target.breaches(task.problem, plan):
        return _Answer({**task.target.plan_cells(plan), "status": "illegal", "reason": "; ".join(breaches)})
    priced = Priced.of(task, plan)
    return _Answer({"status": "legal", **cost_cells(task.problem, plan, priced.cost)}, priced)


def _searched_cells(given: Cells, priced: Priced) -> Row:
    """What the search that made the table found. It holds while the plan's time does."""
    cells: Row = {
        name: given[name] if name in _TEXT_COLUMNS else _number(given[name])
        for name in _SEARCHED_COLUMNS
        if not is_empty(given.get(name))
    }
    if given.get("status") in _SEARCHED_STATUSES:
        cells["status"] = given["status"]
    if isinstance(baseline_us := cells.get("baseline_us"), float):
        cells["speedup"] = ratio(baseline_us / priced.time_us)
    return cells


def _is_same_time(cell: object, time_us: Cell) -> bool:
    """Markdown rounds its times."""
    given_us = _number(cell)
    return isinstance(time_us, float) and given_us in (time_us, float(time_text(time_us)))


def _number(cell: object) -> float | None:
    text = str(cell).strip()
    try:
        return parse_float(text.removesuffix("%"), "") / (100 if text.endswith("%") else 1)
    except InputError:
        return None

"""The tables of `shapes`, `batch` and `evaluate`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from tilesat.batches.answering import Goal, Job, fault_cells, ratio
from tilesat.batches.cautions import flag_cautions, ignored_plans, lost_times, repeated_ranks
from tilesat.batches.placing import Case, Placer, case_columns, tidied
from tilesat.batches.reading import Workload
from tilesat.batches.runner import Listener, Runner
from tilesat.batches.settings import Settings
from tilesat.costmodel.target import Target
from tilesat.hwprofiles.errors import InputError
from tilesat.inputs import ROW_FAULT
from tilesat.tables.columns import (
    ANSWER_COLUMNS,
    BEST_COLUMNS,
    CHIP_COLUMNS,
    COMPUTED_COLUMNS,
    RANGE_COLUMNS,
    SHAPE_COLUMNS,
    cost_names,
    in_order,
    targets,
)
from tilesat.tables.numbers import counted
from tilesat.tables.table import Table
from tilesat.tables.task import (
    MATMUL_PARSERS,
    UNKNOWN_PLAN,
    Cells,
    Row,
    Task,
    is_empty,
    matmul_cells,
    read_count,
    read_matmul,
    read_time_us,
)
from tilesat.version import __version__

# For any other type, the usual result depends on the target.
_OWN_OUTPUT_TYPES = ("fp16", "bf16", "fp32")
# Carried cells that are read, so that they are numbers in JSON too. A user's own `rank` may be anything.
_CARRIED_NUMBERS = frozenset({"measured_us", "previous_us", "weight_copies", *RANGE_COLUMNS})
_NUMBERS_OF_A_RESULT = _CARRIED_NUMBERS | {"rank"}
_read_count = lru_cache(maxsize=4096, typed=True)(read_count)


@dataclass(frozen=True)
class Sheet:
    """Rows that have been read and placed, and only lack their answers."""

    # For each row of the result, the cells that are its own (name, count, unknown columns) and its case.
    entries: list[tuple[Row, Case]]
    targets: list[Target]
    own_columns: list[str]

    def table(self, answers: Mapping[Case, Sequence[Row]], more_columns: Iterable[str] = ()) -> Table:
        """`answers` has, for each case with a task, the cells of one output row or of several."""
        shared = {
            case: [{**case.cells, **cells, "version": __version__} for cells in answers.get(case, [{}])]
            for case in dict.fromkeys(case for _, case in self.entries)
        }
        rows = [cells | own for own, case in self.entries for cells in shared[case]]
        carried = (name for case in shared for name in case.cells)
        names = (*SHAPE_COLUMNS, *CHIP_COLUMNS, *ANSWER_COLUMNS, *more_columns, *self.own_columns, *carried)
        return Table(in_order(dict.fromkeys(names), self.targets), rows)

    def answers(self, goal: Goal, runner: Runner) -> dict[Case, list[Row]]:
        cases = dict.fromkeys(case for _, case in self.entries)
        jobs = {case: Job.of(case.task, goal) for case in cases if case.task}
        answers = runner.answers(jobs.values())
        return {case: answers[job].rows for case, job in jobs.items()}


def shapes_table(workload: Workload, settings: Settings) -> Table:
    settings.check_against(targets())
    keyed = case_columns(workload.columns)
    own_columns = _own_columns(workload, settings, ())
    shapes: dict[tuple[Any, ...], Row] = {}
    rows = []
    for given in workload.rows:
        key = tuple(map(given.get, keyed))
        if key not in shapes:
            shapes[key] = _shape_cells(dict(zip(keyed, key, strict=True)), settings)
        own, fault = _own_cells(given, own_columns, settings)
        rows.append({**fault, **shapes[key], **own})
    names = [name for cells in shapes.values() for name in cells]
    faults = ("status", "reason") if any("status" in row for row in rows) else ()
    return Table(in_order(dict.fromkeys((*SHAPE_COLUMNS, *faults, *names, *own_columns)), ()), rows)


def batch_sheet(workload: Workload, settings: Settings, listener: Listener, *, ranked: bool = False) -> Sheet:
    """The rows without their old plans, and so without the timings and ranges of those plans."""
    is_our_ranking = ranked or "version" in workload.columns
    dropped = [*RANGE_COLUMNS, *(["rank"] if is_our_ranking else [])]
    sheet = _sheet(workload, settings, listener, dropped, keep_plans=False)
    if "measured_us" in sheet.own_columns:
        sheet.own_columns[sheet.own_columns.index("measured_us")] = "previous_us"
    if "previous_us" in sheet.own_columns:
        for own, _ in sheet.entries:
            measured = own.pop("measured_us", None)
            own["previous_us"] = own.get("previous_us") if measured is None else measured
    return sheet


def batch_table(workload: Workload, settings: Settings, goal: Goal, runner: Runner) -> Table:
    sheet = batch_sheet(workload, settings, runner.listener, ranked=bool(goal.top))
    return sheet.table(sheet.answers(goal, runner), ["rank"] if goal.top else [])


def evaluate_sheet(workload: Workload, settings: Settings, listener: Listener) -> Sheet:
    """The rows with their plan columns as pins."""
    sheet = _sheet(workload, settings, listener, (), keep_plans=True)
    _retire_timings(sheet, listener)
    for position, (own, case) in enumerate(sheet.entries):
        try:
            if own.get("measured_us") is not None:
                own["measured_us"] = read_time_us(own["measured_us"], "measured_us")
        except InputError as error:
            sheet.entries[position] = (own, _spoiled(case, fault_cells(error)))
    return sheet


def evaluate_table(workload: Workload, settings: Settings, runner: Runner, *, best: bool = False) -> Table:
    sheet = evaluate_sheet(workload, settings, runner.listener)
    answers = sheet.answers(Goal(judge=True, with_best=best), runner)
    if best or "measured_us" in sheet.own_columns:
        for own, case in sheet.entries:
            if case.task:
                own |= compared(own, case.task, answers[case][0])
    unknown_plans = ["measured_plan"] if any("measured_plan" in own for own, _ in sheet.entries) else []
    return sheet.table(answers, ["error", *unknown_plans, *(BEST_COLUMNS if best else ())])


def compared(own: Cells, task: Task, answer: Cells) -> Row:
    """How the plan's predicted time stands to its measured time, and to the best plan's."""
    cells: Row = {}
    time_us, measured_us = answer.get("time_us"), own.get("measured_us")
    if measured_us and not task.states_blocks:
        # Marked, or the next command would take the blocks filled in here for those that were timed.
        cells["measured_plan"], time_us = UNKNOWN_PLAN, measured_us
    elif measured_us and time_us:
        cells["error"] = ratio(time_us / measured_us - 1)
    if time_us and answer.get("best_us"):
        cells["saving_us"] = round(own["count"] * max(0.0, time_us - answer["best_us"]), 6)
    return cells


def _sheet(
    workload: Workload, settings: Settings, listener: Listener, dropped: Sequence[str], *, keep_plans: bool
) -> Sheet:
    if workload.rows and not settings.profiles and all(is_empty(row.get("hw")) for row in workload.rows):
        raise InputError("no chip is named: give --hw, or fill an hw column (`tilesat hw` lists the chips)")
    placer = Placer(settings, keep_plans=keep_plans)
    own_columns = _own_columns(workload, settings, dropped)
    entries = []
    for given, case in placer.place(workload.rows, workload.columns):
        own, fault = _own_cells(given, own_columns, settings)
        entries.append((own, _spoiled(case, fault) if fault else case))
    notes = [*flag_cautions(workload, settings, placer.chips.values()), *lost_times(workload)]
    notes += ignored_plans(case for _, case in entries) if keep_plans else repeated_ranks(workload)
    for note in notes:
        listener.note(note)
    return Sheet(entries, list(placer.targets.values()), own_columns)


def _retire_timings(sheet: Sheet, listener: Listener) -> None:
    """As in `batch`, a time that was measured for another matmul or plan becomes `previous_us`."""
    retired = [own for own, case in sheet.entries if case.is_altered and not is_empty(own.get("measured_us"))]
    for own in retired:
        own["previous_us"], own["measured_us"] = own["measured_us"], None
    if retired:
        if "previous_us" not in sheet.own_columns:
            sheet.own_columns.append("previous_us")
        listener.note(
            f"Flags change the size or plan of {counted(len(retired), 'timed row')}: "
            "measured_us becomes previous_us there, and there is no error."
        )


def _own_columns(workload: Workload, settings: Settings, dropped: Sequence[str]) -> list[str]:
    not_own = {*case_columns(workload.columns), *MATMUL_PARSERS, *COMPUTED_COLUMNS, *dropped}
    return [name for name in dict.fromkeys((*workload.columns, *settings.shape)) if name not in not_own]


def _own_cells(given: Cells, own_columns: Sequence[str], settings: Settings) -> tuple[Row, Row]:
    """The cells that are no part of the problem; and a status and a reason, if they are malformed."""
    flags = settings.shape
    own = {name: flags[name] if name in flags else given.get(name) for name in own_columns}
    for name in own.keys() & (_NUMBERS_OF_A_RESULT if "version" in given else _CARRIED_NUMBERS):
        own[name] = _number_or_text(own[name])
    try:
        own["count"] = _read_count(own.get("count"), "count") or 1
        own["tokens"] = _read_count(own.get("tokens"), "tokens")
    except InputError as error:
        return own, fault_cells(error)
    return own, {}


def _spoiled(case: Case, fault: Row) -> Case:
    return Case(case.cells | fault, case.target) if case.task else case


def _shape_cells(given: Row, settings: Settings) -> Row:
    cells = {name: cell for name, cell in given.items() if name not in cost_names() and not is_empty(cell)}
    cells = settings.with_shape_flags(cells) | dict(settings.options)
    try:
        if ROW_FAULT in cells:
            raise InputError(cells[ROW_FAULT])
        matmul = read_matmul(cells)
    except InputError as error:
        return tidied(cells) | fault_cells(error)
    has_own_output = matmul.dtype in _OWN_OUTPUT_TYPES
    types = {
        "b_dtype": matmul.b_dtype or matmul.dtype,
        "out_dtype": matmul.out_dtype or (matmul.dtype if has_own_output else None),
    }
    return {**cells, **matmul_cells(matmul), **types}


def _number_or_text(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    try:
        return int(cell) if cell.isdecimal() else read_time_us(cell, "")
    except ValueError:
        return cell

"""A dispatch table: a row for each range of m of each weight."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from tilesat.batches.answering import (
    Answer,
    Goal,
    Job,
    failure_cells,
    fault_cells,
    priced_cells,
    refusal_cells,
)
from tilesat.batches.placing import Case
from tilesat.batches.runner import Runner
from tilesat.batches.tables import Sheet
from tilesat.costmodel.problem import UnsupportedError
from tilesat.costmodel.query import Query
from tilesat.hwprofiles.errors import InputError
from tilesat.joint_plans.answers import (
    Outcome,
    found_of,
    loss,
    number_variants,
    proof_cells,
)
from tilesat.joint_plans.request import DispatchRequest
from tilesat.solver.engine.errors import SearchError
from tilesat.solver.joint.choose import dispatch_spans
from tilesat.solver.joint.plans import Span
from tilesat.tables.task import Row, Task, at_m

DISPATCH_COLUMNS = ("m_from", "m_to", "variant_id", "joint_loss", "checked_m")
# They describe one m of the source.
_DROPPED = ("tokens", "previous_us", *DISPATCH_COLUMNS)
_SHORTEST_SERIES = 4
_NO_VARIANTS = "--dispatch needs a kernel with variants, and one binary runs all plans of {}; see --kernel"


def dispatch_table(sheet: Sheet, request: DispatchRequest, runner: Runner) -> Outcome:
    if sheet.targets and not any(target.variant_fields for target in sheet.targets):
        raise InputError(_NO_VARIANTS.format(sheet.targets[0].kernels[0]))
    entries = list(_weights(sheet, request))
    tasks = {Job.of(case.task, Goal()): case.task for _, case in entries if case.task}
    grids = {key: {m: Job.of(at_m(task, m), Goal()) for m in request.grid} for key, task in tasks.items()}
    solved = runner.answers(job for grid in grids.values() for job in grid.values())
    rows = {
        key: _rows(tasks[key], request, {m: solved[job] for m, job in grids[key].items()})
        for key in runner.listener.track(tasks, len(tasks))
    }
    answers = {case: rows[Job.of(case.task, Goal())] for _, case in entries if case.task}
    own_columns = [name for name in sheet.own_columns if name not in _DROPPED]
    table = Sheet(entries, sheet.targets, own_columns).table(answers, DISPATCH_COLUMNS)
    number_variants(table.rows, (case.task for _, case in entries for _ in answers.get(case, [{}])))
    return Outcome(table, remarks=[_promise(request)])


def series_text(values: Sequence[int]) -> str:
    """Rising numbers, joined by ";". Evenly spaced ones are FIRST-LAST/STEP; a step of 1 is left out."""
    parts, position = [], 0
    # For each value, how many of the next are reached by equal steps.
    steps = [len(list(run)) for _, run in groupby(after - before for before, after in pairwise(values))]
    ahead = [count for length in steps for count in range(length, 0, -1)] + [0]
    while position < len(values):
        first, count = values[position], ahead[position] + 1
        if count < _SHORTEST_SERIES:
            parts.append(str(first))
            position += 1
            continue
        step = values[position + 1] - first
        parts.append(f"{first}-{values[position + count - 1]}{'' if step == 1 else f'/{step}'}")
        position += count
    return ";".join(parts)


def _weights(sheet: Sheet, request: DispatchRequest) -> Iterator[tuple[Row, Case]]:
    """Rows that differ only in m are one weight. A row that has no problem stays as it is."""
    seen = set()
    for given, case in sheet.entries:
        own = {name: cell for name, cell in given.items() if name not in _DROPPED}
        try:
            if case.task and not case.task.target.variant_fields:
                raise UnsupportedError(_NO_VARIANTS.format(case.task.problem.kernel))
            task = case.task and at_m(case.task, request.last_m)
        except InputError as error:
            yield own, Case(case.cells | fault_cells(error), case.target)
            continue
        if task is None:
            yield own, case
        elif (key := (own.get("name"), task.problem)) not in seen:
            seen.add(key)
            yield own, replace(case, cells=case.cells | {"m": request.last_m}, task=task)


def _rows(task: Task, request: DispatchRequest, answers: Mapping[int, Answer]) -> list[Row]:
    whole_range: Row = {"m_from": request.first_m, "m_to": request.last_m}
    for m, answer in answers.items():
        if answer.rows[0].get("time_us") is None:
            return [{**answer.rows[0], **whole_range, "reason": f"at m={m}, {answer.rows[0]['reason']}"}]
    optima = {m: found_of(at_m(task, m), answer.rows[0]) for m, answer in answers.items()}
    try:
        table = dispatch_spans(Query(task.problem, task.pins), request.first_m, optima, request.max_loss)
    except SearchError as error:
        return [failure_cells(task, str(error)) | whole_range]
    if not table.spans:
        return [refusal_cells(task, table.reason) | whole_range]
    proof = proof_cells(len(table.spans), table.least_spans)
    return [proof | _span_cells(task, span) for span in table.spans]


def _span_cells(task: Task, span: Span) -> Row:
    return {
        "m": span.last_m,
        "m_from": span.first_m,
        "m_to": span.last_m,
        "joint_loss": loss(1 + span.loss, 1),
        "checked_m": series_text(span.checked),
        **priced_cells(at_m(task, span.last_m).problem, span.found.plan),
    }


def _promise(request: DispatchRequest) -> str:
    kept = f"Each variant is within {request.max_loss * 100:g}% of the best plan"
    if len(request.grid) == request.last_m - request.first_m + 1:
        return f"{kept} at every m of its range."
    return (
        f"{kept} at the values in checked_m (FIRST-LAST/STEP is a series). Any other m goes with the next "
        "checked one above it: the variant is legal there, but may lose more. --step 1 checks every m."
    )

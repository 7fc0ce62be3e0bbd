"""Explains one answer in a screen: the plan, where its time goes, and what would change it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeAlias

from tilesat.batches.answering import Goal, baseline_of, best_under, plan_text
from tilesat.costmodel.algebra import PS_PER_US, round_up
from tilesat.costmodel.cost import Cost
from tilesat.costmodel.problem import AnyProblem, Pins
from tilesat.costmodel.query import Query, Result
from tilesat.costmodel.target import WhatIf
from tilesat.hwprofiles.errors import InputError
from tilesat.solver.engine.errors import SearchError
from tilesat.tables.numbers import counted, percent_text, time_text
from tilesat.tables.sections import Section
from tilesat.tables.table import UNANSWERED, Table
from tilesat.tables.task import SIZES, Cells, Task, read_columns, shape_text
from tilesat.tables.views import LEAST_GAIN, NEAR_ROOFLINE, plain_view

Line: TypeAlias = tuple[str, str]

# A size is padded to the coarsest of these that adds no more than an eighth.
_PADDING_GRAINS = (256, 128, 64, 32, 16)
_MOST_PADDING = 1.125
_MOSTLY_TRAFFIC = 0.5


def explanation(table: Table, task: Task | None, goal: Goal) -> list[Section]:
    """For the table of one `solve`. It solves a few neighbouring problems as well."""
    row = table.rows[0]
    title = f"{shape_text(row)} on {row['hw']} ({row['kernel']})"
    if task is None or row["status"] in UNANSWERED:
        lines = [("Status", str(row["status"])), ("Reason", str(row["reason"]))]
        if task and row["status"] == "infeasible":
            lines += _free_optimum(task, None)
        return [Section(title, rows=lines, wrapped=True)]
    sections = [Section(title, rows=list(_lines(row, task, goal)), wrapped=True)]
    if goal.top:
        columns = ["rank", "time_us", "cores_used", "limited_by", *task.target.families[0].distinct_fields]
        sections += plain_view(table, columns, title=_ranking_title(len(table.rows), goal))
    return sections


def _lines(row: Cells, task: Task, goal: Goal) -> Iterator[Line]:
    target, problem = task.target, task.problem
    plan = target.stated_plan(read_columns(row, target.plan_columns))
    cost = target.cost(problem, plan)
    yield "Status", _status(row, task, goal)
    yield "Time", f"{_time(cost.time_ps)} predicted, on {counted(row['cores_used'], 'core')}; {_use(cost)}"
    yield "Plan", plan_text(target.plan_cells(plan))
    yield "Options", plan_text(target.option_cells(problem))
    yield from ((label[:1].upper() + label[1:], text) for label, text in cost.notes)
    yield "Buffers", ", ".join(f"{b.name} {b.used_bytes} of {b.available_bytes} B" for b in cost.buffers)
    yield "Busy", ", ".join(f"{name} {_time(ps)}" for name, ps in cost.busy_ps.items()) + " (most overlap)"
    yield "Roofline", _roofline(cost)
    yield "Baseline", _baseline(task, cost.time_ps)
    best = (_best_or_none(problem, task.pins) if goal.within is not None else None) or Result(
        Query(problem), plan, cost.time_ps, 0
    )
    if goal.within is not None:
        cores = counted(target.cores(problem, best.plan), "core")
        yield (
            "Fastest",
            f"{_time(best.time_ps)} on {cores}; this plan is {_slower(cost.time_ps, best.time_ps)}",
        )
    yield from _free_optimum(task, best.time_ps)
    yield from _what_ifs(task, best)
    if cost.evidence:
        yield "Evidence", cost.evidence


def _status(row: Cells, task: Task, goal: Goal) -> str:
    plans = "plan that meets the pins" if task.pins else "plan"
    if row["status"] == "feasible":
        gap = percent_text(row["gap"])
        return f"feasible: the search reached its limit; no {plans} is more than {gap} faster"
    if goal.within is not None:
        return (
            f"optimal: in the model, no {plans} on fewer cores is within {goal.within * 100:g}% of the best"
        )
    return f"optimal: in the model, no {plans} is faster"


def _use(cost: Cost) -> str:
    return f"{percent_text(cost.utilization)} of the chip's peak; limited by {cost.limited_by}"


def _roofline(cost: Cost) -> str:
    roofline = cost.roofline
    floors = (
        f"{_time(roofline.compute_ps)} for the arithmetic and {_time(roofline.memory_ps)} "
        f"to move {roofline.memory_bytes} B, at peak rates."
    )
    share = min(1.0, roofline.lower_bound_ps / cost.time_ps)
    rest = percent_text(1 - share)
    if roofline.compute_ps >= roofline.memory_ps:
        return (
            f"{floors} The plan is within {rest} of the compute roofline."
            if share >= NEAR_ROOFLINE
            else floors
        )
    remedy = "A narrower type, or more rows for each pass over B, would help."
    if share >= NEAR_ROOFLINE:
        return (
            f"{floors} No tiling can help further: the plan is within {rest} of the memory roofline. {remedy}"
        )
    if share >= _MOSTLY_TRAFFIC:
        return (
            f"{floors} Memory-bound: no tiling can help with that {percent_text(share)} of the time. {remedy}"
        )
    return floors


def _baseline(task: Task, time_ps: int) -> str:
    baseline = baseline_of(task.problem)
    if baseline is None:
        return "the usual rule gives no legal plan here"
    speedup = baseline.time_ps / time_ps
    return f"{_time(baseline.time_ps)} ({_headline(task, baseline)}); speedup {speedup:.2f}x"


def _free_optimum(task: Task, time_ps: int | None) -> Iterator[Line]:
    if not task.pins:
        return
    yield "Pins", plan_text(task.target.pin_cells(task.pins))
    if free := _best_or_none(task.problem, {}):
        text = f"the best plan takes {_time(free.time_ps)} ({_headline(task, free)})"
        if time_ps is not None and time_ps > free.time_ps:
            text += f": the pins cost {_time(time_ps - free.time_ps)}, {_slower(time_ps, free.time_ps)}"
        elif time_ps is not None:
            text += ": the pins cost nothing"
        yield "Unpinned", text


def _what_ifs(task: Task, best: Result) -> Iterator[Line]:
    own = task.target.what_ifs(task.problem, best.plan)
    paddings = [
        item for item in _paddings(task.problem) if all(item.problem != other.problem for other in own)
    ]
    for what_if in [*own, *paddings]:
        found = _best_or_none(what_if.problem, {**task.pins, **what_if.pins})
        if found is None:
            continue
        gain = 1 - found.time_ps / best.time_ps
        if gain >= LEAST_GAIN or what_if.always_told:
            outcome = f"{percent_text(gain)} less" if gain > 0 else "no gain"
            yield "What if", f"{what_if.label} would take {_time(found.time_ps)} ({outcome})"


def _paddings(problem: AnyProblem) -> Iterator[WhatIf]:
    for name in SIZES:
        size = getattr(problem.matmul, name)
        candidates = (round_up(size, grain) for grain in _PADDING_GRAINS)
        padded: Any = next((item for item in candidates if item <= size * _MOST_PADDING), size)
        if padded == size:
            continue
        try:
            matmul = replace(problem.matmul, **{name: padded})
        except InputError:
            continue
        yield WhatIf(f"padding {name} to {padded}", replace(problem, matmul=matmul))


def _best_or_none(problem: AnyProblem, pins: Pins) -> Result | None:
    """A side question that cannot be answered is left out."""
    try:
        return best_under(problem, pins)
    except (InputError, SearchError):
        return None


def _ranking_title(count: int, goal: Goal) -> str:
    order = (
        "Best plans that differ" if goal.within is None else "Plans in range that differ, fewest cores first"
    )
    return order if count == goal.top else f"{order} (there are no more than these)"


def _headline(task: Task, found: Result) -> str:
    cells = task.target.plan_cells(found.plan)
    return plan_text({name: cells[name] for name in task.target.headline_fields})


def _time(time_ps: int) -> str:
    return f"{time_text(time_ps / PS_PER_US)} us"


def _slower(time_ps: int, than_ps: int) -> str:
    return f"{percent_text(time_ps / than_ps - 1)} slower" if time_ps > than_ps else "as fast"

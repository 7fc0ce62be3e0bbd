"""Explains one answer in a screen: the plan, where its time goes, and what would change it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from tilesat.batches.solving import Goal, baseline_of, best_of
from tilesat.costmodel.algebra import PS_PER_US, round_up
from tilesat.costmodel.cost import Cost
from tilesat.costmodel.evidence import evidence_of
from tilesat.costmodel.problem import AnyProblem
from tilesat.costmodel.query import Query, Result
from tilesat.costmodel.target import WhatIf
from tilesat.hwprofiles.errors import InputError
from tilesat.solver.engine.errors import SearchError
from tilesat.tables.cells import counted, error_remark, percent_text, time_text
from tilesat.tables.gains import LEAST_GAIN
from tilesat.tables.grids import interval_columns
from tilesat.tables.queries import SIZES, headline_text, matmul_text, plan_text
from tilesat.tables.sections import Section
from tilesat.tables.table import Table
from tilesat.tables.views import NEAR_ROOFLINE, plain_view

Line: TypeAlias = tuple[str, str]

# A size is padded to a multiple of the largest of these that adds no more than an eighth.
_PADDING_MULTIPLES = (256, 128, 64, 32, 16)
_MOST_PADDING = 1.125
_MOSTLY_TRAFFIC = 0.5


def explanation(table: Table, query: Query | None, results: Sequence[Result], goal: Goal) -> list[Section]:
    """The text of one `solve`. It also solves a few neighbouring problems, for the "What if" lines."""
    row = table.rows[0]
    if not results:
        lines = [("Status", str(row["status"])), ("Reason", str(row["reason"]))]
        if query and row["status"] == "infeasible":
            lines += _free_optimum(query, None)
        return [Section(matmul_text(row), rows=lines, wrapped=True)]
    sections = [Section(matmul_text(row), rows=list(_lines(results[0], goal)), wrapped=True)]
    if goal.top:
        fields = dict.fromkeys(name for result in results for name in result.family.distinct_fields)
        columns = ["rank", "time_us", *interval_columns(table.rows), "cores_used", "limited_by", *fields]
        sections += plain_view(table, columns, title=_ranking_title(len(results), goal))
    return sections


def _lines(result: Result, goal: Goal) -> Iterator[Line]:
    query, cost = result.query, result.cost
    yield "Status", _status(result, goal)
    yield "Time", f"{_time(cost.time_ps)} predicted, on {counted(result.cores, 'core')}; {_use(cost)}"
    yield "Interval", _interval(result)
    yield "Plan", plan_text(result.plan_cells)
    yield "Options", plan_text(result.option_cells)
    yield from ((label[:1].upper() + label[1:], text) for label, text in cost.notes)
    yield "Buffers", ", ".join(f"{b.name} {b.used_bytes} of {b.available_bytes} B" for b in cost.buffers)
    yield "Busy", ", ".join(f"{name} {_time(ps)}" for name, ps in cost.busy_ps.items()) + " (most overlap)"
    yield "Roofline", _roofline(cost, is_best=not (result.gap or _limits(query) or goal.within))
    yield "Baseline", _baseline(result)
    best = result
    if goal.within is not None:
        best = _best_or_none(query) or result
        fastest = f"{_time(best.time_ps)} on {counted(best.cores, 'core')}"
        yield "Fastest", f"{fastest}; this plan is {_slower(cost.time_ps, best.time_ps)}"
    yield from _free_optimum(query, best.time_ps)
    yield from _what_ifs(best)
    baseline = baseline_of(query.problem, query.pins)
    yield "Evidence", evidence_of(result, baseline.time_ps / result.time_ps if baseline else None).words


def _status(result: Result, goal: Goal) -> str:
    plans = f"plan that meets the {limits}" if (limits := _limits(result.query)) else "plan"
    if result.gap:
        gap = percent_text(result.gap)
        return f"feasible: the search reached its limit; no {plans} is more than {gap} faster"
    if goal.within is not None:
        return (
            f"optimal: in the model, no {plans} on fewer cores is within {goal.within * 100:g}% of the best"
        )
    return f"optimal: in the model, no {plans} is faster"


def _limits(query: Query) -> str:
    """Names what the user has added to the rules: pins, requirements, both or nothing."""
    given = {"pins": query.pins, "requirements": query.requirements}
    return " and ".join(name for name, limits in given.items() if limits)


def _interval(result: Result) -> str:
    low_us, high_us, basis = evidence_of(result).interval
    if low_us is None or high_us is None:
        return basis
    return f"{time_text(low_us)} to {time_text(high_us)} us on silicon, with a chance of 80%; from {basis}"


def _use(cost: Cost) -> str:
    return f"{percent_text(cost.utilization)} of the chip's peak; limited by {cost.limited_by}"


def _roofline(cost: Cost, *, is_best: bool) -> str:
    """`is_best` says that the plan is proven fastest, with no pin or requirement."""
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
    if not is_best:
        return (
            f"{floors} The plan is within {rest} of the memory roofline."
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


def _baseline(result: Result) -> str:
    baseline = baseline_of(result.query.problem, result.query.pins)
    stated = result.query.target.baseline_cells(result.query.problem).get("baseline_plan")
    if baseline is None:
        return str(stated or "the usual rule gives no legal plan here")
    speedup = baseline.time_ps / result.time_ps
    remark = error_remark(speedup, evidence_of(result).model_error)
    return f"{_time(baseline.time_ps)} ({stated or headline_text(baseline)}); speedup {speedup:.2f}x{remark}"


def _free_optimum(query: Query, time_ps: int | None) -> Iterator[Line]:
    if query.pins:
        yield "Pins", plan_text(query.target.pin_cells(query.pins))
    yield from (("Required", requirement.text) for requirement in query.requirements)
    if (limits := _limits(query)) and (free := _best_or_none(Query(query.problem))):
        text = f"the best plan takes {_time(free.time_ps)} ({headline_text(free)})"
        if time_ps is not None and time_ps > free.time_ps:
            text += f": the {limits} cost {_time(time_ps - free.time_ps)}, {_slower(time_ps, free.time_ps)}"
        elif time_ps is not None:
            text += f": the {limits} cost nothing"
        yield "Free" if query.requirements else "Unpinned", text


def _what_ifs(best: Result) -> Iterator[Line]:
    query = best.query
    own = query.target.what_ifs(query.problem, best.plan)
    taken = [what_if.problem for what_if in own]
    for what_if in [*own, *(padding for padding in _paddings(query.problem) if padding.problem not in taken)]:
        # Pins and requirements name the fields of one target, and mean nothing to another.
        limited = query if what_if.problem.kernel in query.target.kernels else Query(query.problem)
        found = _best_or_none(replace(limited.pinning(what_if.pins), problem=what_if.problem))
        if found is None:
            continue
        gain = 1 - found.time_ps / best.time_ps
        if gain >= LEAST_GAIN or what_if.always_told:
            outcome = f"{percent_text(gain)} less" if gain > 0 else "no gain"
            yield "What if", f"{what_if.label} would take {_time(found.time_ps)} ({outcome})"


def _paddings(problem: AnyProblem) -> Iterator[WhatIf]:
    for name in SIZES:
        size = getattr(problem.matmul, name)
        candidates = (round_up(size, multiple) for multiple in _PADDING_MULTIPLES)
        padded: Any = next((item for item in candidates if item <= size * _MOST_PADDING), size)
        if padded == size:
            continue
        try:
            matmul = replace(problem.matmul, **{name: padded})
        except InputError:
            continue
        yield WhatIf(f"padding {name} to {padded}", replace(problem, matmul=matmul))


def _best_or_none(query: Query) -> Result | None:
    """For a "What if" or similar line, which is left out if its search fails."""
    try:
        return best_of(query)
    except (InputError, SearchError):
        return None


def _ranking_title(count: int, goal: Goal) -> str:
    order = (
        "Best plans that differ" if goal.within is None else "Plans in range that differ, fewest cores first"
    )
    return order if count == goal.top else f"{order} (there are no more than these)"


def _time(time_ps: int) -> str:
    return f"{time_text(time_ps / PS_PER_US)} us"


def _slower(time_ps: int, than_ps: int) -> str:
    return f"{percent_text(time_ps / than_ps - 1)} slower" if time_ps > than_ps else "as fast"

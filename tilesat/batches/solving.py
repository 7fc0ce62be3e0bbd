"""Solves one query."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

from tilesat.batches.settings import read_percent
from tilesat.costmodel.column import Cell
from tilesat.costmodel.problem import AnyProblem, Pins
from tilesat.costmodel.query import Query, Result
from tilesat.costmodel.registry import target_for
from tilesat.hwprofiles.errors import InputError, unknown
from tilesat.solver.cpsat_search import CpSatSearch
from tilesat.solver.engine.errors import SearchError
from tilesat.solver.registry import search_for
from tilesat.tables.queries import fault_cells, read_count

MOST_PLANS = 1000
SEARCHES = ("bounds", "cp-sat")


@dataclass(frozen=True)
class Goal:
    """What is asked of every row of a run."""

    # Judge the pinned plan, as `evaluate` does, rather than look for the best.
    judge: bool = False
    # Also find the best plan with no pins.
    with_optimum: bool = False
    # When judging, a baseline is the only search that a complete plan needs; `export` does without.
    with_baseline: bool = True
    top: int | None = None
    # A fraction of the best time.
    within: float | None = None
    # Solve the whole model with CP-SAT, without the bounds.
    cpsat_alone: bool = False

    @classmethod
    def read(cls, top: object = None, within: object = None, search: object = None) -> "Goal":
        """From `--top N`, `--within PCT` and `--search NAME`."""
        if search is not None and search not in SEARCHES:
            raise unknown("search", str(search), SEARCHES)
        if search == "cp-sat" and within is not None:
            raise InputError("--within needs the default search; leave out --search cp-sat")
        return cls(
            top=read_count(top, "top", MOST_PLANS),
            within=None if within is None else read_percent(within, "within"),
            cpsat_alone=search == "cp-sat",
        )


@dataclass(frozen=True)
class Outcome:
    """A query's results, best first; or else a status and a reason, which say why it has none."""

    results: Sequence[Result] = ()
    status: str = ""
    reason: str = ""
    baseline_ps: int | None = None
    # Its plan and options.
    baseline_cells: Mapping[str, Cell] | None = None
    optimum: Result | None = None
    # The best time with a later release of the vendor's library stated, if that is less.
    later_release_ps: int | None = None
    # False after a failure of tilesat's own, which a later run should try again.
    is_final: bool = True

    @classmethod
    def failed(cls, cause: object) -> "Outcome":
        return cls(status="unsupported", reason=f"the search failed: {cause}", is_final=False)

    @property
    def first(self) -> Result | None:
        return self.results[0] if self.results else None


def solve_query(query: Query, goal: Goal) -> Outcome:
    """Never raises: whatever goes wrong costs this query's rows only."""
    try:
        outcome = _outcome(query, goal)
        if outcome.results and goal.with_baseline and (baseline := baseline_of(query.problem, query.pins)):
            outcome = replace(outcome, baseline_ps=baseline.time_ps, baseline_cells=baseline.setting_cells)
        if outcome.results and not goal.judge and goal.within is None:
            outcome = replace(outcome, later_release_ps=later_release_ps(outcome.results[0]))
        return replace(outcome, optimum=best_of(replace(query, pins={}))) if goal.with_optimum else outcome
    except InputError as error:
        return Outcome(**fault_cells(error))
    except SearchError as error:
        return Outcome.failed(error)
    except Exception as error:
        return Outcome.failed(f"{error!r}; please report this")


def later_release_ps(best: Result) -> int | None:
    query = best.query
    if (problem := query.target.on_later_release(query.problem)) is None:
        return None
    with suppress(SearchError):
        if (later := best_of(replace(query, problem=problem))) and later.time_ps < best.time_ps:
            return later.time_ps
    return None


def solve_queries(queries: Sequence[Query], goal: Goal) -> list[Outcome]:
    return [solve_query(query, goal) for query in queries]


# Many rows of a sweep over plans share one problem, and so its optimum and its baseline.
@lru_cache(maxsize=1024)
def best_of(query: Query) -> Result | None:
    return search_for(query.problem.kernel).best(query)


def baseline_of(problem: AnyProblem, pins: Pins | None = None) -> Result | None:
    """None where the usual rule gives no legal plan. Only pins that say how an input lies bear on it."""
    return placed_baseline(Query(problem, target_for(problem.kernel).tensor_pins(problem, pins or {})))


@lru_cache(maxsize=1024)
def placed_baseline(placed: Query) -> Result | None:
    """The query's pins say only how its inputs lie."""
    problem, target = placed.problem, placed.target
    if (pins := target.baseline_under(problem, placed.pins)) is None:
        return None
    query = Query(target.baseline_problem(problem), pins)
    if (plan := query.stated_plan) is not None:
        # People run it, so the precautions that a rule takes for a new plan do not apply.
        if target.breaches(query.problem, plan, has_run=True):
            return None
        time_ps = int(target.time_ps(query.problem, plan))
        return Result(query, plan, time_ps, time_ps)
    try:
        return best_of(query)
    except SearchError:
        return None


def _outcome(query: Query, goal: Goal) -> Outcome:
    if goal.judge and (plan := query.stated_plan) is not None:
        if breaches := query.breaches(plan):
            return Outcome(status="illegal", reason="; ".join(breaches))
        return Outcome([Result.of(query, plan)])
    if results := _searched(query, goal):
        # The breakdown is worked out here, where the work is shared out and a fault costs one row.
        return Outcome([Result.of(query, each.plan, each.bound_ps, each.cost) for each in results])
    reason = search_for(query.problem.kernel).conflict(query).reason
    return Outcome(status="illegal" if goal.judge else "infeasible", reason=reason)


def _searched(query: Query, goal: Goal) -> list[Result]:
    search = search_for(query.problem.kernel)
    if goal.cpsat_alone:
        return CpSatSearch(search).ranked(query, goal.top or 1)
    if goal.top and goal.within is None:
        return search.ranked(query, goal.top)
    best = best_of(query)
    if best is None or goal.within is None:
        return [best] if best else []
    # The range is measured from the best time, so no plan in it is better proven than that time is.
    return [
        replace(lean, bound_ps=min(lean.bound_ps, lean.time_ps - math.ceil(lean.time_ps * best.gap)))
        for lean in search.fewest_cores(best, goal.within, goal.top or 1)
    ]

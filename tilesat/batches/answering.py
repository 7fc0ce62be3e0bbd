"""Answers one problem, as table cells."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

from tilesat.costmodel.algebra import PS_PER_US
from tilesat.costmodel.cost import Cost
from tilesat.costmodel.problem import AnyProblem, Pins, UnsupportedError
from tilesat.costmodel.query import Query, Result
from tilesat.costmodel.registry import target_for
from tilesat.hwprofiles.errors import InputError
from tilesat.solver.engine.errors import SearchError
from tilesat.solver.registry import search_for
from tilesat.tables.task import Row, Task


@dataclass(frozen=True)
class Goal:
    """What is asked of every row of a run."""

    # Judge the pinned plan, as `evaluate` does, rather than look for the best.
    judge: bool = False
    # When judging, also find the best plan with no pins.
    with_best: bool = False
    # When judging, a baseline is the only search that a complete plan needs; `export` does without.
    with_baseline: bool = True
    top: int | None = None
    # A fraction of the best time.
    within: float | None = None


@dataclass(frozen=True)
class Job:
    """Equal jobs have equal answers."""

    problem: AnyProblem
    pins: tuple[tuple[str, Any], ...]
    goal: Goal

    @classmethod
    def of(cls, task: Task, goal: Goal) -> "Job":
        return cls(task.problem, tuple(sorted(task.pins.items())), goal)

    @property
    def task(self) -> Task:
        return Task(self.problem, dict(self.pins))


@dataclass(frozen=True)
class Answer:
    # The answer, plan and cost columns: a row for each plan, or one that says why there is none.
    rows: list[Row] = field(default_factory=list)
    # False after a failure of tilesat's own, which a later run should try again.
    is_final: bool = True


def answer_job(job: Job) -> Answer:
    """Never raises: whatever goes wrong costs this job's rows only."""
    task = job.task
    try:
        return Answer([_judged(task, job.goal)] if job.goal.judge else _searched(task, job.goal))
    except InputError as error:
        return Answer([{**task.target.pin_cells(task.pins), **fault_cells(error)}])
    except SearchError as error:
        return failed(job, str(error))
    except Exception as error:
        return failed(job, f"{error!r}; please report this")


def answer_jobs(jobs: Sequence[Job]) -> list[Answer]:
    return [answer_job(job) for job in jobs]


def failed(job: Job, cause: str) -> Answer:
    return Answer([failure_cells(job.task, cause)], is_final=False)


def failure_cells(task: Task, cause: str) -> Row:
    return refusal_cells(task, f"the search failed: {cause}", "unsupported")


def refusal_cells(task: Task, reason: str, status: str = "infeasible") -> Row:
    """A row without a plan, whose plan columns show the pins."""
    return {**task.target.pin_cells(task.pins), "status": status, "reason": reason}


def fault_cells(error: InputError) -> Row:
    return {
        "status": "unsupported" if isinstance(error, UnsupportedError) else "invalid",
        "reason": str(error),
    }


def ratio(value: float) -> float:
    """Rounded so that a table is free of noise in the last digits."""
    return float(f"{value:.8g}")


def plan_text(cells: Row) -> str:
    """A plan in one cell, each field as `--pin` takes it."""
    return " ".join(f"{name}={cell}" for name, cell in cells.items() if cell not in (None, ""))


def priced_cells(problem: AnyProblem, plan: Any, *, with_baseline: bool = True) -> Row:
    """The plan and cost columns of a legal plan, and the answer columns that do not depend on a search."""
    cost = target_for(problem.kernel).cost(problem, plan)
    return cost_cells(problem, plan, cost, baseline_of(problem) if with_baseline else None)


def cost_cells(problem: AnyProblem, plan: Any, cost: Cost, baseline: Result | None = None) -> Row:
    """As `priced_cells`, where the cost is already known."""
    target = target_for(problem.kernel)
    return {
        "time_us": cost.time_ps / PS_PER_US,
        "lower_bound_us": cost.roofline.lower_bound_ps / PS_PER_US,
        "utilization": ratio(cost.utilization),
        "limited_by": cost.limited_by,
        "evidence": cost.evidence or None,
        "baseline_us": baseline.time_ps / PS_PER_US if baseline else None,
        "speedup": ratio(baseline.time_ps / cost.time_ps) if baseline else None,
        "cores_used": int(target.cores(problem, plan)),
        "buffers": ";".join(f"{item.name}={item.used_bytes}/{item.available_bytes}" for item in cost.buffers),
        **target.plan_cells(plan),
        **cost.cells,
    }


# Many rows of a sweep over plans share one problem, and so its baseline and its optimum.
@lru_cache(maxsize=1024)
def baseline_of(problem: AnyProblem) -> Result | None:
    """None where the usual rule gives no legal plan."""
    try:
        return best_under(problem, target_for(problem.kernel).baseline(problem))
    except SearchError:
        return None


@lru_cache(maxsize=1024)
def optimum_of(problem: AnyProblem) -> Result | None:
    return search_for(problem.kernel).best(Query(problem))


def best_under(problem: AnyProblem, pins: Pins) -> Result | None:
    return search_for(problem.kernel).best(Query(problem, pins)) if pins else optimum_of(problem)


def _searched(task: Task, goal: Goal) -> list[Row]:
    if goal.within is not None:
        plans = _fewest_cores_first(task, goal.within, goal.top or 1)
    elif goal.top:
        plans = [(found, found.gap) for found in task.search.ranked(Query(task.problem, task.pins), goal.top)]
    else:
        best = best_under(task.problem, task.pins)
        plans = [(best, best.gap)] if best else []
    if not plans:
        return [_conflict_cells(task, "infeasible")]
    return [
        {
            **({"rank": rank} if goal.top else {}),
            "status": "feasible" if gap else "optimal",
            "gap": ratio(gap),
            **priced_cells(task.problem, found.plan),
        }
        for rank, (found, gap) in enumerate(plans, 1)
    ]


def _fewest_cores_first(task: Task, within: float, count: int) -> list[tuple[Result, float]]:
    """Up to `count` plans that differ and are within the fraction `within` of the best, each with its gap."""
    best = best_under(task.problem, task.pins)
    if best is None:
        return []
    plans = task.search.fewest_cores(best, within, count)
    return [(found, max(found.gap, best.gap)) for found in plans]


def _judged(task: Task, goal: Goal) -> Row:
    plan, priced = task.stated_plan, partial(priced_cells, task.problem, with_baseline=goal.with_baseline)
    if plan is not None and (breaches := task.target.breaches(task.problem, plan)):
        row = refusal_cells(task, "; ".join(breaches), "illegal")
    elif plan is not None:
        row = {"status": "legal", **priced(plan)}
    elif found := best_under(task.problem, task.pins):
        row = {"status": "legal", "gap": ratio(found.gap), **priced(found.plan)}
    else:
        row = _conflict_cells(task, "illegal")
    if goal.with_best and (best := optimum_of(task.problem)):
        row |= {
            "best_us": best.time_ps / PS_PER_US,
            "best_plan": plan_text(task.target.plan_cells(best.plan)),
        }
    return row


def _conflict_cells(task: Task, status: str) -> Row:
    return refusal_cells(task, task.search.conflict(Query(task.problem, task.pins)).reason, status)

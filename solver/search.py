"""What a target's search offers to the rest of tilesat."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tilesat.costmodel.target import AnyProblem, Pins, Target, UnsupportedError
from tilesat.hwprofiles.errors import InputError


class SearchError(RuntimeError):
    """The search gave no plan and no proof that there is none, or one that failed the solver-free check."""


@dataclass(frozen=True)
class Query:
    problem: AnyProblem
    pins: Pins = field(default_factory=dict)
    # Values of the target's `distinct_fields` that the answer may not have.
    excluded: tuple[tuple[Any, ...], ...] = ()
    # If set, the answer is the plan of fewest cores that is this fast, and the fastest among those.
    deadline_ps: int | None = None


@dataclass(frozen=True)
class Found:
    """A plan that has been checked and priced without the solver."""

    plan: Any
    time_ps: int
    # No plan that meets the query is faster. Equal to `time_ps` when the plan is proven best.
    bound_ps: int

    @property
    def gap(self) -> float:
        return (self.time_ps - self.bound_ps) / self.time_ps


@dataclass(frozen=True)
class Conflict:
    """Rules and pins that no plan meets together, though one does when any of them is dropped."""

    rules: tuple[str, ...]
    pins: tuple[str, ...]
    # One line for the `reason` column, with the amounts.
    reason: str


@dataclass(frozen=True)
class JointRow:
    problem: AnyProblem
    pins: Pins
    # What one picosecond of this row adds to the total: `count` times the weight of its token count.
    weight: float
    # Rows with the same key multiply by the same stored matrices, of which there are `copies`.
    matrix_key: str = ""
    copies: int = 1
    # The row's own optimum, if the caller has it already.
    alone: Found | None = None


@dataclass(frozen=True)
class CurvePoint:
    """The least weighted total with at most so many variants. A total is infinite if a row is left out."""

    variants: int
    total_ps: float
    bound_ps: float
    # Of the rows' own best variants, the one that helps most is added each time.
    greedy_ps: float


@dataclass(frozen=True)
class JointPlans:
    """One plan a row, or none at all and the reason."""

    plans: tuple[Any, ...]
    total_ps: float
    # No choice of plans, from the whole plan space, has a lower total.
    bound_ps: float
    reason: str = ""
    # Lines for the user, such as the bytes that each bank holds.
    notes: tuple[str, ...] = ()
    # For one variant, two, and so on, where their number was limited.
    curve: tuple[CurvePoint, ...] = ()


@dataclass(frozen=True)
class Span:
    """Consecutive values of m that one variant serves."""

    first_m: int
    last_m: int
    # The variant's best plan at `last_m`.
    found: Found
    # The values at which the variant was held against the optimum, and the most that it loses at any.
    checked: tuple[int, ...]
    loss: float


@dataclass(frozen=True)
class Dispatch:
    """Spans that cover a range of m, or none at all and the reason."""

    spans: tuple[Span, ...]
    # No table, from the whole plan space, has fewer spans.
    least_spans: int
    reason: str = ""


class Search(ABC):
    """Constructing one imports no solver; only searching does."""

    target: Target[Any]

    @abstractmethod
    def best(self, query: Query) -> Found | None:
        """The best legal plan, the same on every run; None if there is provably none."""

    @abstractmethod
    def conflict(self, problem: AnyProblem, pins: Pins) -> Conflict:
        """Why `best` found no plan under these pins."""

    def joint(self, rows: Sequence[JointRow], max_variants: int | None) -> JointPlans:
        """Plans chosen together for the least weighted total. Each row is known to have a plan alone."""
        raise InputError(f"the {self.target.name} target cannot choose plans together")

    def dispatch(self, query: Query, first_m: int, optima: Mapping[int, Found], max_loss: float) -> Dispatch:
        """The fewest spans up to the largest m of `optima`, each within the fraction `max_loss` of them."""
        raise UnsupportedError(f"the {self.target.name} kernel has no variants to dispatch between")

    def checked(self, query: Query, plan: Any, bound_ps: int | None = None) -> Found:
        """Check and price a solver's answer in Python integers. No bound means that it is proven best."""
        breaches = self.target.breaches(query.problem, plan)
        if breaches:
            raise SearchError(f"the solver's plan breaks a rule ({breaches[0]}); please report this")
        time_ps = int(self.target.time_ps(query.problem, plan))
        return Found(plan, time_ps, time_ps if bound_ps is None else min(bound_ps, time_ps))

    def ranked(
        self, problem: AnyProblem, pins: Pins, count: int, deadline_ps: int | None = None
    ) -> list[Found]:
        """The best plan of each of the `count` best classes of plans that differ, in order."""
        answers: list[Found] = []
        excluded: tuple[tuple[Any, ...], ...] = ()
        while len(answers) < count and (found := self.best(Query(problem, pins, excluded, deadline_ps))):
            answers.append(found)
            excluded += (tuple(getattr(found.plan, name) for name in self.target.distinct_fields),)
        return answers

    def fewest_cores(
        self, problem: AnyProblem, pins: Pins, best: Found, within: float, count: int = 1
    ) -> list[Found]:
        """Up to `count` plans that differ and are within the fraction `within` of `best`, leanest first."""
        return self.ranked(problem, pins, count, best.time_ps + int(best.time_ps * within)) or [best]

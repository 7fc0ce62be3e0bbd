"""What a target's search offers to the rest of tilesat."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

from tilesat.costmodel.query import Conflict, Query, Result
from tilesat.costmodel.target import Target
from tilesat.solver.engine.errors import SearchError


def class_of(result: Result) -> tuple[Any, ...]:
    """Plans of one class do not differ, for `--top`."""
    return tuple(getattr(result.plan, name) for name in result.family.distinct_fields)


class Search(ABC):
    """Constructing one imports no solver; only searching does."""

    def __init__(self, target: Target) -> None:
        self.target = target

    @abstractmethod
    def best(self, query: Query) -> Result | None:
        """The best legal plan, the same on every run; None if there is provably none."""

    @abstractmethod
    def conflict(self, query: Query) -> Conflict:
        """Why `best` found no plan."""

    @abstractmethod
    def model_text(self, query: Query) -> str:
        """The whole CP-SAT model as a text proto, with no cut or hint from the bounds."""

    def checked(self, query: Query, plan: Any, bound_ps: int | None = None) -> Result:
        """Check and price a solver's answer in Python integers. No bound means that it is proven best."""
        if breaches := query.breaches(plan):
            raise SearchError(f"the solver's plan breaks a rule ({breaches[0]}); please report this")
        time_ps = int(self.target.time_ps(query.problem, plan))
        return Result(query, plan, time_ps, time_ps if bound_ps is None else min(bound_ps, time_ps))

    def ranked(self, query: Query, count: int) -> list[Result]:
        """The best plan of each of the `count` best classes of plans that differ, in order."""
        results: list[Result] = []
        rest = query
        while len(results) < count and (result := self.best(rest)):
            results.append(replace(result, query=query))
            rest = replace(rest, excluded=(*rest.excluded, class_of(result)))
        return results

    def fewest_cores(self, best: Result, within: float, count: int = 1) -> list[Result]:
        """Up to `count` plans that differ and are within the fraction `within` of `best`, leanest first."""
        in_time = replace(best.query, deadline_ps=best.time_ps + int(best.time_ps * within))
        return [replace(result, query=best.query) for result in self.ranked(in_time, count)] or [best]

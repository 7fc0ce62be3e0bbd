"""What a target's search offers to the rest of tilesat."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tilesat.costmodel.query import Conflict, Query, Result
from tilesat.costmodel.target import Target
from tilesat.hwprofiles.errors import InputError
from tilesat.solver.engine.errors import SearchError, UndecidedError

if TYPE_CHECKING:
    from tilesat.solver.engine.whole_model import WholeModel


def class_of(result: Result) -> tuple[Any, ...]:
    """Plans of one class do not differ, for `--top`."""
    return tuple(getattr(result.plan, name) for name in result.family.distinct_fields)


def with_known_plans(results: Sequence[Result], plans: Iterable[Any], count: int = 1) -> list[Result]:
    """A ranking of one query, corrected from its first unproven plan on: in order, and with these plans too.

    A search that stops at its work limit can miss a plan that is already in hand.
    """
    unproven = next((result for result in results if result.gap), None)
    if unproven is None:
        return list(results)
    query, proven = unproven.query, results[: results.index(unproven)]
    known = [
        Result(query, plan, int(query.target.time_ps(query.problem, plan)), 0)
        for plan in sorted(set(plans), key=repr)
        if query.pins.items() <= vars(plan).items() and not query.breaches(plan)
    ]
    ranking = {class_of(result): result for result in proven}
    for result in sorted([*results[len(proven) :], *known], key=lambda result: result.time_ps):
        if class_of(result) not in query.excluded:
            bound_ps = min(unproven.bound_ps, result.time_ps)
            ranking.setdefault(class_of(result), replace(result, bound_ps=bound_ps))
    return list(ranking.values())[:count]


class Search(ABC):
    """Constructing one imports no solver; only searching does."""

    def __init__(self, target: Target) -> None:
        self.target = target

    def best(self, query: Query) -> Result | None:
        """The best legal plan, the same on every run; None if there is provably none.

        If the work limit ends the search, the baseline stands in for a slower plan or for none.
        """
        try:
            found = self._searched(query)
        except UndecidedError as error:
            if (usual := self._like_baseline(query)) is None:
                raise
            return replace(usual, bound_ps=min(error.lower_bound, usual.time_ps))
        if found and found.gap and (usual := self._like_baseline(query)):
            return with_known_plans([found], [usual.plan])[0]
        return found

    def _like_baseline(self, query: Query) -> Result | None:
        """The baseline's plan, if it meets the query. Under a deadline, the time is not what is minimised."""
        pins = self.target.baseline(query.problem) if query.deadline_ps is None else None
        if pins is not None:
            with suppress(UndecidedError):
                found = self._searched(replace(query, pins={**pins, **query.pins}))
                return found and replace(found, query=query)
        return None

    @abstractmethod
    def _searched(self, query: Query) -> Result | None:
        """What the search alone finds. Raises UndecidedError if its work limit comes before any plan."""

    @abstractmethod
    def conflict(self, query: Query) -> Conflict:
        """Why `best` found no plan."""

    @abstractmethod
    def whole_model(self, query: Query) -> "WholeModel | None":
        """The CP-SAT model with no cut or hint from the bounds; None if no kind of plan fits the query."""

    def model_text(self, query: Query) -> str:
        """The whole model as a text proto."""
        from tilesat.solver.engine.whole_model import text_of

        if (whole := self.whole_model(query)) is None:
            raise InputError("no kind of plan fits this matmul and these pins, so there is no model to write")
        return text_of(whole.model, query)

    def checked(self, query: Query, plan: Any, bound_ps: int | None = None) -> Result:
        """Check and price a solver's answer in Python integers. No bound means that it is proven best."""
        if breaches := query.breaches(plan):
            raise SearchError(f"the solver's plan breaks a rule ({breaches[0]}); please report this")
        cost = self.target.cost(query.problem, plan)
        return Result.of(query, plan, None if bound_ps is None else min(bound_ps, cost.time_ps), cost)

    def ranked(self, query: Query, count: int) -> list[Result]:
        """The best plan of each of the `count` best classes of plans that differ, in order."""
        results: list[Result] = []
        rest = query
        try:
            while len(results) < count and (result := self.best(rest)):
                results.append(replace(result, query=query))
                rest = replace(rest, excluded=(*rest.excluded, class_of(result)))
        except UndecidedError:
            if not results:
                raise
        return results if query.deadline_ps is not None else with_known_plans(results, (), count)

    def fewest_cores(self, best: Result, within: float, count: int = 1) -> list[Result]:
        """Up to `count` plans that differ and are within the fraction `within` of `best`, leanest first."""
        in_time = replace(best.query, deadline_ps=best.time_ps + int(best.time_ps * within))
        try:
            leanest = self.ranked(in_time, count)
        except UndecidedError:
            return [replace(best, bound_ps=min(best.bound_ps, best.time_ps - 1))]
        return [replace(result, query=best.query) for result in leanest] or [best]

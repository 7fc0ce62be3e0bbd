"""The search of any target whose plans are a handful of integers. Its families compete for the least time."""

import heapq
import pkgutil
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from tilesat.costmodel.algebra import Value
from tilesat.costmodel.family import AnyFamily
from tilesat.costmodel.query import Conflict, Query, Result
from tilesat.costmodel.rule import broken
from tilesat.solver.engine.errors import SearchError, UndecidedError
from tilesat.solver.engine.garbage import garbage_collection_paused
from tilesat.solver.engine.model import PlanModel, Variables
from tilesat.solver.engine.optimize import Narrowed, Optimum, decide, narrow
from tilesat.solver.engine.ranking import best_of_each_class
from tilesat.solver.engine.space import Space
from tilesat.solver.search import Search, class_of

if TYPE_CHECKING:
    from tilesat.solver.engine.whole_model import WholeModel

# The model of each target's families. Each is imported on first use.
MODELS = {
    ("ascend", "tiled"): "tilesat.solver.ascend.model:Model",
    ("ascend", "split_k"): "tilesat.solver.ascend.split_k_model:DeterministicModel",
    ("ascend", "single_core_split_k"): "tilesat.solver.ascend.split_k_model:SingleCoreModel",
    ("ttnn", "multicast"): "tilesat.solver.ttnn.model:Model",
    ("ttnn", "sharded_multicast"): "tilesat.solver.ttnn.sharded_multicast_model:Model",
    ("ttnn", "dram_sharded"): "tilesat.solver.ttnn.dram_sharded_model:Model",
    ("ttnn", "reuse"): "tilesat.solver.ttnn.reuse_model:Model",
    ("ttnn", "minimal"): "tilesat.solver.ttnn.minimal_model:Model",
    ("ttnn", "multi_core"): "tilesat.solver.ttnn.multi_core_model:Model",
}
_imported = cache(pkgutil.resolve_name)

# A tenth of a second: plans a hundred times as slow still have exact bounds.
SHARED_RANKING_BELOW_PS = 10**11


class _Contender(NamedTuple):
    model: PlanModel
    space: Space
    narrowed: Narrowed


class FamilySearch(Search):
    def model_type(self, family: AnyFamily) -> type[PlanModel]:
        return _imported(MODELS[self.target.name, family.name])

    def models(self, query: Query) -> list[PlanModel]:
        """One for each family that the pins and the problem leave."""
        return [
            self.model_type(family)(query, family)
            for family in self.target.families_under(query.pins)
            if not broken(family.admission_rules(query.problem))
        ]

    @garbage_collection_paused()
    def _searched(self, query: Query) -> Result | None:
        fastest = self._fastest(query)
        if fastest is None or query.deadline_ps is None:
            return fastest
        return self._with_fewest_cores(query, fastest)

    def _fastest(self, query: Query, most_cores: int | None = None) -> Result | None:
        incumbent: Result | None = None
        undecided: list[UndecidedError] = []
        bounds_ps = []
        for model, space, narrowed in self._contenders(query, most_cores):
            try:
                optimum = decide(space, narrowed, model.bounding_order)
            except UndecidedError as error:
                undecided.append(error)
                bounds_ps.append(error.lower_bound)
                continue
            if optimum:
                result = self._result_of(model, optimum)
                bounds_ps.append(result.bound_ps)
                incumbent = incumbent if incumbent and incumbent.time_ps <= result.time_ps else result
        if incumbent is None and undecided:
            raise min(undecided, key=lambda error: error.lower_bound)
        return incumbent and Result.of(query, incumbent.plan, min(bounds_ps), incumbent.cost)

    def _contenders(self, query: Query, most_cores: int | None) -> list[_Contender]:
        """The families in which the bounds leave a plan that may be the best. A tie goes to the earlier."""
        contenders: list[_Contender] = []
        best_ps: int | None = None
        for model in self.models(query):
            space = model.space() if most_cores is None else _capped(model, most_cores)
            must_beat = space if best_ps is None else replace(space, ceiling=best_ps - 1)
            narrowed = narrow(must_beat, model.bounding_order)
            if len(narrowed.boxes) > 0:
                contenders.append(_Contender(model, space, narrowed))
            if narrowed.incumbent:
                best_ps = narrowed.most
        return [each for each in contenders if best_ps is None or each.narrowed.least <= best_ps]

    def _result_of(self, model: PlanModel, optimum: Optimum) -> Result:
        result = self.checked(model.query, model.plan_of(optimum.choice), optimum.bound)
        if optimum.objective not in (None, result.time_ps):
            raise SearchError("the solver's plan fails the check without the solver; please report this")
        return result

    @garbage_collection_paused()
    def ranked(self, query: Query, count: int) -> list[Result]:
        """The same plans as by excluding each answer and solving again, but with the bounds' work shared."""
        best = self.best(query) if query.deadline_ps is None else None
        # Sharing needs bounds that are exact for whole plans, and a search that no work limit cut short.
        if best is None or best.gap or best.time_ps >= SHARED_RANKING_BELOW_PS:
            return super().ranked(query, count)
        streams = [self._in_order(model, best.time_ps) for model in self.models(query)]
        results: dict[tuple[Any, ...], Result] = {}
        for result in heapq.merge(*streams, key=lambda result: result.time_ps):
            results.setdefault(class_of(result), result)
            if len(results) == count:
                break
        return list(results.values())

    def _in_order(self, model: PlanModel, least_ps: int) -> Iterator[Result]:
        space = model.space()
        if all(len(values) > 0 for values in space.candidates.values()):
            for optimum in best_of_each_class(space, model.bounding_order, model.class_variables(), least_ps):
                yield self._result_of(model, optimum)

    def _with_fewest_cores(self, query: Query, fastest: Result) -> Result:
        """Bisects on a cap, because bounds on the time guide a search far better than bounds on the cores."""
        leanest, too_few = fastest, 0
        while (cores := self.target.cores(query.problem, leanest.plan)) > too_few + 1:
            cap = (too_few + cores) // 2
            try:
                leaner = self._fastest(query, cap)
            except UndecidedError:
                return replace(leanest, bound_ps=min(fastest.bound_ps, leanest.time_ps - 1))
            leanest, too_few = (leaner, too_few) if leaner else (leanest, cap)
        return leanest

    def conflict(self, query: Query) -> Conflict:
        from tilesat.solver.engine.conflicts import family_conflict

        return family_conflict(query, self.models(query))

    def whole_model(self, query: Query) -> "WholeModel | None":
        from tilesat.solver.engine.whole_model import whole_model

        models = self.models(query)
        return whole_model(models) if models else None


def _capped(model: PlanModel, most_cores: int) -> Space:
    def within_cap(variables: Variables) -> list[Value]:
        return [model.family.cores(model.problem, model.plan_of(variables)) <= most_cores]

    return model.space().requiring(within_cap)

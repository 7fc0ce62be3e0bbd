"""The search for any target whose plan is a handful of integer fields."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tilesat.costmodel.algebra import Value, any_of
from tilesat.costmodel.target import AnyProblem, Pins
from tilesat.solver.engine.collector import collector_paused
from tilesat.solver.engine.optimize import optimize
from tilesat.solver.engine.space import Formula, Space
from tilesat.solver.search import Conflict, Dispatch, Found, JointPlans, JointRow, Query, Search, SearchError


class FieldSearch(Search):
    # The fields on which bounds may cut the domains before CP-SAT starts, coarse ones first.
    bounding_order: tuple[str, ...]

    @abstractmethod
    def candidates(self, problem: AnyProblem, pins: Pins) -> dict[str, Sequence[int]]:
        """The values of each searched field. Ties go to the earliest, by field and then by value.

        A pinned field's values are replaced by its pin.
        """

    def plan_of(self, problem: AnyProblem, pins: Pins, values: Mapping[str, Value]) -> Any:
        """The plan, in the algebra, from the searched fields. Override it if they are not the plan's own."""
        return self.target.plan_type(**values)

    def reductions(self, problem: AnyProblem, plan: Any, pins: Pins) -> list[Value]:
        """Conditions that cut only plans for which another, under the same pins, is at least as good."""
        return []

    def space(self, query: Query) -> Space:
        problem, pins, target = query.problem, query.pins, self.target

        def formula(values: Mapping[str, Value]) -> Formula:
            plan = self._plan(query, values)
            conditions = [rule.holds for rule in target.rules(problem, plan)]
            conditions += self.reductions(problem, plan, pins)
            for excluded in query.excluded:
                pairs = zip(target.distinct_fields, excluded, strict=True)
                conditions.append(any_of(getattr(plan, name) != value for name, value in pairs))
            return Formula(conditions, target.time_ps(problem, plan))

        if self._all_pinned(pins):
            return Space({name: (value,) for name, value in pins.items()}, formula)
        candidates = self.candidates(problem, pins)
        return Space(
            {name: (pins[name],) if name in pins else candidates[name] for name in candidates}, formula
        )

    def _all_pinned(self, pins: Pins) -> bool:
        return len(pins) == len(self.target.plan_columns)

    def _plan(self, query: Query, values: Mapping[str, Value]) -> Any:
        if self._all_pinned(query.pins):
            return self.target.plan_type(**values)
        return self.plan_of(query.problem, query.pins, values)

    @collector_paused()
    def best(self, query: Query) -> Found | None:
        space = replace(self.space(query), ceiling=query.deadline_ps)
        found = self._fastest(query, space)
        if found is None or query.deadline_ps is None:
            return found
        return self._with_fewest_cores(query, space, found)

    def _fastest(self, query: Query, space: Space) -> Found | None:
        optimum = optimize(space, self.bounding_order)
        if optimum is None:
            return None
        return self.checked(query, self._plan(query, optimum.choice), optimum.bound)

    def _with_fewest_cores(self, query: Query, space: Space, fastest: Found) -> Found:
        """Bisects on a cap, because bounds on the time guide a search far better than bounds on the cores."""
        found, too_few = fastest, 0
        while (cores := self.target.cores(query.problem, found.plan)) > too_few + 1:
            cap = (too_few + cores) // 2

            def within_cap(values: Mapping[str, Value], cap: int = cap) -> list[Value]:
                return [self.target.cores(query.problem, self._plan(query, values)) <= cap]

            try:
                leaner = self._fastest(query, space.requiring(within_cap))
            except SearchError:
                return replace(found, bound_ps=min(fastest.bound_ps, found.time_ps - 1))
            found, too_few = (leaner, too_few) if leaner else (found, cap)
        return found

    def conflict_domains(self, problem: AnyProblem, pins: Pins) -> dict[str, set[int]]:
        """Values of each plan field, enough to find a legal plan under any subset of the pins."""
        domains: dict[str, set[int]] = {column.name: set() for column in self.target.plan_columns}
        for some_pins in ({}, pins, *({name: value} for name, value in pins.items())):
            for name, values in self.space(Query(problem, some_pins)).candidates.items():
                domains[name].update(map(int, values))
        return domains

    def conflict(self, problem: AnyProblem, pins: Pins) -> Conflict:
        from tilesat.solver.engine.conflicts import field_conflict

        domains = {name: sorted(values) for name, values in self.conflict_domains(problem, pins).items()}
        return field_conflict(self.target, problem, pins, domains)

    def variant_domains(self, queries: Sequence[Query]) -> dict[str, Sequence[int]]:
        """Values of each variant field, among which the best variants for any set of these rows lie.

        Override it if a value that no row needs alone can be the best compromise. A variant field that is
        not searched must follow from the others.
        """
        spaces = [self.space(query).candidates for query in queries]
        return {
            name: list(dict.fromkeys(value for candidates in spaces for value in candidates[name]))
            for name in self.target.variant_fields
            if name in spaces[0]
        }

    def shared_space(self, query: Query, domains: Mapping[str, Sequence[int]]) -> Space:
        """A row's plans under every variant. These count as pinned, so that no reduction cuts one."""
        held = {name: values[0] for name, values in domains.items()}
        space = self.space(Query(query.problem, {**held, **query.pins})).requiring(
            lambda values: [values[name] == query.pins[name] for name in domains if name in query.pins]
        )
        return replace(space, candidates={**space.candidates, **domains})

    def joint(self, rows: Sequence[JointRow], max_variants: int | None) -> JointPlans:
        from tilesat.solver.joint.sharing import share_variants

        return share_variants(self, rows, max_variants)

    def dispatch(self, query: Query, first_m: int, optima: Mapping[int, Found], max_loss: float) -> Dispatch:
        from tilesat.solver.joint.spans import fewest_spans

        return fewest_spans(self, query, first_m, optima, max_loss)

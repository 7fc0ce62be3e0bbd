"""The search for any target whose plan is a handful of integer fields."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from costmodel.algebra import Value, any_of
from costmodel.target import AnyProblem, Pins
from solver.optimize import optimize
from solver.search import Conflict, Dispatch, Found, JointPlans, JointRow, Query, Search
from solver.space import Formula, Space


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
            time_ps = target.time_ps(problem, plan)
            if query.deadline_ps is None:
                return Formula(conditions, time_ps)
            conditions.append(time_ps <= query.deadline_ps)
            return Formula(conditions, target.cores(problem, plan) * query.deadline_ps + time_ps)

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

    def best(self, query: Query) -> Found | None:
        optimum = optimize(self.space(query), self.bounding_order)
        if optimum is None:
            return None
        plan = self._plan(query, optimum.choice)
        bound_ps = optimum.bound
        if bound_ps is not None and query.deadline_ps is not None:
            bound_ps = max(0, bound_ps - self.target.cores(query.problem, plan) * query.deadline_ps)
        return self.checked(query, plan, bound_ps)

    def conflict_domains(self, problem: AnyProblem, pins: Pins) -> dict[str, set[int]]:
        """Values of each plan field, enough to find a legal plan under any subset of the pins."""
        domains: dict[str, set[int]] = {column.name: set() for column in self.target.plan_columns}
        for some_pins in ({}, pins, *({name: value} for name, value in pins.items())):
            for name, values in self.space(Query(problem, some_pins)).candidates.items():
                domains[name].update(map(int, values))
        return domains

    def conflict(self, problem: AnyProblem, pins: Pins) -> Conflict:
        from solver.conflicts import field_conflict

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
        space = self.space(Query(query.problem, {**held, **query.pins}))

        def formula(values: Mapping[str, Value]) -> Formula:
            conditions, objective = space.formula(values)
            pinned = [values[name] == query.pins[name] for name in domains if name in query.pins]
            return Formula([*conditions, *pinned], objective)

        return Space({**space.candidates, **domains}, formula)

    def joint(self, rows: Sequence[JointRow], max_variants: int | None) -> JointPlans:
        from solver.variants.sharing import share_variants

        return share_variants(self, rows, max_variants)

    def dispatch(self, query: Query, first_m: int, optima: Mapping[int, Found], max_loss: float) -> Dispatch:
        from solver.variants.spans import fewest_spans

        return fewest_spans(self, query, first_m, optima, max_loss)

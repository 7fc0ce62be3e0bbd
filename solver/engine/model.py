"""The form of a family's CP-SAT model: variables, constraints and objective, written in the algebra."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from tilesat.costmodel.algebra import Value, any_of
from tilesat.costmodel.family import AnyFamily
from tilesat.costmodel.query import Query
from tilesat.costmodel.requirement import CORES_USED
from tilesat.solver.engine.graph import Graph
from tilesat.solver.engine.space import Space, TraceableFormula
from tilesat.solver.engine.trace import Formula

# The values that each variable may take. Ties go to the earliest, by variable and then by value.
Domains: TypeAlias = dict[str, Sequence[int]]
Variables: TypeAlias = Mapping[str, Value]


class PlanModel(ABC):
    """The model of one query within one family. The bounds, CP-SAT and the tests' oracle all read it."""

    # The bounds split these variables first, in this order, and shrink their domains. CP-SAT gets the
    # others with all their values, and so chooses them again.
    bounding_order: tuple[str, ...]
    # While the formula is traced for many shapes, this stands for each shape's own model.
    stand_in: Value = None

    def __init__(self, query: Query, family: AnyFamily) -> None:
        self.query, self.family = query, family
        self.problem, self.pins = query.problem, query.pins

    @property
    def this_model(self) -> Any:
        """The model, as a context for `tabulate`."""
        return self if self.stand_in is None else self.stand_in

    @abstractmethod
    def domains(self) -> Domains:
        """Of each variable. A pinned one takes its pin instead.

        A domain may leave out dominated values, but not those that a requirement tells apart from the ones
        that dominate them.
        """

    def plan(self, variables: Variables) -> Any:
        """The plan's fields. Override it where some follow from the variables."""
        return self.family.plan_type(**variables)

    def constraints(self, plan: Any) -> list[Value]:
        return [rule.holds for rule in self.family.rules(self.problem, plan)]

    def dominance(self, variables: Variables, plan: Any) -> list[Value]:
        """Constraints that cut only plans for which another, under the same query, is at least as good."""
        return []

    def objective(self, plan: Any) -> Value:
        return self.family.time_ps(self.problem, plan)

    def conflict_domains(self) -> dict[str, set[int]]:
        """Values of each plan field, enough for a legal plan under any subset of the pins and requirements.

        Override it where the variables are not the plan's fields.
        """
        subsets = ({}, self.pins, *({name: value} for name, value in self.pins.items()))
        spaces = [type(self)(replace(self.query, pins=pins), self.family).space() for pins in subsets]
        return {
            name: {int(value) for space in spaces for value in space.candidates[name]}
            for name in self.query.target.fields_of(self.family)
        }

    @classmethod
    def variant_domains(cls, models: Sequence["PlanModel"]) -> Domains:
        """Values of each variant field, among which the best variants for any set of these rows lie.

        Override it if a value that no row needs alone can be the best compromise. A variant field that is
        no variable must follow from the others.
        """
        domains = [model.space().candidates for model in models]
        return {
            name: list(dict.fromkeys(value for each in domains for value in each[name]))
            for name in models[0].family.variant_fields
            if name in domains[0]
        }

    def space(self) -> Space:
        """The whole model, with the query's own constraints."""
        formula = TraceableFormula(self.formula, self)
        if self._is_fully_pinned:
            pinned: Domains = {name: (value,) for name, value in self.pins.items()}
            return Space(pinned, formula, self.query.deadline_ps)
        domains = {
            name: (self.pins[name],) if name in self.pins else values
            for name, values in self.domains().items()
        }
        if self.query.requirements and all(domains.values()):
            self._refuse_huge_requirements(domains)
        return Space(domains, formula, self.query.deadline_ps)

    def _refuse_huge_requirements(self, domains: Domains) -> None:
        """The bounds compute in doubles, so they would misjudge a requirement whose numbers get rounded."""
        graph = Graph()
        plan = self.plan(graph.fields(domains))
        values = {**vars(plan), CORES_USED.name: self.family.cores(self.problem, plan)}
        sizes = {name: getattr(value, "high", value) for name, value in values.items()}
        for requirement in self.query.requirements:
            requirement.check_sizes(self.query.target, sizes)
        graph.forget()

    def class_variables(self) -> set[str]:
        """Those that the family's `distinct_fields` depend on."""
        graph = Graph()
        domains = self.space().candidates
        plan = self.plan_of(graph.fields(domains))
        masks = [getattr(getattr(plan, name), "field_mask", 0) for name in self.family.distinct_fields]
        return {name for name in domains if any(mask & graph.mask_of([name]) for mask in masks)}

    def plan_of(self, variables: Variables) -> Any:
        return self.family.plan_type(**variables) if self._is_fully_pinned else self.plan(variables)

    @property
    def _is_fully_pinned(self) -> bool:
        return len(self.pins) == len(self.query.target.columns_of(self.family))

    def formula(self, variables: Variables) -> Formula:
        plan = self.plan_of(variables)
        conditions = [*self.constraints(plan), *self.query.requirements_met(plan).values()]
        if not self._is_fully_pinned:
            conditions += self.dominance(variables, plan)
        kinds = self.query.target.kinds_of(self.family)
        for excluded in self.query.excluded:
            if excluded[0] in kinds:
                pairs = zip(self.family.distinct_fields, excluded, strict=True)
                conditions.append(any_of(getattr(plan, name) != value for name, value in pairs))
        return Formula(conditions, self.objective(plan))

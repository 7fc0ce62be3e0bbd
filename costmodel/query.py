"""What is asked of a search, and what it answers. Neither needs the solver."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from tilesat.costmodel.algebra import PS_PER_US, Value
from tilesat.costmodel.column import Cell
from tilesat.costmodel.cost import Cost
from tilesat.costmodel.family import AnyFamily
from tilesat.costmodel.problem import AnyProblem, Pins
from tilesat.costmodel.registry import target_for
from tilesat.costmodel.requirement import CORES_USED, Requirement
from tilesat.costmodel.rule import broken
from tilesat.costmodel.target import Target


@dataclass(frozen=True)
class Query:
    """A problem, and what its plan must meet beyond the rules. Hashable and picklable."""

    problem: AnyProblem
    pins: Pins = field(default_factory=dict)
    # Each has been checked, and names only fields of this target.
    requirements: tuple[Requirement, ...] = ()
    # Values of a family's `distinct_fields` that the answer may not have.
    excluded: tuple[tuple[Any, ...], ...] = ()
    # If set, the answer is the plan of fewest cores that is this fast, and the fastest among those.
    deadline_ps: int | None = None
    # The pins are a whole plan that has been timed on a device. It is judged without the rules' margins.
    has_run: bool = False

    def __hash__(self) -> int:
        pins = frozenset(self.pins.items())
        return hash((self.problem, pins, self.requirements, self.excluded, self.deadline_ps))

    @property
    def target(self) -> Target:
        return target_for(self.problem.kernel)

    @cached_property
    def required_fields(self) -> frozenset[str]:
        """The fields that a requirement names and no pin fixes."""
        return frozenset(name for each in self.requirements for name in each.fields) - self.pins.keys()

    @cached_property
    def stated_plan(self) -> Any | None:
        """The plan, if the pins leave no field open. It may be illegal."""
        plan, families = self.target.stated_plan(self.pins), self.target.families_under(self.pins)
        if plan is None or len(families) == 1:
            return plan
        # One family's fields can be a subset of another's. If the problem suits only the larger, the plan is
        # incomplete.
        admitted = [family for family in families if not broken(family.admission_rules(self.problem))]
        return None if admitted and self.target.family_of(plan) not in admitted else plan

    @property
    def states_blocks(self) -> bool:
        """Whether the pins state the block sizes.

        Without them, a measured time cannot test the cost model.
        """
        families = self.target.families_under(self.pins)
        return any(self.pins.keys() >= set(family.block_fields) for family in families)

    def constrains(self, *names: str) -> bool:
        return any(name in self.pins or name in self.required_fields for name in names)

    def pinning(self, pins: Pins) -> "Query":
        return replace(self, pins={**self.pins, **pins})

    def at_m(self, m: int) -> "Query":
        """The same weight, with another number of rows. Raises InputError if that product is too large."""
        return replace(self, problem=self.problem.at_m(m))

    def requirements_met(self, plan: Any) -> dict[str, Value]:
        """Whether the plan meets each requirement, by its text, in the algebra."""
        if not self.requirements:
            return {}
        return self.requirements_met_by(
            {**vars(plan), CORES_USED.name: self.target.cores(self.problem, plan)}
        )

    def requirements_met_by(self, values: Mapping[str, Value]) -> dict[str, Value]:
        return {each.text: each.holds(self.target, values) for each in self.requirements}

    def breaches(self, plan: Any) -> list[str]:
        """Each rule and requirement that the plan breaks; empty if it may be the answer."""
        unmet = [text for text, is_met in self.requirements_met(plan).items() if not is_met]
        broken_rules = self.target.breaches(self.problem, plan, has_run=self.has_run)
        return [*broken_rules, *(f"require: the plan does not meet {text}" for text in unmet)]


@dataclass(frozen=True)
class Result:
    """A plan that has been checked and priced without the solver."""

    query: Query
    plan: Any
    time_ps: int
    # No plan that meets the query is faster. Equal to `time_ps` when the plan is proven best.
    bound_ps: int

    @classmethod
    def of(cls, query: Query, plan: Any, bound_ps: int | None = None, cost: Cost | None = None) -> "Result":
        """The result for a legal plan from outside a search. Its `cost` is worked out unless it is given."""
        cost = cost or query.target.cost(query.problem, plan)
        result = cls(query, plan, cost.time_ps, cost.time_ps if bound_ps is None else bound_ps)
        vars(result)["cost"] = cost
        return result

    @property
    def time_us(self) -> float:
        return self.time_ps / PS_PER_US

    @property
    def gap(self) -> float:
        return (self.time_ps - self.bound_ps) / self.time_ps

    @property
    def family(self) -> AnyFamily:
        return self.query.target.family_of(self.plan)

    @cached_property
    def cost(self) -> Cost:
        return self.family.cost(self.query.problem, self.plan)

    @property
    def cores(self) -> int:
        return int(self.family.cores(self.query.problem, self.plan))

    @property
    def settled_problem(self) -> AnyProblem:
        return self.query.target.settled(self.query.problem, self.plan)

    @property
    def option_cells(self) -> dict[str, Cell]:
        """With the choice that the plan makes for each option that was left to the solver."""
        return self.query.target.option_cells(self.settled_problem)

    @property
    def plan_cells(self) -> dict[str, Cell]:
        return self.query.target.plan_cells(self.plan)

    @property
    def setting_cells(self) -> dict[str, Cell]:
        """The plan and option cells: everything that a user must set to run the plan."""
        return self.plan_cells | self.option_cells

    @property
    def variant(self) -> tuple[Any, ...] | None:
        """Equal for plans that one compiled kernel runs on one chip. None for a family without variants."""
        problem, values = (
            self.query.problem,
            [getattr(self.plan, name) for name in self.family.variant_fields],
        )
        return (problem.profile.name, problem.kernel, *values) if values else None


@dataclass(frozen=True)
class Conflict:
    """Rules, pins and requirements that no plan meets together, though one does when any is dropped."""

    rules: tuple[str, ...]
    pins: tuple[str, ...]
    # One line for the `reason` column, with the amounts.
    reason: str
    requirements: tuple[str, ...] = ()

"""A family of plans: one set of fields, with its own rules and time. A target's families compete."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from tilesat.costmodel.algebra import Value
from tilesat.costmodel.column import Column
from tilesat.costmodel.cost import Cost
from tilesat.costmodel.problem import AnyProblem, Problem
from tilesat.costmodel.rule import Rule
from tilesat.hwprofiles.profile import Profile

PlanT = TypeVar("PlanT")


class PlanFamily(ABC, Generic[PlanT]):
    """A plan is a frozen dataclass with an attribute for the target's kind field and each of `columns`."""

    name: str
    # The values of the target's kind field, such as `strategy`, that mean this family.
    kinds: tuple[str, ...]
    plan_type: type[PlanT]
    # Families may share a column; they then give it the same meaning.
    columns: tuple[Column, ...]
    # Each of the next four tuples starts with the kind field. The first holds the fields that a text table
    # shows.
    headline_fields: tuple[str, ...]
    # Two plans "differ", for `--top`, when one of these does.
    distinct_fields: tuple[str, ...]
    # A measured time says something about the model only if its row states all of these.
    block_fields: tuple[str, ...]
    # The compile-time part of a plan, which `joint` shares between rows.
    variant_fields: tuple[str, ...] = ()
    # Fields that this family lacks, each with the value that describes what its kernel always does.
    implied_fields: tuple[tuple[str, int], ...] = ()

    def admission_rules(self, problem: AnyProblem) -> list[Rule]:
        """The rules that depend on the problem alone. The search skips the family if one is broken."""
        return []

    def is_meant_for(self, problem: AnyProblem) -> bool:
        """If no family admits the problem, only the families that are meant for it give their reasons."""
        return True

    @abstractmethod
    def rules(self, problem: AnyProblem, plan: PlanT) -> list[Rule]:
        """Every other hard rule, in an order and under names that do not depend on the plan."""

    @abstractmethod
    def time_ps(self, problem: AnyProblem, plan: PlanT) -> Value:
        """The predicted time of one occurrence, batch included."""

    @abstractmethod
    def cores(self, problem: AnyProblem, plan: PlanT) -> Value:
        """The cores that the plan occupies."""

    @abstractmethod
    def cost(self, problem: AnyProblem, plan: PlanT) -> Cost:
        """The breakdown of a legal plan's time."""

    def pricer(self, cases: Sequence[tuple[AnyProblem, PlanT]]) -> Callable[[Profile], Sequence[int]]:
        """A function that gives the cases' `time_ps` on another profile. A fit calls it many times."""
        return lambda profile: [
            self.time_ps(Problem(problem.matmul, profile, problem.kernel, problem.options), plan)
            for problem, plan in cases
        ]


AnyFamily = PlanFamily[Any]

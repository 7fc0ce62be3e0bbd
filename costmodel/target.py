"""What a target supplies: its plan type, rules, cost and baseline, all without a solver."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeAlias, TypeVar

from tilesat.costmodel.algebra import Value
from tilesat.costmodel.column import Cell, Column
from tilesat.costmodel.cost import Cost
from tilesat.costmodel.matmul import Matmul
from tilesat.costmodel.rule import Rule, broken
from tilesat.hwprofiles.errors import InputError
from tilesat.hwprofiles.profile import Profile

ChipT = TypeVar("ChipT")
OptionsT = TypeVar("OptionsT")
PlanT = TypeVar("PlanT")

# Plan fields that are held fixed, by column name, as `Column.parse` gives them.
Pins: TypeAlias = Mapping[str, Any]


class UnsupportedError(InputError):
    """The matmul is well formed, but this target cannot take its types or layout."""


@dataclass(frozen=True)
class Problem(Generic[ChipT, OptionsT]):
    """A matmul on a chip, with every default filled in. Hashable and picklable."""

    matmul: Matmul
    profile: Profile
    kernel: str
    # A frozen dataclass with one attribute for each of the target's option columns.
    options: OptionsT

    @property
    def chip(self) -> ChipT:
        chip: Any = self.profile.chips[self.kernel]
        return chip

    def at_m(self, m: int) -> "Problem[ChipT, OptionsT]":
        return replace(self, matmul=replace(self.matmul, m=m))


AnyProblem: TypeAlias = Problem[Any, Any]


@dataclass(frozen=True)
class WhatIf:
    """A neighbouring problem that `solve` also solves, to say what it would gain."""

    # Completes "... would take 12 us", such as "padding k to 4608".
    label: str
    problem: AnyProblem
    pins: Pins = field(default_factory=dict)
    # Whether to mention it even if it gains nothing.
    always_told: bool = False


class Target(ABC, Generic[PlanT]):
    """A plan is a frozen dataclass with one attribute for each plan column, named alike."""

    name: str
    kernels: tuple[str, ...]
    plan_type: Callable[..., PlanT]
    option_columns: tuple[Column, ...]
    plan_columns: tuple[Column, ...]
    # The keys of `Cost.cells`, each with a line of help.
    cost_columns: Mapping[str, str]
    # The few plan columns that a table for reading shows.
    headline_fields: tuple[str, ...]
    # Two plans "differ", for `--top`, when one of these does.
    distinct_fields: tuple[str, ...]
    # A measured time says something about the model only if its row states all of these.
    block_fields: tuple[str, ...]
    # The compile-time part of a plan, which `joint` shares between rows.
    variant_fields: tuple[str, ...] = ()

    @abstractmethod
    def problem(
        self, matmul: Matmul, profile: Profile, kernel: str, options: Mapping[str, Any]
    ) -> AnyProblem:
        """Fill in default types and options (`options` has only those given). Raises UnsupportedError."""

    @abstractmethod
    def rules(self, problem: AnyProblem, plan: PlanT) -> list[Rule]:
        """Every hard rule, in an order and under names that do not depend on the plan."""

    @abstractmethod
    def time_ps(self, problem: AnyProblem, plan: PlanT) -> Value:
        """The predicted time of one occurrence, batch included."""

    @abstractmethod
    def cores(self, problem: AnyProblem, plan: PlanT) -> Value:
        """The cores that the plan occupies."""

    @abstractmethod
    def cost(self, problem: AnyProblem, plan: PlanT) -> Cost:
        """The full account of a legal plan."""

    @abstractmethod
    def baseline(self, problem: AnyProblem) -> Pins:
        """What people do without tilesat. The solver fills the fields that it leaves out."""

    def what_ifs(self, problem: AnyProblem, plan: PlanT) -> list[WhatIf]:
        return []

    def published_time_ps(self, problem: AnyProblem, plan: PlanT) -> int | None:
        """The time by the vendor's own formula, if there is one. `validate` scores it beside ours."""
        return None

    def pricer(self, cases: Sequence[tuple[AnyProblem, PlanT]]) -> Callable[[Profile], Sequence[int]]:
        """A function that gives the cases' `time_ps` on another profile. A fit calls it many times."""
        return lambda profile: [
            self.time_ps(Problem(problem.matmul, profile, problem.kernel, problem.options), plan)
            for problem, plan in cases
        ]

    def plan_cells(self, plan: PlanT) -> dict[str, Cell]:
        return {column.name: column.show(getattr(plan, column.name)) for column in self.plan_columns}

    def option_cells(self, problem: AnyProblem) -> dict[str, Cell]:
        return {
            column.name: column.show(getattr(problem.options, column.name)) for column in self.option_columns
        }

    def pin_cells(self, pins: Pins) -> dict[str, Cell]:
        return {
            column.name: column.show(pins[column.name]) for column in self.plan_columns if column.name in pins
        }

    def breaches(self, problem: AnyProblem, plan: PlanT) -> list[str]:
        """Each rule that the plan breaks, with its amounts; empty for a legal plan."""
        return [rule.reason(self.plan_cells(plan)) for rule in broken(self.rules(problem, plan))]

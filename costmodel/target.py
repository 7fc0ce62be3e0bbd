"""What a target supplies: its options, its families of plans and its baseline, all without a solver."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import Any

from tilesat.costmodel.algebra import Value
from tilesat.costmodel.column import Cell, Column, choice_column
from tilesat.costmodel.cost import Cost
from tilesat.costmodel.family import AnyFamily
from tilesat.costmodel.matmul import Matmul
from tilesat.costmodel.problem import AnyProblem, Pins
from tilesat.costmodel.rule import Rule, broken
from tilesat.hwprofiles.profile import Profile


@dataclass(frozen=True)
class WhatIf:
    """A neighbouring problem that `solve` also solves, to say what it would gain."""

    # Completes "... would take 12 us", such as "padding k to 4608".
    label: str
    problem: AnyProblem
    pins: Pins = field(default_factory=dict)
    # Whether to mention it even if it gains nothing.
    always_told: bool = False


@dataclass(frozen=True)
class Restated:
    """The pins, options and requirements that the values of `Target.alias_columns` stand for."""

    pins: Pins
    options: Mapping[str, Any] = field(default_factory=dict)
    requirements: Sequence[str] = ()


class Target(ABC):
    name: str
    kernels: tuple[str, ...]
    option_columns: tuple[Column, ...]
    # The plan field that tells the families apart, with its line of help.
    kind_field: str
    kind_help: str
    # Ties go to the earlier family.
    families: tuple[AnyFamily, ...]
    # The keys of `Cost.cells`. docs/table.md says what each means.
    cost_columns: tuple[str, ...]
    # Other ways to state plan fields, and the fields that each stands for. No result fills them.
    alias_columns: tuple[Column, ...] = ()
    alias_fields: Mapping[str, tuple[str, ...]] = MappingProxyType({})

    @abstractmethod
    def problem(
        self, matmul: Matmul, profile: Profile, kernel: str, options: Mapping[str, Any]
    ) -> AnyProblem:
        """Fill in default types and options (`options` has only those given). Raises UnsupportedError."""

    @abstractmethod
    def baseline(self, problem: AnyProblem) -> Pins | None:
        """What people do without tilesat, if known. The solver fills the fields that it leaves out."""

    def restated(self, problem: AnyProblem, pins: Pins, aliases: Mapping[str, Any]) -> Restated:
        raise NotImplementedError

    def tensor_pins(self, problem: AnyProblem, pins: Pins) -> Pins:
        """The pins that say how an input is laid out in memory. They hold for the baseline too."""
        return {}

    def baseline_under(self, problem: AnyProblem, tensor_pins: Pins) -> Pins | None:
        return self.baseline(problem)

    def names_default(self, kind_cell: object) -> bool:
        """Whether a row's kind says that the vendor's library chose the plan."""
        return False

    def left_to_vendor(self, problem: AnyProblem, pins: Pins) -> tuple[AnyProblem, Pins]:
        """For a row that left the plan to the vendor's library: the problem as it is run, and the plan."""
        raise NotImplementedError

    def options_under(self, options: Mapping[str, Any], pins: Pins) -> Mapping[str, Any]:
        """The given options, and those that the pins imply."""
        return options

    def settled(self, problem: AnyProblem, plan: Any) -> AnyProblem:
        """The problem, with each option that was left to the solver set to the value that the plan needs."""
        return problem

    def baseline_problem(self, problem: AnyProblem) -> AnyProblem:
        """The problem that `baseline` solves. It differs where the baseline runs with other options."""
        return problem

    def baseline_cells(self, problem: AnyProblem) -> Mapping[str, Cell]:
        """The cost columns that describe the baseline, where the target has any."""
        return {}

    def on_later_release(self, problem: AnyProblem) -> AnyProblem | None:
        """The problem on a later release of the vendor's library, if that could allow a faster plan."""
        return None

    def what_ifs(self, problem: AnyProblem, plan: Any) -> list[WhatIf]:
        return []

    def published_time_ps(self, problem: AnyProblem, plan: Any) -> int | None:
        """The time by the vendor's own formula, if there is one. `validate` scores it beside ours."""
        return None

    @cached_property
    def kind_column(self) -> Column:
        kinds = list(dict.fromkeys(kind for family in self.families for kind in family.kinds))
        return choice_column(self.kind_field, self.kind_help, kinds)

    @cached_property
    def plan_columns(self) -> tuple[Column, ...]:
        """The columns of all families. A row fills only those of its own family."""
        by_name = {column.name: column for family in self.families for column in self.columns_of(family)}
        return tuple(by_name.values())

    def columns_of(self, family: AnyFamily) -> tuple[Column, ...]:
        return (self.kind_column, *family.columns)

    def fields_of(self, family: AnyFamily) -> list[str]:
        return [column.name for column in self.columns_of(family)]

    def kinds_of(self, family: AnyFamily) -> list[int]:
        """The family's kinds, as the kind column holds them."""
        return [self.kind_column.labels.index(kind) for kind in family.kinds]

    def family_of(self, plan: Any) -> AnyFamily:
        return next(family for family in self.families if type(plan) is family.plan_type)

    def families_under(self, pins: Pins) -> list[AnyFamily]:
        """The families that have every pinned field, and the pinned kind."""
        return [
            family
            for family in self.families
            if pins.keys() <= set(self.fields_of(family))
            and (self.kind_field not in pins or pins[self.kind_field] in self.kinds_of(family))
        ]

    def without_implied(self, pins: Pins) -> Pins:
        """The pins without those that the pinned kind implies anyway. Vendors' tables state such values."""
        for family in self.families:
            if pins.get(self.kind_field) in self.kinds_of(family):
                return {name: pin for name, pin in pins.items() if (name, pin) not in family.implied_fields}
        return pins

    def stated_plan(self, pins: Pins) -> Any | None:
        """The plan, if the pins leave none of its fields open. It may be illegal."""
        for family in self.families_under(pins):
            if len(pins) == len(self.columns_of(family)):
                return family.plan_type(**pins)
        return None

    def rules(self, problem: AnyProblem, plan: Any) -> list[Rule]:
        family = self.family_of(plan)
        return [*family.admission_rules(problem), *family.rules(problem, plan)]

    def breaches(self, problem: AnyProblem, plan: Any, *, has_run: bool = False) -> list[str]:
        """Each rule that the plan breaks, with its amounts; empty for a legal plan."""
        family = self.family_of(plan)
        rules = broken(family.admission_rules(problem), has_run=has_run) or broken(
            family.rules(problem, plan), has_run=has_run
        )
        return [rule.reason(self.plan_cells(plan)) for rule in rules]

    def time_ps(self, problem: AnyProblem, plan: Any) -> Value:
        return self.family_of(plan).time_ps(problem, plan)

    def cores(self, problem: AnyProblem, plan: Any) -> Value:
        return self.family_of(plan).cores(problem, plan)

    def cost(self, problem: AnyProblem, plan: Any) -> Cost:
        return self.family_of(plan).cost(problem, plan)

    @cached_property
    def headline_fields(self) -> tuple[str, ...]:
        """The `headline_fields` of all families together."""
        return tuple(dict.fromkeys(name for family in self.families for name in family.headline_fields))

    @cached_property
    def variant_fields(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for family in self.families for name in family.variant_fields))

    def plan_cells(self, plan: Any) -> dict[str, Cell]:
        return _cells(self.columns_of(self.family_of(plan)), vars(plan))

    def option_cells(self, problem: AnyProblem) -> dict[str, Cell]:
        return _cells(self.option_columns, vars(problem.options))

    def pin_cells(self, pins: Pins) -> dict[str, Cell]:
        return _cells(self.plan_columns, pins)


def _cells(columns: Sequence[Column], values: Mapping[str, Any]) -> dict[str, Cell]:
    return {column.name: column.show(values[column.name]) for column in columns if column.name in values}

"""A plan and what a device measured for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from tilesat.costmodel.cells import parse_float
from tilesat.costmodel.family import AnyFamily
from tilesat.costmodel.problem import AnyProblem
from tilesat.costmodel.query import Query
from tilesat.costmodel.registry import target_for
from tilesat.costmodel.target import Target
from tilesat.hwprofiles.errors import InputError
from tilesat.solver.registry import search_for
from tilesat.tables.queries import Cells, is_empty

Shape: TypeAlias = tuple[int, int, int]


class Case(NamedTuple):
    problem: AnyProblem
    plan: Any

    @property
    def target(self) -> Target:
        return target_for(self.problem.kernel)

    @property
    def family(self) -> AnyFamily:
        return self.target.family_of(self.plan)


@dataclass(frozen=True)
class Timing:
    name: str
    case: Case
    # Microseconds; or, where only a speedup is known, the time as a multiple of the reference's.
    measured: float
    # Rows timed together. They share an offset in the fit, and are ranked against each other.
    group: str
    reference: Case | None = None
    # Host time that is inside `measured` and is no part of the model's time.
    host_us: float = 0.0
    weight: float = 1.0
    # Options that the publisher does not give. They are priced at a guess, and are no evidence for it.
    unstated: tuple[str, ...] = ()
    # Where the figure was published.
    credit: Mapping[str, str] = field(default_factory=dict, compare=False)

    @property
    def shape(self) -> Shape:
        matmul = self.case.problem.matmul
        return matmul.m, matmul.k, matmul.n

    @property
    def shows_error(self) -> bool:
        """False for the reference of a speedup, which is 1 against itself whatever the model says."""
        return self.reference != self.case

    @property
    def source(self) -> str:
        return self.credit.get("source_repo", "")

    @property
    def dataset(self) -> str:
        return self.credit.get("dataset") or self.source


@dataclass(frozen=True)
class Prediction:
    timing: Timing
    # In the unit of `timing.measured`, host time included.
    predicted: float
    # The prediction interval of the device's time, where one was asked for and can be given.
    interval_us: tuple[float, float] | None = None
    # What the fit left out with the timing, in a validation: its "shape" or its "source".
    hold_out: str = ""

    @property
    def error(self) -> float:
        return self.predicted / self.timing.measured - 1


def case_of(query: Query) -> Case:
    """The row's plan, with its open fields filled by the solver. A full plan is not checked."""
    plan = query.stated_plan
    if plan is None:
        search = search_for(query.problem.kernel)
        found = search.best(query)
        if found is None:
            raise InputError(search.conflict(query).reason)
        plan = found.plan
    return Case(query.problem, plan)


def read_amount(row: Cells, column: str, default: float) -> float:
    if is_empty(row.get(column)):
        return default
    amount = parse_float(row[column], column)
    if amount < 0:
        raise InputError(f"{column} must be 0 or more, not {row[column]!r}")
    return amount

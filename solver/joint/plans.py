"""The inputs and results of the joint searches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tilesat.costmodel.query import Query, Result
from tilesat.costmodel.ttnn.options import Options, with_each_weight_layout


def with_each_layout(query: Query) -> list[Query]:
    """One query for each DRAM layout of B if the query leaves that open, or else just the query."""
    if not isinstance(query.problem.options, Options):
        return [query]
    return [replace(query, problem=problem) for problem in with_each_weight_layout(query.problem)]


@dataclass(frozen=True)
class JointRow:
    query: Query
    # What one picosecond of this row adds to the total: `count` times the weight of its token count.
    weight: float
    # Rows with the same key multiply by the same stored matrices, of which there are `copies`.
    matrix_key: str = ""
    copies: int = 1
    # The row's own optimum, if the caller has it already.
    alone: Result | None = None


@dataclass(frozen=True)
class CurvePoint:
    """The least weighted total with at most this many variants. It is infinite if some row has no plan."""

    variants: int
    total_ps: float
    bound_ps: float
    # The total of a greedy choice, which adds the most helpful of the rows' own best variants each time.
    greedy_ps: float
    # Works out the plan of each row, where the total is finite.
    plans: Callable[[], Sequence[Any]] | None = field(default=None, compare=False)


@dataclass(frozen=True)
class JointPlans:
    """A plan for each row, or no plans and the reason."""

    plans: tuple[Any, ...]
    total_ps: float
    # No choice of plans, from the whole plan space, has a lower total.
    bound_ps: float
    reason: str = ""
    # Lines for the user, such as the bytes that each bank holds.
    notes: tuple[str, ...] = ()
    # For one variant, two, and so on, where their number was limited.
    curve: tuple[CurvePoint, ...] = ()
    # Each row's query with its weight's layout filled in, if the search chose layouts.
    queries: tuple[Query, ...] = ()


@dataclass(frozen=True)
class Span:
    """Consecutive values of m that one variant serves."""

    first_m: int
    last_m: int
    # The variant's best plan at `last_m`.
    found: Result
    # The values of m at which the variant was compared with the optimum, and its largest loss among them.
    checked: tuple[int, ...]
    loss: float


@dataclass(frozen=True)
class Dispatch:
    """Spans that cover a range of m, or none at all and the reason."""

    spans: tuple[Span, ...]
    # No table, from the whole plan space, has fewer spans.
    least_spans: int
    reason: str = ""

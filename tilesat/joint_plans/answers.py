"""What both kinds of joint table share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from tilesat.batches.answering import ratio
from tilesat.costmodel.algebra import PS_PER_US
from tilesat.costmodel.column import Cell
from tilesat.costmodel.query import Query, Result
from tilesat.tables.table import Table
from tilesat.tables.task import Cells, Row, Task, read_columns, shape_text

CURVE_COLUMNS = (
    *("hw", "kernel", "max_configs", "status", "total_us", "gap", "joint_loss"),
    *("greedy_us", "greedy_loss"),
)
VariantKey: TypeAlias = tuple[Cell, ...]


@dataclass(frozen=True)
class Outcome:
    table: Table
    # The weighted total for each limit on the variants, up to the one asked for.
    curve: Table = field(default_factory=lambda: Table(CURVE_COLUMNS, []))
    # What a reader should know about each chip's joint problem.
    remarks: Sequence[str] = ()


def found_of(task: Task, cells: Cells) -> Result:
    """A search's answer, from the cells that a runner gave for it."""
    plan = task.target.stated_plan(read_columns(cells, task.target.plan_columns))
    found = task.search.checked(Query(task.problem, task.pins), plan)
    return Result(found.query, plan, found.time_ps, found.time_ps - round(found.time_ps * cells["gap"]))


def proof_cells(value: float, bound: float) -> Row:
    gap = ratio(max(0.0, 1 - bound / value))
    return {"status": "feasible" if gap else "optimal", "gap": gap}


def loss_cells(time_ps: float, alone_ps: float) -> Row:
    return {"alone_us": alone_ps / PS_PER_US, "joint_loss": loss(time_ps, alone_ps)}


def loss(time: float, best: float) -> float:
    """Sums of floats differ in their last digits, which are no loss."""
    return ratio(round(time / best - 1, 10)) + 0.0


def weight_text(row: Cells) -> str:
    """What a dispatch table is for, in words."""
    name = "" if row.get("name") is None else f"{row['name']}: "
    return f"{name}{shape_text({**row, 'm': 'any'})} on {row.get('hw')} ({row.get('kernel')})"


def variant_key(row: Cells, fields: Iterable[str]) -> VariantKey:
    return tuple(row[name] for name in ("hw", "kernel", *fields))


def number_variants(rows: Iterable[Row], tasks: Iterable[Task | None]) -> None:
    """From 1, in order of first appearance."""
    numbers: dict[Any, int] = {}
    for row, task in zip(rows, tasks, strict=True):
        if task and task.target.variant_fields and row.get("time_us") is not None:
            key = variant_key(row, task.target.variant_fields)
            row["variant_id"] = numbers.setdefault(key, len(numbers) + 1)

"""What the tables of `joint` have in common, with or without --dispatch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tilesat.batches.rows import ratio
from tilesat.costmodel.query import Result
from tilesat.tables.queries import Row
from tilesat.tables.table import Table

_PROOF_COLUMNS = ("status", "total_us", "gap", "joint_loss")
CURVE_COLUMNS = ("hw", "kernel", "max_configs", *_PROOF_COLUMNS, "greedy_us", "greedy_loss")


@dataclass(frozen=True)
class JointTables:
    plans: Table
    # The weighted total for each limit on the variants, up to the one asked for.
    curve: Table
    # What a reader should know about each chip's joint problem.
    remarks: Sequence[str]


def loss(time: float, best: float) -> float:
    """The fraction by which `time` exceeds `best`, rounded so that floating-point noise shows no loss."""
    return ratio(round(time / best - 1, 10)) + 0.0


def variant_cells(result: Result, numbers: dict[Any, int]) -> Row:
    """Variants are numbered from 1, in order of first appearance. `numbers` has those seen so far."""
    return {"variant_id": numbers.setdefault(result.variant, len(numbers) + 1)} if result.variant else {}

"""Marks the rows of a model whose weights the device cannot hold."""

from collections.abc import Sequence
from typing import Any

from tilesat.costmodel.capacity import device_bytes, memory_warning, weight_bytes
from tilesat.costmodel.query import Query
from tilesat.tables.queries import Row
from tilesat.tables.totals import groups


def mark_oversized_models(rows: Sequence[Row], queries: Sequence[Query | None]) -> None:
    """A model's rows have `tokens` or `weight_copies`; a log's `count` is of calls."""
    if not any(row.get("tokens") or row.get("weight_copies") for row in rows):
        return
    problems = {id(row): query.problem for row, query in zip(rows, queries, strict=True) if query}
    for group in groups(rows):
        weights = [(problems[id(row)], _copies(row)) for row in group.counted if id(row) in problems]
        needed_bytes = sum(copies * weight_bytes(problem) for problem, copies in weights)
        held_bytes = device_bytes(weights[0][0]) if weights else 0
        if warning := memory_warning("the model's weights", needed_bytes, held_bytes):
            for row in group.rows:
                row["memory_warning"] = row.get("memory_warning") or warning


def _copies(row: Any) -> int:
    if isinstance(row.get("weight_copies"), int):
        return int(row["weight_copies"])
    matrices_a_call = 1 if row.get("shared_b") else row["batch"]
    return int(row["count"] * matrices_a_call) if row.get("tokens") else 0

"""Whether a device's memory holds a matmul's tensors, or a model's weights."""

import re
from collections.abc import Sequence
from typing import Any

from tilesat.costmodel.problem import AnyProblem
from tilesat.costmodel.query import Query
from tilesat.tables.queries import Row
from tilesat.tables.totals import groups

_GIB = 2**30
# The bits that an element's share of its block's exponent adds, by the start of the type's name.
_EXPONENT_BITS = {"bfp": 8 / 16, "mx": 8 / 32}


def device_bytes(problem: AnyProblem) -> float:
    """The size of the device's memory; 0 if the profile does not state it."""
    chip = problem.chip
    return float(chip.banks * chip.bank_bytes if hasattr(chip, "bank_bytes") else chip.hbm_gib * _GIB)


def _weight_bytes(problem: AnyProblem) -> float:
    """The size of one B matrix, without padding."""
    matmul = problem.matmul
    bits = int(re.findall(r"\d+", matmul.b_dtype)[0])
    shared_bits = sum(more for start, more in _EXPONENT_BITS.items() if matmul.b_dtype.startswith(start))
    return matmul.k * matmul.n * (bits + shared_bits) / 8


def memory_warning(what: str, needed_bytes: float, held_bytes: float) -> str | None:
    if not 0 < held_bytes < needed_bytes:
        return None
    return f"{what} take {needed_bytes / _GIB:.4g} GiB, and the device holds {held_bytes / _GIB:.4g} GiB"


def mark_oversized_models(rows: Sequence[Row], queries: Sequence[Query | None]) -> None:
    """Fills `memory_warning` where a model's weights do not fit the device.

    Only rows with `tokens` or `weight_copies` are a model's. A log's `count` counts calls, and not weights.
    """
    if not any(row.get("tokens") or row.get("weight_copies") for row in rows):
        return
    problems = {id(row): query.problem for row, query in zip(rows, queries, strict=True) if query}
    for group in groups(rows):
        weights = [(problems[id(row)], _copies(row)) for row in group.counted if id(row) in problems]
        needed_bytes = sum(copies * _weight_bytes(problem) for problem, copies in weights)
        held_bytes = device_bytes(weights[0][0]) if weights else 0
        if warning := memory_warning("the model's weights", needed_bytes, held_bytes):
            for row in group.rows:
                row["memory_warning"] = row.get("memory_warning") or warning


def _copies(row: Any) -> int:
    if isinstance(row.get("weight_copies"), int):
        return int(row["weight_copies"])
    matrices_a_call = 1 if row.get("shared_b") else row["batch"]
    return int(row["count"] * matrices_a_call) if row.get("tokens") else 0

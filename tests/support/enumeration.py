"""Exhaustive search with NumPy: the oracle of the tests and the benchmark. No bounds, no solver."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tilesat.solver.engine.space import Choice, Space

CHUNK_PLANS = 2**14


def size(space: Space) -> int:
    return math.prod(len(values) for values in space.candidates.values())


def legal_plans(space: Space) -> Iterator[tuple[dict[str, NDArray[np.int64]], NDArray[np.int64]]]:
    """Every choice that meets the conditions, with its objective, in chunks and in the tie-break's order."""
    candidates = {name: np.array(values, dtype=np.int64) for name, values in space.candidates.items()}
    shape, count = tuple(map(len, candidates.values())), size(space)
    for start in range(0, count, CHUNK_PLANS):
        indices = np.unravel_index(np.arange(start, min(start + CHUNK_PLANS, count)), shape)
        values = {name: candidates[name][index] for name, index in zip(candidates, indices, strict=True)}
        conditions, objective = space.formula(values)
        legal = np.ones(len(indices[0]), dtype=bool)
        for condition in [*conditions, space.ceiling is None or objective <= space.ceiling]:
            legal &= np.asarray(condition, dtype=bool)
        if legal.any():
            yield (
                {name: values[name][legal] for name in values},
                np.broadcast_to(objective, legal.shape)[legal],
            )


def exhaustive_best(space: Space) -> tuple[Choice, int] | None:
    """The first choice of least objective, and that objective."""
    best: tuple[Choice, int] | None = None
    for values, objectives in legal_plans(space):
        first = int(objectives.argmin())
        if best is None or objectives[first] < best[1]:
            best = {name: int(column[first]) for name, column in values.items()}, int(objectives[first])
    return best

"""Exhaustive search with NumPy: the oracle of the tests and the benchmark. No bounds, no solver."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tilesat.solver.engine.space import Choice, Space

CHUNK_PLANS = 2**17


def size(space: Space) -> int:
    return math.prod(len(values) for values in space.candidates.values())


def columns_of(table: NDArray[np.int64], rows: NDArray[np.int64]) -> list[NDArray[np.int64]]:
    """For a field that stands for several: each column of its table, at these rows."""
    return [column[rows] for column in table.T]


def legal_plans(space: Space) -> Iterator[tuple[dict[str, NDArray[np.int64]], NDArray[np.int64]]]:
    """Every choice that meets the conditions, with its objective, in chunks and in the tie-break's order."""
    candidates = {name: np.array(values, dtype=np.int64) for name, values in space.candidates.items()}
    shape = tuple(map(len, candidates.values()))
    # Each late field has an axis of its own, so a term is computed only over the fields that it depends on.
    early = next(at for at in range(1, len(shape) + 1) if math.prod(shape[at:]) <= CHUNK_PLANS)
    count, step = math.prod(shape[:early]), CHUNK_PLANS // max(1, math.prod(shape[early:]))
    for start in range(0, count, step):
        positions = np.arange(start, min(start + step, count))
        first, *late = np.ix_(positions, *map(np.arange, shape[early:]))
        indices = [each.reshape(first.shape) for each in np.unravel_index(positions, shape[:early])] + late
        values = {name: candidates[name][index] for name, index in zip(candidates, indices, strict=True)}
        conditions, objective = space.formula(values)
        legal = np.ones((len(first), *shape[early:]), dtype=bool)
        for condition in [*conditions, space.ceiling is None or objective <= space.ceiling]:
            legal &= np.asarray(condition, dtype=bool)
        if legal.any():
            yield (
                {name: np.broadcast_to(column, legal.shape)[legal] for name, column in values.items()},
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

"""CP-SAT cuts a line of rows into the fewest runs of one variant each. Importing it imports OR-Tools."""

from itertools import pairwise

import numpy as np
from ortools.sat.python import cp_model

from tilesat.solver.engine.box_bounds import Indices
from tilesat.solver.engine.cpsat import new_solver, solve
from tilesat.solver.joint.row_bounds import Times

WORK_LIMIT = 2.0
# The greatest loss of any row becomes this many units.
LOSS_UNITS = 100_000


def cover(losses: Times, start: Indices) -> Indices:
    """For each row, a line of `losses` that is finite there: the fewest changes, and then the least loss.

    `start` is such a choice, and stands if the work limit ends the search with none.
    """
    allowed = np.isfinite(losses)
    # Neighbours that have the same choices, the same best one and the same start are decided together.
    traits = np.vstack([allowed, losses.argmin(axis=0), start])
    edges = [0, *(np.flatnonzero(np.diff(traits).any(axis=0)) + 1).tolist(), len(start)]
    excess = np.where(allowed, losses - losses.min(axis=0), 0)
    units = np.rint(excess / max(excess.max(), np.finfo(float).eps) * LOSS_UNITS).astype(np.int64)

    model = cp_model.CpModel()
    stretches: list[dict[int, cp_model.IntVar]] = []
    run_starts, loss_terms = [], []
    for first, end in pairwise(edges):
        serves = {line: model.new_bool_var("") for line in np.flatnonzero(allowed[:, first]).tolist()}
        model.add_exactly_one(serves.values())
        for line, variable in serves.items():
            starts_run = model.new_bool_var("")
            model.add(starts_run >= variable - (stretches[-1].get(line, 0) if stretches else 0))
            model.add_hint(variable, bool(line == start[first]))
            model.add_hint(starts_run, bool(line == start[first] and (not first or line != start[first - 1])))
            run_starts.append(starts_run)
            loss_terms.append(int(units[line, first:end].sum()) * variable)
        stretches.append(serves)
    model.add(sum(run_starts) <= np.count_nonzero(np.diff(start)) + 1)
    model.minimize((LOSS_UNITS * len(start) + 1) * sum(run_starts) + sum(loss_terms))

    solver = new_solver(WORK_LIMIT)
    # The model is a path through a network, whose linear relaxation is exact.
    solver.parameters.linearization_level = 2
    if not solve(solver, model):
        return start
    chosen = [next(line for line in serves if solver.value(serves[line])) for serves in stretches]
    return np.repeat(chosen, np.diff(edges))

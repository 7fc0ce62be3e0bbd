"""CP-SAT chooses the variants, and the one that serves each row. Importing it imports OR-Tools."""

from collections.abc import Sequence

import numpy as np
from ortools.sat.python import cp_model

from tilesat.solver.engine.cpsat import new_solver, solve
from tilesat.solver.joint.pricing import total
from tilesat.solver.joint.row_bounds import Times

WORK_LIMIT = 1.0
# Costs become integers, with the total of the starting choice at this many units.
TOTAL_UNITS = 2**44


def select(costs: Times, count: int, start: Sequence[int], ceilings: Times) -> tuple[list[int], float]:
    """At most `count` lines of least total, and a bound on it. `start` is a choice that serves every row.

    Apart from the way that `start` serves them, rows are only served below their ceilings.
    """
    least, start_total = costs.min(axis=0), total(costs, start)
    units_per_cost = TOTAL_UNITS / max(start_total, np.finfo(float).tiny * TOTAL_UNITS)
    model = cp_model.CpModel()
    used = [model.new_bool_var("") for _ in costs]
    model.add(sum(used) <= count)
    for line, variable in enumerate(used):
        model.add_hint(variable, line in start)
    excess = []
    for row, column in enumerate(costs.T):
        first = min(start, key=lambda line: costs[line, row])
        allowed = (column < ceilings[row]) & (column - least[row] <= start_total)
        serves = {line: model.new_bool_var("") for line in sorted({first, *np.flatnonzero(allowed).tolist()})}
        model.add_exactly_one(serves.values())
        for line, variable in serves.items():
            model.add_implication(variable, used[line])
            model.add_hint(variable, line == first)
            excess.append(int((column[line] - least[row]) * units_per_cost) * variable)
    model.minimize(sum(excess))

    solver = new_solver(WORK_LIMIT)
    # The linear relaxation of this model is nearly exact.
    solver.parameters.linearization_level = 2
    if not solve(solver, model):
        return list(start), float(least.sum())
    chosen = [line for line, variable in enumerate(used) if solver.value(variable)]
    bound = float(least.sum()) + solver.best_objective_bound / units_per_cost
    return (chosen if total(costs, chosen) < start_total else list(start)), bound

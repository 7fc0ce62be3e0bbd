"""The p-median problem: choose at most N variants to minimise the total, with each row on its cheapest one.

`costs[variant, row]` is a row's cost under a variant. A choice is a list of indices along the first axis.
"""

from collections.abc import Sequence

import numpy as np
from ortools.sat.python import cp_model

from tilesat.solver.engine.boxes import Times
from tilesat.solver.engine.cpsat import new_solver, solve

# Totals this close, as a fraction, count as equal: sums of floats are not exact.
TOLERANCE = 1e-10
WORK_LIMIT = 1.0
# Costs become integers, with the incumbent's total at this many units.
TOTAL_UNITS = 2**44


def total(costs: Times, chosen: Sequence[int]) -> float:
    return float(costs[list(chosen)].min(axis=0).sum())


def select(costs: Times, count: int, incumbent: Sequence[int], ceilings: Times) -> tuple[list[int], float]:
    """The indices of at most `count` variants with the least total, and a lower bound on that total.

    A variant may serve a row only at a cost below the row's ceiling, or as it does in the incumbent.
    """
    least, incumbent_total = costs.min(axis=0), total(costs, incumbent)
    units_per_cost = TOTAL_UNITS / max(incumbent_total, np.finfo(float).tiny * TOTAL_UNITS)
    model = cp_model.CpModel()
    used = [model.new_bool_var("") for _ in costs]
    model.add(sum(used) <= count)
    for index, variable in enumerate(used):
        model.add_hint(variable, index in incumbent)
    excess = []
    for row, column in enumerate(costs.T):
        first = min(incumbent, key=lambda index: costs[index, row])
        allowed = (column < ceilings[row]) & (column - least[row] <= incumbent_total)
        serves = {
            index: model.new_bool_var("") for index in sorted({first, *np.flatnonzero(allowed).tolist()})
        }
        model.add_exactly_one(serves.values())
        for index, variable in serves.items():
            model.add_implication(variable, used[index])
            model.add_hint(variable, index == first)
            excess.append(int((column[index] - least[row]) * units_per_cost) * variable)
    model.minimize(sum(excess))

    solver = new_solver(WORK_LIMIT)
    # The linear relaxation of this model is nearly exact.
    solver.parameters.linearization_level = 2
    if not solve(solver, model):
        return list(incumbent), float(least.sum())
    chosen = [index for index, variable in enumerate(used) if solver.value(variable)]
    bound = float(least.sum()) + solver.best_objective_bound / units_per_cost
    return (chosen if total(costs, chosen) < incumbent_total else list(incumbent)), bound


def greedy(costs: Times, count: int, start: Sequence[int] = ()) -> list[int]:
    """Adds variants one at a time, each time the one that serves the most further rows, then saves most."""
    chosen = list(start)
    while len(chosen) < count:
        after = np.minimum(costs, costs[chosen].min(axis=0, initial=np.inf))
        unserved = np.isinf(after)
        chosen.append(int(np.lexsort((np.where(unserved, 0, after).sum(axis=1), unserved.sum(axis=1)))[0]))
    return chosen


def interchange(costs: Times, chosen: list[int]) -> list[int]:
    """Replace one variant at a time for as long as that helps."""
    for position in range(len(chosen)):
        trial = greedy(costs, len(chosen), chosen[:position] + chosen[position + 1 :])
        if total(costs, trial) < total(costs, chosen) * (1 - TOLERANCE):
            return interchange(costs, trial)
    return chosen

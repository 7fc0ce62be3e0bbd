"""Quick choices among variants of known cost: the figure to beat, and a start for CP-SAT."""

from collections.abc import Sequence

import numpy as np

from tilesat.solver.joint.pricing import TOLERANCE, total
from tilesat.solver.joint.row_bounds import Times


def greedy(costs: Times, count: int, start: Sequence[int] = ()) -> list[int]:
    """Add, one at a time, the variant that serves most further rows, and then saves most."""
    chosen = list(start)
    while len(chosen) < count:
        chosen.append(_best_addition(costs, chosen))
    return chosen


def exchanged(costs: Times, start: Sequence[int]) -> list[int]:
    """Replace one variant at a time for as long as that helps."""
    chosen, improved = list(start), True
    while improved:
        improved = False
        for position in range(len(chosen)):
            others = chosen[:position] + chosen[position + 1 :]
            trial = [*others[:position], _best_addition(costs, others), *others[position:]]
            if total(costs, trial) < total(costs, chosen) * (1 - TOLERANCE):
                chosen, improved = trial, True
    return chosen


def _best_addition(costs: Times, chosen: list[int]) -> int:
    after = np.minimum(costs, costs[chosen].min(axis=0, initial=np.inf))
    unserved = np.isinf(after)
    return int(np.lexsort((np.where(unserved, 0, after).sum(axis=1), unserved.sum(axis=1)))[0])

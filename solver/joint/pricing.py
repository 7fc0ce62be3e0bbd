"""Prices for the rows, and what they prove. A matrix of costs has a line for each variant.

Give each row a price. A variant's gain is the sum of what it saves on the rows that it serves below their
price. Any N variants then cost at least the sum of the prices less their N gains, whatever the prices are.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tilesat.solver.engine.box_bounds import Indices
from tilesat.solver.joint.row_bounds import Mask, Times

# Totals this close, as a fraction, count as equal: sums of floats are not exact.
TOLERANCE = 1e-10
ASCENT_STEPS = 1500
STALLED_STEPS = 25
LEAST_STEP = 1e-3
CHUNK_COSTS = 2**17


def gains(costs: Times, prices: Times) -> Times:
    step = max(1, CHUNK_COSTS // len(prices))
    paid = [np.minimum(costs[at : at + step], prices).sum(axis=1) for at in range(0, len(costs), step)]
    return prices.sum() - np.concatenate([np.zeros(0), *paid])


def total(costs: Times, chosen: Sequence[int]) -> float:
    return float(costs[list(chosen)].min(axis=0).sum())


@dataclass(frozen=True)
class Screen:
    """Passes the variants that could be part of a choice less than `margin` above the prices' bound."""

    prices: Times
    least_gain: float
    margin: float
    # Costs of variants at hand. One that is nowhere better than one of these adds nothing.
    rivals: Times

    @property
    def ceilings(self) -> Times:
        """Such a choice serves no row at this cost or more."""
        return self.prices + self.margin

    def passed(self, costs: Times) -> Indices:
        """Greatest gain first. Lower bounds may stand in for costs."""
        gain = gains(costs, self.prices)
        lines = np.flatnonzero(gain > self.least_gain)
        if self.margin > 0:
            clipped = np.minimum(costs[lines], self.ceilings)
            for rival in np.minimum(self.rivals, self.ceilings):
                better = (clipped < rival).any(axis=1)
                lines, clipped = lines[better], clipped[better]
        return lines[np.argsort(-gain[lines], kind="stable")]


def undominated(costs: Times, most: int) -> tuple[list[int], Mask]:
    """The first `most` lines that are somewhere below each earlier one, and which further ones are too."""
    kept: list[int] = []
    alive = np.ones(len(costs), dtype=bool)
    while len(kept) < most and alive.any():
        kept.append(int(alive.argmax()))
        alive &= (costs < costs[kept[-1]]).any(axis=1)
    return kept, alive


def ascend(costs: Times, count: int, prices: Times, target: float, scales: Times) -> Times:
    """Prices whose bound for `count` of these variants is near its highest, by Polyak's subgradient steps.

    `target` is the total of a known choice. The steps stay near the prices given, so little of what was
    learnt about other variants at those prices is lost. Each row moves in proportion to its scale.
    """
    best, best_bound, step, stalled = prices, -np.inf, 1.5, 0
    for _ in range(ASCENT_STEPS):
        paid = np.minimum(costs, prices).sum(axis=1)
        top = int(paid.argmin())
        bound = count * paid[top] - (count - 1) * prices.sum()
        if bound > best_bound:
            best, best_bound, stalled = prices, bound, 0
        elif (stalled := stalled + 1) == STALLED_STEPS:
            step, stalled = step / 2, 0
        slope = 1.0 - count * (costs[top] < prices)
        if target - bound <= TOLERANCE * target or step < LEAST_STEP or not slope.any():
            break
        direction = slope * scales
        prices = prices + direction * (step * (target - bound) / (slope @ direction))
    return best

"""Every variant, in boxes that are split only where a screen cannot rule them out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tilesat.solver.engine.box_bounds import Indices
from tilesat.solver.joint.family import Family
from tilesat.solver.joint.pricing import Screen, gains, undominated
from tilesat.solver.joint.row_bounds import Mask, RowBounds, Times

# The memory limit: no box is split once this many bounds are held.
MOST_BOUNDS = 40_000_000
# Reading this many stored bounds takes as long as bounding one box.
READS_PER_BOX = 200
# Bounds are worked out a little past the ceilings, so that they still hold off a slightly higher price.
CUTOFF_ALLOWANCE = 1.02


@dataclass(frozen=True)
class Costing:
    """The rows, and how a time becomes a cost."""

    rows: Sequence[RowBounds]
    weights: Times
    # No variant takes a row below this cost.
    floors: Times
    # The cost of a row under a variant that has no legal plan for it.
    unserved: float = math.inf

    def cost(self, row: int, times: Times) -> Times:
        return np.clip(times * self.weights[row], self.floors[row], self.unserved)

    def exact(self, variants: Indices) -> Times:
        return np.column_stack([self.cost(at, row.times(variants)) for at, row in enumerate(self.rows)])


@dataclass
class _Level:
    boxes: Indices
    # By box and row: no variant in the box costs less.
    bounds: Times
    # Where the box is one variant and the bound is its cost.
    exact: Mask

    def remove(self, lines: Indices) -> None:
        self.boxes, self.bounds = np.delete(self.boxes, lines, axis=0), np.delete(self.bounds, lines, axis=0)
        self.exact = np.delete(self.exact, lines, axis=0)

    def add(self, boxes: Indices, bounds: Times) -> None:
        self.boxes, self.bounds = np.vstack([self.boxes, boxes]), np.vstack([self.bounds, bounds])
        self.exact = np.vstack([self.exact, np.zeros(bounds.shape, dtype=bool)])


class Tree:
    """Each variant that serves some row is in the pool, with exact costs, or in one of the boxes."""

    def __init__(self, family: Family, costing: Costing) -> None:
        self._family, self._costing = family, costing
        rows = len(costing.rows)
        self._levels = [
            _Level(np.zeros((0, width), dtype=np.intp), np.zeros((0, rows)), np.zeros((0, rows), dtype=bool))
            for width in np.cumsum([0, *map(len, family.levels)])
        ]
        self._levels[0].add(np.zeros((1, 0), dtype=np.intp), costing.floors[None, :])
        self.pool, self.pool_costs = self._levels[-1].boxes, self._levels[-1].bounds

    def admit(self, variants: Indices) -> list[int]:
        """Put variants in the pool, and return their lines there."""
        lines = {tuple(variant): line for line, variant in enumerate(self.pool.tolist())}
        given = [tuple(variant) for variant in variants.tolist()]
        if new := [variant for variant in dict.fromkeys(given) if variant not in lines]:
            lines |= {variant: len(self.pool) + at for at, variant in enumerate(new)}
            self.pool = np.vstack([self.pool, new])
            self.pool_costs = np.vstack([self.pool_costs, self._costing.exact(np.array(new))])
        return [lines[variant] for variant in given]

    def greatest_gain(self, screen: Screen) -> float:
        """Of any variant outside the pool that passes the screen; minus infinity if none can."""
        tops = [level.bounds[self._passed(level, screen)[:1]] for level in self._levels]
        return float(gains(np.vstack(tops), screen.prices).max(initial=-np.inf))

    def sweep(self, screen: Screen, width: int, most_admitted: int) -> None:
        """From the root down, refine about `width` of the most promising boxes of each level."""
        for depth, level in enumerate(self._levels[:-1]):
            room = (MOST_BOUNDS - sum(each.bounds.size for each in self._levels)) // len(screen.prices)
            fan_out = self._family.fan_out(depth)
            lines = self._passed(level, screen)[: max(0, min(width // fan_out + 1, room // fan_out))]
            if len(lines) > 0:
                self._split(depth, lines, screen.ceilings)
        leaves = self._levels[-1]
        lines = self._passed(leaves, screen)[: width // 4 + 1]
        self._settle(lines, screen)
        lines = lines[screen.passed(leaves.bounds[lines])]
        lines = lines[undominated(np.minimum(leaves.bounds[lines], screen.ceilings), most_admitted)[0]]
        self.admit(leaves.boxes[lines])
        leaves.remove(lines)

    def _passed(self, level: _Level, screen: Screen) -> Indices:
        self._family.work.done += level.bounds.size // READS_PER_BOX
        return screen.passed(level.bounds)

    def _cutoff(self, row: int, ceilings: Times) -> float:
        return float(ceilings[row] * CUTOFF_ALLOWANCE / self._costing.weights[row])

    def _split(self, depth: int, lines: Indices, ceilings: Times) -> None:
        level, costing, fields = self._levels[depth], self._costing, self._family.levels[depth]
        parents, inherited = level.boxes[lines], level.bounds[lines]
        bounds = np.empty((len(lines) * self._family.fan_out(depth), len(costing.rows)))
        for at, row in enumerate(costing.rows):
            times = row.children(parents, fields, inherited[:, at] < ceilings[at], self._cutoff(at, ceilings))
            bounds[:, at] = np.maximum(costing.cost(at, times), inherited[:, at, None]).ravel()
        useful = (bounds < costing.unserved).any(axis=1)
        level.remove(lines)
        self._levels[depth + 1].add(self._family.children(parents, depth)[useful], bounds[useful])

    def _settle(self, lines: Indices, screen: Screen) -> None:
        """Make these variants' costs exact below the ceilings, for as long as their gain is enough."""
        leaves, costing, prices = self._levels[-1], self._costing, screen.prices
        savings = np.maximum(prices - leaves.bounds[lines], 0)
        gain = savings.sum(axis=1)
        for at in np.argsort(-savings.sum(axis=0), kind="stable").tolist():
            unsure = ~leaves.exact[lines, at] & (leaves.bounds[lines, at] < screen.ceilings[at])
            unsure &= gain > screen.least_gain
            chosen, cutoff = lines[unsure], self._cutoff(at, screen.ceilings)
            times = costing.rows[at].times(leaves.boxes[chosen], cutoff)
            leaves.bounds[chosen, at] = np.maximum(leaves.bounds[chosen, at], costing.cost(at, times))
            leaves.exact[chosen, at] = (times < cutoff) | np.isinf(times)
            gain[unsure] -= savings[unsure, at] - np.maximum(prices[at] - leaves.bounds[chosen, at], 0)

"""The best N variants of a tree: prices rule out nearly all of them, and CP-SAT chooses among the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tilesat.solver.joint.heuristics import exchanged, greedy
from tilesat.solver.joint.pricing import TOLERANCE, Screen, ascend, gains, total, undominated
from tilesat.solver.joint.row_bounds import Times, Work
from tilesat.solver.joint.tree import Tree

FIRST_WIDTH = 2048
# A sweep holds at most this many new bounds on each level.
MOST_SWEPT_BOUNDS = 4_000_000
MOST_ADMITTED = 48
# Prices are set on this many variants of the pool at a time, and CP-SAT gets at most this many costs.
MOST_PRICED = 192
MOST_SELECTABLE_COSTS = 20_000
# The work of setting prices once, in boxes.
ROUND_WORK = 30_000


@dataclass(frozen=True)
class Selection:
    # Lines of the tree's pool.
    lines: list[int]
    total: float
    # No choice of as many variants, in the pool or not, has a lower total.
    bound: float


@dataclass(frozen=True)
class _Pricing:
    prices: Times
    # No variant at all gains more.
    greatest_gain: float
    count: int

    @property
    def bound(self) -> float:
        return float(self.prices.sum()) - self.count * self.greatest_gain


class Chooser:
    def __init__(self, tree: Tree, work: Work, floors: Times, count: int, start: Sequence[int]) -> None:
        """`start` is at most `count` lines of the pool, of finite total."""
        self._tree, self._work, self._count = tree, work, count
        self._scales = floors + (floors.sum() == 0)
        self._lines = greedy(tree.pool_costs, count, start)
        self._best = _Pricing(floors, 0.0, count)

    def choose(self, work_limit: int, *, enough: float = np.inf) -> Selection:
        """The search also ends once the bound passes `enough`."""
        tree, width = self._tree, FIRST_WIDTH
        self._lines = exchanged(tree.pool_costs, self._lines)
        prices = tree.pool_costs[self._lines].min(axis=0)
        while self._slack(self._best) > 0 and self._best.bound <= enough:
            prices = self._ascend(prices)
            screen = self._next_screen(prices)
            if screen is None or self._work.done >= work_limit:
                break
            before = self._work.done
            tree.sweep(screen, width, MOST_ADMITTED)
            self._lines = exchanged(tree.pool_costs, self._lines)
            # A sweep cannot be cut short, so it only widens while there is work left for that.
            if work_limit - self._work.done > 2 * (self._work.done - before):
                width = min(2 * width, max(FIRST_WIDTH, MOST_SWEPT_BOUNDS // len(prices)))
        return self._select()

    @property
    def _total(self) -> float:
        return total(self._tree.pool_costs, self._lines)

    def _slack(self, pricing: _Pricing) -> float:
        """How far above the prices' bound a better choice than the present one could be."""
        return max(self._total * (1 - TOLERANCE) - pricing.bound, 0.0)

    def _ascend(self, prices: Times) -> Times:
        costs, priced = self._tree.pool_costs, set(self._lines)
        while True:
            ranked = np.argsort(-gains(costs, prices), kind="stable").tolist()
            if len(priced) > len(self._lines) and ranked[0] in priced:
                return prices
            priced |= set(ranked[:MOST_PRICED])
            prices = ascend(costs[sorted(priced)], self._count, prices, self._total, self._scales)
            self._work.done += ROUND_WORK
            if len(priced) >= len(costs) or len(priced) == len(set(self._lines)):
                return prices

    def _next_screen(self, prices: Times) -> Screen | None:
        """First for variants that gain more than the pool's, then for all that a better choice could use."""
        costs = self._tree.pool_costs
        pool_gain = float(gains(costs, prices).max())
        screen = Screen(prices, pool_gain + self._total * TOLERANCE / (2 * self._count), 0.0, costs[:0])
        tree_gain = self._tree.greatest_gain(screen)
        pricing = _Pricing(prices, max(tree_gain, screen.least_gain), self._count)
        self._best = max(self._best, pricing, key=lambda each: each.bound)
        if self._slack(self._best) == 0:
            return None
        if tree_gain > -np.inf:
            return screen
        screen = self._closing_screen(self._best)[0]
        return screen if self._tree.greatest_gain(screen) > -np.inf else None

    def _closing_screen(self, pricing: _Pricing) -> tuple[Screen, list[int], float]:
        """Also its rivals, as lines of the pool, and the greatest gain of those that found no room."""
        costs, slack = self._tree.pool_costs, self._slack(pricing)
        screen = Screen(pricing.prices, pricing.greatest_gain - slack, slack, costs[:0])
        lines = screen.passed(costs)
        most = max(MOST_ADMITTED, MOST_SELECTABLE_COSTS // costs.shape[1])
        kept, left = undominated(np.minimum(costs[lines], screen.ceilings), most)
        left_gain = float(gains(costs[lines[left]], screen.prices).max(initial=-np.inf))
        rivals = lines[kept].tolist()
        return Screen(screen.prices, screen.least_gain, slack, costs[rivals]), rivals, left_gain

    def _select(self) -> Selection:
        from tilesat.solver.joint.selection import select

        pricing, costs = self._best, self._tree.pool_costs
        screen, rivals, left_gain = self._closing_screen(pricing)
        lines = list(dict.fromkeys((*self._lines, *rivals)))
        start = list(range(len(set(self._lines))))
        chosen, inside = select(costs[lines], self._count, start, screen.ceilings)
        # Any other choice has a variant that CP-SAT did not see, which gains no more than this.
        outside_gain = max(left_gain, self._tree.greatest_gain(screen))
        outside = pricing.bound + pricing.greatest_gain - outside_gain
        self._lines = [lines[at] for at in chosen]
        bound = max(pricing.bound, min(inside, outside))
        proven = bound >= self._total * (1 - 2 * TOLERANCE)
        return Selection(self._lines, self._total, self._total if proven else bound)

"""Narrows millions of variants to the few that CP-SAT must see, by Lagrangian relaxation.

The constraint "each row is served once" is relaxed, with a multiplier for each row. A variant's *saving* is
the sum, over the rows, of how far its cost is below the row's multiplier. For any multipliers, the total of N
variants is at least the sum of the multipliers minus N times the greatest saving.

Subgradient steps raise that lower bound, and the tree supplies variants that save more than those in the
pool. Reduced-cost fixing then drops each variant whose saving is below the greatest by more than the gap
between the bound and the incumbent, because no better choice can contain it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tilesat.solver.engine.boxes import Indices, Mask, Times
from tilesat.solver.joint.select_variants import TOLERANCE, greedy, interchange, select, total
from tilesat.solver.joint.variant_tree import Costing, VariantTree
from tilesat.solver.joint.variants import Variants

FIRST_WIDTH = 4096
# A sweep of the tree adds at most this many bounds to each level, and this many variants to the pool.
MOST_SWEPT_BOUNDS = 4_000_000
MOST_ADMITTED = 48
# The subgradient steps take in this many more variants at a time, and CP-SAT gets at most this many costs.
MOST_RELAXED = 192
MOST_SELECTABLE_COSTS = 20_000
# One run of subgradient steps, and its work in boxes. Their length is halved whenever they stall.
MOST_STEPS, STEPS_WORK = 1500, 30_000
STALLED_STEPS, LEAST_STEP = 25, 1e-3
CHUNK_COSTS = 2**17


@dataclass(frozen=True)
class Selection:
    # Indices into the pool.
    indices: list[int]
    total: float
    # No choice of as many variants, in the pool or not, has a lower total.
    bound: float


def savings(costs: Times, multipliers: Times) -> Times:
    chunks = np.array_split(costs, costs.size // CHUNK_COSTS + 1)
    return multipliers.sum() - np.hstack([np.minimum(chunk, multipliers).sum(axis=1) for chunk in chunks])


@dataclass(frozen=True)
class _SavingFilter:
    """Passes the variants that save more than `least_saving`, and beat each of `known` on some row."""

    multipliers: Times
    least_saving: float
    # No choice that beats the incumbent serves a row at more than this above its multiplier.
    gap: float = 0.0
    known: Sequence[Times] = ()

    @property
    def ceilings(self) -> Times:
        return self.multipliers + self.gap

    def merit(self, costs: Times) -> Times:
        return savings(costs, self.multipliers) - self.least_saving

    def passed(self, costs: Times) -> Indices:
        merit = self.merit(costs)
        indices = np.flatnonzero(merit > 0)
        for known in self.known:
            indices = indices[(costs[indices] < np.minimum(known, self.ceilings)).any(axis=1)]
        return indices[np.argsort(-merit[indices], kind="stable")]

    def undominated(self, costs: Times, most: int) -> tuple[list[int], Mask]:
        """The first `most` variants that beat each earlier one on some row, and a mask of others that do."""
        kept: list[int] = []
        is_left = np.ones(len(costs), dtype=bool)
        while len(kept) < most and is_left.any():
            kept.append(int(is_left.argmax()))
            is_left &= (costs < np.minimum(costs[kept[-1]], self.ceilings)).any(axis=1)
        return kept, is_left


@dataclass(frozen=True)
class _Relaxation:
    count: int
    multipliers: Times
    # The greatest saving of any variant, in the pool or not.
    greatest_saving: float

    @property
    def bound(self) -> float:
        return float(self.multipliers.sum()) - self.count * self.greatest_saving

    def gap(self, incumbent_total: float) -> float:
        return max(incumbent_total * (1 - TOLERANCE) - self.bound, 0.0)


class VariantPool:
    """The variants whose cost on every row is known. Every other variant that serves a row is in the tree."""

    def __init__(self, variants: Variants, costing: Costing, seeds: Sequence[int]) -> None:
        self._tree, self._costing, self._work = VariantTree(variants, costing), costing, variants.work
        self.variants: list[int] = []
        self.costs: Times = np.zeros((0, len(costing.rows)))
        self.admit(seeds)

    def admit(self, variants: Sequence[int]) -> list[int]:
        """Put variants in the pool, and return their indices in it."""
        new = [variant for variant in dict.fromkeys(variants) if variant not in self.variants]
        self.variants += new
        self.costs = np.vstack([self.costs, self._costing.exact(np.array(new, dtype=np.intp))])
        return [self.variants.index(variant) for variant in variants]

    def best(self, count: int, start: Sequence[int], work_limit: int, enough: float = np.inf) -> Selection:
        """The best `count` variants. `start` must serve every row. A bound above `enough` ends the search."""
        incumbent, width = interchange(self.costs, greedy(self.costs, count, start)), FIRST_WIDTH
        relaxation = _Relaxation(count, self._costing.least_costs, 0.0)
        multipliers = self.costs[incumbent].min(axis=0)
        while relaxation.gap(upper := total(self.costs, incumbent)) > 0 and relaxation.bound <= enough:
            multipliers = self._raised(multipliers, incumbent, count)
            # Seek variants that save more than the pool's, or else all that a better choice could use.
            in_pool = float(savings(self.costs, multipliers).max()) + upper * TOLERANCE / (2 * count)
            sought = _SavingFilter(multipliers, in_pool)
            in_tree = self._greatest_saving(sought)
            latest = _Relaxation(count, multipliers, max(in_pool, in_tree))
            relaxation = max(relaxation, latest, key=lambda each: each.bound)
            if relaxation.gap(upper) == 0 or self._work.done >= work_limit:
                break
            if in_tree == -np.inf:
                sought = self._fix_by_reduced_cost(relaxation, upper)[0]
                if self._greatest_saving(sought) == -np.inf:
                    break
            width = self._grow(sought, width, work_limit)
            incumbent = interchange(self.costs, incumbent)
        return self._select(relaxation, incumbent)

    def _greatest_saving(self, sought: _SavingFilter) -> float:
        """An upper bound on the saving of the tree's variants that pass, or minus infinity if none can."""
        return float(savings(self._tree.best_bounds(sought), sought.multipliers).max(initial=-np.inf))

    def _grow(self, sought: _SavingFilter, width: int, work_limit: int) -> int:
        """Admit what one sweep of the tree finds, and return the width of the next."""
        before = self._work.done
        found, costs = self._tree.sweep(sought, width)
        found = found[sought.undominated(costs, MOST_ADMITTED)[0]]
        self._tree.remove(found)
        self.admit(found.tolist())
        # A sweep cannot be cut short, so it only widens while there is work left for that.
        if work_limit - self._work.done <= 2 * (self._work.done - before):
            return width
        return min(2 * width, max(FIRST_WIDTH, MOST_SWEPT_BOUNDS // len(sought.multipliers)))

    def _raised(self, multipliers: Times, incumbent: list[int], count: int) -> Times:
        """Multipliers with a higher bound. They are fitted to a subset that grows until it holds the best."""
        indices, least = set(incumbent), self._costing.least_costs
        scales, target = least + (least.sum() == 0), total(self.costs, incumbent)
        ranked = np.argsort(-savings(self.costs, multipliers), kind="stable")
        while True:
            indices.update(ranked[:MOST_RELAXED].tolist())
            multipliers = _subgradient_ascent(self.costs[sorted(indices)], count, multipliers, target, scales)
            self._work.done += STEPS_WORK
            ranked = np.argsort(-savings(self.costs, multipliers), kind="stable")
            if ranked[0] in indices:
                return multipliers

    def _fix_by_reduced_cost(
        self, relaxation: _Relaxation, upper: float
    ) -> tuple[_SavingFilter, Indices, Indices]:
        """The variants that a choice with a total below `upper` could use.

        Returns a filter for the tree, the pool's indices that CP-SAT has room for, and the remaining ones.
        """
        gap = relaxation.gap(upper)
        sought = _SavingFilter(relaxation.multipliers, relaxation.greatest_saving - gap, gap)
        indices = sought.passed(self.costs)
        room = max(MOST_ADMITTED, MOST_SELECTABLE_COSTS // self.costs.shape[1])
        kept, is_left = sought.undominated(self.costs[indices], room)
        return replace(sought, known=list(self.costs[indices[kept]])), indices[kept], indices[is_left]

    def _select(self, relaxation: _Relaxation, incumbent: list[int]) -> Selection:
        sought, kept, left_out = self._fix_by_reduced_cost(relaxation, total(self.costs, incumbent))
        indices = list(dict.fromkeys((*incumbent, *kept.tolist())))
        chosen, seen_bound = select(
            self.costs[indices], relaxation.count, range(len(set(incumbent))), sought.ceilings
        )
        # Any other choice has a variant that CP-SAT did not see, which saves no more than this.
        unseen_saving = savings(self.costs[left_out], sought.multipliers).max(
            initial=self._greatest_saving(sought)
        )
        unseen_bound = relaxation.bound + relaxation.greatest_saving - float(unseen_saving)
        bound, best_total = (
            max(relaxation.bound, min(seen_bound, unseen_bound)),
            total(self.costs[indices], chosen),
        )
        is_proven = bound >= best_total * (1 - 2 * TOLERANCE)
        return Selection([indices[at] for at in chosen], best_total, best_total if is_proven else bound)


def _subgradient_ascent(costs: Times, count: int, multipliers: Times, target: float, scales: Times) -> Times:
    """Multipliers whose bound for `count` of these variants is near its highest, by Polyak's steps.

    `target` is the incumbent's total. The steps stay near the multipliers given, so the tree's bounds on the
    other variants stay useful. Each row moves in proportion to its scale.
    """
    best, best_bound, step, stalled = multipliers, -np.inf, 1.5, 0
    for _ in range(MOST_STEPS):
        paid = np.minimum(costs, multipliers).sum(axis=1)
        top = int(paid.argmin())
        bound = count * paid[top] - (count - 1) * multipliers.sum()
        if bound > best_bound:
            best, best_bound, stalled = multipliers, bound, 0
        elif (stalled := stalled + 1) == STALLED_STEPS:
            step, stalled = step / 2, 0
        slope = 1.0 - count * (costs[top] < multipliers)
        if target - bound <= TOLERANCE * target or step < LEAST_STEP or not slope.any():
            break
        direction = slope * scales
        multipliers = multipliers + direction * (step * (target - bound) / (slope @ direction))
    return best

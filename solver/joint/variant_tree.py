"""A tree of boxes of variants, with a lower bound on each row's cost in each box.

A box is a set of variants that agree in some fields. Boxes are split only where a filter may find a variant.
The tree is kept between sweeps, so a search whose filter changes loses none of its bounds.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tilesat.solver.engine.boxes import Indices, Times
from tilesat.solver.joint.variants import FamilyVariants, Row, Variants, row_times

# Fields are split together while a box gets no more children than this. A family's root may have more.
MOST_CHILDREN = 24
MOST_ROOT_CHILDREN = 512
# The memory limit: no box is split once this many bounds are held.
MOST_BOUNDS = 40_000_000
# Reading this many stored bounds takes as long as bounding one box.
READS_PER_BOX = 200


class Filter(Protocol):
    """Says which variants are sought. It judges `costs[variant, row]`, which may also be lower bounds."""

    @property
    def ceilings(self) -> Times:
        """For each row, the cost above which the exact figure no longer matters."""

    def merit(self, costs: Times) -> Times:
        """A score that is positive for the variants that may pass. It never rises when a cost does."""

    def passed(self, costs: Times) -> Indices:
        """The indices of the variants that pass, the greatest merit first."""


@dataclass(frozen=True)
class Costing:
    """The rows, and how a time becomes a cost."""

    rows: Sequence[Row]
    weights: Times
    # No variant takes a row below this cost.
    least_costs: Times
    # The cost of a row under a variant that has no legal plan for it.
    unserved: float = math.inf
    # Bounds are computed this far past the ceilings, so that they still prune if a ceiling rises a little.
    allowance: float = 1.0

    def cost(self, row: int, times: Times) -> Times:
        return np.clip(times * self.weights[row], self.least_costs[row], self.unserved)

    def cutoffs(self, ceilings: Times) -> Times:
        return ceilings * self.allowance / self.weights

    def exact(self, variants: Indices) -> Times:
        return np.column_stack([self.cost(at, row_times(row, variants)) for at, row in enumerate(self.rows)])


class _Level:
    """The boxes of one family that have the same fields decided, and will next be split on `fields`."""

    def __init__(self, decided: list[str], fields: list[str], rows: int) -> None:
        self.decided, self.fields = decided, fields
        self.numbers: Indices = np.zeros(0, dtype=np.intp)
        # By box and row: a lower bound on the cost, and whether that is the exact cost of a single variant.
        self.bounds, self.is_exact = np.zeros((0, rows)), np.zeros((0, rows), dtype=bool)

    def add(self, numbers: Indices, bounds: Times) -> None:
        self.numbers, self.bounds = np.append(self.numbers, numbers), np.vstack([self.bounds, bounds])
        self.is_exact = np.vstack([self.is_exact, np.zeros(bounds.shape, dtype=bool)])

    def remove(self, indices: Indices) -> None:
        self.numbers, self.bounds = np.delete(self.numbers, indices), np.delete(self.bounds, indices, axis=0)
        self.is_exact = np.delete(self.is_exact, indices, axis=0)


def _levels(family: FamilyVariants, least_costs: Times) -> list[_Level]:
    """From the root, which holds every variant, to the leaves, which are single variants."""
    levels = [_Level([], [], len(least_costs))]
    levels[0].add(np.array([family.numbers.start]), least_costs[np.newaxis])
    for name, size in family.sizes.items():
        last, most = levels[-1], MOST_CHILDREN if levels[1:] else MOST_ROOT_CHILDREN
        if last.fields and size * math.prod(family.sizes[each] for each in last.fields) > most:
            levels.append(_Level(last.decided + last.fields, [], len(least_costs)))
        levels[-1].fields.append(name)
    return [*levels, _Level(list(family.sizes), [], len(least_costs))] if family.sizes else levels


class VariantTree:
    def __init__(self, variants: Variants, costing: Costing) -> None:
        self._costing, self._work = costing, variants.work
        self._levels = {family: _levels(family, costing.least_costs) for family in variants.families.values()}

    def best_bounds(self, sought: Filter) -> Times:
        """The bounds of the best passing box on each level. If there are none, no variant can pass."""
        return np.vstack([level.bounds[self._passed(level, sought)[:1]] for level in self._all_levels()])

    def sweep(self, sought: Filter, width: int) -> tuple[Indices, Times]:
        """Split about `width` of the best boxes of each level, and give the variants found to pass.

        They come best first, with costs that are exact below the ceilings.
        """
        numbers, costs = [], []
        for family, levels in self._levels.items():
            for level, below in itertools.pairwise(levels):
                self._split(family, level, below, sought, width)
            indices = self._passed(levels[-1], sought)[: width // 4 + 1]
            self._make_exact(levels[-1], indices, sought)
            numbers.append(levels[-1].numbers[indices])
            costs.append(levels[-1].bounds[indices])
        passed = sought.passed(np.vstack(costs))
        return np.hstack(numbers)[passed], np.vstack(costs)[passed]

    def remove(self, variants: Indices) -> None:
        for *_, leaves in self._levels.values():
            leaves.remove(np.flatnonzero(np.isin(leaves.numbers, variants)))

    def _all_levels(self) -> Iterator[_Level]:
        return itertools.chain(*self._levels.values())

    def _passed(self, level: _Level, sought: Filter) -> Indices:
        self._work.done += level.bounds.size // READS_PER_BOX
        return sought.passed(level.bounds)

    def _split(
        self, family: FamilyVariants, level: _Level, below: _Level, sought: Filter, width: int
    ) -> None:
        costing, fan_out = self._costing, math.prod(family.sizes[name] for name in level.fields)
        room = (MOST_BOUNDS - sum(each.bounds.size for each in self._all_levels())) // len(costing.rows)
        indices = self._passed(level, sought)[: max(0, min(width // fan_out + 1, room // fan_out))]
        if len(indices) == 0:
            return
        parents, inherited = family.boxes(level.numbers[indices], level.decided), level.bounds[indices]
        cutoffs = costing.cutoffs(sought.ceilings)
        parts_by_row = {
            at: row[family].part_bounds(
                parents, level.fields, inherited[:, at] < sought.ceilings[at], cutoffs[at]
            )
            for at, row in enumerate(costing.rows)
            if family in row
        }
        # Most children break a rule for every row, and are not stored.
        is_legal = np.zeros(len(indices) * fan_out, dtype=bool)
        for parts, _ in parts_by_row.values():
            is_legal[parts] = True
        index_of = is_legal.cumsum() - 1
        bounds = np.full((index_of[-1] + 1, len(costing.rows)), costing.unserved)
        for at, (parts, times) in parts_by_row.items():
            bounds[index_of[parts], at] = np.maximum(costing.cost(at, times), inherited[parts // fan_out, at])
        children = np.add.outer(level.numbers[indices], np.arange(fan_out) * family.strides[level.fields[-1]])
        serves_a_row = (bounds < costing.unserved).any(axis=1)
        below.add(children.ravel()[is_legal][serves_a_row], bounds[serves_a_row])
        level.remove(indices)

    def _make_exact(self, leaves: _Level, indices: Indices, sought: Filter) -> None:
        """Make these variants' costs exact below the ceilings, row by row, for as long as they may pass."""
        costing, ceilings, bounds = self._costing, sought.ceilings, leaves.bounds
        # The rows with the most room below their ceilings can take the most merit away.
        for at in np.argsort(np.minimum(bounds[indices] - ceilings, 0).sum(axis=0), kind="stable").tolist():
            unsure = indices[~leaves.is_exact[indices, at] & (bounds[indices, at] < ceilings[at])]
            unsure, cutoff = unsure[sought.merit(bounds[unsure]) > 0], costing.cutoffs(ceilings)[at]
            times = row_times(costing.rows[at], leaves.numbers[unsure], cutoff)
            bounds[unsure, at] = np.maximum(bounds[unsure, at], costing.cost(at, times))
            leaves.is_exact[unsure, at] = (times < cutoff) | np.isinf(times)

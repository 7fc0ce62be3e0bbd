"""All variants in boxes, each with a lower bound on every row's cost, split only where a filter asks.

The boxes are kept between sweeps, so a search whose filter changes loses none of its bounds.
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
    """Which variants are sought. It judges a matrix of costs or of their lower bounds, a line a variant."""

    @property
    def ceilings(self) -> Times:
        """For each row, the cost from which the exact figure no longer matters."""

    def merit(self, costs: Times) -> Times:
        """Positive for the lines that may pass. It never rises with a cost."""

    def passed(self, costs: Times) -> Indices:
        """The lines that pass, greatest merit first."""


@dataclass(frozen=True)
class Costing:
    """The rows, and how a time becomes a cost."""

    rows: Sequence[Row]
    weights: Times
    # No variant takes a row below this cost.
    least_costs: Times
    # The cost of a row under a variant that has no legal plan for it.
    unserved: float = math.inf
    # Bounds are worked out this far past the ceilings, so that they still hold off a slightly higher one.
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
        # By box and row: no variant in the box costs less, and whether this is its one variant's cost.
        self.bounds, self.is_exact = np.zeros((0, rows)), np.zeros((0, rows), dtype=bool)

    def add(self, numbers: Indices, bounds: Times) -> None:
        self.numbers, self.bounds = np.append(self.numbers, numbers), np.vstack([self.bounds, bounds])
        self.is_exact = np.vstack([self.is_exact, np.zeros(bounds.shape, dtype=bool)])

    def remove(self, lines: Indices) -> None:
        self.numbers, self.bounds = np.delete(self.numbers, lines), np.delete(self.bounds, lines, axis=0)
        self.is_exact = np.delete(self.is_exact, lines, axis=0)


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
        """Of the best box that passes on each level. With no line, it is proven that no variant passes."""
        return np.vstack([level.bounds[self._passed(level, sought)[:1]] for level in self._all_levels()])

    def sweep(self, sought: Filter, width: int) -> tuple[Indices, Times]:
        """Split about `width` of the best boxes of each level, and give the variants found to pass.

        They come best first, with costs that are exact below the ceilings.
        """
        numbers, costs = [], []
        for family, levels in self._levels.items():
            for level, below in itertools.pairwise(levels):
                self._split(family, level, below, sought, width)
            lines = self._passed(levels[-1], sought)[: width // 4 + 1]
            self._settle(levels[-1], lines, sought)
            numbers.append(levels[-1].numbers[lines])
            costs.append(levels[-1].bounds[lines])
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
        lines = self._passed(level, sought)[: max(0, min(width // fan_out + 1, room // fan_out))]
        if len(lines) == 0:
            return
        parents, inherited = family.boxes(level.numbers[lines], level.decided), level.bounds[lines]
        cutoffs = costing.cutoffs(sought.ceilings)
        parts_by_row = {
            at: row[family].part_bounds(
                parents, level.fields, inherited[:, at] < sought.ceilings[at], cutoffs[at]
            )
            for at, row in enumerate(costing.rows)
            if family in row
        }
        # Most children break a rule for every row, and get no line.
        is_legal = np.zeros(len(lines) * fan_out, dtype=bool)
        for parts, _ in parts_by_row.values():
            is_legal[parts] = True
        line_of = is_legal.cumsum() - 1
        bounds = np.full((line_of[-1] + 1, len(costing.rows)), costing.unserved)
        for at, (parts, times) in parts_by_row.items():
            bounds[line_of[parts], at] = np.maximum(costing.cost(at, times), inherited[parts // fan_out, at])
        children = np.add.outer(level.numbers[lines], np.arange(fan_out) * family.strides[level.fields[-1]])
        serves_a_row = (bounds < costing.unserved).any(axis=1)
        below.add(children.ravel()[is_legal][serves_a_row], bounds[serves_a_row])
        level.remove(lines)

    def _settle(self, leaves: _Level, lines: Indices, sought: Filter) -> None:
        """Make these variants' costs exact below the ceilings, row by row, for as long as they may pass."""
        costing, ceilings, bounds = self._costing, sought.ceilings, leaves.bounds
        # The rows with the most room below their ceilings can take the most merit away.
        for at in np.argsort(np.minimum(bounds[lines] - ceilings, 0).sum(axis=0), kind="stable").tolist():
            unsure = lines[~leaves.is_exact[lines, at] & (bounds[lines, at] < ceilings[at])]
            unsure, cutoff = unsure[sought.merit(bounds[unsure]) > 0], costing.cutoffs(ceilings)[at]
            times = row_times(costing.rows[at], leaves.numbers[unsure], cutoff)
            bounds[unsure, at] = np.maximum(bounds[unsure, at], costing.cost(at, times))
            leaves.is_exact[unsure, at] = (times < cutoff) | np.isinf(times)

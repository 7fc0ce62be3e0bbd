"""The variant that serves the longest run of rows from a given one, each within its own time limit."""

from collections.abc import Callable, Sequence

import numpy as np

from tilesat.solver.engine.box_bounds import Indices
from tilesat.solver.joint.family import Family
from tilesat.solver.joint.row_bounds import RowBounds

# Boxes that the search for one run may bound.
WORK_LIMIT = 3_000_000
CHILDREN_AT_ONCE = 4096
VARIANTS_AT_ONCE = 64
MOST_WITNESSES = 4
MOST_OBSTACLES = 3


class Reach:
    """Depth first through the variant boxes. Only a few rows are bounded; the others test what survives."""

    def __init__(
        self, family: Family, row_at: Callable[[int], RowBounds], cutoffs: Sequence[float], start: int
    ) -> None:
        """A variant serves a row if it takes less than the row's cutoff."""
        self._family, self._row_at, self._cutoffs, self._start = family, row_at, cutoffs, start
        # The witnesses serve the rows from `start` up to, but not including, `end`.
        self.end = start
        self.witnesses: Indices = np.zeros((0, len(family.fields)), dtype=np.intp)
        # Rows inside the run that have lately stopped a variant.
        self._obstacles: list[int] = []

    def offer(self, variants: Indices) -> None:
        """Lengthen the run if one of these can."""
        end, strain = self._start, np.zeros(len(variants))
        while end < len(self._cutoffs):
            ratios = self._row_at(end).times(variants, self._cutoffs[end]) / self._cutoffs[end]
            if not (served := ratios < 1).any():
                break
            variants, strain, end = variants[served], (strain + ratios)[served], end + 1
        if end > self.end:
            self.end, self.witnesses = end, variants[np.argsort(strain, kind="stable")[:MOST_WITNESSES]]
        elif end < self.end:
            self._obstacles = [end, *self._obstacles][:MOST_OBSTACLES]

    def search(self) -> bool:
        """Lengthen the run as far as any variant can. False if the work limit came before the proof."""
        work, leaves = self._family.work, len(self._family.levels)
        limit = work.done + WORK_LIMIT
        stack: list[tuple[int, Indices]] = [(0, np.zeros((1, 0), dtype=np.intp))]
        while stack and self.end < len(self._cutoffs):
            if work.done > limit:
                return False
            depth, boxes = stack.pop()
            if depth == leaves:
                boxes = self._serving(boxes)
            taken = (
                VARIANTS_AT_ONCE if depth == leaves else CHILDREN_AT_ONCE // self._family.fan_out(depth) + 1
            )
            if len(boxes) > taken:
                stack.append((depth, boxes[taken:]))
            if len(boxes) > 0 and depth == leaves:
                self.offer(boxes[:taken])
            elif len(boxes) > 0:
                stack.append((depth + 1, self._children(boxes[:taken], depth)))
        return True

    def _tested_rows(self) -> list[int]:
        return list(dict.fromkeys((self.end, *self._obstacles, self._start)))

    def _serving(self, variants: Indices) -> Indices:
        for at in self._tested_rows():
            variants = variants[self._row_at(at).times(variants, self._cutoffs[at]) < self._cutoffs[at]]
        return variants

    def _children(self, parents: Indices, depth: int) -> Indices:
        """Those that may serve the tested rows, the most comfortable first."""
        strain = np.zeros((len(parents), self._family.fan_out(depth)))
        for at in self._tested_rows():
            cutoff, everyone = self._cutoffs[at], np.ones(len(parents), dtype=bool)
            bounds = self._row_at(at).children(parents, self._family.levels[depth], everyone, cutoff)
            strain = np.where(bounds < cutoff, strain + bounds / cutoff, np.inf)
            fertile = np.isfinite(strain).any(axis=1)
            parents, strain = parents[fertile], strain[fertile]
        order = np.argsort(strain, axis=None, kind="stable")[: np.isfinite(strain).sum()]
        return self._family.children(parents, depth)[order]

"""The least objective inside each of many boxes, by one branch and bound with an incumbent for each."""

from collections.abc import Sequence

import numpy as np

from tilesat.solver.engine.branch_and_bound import Boxes, BranchAndBound, Mask, Times
from tilesat.solver.engine.compile import Indices

# These limit the memory of one search, and of one split.
CHUNK_ROOTS = 1024
MOST_PARTS = 2**19
# A dive is worth its passes once this many plans are left.
DIVE_PLANS = 100_000


class MinimaSearch(BranchAndBound):
    """Its results are infinite where no plan is legal. From the cutoff up, they are only lower bounds."""

    _cutoff: float
    # For each root: its incumbent's objective, or the least bound of a part that the cutoff dropped.
    _least: Times
    _may_dive: bool

    def minima(self, roots: Boxes, cutoff: float) -> Times:
        self._cutoff, self._least, self._may_dive = cutoff, np.full(len(roots), np.inf), True
        for chunk in roots.chunks(CHUNK_ROOTS):
            boxes = self.split(chunk, [])
            self._record(
                self.search(boxes, self.order) if boxes.open_among(self.order) else self.bound(boxes)
            )
        return self._least

    def boxes_below(self, fields: Sequence[str], cutoff: float) -> tuple[Boxes, bool]:
        """The combinations of `fields` whose bound is below the cutoff, and whether it dropped none."""
        self._cutoff, self._least, self._may_dive = cutoff, np.full(1, np.inf), False
        boxes = self.whole_space
        while boxes.open_among(fields):
            boxes = self.bound(self.split(boxes, boxes.open_among(fields)[:1]))
            self._record(boxes[boxes.bounds >= cutoff])
            boxes = boxes[boxes.bounds < cutoff]
        return boxes, bool(np.isinf(self._least[0]))

    def part_bounds(
        self, roots: Boxes, fields: Sequence[str], is_wanted: Mask, cutoff: float
    ) -> tuple[Indices, Times]:
        """The parts that may hold a plan, and their lower bounds. Unwanted roots only face the constraints.

        A part's number has its root for a first digit, and `fields` for the others.
        """
        # An incumbent in one part of a root says nothing about the other parts.
        self._cutoff, self._least, self._may_dive = cutoff, np.where(is_wanted, np.inf, 0), False
        sizes, legal = [self.sizes[name] for name in fields], self.split(roots, fields)

        def numbers_of(parts: Boxes) -> Indices:
            return np.ravel_multi_index((parts.roots, *parts.indices[-len(fields) :]), (len(roots), *sizes))

        has_parts = np.bincount(legal.roots, minlength=len(roots)) > 0
        # The bounds would be loose if fields that are coarser than these stayed open.
        coarser = legal.open_among(self.order[: self.order.index(fields[-1])])
        boxes = self.search(roots[is_wanted & has_parts], coarser)
        numbers, bounds = numbers_of(legal), np.empty(len(roots) * self.count(fields))
        bounds[numbers] = self._least[legal.roots]
        if len(boxes) > 0:
            # A field may have hundreds of values, of which these roots allow a few.
            is_left = np.bincount(boxes.roots, minlength=len(roots)) > 0
            allowed = np.unique(numbers[is_left[legal.roots]] % self.count(fields))
            combinations = np.array(np.unravel_index(allowed, sizes))
            for chunk in boxes.chunks(MOST_PARTS // len(allowed)):
                parts = self.bound(self.split(chunk, fields, combinations))
                np.minimum.at(bounds, numbers_of(parts), parts.bounds)
        return numbers, bounds[numbers]

    def prune(self, boxes: Boxes) -> Boxes:
        beyond = (boxes.bounds >= self._cutoff).nonzero()[0]
        np.minimum.at(self._least, boxes.roots.take(beyond), boxes.bounds.take(beyond))
        return boxes[boxes.bounds < np.minimum(self._least, self._cutoff).take(boxes.roots)]

    def dive(self, boxes: Boxes) -> Boxes:
        fields = boxes.open_among(self.order)
        if not (self._may_dive and fields and len(boxes) * self.count(fields) > DIVE_PLANS):
            return boxes
        best = boxes
        while len(best) > 0 and best.open_among(fields):
            best = best[np.lexsort((best.bounds, best.roots))]
            best = self.deepen(best[np.diff(best.roots, prepend=-1) > 0], fields) or best[:0]
        self._record(best)
        return self.prune(boxes)

    def _record(self, boxes: Boxes) -> None:
        np.minimum.at(self._least, boxes.roots, boxes.bounds)

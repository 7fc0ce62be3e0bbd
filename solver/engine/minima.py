"""The least objective inside each of many boxes, by one branch and bound with an incumbent for each."""

from collections.abc import Sequence

import numpy as np

from tilesat.solver.engine.branch_and_bound import Boxes, BranchAndBound, Mask, Times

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

    def part_bounds(self, roots: Boxes, fields: Sequence[str], is_wanted: Mask, cutoff: float) -> Times:
        """Lower bounds, by root and by combination of `fields`. Unwanted roots only face the constraints."""
        # An incumbent in one part of a root says nothing about the other parts.
        self._cutoff, self._least, self._may_dive = cutoff, np.where(is_wanted, np.inf, 0), False
        legal = self.split(roots, fields)
        has_parts = np.bincount(legal.roots, minlength=len(roots)) > 0
        # The bounds would be loose if fields that are coarser than these stayed open.
        coarser = legal.open_among(self.order[: self.order.index(fields[-1])])
        boxes = self.search(roots[is_wanted & has_parts], coarser)
        bounds = np.full((len(roots), *(self.sizes[name] for name in fields)), np.inf)
        bounds[legal.roots, *legal.indices[-len(fields) :]] = self._least[legal.roots]
        for chunk in boxes.chunks(MOST_PARTS // self.count(fields)):
            parts = self.bound(self.split(chunk, fields))
            np.minimum.at(bounds, (parts.roots, *parts.indices[-len(fields) :]), parts.bounds)
        return bounds.reshape(len(roots), -1)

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

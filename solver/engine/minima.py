"""The least objective inside each of many boxes, by one branch and bound with an incumbent for each.

The search of bounds.c finds one best plan. `--top` and `joint` need a minimum for each of thousands of boxes,
so this search takes them through the same splits and bounds together.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tilesat.solver.engine.boxes import Boxes, Indices, Mask, Times
from tilesat.solver.engine.space import Space

# These limit the memory of one search, and of one split.
CHUNK_ROOTS = 1024
MOST_PARTS = 2**19
# A dive is worth its passes once this many plans are left.
DIVE_PLANS = 100_000
# Bounding has a fixed cost a pass, so fields are split together until the boxes number this many.
PASS_BOXES = 256
# The boxes that count as one pass of work.
CHUNK_BOXES = 8192
# The work of checking a box against the constraints, where bounding it is 1.
SPLIT_WORK = 0.05


@dataclass
class Work:
    """Effort, in boxes bounded. Unlike time, it is the same on every run."""

    # What each pass over the objective adds, however few its boxes.
    per_pass: int = 0
    done: float = 0


class MinimaSearch:
    """Its results are infinite where no plan is legal. From the cutoff up, they are only lower bounds."""

    _cutoff: float
    # For each root: its incumbent's objective, or the least bound of a part that the cutoff dropped.
    _least: Times
    _may_dive: bool

    def __init__(self, space: Space, bounding_order: Sequence[str], work: Work) -> None:
        self.program, self._work = space.program(), work
        # The fields that leave a choice, coarse ones first.
        self.order = space.open_fields(bounding_order)
        self.sizes = {name: len(space.candidates[name]) for name in self.order}
        self.is_satisfiable = self.program.is_satisfiable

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
        boxes = Boxes.whole_space()[: int(self.is_satisfiable)]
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

    def search(self, boxes: Boxes, fields: Sequence[str]) -> Boxes:
        """Breadth first, with dives for incumbents: the boxes that survive once `fields` are decided."""
        while len(boxes) > 0 and boxes.open_among(fields):
            boxes = self.dive(self.deepen(boxes, fields))
        return boxes

    def deepen(self, boxes: Boxes, fields: Sequence[str]) -> Boxes:
        """Split on the next of the fields, bound and prune."""
        for field in boxes.open_among(fields):
            boxes = self.split(boxes, [field])
            if len(boxes) >= PASS_BOXES:
                break
        return self.prune(self.bound(boxes))

    def split(self, boxes: Boxes, fields: Sequence[str], combinations: Indices | None = None) -> Boxes:
        """As `Program.split`. `combinations` has a column for each part to try, if not all."""
        if combinations is None:
            combinations = _combinations(tuple(map(self.sizes.__getitem__, fields)))
        self._work.done += len(boxes) * combinations.shape[1] * SPLIT_WORK + self._work.per_pass // 4
        return self.program.split(boxes, Boxes.of(fields, combinations))

    def bound(self, boxes: Boxes) -> Boxes:
        self._work.done += len(boxes) + math.ceil(len(boxes) / CHUNK_BOXES) * self._work.per_pass
        return self.program.bound(boxes)

    def count(self, fields: Sequence[str]) -> int:
        return math.prod(map(self.sizes.__getitem__, fields))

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
            best = self.deepen(best[np.diff(best.roots, prepend=-1) > 0], fields)
        self._record(best)
        return self.prune(boxes)

    def _record(self, boxes: Boxes) -> None:
        np.minimum.at(self._least, boxes.roots, boxes.bounds)


@lru_cache(maxsize=256)
def _combinations(sizes: tuple[int, ...]) -> Indices:
    return np.indices(sizes).reshape(len(sizes), math.prod(sizes))

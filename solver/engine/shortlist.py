"""Cuts a space down for CP-SAT: branch and bound drops each box in which no plan beats the incumbent."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tilesat.solver.engine.branch_and_bound import Boxes, BranchAndBound, Work
from tilesat.solver.engine.space import Space

# Splitting stops once this few plans are left: CP-SAT then finishes about as fast as further bounds would.
HANDOVER_PLANS = 512
DIVE_WIDTH = 32
MAX_DIVE_WIDTH = 8192
# With more boxes than this left, a better incumbent is worth another dive.
DIVE_AGAIN_BOXES = 2048
# Likewise before the handover, where a box costs far more.
HANDOVER_BOXES = 8
MAX_WORK = 1_500_000
# Above this a float bound may be a few units off, so it gets slack and ties are left to CP-SAT.
EXACT_BELOW = 2**44
SLACK = 1e-9


@dataclass(frozen=True, order=True)
class Incumbent:
    objective: int
    # For every field of the space, in its order.
    indices: tuple[int, ...]


@dataclass(frozen=True)
class Narrowed:
    """The best plan, if there is one, is in one of `boxes`."""

    boxes: Boxes
    incumbent: Incumbent | None
    ceiling: int | None = None


def narrow(space: Space, bounding_order: Sequence[str], handover_plans: int = HANDOVER_PLANS) -> Narrowed:
    search = BestPlanSearch(space, bounding_order)
    narrowed = search.narrow(search.whole_space, space.ceiling, handover_plans)
    search.graph.forget()
    return narrowed


class BestPlanSearch(BranchAndBound):
    def __init__(self, space: Space, bounding_order: Sequence[str]) -> None:
        super().__init__(space, bounding_order, Work())
        self.space = space
        self._bounded_fields = [name for name in bounding_order if name in self.sizes]
        self._ceiling: int | None = None
        self.incumbent: Incumbent | None = None

    def narrow(self, boxes: Boxes, ceiling: int | None, handover_plans: int = HANDOVER_PLANS) -> Narrowed:
        """What is left of the boxes for CP-SAT. A plan above the ceiling is of no use."""
        self.incumbent, self._ceiling = None, ceiling
        boxes = self.search(boxes, self._bounded_fields, handover_plans, self._work.done + MAX_WORK)
        if len(boxes) > HANDOVER_BOXES:
            self.improve_incumbent(boxes)
        return Narrowed(self.prune(boxes), self.incumbent, ceiling)

    def prune(self, boxes: Boxes) -> Boxes:
        """The boxes that hold the incumbent or may hold a plan that beats it, in cost or in the tie-break."""
        if self.incumbent is None:
            return boxes if self._ceiling is None else boxes[boxes.bounds <= self._ceiling * (1 + SLACK)]
        best = self.incumbent.objective
        if best >= EXACT_BELOW:
            return boxes[boxes.bounds <= best * (1 + SLACK)]
        kept, tied = boxes.bounds < best, (boxes.bounds == best).nonzero()[0]
        for name, best_index in zip(self.space.candidates, self.incumbent.indices, strict=True):
            # Where the field is open, each of the tied boxes may hold an earlier plan.
            if len(tied) == 0 or (name not in boxes.fields and best_index > 0):
                break
            if name in boxes.fields:
                index = boxes.indices[boxes.fields.index(name)].take(tied)
                kept[tied[index < best_index]] = True
                tied = tied[index == best_index]
        kept[tied] = True
        return boxes[kept]

    def dive(self, boxes: Boxes) -> Boxes:
        if (self.incumbent or self._ceiling is not None) and len(boxes) <= DIVE_AGAIN_BOXES:
            return boxes
        self.improve_incumbent(boxes)
        return self.prune(boxes)

    def improve_incumbent(self, boxes: Boxes) -> None:
        """Follow the few best boxes down to whole plans, and keep the best if it beats the incumbent."""
        while len(boxes) > 0 and boxes.open_among(self.order):
            boxes = self._step_down(boxes)
        if len(boxes) == 0:
            return
        decided = {name: int(index[0]) for name, index in self._first(boxes, 1).decided.items()}
        indices = tuple(decided.get(name, 0) for name in self.space.candidates)
        if self.incumbent and self.incumbent.indices == indices:
            return
        objective = self.space.objective_of(self.space.choice(decided))
        if objective is not None:
            found = Incumbent(objective, indices)
            self.incumbent = min(found, self.incumbent or found)

    def _step_down(self, boxes: Boxes) -> Boxes:
        """The rules may end every path from the best boxes, so until there is an incumbent it tries more."""
        width = DIVE_WIDTH
        while True:
            deeper = self.deepen(self._first(boxes, width), self.order) or boxes[:0]
            if deeper or self.incumbent or width >= min(len(boxes), MAX_DIVE_WIDTH):
                return deeper
            width *= 4

    def _first(self, boxes: Boxes, count: int) -> Boxes:
        """The boxes of lowest bound, ties in the space's order."""
        if len(boxes) > count:
            boxes = boxes[boxes.bounds <= np.partition(boxes.bounds, count - 1)[count - 1]]
        decided = boxes.decided
        keys = [decided[name] for name in reversed(self.sizes) if name in decided]
        return boxes[np.lexsort([*keys, boxes.bounds])[:count]]

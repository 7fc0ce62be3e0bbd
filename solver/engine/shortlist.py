"""Cuts a space down for CP-SAT with admissible bounds, and supplies an incumbent.

A greedy descent finds some legal plan. Boxes of plans are then split, coarse fields first, and a box is
dropped when its lower bound shows that nothing in it beats that plan. CP-SAT decides what is left.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tilesat.costmodel.algebra import Value, all_of
from tilesat.solver.engine.boxes import Boxes
from tilesat.solver.engine.graph import Expression
from tilesat.solver.engine.space import Space

# Splitting stops once this few plans are left: CP-SAT then finishes about as fast as further bounds would.
HANDOVER_PLANS = 512
# Bounding has a fixed cost a pass, so fields are split together until the boxes number this many.
PASS_BOXES = 256
DESCENT_WIDTH = 32
MAX_DESCENT_WIDTH = 8192
# With more boxes than this left, a better incumbent is worth another descent.
REDESCENT_BOXES = 512
# Likewise before the handover, where a box costs far more.
HANDOVER_BOXES = 8
# The work limit, in boxes bounded. A part that the rules rule out counts for a little.
MAX_WORK = 1_500_000
SPLIT_WORK = 0.05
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


def narrow(space: Space, bounding_order: Sequence[str], handover_plans: int = HANDOVER_PLANS) -> Narrowed:
    narrowing = _Narrowing(space, bounding_order)
    narrowed = narrowing.run(handover_plans)
    narrowing.graph.forget()
    return narrowed


class _Narrowing:
    def __init__(self, space: Space, bounding_order: Sequence[str]) -> None:
        self.space = space
        self.graph, (conditions, self.objective) = space.traced
        self.satisfiable = all(isinstance(condition, Expression) or condition for condition in conditions)
        self.sizes = {name: len(values) for name, values in space.candidates.items() if len(values) > 1}
        self.bounded_fields = [name for name in bounding_order if name in self.sizes]
        self.all_fields = self.bounded_fields + [name for name in self.sizes if name not in bounding_order]
        self.condition_on = {name: self._conditions_on(name, conditions) for name in self.sizes}
        self.incumbent: Incumbent | None = None
        self.work = 0.0

    def _conditions_on(self, field: str, conditions: Sequence[Value]) -> Value:
        mask = self.graph.mask_of([field])
        return all_of(item for item in conditions if isinstance(item, Expression) and item.field_mask & mask)

    def run(self, handover_plans: int) -> Narrowed:
        boxes = Boxes.whole_space()[: int(self.satisfiable)]
        while len(boxes.fields) < len(self.bounded_fields) and self._plans(boxes) > handover_plans:
            deeper = self._deepen(boxes, self.bounded_fields, MAX_WORK)
            if deeper is None:
                break
            boxes = deeper
            if self.incumbent is None or len(boxes) > REDESCENT_BOXES:
                self._descend(boxes)
                boxes = self._promising(boxes)
        if len(boxes) > HANDOVER_BOXES:
            self._descend(boxes)
        return Narrowed(self._promising(boxes), self.incumbent)

    def _plans(self, boxes: Boxes) -> int:
        return len(boxes) * math.prod(self.sizes[name] for name in self.all_fields[len(boxes.fields) :])

    def _descend(self, boxes: Boxes) -> None:
        """Follow the few best boxes down to whole plans, and keep the best if it beats the incumbent."""
        while len(boxes) > 0 and len(boxes.fields) < len(self.all_fields):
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
        width = DESCENT_WIDTH
        while True:
            deeper = self._deepen(self._first(boxes, width), self.all_fields, math.inf) or boxes[:0]
            if deeper or self.incumbent or width >= min(len(boxes), MAX_DESCENT_WIDTH):
                return deeper
            width *= 4

    def _first(self, boxes: Boxes, count: int) -> Boxes:
        """The boxes of lowest bound, ties in the space's order."""
        if len(boxes) > count:
            boxes = boxes[boxes.bounds <= np.partition(boxes.bounds, count - 1)[count - 1]]
        decided = boxes.decided
        keys = [decided[name] for name in reversed(self.sizes) if name in decided]
        return boxes[np.lexsort([*keys, boxes.bounds])[:count]]

    def _deepen(self, boxes: Boxes, order: Sequence[str], work_limit: float) -> Boxes | None:
        """Split on the next fields and drop the boxes without promise; None if that passes the work limit."""
        for field in order[len(boxes.fields) :]:
            self.work += len(boxes) * self.sizes[field] * SPLIT_WORK
            if self.work > work_limit:
                return None
            boxes = boxes.split(self.graph, field, self.sizes[field], self.condition_on[field])
            if len(boxes) >= PASS_BOXES:
                break
        self.work += len(boxes)
        return None if self.work > work_limit else self._promising(boxes.bounded(self.graph, self.objective))

    def _promising(self, boxes: Boxes) -> Boxes:
        """The boxes that hold the incumbent or may hold a plan that beats it, in cost or in the tie-break."""
        if self.incumbent is None:
            ceiling = self.space.ceiling
            return boxes if ceiling is None else boxes[boxes.bounds <= ceiling * (1 + SLACK)]
        best = self.incumbent.objective
        if best >= EXACT_BELOW:
            return boxes[boxes.bounds <= best * (1 + SLACK)]
        boxes = boxes[boxes.bounds <= best]
        kept, level = boxes.bounds < best, boxes.bounds == best
        decided = boxes.decided
        for name, best_index in zip(self.space.candidates, self.incumbent.indices, strict=True):
            index = decided.get(name, 0)
            kept |= level & (index < best_index)
            level &= index == best_index
        return boxes[kept | level]

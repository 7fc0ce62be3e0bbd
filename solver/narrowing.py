"""Cuts a space down for CP-SAT with admissible bounds, and supplies an incumbent.

A greedy descent finds some legal plan. Boxes of plans are then split, coarse fields first, and a box is
dropped when its lower bound shows that nothing in it beats that plan. CP-SAT decides what is left.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from costmodel.algebra import Value
from solver.box_bounds import BoxBounds, Indices
from solver.expression import Expression
from solver.space import Space

# Splitting stops once this few plans are left: CP-SAT then finishes about as fast as further bounds would.
HANDOVER_PLANS = 512
# Bounding has a fixed cost a pass, so fields are split together while the boxes number less than this.
PASS_BOXES = 2048
# Boxes bounded in one call: few enough for their arrays to stay in cache.
CHUNK_BOXES = 8192
# The work limit of the bounds.
MAX_BOXES = 1_500_000
DESCENT_WIDTH = 8
# Above this a float bound may be a few units off, so it gets slack and ties are left to CP-SAT.
EXACT_BELOW = 2**44
SLACK = 1e-9


@dataclass(frozen=True)
class Boxes:
    """Sets of plans. Row i of `indices` has, for each box, the index of the candidate of `fields[i]`."""

    fields: tuple[str, ...]
    indices: Indices
    bounds: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.bounds)

    def __getitem__(self, selection: Value) -> "Boxes":
        return Boxes(self.fields, self.indices[:, selection], self.bounds[selection])

    @property
    def decided(self) -> dict[str, Indices]:
        return dict(zip(self.fields, self.indices, strict=True))

    def split(self, field: str, count: int) -> "Boxes":
        indices = np.vstack([np.repeat(self.indices, count, axis=1), np.tile(np.arange(count), len(self))])
        return Boxes((*self.fields, field), indices, np.repeat(self.bounds, count))


@dataclass(frozen=True)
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
    return _Narrowing(space, bounding_order).run(handover_plans)


class _Narrowing:
    def __init__(self, space: Space, bounding_order: Sequence[str]) -> None:
        self.space = space
        self.graph, (conditions, self.objective) = space.traced
        self.satisfiable = all(isinstance(condition, Expression) or condition for condition in conditions)
        self.conditions = [condition for condition in conditions if isinstance(condition, Expression)]
        self.sizes = {name: len(values) for name, values in space.candidates.items() if len(values) > 1}
        self.bounded_fields = [name for name in bounding_order if name in self.sizes]
        self.all_fields = self.bounded_fields + [name for name in self.sizes if name not in bounding_order]
        self.incumbent: Incumbent | None = None
        self.boxes_bounded = 0

    def run(self, handover_plans: int) -> Narrowed:
        boxes = Boxes((), np.zeros((0, 1), dtype=np.intp), np.zeros(1))[: int(self.satisfiable)]
        while len(boxes) > 0 and len(boxes.fields) < len(self.bounded_fields):
            next_size = self.sizes[self.bounded_fields[len(boxes.fields)]]
            if (
                self._plans(boxes) <= handover_plans
                or self.boxes_bounded + len(boxes) * next_size > MAX_BOXES
            ):
                break
            boxes = self._deepen(boxes, self.bounded_fields)
            if self.incumbent is None or len(boxes) > 8 * DESCENT_WIDTH:
                self._descend(boxes)
                boxes = self._promising(boxes)
        return Narrowed(boxes, self.incumbent)

    def _plans(self, boxes: Boxes) -> int:
        return len(boxes) * math.prod(self.sizes[name] for name in self.all_fields[len(boxes.fields) :])

    def _descend(self, boxes: Boxes) -> None:
        """Follow the few best boxes down to whole plans, and keep the best if it beats the incumbent."""
        while len(boxes) > 0 and len(boxes.fields) < len(self.all_fields):
            boxes = self._deepen(self._first(boxes, DESCENT_WIDTH), self.all_fields)
        if len(boxes) == 0:
            return
        indices = {name: int(index[0]) for name, index in self._first(boxes, 1).decided.items()}
        objective = self.space.objective_of(self.space.choice(indices))
        if objective is None:
            return
        found = Incumbent(objective, tuple(indices.get(name, 0) for name in self.space.candidates))
        best = self.incumbent or found
        self.incumbent = min(found, best, key=lambda plan: (plan.objective, plan.indices))

    def _first(self, boxes: Boxes, count: int) -> Boxes:
        """The boxes of lowest bound, ties in the space's order."""
        if len(boxes) > count:
            boxes = boxes[boxes.bounds <= np.partition(boxes.bounds, count - 1)[count - 1]]
        decided = boxes.decided
        keys = [decided[name] for name in reversed(self.sizes) if name in decided]
        return boxes[np.lexsort([*keys, boxes.bounds])[:count]]

    def _deepen(self, boxes: Boxes, order: Sequence[str]) -> Boxes:
        """Split on the next field, and on more while the boxes are few, then drop those without promise."""
        first = len(boxes.fields)
        for field in order[first:]:
            if len(boxes.fields) > first and len(boxes) * self.sizes[field] > PASS_BOXES:
                break
            boxes = boxes.split(field, self.sizes[field])
        new_mask = sum(1 << self.graph.field_names.index(name) for name in boxes.fields[first:])
        conditions = [condition for condition in self.conditions if condition.field_mask & new_mask]
        self.boxes_bounded += len(boxes)
        parts = [
            self._promising(self._bound(boxes[start : start + CHUNK_BOXES], conditions))
            for start in range(0, len(boxes), CHUNK_BOXES)
        ]
        return Boxes(
            boxes.fields,
            np.hstack([part.indices for part in parts]),
            np.hstack([part.bounds for part in parts]),
        )

    def _bound(self, boxes: Boxes, conditions: Sequence[Expression]) -> Boxes:
        box_bounds = BoxBounds(self.graph, boxes.decided)
        possible = np.ones(len(boxes))
        for condition in conditions:
            possible = np.minimum(possible, box_bounds.high(condition))
        if not possible.all():
            boxes = boxes[possible > 0]
            box_bounds = BoxBounds(self.graph, boxes.decided)
        return Boxes(boxes.fields, boxes.indices, np.maximum(boxes.bounds, box_bounds.low(self.objective)))

    def _promising(self, boxes: Boxes) -> Boxes:
        """The boxes that hold the incumbent or may hold a plan that beats it, in cost or in the tie-break."""
        if self.incumbent is None:
            return boxes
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

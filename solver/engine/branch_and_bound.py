"""Branch and bound over boxes: sets of plans in which some fields are decided and the others open.

A box is split by the values of an open field. Interval arithmetic on the model's own formula then drops the
parts that must break a constraint, and gives each other part a lower bound on the objective.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tilesat.costmodel.algebra import Value
from tilesat.solver.engine.compile import BoundProgram, Decided, Indices
from tilesat.solver.engine.graph import Expression
from tilesat.solver.engine.space import Space

Times: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]

# The boxes that count as one pass of work.
CHUNK_BOXES = 8192
# Bounding has a fixed cost a pass, so fields are split together until the boxes number this many.
PASS_BOXES = 256
# The work of checking a box against the constraints, where bounding it is 1.
SPLIT_WORK = 0.05


@dataclass
class Work:
    """Effort, in boxes bounded. Unlike time, it is the same on every run."""

    # What each pass over the objective adds, however few its boxes.
    per_pass: int = 0
    done: float = 0


@dataclass(slots=True)
class Boxes:
    """Row i of `indices` has, for each box, the index of its candidate for `fields[i]`."""

    fields: tuple[str, ...]
    indices: Indices
    # No legal plan in the box has a lower objective.
    bounds: Times
    # Which of the boxes that the search started from holds this one.
    roots: Indices

    @classmethod
    def of(cls, fields: Sequence[str], indices: Indices) -> "Boxes":
        count = indices.shape[1]
        return cls(tuple(fields), indices, np.zeros(count), np.arange(count))

    def __len__(self) -> int:
        return len(self.bounds)

    def __getitem__(self, selection: Value) -> "Boxes":
        if isinstance(selection, slice):
            return Boxes(
                self.fields, self.indices[:, selection], self.bounds[selection], self.roots[selection]
            )
        # Several times as fast as indexing each array by a mask.
        positions = selection.nonzero()[0] if selection.dtype == bool else selection
        indices = self.indices.take(positions, axis=1)
        return Boxes(self.fields, indices, self.bounds.take(positions), self.roots.take(positions))

    @property
    def decided(self) -> dict[str, Indices]:
        return dict(zip(self.fields, self.indices, strict=True))

    def open_among(self, fields: Sequence[str]) -> list[str]:
        return [name for name in fields if name not in self.fields]

    def chunks(self, size: int) -> Iterator["Boxes"]:
        """At least one, even of no boxes."""
        size = max(size, 1)
        return (self[start : start + size] for start in range(0, max(len(self), 1), size))


class BranchAndBound(ABC):
    """Breadth first, with greedy dives for incumbents. A subclass keeps the incumbents and prunes by them."""

    def __init__(self, space: Space, bounding_order: Sequence[str], work: Work) -> None:
        self.graph, formula = space.traced
        self.sizes = {name: len(values) for name, values in space.candidates.items() if len(values) > 1}
        # The fields that leave a choice, coarse ones first.
        self.order = [name for name in dict.fromkeys((*bounding_order, *self.sizes)) if name in self.sizes]
        self.is_satisfiable = all(isinstance(each, Expression) or each for each in formula.conditions)
        self._work = work
        self._program = BoundProgram(self.graph, formula)

    @property
    def whole_space(self) -> Boxes:
        return Boxes.of((), np.zeros((0, int(self.is_satisfiable)), dtype=np.intp))

    @abstractmethod
    def prune(self, boxes: Boxes) -> Boxes:
        """The boxes that may still hold a plan that matters."""

    @abstractmethod
    def dive(self, boxes: Boxes) -> Boxes:
        """Look for a better incumbent in the most promising boxes, if that is worth it, and prune by it."""

    def search(
        self, boxes: Boxes, fields: Sequence[str], plans_left: int = 0, limit: float = math.inf
    ) -> Boxes:
        """The boxes that survive, once `fields` are decided, few enough plans are left or work runs out."""
        while boxes.open_among(fields) and len(boxes) * self.count(boxes.open_among(self.order)) > plans_left:
            deeper = self.deepen(boxes, fields, limit)
            if deeper is None:
                break
            boxes = self.dive(deeper)
        return boxes

    def deepen(self, boxes: Boxes, fields: Sequence[str], limit: float = math.inf) -> Boxes | None:
        """Split on the next of the fields, bound and prune. None if the work would pass its limit."""
        for field in boxes.open_among(fields):
            if self._work.done + len(boxes) * self.sizes[field] * SPLIT_WORK > limit:
                return None
            boxes = self.split(boxes, [field])
            if len(boxes) >= PASS_BOXES:
                break
        return None if self._work.done + len(boxes) > limit else self.prune(self.bound(boxes))

    def split(self, boxes: Boxes, fields: Sequence[str], combinations: Indices | None = None) -> Boxes:
        """Each box cut by the candidates of the fields, less the parts that must break a constraint on them.

        With no fields, the boxes stay whole and face every constraint. `combinations` has a column for
        each part to try, if not all.
        """
        if combinations is None:
            combinations = _combinations(tuple(map(self.sizes.__getitem__, fields)))
        pairs = self._program.survivors(Decided(boxes.fields, boxes.indices), Decided(fields, combinations))
        self._work.done += len(boxes) * combinations.shape[1] * SPLIT_WORK + self._work.per_pass // 4
        parents, decided = pairs[:, 0].copy(), len(boxes.fields)
        indices = np.empty((decided + len(fields), len(pairs)), dtype=np.intp)
        # No index is out of range, and any other mode copies the result once more.
        boxes.indices.take(parents, axis=1, out=indices[:decided], mode="clip")
        combinations.take(pairs[:, 1], axis=1, out=indices[decided:], mode="clip")
        return Boxes((*boxes.fields, *fields), indices, boxes.bounds.take(parents), boxes.roots.take(parents))

    def bound(self, boxes: Boxes) -> Boxes:
        """The same boxes, with the bounds that their decided fields now give."""
        if len(boxes) == 0:
            return boxes
        bounds = self._program.bounds(Decided(boxes.fields, boxes.indices))
        self._work.done += len(boxes) + math.ceil(len(boxes) / CHUNK_BOXES) * self._work.per_pass
        return Boxes(boxes.fields, boxes.indices, np.maximum(boxes.bounds, bounds), boxes.roots)

    def count(self, fields: Sequence[str]) -> int:
        return math.prod(map(self.sizes.__getitem__, fields))


@lru_cache(maxsize=256)
def _combinations(sizes: tuple[int, ...]) -> Indices:
    return np.indices(sizes).reshape(len(sizes), math.prod(sizes))

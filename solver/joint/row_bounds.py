"""One row's time under many variants at once, each with the best of the row's own fields."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tilesat.costmodel.algebra import Value, all_of, ceil_div
from tilesat.solver.engine.box_bounds import BoxBounds, Indices
from tilesat.solver.engine.boxes import CHUNK_BOXES, Boxes
from tilesat.solver.engine.space import Space

Times: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]

# One pass over a formula takes as long as this many more boxes in it would.
PASS_WORK = 1500
# These two limit the memory of one split.
CHUNK_VARIANTS = 1024
MOST_PARTS = 2**19


@dataclass
class Work:
    """Boxes bounded so far: a measure of effort that is the same on every run."""

    done: int = 0


@dataclass(frozen=True)
class _Owned(Boxes):
    """Box i lies inside the variant box numbered `owners[i]`. Owners never fall."""

    owners: Indices

    @classmethod
    def of(cls, fields: Sequence[str], variants: Indices) -> "_Owned":
        count, width = variants.shape
        return cls(tuple(fields[:width]), variants.T, np.zeros(count), np.arange(count))

    def __getitem__(self, selection: Value) -> "_Owned":
        boxes = super().__getitem__(selection)
        return _Owned(boxes.fields, boxes.indices, boxes.bounds, self.owners[selection])

    def lower(self, by_owner: Times) -> None:
        np.minimum.at(by_owner, self.owners, self.bounds)

    def best_of_each_owner(self) -> "_Owned":
        order = np.lexsort((self.bounds, self.owners))
        return self[order[np.diff(self.owners[order], prepend=-1) > 0]]


class RowBounds:
    """A variant box is a line of indices, one for each of the first few `variant_fields`."""

    def __init__(self, space: Space, variant_fields: Sequence[str], order: Sequence[str], work: Work) -> None:
        self._graph, (conditions, self._objective) = space.traced
        self._legal = all_of(conditions)
        self._sizes = {name: len(values) for name, values in space.candidates.items()}
        self._variant_fields, self._work = variant_fields, work
        self._order = list(dict.fromkeys((*order, *space.candidates)))
        self._own_fields = [
            name for name in self._order if name not in variant_fields and self._sizes.get(name, 1) > 1
        ]

    def times(self, variants: Indices, cutoff: float = math.inf) -> Times:
        """Each variant's time: exact if below `cutoff`, else a bound not below it. Infinite if illegal."""
        starts = range(0, len(variants), CHUNK_VARIANTS)
        parts = [self._times(variants[start : start + CHUNK_VARIANTS], cutoff) for start in starts]
        return np.concatenate([np.zeros(0), *parts])

    def children(self, parents: Indices, fields: Sequence[str], wanted: Mask, cutoff: float) -> Times:
        """Bounds, by parent and child, once `fields` are decided too.

        The children of parents that are not `wanted` are only checked against the rules.
        """
        boxes = _Owned.of(self._variant_fields, parents)
        legal = self._possible(boxes, fields)
        dropped = np.where(wanted, np.inf, 0.0)
        boxes = boxes[wanted & legal.any(axis=1)]
        # Own fields that the target ranks as coarser would leave the bounds loose if they stayed open.
        coarser = self._order[: self._order.index(fields[-1])]
        own_fields = [name for name in self._own_fields if name in coarser]
        for name in own_fields:
            boxes = self._split(boxes, [name])[0]
            boxes[boxes.bounds >= cutoff].lower(dropped)
            boxes = boxes[boxes.bounds < cutoff]
        bounds = np.where(legal, dropped[:, None], np.inf)
        step = max(1, MOST_PARTS // self._count(fields))
        for start in range(0, len(boxes), step):
            chunk = boxes[start : start + step]
            parts, numbers = self._split(chunk, fields, None if own_fields else legal[chunk.owners])
            np.minimum.at(bounds, (parts.owners, numbers), parts.bounds)
        return bounds

    def _times(self, variants: Indices, cutoff: float) -> Times:
        least = np.full(len(variants), np.inf)
        boxes, fields = _Owned.of(self._variant_fields, variants), self._own_fields
        boxes, fields = self._deepen(boxes, fields)
        while fields and len(boxes) > 0:
            boxes = self._below(boxes, cutoff, least)
            if len(boxes) > 2 * len(variants) and len(boxes) * self._count(fields) > 8 * PASS_WORK:
                self._dive(boxes, fields).lower(least)
                boxes = self._below(boxes, cutoff, least)
            boxes, fields = self._deepen(boxes, fields)
        boxes.lower(least)
        return least

    def _below(self, boxes: _Owned, cutoff: float, least: Times) -> _Owned:
        """The boxes that may still matter. `least` takes in the bounds of those past the cutoff."""
        boxes[boxes.bounds >= cutoff].lower(least)
        return boxes[boxes.bounds < np.minimum(least[boxes.owners], cutoff)]

    def _dive(self, boxes: _Owned, fields: Sequence[str]) -> _Owned:
        while fields:
            boxes, fields = self._deepen(boxes.best_of_each_owner(), fields)
        return boxes

    def _deepen(self, boxes: _Owned, fields: Sequence[str]) -> tuple[_Owned, list[str]]:
        """Split on the first field, and on more while the boxes are few. Also gives the fields left."""
        taken = 1
        while taken < len(fields) and len(boxes) * self._count(fields[: taken + 1]) <= 8 * PASS_WORK:
            taken += 1
        return self._split(boxes, fields[:taken])[0], list(fields[taken:])

    def _count(self, fields: Sequence[str]) -> int:
        return math.prod(self._sizes[name] for name in fields)

    def _combinations(self, fields: Sequence[str]) -> Indices:
        """A row for each field."""
        return np.indices([self._sizes[name] for name in fields]).reshape(len(fields), self._count(fields))

    def _possible(self, boxes: _Owned, fields: Sequence[str]) -> Mask:
        """By box and by combination of `fields`, whether the rules may leave a plan."""
        new = dict(zip(fields, self._combinations(fields)[:, None, :], strict=True))
        possible = np.empty((len(boxes), self._count(fields)), dtype=bool)
        step = max(1, 8 * CHUNK_BOXES // self._count(fields))
        for start in range(0, len(boxes), step):
            old = {name: indices[start : start + step, None] for name, indices in boxes.decided.items()}
            part = possible[start : start + step]
            part[:] = BoxBounds(self._graph, old | new).high(self._legal) > 0
            self._work.done += PASS_WORK // 4 + part.size // 16
        return possible

    def _split(
        self, boxes: _Owned, fields: Sequence[str], possible: Mask | None = None
    ) -> tuple[_Owned, Indices]:
        """The possible parts of the boxes, bounded, and the number of each one's combination of `fields`."""
        parents, numbers = np.nonzero(self._possible(boxes, fields) if possible is None else possible)
        indices = np.vstack([boxes.indices.take(parents, axis=1), self._combinations(fields)[:, numbers]])
        parts = Boxes((*boxes.fields, *fields), indices, boxes.bounds[parents])
        if len(parts) > 0:
            parts = parts.bounded(self._graph, self._objective)
        self._work.done += ceil_div(len(parts), CHUNK_BOXES) * PASS_WORK + len(parts)
        return _Owned(parts.fields, parts.indices, parts.bounds, boxes.owners[parents]), numbers

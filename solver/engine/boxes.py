"""Sets of plans in which some fields are decided, and how to split and bound them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tilesat.costmodel.algebra import Value
from tilesat.solver.engine.box_bounds import BoxBounds, Indices
from tilesat.solver.engine.graph import Graph

# Boxes handled in one call: few enough for their arrays to stay in cache.
CHUNK_BOXES = 8192


@dataclass(frozen=True)
class Boxes:
    """Row i of `indices` has, for each box, the index of its candidate for `fields[i]`."""

    fields: tuple[str, ...]
    indices: Indices
    # No legal plan in the box has a lower objective.
    bounds: NDArray[np.float64]

    @classmethod
    def whole_space(cls) -> "Boxes":
        return cls((), np.zeros((0, 1), dtype=np.intp), np.zeros(1))

    @classmethod
    def joined(cls, parts: Sequence["Boxes"]) -> "Boxes":
        if len(parts) == 1:
            return parts[0]
        indices, bounds = [part.indices for part in parts], [part.bounds for part in parts]
        return cls(parts[0].fields, np.hstack(indices), np.hstack(bounds))

    def __len__(self) -> int:
        return len(self.bounds)

    def __getitem__(self, selection: Value) -> "Boxes":
        return Boxes(self.fields, self.indices[:, selection], self.bounds[selection])

    @property
    def decided(self) -> dict[str, Indices]:
        return dict(zip(self.fields, self.indices, strict=True))

    def chunks(self, size: int) -> Iterator["Boxes"]:
        """At least one, so that an empty set keeps its fields."""
        return (self[start : start + size] for start in range(0, max(len(self), 1), size))

    def split(self, graph: Graph, field: str, count: int, condition: Value) -> "Boxes":
        """Each box cut by a field's `count` candidates, less the parts in which `condition` must fail."""
        parts = []
        for chunk in self.chunks(max(1, 4 * CHUNK_BOXES // count)):
            # By broadcasting, what does not depend on the new field is computed once a parent.
            decided = {**chunk.decided, field: np.arange(count)[:, np.newaxis]}
            possible = np.broadcast_to(BoxBounds(graph, decided).high(condition) > 0, (count, len(chunk)))
            candidates, parents = np.divmod(np.flatnonzero(possible), max(len(chunk), 1))
            indices = np.vstack([chunk.indices.take(parents, axis=1), candidates])
            parts.append(Boxes((*self.fields, field), indices, chunk.bounds[parents]))
        return Boxes.joined(parts)

    def bounded(self, graph: Graph, objective: Value) -> "Boxes":
        """The same boxes, with the bounds that their decided fields now give."""
        bounds = [
            np.maximum(chunk.bounds, BoxBounds(graph, chunk.decided).low(objective))
            for chunk in self.chunks(CHUNK_BOXES)
        ]
        return Boxes(self.fields, self.indices, np.hstack(bounds))

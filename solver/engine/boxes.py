"""Boxes: sets of plans in which some fields are decided and the others open."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tilesat.costmodel.algebra import Value

Indices: TypeAlias = NDArray[np.intp]
Times: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]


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

    @classmethod
    def whole_space(cls) -> "Boxes":
        return cls.of((), np.zeros((0, 1), dtype=np.intp))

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

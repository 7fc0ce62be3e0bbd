"""Admissible bounds of a formula over many boxes of plans at once."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tilesat.costmodel.algebra import Value
from tilesat.solver.engine.compile import HIGH, LOW, BoundProgram, Floats
from tilesat.solver.engine.graph import Expression, Graph

Indices: TypeAlias = NDArray[np.intp]


class BoxBounds:
    """A box has some fields decided, by the index of a candidate, and leaves the others free.

    The index arrays need only broadcast together.
    """

    def __init__(self, graph: Graph, decided: Mapping[str, Indices]) -> None:
        self._graph = graph
        self._decided = decided
        self._decided_mask = graph.mask_of(decided)

    def low(self, value: Value) -> Floats:
        """No legal plan in the box goes below this."""
        return self._side(value, LOW)

    def high(self, value: Value) -> Floats:
        return self._side(value, HIGH)

    def _side(self, value: Value, side: int) -> Floats:
        if not isinstance(value, Expression):
            return float(value)
        mask = self._decided_mask & value.field_mask
        key = (value.number, side, mask)
        if key not in self._graph.programs:
            self._graph.programs[key] = BoundProgram(value, side, mask)
        return self._graph.programs[key].run(self._decided)

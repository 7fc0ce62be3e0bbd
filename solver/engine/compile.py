"""Turns a formula into a program that bounds it over many boxes, by interval arithmetic.

The bounds come from the formula's own graph, so they cannot drift from it.
"""

import ctypes
from array import array
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tilesat.costmodel.algebra import Value, round_up
from tilesat.solver.engine.graph import Expression, Graph
from tilesat.solver.engine.space import Formula

Indices: TypeAlias = NDArray[np.intp]

LOW, HIGH = 0, 1
_CACHE_LINE_BYTES = 64
_NO_RESULT = -1
# Limits the memory that one run sets aside for its survivors.
MOST_PAIRS = 2**21


class Decided(NamedTuple):
    """Row i of `indices` has, for each box, the index of its candidate for `fields[i]`."""

    fields: Sequence[str]
    indices: Indices


_NO_PARTS = Decided((), np.zeros((0, 0), dtype=np.intp))


class BoundProgram:
    """One instruction for each expression. A run computes only what its question needs."""

    def __init__(self, graph: Graph, formula: Formula) -> None:
        from tilesat.solver.engine.native import interpreter, layout

        self._interpret, self._chunk_boxes = interpreter.interpreter(), layout.CHUNK_BOXES
        self._graph, self._opcodes = graph, layout.OPCODES
        self._instructions: list[int] = []
        # The low and the high bound of each instruction's value, over all plans.
        self._ranges: list[float] = []
        self._table_items: list[int] = []
        # By an expression's key, or by a constant in a tuple.
        self._slots: dict[object, int] = {}
        for condition in formula.conditions:
            if type(condition) is Expression:
                self._append(self._opcodes["check"], condition.field_mask, self._slot(condition), 0, 0, 0, 1)
        self._objective_slot = self._slot(formula.objective)
        self._arrays = array("q", self._instructions), array("d", self._ranges), array("d", self._table_items)
        memory = _scratch_memory((layout.CELL_ITEMS * len(self._ranges)).bit_length())[1]
        self._addresses = *(each.buffer_info()[0] for each in self._arrays), memory

    def bounds(self, boxes: Decided, side: int = LOW) -> NDArray[np.float64]:
        """Of the objective, in each box. No legal plan in the box lies beyond it."""
        count = boxes.indices.shape[1]
        bounds = np.empty(count + self._chunk_boxes)
        self._run(boxes, _NO_PARTS, 0, 2 * self._objective_slot + side, bounds)
        return bounds[:count]

    def survivors(self, boxes: Decided, parts: Decided) -> Indices:
        """Pairs of a box and a part, but for those where a condition on the parts' fields must fail.

        If the parts have no fields, every condition counts.
        """
        count, part_count = boxes.indices.shape[1], parts.indices.shape[1]
        checked = self._graph.mask_of(parts.fields) or -1
        # Whole chunks, so that the pairs come in one order however many runs there are.
        step = round_up(MOST_PAIRS // max(part_count, 1) + 1, self._chunk_boxes)
        room, found = np.empty((min(count, step) * part_count, 2), dtype=np.int64), []
        for start in range(0, max(count, 1), step):
            some = Decided(boxes.fields, boxes.indices[:, start : start + step])
            pairs = room[: self._run(some, parts, checked, _NO_RESULT, room)]
            if count <= step:
                return pairs
            found.append(np.add(pairs, (start, 0)))
        return np.concatenate(found)

    def _run(self, boxes: Decided, parts: Decided, checked: int, result_cell: int, output: NDArray) -> int:
        if output.size == 0 or boxes.indices.shape[1] == 0:
            return 0
        positions = self._graph.field_positions
        starts, masks = array("q", bytes(8 * len(positions))), [0, 0]
        for which, (fields, rows) in enumerate((boxes, parts)):
            count = rows.shape[1]
            for row, position in enumerate(map(positions.__getitem__, fields)):
                starts[position] = row * count
                masks[which] |= 1 << position
        box_indices, part_indices = _contiguous(boxes.indices), _contiguous(parts.indices)
        return self._interpret(
            *self._addresses,
            starts.buffer_info()[0],
            _address(box_indices),
            _address(part_indices),
            _address(output),
            len(self._ranges),
            box_indices.shape[1],
            part_indices.shape[1],
            *masks,
            checked,
            result_cell,
        )

    def _slot(self, value: Value) -> int:
        """The position of the value's instruction, which comes after those of its operands."""
        if type(value) is not Expression:
            if (slot := self._slots.get((value,))) is None:
                slot = self._slots[value,] = self._append(0, 0, 0, 0, 0, value, value)
            return slot
        if (slot := self._slots.get(value.key)) is None:
            name, operands, b, c = value.operation, value.operands, 0, 0
            if value.table is not None:
                a, b = len(self._table_items), value.field_mask.bit_length() - 1
                self._table_items += value.table
            elif name == "scale":
                a, b = self._slot(operands[0]), self._slot(operands[1] / operands[2])
            else:
                a, b = self._slot(operands[0]), self._slot(operands[1])
                if name == "where":
                    c = self._slot(operands[2])
                elif name == "multiply" and self._ranges[2 * a] >= 0 <= self._ranges[2 * b]:
                    name = "multiply_non_negative"
            slot = self._append(self._opcodes[name], value.field_mask, a, b, c, value.low, value.high)
            self._slots[value.key] = slot
        return slot

    def _append(self, opcode: int, field_mask: int, a: int, b: int, c: int, low: float, high: float) -> int:
        self._instructions += opcode, field_mask, a, b, c
        self._ranges += low, high
        return len(self._ranges) // 2 - 1


def _contiguous(indices: Indices) -> NDArray[np.int64]:
    return np.ascontiguousarray(indices, dtype=np.int64)


def _address(items: NDArray) -> int:
    """Several times as fast as `items.ctypes.data`."""
    return ctypes.addressof(ctypes.c_char.from_buffer(items.data)) if items.size else 0


@cache
def _scratch_memory(size_bits: int) -> tuple[NDArray[np.float64], int]:
    """An array to keep, and an address in it at the start of a cache line."""
    floats = np.zeros(2**size_bits + _CACHE_LINE_BYTES)
    return floats, floats.ctypes.data + -floats.ctypes.data % _CACHE_LINE_BYTES

"""Turns an expression into a program that bounds it over many boxes, by interval arithmetic.

The bounds come from the formula's own graph, so they cannot drift from it.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tilesat.costmodel.algebra import Value, round_up
from tilesat.solver.engine.graph import Expression, Graph

Indices: TypeAlias = NDArray[np.intp]

LOW, HIGH = 0, 1
_CACHE_LINE_BYTES = 64
# A bit of no real field, for an instruction that runs for every part.
_EVERY_FIELD = 1 << 48
# Where an instruction has the least that its value can be.
_LOW = 5


class Decided(NamedTuple):
    """Row i of `indices` has, for each box, the index of its candidate for `fields[i]`."""

    fields: Sequence[str]
    indices: Indices


WHOLE_BOX = Decided((), np.zeros((0, 1), dtype=np.intp))


class BoundProgram:
    """Bounds of the least of some values. No legal plan in a box lies outside them."""

    def __init__(self, graph: Graph, values: Sequence[Value], *, are_constraints: bool = False) -> None:
        """Constraints are checked in turn, and only until one fails in every box at hand."""
        from tilesat.solver.engine import machine_code

        self._machine, self._graph = machine_code, graph
        self._instructions: list[tuple[float, ...]] = []
        self._table_items: list[int] = []
        self._slots: dict[int, int] = {}
        self._constant_slots: dict[float, int] = {}
        opcode = machine_code.OPCODES["constraint" if are_constraints else "minimum"]
        least = self._slot(values[0])
        for value in values[1:]:
            least = self._append(opcode, _EVERY_FIELD, least, self._slot(value), 0, 0, 0)
        self._append(opcode, _EVERY_FIELD, least, least, 0, 0, 0)
        self._program = np.array(self._instructions, dtype=np.float64)
        self._tables = np.array(self._table_items, dtype=np.float64)

    def run(self, side: int, boxes: Decided, parts: Decided = WHOLE_BOX) -> NDArray[np.float64]:
        """One bound of each part of each box, with a row for each part."""
        count, part_count = boxes.indices.shape[1], parts.indices.shape[1]
        if count == 0:
            return np.zeros((part_count, 0))
        width = round_up(count, self._machine.CHUNK_BOXES)
        indices = np.zeros(len(boxes.fields) * width + parts.indices.size, dtype=np.int64)
        of_parts = len(boxes.fields) * width
        indices[:of_parts].reshape(-1, width)[:, :count] = boxes.indices
        indices[of_parts:] = parts.indices.ravel()
        starts, bits = [0] * len(self._graph.field_names), self._graph.field_positions
        for row, name in enumerate(boxes.fields):
            starts[bits[name]] = row * width
        for row, name in enumerate(parts.fields):
            starts[bits[name]] = of_parts + row * part_count
        bounds = np.empty((part_count, width))
        arrays = self._program, self._tables, indices, np.array(starts, dtype=np.int64), bounds
        length = len(self._instructions)
        memory = _scratch_memory((2 * self._machine.CHUNK_BOXES * length).bit_length())[1]
        masks = self._graph.mask_of(boxes.fields), self._graph.mask_of(parts.fields) | _EVERY_FIELD
        addresses = [array.ctypes.data for array in arrays]
        self._machine.interpreter()(*addresses, memory, length, width, part_count, *masks, side)
        return bounds[:, :count]

    def _slot(self, value: Value) -> int:
        """Where the value's bounds will be, after the instructions for it and its operands."""
        if type(value) is not Expression:
            if value not in self._constant_slots:
                self._constant_slots[value] = self._append(0, 0, 0, 0, 0, value, value)
            return self._constant_slots[value]
        slot = self._slots.get(value.number)
        if slot is None:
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
                elif name == "multiply" and self._instructions[a][_LOW] >= 0 <= self._instructions[b][_LOW]:
                    name = "multiply_non_negative"
            opcode = self._machine.OPCODES[name]
            slot = self._append(opcode, value.field_mask, a, b, c, value.low, value.high)
            self._slots[value.number] = slot
        return slot

    def _append(self, *instruction: float) -> int:
        self._instructions.append(instruction)
        return len(self._instructions) - 1


@cache
def _scratch_memory(size_bits: int) -> tuple[NDArray[np.float64], int]:
    """An array to keep, and an address in it at the start of a cache line."""
    floats = np.empty(2**size_bits + _CACHE_LINE_BYTES)
    return floats, floats.ctypes.data + -floats.ctypes.data % _CACHE_LINE_BYTES

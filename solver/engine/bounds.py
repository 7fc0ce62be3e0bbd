"""The Python side of bounds.c, which bounds a formula over boxes of plans and searches them."""

import ctypes
import math
from array import array
from collections.abc import Mapping, Sequence
from ctypes import POINTER, byref, c_double, c_int32, c_int64, c_uint32, c_void_p
from functools import cache
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tilesat.costmodel.algebra import Value, scale
from tilesat.solver.engine.boxes import Boxes
from tilesat.solver.engine.errors import SearchError
from tilesat.solver.engine.graph import Graph
from tilesat.solver.engine.shape_tape import resolved
from tilesat.solver.engine.trace import OPERATIONS, Formula, Node, Tabulated, Trace

LIBRARY = Path(__file__).with_name("libbounds.so")
MAX_FIELDS = 16
# Doubles hold integers exactly up to here, and so does their division.
EXACT_VALUES_BELOW = 2**52
# An objective above this may have larger values inside it, so its bounds are trusted only to within SLACK.
EXACT_BELOW = 2**44
SLACK = 1e-9


# These four mirror the structures of bounds.c, which explains their members.
class _Box(ctypes.Structure):
    _fields_ = (("bound", c_double), ("root", c_int64), ("indices", c_int32 * MAX_FIELDS))


class _Boxes(ctypes.Structure):
    _fields_ = (("items", c_void_p), ("count", c_int64), ("capacity", c_int64), ("decided", c_uint32))


class _Program(ctypes.Structure):
    _fields_ = (
        ("nodes", POINTER(Node)),
        ("conditions", POINTER(c_int32)),
        *((name, c_int32) for name in ("node_count", "condition_count", "objective")),
        ("candidate_counts", c_int32 * MAX_FIELDS),
        ("largest", c_double),
        ("result", _Boxes),
    )


class _Search(ctypes.Structure):
    _fields_ = (
        ("order", c_int32 * MAX_FIELDS),
        ("order_count", c_int32),
        *((name, c_double) for name in ("ceiling", "exact_below", "slack", "work_limit")),
        ("has_incumbent", c_int32),
        ("incumbent", _Box),
    )


_BOX: Any = np.dtype(_Box)
# A window on memory that C owns. One type serves all sizes, since ctypes never frees an array type.
_AnyBytes = ctypes.c_char * 2**40


@cache
def _library() -> ctypes.CDLL:
    if not LIBRARY.exists():
        raise SearchError(f"{LIBRARY} is missing; installing tilesat with pip builds it")
    library = ctypes.CDLL(str(LIBRARY))
    library.choose_vector_width()
    library.new_program.restype = POINTER(_Program)
    return library


class Incumbent(NamedTuple):
    """The best plan that the bounds have found. Its objective is exact below EXACT_BELOW."""

    objective: float
    indices: dict[str, int]


class Program:
    """A trace, with the sizes of one matmul and the candidates of each field filled in."""

    def __init__(
        self, trace: Trace, tape_values: Sequence[Any], candidates: Mapping[str, Sequence[int]]
    ) -> None:
        """`tape_values` are those of the trace's tape for this matmul. No field may be without candidates."""
        if len(trace.fields) > MAX_FIELDS:
            raise ValueError(
                f"a model may have {MAX_FIELDS} variables; for more, raise MAX_FIELDS in bounds.c"
            )
        self._c, self._trace = _library(), trace
        self._nodes = nodes = type(trace.nodes).from_buffer_copy(trace.nodes)
        self._address = self._c.new_program()
        self._program = program = self._address.contents
        program.nodes, program.node_count, program.objective = nodes, len(nodes), trace.objective
        program.conditions, program.condition_count = trace.conditions, len(trace.conditions)
        self._candidates = [candidates[name] for name in trace.fields]
        self._positions = {name: position for position, name in enumerate(trace.fields)}
        for position, values in enumerate(self._candidates):
            program.candidate_counts[position] = len(values)
            self._set_table(position, position, values)
        for slot, node in trace.parameters.items():
            nodes[node].low = tape_values[slot]
        for tabulated in trace.tabulated:
            self._c.fold(self._address, tabulated.node)
            self._tabulate(tabulated, resolved(tabulated.context, tape_values))
        self._c.fold(self._address, len(nodes))

    def __del__(self) -> None:
        if hasattr(self, "_address"):
            self._c.free_program(self._address)

    def _set_table(self, node: int, field: int, values: Sequence[int]) -> None:
        items = array("d", values)
        self._c.set_table(self._address, node, field, c_void_p(items.buffer_info()[0]))

    def _tabulate(self, tabulated: Tabulated, context: Sequence[Any]) -> None:
        operand, function = self._node(tabulated.operand), tabulated.function
        if operand.fields.bit_count() > 1:
            raise TypeError("only a value of a single field can be tabulated")
        if operand.fields:
            values = list(map(function, self._table_of(operand), *map(repeat, context)))
            self._set_table(tabulated.node, operand.fields.bit_length() - 1, values)
        else:
            self._nodes[tabulated.node] = Node(low=function(int(operand.low), *context))

    def _node(self, position: int) -> Node:
        return self._nodes[self._nodes[position].same_as]

    def _table_of(self, node: Node) -> tuple[int, ...]:
        return tuple(map(int, node.table[: len(self._candidates[node.fields.bit_length() - 1])]))

    @property
    def is_satisfiable(self) -> bool:
        """False if some condition fails whatever the fields are."""
        return all(self._node(condition).high > 0 for condition in self._trace.conditions)

    def split(self, boxes: Boxes, parts: Boxes) -> Boxes:
        """Each box cut into the parts, less those that must break a constraint on the parts' fields.

        If the parts have no fields, the boxes stay whole and face every constraint.
        """
        result, most = byref(self._program.result), c_int64(len(boxes) * len(parts))
        self._c.split(self._address, byref(self._packed(boxes)), byref(self._packed(parts)), most, result)
        return self._result((*boxes.fields, *parts.fields))

    def bound(self, boxes: Boxes) -> Boxes:
        """The same boxes, with the bounds that their decided fields now give."""
        packed = self._packed(boxes)
        self._c.bound(self._address, byref(packed))
        return Boxes(boxes.fields, boxes.indices, packed.rows["bound"].copy(), boxes.roots)

    def find_best(
        self, boxes: Boxes, order: Sequence[str], ceiling: int | None, work_limit: float
    ) -> tuple[Boxes, Incumbent | None]:
        """The boxes that can still hold the best plan: just that plan, unless the work ran out first."""
        positions = tuple(map(self._positions.__getitem__, order))
        most = math.inf if ceiling is None else ceiling
        search = _Search(positions, len(order), most, EXACT_BELOW, SLACK, work_limit)
        self._c.find_best(self._address, byref(search), byref(self._packed(boxes)))
        decided, best = self._program.result.decided, search.incumbent
        left = self._result([name for name, position in self._positions.items() if decided >> position & 1])
        indices = dict(zip(self._positions, best.indices, strict=False))
        return left, Incumbent(best.bound, indices) if search.has_incumbent else None

    def _packed(self, boxes: Boxes) -> _Boxes:
        positions, rows = [self._positions[name] for name in boxes.fields], np.zeros(len(boxes), _BOX)
        rows["bound"], rows["root"], rows["indices"].T[positions] = boxes.bounds, boxes.roots, boxes.indices
        packed = _Boxes(rows.ctypes.data, len(rows), len(rows), sum(1 << each for each in positions))
        # This also keeps the memory alive.
        packed.rows = rows
        return packed

    def _result(self, fields: Sequence[str]) -> Boxes:
        result = self._program.result
        memory: Any = _AnyBytes.from_address(result.items) if result.count else b""
        rows: Any = np.frombuffer(memory, _BOX, result.count)
        indices = rows["indices"].T[[self._positions[name] for name in fields]].astype(np.intp)
        return Boxes(tuple(fields), indices, rows["bound"].copy(), rows["root"].astype(np.intp))

    def exact_formula(self, graph: Graph) -> Formula | None:
        """What is left of the formula after folding, in integers. None if a double may have rounded."""
        if self._program.largest >= EXACT_VALUES_BELOW:
            return None
        for name, values in zip(self._positions, self._candidates, strict=True):
            graph.field(name, values)
        made: dict[int, Value] = {}
        conditions = [self._expression(each, graph, made) for each in self._trace.conditions]
        return Formula(conditions, self._expression(self._trace.objective, graph, made))

    def _expression(self, position: int, graph: Graph, made: dict[int, Value]) -> Value:
        node = self._node(position)
        if not node.fields:
            return int(node.low)
        if node.same_as not in made:
            name, operands = OPERATIONS[node.operation], node.operands
            if name == "table":
                value = graph.table(node.fields, self._table_of(node))
            elif name == "known_at_least":
                value = self._expression(operands[0], graph, made)
            elif name == "scale":
                value = scale(self._expression(operands[0], graph, made), self._nodes[operands[1]].low)
            else:
                values = [self._expression(each, graph, made) for each in operands[: 2 + (name == "where")]]
                value = graph.worked_out(name, values)
            made[node.same_as] = value
        return made[node.same_as]

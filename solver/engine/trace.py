"""A formula as a plain list of operations, from which bounds.c works.

A trace holds no candidates, and need hold no sizes: those are filled in for each matmul. So a formula
that takes milliseconds to run in Python runs once.
"""

import ctypes
import struct
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from tilesat.costmodel.algebra import Value, integer_ratio, shape_term
from tilesat.solver.engine.plan_value import PlanValue, exact_integer
from tilesat.solver.engine.shape_tape import ShapeValue

# In the order of the enumeration in bounds.c.
OPERATIONS = (
    *("constant", "table", "add", "subtract", "multiply", "floor_div", "ceil_div", "modulo", "scale"),
    *("maximum", "minimum", "at_most", "below", "equal", "where", "known_at_least"),
)
_CODES = {name: code for code, name in enumerate(OPERATIONS)}


class Formula(NamedTuple):
    conditions: list[Value]
    objective: Value


class Node(ctypes.Structure):
    """As in bounds.c."""

    _fields_ = (
        ("operation", ctypes.c_int32),
        ("operands", ctypes.c_int32 * 3),
        ("fields", ctypes.c_uint32),
        ("same_as", ctypes.c_int32),
        ("low", ctypes.c_double),
        ("high", ctypes.c_double),
        ("table", ctypes.POINTER(ctypes.c_double)),
    )


class Tabulated(NamedTuple):
    """A node that is `function(operand, *context)`, which only Python can work out."""

    node: int
    operand: int
    function: Callable[..., int]
    context: tuple[Any, ...]


class TracedValue(PlanValue):
    __slots__ = ("node",)
    graph: "Trace"

    def __init__(self, trace: "Trace", node: int) -> None:
        self.graph, self.node = trace, node

    def apply(self, operation: str, *operands: Value) -> Value:
        if operation == "scale":
            return self.graph.operation(operation, self.node, self.graph.number(_rounded_ratio(operands[1])))
        return self.graph.operation(operation, *map(self.graph.node_of, operands))

    def tabulate(self, function: Callable[..., int], *context: Any) -> Value:
        return self.graph.tabulated_value(self.node, function, context)


class Trace:
    """Node i is field i, for each of `fields`. Equal operations are listed once."""

    def __init__(self, formula: Callable[[Mapping[str, Value]], Formula], fields: Iterable[str]) -> None:
        self.fields = tuple(fields)
        # The node that takes each slot of the shape's tape.
        self.parameters: dict[int, int] = {}
        self.tabulated: list[Tabulated] = []
        self._nodes = [_packed("table")] * len(self.fields)
        self._made: dict[Any, TracedValue] = {}
        conditions, objective = formula({name: TracedValue(self, at) for at, name in enumerate(self.fields)})
        self.conditions = (ctypes.c_int32 * len(conditions))(*map(self.node_of, conditions))
        self.objective = self.node_of(objective)
        self.nodes = (Node * len(self._nodes)).from_buffer_copy(b"".join(self._nodes))
        del self._nodes, self._made

    def pair(self, name: str, left: Value, right: Value) -> TracedValue:
        return self.operation(name, self.node_of(left), self.node_of(right))

    def operation(self, name: str, first: int, second: int, third: int | None = None) -> TracedValue:
        key = name, first, second, first if third is None else third
        return self._made[key] if key in self._made else self._add(key, _packed(*key))

    def node_of(self, value: Value) -> int:
        if type(value) is TracedValue:
            return value.node
        return self.number(value if type(value) is ShapeValue else exact_integer(value))

    def number(self, value: float | ShapeValue) -> int:
        if not isinstance(value, ShapeValue):
            made = self._made[value] if value in self._made else self._add(value, _packed(number=value))
            return made.node
        if value.slot not in self.parameters:
            self.parameters[value.slot] = self._add(("parameter", value.slot), _packed()).node
        return self.parameters[value.slot]

    def tabulated_value(self, operand: int, function: Callable[..., int], context: tuple[Any, ...]) -> Value:
        if (key := (function, operand, *map(id, context))) not in self._made:
            self.tabulated.append(
                Tabulated(self._add(key, _packed("table")).node, operand, function, context)
            )
        return self._made[key]

    def _add(self, key: Any, node: bytes) -> TracedValue:
        self._made[key] = made = TracedValue(self, len(self._nodes))
        self._nodes.append(node)
        return made


def _packed(operation: str = "constant", a: int = 0, b: int = 0, c: int = 0, number: float = 0) -> bytes:
    """A `Node`'s bytes, which are several times as quick to make as the structure."""
    return struct.pack("4iIi2dP", _CODES[operation], a, b, c, 0, 0, number, 0, 0)


@shape_term
def _rounded_ratio(ratio: float) -> float:
    numerator, denominator = integer_ratio(ratio)
    return numerator / denominator

"""A formula as a plain list of operations, from which bounds.c works.

A trace holds no candidates, and need hold no sizes: those are filled in for each matmul. So a formula
that takes milliseconds to run in Python runs once.
"""

import ctypes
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
        self._nodes = [Node(_CODES["table"]) for _ in self.fields]
        self._made: dict[tuple[Any, ...], int] = {}
        conditions, objective = formula({name: TracedValue(self, at) for at, name in enumerate(self.fields)})
        self.conditions = (ctypes.c_int32 * len(conditions))(*map(self.node_of, conditions))
        self.objective = self.node_of(objective)
        self.nodes = (Node * len(self._nodes))(*self._nodes)
        del self._nodes, self._made

    def pair(self, name: str, left: Value, right: Value) -> TracedValue:
        return self.operation(name, self.node_of(left), self.node_of(right))

    def operation(self, name: str, first: int, second: int, third: int | None = None) -> TracedValue:
        operands = first, second, first if third is None else third
        if (node := self._made.get(key := (name, operands))) is None:
            node = self._add(key, Node(_CODES[name], operands))
        return TracedValue(self, node)

    def node_of(self, value: Value) -> int:
        if type(value) is TracedValue:
            return value.node
        return self.number(value if type(value) is ShapeValue else exact_integer(value))

    def number(self, value: float | ShapeValue) -> int:
        if isinstance(value, ShapeValue):
            if value.slot not in self.parameters:
                self.parameters[value.slot] = self._add(("parameter", value.slot), Node())
            return self.parameters[value.slot]
        if (node := self._made.get(key := ("constant", value))) is None:
            node = self._add(key, Node(low=value))
        return node

    def tabulated_value(self, operand: int, function: Callable[..., int], context: tuple[Any, ...]) -> Value:
        if (node := self._made.get(key := (function, operand, *map(id, context)))) is None:
            node = self._add(key, Node(_CODES["table"]))
            self.tabulated.append(Tabulated(node, operand, function, context))
        return TracedValue(self, node)

    def _add(self, key: tuple[Any, ...], node: Node) -> int:
        self._made[key] = len(self._nodes)
        self._nodes.append(node)
        return self._made[key]


@shape_term
def _rounded_ratio(ratio: float) -> float:
    numerator, denominator = integer_ratio(ratio)
    return numerator / denominator

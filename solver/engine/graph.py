"""A formula as a graph of exact integer expressions, from which the CP-SAT model is written.

Each expression carries its own bounds, in Python integers, and the set of fields that it depends on. One that
depends on a single field is kept as a table over that field's candidates, which makes its bounds exact.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any

from tilesat.costmodel.algebra import Value, integer_ratio
from tilesat.solver.engine.operations import OPERATIONS, Bounds
from tilesat.solver.engine.plan_value import PlanValue, exact_integer


class Expression(PlanValue):
    __slots__ = (
        "bounds",
        "field_mask",
        "high",
        "key",
        "low",
        "number",
        "operands",
        "operation",
        "table",
    )
    graph: "Graph"

    def __init__(
        self,
        graph: "Graph",
        operation: str,
        operands: tuple[Value, ...],
        bounds: tuple[int, int],
        field_mask: int,
        table: tuple[int, ...] | None = None,
    ) -> None:
        self.graph = graph
        self.operation = operation
        self.operands = operands
        self.low, self.high = self.bounds = bounds
        self.field_mask = field_mask
        self.table = table
        self.number = graph.size
        # Stands for it in the key of another. The half keeps it apart from an integer operand.
        self.key = graph.size + 0.5
        graph.size += 1

    @property
    def field(self) -> str:
        """The field of a table or a variable."""
        return self.graph.field_names[self.field_mask.bit_length() - 1]

    def apply(self, operation: str, *operands: Value) -> Value:
        if len(operands) == 2 and operation == "scale":
            operands = operands[0], *integer_ratio(operands[1])
        if len(operands) == 2:
            return self.graph.pair(operation, *operands)
        return self.graph.combine(operation, operands)

    def tabulate(self, function: Callable[..., int], *context: Any) -> Value:
        if self.table is None:
            raise TypeError("only a value of a single field can be tabulated")
        return self.graph.table(self.field_mask, tuple(int(function(item, *context)) for item in self.table))


class Graph:
    """The expressions of one formula. Equal ones are made once, and those that cannot vary are integers."""

    def __init__(self) -> None:
        self.size = 0
        self.field_names: list[str] = []
        self.field_positions: dict[str, int] = {}
        self._made: dict[tuple[Any, ...], Value] = {}

    def forget(self) -> None:
        """Drop the cache. It forms the graph's only cycles, so it is then freed without the collector."""
        self._made.clear()

    def mask_of(self, fields: Iterable[str]) -> int:
        return sum(1 << self.field_positions[name] for name in fields)

    def field(self, name: str, candidates: Sequence[int]) -> Value:
        """A plan field that takes one of a few values."""
        return self.table(self._new_field_mask(name), tuple(map(int, candidates)))

    def fields(self, candidates: Mapping[str, Sequence[int]]) -> dict[str, Value]:
        return {name: self.field(name, values) for name, values in candidates.items()}

    def variable(self, name: str, low: int, high: int) -> Value:
        """A count that takes any value in a range, and is not tabulated."""
        mask = self._new_field_mask(name)
        return low if low == high else Expression(self, "variable", (), (low, high), mask)

    def _new_field_mask(self, name: str) -> int:
        self.field_positions[name] = len(self.field_names)
        self.field_names.append(name)
        return 1 << (len(self.field_names) - 1)

    def table(self, field_mask: int, table: tuple[int, ...]) -> Value:
        key = (field_mask, table)
        made = self._made.get(key)
        if made is None:
            low, high = int(min(table)), int(max(table))
            made = low if low == high else Expression(self, "table", (), (low, high), field_mask, table)
            self._made[key] = made
        return made

    def pair(self, name: str, left: Value, right: Value) -> Value:
        """`combine` for two operands, without its loops. Most of a trace's time is spent here."""
        key: tuple[Any, ...]
        if type(left) is not Expression:
            left = left if type(left) is int else exact_integer(left)
            if (made := self._made.get(key := (name, left, right.key))) is None:
                bounds, tables = ((left, left), right.bounds), right.table and (repeat(left), right.table)
                made = self._made[key] = self._make(name, (left, right), bounds, right.field_mask, tables)
        elif type(right) is not Expression:
            right = right if type(right) is int else exact_integer(right)
            if (made := self._made.get(key := (name, left.key, right))) is None:
                bounds, tables = (left.bounds, (right, right)), left.table and (left.table, repeat(right))
                made = self._made[key] = self._make(name, (left, right), bounds, left.field_mask, tables)
        elif (made := self._made.get(key := (name, left.key, right.key))) is None:
            bounds, mask = (left.bounds, right.bounds), left.field_mask | right.field_mask
            tables = left.table and right.table and (left.table, right.table)
            made = self._made[key] = self._make(name, (left, right), bounds, mask, tables)
        return made

    def combine(self, operation: str, operands: tuple[Value, ...]) -> Value:
        operands = tuple([each if type(each) is Expression else exact_integer(each) for each in operands])
        key = operation, *[each.key if type(each) is Expression else each for each in operands]
        made = self._made.get(key)
        if made is None:
            bounds, tables, field_mask = [], [], 0
            for each in operands:
                if type(each) is Expression:
                    field_mask |= each.field_mask
                bounds.append(each.bounds if type(each) is Expression else (each, each))
                tables.append(each.table if type(each) is Expression else repeat(each))
            all_tables = tables if all(tables) else None
            made = self._made[key] = self._make(operation, operands, bounds, field_mask, all_tables)
        return made

    def worked_out(self, operation: str, operands: Sequence[Value]) -> Value:
        """`combine`, for operands that may all be integers."""
        if operation == "where" and type(operands[0]) is not Expression:
            return operands[1 if operands[0] else 2]
        if Expression not in map(type, operands):
            return int(OPERATIONS[operation].exact(*operands))
        return (
            self.pair(operation, *operands)
            if len(operands) == 2
            else self.combine(operation, tuple(operands))
        )

    def _make(
        self,
        name: str,
        operands: tuple[Value, ...],
        bounds: Sequence[Bounds],
        field_mask: int,
        tables: Sequence[Any] | None,
    ) -> Value:
        """`tables` has the items of each operand, if every one is a table or a constant."""
        operation = OPERATIONS[name]
        kept = operation.decided_by(*bounds)
        if kept is not None:
            return operands[kept]
        if tables and field_mask.bit_count() == 1:
            return self.table(field_mask, tuple(map(operation.exact, *tables)))
        low, high = own_bounds = operation.bounds(*bounds)
        return low if low == high else Expression(self, name, operands, own_bounds, field_mask)

"""Compiles one bound of an expression into a straight line of NumPy calls, by interval arithmetic.

The bounds come from the formula's own graph, so they cannot drift from it. They are floats, exact below 2^53
and never wrapping.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from tilesat.costmodel.algebra import Value
from tilesat.solver.engine.graph import Expression

# An array with one entry a box, or a float that stands for them all.
Floats: TypeAlias = Any
# A place in a program's memory.
Slot: TypeAlias = int

LOW, HIGH = 0, 1


def _modulo(dividend: Floats, divisor: Floats) -> Floats:
    return dividend - np.floor(dividend / divisor) * divisor


_FUNCTIONS: dict[str, Callable[..., Floats]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "floor_div": lambda a, b: np.floor(a / b),
    "ceil_div": lambda a, b: np.ceil(a / b),
    "modulo": _modulo,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "where": np.where,
    "at_most": lambda a, b: np.less_equal(a, b).astype(np.float64),
    "below": lambda a, b: np.less(a, b).astype(np.float64),
    "equal": lambda a, b: np.equal(a, b).astype(np.float64),
}
# For an operation that is monotone in both operands: 0 where the result rises with one, 1 where it falls.
_FALLS = {
    "add": (0, 0),
    "subtract": (0, 1),
    "maximum": (0, 0),
    "minimum": (0, 0),
    "at_most": (1, 0),
    "below": (1, 0),
}


def _scaled(value: Floats, ratio: float) -> Floats:
    return np.ceil(value * ratio)


def _static_low(value: Value) -> int:
    return value.low if type(value) is Expression else value


class BoundProgram:
    """The low or high bound of `value` when the fields of `decided_mask` are decided and the others free."""

    def __init__(self, value: Expression, side: int, decided_mask: int) -> None:
        self._free_mask = ~decided_mask
        self._memory: list[Floats] = []
        self._field_slots: dict[str, Slot] = {}
        self._steps: list[tuple[Slot, Callable[..., Floats], tuple[Slot, ...]]] = []
        self._slots: dict[int, Slot] = {}
        self._result = self._side(value, side)
        # Dropping each array after its last use keeps a run inside the cache.
        last_use = {slot: out for out, _, operands in self._steps for slot in operands}
        self._dying: dict[Slot, list[Slot]] = {}
        for slot, out in last_use.items():
            self._dying.setdefault(out, []).append(slot)

    def run(self, indices: Mapping[str, Floats]) -> Floats:
        memory, dying = self._memory.copy(), self._dying.get
        for field, slot in self._field_slots.items():
            memory[slot] = indices[field]
        for out, function, operands in self._steps:
            if len(operands) == 2:
                memory[out] = function(memory[operands[0]], memory[operands[1]])
            else:
                memory[out] = function(*[memory[slot] for slot in operands])
            for slot in dying(out, ()):
                memory[slot] = None
        return memory[self._result]

    def _constant(self, constant: Floats) -> Slot:
        self._memory.append(constant)
        return len(self._memory) - 1

    def _call(self, function: Callable[..., Floats], *operands: Slot) -> Slot:
        out = self._constant(None)
        self._steps.append((out, function, operands))
        return out

    def _side(self, value: Value, side: int) -> Slot:
        if type(value) is not Expression:
            return self._constant(float(value))
        free_fields = value.field_mask & self._free_mask
        key = 2 * value.number + (side if free_fields else 0)
        slot = self._slots.get(key)
        if slot is None:
            if free_fields == value.field_mask:
                slot = self._constant(float(value.high if side else value.low))
            elif value.operation == "scale":
                scaled, numerator, denominator = value.operands
                slot = self._call(_scaled, self._side(scaled, side), self._constant(numerator / denominator))
            else:
                slot = self._interval(value, side) if free_fields else self._exact(value)
            self._slots[key] = slot
        return slot

    def _exact(self, node: Expression) -> Slot:
        if node.table is not None:
            if node.field not in self._field_slots:
                self._field_slots[node.field] = self._constant(None)
            table = self._constant(np.array(node.table, dtype=np.float64))
            return self._call(np.ndarray.take, table, self._field_slots[node.field])
        if node.operation == "known_at_least":
            return self._side(node.operands[0], LOW)
        return self._call(_FUNCTIONS[node.operation], *[self._side(item, LOW) for item in node.operands])

    def _interval(self, node: Expression, side: int) -> Slot:
        falls = _FALLS.get(node.operation)
        if falls is None:
            slot: Slot = getattr(self, f"_{node.operation}")(side, *node.operands)
            return slot
        left, right = node.operands
        return self._call(
            _FUNCTIONS[node.operation], self._side(left, side ^ falls[0]), self._side(right, side ^ falls[1])
        )

    def _at_least(self, least: int, value: Value, side: int) -> Slot:
        bound = self._side(value, side)
        return bound if _static_low(value) >= least else self._call(np.maximum, bound, self._constant(least))

    def _multiply(self, side: int, left: Value, right: Value) -> Slot:
        if _static_low(left) >= 0 and _static_low(right) >= 0:
            return self._call(np.multiply, self._side(left, side), self._side(right, side))
        if _static_low(left) >= 0:
            left, right = right, left
        if type(right) is not Expression:
            return self._call(np.multiply, self._side(left, side ^ (right < 0)), self._side(right, side))
        extreme = np.maximum if side else np.minimum
        corners = [
            self._call(np.multiply, self._side(left, one), self._side(right, other))
            for one in (LOW, HIGH)
            for other in (LOW, HIGH)
        ]
        return self._call(extreme, self._call(extreme, *corners[:2]), self._call(extreme, *corners[2:]))

    def _quotient(self, operation: str, side: int, dividend: Value, divisor: Value) -> Slot:
        return self._call(
            _FUNCTIONS[operation], self._at_least(0, dividend, side), self._at_least(1, divisor, 1 - side)
        )

    def _floor_div(self, side: int, dividend: Value, divisor: Value) -> Slot:
        return self._quotient("floor_div", side, dividend, divisor)

    def _ceil_div(self, side: int, dividend: Value, divisor: Value) -> Slot:
        return self._quotient("ceil_div", side, dividend, divisor)

    def _modulo(self, side: int, dividend: Value, divisor: Value) -> Slot:
        most = self._side(dividend, HIGH)
        if side == HIGH:
            return self._call(lambda a, b: np.minimum(a, b - 1), most, self._side(divisor, HIGH))
        never_wraps = self._call(np.less, most, self._side(divisor, LOW))
        return self._call(np.multiply, never_wraps, self._side(dividend, LOW))

    def _where(self, side: int, condition: Expression, if_true: Value, if_false: Value) -> Slot:
        arms = self._side(if_true, side), self._side(if_false, side)
        if not condition.field_mask & self._free_mask:
            return self._call(np.where, self._side(condition, LOW), *arms)
        either = self._call(np.maximum if side else np.minimum, *arms)
        if not condition.field_mask & ~self._free_mask:
            return either
        unless_sure = self._call(np.where, self._side(condition, HIGH), either, arms[1])
        return self._call(np.where, self._side(condition, LOW), arms[0], unless_sure)

    def _equal(self, side: int, left: Value, right: Value) -> Slot:
        # Possibly equal if the intervals meet; surely equal if they are the same point.
        one_way = self._call(_FUNCTIONS["at_most"], self._side(left, 1 - side), self._side(right, side))
        other_way = self._call(_FUNCTIONS["at_most"], self._side(right, 1 - side), self._side(left, side))
        return self._call(np.minimum, one_way, other_way)

    def _known_at_least(self, side: int, value: Value, floor: Value) -> Slot:
        bound = self._side(value, side)
        return bound if side else self._call(np.maximum, bound, self._side(floor, LOW))

"""Admissible bounds of a formula over many boxes of plans at once.

A box has some fields decided and leaves the others free. The bounds come from interval arithmetic on the
formula's own graph, so they cannot drift from it. They are floats, exact below 2^53 and never
wrapping.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from costmodel.algebra import Value
from solver.expression import Expression, Graph

Indices: TypeAlias = NDArray[np.intp]
# An array with one entry a box, or a float that stands for them all.
Floats: TypeAlias = Any

LOW, HIGH = 0, 1


def _modulo(dividend: Floats, divisor: Floats) -> Floats:
    return dividend - np.floor(dividend / divisor) * divisor


_EXACT: dict[str, Callable[..., Floats]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "floor_div": lambda a, b: np.floor(a / b),
    "ceil_div": lambda a, b: np.ceil(a / b),
    "modulo": _modulo,
    "scale": lambda a, numerator, denominator: np.ceil(a * (numerator / denominator)),
    "maximum": np.maximum,
    "minimum": np.minimum,
    "where": np.where,
    "at_most": lambda a, b: np.less_equal(a, b) * 1.0,
    "below": lambda a, b: np.less(a, b) * 1.0,
    "equal": lambda a, b: np.equal(a, b) * 1.0,
}
# For an operation that is monotone in every operand: 0 where the result rises with it, 1 where it falls.
_FALLS = {
    "add": (0, 0),
    "subtract": (0, 1),
    "scale": (0, 0, 0),
    "maximum": (0, 0),
    "minimum": (0, 0),
    "at_most": (1, 0),
    "below": (1, 0),
}


class BoxBounds:
    """Bounds for the boxes in which each decided field has the candidate at the given index.

    The index arrays need only broadcast together. Only the sides that are asked for are computed.
    """

    def __init__(self, graph: Graph, decided: Mapping[str, Indices]) -> None:
        self._decided = {1 << graph.field_names.index(name): indices for name, indices in decided.items()}
        self._decided_mask = sum(self._decided)
        self._known: tuple[list[Floats], list[Floats]] = ([None] * graph.size, [None] * graph.size)

    def low(self, value: Value) -> Floats:
        """No legal plan in the box goes below this."""
        return self._side(value, LOW)

    def high(self, value: Value) -> Floats:
        return self._side(value, HIGH)

    def _side(self, value: Value, side: int) -> Floats:
        if type(value) is not Expression:
            return float(value)
        bound = self._known[side][value.number]
        if bound is None:
            if not value.field_mask & ~self._decided_mask:
                bound = self._known[1 - side][value.number] = self._exact(value)
            elif value.operands:
                bound = self._interval(value, side)
            else:
                bound = float(value.high if side else value.low)
            self._known[side][value.number] = bound
        return bound

    def _exact(self, node: Expression) -> Floats:
        if node.table is not None:
            return np.array(node.table, dtype=np.float64)[self._decided[node.field_mask]]
        if node.operation == "known_at_least":
            return self._side(node.operands[0], LOW)
        return _EXACT[node.operation](*[self._side(operand, LOW) for operand in node.operands])

    def _interval(self, node: Expression, side: int) -> Floats:
        falls = _FALLS.get(node.operation)
        if falls is None:
            return getattr(self, f"_{node.operation}")(side, *node.operands)
        sides = [self._side(operand, side ^ fall) for operand, fall in zip(node.operands, falls, strict=True)]
        return _EXACT[node.operation](*sides)

    def _is_exact(self, value: Value) -> bool:
        return type(value) is not Expression or not value.field_mask & ~self._decided_mask

    def _at_least(self, least: int, value: Value, side: int) -> Floats:
        bound = self._side(value, side)
        return bound if _static_low(value) >= least else np.maximum(bound, least)

    def _multiply(self, side: int, left: Value, right: Value) -> Floats:
        if _static_low(left) >= 0 and _static_low(right) >= 0:
            return self._side(left, side) * self._side(right, side)
        extreme = np.maximum if side else np.minimum
        low, high = self.low(left), self.high(left)
        with_low, with_high = (extreme(low * end, high * end) for end in (self.low(right), self.high(right)))
        return extreme(with_low, with_high)

    def _floor_div(self, side: int, dividend: Value, divisor: Value) -> Floats:
        return np.floor(self._at_least(0, dividend, side) / self._at_least(1, divisor, 1 - side))

    def _ceil_div(self, side: int, dividend: Value, divisor: Value) -> Floats:
        return np.ceil(self._at_least(0, dividend, side) / self._at_least(1, divisor, 1 - side))

    def _modulo(self, side: int, dividend: Value, divisor: Value) -> Floats:
        if side == HIGH:
            return np.minimum(self.high(dividend), self.high(divisor) - 1)
        return np.where(self.high(dividend) < self.low(divisor), self.low(dividend), 0.0)

    def _where(self, side: int, condition: Value, if_true: Value, if_false: Value) -> Floats:
        true_side, false_side = self._side(if_true, side), self._side(if_false, side)
        if self._is_exact(condition):
            return np.where(self.low(condition), true_side, false_side)
        either = (np.maximum if side else np.minimum)(true_side, false_side)
        return np.where(self.low(condition), true_side, np.where(self.high(condition), either, false_side))

    def _equal(self, side: int, left: Value, right: Value) -> Floats:
        # Possibly equal if the intervals meet; surely equal if they are the same point.
        one_way = np.less_equal(self._side(left, 1 - side), self._side(right, side))
        return (one_way & np.less_equal(self._side(right, 1 - side), self._side(left, side))) * 1.0

    def _known_at_least(self, side: int, value: Value, floor: Value) -> Floats:
        return self.high(value) if side else np.maximum(self.low(value), self.low(floor))


def _static_low(value: Value) -> int:
    return value.low if type(value) is Expression else value

"""What each operation of the algebra computes, and what the bounds of its operands say about it."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from tilesat.costmodel.algebra import ceil_div

Bounds: TypeAlias = tuple[int, int]

_ZERO, _ONE = (0, 0), (1, 1)


@dataclass(frozen=True)
class Operation:
    exact: Callable[..., int]
    bounds: Callable[..., Bounds]
    # The position of an operand that is the result itself, as in x + 0.
    decided_by: Callable[..., int | None] = lambda *_: None


def _scale(value: int, numerator: int, denominator: int) -> int:
    return ceil_div(value * numerator, denominator)


def _product_bounds(left: Bounds, right: Bounds) -> Bounds:
    if left[0] >= 0 and right[0] >= 0:
        return left[0] * right[0], left[1] * right[1]
    corners = [one * other for one in left for other in right]
    return min(corners), max(corners)


def _quotient(divide: Callable[[int, int], int]) -> Operation:
    def bounds(dividend: Bounds, divisor: Bounds) -> Bounds:
        # The algebra promises a dividend of at least 0 and a divisor of at least 1.
        return divide(max(dividend[0], 0), max(divisor[1], 1)), divide(
            max(dividend[1], 0), max(divisor[0], 1)
        )

    return Operation(divide, bounds, lambda _, divisor: 0 if divisor == _ONE else None)


def _neutral(element: Bounds) -> Callable[[Bounds, Bounds], int | None]:
    return lambda left, right: 0 if right == element else 1 if left == element else None


def _larger(left: Bounds, right: Bounds) -> int | None:
    return 0 if left[0] >= right[1] else 1 if right[0] >= left[1] else None


def _smaller(left: Bounds, right: Bounds) -> int | None:
    return 0 if left[1] <= right[0] else 1 if right[1] <= left[0] else None


OPERATIONS = {
    "add": Operation(operator.add, lambda a, b: (a[0] + b[0], a[1] + b[1]), _neutral(_ZERO)),
    "subtract": Operation(
        operator.sub, lambda a, b: (a[0] - b[1], a[1] - b[0]), lambda _, b: 0 if b == _ZERO else None
    ),
    "multiply": Operation(operator.mul, _product_bounds, _neutral(_ONE)),
    "floor_div": _quotient(operator.floordiv),
    "ceil_div": _quotient(ceil_div),
    "modulo": Operation(
        operator.mod,
        lambda a, b: (0, max(0, min(a[1], b[1] - 1))),
        lambda a, b: 0 if a[0] >= 0 and a[1] < b[0] else None,
    ),
    "scale": Operation(_scale, lambda a, n, d: (_scale(a[0], n[0], d[0]), _scale(a[1], n[0], d[0]))),
    "maximum": Operation(max, lambda a, b: (max(a[0], b[0]), max(a[1], b[1])), _larger),
    "minimum": Operation(min, lambda a, b: (min(a[0], b[0]), min(a[1], b[1])), _smaller),
    "where": Operation(lambda c, a, b: a if c else b, lambda _, a, b: (min(a[0], b[0]), max(a[1], b[1]))),
    "at_most": Operation(operator.le, lambda a, b: (int(a[1] <= b[0]), int(a[0] <= b[1]))),
    "below": Operation(operator.lt, lambda a, b: (int(a[1] < b[0]), int(a[0] < b[1]))),
    "equal": Operation(operator.eq, lambda a, b: (0, int(a[0] <= b[1] and b[0] <= a[1]))),
    # The promise holds for legal plans only, so it must not enter bounds that the rules are judged by.
    "known_at_least": Operation(lambda a, _: a, lambda a, _: a, lambda a, b: 0 if a[0] >= b[1] else None),
}

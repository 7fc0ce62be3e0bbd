"""The small algebra that every rule and cost term is written in, once.

A `Value` is a Python integer (exact pricing), a NumPy integer array (enumeration and fitting) or a
`Symbolic` expression (bounds and CP-SAT). Values take `+ - * // %` and comparisons; conditions take `&`,
`|` and `negate`, and count as 0 or 1 in a product. Two things hold for legal and illegal plans alike, since
both arms of a `where` are computed: a dividend is never negative, and a divisor is at least 1.

The solver records a formula once for many shapes, so the matmul's sizes may be `Symbolic` too. They take all
of Python's arithmetic, `round` and `math.ceil`. Each `if` on them costs a further recording, and anything
else, such as `int()` or `math.sqrt`, belongs in a `shape_term`.
"""

import math
import operator
from collections.abc import Callable, Iterable
from functools import lru_cache, reduce, wraps
from typing import Any, TypeAlias

import numpy as np

Value: TypeAlias = Any

PS_PER_US = 1_000_000
# Ratios keep this many bits: 15 parts in a million, and small enough to multiply within int64.
RATIO_BITS = 17


class Symbolic:
    """A value that stands for every plan, or every shape, at once. The solver supplies the implementation.

    It is no ABC, because every operation tests for it and an ABC makes that slow.
    """

    __slots__ = ()

    def apply(self, operation: str, *operands: Value) -> Value:
        """The algebra's function of that name, on operands of which this value is one."""
        raise NotImplementedError

    def tabulate(self, function: Callable[..., int], *context: Any) -> Value:
        """`function(value, *context)`, where this value depends on one plan field only."""
        raise NotImplementedError

    def call(self, function: Callable[..., Any], *arguments: Any) -> Value:
        """`function` of arguments that depend on the shape alone, of which this value is one."""
        raise NotImplementedError


def shape_term(function: Callable[..., Value]) -> Callable[..., Value]:
    """Marks a function that gives a number from the problem and its sizes, whatever the plan.

    The solver calls it for each shape instead of recording its steps, so it may use any Python.
    """

    @wraps(function)
    def term(*arguments: Any) -> Value:
        for each in arguments:
            if isinstance(each, Symbolic):
                return each.call(function, *arguments)
        return function(*arguments)

    return term


def _binary(
    operation: str,
    on_scalars: Callable[..., Value],
    on_arrays: Callable[..., Value],
    left: Value,
    right: Value,
) -> Value:
    if isinstance(left, Symbolic):
        return left.apply(operation, left, right)
    if isinstance(right, Symbolic):
        return right.apply(operation, left, right)
    has_array = isinstance(left, np.ndarray) or isinstance(right, np.ndarray)
    return (on_arrays if has_array else on_scalars)(left, right)


def _ceil_div(dividend: Value, divisor: Value) -> Value:
    return -(-dividend // divisor)


def ceil_div(dividend: Value, divisor: Value) -> Value:
    if type(dividend) is int is type(divisor):
        return -(-dividend // divisor)
    return _binary("ceil_div", _ceil_div, _ceil_div, dividend, divisor)


def round_up(value: Value, multiple: Value) -> Value:
    if type(value) is int is type(multiple):
        return -(-value // multiple) * multiple
    return known_at_least(ceil_div(value, multiple) * multiple, value)


def maximum(first: Value, *others: Value) -> Value:
    for other in others:
        if type(first) is int is type(other):
            first = other if other > first else first
        else:
            first = _binary("maximum", max, np.maximum, first, other)
    return first


def minimum(first: Value, *others: Value) -> Value:
    for other in others:
        if type(first) is int is type(other):
            first = other if other < first else first
        else:
            first = _binary("minimum", min, np.minimum, first, other)
    return first


def where(condition: Value, if_true: Value, if_false: Value) -> Value:
    if type(condition) is bool or type(condition) is int:
        return if_true if condition else if_false
    if isinstance(condition, Symbolic):
        return condition.apply("where", condition, if_true, if_false)
    if isinstance(condition, np.ndarray):
        return np.where(condition, if_true, if_false)
    return if_true if condition else if_false


def negate(condition: Value) -> Value:
    return condition == 0


def all_of(conditions: Iterable[Value]) -> Value:
    return reduce(operator.and_, conditions, True)


def any_of(conditions: Iterable[Value]) -> Value:
    return reduce(operator.or_, conditions, False)


@lru_cache(maxsize=1024)
def integer_ratio(ratio: float) -> tuple[int, int]:
    """`ratio` to RATIO_BITS bits, as a numerator and a power of two."""
    mantissa, exponent = math.frexp(ratio)
    return math.ldexp(round(mantissa * 2**RATIO_BITS), exponent - RATIO_BITS).as_integer_ratio()


def ps_per_byte(gb_s: float) -> float:
    return 1000 / gb_s


def scale(value: Value, ratio: float) -> Value:
    """`value * ratio`, rounded up: the one place where a rate, such as ps per byte, becomes an integer."""
    if type(value) is int and type(ratio) is float:
        numerator, denominator = integer_ratio(ratio)
        return -(-value * numerator // denominator)
    if isinstance(value, Symbolic):
        return value.apply("scale", value, ratio)
    if isinstance(ratio, Symbolic):
        return ratio.apply("scale", value, ratio)
    numerator, denominator = integer_ratio(ratio)
    # In two parts, so that no int64 product is much larger than the result.
    return value // denominator * numerator - -(value % denominator * numerator) // denominator


def tabulate(function: Callable[..., int], value: Value, *context: Any) -> Value:
    """Any integer function of a value that depends on a single plan field: `function(value, *context)`.

    What depends on the shape must come as `context`, not through a closure.
    """
    if type(value) is int and not context:
        return function(value)
    if isinstance(value, Symbolic):
        return value.tabulate(function, *context)
    if isinstance(value, np.ndarray):
        distinct, positions = np.unique(value, return_inverse=True)
        return np.array([function(int(item), *context) for item in distinct])[positions].reshape(value.shape)
    for each in context:
        if isinstance(each, Symbolic):
            return each.call(function, value, *context)
    return function(value, *context)


def known_at_least(value: Value, floor: Value) -> Value:
    """`value` itself, with the promise that no legal plan takes it below `floor`.

    It changes no price. It tightens the solver's bounds where a product hides a simple floor, as in
    steps times step length. A false promise can lose the optimum, so the tests check every one.
    """
    if isinstance(value, Symbolic):
        return value.apply("known_at_least", value, floor)
    return value

"""Interval arithmetic for each operation of the algebra, on many boxes at once.

A `Lanes` stands for one float a box. Computing with it writes vector instructions, which `interpreter`
compiles. Floats are exact below 2^53 and never wrap.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from llvmlite import ir

VECTOR_LANES = 16
VECTOR = ir.VectorType(ir.DoubleType(), VECTOR_LANES)


@dataclass(frozen=True)
class Lanes:
    builder: ir.IRBuilder
    value: ir.Value

    def _operand(self, other: "Lanes | int") -> ir.Value:
        return other.value if isinstance(other, Lanes) else ir.Constant(VECTOR, [float(other)] * VECTOR_LANES)

    def __add__(self, other: "Lanes | int") -> "Lanes":
        return Lanes(self.builder, self.builder.fadd(self.value, self._operand(other)))

    def __sub__(self, other: "Lanes | int") -> "Lanes":
        return Lanes(self.builder, self.builder.fsub(self.value, self._operand(other)))

    def __mul__(self, other: "Lanes | int") -> "Lanes":
        return Lanes(self.builder, self.builder.fmul(self.value, self._operand(other)))

    def __truediv__(self, other: "Lanes | int") -> "Lanes":
        return Lanes(self.builder, self.builder.fdiv(self.value, self._operand(other)))

    def rounded(self, direction: str) -> "Lanes":
        """`direction` is "floor" or "ceil"."""
        signature = ir.FunctionType(VECTOR, [VECTOR])
        function = self.builder.module.declare_intrinsic(
            f"llvm.{direction}.v{VECTOR_LANES}f64", fnty=signature
        )
        return Lanes(self.builder, self.builder.call(function, [self.value]))

    def choose(
        self, test: str, other: "Lanes | int", if_true: "Lanes | int", if_false: "Lanes | int"
    ) -> "Lanes":
        """`if_true` in the lanes where `self TEST other`."""
        holds = self.builder.fcmp_ordered(test, self.value, self._operand(other))
        return Lanes(
            self.builder, self.builder.select(holds, self._operand(if_true), self._operand(if_false))
        )

    def min(self, other: "Lanes | int") -> "Lanes":
        return self.choose("<", other, self, other)

    def max(self, other: "Lanes | int") -> "Lanes":
        return self.choose(">", other, self, other)


class Interval(NamedTuple):
    low: Lanes
    high: Lanes


def _signed_product(a: Interval, b: Interval) -> Interval:
    w, x, y, z = (one * other for one in a for other in b)
    return Interval(w.min(x).min(y.min(z)), w.max(x).max(y.max(z)))


def _quotient(a: Interval, b: Interval, direction: str) -> Interval:
    """The algebra promises a dividend of at least 0 and a divisor of at least 1."""
    low, high = a.low.max(0) / b.high.max(1), a.high.max(0) / b.low.max(1)
    return Interval(low.rounded(direction), high.rounded(direction))


def _modulo(a: Interval, b: Interval) -> Interval:
    """Tight where the quotient is the same throughout the box."""
    least, most = _quotient(a, b, "floor")
    low = least.choose("==", most, (a.low - least * b.high).max(0), 0)
    return Interval(low, least.choose("==", most, a.high - least * b.low, a.high).min(b.high - 1))


def _where(condition: Interval, a: Interval, b: Interval) -> Interval:
    def side(if_true: Lanes, if_false: Lanes, either: Lanes) -> Lanes:
        return condition.low.choose(">", 0, if_true, condition.high.choose(">", 0, either, if_false))

    return Interval(side(a.low, b.low, a.low.min(b.low)), side(a.high, b.high, a.high.max(b.high)))


def _comparison(a: Interval, b: Interval, test: str) -> Interval:
    """From whether it surely holds to whether it may."""
    return Interval(a.high.choose(test, b.low, 1, 0), a.low.choose(test, b.high, 1, 0))


def _equal(a: Interval, b: Interval) -> Interval:
    one_way, other_way = _comparison(a, b, "<="), _comparison(b, a, "<=")
    return Interval(one_way.low.min(other_way.low), one_way.high.min(other_way.high))


INTERVAL_RULES: dict[str, Callable[..., Interval]] = {
    "add": lambda a, b: Interval(a.low + b.low, a.high + b.high),
    "subtract": lambda a, b: Interval(a.low - b.high, a.high - b.low),
    "multiply": _signed_product,
    "multiply_non_negative": lambda a, b: Interval(a.low * b.low, a.high * b.high),
    "floor_div": lambda a, b: _quotient(a, b, "floor"),
    "ceil_div": lambda a, b: _quotient(a, b, "ceil"),
    "modulo": _modulo,
    "scale": lambda a, ratio: Interval(
        (a.low * ratio.low).rounded("ceil"), (a.high * ratio.low).rounded("ceil")
    ),
    "maximum": lambda a, b: Interval(a.low.max(b.low), a.high.max(b.high)),
    "minimum": lambda a, b: Interval(a.low.min(b.low), a.high.min(b.high)),
    "where": _where,
    "at_most": lambda a, b: _comparison(a, b, "<="),
    "below": lambda a, b: _comparison(a, b, "<"),
    "equal": _equal,
    # A single plan may be illegal and break the promise, so its value stays as it is.
    "known_at_least": lambda a, floor: Interval(a.low.max(floor.low.min(a.high)), a.high),
}


def arity(rule: Callable[..., Interval]) -> int:
    return len(inspect.signature(rule).parameters)


def operand_sides_read(rule: Callable[..., Interval], side: int) -> set[int]:
    """Holds 2i + s if this side of the result depends on side s of operand i."""
    function = ir.Function(ir.Module(), ir.FunctionType(VECTOR, [VECTOR] * 2 * arity(rule)), "rule")
    builder = ir.IRBuilder(function.append_basic_block())
    cells = [Lanes(builder, argument) for argument in function.args]
    pending, read = [rule(*map(Interval, cells[::2], cells[1::2]))[side].value], set()
    while pending:
        if isinstance(value := pending.pop(), ir.Argument):
            read.add(function.args.index(value))
        pending += getattr(value, "operands", ())
    return read

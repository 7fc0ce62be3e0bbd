"""Records what a formula works out from the matmul's sizes alone, so that it can be repeated for other sizes.

While a formula is traced, m, k, n and the batch are `ShapeValue`s. Each step on them is carried out for the
shape at hand and noted on a tape. A tape serves another shape if every `if` on the sizes goes the same way.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from typing import Any, NoReturn

from tilesat.costmodel import algebra
from tilesat.costmodel.algebra import Symbolic, Value
from tilesat.solver.engine.plan_value import PlanValue


class NeedsSizesError(TypeError):
    """The formula uses a size in a way that no tape can repeat, so it must be traced for each shape."""


class OnTape(Symbolic):
    """Stands for the entry `slot` of a tape."""

    tape: "Tape"
    slot: int

    def call(self, function: Callable[..., Any], *arguments: Any) -> Value:
        return self.tape.record(function, *arguments)


def _binary(function: Callable[..., Any], *, swapped: bool = False) -> Callable[["ShapeValue", Any], Any]:
    def method(self: "ShapeValue", other: Any) -> Any:
        if isinstance(other, PlanValue):
            return NotImplemented
        return self.call(function, other, self) if swapped else self.call(function, self, other)

    return method


def _both_ways(function: Callable[..., Any]) -> tuple[Any, Any]:
    return _binary(function), _binary(function, swapped=True)


def _unary(function: Callable[..., Any]) -> Callable[["ShapeValue"], Any]:
    return lambda self: self.call(function, self)


class ShapeValue(OnTape):
    # Makes a NumPy scalar on the left defer to the reflected operator.
    __array_ufunc__ = None

    def __init__(self, tape: "Tape", slot: int) -> None:
        self.tape, self.slot = tape, slot

    def apply(self, operation: str, *operands: Value) -> Value:
        for each in operands:
            if isinstance(each, PlanValue):
                return each.apply(operation, *operands)
        return self.call(getattr(algebra, operation), *operands)

    def tabulate(self, function: Callable[..., int], *context: Any) -> Value:
        return self.call(function, self, *context)

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __lt__, __gt__ = _both_ways(operator.lt)
    __le__, __ge__ = _both_ways(operator.le)
    __eq__, __ne__ = _binary(operator.eq), _binary(operator.ne)
    __neg__, __round__ = _unary(operator.neg), _unary(round)
    __ceil__, __floor__ = _unary(math.ceil), _unary(math.floor)

    def __bool__(self) -> bool:
        return self.tape.branch(self)

    def __format__(self, specification: str) -> str:
        """Only the message of a rule formats a size, and the solver reads no message."""
        return "?"

    def _refuse(self, *_: Any) -> NoReturn:
        raise NeedsSizesError

    __hash__ = __index__ = __int__ = __float__ = _refuse


class Tape:
    """`values` has the inputs, and then the result of each step, for the shape of the recording."""

    def __init__(self, inputs: Sequence[Any]) -> None:
        self.values = list(inputs)
        self.is_recording = True
        # By slot: a function and its arguments; and which way an `if` went.
        self._steps: dict[int, tuple[Callable[..., Any], tuple[Any, ...]]] = {}
        self._branches: dict[int, bool] = {}
        self._made: dict[tuple[Any, ...], ShapeValue] = {}

    def record(self, function: Callable[..., Any], *arguments: Any) -> ShapeValue:
        if not self.is_recording:
            # A closure or an object has hidden a size from the tape.
            raise NeedsSizesError
        arguments = tuple(map(self._on_tape, arguments))
        key = function, *map(_identity, arguments)
        if key not in self._made:
            self.is_recording = False
            result = function(*resolved(arguments, self.values))
            if isinstance(result, Symbolic):
                raise NeedsSizesError
            self.is_recording = True
            self._made[key] = ShapeValue(self, len(self.values))
            self._steps[len(self.values)] = function, arguments
            self.values.append(result)
        return self._made[key]

    def _on_tape(self, argument: Any) -> Any:
        """A dataclass that holds sizes is built anew for each shape."""
        if not isinstance(argument, (OnTape, int, float, type)) and is_dataclass(argument):
            members = [getattr(argument, each.name) for each in fields(argument)]
            if any(isinstance(each, OnTape) for each in members):
                return self.record(type(argument), *members)
        return argument

    def branch(self, condition: ShapeValue) -> bool:
        slot = self.record(bool, condition).slot
        return self._branches.setdefault(slot, self.values[slot])

    def replay(self, values: list[Any]) -> int | None:
        """Adds the remaining steps' results to `values`.

        It stops at an `if` that goes the other way, and gives the slot of that `if`.
        """
        for slot in range(len(values), len(self.values)):
            function, arguments = self._steps[slot]
            if len(arguments) == 2:
                # Most steps are of this kind, and take half the time without a list.
                left, right = arguments
                left = values[left.slot] if isinstance(left, OnTape) else left
                values.append(function(left, values[right.slot] if isinstance(right, OnTape) else right))
                continue
            values.append(result := function(*resolved(arguments, values)))
            if function is bool and result != self._branches[slot]:
                return slot
        return None


def resolved(arguments: Sequence[Any], values: Sequence[Any]) -> list[Any]:
    """The arguments as they are for one shape."""
    return [values[each.slot] if isinstance(each, OnTape) else each for each in arguments]


def _identity(argument: Any) -> Any:
    if isinstance(argument, OnTape):
        return OnTape, argument.slot
    return (type(argument), argument) if isinstance(argument, (int, float)) else id(argument)

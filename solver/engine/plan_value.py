"""What a formula computes with while it is recorded: a value that stands for every plan at once."""

import operator
from collections.abc import Callable
from typing import Any

from tilesat.costmodel.algebra import Symbolic, Value


def _binary(operation: str, *, swapped: bool = False) -> Callable[["PlanValue", Value], Value]:
    if swapped:
        return lambda self, other: self.graph.pair(operation, other, self)
    return lambda self, other: self.graph.pair(operation, self, other)


class PlanValue(Symbolic):
    """Each of Python's operators adds one operation to `graph`, which is a `Graph` or a `Trace`."""

    __slots__ = ("graph",)
    graph: Any
    # Makes a NumPy scalar on the left defer to the reflected operator.
    __array_ufunc__ = None

    __add__ = __radd__ = _binary("add")
    __mul__ = __rmul__ = _binary("multiply")
    __and__ = __rand__ = _binary("minimum")
    __or__ = __ror__ = _binary("maximum")
    __sub__ = _binary("subtract")
    __rsub__ = _binary("subtract", swapped=True)
    __floordiv__ = _binary("floor_div")
    __rfloordiv__ = _binary("floor_div", swapped=True)
    __mod__ = _binary("modulo")
    __rmod__ = _binary("modulo", swapped=True)
    __le__ = _binary("at_most")
    __ge__ = _binary("at_most", swapped=True)
    __lt__ = _binary("below")
    __gt__ = _binary("below", swapped=True)

    def __eq__(self, other: object) -> Any:
        return self.graph.pair("equal", self, other)

    def __ne__(self, other: object) -> Any:
        return 1 - (self == other)

    def __neg__(self) -> Value:
        return 0 - self

    def __bool__(self) -> bool:
        raise TypeError("a plan value has no truth in Python; use where, & or |")


def exact_integer(operand: Value) -> int:
    """A Python integer from a Boolean, an enumeration or a NumPy scalar. A float is a fault."""
    return operand if type(operand) is int else int(operator.index(operand * 1))

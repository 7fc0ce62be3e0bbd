"""Turns the algebra's expressions into CP-SAT variables and constraints. Importing it imports OR-Tools."""

from typing import Any, TypeAlias

from ortools.sat.python import cp_model

from tilesat.costmodel.algebra import Value
from tilesat.solver.engine.graph import Expression

# An integer, a CP-SAT variable or literal, or a linear expression of those.
Term: TypeAlias = Any

# CP-SAT needs all domains together, and the terms of any one constraint, to fit in int64.
MAX_MAGNITUDE = 2**61


class TooLargeError(OverflowError):
    """The formula's bounds do not fit CP-SAT's integers."""


class LeanModel(cp_model.CpModel):
    def _add_pre_pep8_methods(self) -> None:
        """OR-Tools binds its deprecated names anew on every model, which costs as much as a small solve."""


class Lowering:
    """One CP-SAT model. A field becomes the index of its candidate, and each operation a small constraint."""

    def __init__(
        self, model: cp_model.CpModel | None = None, *, prefix: str = "", max_value: int | None = None
    ) -> None:
        """With `max_value`, no variable may pass it, so that nothing overflows."""
        self.model = model or LeanModel()
        self._prefix, self._max_value = prefix, max_value
        self._indices: dict[str, Term] = {}
        self._terms: dict[int, Term] = {}
        self._variables: dict[int, Term] = {}
        self._magnitude = 0

    def index(self, field: str, count: int) -> Term:
        """The variable that picks one of a field's `count` candidates."""
        if field not in self._indices:
            self._indices[field] = self.model.new_int_var(0, count - 1, f"{self._prefix}{field}.index")
        return self._indices[field]

    def require(self, condition: Value, only_if: Term = None) -> None:
        """Make a condition hold; with `only_if`, just when that literal is true."""
        if isinstance(condition, Expression) and condition.operation == "minimum":
            for part in condition.operands:
                self.require(part, only_if)
            return
        if isinstance(condition, Expression) and condition.table:
            allowed = cp_model.Domain.from_values(
                [at for at, holds in enumerate(condition.table) if holds > 0]
            )
            index = self.index(condition.field, len(condition.table))
            constraint = self.model.add_linear_expression_in_domain(index, allowed)
        elif isinstance(condition, Expression) or condition < 1:
            constraint = self.model.add(self._relation(condition))
        else:
            return
        if only_if is not None:
            constraint.only_enforce_if(only_if)

    def term(self, value: Value) -> Term:
        """A linear expression that equals `value`."""
        if not isinstance(value, Expression):
            if abs(value) > MAX_MAGNITUDE:
                raise TooLargeError
            return int(value)
        if value.number not in self._terms:
            if self._max_value is None and max(value.high, -value.low) > MAX_MAGNITUDE:
                raise TooLargeError
            self._terms[value.number] = getattr(self, f"_{value.operation}")(value, *value.operands)
        return self._terms[value.number]

    def _relation(self, condition: Value) -> Any:
        if isinstance(condition, Expression) and condition.operation in ("at_most", "below", "equal"):
            return self._comparison(condition)[0]
        return self.term(condition) >= 1

    def _comparison(self, node: Expression) -> tuple[Any, Any]:
        """A comparison and its opposite."""
        left, right = map(self.term, node.operands)
        if node.operation == "equal":
            return left == right, left != right
        return (left < right, left >= right) if node.operation == "below" else (left <= right, left > right)

    def _capped(self, magnitude: int) -> int:
        return magnitude if self._max_value is None else min(magnitude, self._max_value)

    def _new(self, low: int, high: int) -> Term:
        low, high = -self._capped(-low), self._capped(high)
        self._magnitude += max(high, -low)
        if self._magnitude > MAX_MAGNITUDE:
            raise TooLargeError
        return self.model.new_int_var(low, high, "")

    def _single(self, value: Value) -> Term:
        """`value` as one variable, for constraints that take no sums."""
        term = self.term(value)
        if not isinstance(value, Expression):
            return term
        if isinstance(term, cp_model.IntVar) and (term.is_boolean or (value.low, value.high) != (0, 1)):
            return term
        if value.number not in self._variables:
            self._variables[value.number] = self._new(value.low, value.high)
            self.model.add(self._variables[value.number] == term)
        return self._variables[value.number]

    def _variable(self, node: Expression) -> Term:
        return self._new(node.low, node.high)

    def _table(self, node: Expression) -> Term:
        assert node.table is not None
        table = [int(item) for item in node.table]
        index = self.index(node.field, len(table))
        step = table[1] - table[0]
        if all(item == table[0] + position * step for position, item in enumerate(table)):
            return index * step + table[0]
        result = self._new(node.low, node.high)
        self.model.add_element(index, table, result)
        return result

    def _add(self, _: Expression, left: Value, right: Value) -> Term:
        return self.term(left) + self.term(right)

    def _subtract(self, _: Expression, left: Value, right: Value) -> Term:
        return self.term(left) - self.term(right)

    def _multiply(self, node: Expression, left: Value, right: Value) -> Term:
        is_linear = not isinstance(left, Expression) or not isinstance(right, Expression)
        if is_linear and self._capped(max(node.high, -node.low)) == max(node.high, -node.low):
            return self.term(left) * self.term(right)
        for switch, other in ((left, right), (right, left)):
            if isinstance(switch, Expression) and (switch.low, switch.high) == (0, 1):
                return self._where(node, switch, other, 0)
        result = self._new(node.low, node.high)
        self.model.add_multiplication_equality(result, self._single(left), self._single(right))
        return result

    def _quotient(self, node: Expression, dividend: Term, divisor: int, spare: int) -> Term:
        """floor((dividend + spare) / divisor) for a constant divisor, as a linear constraint."""
        if self._max_value is None and node.high * divisor > MAX_MAGNITUDE:
            raise TooLargeError
        result = self._new(node.low, min(node.high, MAX_MAGNITUDE // divisor))
        self.model.add_linear_constraint(dividend - result * divisor, -spare, divisor - 1 - spare)
        return result

    def _floor_div(self, node: Expression, dividend: Value, divisor: Value) -> Term:
        if not isinstance(divisor, Expression):
            return self._quotient(node, self.term(dividend), divisor, 0)
        result = self._new(node.low, node.high)
        self.model.add_division_equality(result, self._single(dividend), self._divisor(divisor))
        return result

    def _divisor(self, divisor: Expression) -> Term:
        if divisor.low >= 1:
            return self._single(divisor)
        # The algebra promises that it is positive, but CP-SAT wants to see that in the domain.
        positive = self._new(1, divisor.high)
        self.model.add(positive == self.term(divisor))
        return positive

    def _ceil_div(self, node: Expression, dividend: Value, divisor: Value) -> Term:
        if not isinstance(divisor, Expression):
            return self._quotient(node, self.term(dividend), divisor, divisor - 1)
        # ceil(a / b) = floor((a - 1) / b) + 1 for a >= 1, which keeps b out of the dividend.
        if (dividend.low if isinstance(dividend, Expression) else dividend) >= 1:
            return self.term((dividend - 1) // divisor + 1)
        return self.term((dividend + divisor - 1) // divisor)

    def _modulo(self, node: Expression, dividend: Value, divisor: Value) -> Term:
        result = self._new(node.low, node.high)
        self.model.add(result == self.term(dividend - dividend // divisor * divisor))
        if isinstance(divisor, Expression):
            self.model.add(result < self.term(divisor))
        return result

    def _scale(self, node: Expression, value: Expression, numerator: int, denominator: int) -> Term:
        if denominator == 1:
            return self.term(value * numerator)
        if node.high * denominator > MAX_MAGNITUDE // 4 and value.high >= denominator:
            # Whole multiples of the denominator scale exactly, and the rest is small.
            rest = node.apply("scale", value % denominator, numerator, denominator)
            return self.term(value // denominator * numerator + rest)
        return self._quotient(node, self._single(value) * numerator, denominator, denominator - 1)

    def _maximum(self, node: Expression, left: Value, right: Value) -> Term:
        result = self._new(node.low, node.high)
        self.model.add_max_equality(result, self.term(left), self.term(right))
        return result

    def _minimum(self, node: Expression, left: Value, right: Value) -> Term:
        result = self._new(node.low, node.high)
        self.model.add_min_equality(result, self.term(left), self.term(right))
        return result

    def _where(self, node: Expression, condition: Expression, if_true: Value, if_false: Value) -> Term:
        if not isinstance(if_true, Expression) and not isinstance(if_false, Expression):
            return self.term(condition) * (self.term(if_true) - if_false) + self.term(if_false)
        literal, result = self._single(condition), self._new(node.low, node.high)
        self.model.add(result == self.term(if_true)).only_enforce_if(literal)
        self.model.add(result == self.term(if_false)).only_enforce_if(~literal)
        return result

    def _compare(self, node: Expression, *_: Value) -> Term:
        literal = self.model.new_bool_var("")
        holds, fails = self._comparison(node)
        self.model.add(holds).only_enforce_if(literal)
        self.model.add(fails).only_enforce_if(~literal)
        return literal

    _at_most = _below = _equal = _compare

    def _known_at_least(self, _: Expression, value: Value, floor: Value) -> Term:
        return self.term(value)

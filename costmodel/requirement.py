"""A user's own condition on a plan, such as `baseN % 128 == 0`.

Python's parser gives the syntax tree, and nothing of it is ever run: `holds` walks the few kinds of node
that the grammar has, in the algebra, so the condition serves the checker, the bounds and CP-SAT alike.
"""

import ast
import operator
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

from tilesat.costmodel.algebra import Value, all_of, any_of, ceil_div, maximum, negate, where
from tilesat.costmodel.column import Column, count_column
from tilesat.costmodel.family import AnyFamily
from tilesat.costmodel.target import Target
from tilesat.hwprofiles.errors import InputError, unknown

CORES_USED = count_column("cores_used", "the cores that the plan occupies")
MAX_LENGTH = 4000
MAX_DEPTH = 32
MAX_INTEGER = 2**40
# Four fields of this size may be multiplied, and the product still fits the solver's integers.
_FIELD_SIZE, _MAX_MAGNITUDE = 2**12, 2**52
_QUOTED_LENGTH = 60
_GRAMMAR = "plan fields, integers, + - * // %, comparisons, in (...), and, or, not, and quoted choices"


def _floor_div(dividend: Value, divisor: Value) -> Value:
    """With Python's rounding for either sign, from the algebra's division of non-negative numbers."""
    size, signed = maximum(divisor, -divisor, 1), where(divisor < 0, -dividend, dividend)
    return where(signed >= 0, maximum(signed, 0) // size, -ceil_div(maximum(-signed, 0), size))


_ARITHMETIC: dict[type, Callable[[Value, Value], Value]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: _floor_div,
    ast.Mod: lambda dividend, divisor: dividend - _floor_div(dividend, divisor) * divisor,
}
_COMPARISONS: dict[type, Callable[[Value, Value], Value]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_COLLECTIONS = (ast.Tuple, ast.List, ast.Set)


@dataclass(frozen=True)
class Requirement:
    """A comparison is false for a plan whose family lacks one of its fields, or where it divides by 0."""

    text: str
    tree: ast.expr = field(compare=False, repr=False)

    @classmethod
    def parse(cls, given: object) -> "Requirement":
        """Raises InputError for what is no expression at all. `check` holds it to the grammar."""
        if not isinstance(given, str):
            raise InputError(f"require must be text, such as 'baseN % 128 == 0', not {type(given).__name__}")
        if len(given) > MAX_LENGTH:
            raise InputError(f"require has {len(given)} characters; the limit is {MAX_LENGTH}")
        text = " ".join(given.split())
        if "#" in text:
            raise _fault(text, "has a #, which would hide all that follows it")
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(text, mode="eval").body
        except (SyntaxError, ValueError) as error:
            hint = "; == compares" if " = " in text.replace("=", " = ", 1) and "==" not in text else ""
            raise _fault(text, f"is not an expression ({getattr(error, 'msg', error)}){hint}") from None
        except (RecursionError, MemoryError):
            raise _fault(text, f"nests deeper than {MAX_DEPTH} levels") from None
        level: list[ast.AST] = [tree]
        for _ in range(MAX_DEPTH):
            level = [child for node in level for child in ast.iter_child_nodes(node)]
        if any(isinstance(node, ast.expr) for node in level):
            raise _fault(text, f"nests deeper than {MAX_DEPTH} levels")
        requirement = cls(text, tree)
        if any(integer > MAX_INTEGER for integer in requirement.integers):
            raise _fault(text, f"is refused: an integer may be at most {MAX_INTEGER}")
        return requirement

    @property
    def fields(self) -> frozenset[str]:
        return _fields_in(self.tree)

    @property
    def integers(self) -> list[int]:
        constants = (node.value for node in ast.walk(self.tree) if isinstance(node, ast.Constant))
        return [constant for constant in constants if isinstance(constant, int)]

    def applies_to(self, target: Target) -> bool:
        return self.fields <= _columns_of(target).keys()

    def check_sizes(self, target: Target, sizes: Mapping[str, int]) -> None:
        """Raises InputError if, with fields this large, it computes numbers that the solver cannot hold."""
        try:
            _Grammar(_columns_of(target), sizes).condition(self.tree)
        except InputError as error:
            raise _fault(self.text, f"is refused for this matmul: {error}") from None

    def check(self, targets: Iterable[Target]) -> None:
        """Raises InputError unless it is in the grammar, over the fields of at least one of the targets."""
        targets = list(targets)
        of_owners = [_columns_of(target) for target in targets if self.applies_to(target)]
        every_column = {name: column for target in targets for name, column in _columns_of(target).items()}
        for columns in of_owners or [every_column]:
            try:
                _Grammar(columns).condition(self.tree)
            except InputError as error:
                raise _fault(self.text, f"is refused: {error}") from None
        if not self.fields:
            raise _fault(self.text, "names no plan field")
        if not of_owners:
            raise _fault(self.text, "mixes the fields of different targets; give each a --require of its own")

    def holds(self, target: Target, values: Mapping[str, Value]) -> Value:
        """`values` has the plan's fields, and `cores_used`."""
        return _Meaning(_columns_of(target), values).condition(self.tree)

    def leaves(self, target: Target, family: AnyFamily) -> bool:
        """Whether a plan of the family could meet the requirement, judging by its kinds and fields alone."""
        open_fields = {*target.fields_of(family), CORES_USED.name}

        def can_be(node: ast.expr, truth: bool, kind: int) -> bool:
            match node:
                case ast.BoolOp(op=joint, values=parts):
                    joined = all if isinstance(joint, ast.And) == truth else any
                    return joined(can_be(part, truth, kind) for part in parts)
                case ast.UnaryOp(op=ast.Not(), operand=operand):
                    return can_be(operand, not truth, kind)
            if _fields_in(node) <= open_fields and _fields_in(node) - {target.kind_field}:
                return True
            return bool(_Meaning(_columns_of(target), {target.kind_field: kind}).condition(node)) == truth

        return any(can_be(self.tree, True, kind) for kind in target.kinds_of(family))

    def tests_of(self, target: Target, name: str, values: Value) -> list[Value]:
        """Evaluates the requirement's tests of one field.

        Two values with the same results are interchangeable.
        """
        meaning = _Meaning(_columns_of(target), {name: values})
        return [
            meaning.condition(test) if _fields_in(test) == {name} else values
            for test in _tests_in(self.tree)
            if name in _fields_in(test)
        ]


def _fault(text: str, words: str) -> InputError:
    return InputError(f"require {_shortened(text)!r} {words}")


def _shortened(text: str) -> str:
    return text if len(text) <= _QUOTED_LENGTH else text[: _QUOTED_LENGTH - 3] + "..."


def _columns_of(target: Target) -> dict[str, Column]:
    return {column.name: column for column in (*target.plan_columns, CORES_USED)}


def _fields_in(tree: ast.expr) -> frozenset[str]:
    return frozenset(node.id for node in ast.walk(tree) if isinstance(node, ast.Name))


def _tests_in(node: ast.expr) -> list[ast.expr]:
    """The parts that `and`, `or` and `not` join."""
    match node:
        case ast.BoolOp(values=parts):
            return [test for part in parts for test in _tests_in(part)]
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return _tests_in(operand)
    return [node]


def _pairs(node: ast.Compare) -> list[tuple[ast.cmpop, ast.expr, list[ast.expr]]]:
    """Each link of a chain such as `a < b in (c, d)`: its operator, its left side and its right sides."""
    return [
        (test, left, right.elts if isinstance(right, _COLLECTIONS) else [right])
        for test, (left, right) in zip(node.ops, pairwise([node.left, *node.comparators]), strict=True)
    ]


def _choice_in(columns: Mapping[str, Column], nodes: Iterable[ast.expr]) -> Column | None:
    named = (columns.get(node.id) for node in nodes if isinstance(node, ast.Name))
    return next((column for column in named if column and column.labels), None)


@dataclass(frozen=True)
class _Grammar:
    """Each method raises InputError unless the node is of its kind."""

    columns: Mapping[str, Column]
    # The largest value of each field, where it is known.
    sizes: Mapping[str, int] = field(default_factory=dict)

    def condition(self, tree: ast.expr) -> None:
        for test in _tests_in(tree):
            if isinstance(test, ast.Compare):
                self._comparison(test)
            elif not (isinstance(test, ast.Name) and self._column(test.id).is_flag):
                self.magnitude(test)
                raise InputError(f"{self._words(test)} is a number, not a condition; compare it with one")

    def _comparison(self, node: ast.Compare) -> None:
        for (test, left, rights), right in zip(_pairs(node), node.comparators, strict=True):
            is_membership = isinstance(test, ast.In | ast.NotIn)
            if not is_membership and type(test) not in _COMPARISONS:
                raise self._outside(node)
            # To Python, `in (64)` is no tuple, but the user's meaning is plain.
            if isinstance(right, _COLLECTIONS) != is_membership and not isinstance(right, ast.Constant):
                self.magnitude(right)
                raise InputError("`in` takes a list of values, such as (64, 128)")
            choice = _choice_in(self.columns, [left, *rights])
            for side in (left, *rights):
                if choice is None:
                    self.magnitude(side)
                elif not isinstance(test, ast.Eq | ast.NotEq | ast.In | ast.NotIn):
                    raise self._misused(choice)
                elif isinstance(side, ast.Constant) and isinstance(side.value, str):
                    choice.parse(_shortened(side.value))
                elif not (isinstance(side, ast.Name) and side.id == choice.name):
                    raise self._misused(choice)

    def magnitude(self, node: ast.expr) -> int:
        """About the largest absolute value that an integer expression can reach."""
        match node:
            case ast.Constant(value=int(value)):
                return value
            case ast.Name(id=name):
                if self._column(name).labels:
                    raise self._misused(self.columns[name])
                return self.sizes.get(name, _FIELD_SIZE)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd(), operand=operand):
                return self.magnitude(operand)
            case ast.BinOp(left=left, op=operation, right=right) if type(operation) in _ARITHMETIC:
                one, other = self.magnitude(left), self.magnitude(right)
                is_division = isinstance(operation, ast.FloorDiv | ast.Mod)
                if is_division and not _fields_in(right) and not _Meaning({}, {}).number(right):
                    raise InputError(f"{self._words(node)} divides by 0")
                size = one * other if isinstance(operation, ast.Mult) else one + other
                if size > _MAX_MAGNITUDE:
                    raise InputError(f"{self._words(node)} is too large a product")
                return size
        raise self._outside(node)

    def _column(self, name: str) -> Column:
        if name not in self.columns:
            raise unknown("plan field", _shortened(name), self.columns)
        if self.columns[name].is_list:
            raise InputError(f"{name} is a list, not a number; hold it with --pin")
        return self.columns[name]

    def _words(self, node: ast.expr) -> str:
        return f"`{_shortened(ast.unparse(node))}`"

    def _outside(self, node: ast.expr) -> InputError:
        return InputError(f"{self._words(node)} is outside the grammar, which has {_GRAMMAR}")

    def _misused(self, choice: Column) -> InputError:
        return InputError(f'{choice.name} is a choice: write {choice.name} == "{choice.labels[0]}", != or in')


@dataclass(frozen=True)
class _Meaning:
    """The value of a tree that `_Grammar` has passed."""

    columns: Mapping[str, Column]
    values: Mapping[str, Value]

    def condition(self, node: ast.expr) -> Value:
        match node:
            case ast.BoolOp(op=joint, values=parts):
                return (all_of if isinstance(joint, ast.And) else any_of)(map(self.condition, parts))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return negate(self.condition(operand))
            case _ if not _fields_in(node) <= self.values.keys():
                return False
            case ast.Compare():
                divisions = (part for part in ast.walk(node) if isinstance(part, ast.BinOp))
                divisors = [part.right for part in divisions if isinstance(part.op, ast.FloorDiv | ast.Mod)]
                defined = [self.number(divisor) != 0 for divisor in divisors]
                return all_of([*defined, *(self._compared(*pair) for pair in _pairs(node))])
        return self.number(node) != 0

    def _compared(self, test: ast.cmpop, left: ast.expr, rights: list[ast.expr]) -> Value:
        choice = _choice_in(self.columns, [left, *rights])
        one, *others = (self.number(side, choice) for side in (left, *rights))
        if type(test) in _COMPARISONS:
            return _COMPARISONS[type(test)](one, others[0])
        is_listed = any_of(one == other for other in others)
        return is_listed if isinstance(test, ast.In) else negate(is_listed)

    def number(self, node: ast.expr, choice: Column | None = None) -> Value:
        match node:
            case ast.Name(id=name):
                return self.values[name]
            case ast.UnaryOp(op=sign, operand=operand):
                return -self.number(operand) if isinstance(sign, ast.USub) else self.number(operand)
            case ast.BinOp(left=left, op=operation, right=right):
                return _ARITHMETIC[type(operation)](self.number(left), self.number(right))
        constant = ast.literal_eval(node)
        return choice.parse(constant) if choice else int(constant)

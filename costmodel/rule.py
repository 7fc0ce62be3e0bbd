"""A hard rule: a name and the two quantities that it compares."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from tilesat.costmodel.algebra import Value, negate
from tilesat.costmodel.column import Cell


class Rule(NamedTuple):
    """Where `applies`, a legal plan has `needed <= available`."""

    # Unique within a target, such as "L0C".
    name: str
    needed: Value
    available: Value
    # The breach in words: a format string over {needed}, {available} and the plan's columns, or a function
    # of those. It is only filled in for a plan of integers.
    breach: str | Callable[[Mapping[str, Cell]], str]
    applies: Value = True
    # A safety margin that `available` already excludes. A plan that has run on a device may use it.
    margin: int = 0

    @property
    def holds(self) -> Value:
        return negate(self.applies) | (self.needed <= self.available)

    def reason(self, plan_cells: Mapping[str, Cell]) -> str:
        cells = {**plan_cells, "needed": int(self.needed), "available": int(self.available)}
        words = self.breach.format_map(cells) if isinstance(self.breach, str) else self.breach(cells)
        return f"{self.name}: {words}"


def require(
    name: str, condition: Value, breach: str | Callable[[Mapping[str, Cell]], str], applies: Value = True
) -> Rule:
    """A rule with no amounts, such as an exclusion."""
    return Rule(name, 1, condition * 1, breach, applies)


def broken(rules: Iterable[Rule], *, has_run: bool = False) -> list[Rule]:
    return [rule for rule in rules if rule.applies and rule.needed > rule.available + has_run * rule.margin]

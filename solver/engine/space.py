"""A search problem in the algebra: fields with their candidates, conditions, and a value to minimize."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

from tilesat.costmodel.algebra import Value
from tilesat.solver.engine.graph import Graph

# One value for each field.
Choice: TypeAlias = dict[str, int]


class Formula(NamedTuple):
    conditions: list[Value]
    objective: Value


@dataclass(frozen=True)
class Space:
    """Among choices of equal objective the first wins, in the order of the fields and of their candidates."""

    candidates: Mapping[str, Sequence[int]]
    formula: Callable[[Mapping[str, Value]], Formula]
    # A choice with a higher objective is of no use.
    ceiling: int | None = None

    @cached_property
    def traced(self) -> tuple[Graph, Formula]:
        graph = Graph()
        return graph, self.formula(
            {name: graph.field(name, values) for name, values in self.candidates.items()}
        )

    def requiring(self, more: Callable[[Mapping[str, Value]], list[Value]]) -> "Space":
        """The same space under further conditions."""

        def formula(values: Mapping[str, Value]) -> Formula:
            conditions, objective = self.formula(values)
            return Formula([*conditions, *more(values)], objective)

        return replace(self, formula=formula)

    def keeping(self, indices: Mapping[str, Sequence[int]]) -> "Space":
        """The same space with some fields cut to the candidates at these rising indices."""
        kept = {name: [self.candidates[name][index] for index in indices[name]] for name in indices}
        return replace(self, candidates={**self.candidates, **kept})

    def choice(self, indices: Mapping[str, int]) -> Choice:
        """The choice at these indices; a field left out takes its first candidate."""
        return {name: int(values[indices.get(name, 0)]) for name, values in self.candidates.items()}

    def objective_of(self, choice: Choice) -> int | None:
        """The exact objective, or None if a condition fails."""
        conditions, objective = self.formula(choice)
        is_legal = all(conditions) and (self.ceiling is None or objective <= self.ceiling)
        return int(objective) if is_legal else None

"""A search problem in the algebra: fields with their candidates, conditions, and a value to minimize."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from tilesat.costmodel.algebra import Value
from tilesat.solver.engine.bounds import Program
from tilesat.solver.engine.graph import Graph
from tilesat.solver.engine.shape_tape import NeedsSizesError
from tilesat.solver.engine.shared_traces import Model, shared_trace
from tilesat.solver.engine.trace import Formula, Trace

# One value for each field.
Choice: TypeAlias = dict[str, int]


class TraceableFormula:
    """A formula that is traced when first needed. That of a model shares its trace with other shapes."""

    def __init__(
        self, function: Callable[[Mapping[str, Value]], Formula], model: Model | None = None
    ) -> None:
        self._function, self._model = function, model
        self._traced: tuple[Trace, Sequence[Any]] | None = None

    def __call__(self, variables: Mapping[str, Value]) -> Formula:
        return self._function(variables)

    def program(self, candidates: Mapping[str, Sequence[int]]) -> Program:
        if self._traced is None or self._traced[0].fields != tuple(candidates):
            if self._model is not None:
                with suppress(NeedsSizesError):
                    self._traced = shared_trace(self._model, tuple(candidates))
                    return Program(*self._traced, candidates)
            self._traced = Trace(self._function, candidates), ()
        return Program(*self._traced, candidates)


@dataclass(frozen=True)
class Space:
    """Among choices of equal objective the first wins, in the order of the fields and of their candidates."""

    candidates: Mapping[str, Sequence[int]]
    formula: Callable[[Mapping[str, Value]], Formula]
    # A choice with a higher objective is of no use.
    ceiling: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.formula, TraceableFormula):
            object.__setattr__(self, "formula", TraceableFormula(self.formula))

    def program(self) -> Program:
        """For the bounds."""
        assert isinstance(self.formula, TraceableFormula)
        return self.formula.program(self.candidates)

    def exact_formula(self) -> tuple[Graph, Formula]:
        """For CP-SAT. The bounds fold a formula far faster than Python does, but only in doubles."""
        graph = Graph()
        return graph, self.program().exact_formula(graph) or self.formula(graph.fields(self.candidates))

    def open_fields(self, first: Sequence[str] = ()) -> list[str]:
        """The fields that leave a choice, beginning with those of `first`."""
        names = dict.fromkeys((*first, *self.candidates))
        return [name for name in names if len(self.candidates.get(name, ())) > 1]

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

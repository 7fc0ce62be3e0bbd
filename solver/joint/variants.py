"""Every variant that a set of rows may share, of all plan families, and a row's time under each.

Each variant has a number. Each family takes a consecutive range of numbers, within which the mixed-radix
digits are the variant's fields, coarse ones first. A box fixes the leading digits, and is named by its least
number.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from tilesat.costmodel.algebra import Value
from tilesat.costmodel.problem import Pins
from tilesat.costmodel.query import Query, Result
from tilesat.solver.engine.boxes import Boxes, Indices, Times
from tilesat.solver.engine.errors import SearchError
from tilesat.solver.engine.minima import MinimaSearch, Work
from tilesat.solver.engine.model import PlanModel
from tilesat.solver.engine.space import Space
from tilesat.solver.engine.trace import Formula
from tilesat.solver.family_search import FamilySearch

# The fixed cost of one pass over a formula, in boxes.
PASS_WORK = 1500


class FamilyVariants:
    def __init__(self, models: Sequence[PlanModel], first_number: int) -> None:
        """`models` are those of the rows that admit the family."""
        self.family, self._target = models[0].family, models[0].query.target
        domains = type(models[0]).variant_domains(models)
        names = [name for name in (*models[0].bounding_order, *domains) if name in domains]
        self.domains = {name: [int(value) for value in domains[name]] for name in names}
        self.sizes = {name: len(values) for name, values in self.domains.items() if len(values) > 1}
        sizes = list(self.sizes.values())
        self.strides = {name: math.prod(sizes[at + 1 :]) for at, name in enumerate(self.sizes)}
        self.numbers = range(first_number, first_number + math.prod(sizes))

    def boxes(self, numbers: Indices, decided: Sequence[str]) -> Boxes:
        digits = np.array([self._digit(numbers, name) for name in decided], dtype=np.intp)
        return Boxes.of(decided, digits.reshape(len(decided), len(numbers)))

    def _digit(self, number: Value, field: str) -> Value:
        return (number - self.numbers.start) // self.strides.get(field, 1) % len(self.domains[field])

    def number_of(self, plan: Any) -> int | None:
        if any(getattr(plan, name) not in values for name, values in self.domains.items()):
            return None
        digits = {name: self.domains[name].index(getattr(plan, name)) for name in self.sizes}
        return self.numbers[sum(digit * self.strides[name] for name, digit in digits.items())]

    def pins(self, number: int) -> Pins:
        """The pins that select a variant. They always include the kind, which tells the families apart."""
        values = {name: values[self._digit(number, name)] for name, values in self.domains.items()}
        return {self._target.kind_field: self._target.kinds_of(self.family)[0], **values}

    def shared_space(self, model: PlanModel) -> Space:
        """A row's plans under every variant. Its fields count as pinned, so no dominance rule cuts any."""
        query = model.query
        held = {name: min(self.domains[name]) for name in self.domains if not query.constrains(name)}
        space = type(model)(query.pinning(held), self.family).space()
        space = space.requiring(
            lambda values: [values[name] == query.pins[name] for name in self.domains if name in query.pins]
        )
        return replace(space, candidates={**space.candidates, **self.domains})


# A row's search in each family that has plans for it.
Row: TypeAlias = dict[FamilyVariants, MinimaSearch]


def row_times(row: Row, variants: Indices, cutoff: float = math.inf) -> Times:
    """A row's time under each variant: exact below `cutoff`, else a lower bound. Infinite if illegal."""
    times = np.full(len(variants), np.inf)
    for family, search in row.items():
        if (is_own := (variants >= family.numbers.start) & (variants < family.numbers.stop)).any():
            times[is_own] = search.minima(family.boxes(variants[is_own], list(family.sizes)), cutoff)
    return times


class Variants:
    def __init__(self, search: FamilySearch, queries: Sequence[Query]) -> None:
        self._search, self.work = search, Work(PASS_WORK)
        models = [model for query in queries for model in search.models(query)]
        self.families: dict[str, FamilyVariants] = {}
        first_number = 0
        for family in search.target.families:
            own_models = [model for model in models if model.family is family]
            if own_models and (variants := FamilyVariants(own_models, first_number)).numbers:
                self.families[family.name], first_number = variants, variants.numbers.stop

    def row(self, query: Query, *, rules_only: bool = False) -> Row:
        """A row's searches. With `rules_only`, every legal plan takes no time."""
        row = {}
        for model in self._search.models(query):
            family = self.families.get(model.family.name)
            if family and all((space := family.shared_space(model)).candidates.values()):
                space = _timeless(space) if rules_only else space
                row[family] = MinimaSearch(space, model.bounding_order, self.work)
        return {family: search for family, search in row.items() if search.is_satisfiable}

    def number_of(self, result: Result) -> int | None:
        """None if the plan's variant is not among these."""
        family = self.families.get(result.family.name)
        return family.number_of(result.plan) if family else None

    def used_by(self, results: Iterable[Result]) -> list[int]:
        """The distinct variants of these results, in order of first use."""
        return [number for number in dict.fromkeys(map(self.number_of, results)) if number is not None]

    def pins(self, variant: int) -> Pins:
        return next(family for family in self.families.values() if variant in family.numbers).pins(variant)

    def best(self, query: Query, variant: int) -> Result:
        """The checked plan of a row that the bounds say this variant serves."""
        found = self._search.best(query.pinning(self.pins(variant)))
        if found is None:
            raise SearchError("a chosen variant has no plan for one of its rows; please report this")
        return found


def _timeless(space: Space) -> Space:
    return replace(space, formula=lambda values: Formula(space.formula(values).conditions, 0))

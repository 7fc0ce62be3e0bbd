"""Every variant that a set of rows may share."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tilesat.costmodel.problem import Pins
from tilesat.costmodel.query import Query, Result
from tilesat.solver.engine.box_bounds import Indices
from tilesat.solver.engine.errors import SearchError
from tilesat.solver.engine.space import Formula
from tilesat.solver.joint.row_bounds import RowBounds, Work

if TYPE_CHECKING:
    from tilesat.solver.family_search import FamilySearch

# Fields are split together while a box gets no more children than this. The root may have more.
MOST_CHILDREN = 24
MOST_ROOT_CHILDREN = 512


class Family:
    """A variant is a line of indices into `domains`, whose fields run from coarse to fine."""

    def __init__(self, search: "FamilySearch", queries: Sequence[Query]) -> None:
        self._search, self.work = search, Work()
        self._plan_family = search.target.families[0]
        self._model_type = search.model_type(self._plan_family)
        domains = self._model_type.variant_domains(
            [self._model_type(query, self._plan_family) for query in queries]
        )
        for name in domains:
            if all(name in query.pins for query in queries):
                domains[name] = sorted({query.pins[name] for query in queries})
        self.fields = [
            name for name in dict.fromkeys((*self._model_type.bounding_order, *domains)) if name in domains
        ]
        self.domains = {name: [int(value) for value in domains[name]] for name in self.fields}
        # The fields that each step down the tree of variant boxes decides.
        self.levels: list[list[str]] = [[]]
        for name in self.fields:
            most = MOST_ROOT_CHILDREN if len(self.levels) == 1 else MOST_CHILDREN
            if self.levels[-1] and math.prod(self._sizes([*self.levels[-1], name])) > most:
                self.levels.append([])
            self.levels[-1].append(name)

    def row(self, query: Query, *, rules_only: bool = False) -> RowBounds:
        """With `rules_only`, every legal plan takes no time."""
        space = self._search.shared_space(query, self._plan_family, self.domains)
        if rules_only:
            formula = space.formula
            space = replace(space, formula=lambda values: Formula(formula(values).conditions, 0))
        return RowBounds(space, self.fields, self._model_type.bounding_order, self.work)

    def fan_out(self, depth: int) -> int:
        return math.prod(self._sizes(self.levels[depth]))

    def children(self, parents: Indices, depth: int) -> Indices:
        """In the order of `RowBounds.children`."""
        fields = self.levels[depth]
        grid = np.indices(self._sizes(fields)).reshape(len(fields), -1).T
        return np.hstack([np.repeat(parents, len(grid), axis=0), np.tile(grid, (len(parents), 1))])

    def variants_of(self, plans: Sequence[Any]) -> Indices:
        """Distinct, in order of first appearance."""
        lines = (
            tuple(values.index(getattr(plan, name)) for name, values in self.domains.items())
            for plan in plans
        )
        return np.array(list(dict.fromkeys(lines)), dtype=np.intp).reshape(-1, len(self.fields))

    def pins(self, variant: Indices) -> Pins:
        return {name: self.domains[name][index] for name, index in zip(self.fields, variant, strict=True)}

    def best(self, query: Query, variant: Indices) -> Result:
        """The checked plan of a row that the bounds say this variant serves."""
        found = self._search.best(query.pinning(self.pins(variant)))
        if found is None:
            raise SearchError("a chosen variant has no plan for one of its rows; please report this")
        return found

    def _sizes(self, fields: Sequence[str]) -> list[int]:
        return [len(self.domains[name]) for name in fields]

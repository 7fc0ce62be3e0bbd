"""The cooperative target's side of the search protocol."""

from typing import TYPE_CHECKING

from tilesat.costmodel.query import Conflict, Query, Result
from tilesat.solver.cooperative.group import groups_of
from tilesat.solver.search import Search

if TYPE_CHECKING:
    from tilesat.solver.engine.whole_model import WholeModel


class CooperativeSearch(Search):
    def _searched(self, query: Query) -> Result | None:
        from tilesat.solver.cooperative.optimize import fastest

        groups = list(groups_of(query))
        rounds = [groups]
        if query.deadline_ps is not None:
            sizes = sorted({group.members for group in groups})
            rounds = [[group for group in groups if group.members == size] for size in sizes]
        found = next(filter(None, (fastest(query, of_round) for of_round in rounds)), None)
        return found and self.checked(query, *found)

    def conflict(self, query: Query) -> Conflict:
        from tilesat.solver.cooperative.conflicts import find_conflict

        return find_conflict(query)

    def whole_model(self, query: Query) -> "WholeModel":
        from tilesat.solver.cooperative.optimize import whole_model

        return whole_model(query)

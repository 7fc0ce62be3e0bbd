"""`--search cp-sat`: CP-SAT solves a query's whole model, with no help from the bounds."""

from typing import TYPE_CHECKING

from tilesat.costmodel.query import Conflict, Query, Result
from tilesat.solver.engine.errors import SearchError, UndecidedError
from tilesat.solver.search import Search

if TYPE_CHECKING:
    from tilesat.solver.engine.whole_model import WholeModel

# In CP-SAT's deterministic seconds, which count work and not the clock, so every run gives the same plan.
WORK_LIMIT = 2.0


class CpSatSearch(Search):
    """Takes its model, and its reasons for having no plan, from the target's default search."""

    def __init__(self, default: Search) -> None:
        super().__init__(default.target)
        self._default = default

    def _searched(self, query: Query) -> Result | None:
        from tilesat.solver.engine.cpsat import new_solver, solve

        if (whole := self.whole_model(query)) is None:
            return None
        solver = new_solver(WORK_LIMIT)
        try:
            solved = solve(solver, whole.model)
        except OverflowError:
            raise SearchError("the whole model is too large for CP-SAT's integers") from None
        if solved is None:
            raise UndecidedError("CP-SAT's work limit came before its first plan; try the default search")
        if not solved:
            return None
        return self.checked(query, whole.plan(solver), int(solver.best_objective_bound))

    def whole_model(self, query: Query) -> "WholeModel | None":
        return self._default.whole_model(query)

    def conflict(self, query: Query) -> Conflict:
        return self._default.conflict(query)

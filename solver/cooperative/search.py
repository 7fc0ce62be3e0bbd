"""The cooperative target's side of the search protocol."""

from collections.abc import Sequence

from tilesat.costmodel.problem import UnsupportedError
from tilesat.costmodel.query import Conflict, Query, Result
from tilesat.solver.search import Search


class CooperativeSearch(Search):
    def best(self, query: Query) -> Result | None:
        from tilesat.solver.cooperative.branching import BranchAndBound
        from tilesat.solver.cooperative.group import Request

        request, batch = Request(query.problem, query.pins), query.problem.matmul.batch
        classes = [
            (mode, members)
            for mode in request.modes()
            for members in request.member_counts(mode)
            if (mode, members) not in query.excluded
        ]
        rounds: Sequence[list[tuple[int, int]]] = [classes]
        deadline_ps = None
        if query.deadline_ps is not None:
            deadline_ps = query.deadline_ps // batch
            sizes = sorted({members for _, members in classes})
            rounds = [[(mode, members) for mode, members in classes if members == size] for size in sizes]
        for candidates in rounds:
            if answer := BranchAndBound(request, deadline_ps).best(candidates):
                return self.checked(query, answer.plan, batch * answer.bound_ps)
        return None

    def conflict(self, query: Query) -> Conflict:
        from tilesat.solver.cooperative.conflicts import find_conflict

        return find_conflict(self.target, query.problem, query.pins)

    def model_text(self, query: Query) -> str:
        raise UnsupportedError("the cooperative target has no single model to write")

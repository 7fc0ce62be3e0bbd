"""The cooperative target's side of the search protocol."""

from collections.abc import Sequence

from tilesat.costmodel.cooperative.plan import CooperativeProblem
from tilesat.costmodel.cooperative.target import CooperativeTarget
from tilesat.costmodel.target import Pins
from tilesat.solver.search import Conflict, Found, JointPlans, JointRow, Query, Search


class CooperativeSearch(Search):
    target = CooperativeTarget()

    def best(self, query: Query) -> Found | None:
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

    def conflict(self, problem: CooperativeProblem, pins: Pins) -> Conflict:
        from tilesat.solver.cooperative.conflicts import find_conflict

        return find_conflict(self.target, problem, pins)

    def joint(self, rows: Sequence[JointRow], max_variants: int | None) -> JointPlans:
        """One kernel binary runs every plan, so any budget of variants is met. Rows share weights."""
        from tilesat.solver.joint.residency.search import resident_plans

        return resident_plans(self, rows)

"""The entry points of the joint searches. Each picks the method that suits the target."""

from collections.abc import Mapping, Sequence

from tilesat.costmodel.problem import UnsupportedError
from tilesat.costmodel.query import Query, Result
from tilesat.solver.family_search import FamilySearch
from tilesat.solver.joint.plans import Dispatch, JointPlans, JointRow, with_each_layout
from tilesat.solver.registry import search_for


def joint_plans(rows: Sequence[JointRow], max_variants: int | None) -> JointPlans:
    """Plans of one kernel, chosen for the least weighted total. Each row is known to have a plan alone."""
    search = search_for(rows[0].query.problem.kernel)
    if isinstance(search, FamilySearch):
        from tilesat.solver.joint.budget import share_variants
        from tilesat.solver.joint.layouts import share_layouts

        if any(len(with_each_layout(row.query)) > 1 for row in rows):
            return share_layouts(search, rows, max_variants)
        return share_variants(search, rows, max_variants)
    # One binary of the cooperative kernel runs every plan, so any limit on variants is met.
    from tilesat.solver.joint.residency.search import resident_plans

    return resident_plans(search, rows)


def dispatch_spans(query: Query, first_m: int, optima: Mapping[int, Result], max_loss: float) -> Dispatch:
    """The fewest spans of m from `first_m` on, each within the fraction `max_loss` of its `optima`."""
    search = search_for(query.problem.kernel)
    if not isinstance(search, FamilySearch):
        raise UnsupportedError(f"the {search.target.name} kernel has no variants to dispatch between")
    from tilesat.solver.joint.dispatch import fewest_spans

    return fewest_spans(search, query, first_m, optima, max_loss)

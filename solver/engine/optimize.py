"""Finds the best choice of a space: bounds cut the domains, and CP-SAT decides what is left."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tilesat.solver.engine.errors import SearchError, UndecidedError
from tilesat.solver.engine.shortlist import EXACT_BELOW, SLACK, Incumbent, Narrowed, narrow
from tilesat.solver.engine.space import Choice, Space

# A longer list of surviving boxes costs CP-SAT more than it saves; the cut domains alone then stand for it.
MAX_LISTED_BOXES = 2000


@dataclass(frozen=True)
class Optimum:
    choice: Choice
    # A lower bound on the objective, if the work limit ended the search before the proof.
    bound: int | None


def optimize(space: Space, bounding_order: Sequence[str]) -> Optimum | None:
    """The best choice, or None if the conditions leave none."""
    if any(len(values) == 0 for values in space.candidates.values()):
        return None
    if all(len(values) == 1 for values in space.candidates.values()):
        return None if space.objective_of(space.choice({})) is None else Optimum(space.choice({}), None)
    try:
        return decide(space, narrow(space, bounding_order))
    except OverflowError:
        # The slow plans of a huge product overflow CP-SAT's integers, so the bounds must remove more of them.
        order = [*bounding_order, *(name for name in space.candidates if name not in bounding_order)]
        narrowed = narrow(space, order, handover_plans=0)
        try:
            return decide(space, narrowed)
        except OverflowError:
            return _unproven(space, narrowed, "the times of these plans are too large for the solver")


def _least_bound(narrowed: Narrowed) -> int:
    least = float(narrowed.boxes.bounds.min())
    return int(least if least < EXACT_BELOW else least * (1 - SLACK))


def _unproven(space: Space, narrowed: Narrowed, cause: str) -> Optimum:
    """The incumbent, for when CP-SAT gives no answer."""
    if narrowed.incumbent is None:
        raise UndecidedError(cause, _least_bound(narrowed))
    return Optimum(_choice_of(space, narrowed.incumbent), _least_bound(narrowed))


def _choice_of(space: Space, incumbent: Incumbent) -> Choice:
    return space.choice(dict(zip(space.candidates, incumbent.indices, strict=True)))


def decide(space: Space, narrowed: Narrowed, *, only_these_boxes: bool = False) -> Optimum | None:
    """Let CP-SAT choose among the plans that the bounds left.

    `only_these_boxes` is for a caller that has left out better plans.
    """
    from tilesat.solver.engine.cpsat import minimize
    from tilesat.solver.engine.lowering import MAX_MAGNITUDE, Lowering

    boxes, incumbent = narrowed.boxes, narrowed.incumbent
    if len(boxes) == 0:
        return None
    kept = {name: np.unique(indices, return_inverse=True) for name, indices in boxes.decided.items()}
    cut = space.keeping({name: distinct.tolist() for name, (distinct, _) in kept.items()})
    sizes = {name: len(values) for name, values in cut.candidates.items() if len(values) > 1}
    graph, (conditions, objective) = cut.traced

    lowering = Lowering()
    for condition in conditions:
        lowering.require(condition)
    listed = [name for name in kept if name in sizes]
    if len(listed) > 1 and (only_these_boxes or len(boxes) <= MAX_LISTED_BOXES):
        lowering.model.add_allowed_assignments(
            [lowering.index(name, sizes[name]) for name in listed],
            np.column_stack([kept[name][1] for name in listed]).tolist(),
        )
    most = incumbent.objective if incumbent else narrowed.ceiling or space.ceiling or MAX_MAGNITUDE
    minimum = minimize(lowering, objective, (_least_bound(narrowed), most), sizes)
    graph.forget()

    if minimum.indices is not None:
        choice = cut.choice(minimum.indices)
        # The incumbent has been checked already.
        is_incumbent = incumbent and choice == _choice_of(space, incumbent)
        priced = incumbent.objective if incumbent and is_incumbent else space.objective_of(choice)
        if priced is None or (minimum.proven and priced != minimum.bound):
            raise SearchError("the solver's plan fails the check without the solver; please report this")
        return Optimum(choice, None if minimum.proven else minimum.bound)
    if minimum.proven and incumbent is None:
        return None
    return _unproven(space, narrowed, "the work limit ended the search before it found a plan")

"""Finds the best choice of a space: the bounds shrink the domains, and CP-SAT minimises over what is left."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from tilesat.solver.engine.bounds import EXACT_BELOW, SLACK, Incumbent, Program
from tilesat.solver.engine.boxes import Boxes
from tilesat.solver.engine.errors import SearchError, UndecidedError
from tilesat.solver.engine.space import Choice, Space

# In boxes bounded. Unlike time, it is the same on every run.
MAX_WORK = 1_500_000
# A longer list of surviving boxes costs CP-SAT more than it saves; the cut domains alone then stand for it.
MAX_LISTED_BOXES = 2000
_TOO_LARGE = "the times of these plans are too large for the solver"
_OUT_OF_WORK = "the work limit ended the search before it found a plan"


@dataclass(frozen=True)
class Optimum:
    choice: Choice
    # A lower bound on the objective, if the work limit ended the search before the proof.
    bound: int | None
    # As CP-SAT found it; None if it did not.
    objective: int | None = None


@dataclass(frozen=True)
class Narrowed:
    """The best plan under the ceiling, if there is one, is in one of `boxes`."""

    boxes: Boxes
    incumbent: Incumbent | None
    ceiling: int | None = None

    @property
    def least(self) -> int:
        """No plan has a lower objective."""
        least = float(self.boxes.bounds.min())
        return int(least if least < EXACT_BELOW else least * (1 - SLACK))

    @property
    def most(self) -> int | None:
        """The best plan's objective is no higher."""
        if self.incumbent is None:
            return self.ceiling
        objective = self.incumbent.objective
        most = math.ceil(objective if objective < EXACT_BELOW else objective * (1 + SLACK))
        return most if self.ceiling is None else min(most, self.ceiling)


def narrow(space: Space, bounding_order: Sequence[str]) -> Narrowed:
    """Search the space by its bounds, splitting the fields of `bounding_order` first and then the rest."""
    whole = Boxes.whole_space()
    if not all(space.candidates.values()):
        return Narrowed(whole[:0], None)
    if not space.open_fields():
        # A single plan is quicker to price than to trace.
        objective = space.objective_of(space.choice({}))
        return Narrowed(whole[:0], None) if objective is None else Narrowed(whole, Incumbent(objective, {}))
    return narrow_boxes(space.program(), whole, space.open_fields(bounding_order), space.ceiling)


def narrow_boxes(program: Program, boxes: Boxes, order: Sequence[str], ceiling: int | None) -> Narrowed:
    return Narrowed(*program.find_best(boxes, order, ceiling, MAX_WORK), ceiling)


def decide(
    space: Space, narrowed: Narrowed, bounded: Collection[str], *, only_these_boxes: bool = False
) -> Optimum | None:
    """Let CP-SAT choose. Only the `bounded` fields are cut to the values that the bounds left.

    `only_these_boxes` is for a caller that has left out better plans.
    """
    if len(narrowed.boxes) == 0:
        return None
    if not space.open_fields():
        return Optimum(space.choice({}), None)
    try:
        return _minimised(space, narrowed, bounded, only_these_boxes)
    except OverflowError:
        # The slow plans of a huge product overflow CP-SAT's integers, so the bounds must remove more of them.
        try:
            return _minimised(space, narrowed, space.candidates, only_these_boxes)
        except OverflowError:
            is_finished = len(narrowed.boxes.fields) == len(space.open_fields())
            return _unproven(space, narrowed, _TOO_LARGE if is_finished else _OUT_OF_WORK)


def _minimised(
    space: Space, narrowed: Narrowed, bounded: Collection[str], only_these_boxes: bool
) -> Optimum | None:
    from tilesat.solver.engine.cpsat import minimize
    from tilesat.solver.engine.lowering import MAX_MAGNITUDE, Lowering

    columns = {name: indices for name, indices in narrowed.boxes.decided.items() if name in bounded}
    kept = {name: np.bincount(indices).nonzero()[0].tolist() for name, indices in columns.items()}
    cut = space.keeping(kept)
    sizes = {name: len(cut.candidates[name]) for name in cut.open_fields()}
    graph, (conditions, objective) = cut.exact_formula()

    lowering = Lowering()
    for condition in conditions:
        lowering.require(condition)
    listed = [name for name in kept if name in sizes]
    if len(listed) > 1 and (only_these_boxes or len(narrowed.boxes) <= MAX_LISTED_BOXES):
        lowering.model.add_allowed_assignments(
            [lowering.index(name, sizes[name]) for name in listed],
            np.column_stack([np.searchsorted(kept[name], columns[name]) for name in listed]).tolist(),
        )
    most = MAX_MAGNITUDE if narrowed.most is None else narrowed.most
    minimum = minimize(lowering, objective, (0, most), sizes)
    graph.forget()

    if minimum.indices is not None:
        bound = None if minimum.proven else max(minimum.bound, narrowed.least)
        return Optimum(cut.choice(minimum.indices), bound, minimum.objective)
    if not minimum.proven:
        return _unproven(space, narrowed, _OUT_OF_WORK)
    # An incumbent whose objective was rounded may lie just above the ceiling.
    if narrowed.incumbent is None or (most >= EXACT_BELOW and most == narrowed.ceiling):
        return None
    raise SearchError("CP-SAT refuses the plan that the bounds found; please report this")


def _unproven(space: Space, narrowed: Narrowed, cause: str) -> Optimum:
    """The incumbent, for when CP-SAT gives no answer."""
    if narrowed.incumbent is None:
        raise UndecidedError(cause, narrowed.least)
    return Optimum(space.choice(narrowed.incumbent.indices), narrowed.least)

"""Hands the model to CP-SAT, or writes it out. Imports OR-Tools."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tilesat.costmodel.cooperative.outline import Outline, row_collisions
from tilesat.costmodel.cooperative.plan import Mode, Plan
from tilesat.costmodel.cooperative.time import Rates, launch_time_ps
from tilesat.costmodel.query import Query
from tilesat.costmodel.requirement import CORES_USED
from tilesat.solver.cooperative.bounds import Bounds, Rank
from tilesat.solver.cooperative.group import Group
from tilesat.solver.cooperative.model import Model, highest, lowest, whole_domains
from tilesat.solver.engine.cpsat import MAX_OBJECTIVE, new_solver, solve
from tilesat.solver.engine.whole_model import OBJECTIVE, WholeModel

# The ceiling on the time starts at the least lower bound. Each that holds no plan widens the margin above it.
LEAST_MARGIN = 0.001
WIDENING = 1.5
# With more regions than this under the ceiling, CP-SAT does better on a few at a time.
MAX_REGIONS = 4
# In CP-SAT's deterministic seconds: for one solve, for building one model, and for a search that has a plan.
SOLVE_WORK_LIMIT = 0.02
MODEL_WORK = 0.005
WORK_LIMIT = 0.7


class Attempt(NamedTuple):
    plan: Plan | None
    # No plan of the model launches faster.
    bound_ps: int
    work: float


def fastest(query: Query, groups: Sequence[Group]) -> tuple[Plan, int] | None:
    """The best plan of these groups, and a lower bound on the time of any; None if there is none.

    Cuts are tight only under a low ceiling on the time, so it starts low and rises until a plan is under it.
    """
    batch, bounds = query.problem.matmul.batch, Bounds(groups)
    limit_ps = math.inf if query.deadline_ps is None else query.deadline_ps // batch
    incumbent, margin, work, most_regions = None, 0.0, 0.0, MAX_REGIONS
    while incumbent is None or work < WORK_LIMIT:
        regions, ceiling_ps = bounds.shortlist(margin, limit_ps)
        regions = [region for region in regions if not incumbent or region.rank < _rank(query, incumbent)]
        if not regions:
            break
        regions = [region for region in regions if region.ports is regions[0].ports][:most_regions]
        least_ps = int(regions[0].bound_ps)
        attempt = _minimize(bounds.model_of(regions, ceiling_ps), least_ps, ceiling_ps)
        work += attempt.work
        if attempt.plan:
            incumbent = min(attempt.plan, incumbent or attempt.plan, key=lambda plan: _rank(query, plan))
            limit_ps = _rank(query, incumbent)[0]
        is_decided = attempt.bound_ps >= min(limit_ps if attempt.plan else math.inf, ceiling_ps + 1)
        if not is_decided and len(regions) > 1:
            # The work limit ended it, so go on with one region at a time.
            most_regions = 1
        elif not is_decided and attempt.plan:
            # Try the region again, under a ceiling half way down.
            margin = (limit_ps / least_ps - 1) / 2
        else:
            # Move past these regions under this ceiling, with proof or without.
            if not attempt.plan:
                margin = min(max(margin * WIDENING, LEAST_MARGIN), 1)
            for region in regions:
                if not is_decided:
                    region.proven_ps = min(region.proven_ps, least_ps)
                elif not attempt.plan:
                    region.proven_ps = math.inf
                region.bound_ps = ceiling_ps + 1
    if incumbent is None:
        return None
    bounds_ps = (min(region.bound_ps, region.proven_ps) for region in bounds.regions)
    return incumbent, batch * int(min(limit_ps, *bounds_ps))


def _rank(query: Query, plan: Plan) -> Rank:
    collisions = row_collisions(query.problem.chip, Outline.of(query.problem.chip, plan).used)
    return launch_time_ps(Rates(query.problem), plan), plan.members, collisions, plan.mode != Mode.SPLIT


def _minimize(model: Model, least_ps: int, ceiling_ps: int) -> Attempt:
    """The least time, and among equals the first plan of the tie-break."""
    excess = model.model.new_int_var(0, ceiling_ps - least_ps, "")
    model.model.add(excess + least_ps == model.term(model.launch_ps))
    rank, ranks = 0, 1
    for key in model.tie_break():
        size = highest(key) - lowest(key) + 1
        if ranks * size * (ceiling_ps - least_ps + 1) > MAX_OBJECTIVE:
            break
        rank, ranks = rank * size + model.term(key) - lowest(key), ranks * size
    model.model.minimize(excess * ranks + rank)
    work = MODEL_WORK
    # Presolve slows the easy models, which are nearly all. A hard one gets it, and no objective.
    for presolve in (False, True):
        solver = new_solver(SOLVE_WORK_LIMIT, presolve=presolve)
        solver.parameters.linearization_level = 1
        solved = solve(solver, model.model)
        work += solver.deterministic_time
        if solved:
            proven_ps = int(solver.best_objective_bound) // ranks if model.model.has_objective() else 0
            return Attempt(model.plan(solver), least_ps + proven_ps, work)
        if solved is False:
            return Attempt(None, ceiling_ps + 1, work)
        if ceiling_ps > least_ps:
            model.model.clear_objective()
    return Attempt(None, least_ps, work)


def whole_model(query: Query) -> WholeModel:
    """The model on its whole domains, with a variable named for each scalar field and for the time."""
    plan = Model(query, whole_domains(query))
    time_ps = query.problem.matmul.batch * plan.launch_ps
    for name, value in {**plan.fields, CORES_USED.name: plan.fields["members"], OBJECTIVE: time_ps}.items():
        variable = plan.model.new_int_var(max(lowest(value), 0), highest(value), name)
        plan.model.add(variable == plan.term(value))
    plan.model.minimize(variable)
    return WholeModel(plan.model, plan.plan)

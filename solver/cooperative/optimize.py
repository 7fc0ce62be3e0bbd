"""Hands the model to CP-SAT, or writes it out. Imports OR-Tools."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tilesat.costmodel.cooperative.outline import row_collisions
from tilesat.costmodel.cooperative.plan import Mode, Plan
from tilesat.costmodel.cooperative.time import Rates, launch_time_ps
from tilesat.costmodel.query import Query
from tilesat.costmodel.requirement import CORES_USED
from tilesat.solver.cooperative.bounds import Bounds, Rank, Region
from tilesat.solver.cooperative.group import Group
from tilesat.solver.cooperative.model import Model, highest, lowest, whole_domains
from tilesat.solver.cooperative.region_model import RegionModel
from tilesat.solver.engine.cpsat import MAX_OBJECTIVE, new_solver, solve
from tilesat.solver.engine.whole_model import OBJECTIVE, WholeModel

# The ceiling on the time starts at the least lower bound. Its margin widens whenever no plan is under it.
LEAST_MARGIN = 0.001
WIDENING = 1.5
# With more regions than this under the ceiling, CP-SAT does better on a few at a time.
MAX_REGIONS = 4
# In CP-SAT's deterministic seconds: for a solve without cuts, with them, and with presolve too; for building
# one model; and for a whole search once it has a plan.
EASY_WORK_LIMIT = 0.0001
SOLVE_WORK_LIMIT = 0.02
HARD_WORK_LIMIT = 0.05
MODEL_WORK = 0.005
WORK_LIMIT = 0.7


class Attempt(NamedTuple):
    plan: Plan | None
    # No plan of the model launches faster.
    bound_ps: int
    work: float


def fastest(query: Query, groups: Sequence[Group]) -> tuple[Plan, int] | None:
    """The best plan of these groups, and a lower bound on the time of any; None if there is no plan."""
    return _RisingCeiling(query, groups).run()


class _RisingCeiling:
    """Gives CP-SAT the regions under a ceiling on the time, and raises the ceiling until a plan is under it.

    The ceiling starts low, because only then are the domains small and the cuts tight.
    """

    def __init__(self, query: Query, groups: Sequence[Group]) -> None:
        self._query, self._bounds = query, Bounds(groups)
        self._batch = query.problem.matmul.batch
        self._best: Plan | None = None
        self._best_rank: Rank = (math.inf, 0, 0, False)
        # No slower launch is wanted: it would miss the deadline, or lose to the best plan so far.
        self._limit_ps = math.inf if query.deadline_ps is None else query.deadline_ps // self._batch
        # How far the ceiling lies above the least lower bound, as a fraction of that bound.
        self._margin = 0.0
        self._most_regions = MAX_REGIONS
        self._work = 0.0

    def run(self) -> tuple[Plan, int] | None:
        while self._best is None or self._work < WORK_LIMIT:
            regions, ceiling_ps = self._bounds.shortlist(self._margin, self._limit_ps)
            regions = [region for region in regions if region.rank < self._best_rank]
            if not regions:
                break
            regions = [region for region in regions if region.ports is regions[0].ports][: self._most_regions]
            attempt = self._attempt(regions, ceiling_ps)
            is_decided = attempt.bound_ps >= min(self._limit_ps if attempt.plan else math.inf, ceiling_ps + 1)
            if not is_decided and len(regions) > 1:
                self._retry_one_region_at_a_time()
            elif not is_decided and attempt.plan:
                self._retry_under_a_lower_ceiling(regions[0])
            else:
                self._move_past(regions, ceiling_ps, has_plan=bool(attempt.plan), is_decided=is_decided)
        if self._best is None:
            return None
        bounds_ps = (min(region.bound_ps, region.proven_ps) for region in self._bounds.regions)
        return self._best, self._batch * int(min(self._limit_ps, *bounds_ps))

    def _attempt(self, regions: Sequence[Region], ceiling_ps: int) -> Attempt:
        """Solves one model, and keeps its plan if that is the best so far."""
        model, least_ps = RegionModel(self._bounds, regions, ceiling_ps), int(regions[0].bound_ps)
        attempt = _minimize(model, least_ps, ceiling_ps, is_first=not self._work)
        self._work += attempt.work
        if attempt.plan and (rank := _rank(self._query, attempt.plan)) <= self._best_rank:
            self._best, self._best_rank, self._limit_ps = attempt.plan, rank, rank[0]
        return attempt

    def _retry_one_region_at_a_time(self) -> None:
        """CP-SAT ran out of work on a model of several regions."""
        self._most_regions = 1

    def _retry_under_a_lower_ceiling(self, region: Region) -> None:
        """CP-SAT found a plan but no proof. The next ceiling is half way from the bound to the best plan."""
        self._margin = (self._limit_ps / int(region.bound_ps) - 1) / 2

    def _move_past(
        self, regions: Sequence[Region], ceiling_ps: int, *, has_plan: bool, is_decided: bool
    ) -> None:
        """The regions have no more to give under this ceiling. Without a proof of that, a gap remains."""
        if not has_plan:
            self._margin = min(max(self._margin * WIDENING, LEAST_MARGIN), 1)
        least_ps = int(regions[0].bound_ps)
        for region in regions:
            if not is_decided:
                region.proven_ps = min(region.proven_ps, least_ps)
            elif not has_plan:
                region.proven_ps = math.inf
            region.bound_ps = ceiling_ps + 1


def _rank(query: Query, plan: Plan) -> Rank:
    collisions = row_collisions(query.problem.chip, dict.fromkeys((*plan.a_endpoints, *plan.b_endpoints), 1))
    return launch_time_ps(Rates(query.problem), plan), plan.members, collisions, plan.mode != Mode.SPLIT


def _minimize(plan: RegionModel, least_ps: int, ceiling_ps: int, *, is_first: bool) -> Attempt:
    """The least time, and among equals the first plan of the tie-break."""
    model, ranks = plan.model, _set_objective(plan, least_ps, ceiling_ps)
    work = MODEL_WORK

    def attempt(
        work_limit: float, *, with_lp: bool = True, presolve: bool = False
    ) -> tuple[Attempt | None, bool]:
        """What one solve finds, if anything, and whether it ran to its end."""
        nonlocal work
        solver = new_solver(work_limit, presolve=presolve)
        solver.parameters.linearization_level = int(with_lp)
        solved = solve(solver, model)
        work += solver.deterministic_time
        if not solved:
            return (None, False) if solved is None else (Attempt(None, ceiling_ps + 1, work), True)
        proven_ps = int(solver.best_objective_bound) // ranks if model.has_objective() else 0
        is_optimal = solver.best_objective_bound == solver.objective_value
        return Attempt(plan.plan(solver), least_ps + proven_ps, work), is_optimal

    # Nearly every search ends with its first model, which is solved fastest with no cuts and no LP.
    if is_first:
        found, is_finished = attempt(EASY_WORK_LIMIT, with_lp=False)
        if found and is_finished:
            return found
    plan.add_packing_cuts()
    if found := attempt(SOLVE_WORK_LIMIT)[0]:
        return found
    # Presolve slows the easy models. A hard one gets it, and any plan under the ceiling will then do.
    if ceiling_ps > least_ps:
        model.clear_objective()
    return attempt(HARD_WORK_LIMIT, presolve=True)[0] or Attempt(None, least_ps, work)


def _set_objective(plan: Model, least_ps: int, ceiling_ps: int) -> int:
    """One number for the time and then the tie-break. Returns the weight of a picosecond in it."""
    excess = plan.model.new_int_var(0, ceiling_ps - least_ps, "")
    plan.model.add(excess + least_ps == plan.term(plan.launch_ps))
    rank, ranks = 0, 1
    for key in plan.tie_break():
        size = highest(key) - lowest(key) + 1
        if ranks * size * (ceiling_ps - least_ps + 1) > MAX_OBJECTIVE:
            break
        if size > 1:
            rank, ranks = rank * size + plan.term(key) - lowest(key), ranks * size
    plan.model.minimize(excess * ranks + rank)
    return ranks


def whole_model(query: Query) -> WholeModel:
    """The model on its whole domains, with a variable named for each scalar field and for the time."""
    plan = Model(query, whole_domains(query))
    time_ps = query.problem.matmul.batch * plan.launch_ps
    for name, value in {**plan.fields, CORES_USED.name: plan.fields["members"], OBJECTIVE: time_ps}.items():
        variable = plan.model.new_int_var(max(lowest(value), 0), highest(value), name)
        plan.model.add(variable == plan.term(value))
    plan.model.minimize(variable)
    return WholeModel(plan.model, plan.plan)

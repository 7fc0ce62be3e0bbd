"""Asks CP-SAT for a group's plan whose busiest wall takes at most a given time. Imports OR-Tools."""

from dataclasses import dataclass
from itertools import pairwise

from tilesat.costmodel.algebra import minimum
from tilesat.costmodel.cooperative.outline import row_collisions
from tilesat.costmodel.cooperative.plan import Plan
from tilesat.costmodel.cooperative.time import GroupTime
from tilesat.solver.cooperative.doors import Doors
from tilesat.solver.cooperative.group import A, Group
from tilesat.solver.cooperative.packing import Cut, Packing
from tilesat.solver.cooperative.variables import PlanVariables
from tilesat.solver.engine.cpsat import new_solver, solve
from tilesat.solver.engine.graph import Graph
from tilesat.solver.engine.lowering import Lowering, Term

# In CP-SAT's deterministic seconds.
PROBE_WORK_LIMIT = 0.02


@dataclass(frozen=True)
class Outcome:
    plan: Plan | None
    # False if the work limit came before a plan or a proof that there is none.
    decided: bool
    work: float


def probe(group: Group, doors: Doors, packing: Packing, a_banks: int, wall_ps: int) -> Outcome:
    """Of the plans with A in `a_banks` banks that are this fast, the first in the tie-break."""
    lowering = Lowering()
    variables = PlanVariables(group, doors.endpoints, Graph(), lowering)
    outline = variables.outline
    collisions = row_collisions(group.request.chip, outline.used)
    variables.require(collisions <= doors.max_collisions)
    variables.require(outline.a_endpoints.bank_count == a_banks)
    for wall, capacity in packing.capacities(wall_ps).items():
        for load in variables.loads[wall].values():
            variables.require(load <= capacity)
    at_depth = GroupTime(group.request.rates, group.mode, group.members, outline.depth)
    variables.require(at_depth.total_ps(wall_ps, a_banks) <= group.time.total_ps(wall_ps, a_banks))
    if group.free_kinds:
        for cut in packing.cuts(a_banks, wall_ps):
            _add_cut(lowering, variables, cut)
        _order_equal_banks(lowering, variables, doors)
    _break_ties(lowering, variables, lowering.term(collisions), a_banks)

    work = 0.0
    # Presolve slows the easy models, which are nearly all, but it settles many that the first try cannot.
    for presolve in (False, True):
        solver = new_solver(PROBE_WORK_LIMIT, presolve=presolve)
        solver.parameters.linearization_level = 1
        solved = solve(solver, lowering.model)
        work += solver.deterministic_time
        if solved is not None:
            break
    return Outcome(variables.plan(solver) if solved else None, solved is not None, work)


def _add_cut(lowering: Lowering, variables: PlanVariables, cut: Cut) -> None:
    """No bank holds more worth than it can, and so none holds less than that minus all the room left over."""
    holds_a = variables.outline.a_endpoints.banks_used
    for bank, (without_a, with_a) in cut.most_by_bank.items():
        worth = sum(each * variables.in_bank(kind, bank) for kind, each in cut.worths.items() if each)
        gain = (with_a - without_a) * lowering.term(holds_a[bank]) if with_a > without_a else 0
        lowering.model.add_linear_constraint(worth - gain, without_a - cut.slack, without_a)


def _order_equal_banks(lowering: Lowering, variables: PlanVariables, doors: Doors) -> None:
    """Banks that can trade loads take them in falling order of their readers, those of A first."""
    group = variables.group
    classes: dict[int, list[Term]] = {}
    for bank in doors.banks:
        if bank.private:
            readers = sum(
                (group.members + 1 if kind.operand == A else 1) * variables.in_bank(kind, bank.number)
                for kind in variables.counts
            )
            classes.setdefault(len(bank.ports), []).append(readers)
    for members in classes.values():
        for earlier, later in pairwise(members):
            lowering.model.add(earlier >= later)


def _break_ties(lowering: Lowering, variables: PlanVariables, collisions: Term, a_banks: int) -> None:
    objective = collisions
    for rank, size in variables.ranks:
        objective = objective * size + rank
    if a_banks == 1:
        # Where it is free, keep B out of A's bank, as the measured plans do.
        holds_a, holds_b = variables.outline.a_endpoints.banks_used, variables.outline.b_endpoints.banks_used
        shared = sum(minimum(holds_a[bank], holds_b[bank]) for bank in holds_a if bank in holds_b)
        objective = 2 * objective + lowering.term(shared)
    lowering.model.minimize(objective)

"""Picks one of the known layouts for each weight, and moves it between banks so that all weights fit.

Two banks that share NoC rows form a pair. Moving a pair's reads to another pair, in either order, changes
neither the time nor the collisions, so those are the only moves considered.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import permutations

from ortools.sat.python import cp_model

from tilesat.costmodel.cooperative.geometry import Endpoint, bank_pairs
from tilesat.costmodel.cooperative.plan import Plan
from tilesat.hwprofiles.cooperative import CooperativeChip
from tilesat.solver.engine.cpsat import new_solver, solve
from tilesat.solver.joint.residency.weight import Layout, Weight

WORK_LIMIT = 0.5

# A map from old banks to new ones, and the literal that selects it.
Move = tuple[dict[int, int], cp_model.IntVar]


def arranged(
    chip: CooperativeChip, weights: Sequence[Weight], start: Sequence[Layout]
) -> list[Layout] | None:
    """The fastest layouts found that fit the banks, or None. `start`, unmoved, is the solver's hint."""
    model = cp_model.CpModel()
    held: list[list[cp_model.LinearExprT]] = [[] for _ in range(chip.banks)]
    options = []
    for weight, first in zip(weights, start, strict=True):
        picks = [model.new_bool_var("") for _ in weight.layouts]
        model.add_exactly_one(picks)
        for layout, pick in zip(weight.layouts, picks, strict=True):
            moves = _moves(model, chip, layout, pick, weight.is_pinned)
            sizes = weight.bytes_by_bank(layout)
            model.add_hint(pick, layout is first)
            for destinations, literal in moves:
                if literal is not pick:
                    stays = all(bank == destination for bank, destination in destinations.items())
                    model.add_hint(literal, layout is first and stays)
                for bank, destination in destinations.items():
                    held[destination].append(sizes[bank] * literal)
            options.append((layout, pick, moves))
    for parts in held:
        model.add(sum(parts) <= chip.bank_bytes)
    model.minimize(sum(float(layout.total_ps) * pick for layout, pick, _ in options))
    solver = new_solver(WORK_LIMIT, presolve=False)
    solver.parameters.linearization_level = 1
    # Presolve may drop the starting point as dominated, and it is often the only fit that is easy to find.
    if not solve(solver, model):
        return None
    chosen = []
    for layout, pick, moves in options:
        if solver.value(pick):
            where = {
                bank: to for sent, literal in moves if solver.value(literal) for bank, to in sent.items()
            }
            chosen.append(Layout(tuple(_moved(plan, where) for plan in layout.plans), layout.total_ps))
    return chosen


def _moves(
    model: cp_model.CpModel, chip: CooperativeChip, layout: Layout, pick: cp_model.IntVar, is_pinned: bool
) -> list[Move]:
    used = sorted({end.bank for plan in layout.plans for end in (*plan.a_endpoints, *plan.b_endpoints)})
    if is_pinned:
        return [({bank: bank for bank in used}, pick)]
    pairs = bank_pairs(chip)
    moves: list[Move] = []
    arrivals: list[list[cp_model.IntVar]] = [[] for _ in pairs]
    for source in (pair for pair in pairs if set(pair) & set(used)):
        leaving, departures = [bank for bank in source if bank in used], []
        for target, arriving in zip(pairs, arrivals, strict=True):
            for order in permutations(target, len(leaving)):
                departures.append(model.new_bool_var(""))
                arriving.append(departures[-1])
                moves.append((dict(zip(leaving, order, strict=True)), departures[-1]))
        model.add(sum(departures) == pick)
    for literals in arrivals:
        model.add_at_most_one(literals)
    return moves


def _moved(plan: Plan, where: Mapping[int, int]) -> Plan:
    a_endpoints, b_endpoints = (
        tuple(Endpoint(where[end.bank], end.port) for end in listed)
        for listed in (plan.a_endpoints, plan.b_endpoints)
    )
    return replace(plan, a_endpoints=a_endpoints, b_endpoints=b_endpoints)

"""Several weights and all their rows as one CP-SAT model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ortools.sat.python import cp_model

from tilesat.costmodel.algebra import tabulate
from tilesat.costmodel.cooperative.geometry import Endpoint
from tilesat.costmodel.cooperative.plan import Placement, Plan
from tilesat.hwprofiles.cooperative import CooperativeChip
from tilesat.solver.cooperative.group import B
from tilesat.solver.cooperative.model import Model, domains_of
from tilesat.solver.cooperative.ports import port_sets, useful_ports
from tilesat.solver.engine.cpsat import new_solver, solve
from tilesat.solver.engine.lowering import TooLargeError
from tilesat.solver.joint.residency.weight import Layout, Weight, total_ps


@dataclass(frozen=True)
class Together:
    """`layouts` is None if none were found. No layouts have a total below `bound_ps`."""

    layouts: list[Layout] | None
    bound_ps: float


def solve_together(
    chip: CooperativeChip, sizes: Mapping[Weight, Sequence[int]], work_limit: float, *, with_capacity: bool
) -> Together:
    """The least total when each weight takes one of its member counts in `sizes`."""
    model, solver = cp_model.CpModel(), new_solver(work_limit)
    try:
        rows = {weight: _rows(model, weight, counts) for weight, counts in sizes.items()}
        for bank in range(chip.banks) if with_capacity else ():
            held = (weight.column_bytes * rows[weight][0].in_bank(B, bank).columns for weight in rows)
            model.add(sum(held) <= chip.bank_bytes)
        model.minimize(
            sum(
                float(row.weight * row.query.problem.matmul.batch) * plan.term(plan.launch_ps)
                for weight in rows
                for row, plan in zip(weight.rows, rows[weight], strict=True)
            )
        )
        solved = solve(solver, model)
    except TooLargeError:
        solved = None
    if not solved:
        return Together(None, math.inf if solved is False else 0.0)
    layouts = [
        weight.add(weight.tie_broken(_aligned(weight, [row.plan(solver) for row in rows[weight]])))
        for weight in rows
    ]
    is_proven = solver.response_proto.status == cp_model.OPTIMAL
    return Together(layouts, total_ps(layouts) if is_proven else solver.best_objective_bound)


def _rows(model: cp_model.CpModel, weight: Weight, sizes: Sequence[int]) -> list[Model]:
    """Each row's own model, tied to the first by its member count and by the panels in every bank."""
    plans: list[Model] = []
    for index, query in enumerate(weight.queries):
        groups = [group for group in weight.groups[index] if group.members in sizes]
        domains = domains_of(groups)
        # Banks are not interchangeable here, so ports are fixed only if one for each bank is enough.
        has_any_port = all(group.placement != Placement.SINGLE_PORT for group in groups)
        if has_any_port and not weight.is_pinned and useful_ports(groups[0].rates) == 1:
            domains["endpoints"] = port_sets(replace(groups[0], placement=Placement.SHARDED))[0].endpoints
        plan = Model(query, domains, model)
        plans.append(plan)
        members, first = plan.fields["members"], plans[0]
        bounds_ps = {size: weight.row_bounds_ps[size][index] // query.problem.matmul.batch for size in sizes}
        plan.require(plan.launch_ps >= tabulate(bounds_ps.__getitem__, members))
        model.add(plan.term(members) == first.term(first.fields["members"]))
        for bank in range(query.problem.chip.banks):
            for own, stored in zip(plan.in_bank(B, bank), first.in_bank(B, bank), strict=True):
                model.add(own == stored)
    return plans


def _aligned(weight: Weight, plans: Sequence[Plan]) -> list[Plan]:
    """Reorder members of equal share so that each has its panel in the same bank in every row."""
    pinned = [plan for plan, query in zip(plans, weight.queries, strict=True) if B in query.pins]
    model = (pinned or plans)[0]
    shares = weight.work.member_columns(model.mode, model.members)
    aligned = []
    for plan in plans:
        spare: dict[tuple[int, int], list[Endpoint]] = {}
        for share, endpoint in zip(shares, plan.b_endpoints, strict=True):
            spare.setdefault((share, endpoint.bank), []).append(endpoint)
        listed = (spare[share, end.bank].pop(0) for share, end in zip(shares, model.b_endpoints, strict=True))
        aligned.append(replace(plan, b_endpoints=tuple(listed)))
    return aligned

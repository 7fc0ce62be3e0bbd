"""Several weights and all their rows as one CP-SAT model. Importing it imports OR-Tools."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ortools.sat.python import cp_model

from tilesat.costmodel.algebra import maximum
from tilesat.costmodel.cooperative import geometry
from tilesat.costmodel.cooperative.geometry import Endpoint
from tilesat.costmodel.cooperative.plan import Plan, per_member
from tilesat.costmodel.cooperative.traffic import WALLS
from tilesat.hwprofiles.cooperative import CooperativeChip
from tilesat.solver.cooperative.doors import door_choices, useful_ports
from tilesat.solver.cooperative.group import B, Group, Request
from tilesat.solver.cooperative.variables import PlanVariables
from tilesat.solver.engine.cpsat import new_solver, solve
from tilesat.solver.engine.graph import Graph
from tilesat.solver.engine.lowering import Lowering, Term, TooLargeError
from tilesat.solver.joint.residency.weight import Layout, Weight


@dataclass(frozen=True)
class Together:
    """`layouts` is None if none were found. `proven` then says that there are none."""

    layouts: list[Layout] | None
    proven: bool
    bound_ps: float


@dataclass(frozen=True)
class _Option:
    """One group for one row, and the literal that picks it."""

    row: int
    picked: Term
    variables: PlanVariables


def solve_together(
    chip: CooperativeChip, sizes: Mapping[Weight, Sequence[int]], work_limit: float, *, with_capacity: bool
) -> Together:
    """The least total when each weight takes one of its member counts in `sizes`."""
    builder = _Builder(chip)
    solver = new_solver(work_limit)
    try:
        options = {weight: builder.add(weight, counts) for weight, counts in sizes.items()}
        solved = solve(solver, builder.finished(with_capacity))
    except TooLargeError:
        solved = None
    if not solved:
        return Together(None, solved is False, 0.0)
    layouts = []
    for weight, of_weight in options.items():
        picked = sorted(
            (option for option in of_weight if solver.value(option.picked)), key=lambda one: one.row
        )
        plans = _aligned(weight, [option.variables.plan(solver) for option in picked])
        layouts.append(weight.add(weight.settled(plans)))
    return Together(layouts, solver.response_proto.status == cp_model.OPTIMAL, solver.best_objective_bound)


class _Builder:
    def __init__(self, chip: CooperativeChip) -> None:
        self._chip, self._graph, self._lowering = chip, Graph(), Lowering()
        self._model = self._lowering.model
        self._held: list[list[Term]] = [[] for _ in range(chip.banks)]
        self._objective: list[Term] = []

    def finished(self, with_capacity: bool) -> cp_model.CpModel:
        for parts in self._held if with_capacity else ():
            self._model.add(sum(parts) <= self._chip.bank_bytes)
        self._model.minimize(sum(self._objective))
        return self._model

    def add(self, weight: Weight, sizes: Sequence[int]) -> list[_Option]:
        model = self._model
        picks = {members: model.new_bool_var("") for members in sizes}
        model.add_exactly_one(picks.values())
        panels = {members: self._panels(weight, members, pick) for members, pick in picks.items()}
        options = []
        for index, (row, request) in enumerate(zip(weight.rows, weight.requests, strict=True)):
            batch, times = row.query.problem.matmul.batch, []
            for members, pick in picks.items():
                of_size = []
                for group in weight.groups(request, members):
                    option = self._option(index, group, panels[members])
                    times.append((option.picked, _launch_ps(option.variables)))
                    of_size.append(option)
                model.add(sum(option.picked for option in of_size) == pick)
                options += of_size
            launch = self._lowering.term(
                self._graph.variable("launch", 0, max(_high(time) for _, time in times))
            )
            for picked, time in times:
                model.add(launch >= self._lowering.term(time)).only_enforce_if(picked)
            model.add(
                launch >= sum(weight.row_bounds_ps[size][index] // batch * picks[size] for size in sizes)
            )
            self._objective.append(float(row.weight * batch) * launch)
        return options

    def _panels(self, weight: Weight, members: int, pick: Term) -> dict[tuple[int, int], Term]:
        """How many panels of each width every bank holds; none unless this member count is picked."""
        panels = {}
        for columns, count in Counter(
            weight.work.member_columns(weight.requests[0].modes()[0], members)
        ).items():
            in_banks = [self._model.new_int_var(0, count, "") for _ in self._held]
            self._model.add(sum(in_banks) == count * pick)
            for bank, in_bank in enumerate(in_banks):
                panels[columns, bank] = in_bank
                self._held[bank].append(columns * weight.column_bytes * in_bank)
        return panels

    def _option(self, row: int, group: Group, panels: Mapping[tuple[int, int], Term]) -> _Option:
        request, picked = group.request, self._model.new_bool_var("")
        variables = PlanVariables(group, _endpoints(request), self._graph, self._lowering, picked)
        variables.require(variables.outline.depth == group.time.depth)
        pinned: Counter[tuple[int, int]] = Counter()
        if B in request.pins:
            banks = (endpoint.bank for endpoint in per_member(request.pins[B], group.members))
            pinned.update(zip(request.work.member_columns(group.mode, group.members), banks, strict=True))
        free = {kind.columns: kind for kind in group.free_kinds if kind.operand == B}
        for (columns, bank), stored in panels.items():
            readers = variables.in_bank(free[columns], bank) if free else pinned[columns, bank]
            self._model.add(stored == readers).only_enforce_if(picked)
        return _Option(row, picked, variables)


def _endpoints(request: Request) -> list[Endpoint]:
    """Banks are not interchangeable here, so ports are fixed only where one a bank always suffices."""
    if useful_ports(request) == 1 and not request.pinned_endpoints:
        return door_choices(request)[0].endpoints
    return geometry.endpoints(request.chip)


def _launch_ps(variables: PlanVariables) -> Term:
    time = variables.group.time
    walls = (time.rates.wall_ps(wall, maximum(*variables.loads[wall].values())) for wall in WALLS)
    return time.total_ps(maximum(*walls), variables.outline.a_endpoints.bank_count)


def _high(value: Term) -> int:
    return value if isinstance(value, int) else value.high


def _aligned(weight: Weight, plans: Sequence[Plan]) -> list[Plan]:
    """Reorder members of equal share so that each has its panel in the same bank in every row."""
    pinned = [plan for plan, request in zip(plans, weight.requests, strict=True) if B in request.pins]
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

"""The CP-SAT model of a cooperative plan: variables, constraints, objective. Imports OR-Tools.

    minimise    the time of one launch, in which the busiest port, NoC row or bank sets the pace of the reads
    over        mode, members, depth, placement, the rectangle of cores, and each member's DRAM ports

The hard constraints are `rules` in costmodel/cooperative/rules.py. The main ones, under the names that an
illegal row gives:

    [Nt divisibility]                      in cooperative mode, members divides the tile columns of N
    [Kt divisibility]                      depth divides the tiles of K
    [filled rectangle]                     in cooperative mode, the members fill a rectangle of cores
    [rectangle width], [rectangle height]  that rectangle lies within adjacent live columns and rows
    [row collisions]                       ports that share a NoC row <= max_row_collisions, 0 by default
    [L1 arena]                             the buffers of `depth` tiles fit the driver's arena

The model is right on any domains. `whole_domains` holds every plan; the search passes what its bounds leave.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ortools.sat.python import cp_model

from tilesat.costmodel.algebra import Value, maximum, minimum, where
from tilesat.costmodel.cooperative import geometry
from tilesat.costmodel.cooperative.geometry import Endpoint
from tilesat.costmodel.cooperative.outline import Footprint, Outline, Usage, row_collisions
from tilesat.costmodel.cooperative.plan import Mode, Placement, Plan, per_member
from tilesat.costmodel.cooperative.rules import rules
from tilesat.costmodel.cooperative.time import GroupTime, Rates
from tilesat.costmodel.cooperative.traffic import RESOURCES, Stream, loads_by_resource
from tilesat.costmodel.cooperative.work import work_of
from tilesat.costmodel.query import Query
from tilesat.costmodel.tensix import divisors
from tilesat.solver.cooperative.group import SCALAR_FIELDS, A, B, Group, modes_of, requirements_met
from tilesat.solver.engine.graph import Expression, Graph
from tilesat.solver.engine.lowering import Lowering, Term

IN_USE = "in_use"


class Readers(NamedTuple):
    """The members that read one operand through one endpoint. Those of equal share are interchangeable."""

    # How many have the most columns, and how many have one fewer.
    longer: Term
    shorter: Term
    # The columns of all of them.
    columns: Term


def whole_domains(query: Query) -> dict[str, Sequence[Any]]:
    """The values of each scalar field, and the endpoints that may be read.

    Narrower domains may have two more keys. `A` lists the only endpoints that may serve A. `IN_USE` lists the
    operands for which the rules and the time may take all their endpoints to be in use.
    """
    chip = query.problem.chip
    return {
        "mode": modes_of(query),
        "members": range(1, chip.max_members + 1),
        "depth": divisors(work_of(query.problem.matmul).inner),
        "placement": list(Placement),
        "leader": range(chip.max_members),
        "endpoints": geometry.endpoints(chip),
    }


def domains_of(groups: Sequence[Group]) -> dict[str, Sequence[Any]]:
    """Narrower domains that still hold a best plan of each of these groups."""
    narrowed = ("mode", "members", "depth", "leader")
    return whole_domains(groups[0].query) | {
        name: sorted({getattr(group, name) for group in groups}) for name in narrowed
    }


class Model:
    """Rules and time are the cost model's own formulas, which `Lowering` turns into constraints."""

    def __init__(
        self, query: Query, domains: Mapping[str, Sequence[Any]], model: cp_model.CpModel | None = None
    ) -> None:
        """With `model`, the plan is added to it, beside others."""
        self.query, self._domains, self._rates = query, domains, Rates(query.problem)
        self._graph, self._lowering = Graph(), Lowering(model)
        self.model, self.term = self._lowering.model, self._lowering.term
        chip, work, pins = self._rates.chip, self._rates.work, query.pins

        # Variables.
        self.fields = {name: self._field(name, domains[name]) for name in SCALAR_FIELDS}
        mode, members, depth, placement, leader = self.fields.values()
        has_rectangle = Mode.COOPERATIVE in domains["mode"] and "cores" not in pins
        sides = range(1, max(domains["members"]) + 1) if has_rectangle else [1]
        self.fields |= {name: self._field(name, sides) for name in ("width", "height")}
        self._share, self._longer = work.most_columns(mode, members), work.longer_members(mode, members)
        self.readers = {name: self._pinned(name) if name in pins else self._free(name) for name in (A, B)}
        placed = Footprint.placed(chip, members, self.fields["width"], self.fields["height"])
        cores = Footprint.of(chip, pins["cores"]) if "cores" in pins else placed
        self.outline = Outline(mode, members, depth, placement, self._usage(A), self._usage(B), cores, leader)

        # Constraints: Nt divisibility, the rectangle's bounds, row collisions and the rest; requirements.
        for rule in rules(query.problem, self.outline):
            self.require(rule.holds)
        for is_met in requirements_met(query, self.fields).values():
            self.require(is_met)

        # The objective: the time of one launch.
        group_time = GroupTime(self._rates, mode, members, depth)
        self.launch_ps = group_time.total_ps(self._busiest_ps(), self.outline.a_endpoints.bank_count)

    def require(self, condition: Value, only_if: Term = None) -> None:
        if not (isinstance(condition, int) and condition):
            self._lowering.require(condition, only_if)

    def _field(self, name: str, values: Sequence[int]) -> Value:
        field = self._graph.field(name, [self.query.pins[name]] if name in self.query.pins else values)
        # Lowered now, so that a solution holds it even if no constraint mentions it.
        self.term(field)
        return field

    def _totals(self, operand: str) -> tuple[Value, Value, Value]:
        """The operand's longer and shorter readers, and their columns. A leader reads A for everyone."""
        mode, members = self.fields["mode"], self.fields["members"]
        is_multicast = operand == A and mode == Mode.COOPERATIVE
        columns = self._rates.work.columns * where(mode == Mode.INDEPENDENT, members, 1)
        return (
            where(is_multicast, 1, self._longer),
            where(is_multicast, 0, members - self._longer),
            where(is_multicast, self._share, columns),
        )

    def _free(self, operand: str) -> dict[Endpoint, Readers]:
        """Every reader takes one endpoint."""
        totals, share, readers = self._totals(operand), self.term(self._share), {}
        for endpoint in self._domains.get(operand, self._domains["endpoints"]):
            name = f"{operand}.{endpoint}"
            longer, shorter = (
                self._count(f"{name}.longer", totals[0]),
                self._count(f"{name}.shorter", totals[1]),
            )
            if isinstance(share, int):
                columns = longer * share + shorter * (share - 1)
            else:
                columns = self._count(f"{name}.columns", totals[2])
                self.model.add_multiplication_equality(columns + shorter, longer + shorter, share)
            readers[endpoint] = Readers(longer, shorter, columns)
        for parts, total in zip(zip(*readers.values(), strict=True), totals, strict=True):
            self.model.add(sum(parts) == self.term(total))
        return readers

    def _count(self, name: str, total: Value) -> Term:
        return self.model.new_int_var(0, highest(total), name) if highest(total) else 0

    def _pinned(self, operand: str) -> dict[Endpoint, Readers]:
        listed, mode = self.query.pins[operand], self.fields["mode"]
        if len(listed) == 1:
            return {listed[0]: Readers(*map(self.term, self._totals(operand)))}
        readers = {}
        for endpoint in dict.fromkeys(listed):
            longer = shorter = 0
            for member in (member for member, given in enumerate(listed) if given == endpoint):
                reads = operand == B or (mode != Mode.COOPERATIVE) | (self.fields["leader"] == member)
                longer += reads & (member < self._longer)
                shorter += reads & (member >= self._longer)
            columns = (longer + shorter) * self._share - shorter
            readers[endpoint] = Readers(*map(self.term, (longer, shorter, columns)))
        return readers

    def _usage(self, operand: str) -> Usage:
        """An endpoint is in use exactly if it has a reader."""
        if operand in self.query.pins:
            return Usage.of(self.query.pins[operand])
        members = self.fields["members"]
        if operand in self._domains.get(IN_USE, ()):
            return Usage(members, dict.fromkeys(self.readers[operand], 1))
        used = {endpoint: self._graph.variable("used", 0, 1) for endpoint in self.readers[operand]}
        for endpoint, (longer, shorter, _) in self.readers[operand].items():
            self.model.add(longer + shorter >= self.term(used[endpoint]))
            self.model.add(longer + shorter <= highest(members) * self.term(used[endpoint]))
        return Usage(members, used)

    def _busiest_ps(self) -> Value:
        """The time of the busiest port, NoC row or bank."""
        work, times_ps = self._rates.work, []
        tile_units = {
            A: work.a_tile_bytes // work.load_unit_bytes,
            B: work.b_tile_bytes // work.load_unit_bytes,
        }
        streams = [
            Stream(endpoint, readers.columns * tile_units[operand])
            for operand in (A, B)
            for endpoint, readers in self.readers[operand].items()
        ]
        everything = sum(highest(self._totals(operand)[2]) * tile_units[operand] for operand in (A, B))
        by_resource = loads_by_resource(self._rates.chip, streams)
        for resource in self._limiting(by_resource):
            loads = by_resource[resource]
            peak = self._graph.variable("peak", 0, everything)
            for load in loads.values():
                self.model.add(load <= self.term(peak))
            times_ps.append(self._rates.transfer_ps(resource, peak * work.load_unit_bytes))
        return maximum(*times_ps)

    def _limiting(self, by_resource: Mapping[str, Mapping[Any, Term]]) -> Sequence[str]:
        """If each port has a row and a bank to itself, all three carry one load and the slowest decides."""
        if len({len(loads) for loads in by_resource.values()}) > 1:
            return RESOURCES
        return [max(RESOURCES, key=self._rates.ps_per_byte.__getitem__)]

    def tie_break(self) -> list[Value]:
        """What is minimised among plans of equal time, the most important first."""
        plan = self.outline
        holds_a, holds_b = plan.a_endpoints.banks_used, plan.b_endpoints.banks_used
        # Where it is free, B stays out of A's one bank, as in the measured plans.
        shared_banks = sum(minimum(holds_a[bank], holds_b[bank]) for bank in holds_a if bank in holds_b)
        return [
            plan.members,
            row_collisions(self._rates.chip, plan.used),
            (plan.mode == Mode.COOPERATIVE) * 2 + (plan.mode == Mode.INDEPENDENT),
            plan.placement,
            -plan.depth,
            self.fields["height"],
            plan.leader,
            (plan.a_endpoints.bank_count == 1) & (shared_banks >= 1),
        ]

    def in_bank(self, operand: str, bank: int) -> Readers:
        readers = [each for endpoint, each in self.readers[operand].items() if endpoint.bank == bank]
        if len(readers) == 1:
            return readers[0]
        return Readers(*map(sum, zip(Readers(0, 0, 0), *readers, strict=True)))

    def plan(self, solver: cp_model.CpSolver) -> Plan:
        chip, pins = self._rates.chip, self.query.pins
        plan: dict[str, Any] = {name: solver.value(self.term(field)) for name, field in self.fields.items()}
        rectangle = geometry.rectangle(chip, plan.pop("width"), plan.pop("height"))
        cores = rectangle if plan["mode"] == Mode.COOPERATIVE else geometry.first_cores(chip, plan["members"])
        for operand, readers in self.readers.items():
            listed = [end for end, each in readers.items() for _ in range(solver.value(each.longer))]
            listed += [end for end, each in readers.items() for _ in range(solver.value(each.shorter))]
            plan[operand] = per_member(pins.get(operand, listed), plan["members"])
        return Plan(**plan, cores=pins.get("cores", cores))


def highest(value: Value) -> int:
    return value.high if isinstance(value, Expression) else int(value)


def lowest(value: Value) -> int:
    return value.low if isinstance(value, Expression) else int(value)

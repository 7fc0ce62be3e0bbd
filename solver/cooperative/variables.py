"""One group's plan as CP-SAT variables, under the target's rules. Importing it imports OR-Tools."""

from collections.abc import Callable, Sequence

from ortools.sat.python import cp_model

from tilesat.costmodel.algebra import Value
from tilesat.costmodel.cooperative import geometry
from tilesat.costmodel.cooperative.geometry import Endpoint
from tilesat.costmodel.cooperative.outline import Outline, Usage
from tilesat.costmodel.cooperative.plan import Mode, Placement, Plan, per_member
from tilesat.costmodel.cooperative.rules import rules
from tilesat.costmodel.cooperative.traffic import Stream, loads_by_wall
from tilesat.costmodel.tensix import divisors
from tilesat.solver.cooperative.group import A, B, Group, Kind
from tilesat.solver.engine.graph import Graph
from tilesat.solver.engine.lowering import Lowering, Term


class PlanVariables:
    """Members of a kind are interchangeable, so the endpoints are a count for each kind and endpoint."""

    def __init__(
        self,
        group: Group,
        endpoints: Sequence[Endpoint],
        graph: Graph,
        lowering: Lowering,
        only_if: Term = None,
    ) -> None:
        self.group, self._graph, self._lowering, self._only_if = group, graph, lowering, only_if
        request, pins = group.request, group.request.pins
        # Keeps the fields' names apart from those of other plans in the same model.
        self._prefix = str(len(graph.field_names))
        # Each choice's rank, 0 for the preferred value, and how many values it has; in tie-break order.
        self.ranks: list[tuple[Value, int]] = []
        self.counts = {
            kind: {endpoint: graph.variable("count", 0, kind.count) for endpoint in endpoints}
            for kind in group.free_kinds
        }
        placement = self._choice("placement", [pins["placement"]] if "placement" in pins else list(Placement))
        depth = self._choice("depth", request.depths)
        free_rectangle = group.mode == Mode.COOPERATIVE and "cores" not in pins
        sides = divisors(group.members) if free_rectangle else (1,)
        self._height, self._width = self._choice("height", sides), self._choice("width", sides)
        leader = self._choice("leader", range(group.members) if group.leader is None else [group.leader])
        usages = self._usage(A, endpoints), self._usage(B, endpoints)
        footprint = group.footprint(self._width, self._height)
        self.outline = Outline(group.mode, group.members, depth, placement, *usages, footprint, leader)
        streams = [
            Stream(endpoint, count * kind.load)
            for kind, counts in self.counts.items()
            for endpoint, count in counts.items()
        ]
        self.loads = loads_by_wall(request.chip, [*streams, *group.pinned_streams])
        for kind, counts in self.counts.items():
            self.require(sum(counts.values()) == kind.count)
        for rule in rules(request.problem, self.outline):
            self.require(rule.holds)

    def require(self, condition: Value) -> None:
        if not (isinstance(condition, int) and condition):
            self._lowering.require(condition, self._only_if)

    def in_bank(self, kind: Kind, bank: int) -> Term:
        """How many members of a free kind read this bank."""
        return sum(self._lowering.term(count) for end, count in self.counts[kind].items() if end.bank == bank)

    def _choice(self, name: str, candidates: Sequence[int]) -> Value:
        field = self._graph.field(self._prefix + name, candidates)
        if len(candidates) > 1:
            self.ranks.append((self._lowering.index(self._prefix + name, len(candidates)), len(candidates)))
            # Lowered now, so that `plan` can read it even if no rule mentions it.
            self._lowering.term(field)
        return field

    def _usage(self, operand: str, endpoints: Sequence[Endpoint]) -> Usage:
        pins = self.group.request.pins
        if operand in pins:
            return Usage.of(pins[operand])
        kinds = [kind for kind in self.counts if kind.operand == operand]
        model, term = self._lowering.model, self._lowering.term
        used = {endpoint: self._graph.variable("used", 0, 1) for endpoint in endpoints}
        for endpoint, is_used in used.items():
            readers = sum(term(self.counts[kind][endpoint]) for kind in kinds)
            model.add(readers >= term(is_used))
            model.add(readers <= sum(kind.count for kind in kinds) * term(is_used))
        return Usage(self.group.members, used)

    def plan(self, solver: cp_model.CpSolver) -> Plan:
        group, outline = self.group, self.outline
        chip, pins = group.request.chip, group.request.pins

        def value(item: Value) -> int:
            return solver.value(self._lowering.term(item))

        if "cores" in pins:
            cores = pins["cores"]
        elif group.mode == Mode.COOPERATIVE:
            cores = geometry.rectangle(chip, value(self._width), value(self._height))
        else:
            cores = geometry.first_cores(chip, group.members)
        listed = self._listed(A, value), self._listed(B, value)
        choices = value(outline.depth), value(outline.placement)
        return Plan(group.mode, group.members, *choices, *listed, cores, value(outline.leader))

    def _listed(self, operand: str, value: Callable[[Value], int]) -> tuple[Endpoint, ...]:
        chosen = [
            endpoint
            for kind, counts in self.counts.items()
            if kind.operand == operand
            for endpoint, count in counts.items()
            for _ in range(value(count))
        ]
        return per_member(chosen or self.group.request.pins[operand], self.group.members)

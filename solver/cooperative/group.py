"""A mode and a member count under some pins: what is left to choose, and the reads to be placed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from tilesat.costmodel.algebra import Value
from tilesat.costmodel.cooperative import geometry
from tilesat.costmodel.cooperative.geometry import Endpoint
from tilesat.costmodel.cooperative.outline import Footprint, Outline, Usage
from tilesat.costmodel.cooperative.plan import CooperativeProblem, Mode, Placement, per_member
from tilesat.costmodel.cooperative.rules import legal_depths, rules
from tilesat.costmodel.cooperative.time import GroupTime, Rates
from tilesat.costmodel.cooperative.traffic import Stream, a_readers
from tilesat.costmodel.problem import Pins
from tilesat.costmodel.rule import broken
from tilesat.costmodel.tensix import divisors

A, B = "a_endpoints", "b_endpoints"


@dataclass(frozen=True)
class Kind:
    """Members that read the same amount of one operand, and so are interchangeable."""

    operand: str
    count: int
    columns: int
    # In bytes a step, of one member.
    load: int


class Request:
    """A problem and its pins, with what all of its groups share."""

    def __init__(self, problem: CooperativeProblem, pins: Pins) -> None:
        self.problem, self.pins = problem, pins
        self.chip, self.rates = problem.chip, Rates(problem)
        self.work = self.rates.work
        # Deepest first: no term grows with depth, so the first gives every group's bound.
        self.depths = [
            depth
            for depth in reversed(legal_depths(self.chip, self.work))
            if depth == pins.get("depth", depth)
        ]
        named = (*pins.get(A, ()), *pins.get(B, ()))
        self.pinned_endpoints = frozenset(endpoint for endpoint in named if endpoint.bank < self.chip.banks)
        self.may_shard = pins.get("placement", Placement.SHARDED) == Placement.SHARDED

    def modes(self) -> list[int]:
        """Independent members gain nothing, so only a pin asks for them."""
        return [self.pins["mode"]] if "mode" in self.pins else [Mode.SPLIT.value, Mode.COOPERATIVE.value]

    def member_counts(self, mode: int) -> list[int]:
        """In rising order. Most counts that the rules refuse are left out; `is_legal` finds the rest."""
        most = self.chip.max_members
        if mode != Mode.INDEPENDENT:
            most = min(most, self.work.columns)
        counts = list(range(1, most + 1)) if self.depths else []
        if mode == Mode.COOPERATIVE:
            counts = counts[1 : self.chip.max_multicast_destinations + 1]
            counts = [count for count in counts if self.work.columns % count == 0]
        stated = {len(self.pins[name]) for name in (A, B) if len(self.pins.get(name, ())) > 1}
        stated |= {len(self.pins["cores"])} if "cores" in self.pins else set()
        stated |= {self.pins["members"]} if "members" in self.pins else set()
        return [count for count in counts if stated <= {count}]

    def groups(self, mode: int, members: int) -> Iterator["Group"]:
        """Who leads matters only where pins give the members different A endpoints: a group for each."""
        listed = self.pins.get(A, ())
        if mode == Mode.COOPERATIVE and len(listed) > 1 and "leader" not in self.pins:
            for endpoint in dict.fromkeys(listed):
                yield Group(self, mode, members, listed.index(endpoint))
        else:
            yield Group(self, mode, members, self.pins.get("leader"))


class Group:
    def __init__(self, request: Request, mode: int, members: int, leader: int | None) -> None:
        self.request, self.mode, self.members, self.leader = request, mode, members, leader
        self.time = GroupTime(request.rates, mode, members, request.depths[0])

    @cached_property
    def kinds(self) -> list[Kind]:
        """A's and then B's, the longer share first."""
        work, members = self.request.work, self.members
        most = work.most_columns(self.mode, members)
        longer = members if self.mode == Mode.INDEPENDENT else work.columns - (most - 1) * members
        shares = [
            (count, columns) for count, columns in ((longer, most), (members - longer, most - 1)) if count
        ]
        a_shares = [(1, most)] if self.mode == Mode.COOPERATIVE else shares
        return [
            *(Kind(A, count, columns, columns * work.a_tile_bytes) for count, columns in a_shares),
            *(Kind(B, count, columns, columns * work.b_tile_bytes) for count, columns in shares),
        ]

    @cached_property
    def free_kinds(self) -> list[Kind]:
        return [kind for kind in self.kinds if kind.operand not in self.request.pins]

    @cached_property
    def pinned_streams(self) -> list[Stream]:
        pins, work = self.request.pins, self.request.work
        readers = {A: a_readers(self.mode, self.members, self.leader or 0), B: range(self.members)}
        streams = []
        for operand, tile_bytes in ((A, work.a_tile_bytes), (B, work.b_tile_bytes)):
            if operand in pins:
                listed = per_member(pins[operand], self.members)
                columns = work.member_columns(self.mode, self.members)
                streams += [
                    Stream(listed[member], columns[member] * tile_bytes) for member in readers[operand]
                ]
        return streams

    @cached_property
    def a_bank_counts(self) -> range:
        request = self.request
        if A in request.pins:
            pinned = Usage.of(request.pins[A]).bank_count
            return range(pinned, pinned + 1)
        spreads = request.may_shard and self.mode != Mode.COOPERATIVE
        return range(1, (min(self.members, request.chip.banks) if spreads else 1) + 1)

    def footprint(self, width: Value, height: Value) -> Footprint:
        chip, pins = self.request.chip, self.request.pins
        if "cores" in pins:
            return Footprint.of(chip, pins["cores"])
        return Footprint.placed(chip, self.members, width, height)

    @cached_property
    def is_legal(self) -> bool:
        """Whether any plan is: the one that asks least of each rule, reading all it can through one port."""
        chip, pins = self.request.chip, self.request.pins
        shared = (min(self.request.pinned_endpoints, default=Endpoint(0, 0)),)
        room = geometry.room_from(chip, geometry.roomiest_x(chip))
        width = max(width for width in divisors(self.members) if width <= room)
        outline = Outline(
            self.mode,
            self.members,
            self.request.depths[0],
            pins.get("placement", Placement.SHARDED),
            Usage.of(pins.get(A, shared)),
            Usage.of(pins.get(B, shared)),
            self.footprint(width, self.members // width),
            self.leader or 0,
        )
        return not broken(rules(self.request.problem, outline))

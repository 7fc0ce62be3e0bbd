"""The groups that a query allows: each a mode and a member count, with the reads that it has to place."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from tilesat.costmodel.algebra import Value, all_of
from tilesat.costmodel.cooperative import geometry
from tilesat.costmodel.cooperative.geometry import Endpoint
from tilesat.costmodel.cooperative.outline import Footprint, Outline, Usage
from tilesat.costmodel.cooperative.plan import Mode, Placement, per_member
from tilesat.costmodel.cooperative.rules import legal_depths, rules
from tilesat.costmodel.cooperative.time import GroupTime, Rates
from tilesat.costmodel.cooperative.traffic import Stream, a_readers
from tilesat.costmodel.query import Query
from tilesat.costmodel.requirement import CORES_USED
from tilesat.costmodel.rule import broken
from tilesat.costmodel.tensix import divisors

A, B = "a_endpoints", "b_endpoints"
SCALAR_FIELDS = ("mode", "members", "depth", "placement", "leader")


def modes_of(query: Query) -> list[int]:
    """Independent mode is never faster, so it is searched only if a pin or a requirement names it."""
    if "mode" in query.pins:
        return [query.pins["mode"]]
    is_named = any("independent" in each.text.lower() for each in query.requirements)
    return [mode.value for mode in Mode if mode != Mode.INDEPENDENT or is_named]


def requirements_met(query: Query, fields: Mapping[str, Value]) -> dict[str, Value]:
    return query.requirements_met_by({**fields, CORES_USED.name: fields["members"]})


def pinned_endpoints(query: Query) -> set[Endpoint]:
    named = (*query.pins.get(A, ()), *query.pins.get(B, ()))
    return {endpoint for endpoint in named if endpoint.bank < query.problem.chip.banks}


# Not frozen, which would be slow: every search makes some seventy.
@dataclass(eq=False)
class Group:
    query: Query
    rates: Rates
    mode: int
    members: int
    # The deepest that is allowed: no term grows with depth.
    depth: int
    placement: int
    leader: int

    @cached_property
    def time(self) -> GroupTime:
        return GroupTime(self.rates, self.mode, self.members, self.depth)

    @cached_property
    def pinned_streams(self) -> list[Stream]:
        pins, work = self.query.pins, self.rates.work
        columns = work.member_columns(self.mode, self.members)
        readers = {A: a_readers(self.mode, self.members, self.leader), B: range(self.members)}
        return [
            Stream(per_member(pins[operand], self.members)[member], columns[member] * tile_bytes)
            for operand, tile_bytes in ((A, work.a_tile_bytes), (B, work.b_tile_bytes))
            if operand in pins
            for member in readers[operand]
        ]

    @cached_property
    def is_legal(self) -> bool:
        """Whether the group has a legal plan.

        It tests the least demanding one, which reads everything through one port.
        """
        chip, pins = self.rates.chip, self.query.pins
        shared = (min(pinned_endpoints(self.query), default=Endpoint(0, 0)),)
        usages = Usage.of(pins.get(A, shared)), Usage.of(pins.get(B, shared))
        room = geometry.room_from(chip, geometry.roomiest_x(chip))
        width = max(width for width in divisors(self.members) if width <= room)
        placed = Footprint.placed(chip, self.members, width, self.members // width)
        cores = Footprint.of(chip, pins["cores"]) if "cores" in pins else placed
        outline = Outline(self.mode, self.members, self.depth, self.placement, *usages, cores, self.leader)
        return not broken(rules(self.query.problem, outline))


def groups_of(query: Query) -> Iterator[Group]:
    """Every plan that meets the query is no faster than some plan of these groups.

    A group may still be illegal.
    """
    pins, rates = query.pins, Rates(query.problem)
    depths = [depth for depth in legal_depths(rates.chip, rates.work) if depth == pins.get("depth", depth)]
    # `sharded` allows all that the others do, so only a requirement can make them matter.
    placements = [pins.get("placement", Placement.SHARDED)]
    if "placement" in query.required_fields:
        placements = list(Placement)
    for (mode, members), placement in product(_sizes(query, rates) if depths else (), placements):
        leaders = [pins["leader"]] if "leader" in pins else range(members)
        # Who leads changes the time only where pins give the members different A endpoints.
        leader_matters = len(pins.get(A, ())) > 1 and mode == Mode.COOPERATIVE
        for alike in [[leader] for leader in leaders] if leader_matters else [leaders]:
            depth, leader = depths[-1], alike[0]
            if query.requirements:
                depth_grid, leader_grid = np.meshgrid(depths[::-1], alike, indexing="ij")
                fields = zip(SCALAR_FIELDS, (mode, members, depth_grid, placement, leader_grid), strict=True)
                is_met = all_of(requirements_met(query, dict(fields)).values()) & (depth_grid > 0)
                if not is_met.any():
                    continue
                depth, leader = (int(grid.flat[is_met.argmax()]) for grid in (depth_grid, leader_grid))
            yield Group(query, rates, mode, members, depth, placement, leader)


def _sizes(query: Query, rates: Rates) -> Iterator[tuple[int, int]]:
    pins, columns = query.pins, rates.work.columns
    stated = {len(pins[name]) for name in (A, B, "cores") if len(pins.get(name, ())) > 1}
    stated |= {pins["members"]} if "members" in pins else set()
    for mode in modes_of(query):
        sizes: Iterable[int] = range(1, rates.chip.max_members + 1)
        if mode == Mode.SPLIT:
            sizes = range(1, min(rates.chip.max_members, columns) + 1)
        elif mode == Mode.COOPERATIVE:
            most = min(rates.chip.max_members, rates.chip.max_multicast_destinations + 1)
            sizes = (size for size in divisors(columns) if 1 < size <= most)
        for members in sizes:
            if (not stated or stated == {members}) and (mode, members) not in query.excluded:
                yield mode, members

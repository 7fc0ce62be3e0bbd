"""A plan as the rules see it.

Its lists are reduced to numbers, so that CP-SAT variables can take their place.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from tilesat.costmodel.algebra import Value, maximum, minimum
from tilesat.costmodel.cooperative import geometry
from tilesat.costmodel.cooperative.geometry import Core, Endpoint
from tilesat.costmodel.cooperative.plan import Plan
from tilesat.hwprofiles.cooperative import CooperativeChip


@dataclass(frozen=True)
class Usage:
    """One operand's list of endpoints."""

    listed: Value
    # 1 for an endpoint that some member is given; 0 or absent for the others.
    used: Mapping[Endpoint, Value]

    @classmethod
    def of(cls, listed: Sequence[Endpoint]) -> "Usage":
        return cls(len(listed), dict.fromkeys(listed, 1))

    @cached_property
    def banks_used(self) -> dict[int, Value]:
        by_bank: dict[int, list[Value]] = {}
        for endpoint, used in self.used.items():
            by_bank.setdefault(endpoint.bank, []).append(used)
        return {bank: maximum(*ports) for bank, ports in by_bank.items()}

    @cached_property
    def bank_count(self) -> Value:
        return sum(self.banks_used.values())


@dataclass(frozen=True)
class Footprint:
    """The list of cores."""

    listed: Value
    distinct_live: Value
    # The bounding box, and the adjacent live columns from its left edge.
    width: Value
    height: Value
    room: Value

    @classmethod
    def of(cls, chip: CooperativeChip, cores: Sequence[Core]) -> "Footprint":
        xs, ys = geometry.live_xs(chip), geometry.live_ys(chip)
        live = {core for core in cores if core.x in xs and core.y in ys}
        room = geometry.room_from(chip, min(core.x for core in cores))
        return cls(len(cores), len(live), *geometry.bounding_size(cores), room)

    @classmethod
    def placed(cls, chip: CooperativeChip, members: Value, width: Value, height: Value) -> "Footprint":
        """The footprint of cores that tilesat places itself, in the widest run of live columns."""
        room = geometry.room_from(chip, geometry.roomiest_x(chip))
        return cls(members, geometry.core_count(chip), width, height, room)


@dataclass(frozen=True)
class Outline:
    mode: Value
    members: Value
    depth: Value
    placement: Value
    a_endpoints: Usage
    b_endpoints: Usage
    cores: Footprint
    leader: Value

    @classmethod
    def of(cls, chip: CooperativeChip, plan: Plan) -> "Outline":
        usages = Usage.of(plan.a_endpoints), Usage.of(plan.b_endpoints)
        footprint = Footprint.of(chip, plan.cores)
        return cls(plan.mode, plan.members, plan.depth, plan.placement, *usages, footprint, plan.leader)

    @cached_property
    def used(self) -> dict[Endpoint, Value]:
        """The endpoints of either operand.

        As in the driver, a receiver's A endpoint counts although it is never read.
        """
        either = dict(self.a_endpoints.used)
        for endpoint, used in self.b_endpoints.used.items():
            either[endpoint] = maximum(either[endpoint], used) if endpoint in either else used
        return either


def row_collisions(chip: CooperativeChip, used: Mapping[Endpoint, Value]) -> Value:
    """Pairs of endpoints in use that share a NoC row."""
    by_row: dict[int, list[Value]] = {}
    for endpoint, is_used in used.items():
        if endpoint.bank < chip.banks:
            by_row.setdefault(geometry.endpoint_row(chip, endpoint), []).append(is_used)
    return sum(minimum(*pair) for pair in by_row.values() if len(pair) == 2)

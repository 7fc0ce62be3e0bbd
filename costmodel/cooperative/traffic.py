"""The reads that pass through each port, NoC row and bank.

Every output column costs the same steps, so a load is counted in bytes a step: columns times tile bytes.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tilesat.costmodel.algebra import Value
from tilesat.costmodel.cooperative.geometry import Endpoint, endpoint_row
from tilesat.costmodel.cooperative.plan import Mode, Plan, per_member
from tilesat.costmodel.cooperative.work import Work
from tilesat.hwprofiles.cooperative import CooperativeChip

RESOURCES = ("port", "row", "bank")


@dataclass(frozen=True)
class Stream:
    """Reads of one member, or of several alike, through one endpoint."""

    endpoint: Endpoint
    load: Value


def loads_by_resource(chip: CooperativeChip, streams: list[Stream]) -> Mapping[str, Mapping[Any, Value]]:
    """For each of RESOURCES, the load on each endpoint, row or bank that has any."""
    loads: dict[str, dict[Any, Value]] = {resource: {} for resource in RESOURCES}
    for stream in streams:
        places = stream.endpoint, endpoint_row(chip, stream.endpoint), stream.endpoint.bank
        for at_resource, place in zip(loads.values(), places, strict=True):
            at_resource[place] = at_resource[place] + stream.load if place in at_resource else stream.load
    return loads


def a_readers(mode: int, members: int, leader: int) -> range:
    """The members that read A from DRAM."""
    return range(leader, leader + 1) if mode == Mode.COOPERATIVE else range(members)


def streams_of(work: Work, plan: Plan) -> list[Stream]:
    columns = work.member_columns(plan.mode, plan.members)
    a_endpoints = per_member(plan.a_endpoints, plan.members)
    b_endpoints = per_member(plan.b_endpoints, plan.members)
    loads = dict.fromkeys((*a_endpoints, *b_endpoints), 0)
    for member in a_readers(plan.mode, plan.members, plan.leader):
        loads[a_endpoints[member]] += columns[member] * work.a_tile_bytes
    for endpoint, share in zip(b_endpoints, columns, strict=True):
        loads[endpoint] += share * work.b_tile_bytes
    return [Stream(endpoint, load) for endpoint, load in loads.items() if load]

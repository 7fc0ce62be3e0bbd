"""Lower bounds on one launch for each region of the plans, which decide the regions that CP-SAT is given."""

import heapq
import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from tilesat.costmodel.algebra import Value, ceil_div, maximum
from tilesat.costmodel.cooperative.geometry import endpoint_row
from tilesat.costmodel.cooperative.outline import Usage
from tilesat.costmodel.cooperative.plan import Mode, Placement
from tilesat.costmodel.cooperative.time import GroupTime
from tilesat.costmodel.cooperative.traffic import RESOURCES
from tilesat.solver.cooperative.group import A, Group
from tilesat.solver.cooperative.packing import Packing
from tilesat.solver.cooperative.ports import PortSet, port_sets

# Keeps a bound that is worked out in floats below the price in integers.
FLOAT_MARGIN = 1 - 1e-12

# Plans are ordered by their time, members and collisions, and then `split` comes first.
Rank: TypeAlias = tuple[float, int, int, bool]


@dataclass(slots=True)
class Region:
    """The plans of one group on one set of ports, with A in so many banks."""

    group: Group
    ports: PortSet
    a_banks: int
    # Infinite if there are no such plans.
    bound_ps: float
    # The last proven bound, if a work limit has made the search raise `bound_ps` without proof.
    proven_ps: float = math.inf

    @property
    def rank(self) -> Rank:
        """A lower bound on the rank of the region's plans."""
        return self.bound_ps, self.group.members, self.ports.least_collisions, self.group.mode != Mode.SPLIT

    def busiest_ps(self, launch_ps: int) -> int:
        """What a launch of this length leaves for the busiest port, row or bank."""
        time = self.group.time
        return launch_ps - time.stall_ps - time.serial_ps - time.rates.copies_ps(self.a_banks)


class Bounds:
    def __init__(self, groups: Sequence[Group]) -> None:
        self._packings: dict[tuple[Group, int], Packing] = {}
        streams = []
        for placement in Placement:
            alike = [group for group in groups if group.placement == placement]
            streams += [_regions(alike, ports) for ports in (port_sets(alike[0]) if alike else ())]
        # There can be thousands of regions, so they are made on demand, in rising order of their bounds.
        self.regions: list[Region] = []
        self._waiting = heapq.merge(*streams, key=lambda region: region.bound_ps)

    def shortlist(self, margin: float, limit_ps: float) -> tuple[list[Region], int]:
        """The regions under a ceiling, and that ceiling.

        It lies the fraction `margin` above the least bound, but never above `limit_ps`.
        """
        ceiling_ps = limit_ps

        def admit(regions: Iterable[Region]) -> None:
            nonlocal ceiling_ps
            for region in regions:
                if region.bound_ps > ceiling_ps:
                    break
                self._tighten(region, ceiling_ps)
                if region.bound_ps < ceiling_ps:
                    ceiling_ps = min(ceiling_ps, region.bound_ps + int(region.bound_ps * margin))

        self.regions.sort(key=lambda region: region.bound_ps)
        admit(self.regions)
        admit(self.further_regions())
        if ceiling_ps == math.inf:
            return [], 0
        under = [region for region in self.regions if region.bound_ps <= ceiling_ps]
        return sorted(under, key=lambda region: region.rank), int(ceiling_ps)

    def further_regions(self) -> Iterator[Region]:
        for region in self._waiting:
            self.regions.append(region)
            yield region

    def packing(self, region: Region) -> Packing:
        key = region.group, id(region.ports)
        if key not in self._packings:
            self._packings[key] = Packing(region.group, region.ports)
        return self._packings[key]

    def _tighten(self, region: Region, ceiling_ps: float) -> None:
        """Raise the bound to the least time at which the reads may fit, or to just past the ceiling."""
        if region.bound_ps == math.inf or not region.group.is_legal:
            region.bound_ps = math.inf
            return
        packing, time = self.packing(region), region.group.time
        one_port_ps = max(time.rates.transfer_ps(resource, packing.total_load) for resource in RESOURCES)
        slowest_ps = time.total_ps(one_port_ps, region.a_banks)
        low_ps = max(int(region.bound_ps), time.total_ps(0, region.a_banks))
        high_ps = int(min(ceiling_ps, slowest_ps))

        def may_fit(launch_ps: int) -> bool:
            return packing.may_fit(region.a_banks, region.busiest_ps(launch_ps))

        if low_ps > high_ps or not may_fit(high_ps):
            region.bound_ps = high_ps + 1 if high_ps < slowest_ps else math.inf
        elif may_fit(low_ps):
            region.bound_ps = low_ps
        else:
            region.bound_ps = low_ps + bisect_left(range(low_ps, high_ps), True, key=may_fit)


def _regions(groups: Sequence[Group], ports: PortSet) -> Iterator[Region]:
    """The regions in rising order of a quick bound.

    The arrays have a row for each group, and a column for each count of A's banks.
    """
    rates, pins = groups[0].rates, groups[0].query.pins
    work, may_shard = rates.work, groups[0].placement == Placement.SHARDED
    fields = np.array([(each.mode, each.members, each.depth) for each in groups], float)
    mode, members, depth = fields.T[..., None]
    share, longer = work.most_columns(mode, members), work.longer_members(mode, members)
    is_multicast = mode == Mode.COOPERATIVE
    a_banks = np.arange(1, len(ports.banks) + 1)
    b_banks = len(ports.banks) if may_shard else 1

    # The ports, and the bytes a step that pass in a second, of the best 1, 2, ... banks.
    second_ps = 10**12
    speed = {name: (rates.capacity(name, second_ps * work.steps) + 1) / work.steps for name in RESOURCES}
    port_speed = min(speed["port"], speed["row"])
    useful = np.sort([min(bank.useful_ports, len(bank.ports)) for bank in ports.banks])[::-1]
    rows = len({endpoint_row(rates.chip, endpoint) for endpoint in ports.endpoints})
    rows_speed = min((rows + ports.max_collisions) * port_speed, rows * speed["row"])
    speeds = np.minimum(np.minimum(speed["bank"], useful * port_speed).cumsum(), rows_speed)

    # Two relaxations: reads that can be cut anywhere, and whole reads of each operand without the other's.
    seconds, total_load = [], 0
    a_items = np.where(is_multicast, 1, members), np.where(is_multicast, 0, members - longer)
    for (items, shorter), tile_bytes, banks in (
        (a_items, work.a_tile_bytes, a_banks),
        ((members, members - longer), work.b_tile_bytes, b_banks),
    ):
        load = (items * share - shorter) * tile_bytes
        total_load += load
        seconds.append(load / speeds[banks - 1])
        for bins, bin_speed in ((banks, speed["bank"]), (useful.cumsum()[banks - 1], port_speed)):
            seconds.append(_fullest_bin(items, shorter, share, bins) * tile_bytes / bin_speed)
    seconds.append(total_load / speeds[np.minimum(a_banks + b_banks, len(speeds)) - 1])
    busiest_ps = maximum(*seconds) * second_ps
    bounds_ps = GroupTime(rates, mode, members, depth).total_ps(busiest_ps, a_banks * 1.0) * FLOAT_MARGIN

    is_possible = a_banks <= (a_items[0] if may_shard else np.ones_like(members))
    if A in pins:
        is_possible = (a_banks == Usage.of(pins[A]).bank_count) & (members > 0)
    places, bounds_ps = np.argwhere(is_possible), bounds_ps[is_possible].astype(np.int64)
    for at in np.argsort(bounds_ps, kind="stable"):
        row, column = places[at].tolist()
        yield Region(groups[row], ports, column + 1, int(bounds_ps[at]))


def _fullest_bin(items: Value, shorter: Value, share: Value, bins: Value) -> Value:
    """A lower bound on the columns in the fullest bin.

    An item has `share` columns, or one fewer if it is shorter.
    """
    most = ceil_div(items, bins)
    # Either some bin has `most + 1` items, or this many have `most`, and share the shorter ones among them.
    crowded = items - (most - 1) * bins
    return np.minimum(
        (most + 1) * (share - (shorter > 0)), most * share - np.minimum(most, shorter // crowded)
    )

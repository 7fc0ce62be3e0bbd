"""Lower bounds on one launch, which shrink the model's domains and add cuts. Imports OR-Tools."""

import heapq
import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from tilesat.costmodel.algebra import Value, ceil_div
from tilesat.costmodel.cooperative.geometry import endpoint_row
from tilesat.costmodel.cooperative.outline import Usage
from tilesat.costmodel.cooperative.plan import Mode, Placement
from tilesat.costmodel.cooperative.time import GroupTime
from tilesat.costmodel.cooperative.traffic import RESOURCES
from tilesat.solver.cooperative.group import A, B, Group
from tilesat.solver.cooperative.model import Model, domains_of
from tilesat.solver.cooperative.packing import Packing
from tilesat.solver.cooperative.ports import PortSet, port_sets
from tilesat.solver.engine.lowering import Term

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
        """No plan of the region comes before this."""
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
        # There are thousands, and a search needs the first few. The last one taken bounds those that wait.
        self.regions: list[Region] = []
        self._waiting = heapq.merge(*streams, key=lambda region: region.bound_ps)

    def shortlist(self, margin: float, limit_ps: float) -> tuple[list[Region], int]:
        """A ceiling, this share above the least bound but within the limit, and the regions under it."""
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

    def _packing(self, region: Region) -> Packing:
        key = region.group, id(region.ports)
        if key not in self._packings:
            self._packings[key] = Packing(region.group, region.ports)
        return self._packings[key]

    def _tighten(self, region: Region, ceiling_ps: float) -> None:
        """Raise the bound to the least time at which the reads may fit, or to just past the ceiling."""
        if region.bound_ps == math.inf or not region.group.is_legal:
            region.bound_ps = math.inf
            return
        packing, time = self._packing(region), region.group.time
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

    def model_of(self, regions: Sequence[Region], ceiling_ps: int) -> Model:
        """The model, cut down to the plans of these regions that are within the ceiling."""
        domains = domains_of([region.group for region in regions])
        domains["endpoints"] = sorted({endpoint for region in regions for endpoint in region.ports.endpoints})
        plan = Model(regions[0].group.query, domains)
        plan.require(plan.launch_ps <= ceiling_ps)
        is_inside = [plan.model.new_bool_var("") for _ in regions]
        plan.model.add_exactly_one(is_inside)
        for region, literal in zip(regions, is_inside, strict=True):
            for cut in self._cuts(plan, region, ceiling_ps):
                if cut is not True:
                    plan.model.add(cut).only_enforce_if([literal] if len(regions) > 1 else [])
        return plan

    def _cuts(self, plan: Model, region: Region, ceiling_ps: int) -> Iterator[Term]:
        """Linear constraints that a best plan of the region meets."""
        group, banks, outline, term = region.group, region.ports.banks, plan.outline, plan.term
        yield term(outline.mode) == group.mode
        yield term(outline.members) == group.members
        yield term(outline.a_endpoints.bank_count) == region.a_banks
        yield term(plan.launch_ps) >= region.bound_ps
        yield sum(term(used) for end, used in outline.used.items() if end not in region.ports.endpoints) == 0

        # Each bank's items that are still to be placed, in the order of a cut's values.
        items = [
            [
                0 if operand in group.query.pins else count
                for operand in (A, B)
                for count in plan.in_bank(operand, bank.number)[:2]
            ]
            for bank in banks
        ]
        holds_a = outline.a_endpoints.banks_used
        for cut in self._packing(region).cuts(region.a_banks, region.busiest_ps(ceiling_ps)):
            for bank, counts, (without_a, with_a) in zip(banks, items, cut.most_by_bank, strict=True):
                held = sum(value * count for value, count in zip(cut.values, counts, strict=True) if value)
                if with_a > without_a:
                    # Not `-=`, with which OR-Tools changes a sum in place.
                    held = held - (with_a - without_a) * term(holds_a[bank.number])
                yield held <= without_a
                # No bank can leave more room than all have to spare.
                if cut.slack < with_a:
                    yield held >= without_a - cut.slack

        # Banks that can trade loads take them in falling order of their readers, those of A first.
        by_size: dict[int, list[Term]] = {}
        for bank, counts in zip(banks, items, strict=True):
            if bank.is_private:
                readers = (group.members + 1) * sum(counts[:2]) + sum(counts[2:])
                by_size.setdefault(len(bank.ports), []).append(readers)
        yield from (earlier >= later for alike in by_size.values() for earlier, later in pairwise(alike))


def _regions(groups: Sequence[Group], ports: PortSet) -> Iterator[Region]:
    """By rising quick bounds, from arrays with a row a group and a column a count of A's banks."""
    rates, pins = groups[0].rates, groups[0].query.pins
    work, may_shard = rates.work, groups[0].placement == Placement.SHARDED
    mode, members, depth = np.array([(each.mode, each.members, each.depth) for each in groups], float).T[
        ..., None
    ]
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
    busiest_ps = np.max(np.broadcast_arrays(*seconds), axis=0) * second_ps
    bounds_ps = GroupTime(rates, mode, members, depth).total_ps(busiest_ps, a_banks * 1.0) * FLOAT_MARGIN

    is_possible = a_banks <= (a_items[0] if may_shard else np.ones_like(members))
    if A in pins:
        is_possible = (a_banks == Usage.of(pins[A]).bank_count) & (members > 0)
    places, bounds_ps = np.argwhere(is_possible), bounds_ps[is_possible].astype(np.int64)
    for at in np.argsort(bounds_ps, kind="stable"):
        row, column = places[at].tolist()
        yield Region(groups[row], ports, column + 1, int(bounds_ps[at]))


def _fullest_bin(items: Value, shorter: Value, share: Value, bins: Value) -> Value:
    """The columns in the fullest bin, at least. An item has `share` columns, a shorter one fewer."""
    most = ceil_div(items, bins)
    # Either some bin has `most + 1` items, or this many have `most`, and share the shorter ones among them.
    crowded = items - (most - 1) * bins
    return np.minimum(
        (most + 1) * (share - (shorter > 0)), most * share - np.minimum(most, shorter // crowded)
    )

"""A tight lower bound on the busiest wall, and the cuts that let CP-SAT prove it.

Placing reads is bin packing with at most four kinds of item. Give each kind any worth. If the banks,
each filled with the most valuable items that it can take, hold less than all are worth, nothing fits.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tilesat.costmodel.cooperative.geometry import endpoint_row
from tilesat.costmodel.cooperative.traffic import WALLS, loads_by_wall
from tilesat.solver.cooperative.doors import Bank, Doors
from tilesat.solver.cooperative.group import A, B, Group, Kind

Integers: TypeAlias = NDArray[np.int64]

# A valuation is a worth for each operand times a worth for each length of share; the true sizes come first.
OPERAND_WORTHS = ((1, 0), (0, 1), (1, 1), (2, 1), (3, 2), (3, 1), (1, 2), (4, 1))
LENGTH_WORTHS = ((1, 1), (1, 0), (2, 1), (3, 2))
# Every tile is a multiple of this.
TILE_GRAIN_BYTES = 64
CUTS = 5


@dataclass(frozen=True)
class Cut:
    """Under one valuation: the most each bank holds without and with A, and the room left over in all."""

    worths: dict[Kind, int]
    most_by_bank: dict[int, tuple[int, int]]
    slack: int


def _subsets(kinds: list[Kind], length_worths: Integers) -> tuple[Integers, Integers]:
    """Every subset of one operand's items, lightest first: its load, and its worth under each length pair."""
    counts, loads = ([*(getattr(kind, name) for kind in kinds), 0, 0][:2] for name in ("count", "load"))
    taken = np.indices((counts[0] + 1, counts[1] + 1)).reshape(2, -1)
    subset_loads = np.array(loads) @ taken
    order = np.argsort(subset_loads, kind="stable")
    return subset_loads[order], length_worths @ taken[:, order]


class Packing:
    def __init__(self, group: Group, doors: Doors) -> None:
        self._group, self._doors = group, doors
        request = group.request
        self._rates, work = request.rates, request.work
        most = group.kinds[-1].columns + 1 if len(group.kinds) == 4 else 1
        self._lengths = np.array([(most, most - 1), *LENGTH_WORTHS] if most > 1 else [(1, 0)])
        true_worths = work.a_tile_bytes // TILE_GRAIN_BYTES, work.b_tile_bytes // TILE_GRAIN_BYTES
        self._operands = np.array([true_worths, *OPERAND_WORTHS])
        self._free = {name: [kind for kind in group.free_kinds if kind.operand == name] for name in (A, B)}
        self._a_loads, self._a_worths = _subsets(self._free[A], self._lengths)
        self._b_loads, b_worths = _subsets(self._free[B], self._lengths)
        self._b_best = np.maximum.accumulate(b_worths, axis=1)
        self._needed = self._combined(self._a_worths[:, -1:], b_worths[:, -1:])
        self._pinned = loads_by_wall(request.chip, group.pinned_streams)
        self._rows = len({endpoint_row(request.chip, endpoint) for endpoint in doors.endpoints})
        self._most_cache: dict[int, Integers] = {}
        # The loads that a wall can see come from pinned items too.
        self._sums = [
            _subsets([kind for kind in group.kinds if kind.operand == name], self._lengths)[0]
            for name in (A, B)
        ]

    def capacities(self, wall_ps: int) -> dict[str, int]:
        """The greatest load that passes each wall in this time."""
        rates, capacities = self._rates, {}
        everything = int(self._sums[0][-1] + self._sums[1][-1])
        for wall in WALLS:
            load = min(everything, int(wall_ps / rates.exact_step_ps(wall)) + 1)
            while rates.wall_ps(wall, load) > wall_ps:
                load -= 1
            capacities[wall] = load
        return capacities

    def next_wall_ps(self, wall_ps: int) -> int | None:
        """The least longer time that a wall can take; None if all items together take no longer."""
        a_sums, b_sums = self._sums
        times = []
        for wall, capacity in self.capacities(wall_ps).items():
            heavier = np.searchsorted(b_sums, capacity - a_sums, side="right")
            exists = heavier < len(b_sums)
            if exists.any():
                times.append(self._rates.wall_ps(wall, int((a_sums[exists] + b_sums[heavier[exists]]).min())))
        return min(times, default=None)

    def least_wall_ps(self, a_banks: int, low_ps: int, high_ps: int | None) -> int | None:
        """The least time from `low_ps` to `high_ps` that no valuation rules out."""
        for wall in WALLS:
            low_ps = max(low_ps, self._rates.wall_ps(wall, max(self._pinned[wall].values(), default=0)))
        if high_ps is not None and (low_ps > high_ps or not self._may_fit(a_banks, high_ps)):
            return None
        stride_ps, probe_ps = low_ps // 256, low_ps
        while high_ps is None or low_ps < high_ps:
            if self._may_fit(a_banks, probe_ps):
                high_ps = probe_ps
            elif (longer_ps := self.next_wall_ps(probe_ps)) is None:
                return None
            else:
                low_ps, stride_ps = longer_ps, 2 * stride_ps + 1
            if high_ps is not None and (
                low_ps >= high_ps or (self.next_wall_ps(low_ps) or high_ps) >= high_ps
            ):
                return low_ps if low_ps >= high_ps or self._may_fit(a_banks, low_ps) else high_ps
            probe_ps = low_ps + (stride_ps if high_ps is None else min(stride_ps, (high_ps - low_ps) // 2))
        return low_ps

    def cuts(self, a_banks: int, wall_ps: int) -> list[Cut]:
        """For the true sizes, and for the valuations that leave the least room."""
        by_bank = self._most_by_bank(self.capacities(wall_ps))
        slack = _total(by_bank, a_banks) - self._needed
        tightness = np.where(self._needed > 0, slack / np.maximum(self._needed, 1), np.inf)
        tightness[0] = -1
        cuts = []
        for index in np.argsort(tightness, kind="stable")[:CUTS]:
            operand_worths, length_worths = (
                self._operands[index // len(self._lengths)],
                self._lengths[index % len(self._lengths)],
            )
            worths = {
                kind: int(operand_worth * length_worth)
                for name, operand_worth in zip((A, B), operand_worths, strict=True)
                for kind, length_worth in zip(self._free[name], length_worths, strict=False)
            }
            most = {
                bank.number: (int(without_a), int(with_a))
                for bank, (without_a, with_a) in zip(self._doors.banks, by_bank[:, :, index], strict=True)
            }
            cuts.append(Cut(worths, most, int(slack[index])))
        return cuts

    def _combined(self, a_worths: Integers, b_worths: Integers) -> Integers:
        """The best of some pairs of subsets, under each valuation."""
        operands = self._operands[:, :, None, None]
        return (operands[:, 0] * a_worths + operands[:, 1] * b_worths).max(axis=2).ravel()

    def _most(self, capacity: int) -> Integers:
        """The most worth within a load, without and with A, under each valuation."""
        if capacity not in self._most_cache:
            fitting = np.searchsorted(self._a_loads, capacity, side="right")
            b_best = self._b_best[
                :, np.searchsorted(self._b_loads, capacity - self._a_loads[:fitting], "right") - 1
            ]
            without_a = self._combined(self._a_worths[:, :1], b_best[:, :1])
            self._most_cache[capacity] = np.array(
                [without_a, self._combined(self._a_worths[:, :fitting], b_best)]
            )
        return self._most_cache[capacity]

    def _most_by_bank(self, capacities: dict[str, int]) -> Integers:
        chip, pinned = self._group.request.chip, self._pinned

        def rooms(bank: Bank) -> tuple[int, ...]:
            ports = (
                min(
                    capacities["port"] - pinned["port"].get(endpoint, 0),
                    capacities["row"] - pinned["row"].get(endpoint_row(chip, endpoint), 0),
                )
                for endpoint in bank.endpoints[: bank.useful_ports]
            )
            return capacities["bank"] - pinned["bank"].get(bank.number, 0), *ports

        by_bank = [rooms(bank) for bank in self._doors.banks]
        most = {
            room: np.minimum(self._most(room[0]), sum(map(self._most, room[1:]))) for room in set(by_bank)
        }
        return np.array([most[room] for room in by_bank])

    def _may_fit(self, a_banks: int, wall_ps: int) -> bool:
        capacities = self.capacities(wall_ps)
        by_bank = self._most_by_bank(capacities)
        most = _total(by_bank, a_banks)
        if not self._group.request.may_shard:
            b_only = np.repeat(self._operands[:, 0] == 0, len(self._lengths))
            most = np.where(b_only, by_bank[:, 0].max(axis=0), most)
        ports = self._rows + self._doors.max_collisions
        if len(self._doors.endpoints) > self._rows:
            most = np.minimum(most, self._rows * self._most(capacities["row"])[1])
            most = np.minimum(most, ports * self._most(min(capacities["port"], capacities["row"]))[1])
        return bool((most >= self._needed).all())


def _total(most_by_bank: Integers, a_banks: int) -> Integers:
    """The most worth in all banks, when A is in those that gain most by it."""
    gains = np.sort(most_by_bank[:, 1] - most_by_bank[:, 0], axis=0)
    return most_by_bank[:, 0].sum(axis=0) + gains[-a_banks:].sum(axis=0)

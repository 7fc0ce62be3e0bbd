"""Placing a group's reads is bin packing with four kinds of item: A or B, of the longer or shorter share.

A dual-feasible function gives each kind a value. If the banks, each filled with the most value that it can
take, hold less than all the items have, then nothing fits. That is a lower bound, and a cut for CP-SAT.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tilesat.costmodel.cooperative.geometry import endpoint_row
from tilesat.costmodel.cooperative.plan import Mode, Placement
from tilesat.costmodel.cooperative.traffic import RESOURCES, loads_by_resource
from tilesat.solver.cooperative.group import A, B, Group
from tilesat.solver.cooperative.ports import Bank, PortSet

Integers: TypeAlias = NDArray[np.int64]

# Beside the true sizes, a function is a value for (A, B) times a value for (longer, shorter).
OPERAND_VALUES = ((1, 0), (0, 1), (1, 1), (2, 1), (3, 2), (3, 1), (1, 2), (4, 1))
SHARE_VALUES = ((1, 1), (1, 0), (2, 1), (3, 2))
CUTS = 5


class Cut(NamedTuple):
    # Of A's longer and shorter items, and then of B's.
    values: list[int]
    # The most value that each bank holds, without A and with it.
    most_by_bank: list[list[int]]
    # What all banks together can hold beyond the items' value.
    slack: int


class Packing:
    """Loads are in bytes a step. An array of values has an entry for each function."""

    def __init__(self, group: Group, ports: PortSet) -> None:
        self._group, self._ports = group, ports
        chip, work = group.rates.chip, group.rates.work
        share = work.most_columns(group.mode, group.members)
        longer = work.longer_members(group.mode, group.members)
        counts = {A: (longer, group.members - longer), B: (longer, group.members - longer)}
        if group.mode == Mode.COOPERATIVE:
            counts[A] = 1, 0
        counts |= {operand: (0, 0) for operand in (A, B) if operand in group.query.pins}
        sizes = work.a_tile_bytes // work.load_unit_bytes, work.b_tile_bytes // work.load_unit_bytes
        share_values = [(share, share - 1), *SHARE_VALUES] if longer < group.members else [(1, 0)]
        functions = product([sizes, *OPERAND_VALUES], share_values)
        self._values = np.array(
            [[a * long, a * short, b * long, b * short] for (a, b), (long, short) in functions]
        )

        def subsets(operand: str, tile_bytes: int, values: Integers) -> tuple[Integers, Integers]:
            """The load and the values of every subset of an operand's items, lightest first."""
            taken = np.indices(np.add(counts[operand], 1).tolist()).reshape(2, -1)
            loads = np.array([share, share - 1]) @ taken * tile_bytes
            order = np.argsort(loads, kind="stable")
            return loads[order], values @ taken[:, order]

        self._a_loads, self._a_values = subsets(A, work.a_tile_bytes, self._values[:, :2])
        self._b_loads, b_values = subsets(B, work.b_tile_bytes, self._values[:, 2:])
        self._b_best = np.maximum.accumulate(b_values, axis=1)
        self._needed = self._a_values[:, -1] + b_values[:, -1]
        self._pinned = loads_by_resource(chip, group.pinned_streams)
        self._row_of = {endpoint: endpoint_row(chip, endpoint) for endpoint in ports.endpoints}
        self._pinned_by_bank = [self._pinned_in(bank) for bank in ports.banks]
        self.total_load = int(self._a_loads[-1] + self._b_loads[-1]) + sum(self._pinned["bank"].values())
        self._most_within: dict[int, Integers] = {}
        self._fits: dict[tuple[int, ...], bool] = {}

    def may_fit(self, a_banks: int, busiest_ps: int) -> bool:
        """False if no packing, with A in so many banks, keeps every port, row and bank within this time."""
        capacities = self._capacities(busiest_ps)
        key = (a_banks, *capacities.values())
        if key not in self._fits:
            self._fits[key] = self._may_fit(a_banks, capacities)
        return self._fits[key]

    def cuts(self, a_banks: int, busiest_ps: int) -> Iterator[Cut]:
        """The cuts for the items' true sizes, and for the value functions that leave the least room."""
        by_bank = self._most_by_bank(self._capacities(busiest_ps))
        slack = _most_in_all(by_bank, a_banks) - self._needed
        room = np.where(self._needed > 0, slack / np.maximum(self._needed, 1), np.inf)
        room[0] = -1
        for index in np.argsort(room, kind="stable")[:CUTS]:
            # With a whole bank to spare, a cut rules out too little to pay for its constraints.
            if self._needed[index] and slack[index] < by_bank[:, 1, index].max():
                yield Cut(self._values[index].tolist(), by_bank[:, :, index].tolist(), int(slack[index]))

    def _pinned_in(self, bank: Bank) -> tuple[int, list[tuple[int, int]]]:
        """The pinned load on the bank, and on the port and the row of each of its useful endpoints."""
        in_port, in_row, in_bank = (self._pinned[name] for name in RESOURCES)
        useful = bank.endpoints[: bank.useful_ports]
        loads = [(in_port.get(end, 0), in_row.get(self._row_of[end], 0)) for end in useful]
        return in_bank.get(bank.number, 0), loads

    def _capacities(self, time_ps: int) -> dict[str, int]:
        rates, unit = self._group.rates, self._group.rates.work.load_unit_bytes
        return {
            name: min(rates.capacity(name, time_ps) // unit * unit, self.total_load) for name in RESOURCES
        }

    def _may_fit(self, a_banks: int, capacities: dict[str, int]) -> bool:
        if any(load > capacities[name] for name in RESOURCES for load in self._pinned[name].values()):
            return False
        by_bank = self._most_by_bank(capacities)
        most = _most_in_all(by_bank, a_banks)
        if self._group.placement != Placement.SHARDED:
            most = np.where(self._values[:, 0] == 0, by_bank[:, 0].max(axis=0), most)
        rows = len(set(self._row_of.values()))
        if len(self._row_of) > rows:
            in_a_port = self._most(min(capacities["port"], capacities["row"]))[1]
            most = np.minimum(most, (rows + self._ports.max_collisions) * in_a_port)
            most = np.minimum(most, rows * self._most(capacities["row"])[1])
        return bool((most >= self._needed).all())

    def _most(self, capacity: int) -> Integers:
        """The most value within a load, without A and with it."""
        if capacity not in self._most_within:
            fitting = self._a_loads.searchsorted(capacity, "right")
            rest = self._b_loads.searchsorted(capacity - self._a_loads[:fitting], "right") - 1
            values = self._a_values[:, :fitting] + self._b_best[:, rest]
            self._most_within[capacity] = np.array([values[:, 0], values.max(axis=1)])
        return self._most_within[capacity]

    def _most_by_bank(self, capacities: dict[str, int]) -> Integers:
        port, row, bank = (capacities[name] for name in RESOURCES)
        # What each bank, and then each of its useful ports, has left beside the pinned loads.
        by_bank = [
            (bank - in_bank, *[min(port - in_port, row - in_row) for in_port, in_row in in_ports])
            for in_bank, in_ports in self._pinned_by_bank
        ]
        most = {
            each: np.minimum(self._most(each[0]), sum(map(self._most, each[1:]))) for each in set(by_bank)
        }
        return np.array([most[each] for each in by_bank])


def _most_in_all(most_by_bank: Integers, a_banks: int) -> Integers:
    """The most value in all banks, when A is in those that gain most by it."""
    gains = np.sort(most_by_bank[:, 1] - most_by_bank[:, 0], axis=0)
    return most_by_bank[:, 0].sum(axis=0) + gains[-a_banks:].sum(axis=0)

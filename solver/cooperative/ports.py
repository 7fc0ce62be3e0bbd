"""Symmetry breaking: the few sets of ports onto which any best plan can be moved at no cost."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from tilesat.costmodel.cooperative.geometry import Endpoint, bank_pairs, endpoint_row
from tilesat.costmodel.cooperative.outline import row_collisions
from tilesat.costmodel.cooperative.plan import Placement
from tilesat.costmodel.cooperative.time import Rates
from tilesat.hwprofiles.cooperative import PORTS_PER_BANK
from tilesat.solver.cooperative.group import Group, pinned_endpoints

ALL_PORTS = tuple(range(PORTS_PER_BANK))
# Of three ports' loads, the two smallest are at most 2/3 of their bank's. Just under 3/2, for rounding.
MERGE_RATIO = 1.499


@dataclass(frozen=True)
class Bank:
    number: int
    ports: tuple[int, ...]
    # This many of the ports can carry whatever all of them can, shared rows aside.
    useful_ports: int = PORTS_PER_BANK
    # No pin names this bank and no other bank reads on its rows. Such banks are interchangeable if they have
    # equally many ports.
    is_private: bool = False

    @cached_property
    def endpoints(self) -> list[Endpoint]:
        return [Endpoint(self.number, port) for port in self.ports]


@dataclass(frozen=True)
class PortSet:
    banks: tuple[Bank, ...]
    # A plan with fewer collisions has an equally fast one on another set.
    least_collisions: int
    max_collisions: int

    @cached_property
    def endpoints(self) -> list[Endpoint]:
        return [endpoint for bank in self.banks for endpoint in bank.endpoints]

    def first_endpoints(self, count: int) -> list[Endpoint]:
        """Those that a plan on `count` banks needs, if it takes interchangeable banks in order."""
        taken: Counter[int] = Counter()
        endpoints = []
        for bank in self.banks:
            taken[len(bank.ports)] += bank.is_private
            if not bank.is_private or taken[len(bank.ports)] <= count:
                endpoints += bank.endpoints
        return endpoints


def useful_ports(rates: Rates) -> int:
    """How many ports it takes to get all that a bank can give."""
    slowness = max(rates.ps_per_byte["port"], rates.ps_per_byte["row"]) / rates.ps_per_byte["bank"]
    return 1 if slowness <= 1 else 2 if slowness <= MERGE_RATIO else PORTS_PER_BANK


def port_sets(group: Group) -> list[PortSet]:
    """The sets with only the pinned collisions; then, if more could help, those with all that are allowed."""
    chip, useful, pinned = group.rates.chip, useful_ports(group.rates), pinned_endpoints(group.query)
    forced = row_collisions(chip, dict.fromkeys(pinned, 1))
    allowed = group.query.problem.options.max_row_collisions
    limits = [forced, allowed] if allowed > forced and (useful > 1 or pinned) else [forced]
    # Only if two ports cannot fill a bank does it ever pay to give one bank all the rows of its pair.
    lopsided_counts = range(len(chip.port_y) + 1 if useful == PORTS_PER_BANK else 1)
    sets = (
        PortSet(_banks(group, limit - forced, lopsided), min(forced + 1, limit), limit)
        for limit in limits
        for lopsided in lopsided_counts
    )
    return list(dict.fromkeys(sets))


def _banks(group: Group, spare_collisions: int, lopsided_pairs: int) -> tuple[Bank, ...]:
    """The banks and ports of one set.

    Pairs of banks that no pin names are interchangeable, so one order will do.
    """
    chip, useful, pinned = group.rates.chip, useful_ports(group.rates), pinned_endpoints(group.query)
    pinned_rows = {endpoint_row(chip, endpoint) for endpoint in pinned}
    is_single_port = group.placement == Placement.SINGLE_PORT

    def open_bank(number: int) -> Bank:
        """With every port that the pins leave legal."""
        ends = [Endpoint(number, port) for port in (ALL_PORTS[:1] if is_single_port else ALL_PORTS)]
        if not spare_collisions:
            ends = [end for end in ends if end in pinned or endpoint_row(chip, end) not in pinned_rows]
        return Bank(number, tuple(end.port for end in ends))

    pairs = bank_pairs(chip)
    if group.placement != Placement.SHARDED and not pinned and len(pairs) > 1:
        # Each operand has one bank, and two that share no row are as good as any.
        pairs = [pair[:1] for pair in pairs[:2]]
    banks: list[Bank] = []
    colliding_pairs = spare_collisions
    for pair in pairs:
        if is_single_port or any(endpoint.bank in pair for endpoint in pinned):
            banks += map(open_bank, pair)
        elif len(pair) == 1:
            banks.append(Bank(pair[0], ALL_PORTS[:useful], is_private=True))
        elif useful == 1:
            banks += [Bank(number, (port,), is_private=True) for port, number in enumerate(pair)]
        elif colliding_pairs:
            colliding_pairs -= 1
            banks += [Bank(number, ALL_PORTS, useful) for number in pair]
        elif lopsided_pairs:
            lopsided_pairs -= 1
            banks.append(Bank(pair[0], ALL_PORTS, is_private=True))
        else:
            banks.append(Bank(pair[0], ALL_PORTS[:-1], is_private=True))
            banks.append(Bank(pair[1], ALL_PORTS[-1:], is_private=True))
    return tuple(sorted((bank for bank in banks if bank.ports), key=lambda bank: bank.number))

"""Which ports a search has to consider: any best plan can be moved onto these at no cost."""

from dataclasses import dataclass
from functools import cached_property

from tilesat.costmodel.cooperative.geometry import Endpoint, row_partner, west_banks
from tilesat.costmodel.cooperative.outline import row_collisions
from tilesat.costmodel.cooperative.plan import Placement
from tilesat.hwprofiles.cooperative import PORTS_PER_BANK
from tilesat.solver.cooperative.group import Request

ALL_PORTS = tuple(range(PORTS_PER_BANK))
# Of three ports' loads, the two smallest are at most 2/3 of their bank's. Just under 3/2, for rounding.
MERGE_RATIO = 1.499


@dataclass(frozen=True)
class Bank:
    number: int
    ports: tuple[int, ...]
    # This many of the ports can carry whatever all of them can, shared rows aside.
    useful_ports: int
    # No pin names it and no other bank reads on its rows, so it can trade loads with any such of its size.
    private: bool = False

    @property
    def endpoints(self) -> list[Endpoint]:
        return [Endpoint(self.number, port) for port in self.ports]


@dataclass(frozen=True)
class Doors:
    banks: tuple[Bank, ...]
    max_collisions: int

    @cached_property
    def endpoints(self) -> list[Endpoint]:
        return [endpoint for bank in self.banks for endpoint in bank.endpoints]


def useful_ports(request: Request) -> int:
    """How many ports it takes to get all that a bank can give."""
    ps_per_byte = request.rates.wall_ps_per_byte
    slowness = max(ps_per_byte["port"], ps_per_byte["row"]) / ps_per_byte["bank"]
    return 1 if slowness <= 1 else 2 if slowness <= MERGE_RATIO else PORTS_PER_BANK


def door_choices(request: Request) -> list[Doors]:
    """With no collisions but the pinned ones, and then, if more could help, with all that are allowed."""
    chip, allowed = request.chip, request.problem.options.max_row_collisions
    pinned = row_collisions(chip, dict.fromkeys(request.pinned_endpoints, 1))
    may_help = chip.banks > west_banks(chip) and (useful_ports(request) > 1 or bool(request.pinned_endpoints))
    limits = [pinned, allowed] if allowed > pinned and may_help else [pinned]
    # Only if two ports cannot fill a bank is it ever worth giving one bank all the rows of its pair.
    lopsided_counts = range(west_banks(chip) + 1 if useful_ports(request) == PORTS_PER_BANK else 1)
    choices = (
        Doors(_banks(request, limit - pinned, lopsided), limit)
        for limit in limits
        for lopsided in lopsided_counts
    )
    return list(dict.fromkeys(choices))


def _banks(request: Request, spare_collisions: int, lopsided_pairs: int) -> tuple[Bank, ...]:
    """Two banks that share rows form a pair. Pairs that no pin touches are interchangeable."""
    chip, west = request.chip, west_banks(request.chip)
    touched = {endpoint.bank % west for endpoint in request.pinned_endpoints}
    useful = useful_ports(request)
    banks: list[Bank] = []
    colliding_pairs = spare_collisions
    for first in range(min(west, chip.banks)):
        pair = range(first, chip.banks, west)
        if first in touched or request.pins.get("placement") == Placement.SINGLE_PORT:
            banks += [_open_bank(request, number, spare_collisions) for number in pair]
        elif len(pair) == 1:
            banks.append(_private_bank(first, ALL_PORTS[:useful]))
        elif useful == 1:
            banks += [_private_bank(number, (port,)) for port, number in enumerate(pair)]
        elif colliding_pairs:
            colliding_pairs -= 1
            banks += [Bank(number, ALL_PORTS, useful) for number in pair]
        elif lopsided_pairs:
            lopsided_pairs -= 1
            banks.append(_private_bank(first, ALL_PORTS))
        else:
            banks += [_private_bank(first, ALL_PORTS[:-1]), _private_bank(pair[1], ALL_PORTS[-1:])]
    return tuple(sorted((bank for bank in banks if bank.ports), key=lambda bank: bank.number))


def _private_bank(number: int, ports: tuple[int, ...]) -> Bank:
    return Bank(number, ports, len(ports), private=True)


def _open_bank(request: Request, number: int, spare_collisions: int) -> Bank:
    """Every port that the pins leave legal."""
    pinned = request.pinned_endpoints
    single_port = request.pins.get("placement") == Placement.SINGLE_PORT
    ports = tuple(
        port
        for port in (ALL_PORTS[:1] if single_port else ALL_PORTS)
        if spare_collisions
        or Endpoint(number, port) in pinned
        or row_partner(request.chip, Endpoint(number, port)) not in pinned
    )
    return Bank(number, ports, len(ports))

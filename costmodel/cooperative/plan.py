"""A cooperative plan, its options, and their table columns."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import TypeAlias

from tilesat.costmodel.column import Column, choice_column, count_column
from tilesat.costmodel.cooperative.geometry import Core, Endpoint
from tilesat.costmodel.problem import Problem
from tilesat.costmodel.tensix import FIDELITIES, FIDELITY_COLUMN
from tilesat.hwprofiles.cooperative import PORTS_PER_BANK, CooperativeChip
from tilesat.hwprofiles.errors import InputError


class Mode(IntEnum):
    """Numbered as the driver numbers them."""

    COOPERATIVE = 0
    SPLIT = 1
    INDEPENDENT = 2


class Placement(IntEnum):
    """Each one allows all that the one before it does."""

    SINGLE_PORT = 0
    PORTS = 1
    SHARDED = 2


MODES = ("cooperative", "split", "independent")
PLACEMENTS = ("single-port", "ports", "sharded")


@dataclass(frozen=True)
class Options:
    max_row_collisions: int = 0
    fidelity: int = FIDELITIES.index("HiFi4")


CooperativeProblem: TypeAlias = Problem[CooperativeChip, Options]


@dataclass(frozen=True)
class Plan:
    mode: int
    members: int
    depth: int
    placement: int
    # One a member, or a single one that stands for all.
    a_endpoints: tuple[Endpoint, ...]
    b_endpoints: tuple[Endpoint, ...]
    cores: tuple[Core, ...]
    leader: int


def per_member(listed: Sequence[Endpoint], members: int) -> tuple[Endpoint, ...]:
    return tuple(listed) * members if len(listed) == 1 else tuple(listed)


def _list_column(
    name: str, help: str, pattern: str, example: str, build: Callable[[int, int], object]
) -> Column:
    @lru_cache(maxsize=1024)
    def parse_item(text: str) -> object | None:
        match = re.fullmatch(pattern, text.strip(), flags=re.IGNORECASE | re.ASCII)
        return match and build(int(match[1]), int(match[2]))

    def parse(cell: object) -> tuple[object, ...]:
        items = tuple(map(parse_item, re.split(r"[;,]", str(cell).strip().strip(";"))))
        if None in items:
            raise InputError(f"{name} must be a list such as {example}, not {cell!r}")
        return items

    return Column(
        name, f"{help}, such as {example}", parse, lambda items: ";".join(map(str, items)), is_list=True
    )


def _endpoints_column(name: str, operand: str) -> Column:
    def build(bank: int, port: int) -> Endpoint:
        if port >= PORTS_PER_BANK:
            raise InputError(f"{name}: a bank has ports 0 to {PORTS_PER_BANK - 1}, not {port}")
        return Endpoint(bank, port)

    help = f"the DRAM bank and port through which each member reads {operand} (one value stands for all)"
    return _list_column(name, help, r"b(\d{1,3})p(\d{1,3})", "b5p0;b5p1", build)


OPTION_COLUMNS = (
    count_column("max_row_collisions", "pairs of endpoints that may share a NoC row", least=0),
    FIDELITY_COLUMN,
)

PLAN_COLUMNS = (
    count_column("members", "cores in the group"),
    count_column("depth", "K tiles read in one block"),
    choice_column("placement", "how far A and B are spread over DRAM", PLACEMENTS),
    _endpoints_column("a_endpoints", "A"),
    _endpoints_column("b_endpoints", "B"),
    _list_column("cores", "each member's core as x-y", r"(\d{1,3})-(\d{1,3})", "3-2;4-2", Core),
    count_column("leader", "the member that reads and multicasts A", least=0),
)

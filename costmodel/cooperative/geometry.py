"""Where the cores and the DRAM ports sit."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from typing import NamedTuple

from tilesat.hwprofiles.cooperative import PORTS_PER_BANK, CooperativeChip


class Core(NamedTuple):
    """A Tensix core, in translated coordinates."""

    x: int
    y: int

    def __str__(self) -> str:
        return f"{self.x}-{self.y}"


class Endpoint(NamedTuple):
    """One port of one DRAM bank."""

    bank: int
    port: int

    def __str__(self) -> str:
        return f"b{self.bank}p{self.port}"


def endpoints(chip: CooperativeChip) -> list[Endpoint]:
    return [Endpoint(bank, port) for bank in range(chip.banks) for port in range(PORTS_PER_BANK)]


def _position(chip: CooperativeChip, bank: int) -> tuple[int, int]:
    """A bank's DRAM column and its place there. The driver's numbers skip a missing bank."""
    is_past_gap = chip.banks < 2 * len(chip.port_y) and bank >= chip.missing_bank
    return divmod(bank + is_past_gap, len(chip.port_y))


def west_banks(chip: CooperativeChip) -> int:
    """Banks below this number are in the west column."""
    return sum(_position(chip, bank)[0] == 0 for bank in range(chip.banks))


def bank_pairs(chip: CooperativeChip) -> list[list[int]]:
    """The banks that share each set of rows: a west and an east one, or one alone."""
    pairs: dict[int, list[int]] = {}
    for bank in range(chip.banks):
        pairs.setdefault(_position(chip, bank)[1], []).append(bank)
    return list(pairs.values())


def endpoint_x(chip: CooperativeChip, endpoint: Endpoint) -> int:
    return chip.dram_x[_position(chip, endpoint.bank)[0] > 0]


def endpoint_row(chip: CooperativeChip, endpoint: Endpoint) -> int:
    """The NoC 0 y of an endpoint."""
    return chip.port_y[_position(chip, endpoint.bank)[1]][endpoint.port]


def live_xs(chip: CooperativeChip) -> tuple[int, ...]:
    return chip.tensix_x[: chip.tensix_columns]


def live_ys(chip: CooperativeChip) -> range:
    return range(chip.tensix_first_y, chip.tensix_first_y + chip.tensix_rows)


def core_count(chip: CooperativeChip) -> int:
    return chip.tensix_columns * chip.tensix_rows


def room_from(chip: CooperativeChip, left: int) -> int:
    """How many adjacent columns are live, from x = `left` eastwards."""
    return _rooms(live_xs(chip)).get(left, 0)


def roomiest_x(chip: CooperativeChip) -> int:
    """Where the widest run of live columns starts."""
    rooms = _rooms(live_xs(chip))
    return max(rooms, key=rooms.__getitem__)


@lru_cache(maxsize=64)
def _rooms(xs: tuple[int, ...]) -> dict[int, int]:
    return {left: next(width for width in count() if left + width not in xs) for left in xs}


def first_cores(chip: CooperativeChip, members: int) -> tuple[Core, ...]:
    """Live cores in the driver's order, row by row."""
    xs = live_xs(chip)
    return tuple(
        Core(xs[index % len(xs)], chip.tensix_first_y + index // len(xs)) for index in range(members)
    )


def rectangle(chip: CooperativeChip, width: int, height: int) -> tuple[Core, ...]:
    """A filled rectangle, row by row, in the corner that has the most room."""
    left = roomiest_x(chip)
    return tuple(Core(left + x, chip.tensix_first_y + y) for y in range(height) for x in range(width))


def bounding_size(cores: Sequence[Core]) -> tuple[int, int]:
    xs, ys = zip(*cores, strict=True)
    return max(xs) - min(xs) + 1, max(ys) - min(ys) + 1

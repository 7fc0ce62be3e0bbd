"""How a tensor lies in memory, and the time of an op that converts it from one layout to another."""

import re
from dataclasses import dataclass

from tilesat.costmodel.algebra import ceil_div
from tilesat.costmodel.ttnn.options import Layout
from tilesat.costmodel.ttnn.timing import bytes_ps, cycles_ps
from tilesat.hwprofiles.errors import InputError
from tilesat.hwprofiles.ttnn import TtnnChip

_CORES = re.compile(r"([1-9]\d{0,3})(x|in)([1-9]\d{0,3})")


@dataclass(frozen=True)
class Shards:
    """A tensor's shards: one on each of the first `cores` cores or DRAM banks, in rows of `row_length`."""

    cores: int
    row_length: int
    # In tiles.
    height: int
    width: int
    column_major: bool = False


@dataclass(frozen=True, order=True)
class Cores:
    """The first `count` cores from the origin, in rows of `row_length`. Equal sets of cores compare equal."""

    count: int
    row_length: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "row_length", min(self.row_length, self.count))

    @classmethod
    def parse(cls, cell: object, column: str) -> "Cores":
        if not (match := _CORES.fullmatch(str(cell).strip().lower())):
            raise InputError(
                f"{column} must be a rectangle such as 8x4, or a count in rows, 32in12: {cell!r}"
            )
        first, second = int(match[1]), int(match[3])
        return cls(first * second, first) if match[2] == "x" else cls(first, second)

    def __str__(self) -> str:
        return f"{self.row_length}x{self.rows}" if self.is_rectangle else f"{self.count}in{self.row_length}"

    @property
    def rows(self) -> int:
        return ceil_div(self.count, self.row_length)

    @property
    def is_rectangle(self) -> bool:
        return self.count % self.row_length == 0

    def fits(self, grid: tuple[int, int]) -> bool:
        return self.row_length <= grid[0] and self.rows <= grid[1]


@dataclass(frozen=True)
class TensorLayout:
    """The layout of an interleaved or width-sharded tensor. Only unequal layouts need a conversion."""

    kind: Layout
    cores: Cores | None = None
    # The columns of one shard, in tiles.
    shard_tiles: int = 0

    @classmethod
    def spread_over(cls, cores: Cores, tiles: int) -> "TensorLayout":
        return cls(Layout.L1_WIDTH_SHARDED, cores, ceil_div(tiles, cores.count))

    @classmethod
    def cut_into(cls, shard_tiles: int, tiles: int, row_length: int) -> "TensorLayout":
        """The layout in which a matmul leaves its output: on as many cores as the shards need."""
        return cls(Layout.L1_WIDTH_SHARDED, Cores(ceil_div(tiles, shard_tiles), row_length), shard_tiles)


L1_INTERLEAVED = TensorLayout(Layout.L1_INTERLEAVED)
DRAM_INTERLEAVED = TensorLayout(Layout.DRAM_INTERLEAVED)


def conversion_ps(
    chip: TtnnChip, source: TensorLayout, destination: TensorLayout, tiles: int, tile_bytes: int
) -> int:
    """The library skips a conversion only if both the cores and the shards are equal."""
    if source == destination:
        return 0
    shard_tiles = max(source.shard_tiles, destination.shard_tiles)
    return moving_ps(chip, (source.kind, destination.kind), tiles * tile_bytes, shard_tiles * tile_bytes)


def moving_ps(chip: TtnnChip, kinds: tuple[Layout, Layout], tensor_bytes: int, shard_bytes: int) -> int:
    """The op starts, the tensor crosses the NoC or the DRAM banks, and one core moves the largest shard.

    A core makes a request for each tile of an interleaved tensor, whereas a reshard moves whole runs at the
    link's speed. docs/tt-transformers.md has the fit and its error.
    """
    if Layout.DRAM_INTERLEAVED in kinds:
        rates = chip.ttnn_convert_dram_bytes_per_cycle * chip.banks, chip.ttnn_convert_core_bytes_per_cycle
    elif Layout.L1_INTERLEAVED in kinds:
        rates = chip.ttnn_convert_l1_bytes_per_cycle, chip.ttnn_convert_core_bytes_per_cycle
    else:
        rates = chip.ttnn_reshard_bytes_per_cycle, chip.ttnn_link_bytes_per_cycle
    return start_ps(chip) + bytes_ps(chip, tensor_bytes, rates[0]) + bytes_ps(chip, shard_bytes, rates[1])


def start_ps(chip: TtnnChip) -> int:
    return cycles_ps(chip, 1, chip.ttnn_convert_start_cycles)

"""How a tensor lies in memory: the kind of layout, the cores that hold it, and the width of a shard."""

import re
from dataclasses import dataclass

from tilesat.costmodel.algebra import ceil_div
from tilesat.costmodel.ttnn.options import Layout
from tilesat.hwprofiles.errors import InputError

_CORES = re.compile(r"([1-9]\d{0,3})(x|in)([1-9]\d{0,3})")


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
    """Of a tensor that is interleaved, or cut along its width. Only unequal layouts need a conversion."""

    kind: Layout
    cores: Cores | None = None
    # The columns of one shard, in tiles.
    shard_tiles: int = 0

    @classmethod
    def spread_over(cls, cores: Cores, tiles: int) -> "TensorLayout":
        return cls(Layout.L1_WIDTH_SHARDED, cores, ceil_div(tiles, cores.count))

    @classmethod
    def cut_into(cls, shard_tiles: int, tiles: int, row_length: int) -> "TensorLayout":
        """As a matmul leaves its output: on as many cores as the shards need."""
        return cls(Layout.L1_WIDTH_SHARDED, Cores(ceil_div(tiles, shard_tiles), row_length), shard_tiles)


L1_INTERLEAVED = TensorLayout(Layout.L1_INTERLEAVED)
DRAM_INTERLEAVED = TensorLayout(Layout.DRAM_INTERLEAVED)

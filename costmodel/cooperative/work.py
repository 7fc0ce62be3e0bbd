"""A matmul counted in tiles, and the share of it that each member takes."""

from dataclasses import dataclass
from functools import lru_cache
from math import gcd

from tilesat.costmodel.algebra import Value, ceil_div, where
from tilesat.costmodel.cooperative.plan import Mode
from tilesat.costmodel.matmul import Matmul
from tilesat.costmodel.tensix import TILE, TILE_BYTES


@dataclass(frozen=True)
class Work:
    """One launch: Mt, Kt and Nt, and the bytes in a tile of each operand."""

    rows: int
    inner: int
    columns: int
    a_tile_bytes: int
    b_tile_bytes: int
    out_tile_bytes: int

    @property
    def steps(self) -> int:
        """The tile products behind one output column. Each reads a tile of A and a tile of B afresh."""
        return self.rows * self.inner

    @property
    def load_unit_bytes(self) -> int:
        """Every load is a multiple of this."""
        return gcd(self.a_tile_bytes, self.b_tile_bytes)

    @property
    def a_bytes(self) -> int:
        return self.steps * self.a_tile_bytes

    @property
    def b_column_bytes(self) -> int:
        return self.inner * self.b_tile_bytes

    @property
    def out_bytes(self) -> int:
        return self.rows * self.columns * self.out_tile_bytes

    def l1_bytes(self, depth: Value) -> Value:
        """Two blocks of A, two of B, and two output tiles."""
        return 2 * depth * (self.a_tile_bytes + self.b_tile_bytes) + 2 * self.out_tile_bytes

    def most_columns(self, mode: Value, members: Value) -> Value:
        return where(mode == Mode.INDEPENDENT, self.columns, ceil_div(self.columns, members))

    def longer_members(self, mode: Value, members: Value) -> Value:
        """How many members have the most columns. The others have one fewer."""
        return where(mode == Mode.INDEPENDENT, members, (self.columns - 1) % members + 1)

    def member_columns(self, mode: int, members: int) -> list[int]:
        """How many output columns each member computes. The longer shares come first."""
        if mode == Mode.INDEPENDENT:
            return [self.columns] * members
        least, longer = divmod(self.columns, members)
        return [least + 1] * longer + [least] * (members - longer)


@lru_cache(maxsize=256)
def work_of(matmul: Matmul) -> Work:
    tiles = (ceil_div(size, TILE) for size in (matmul.m, matmul.k, matmul.n))
    tile_bytes = (TILE_BYTES[dtype] for dtype in (matmul.dtype, matmul.b_dtype, matmul.out_dtype))
    return Work(*tiles, *tile_bytes)

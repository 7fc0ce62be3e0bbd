"""What a config keeps in L1, and how its sharded tensors lie."""

from dataclasses import dataclass
from typing import NamedTuple

from tilesat.costmodel.algebra import Value


class L1Use(NamedTuple):
    """On one core. A tensor takes the same addresses on every core, so shards add up wherever they lie."""

    buffer_bytes: Value
    shard_bytes: Value = 0


@dataclass(frozen=True)
class Shards:
    """One on each of the first `cores` cores, or DRAM banks, counted in rows of `row_length`."""

    cores: int
    row_length: int
    # In tiles.
    height: int
    width: int
    column_major: bool = False

"""The kinds of program config, and the columns that their families share."""

from dataclasses import dataclass, fields
from enum import IntEnum

from tilesat.costmodel.algebra import Value
from tilesat.costmodel.column import Column, count_column, flag_column


class Kind(IntEnum):
    MCAST_2D = 0
    MCAST_IN0 = 1
    MCAST_IN1 = 2
    DRAM_SHARDED = 3
    REUSE = 4
    MINIMAL = 5
    MULTI_CORE = 6


KINDS = ("2d", "1d_mcast_in0", "1d_mcast_in1", "dram_sharded", "reuse", "minimal", "multi_core")
# In place of a kind, for a call that was given no config.
DEFAULT_KIND = "default"


@dataclass(frozen=True)
class MultiCorePlan:
    """The library's fallback has nothing to choose."""

    config_kind: Value


_COLUMNS = (
    count_column("grid_x", "columns of the core grid"),
    count_column("grid_y", "rows of the core grid"),
    count_column("in0_block_w", "tiles of K in one K block"),
    count_column("per_core_M", "output rows of one core, in tiles"),
    count_column("per_core_N", "output columns of one core, in tiles"),
    count_column("out_block_h", "rows of the output block held in L1, in tiles"),
    count_column("out_block_w", "columns of the output block held in L1, in tiles"),
    count_column("out_subblock_h", "rows of the subblock held in registers, in tiles"),
    count_column("out_subblock_w", "columns of the subblock held in registers, in tiles"),
    flag_column("transpose_mcast", "lay M along the grid's columns and N along its rows (2d only)"),
    count_column("in0_shard_cores", "cores that hold the shards of A"),
    count_column("num_workers_per_dram_bank", "cores that compute beside each DRAM bank"),
    count_column("M_block_size", "rows of minimal_matmul's block, in tiles"),
    count_column("K_block_size", "tiles of K in minimal_matmul's block"),
    count_column("N_block_size", "columns of minimal_matmul's block, in tiles"),
)


def columns_of(plan_type: type) -> tuple[Column, ...]:
    """The table columns of a plan type: one for each field except the kind."""
    by_name = {column.name: column for column in _COLUMNS}
    return tuple(by_name[field.name] for field in fields(plan_type) if field.name != "config_kind")

"""A 1D or 2D program config, and how it shares out the work."""

from dataclasses import dataclass

from tilesat.costmodel.algebra import Value, ceil_div, maximum, where
from tilesat.costmodel.ttnn.options import Layout
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.work import Work

MULTICAST_KINDS = (Kind.MCAST_2D, Kind.MCAST_IN0, Kind.MCAST_IN1)


@dataclass(frozen=True)
class Plan:
    """Sizes are in tiles, under the library's own names."""

    config_kind: Value
    grid_x: Value
    grid_y: Value
    in0_block_w: Value
    per_core_M: Value
    per_core_N: Value
    out_block_h: Value
    out_block_w: Value
    out_subblock_h: Value
    out_subblock_w: Value
    transpose_mcast: Value = 0

    def is_kind(self, kind: Kind) -> Value:
        return self.config_kind == int(kind)

    def cores_m(self, work: Work) -> Value:
        return ceil_div(work.mt, self.per_core_M)

    def cores_n(self, work: Work) -> Value:
        return ceil_div(work.nt, self.per_core_N)

    def cores(self, work: Work) -> Value:
        return self.cores_m(work) * self.cores_n(work)

    def k_shards(self, work: Work) -> Value:
        """The pieces that A's shards cut K into."""
        return 1

    def shard_k_tiles(self, work: Work) -> Value:
        return ceil_div(work.kt, self.k_shards(work))


@dataclass(frozen=True)
class ShardedPlan(Plan):
    """A is sharded in L1. A shard is per_core_M high."""

    in0_shard_cores: Value = 1

    def k_shards(self, work: Work) -> Value:
        in_a_row = maximum(self.in0_shard_cores // self.cores_m(work), 1)
        return where(
            work.in0_mem == int(Layout.L1_WIDTH_SHARDED),
            self.in0_shard_cores,
            where(work.in0_mem == int(Layout.L1_BLOCK_SHARDED), in_a_row, 1),
        )

    def shard_rectangle(self, work: Work) -> tuple[Value, Value]:
        """The columns and rows of A's cores in 2d. Along M, there may be more of them than shards."""
        k_shards = self.k_shards(work)
        return columns_and_rows(self.transpose_mcast, self.in0_shard_cores // k_shards, k_shards)


def columns_and_rows(transpose_mcast: Value, cores_m: Value, cores_n: Value) -> tuple[Value, Value]:
    """The rectangle of cores that a 2d config fills."""
    transposed = transpose_mcast == 1
    return where(transposed, cores_m, cores_n), where(transposed, cores_n, cores_m)

"""The circular buffers and shards that a 1D or 2D config takes in each core's L1."""

from dataclasses import dataclass, replace

from tilesat.costmodel.algebra import Value, maximum, where
from tilesat.costmodel.ttnn.multicast.plan import Plan
from tilesat.costmodel.ttnn.options import Layout
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.rules import L1Use
from tilesat.costmodel.ttnn.work import Work, is_l1_sharded


@dataclass(frozen=True)
class Buffers:
    """The bytes that each row, each column and each tile of the output block brings with it."""

    row_bytes: Value
    column_bytes: Value
    tile_bytes: Value

    @classmethod
    def of(cls, work: Work, in0_block_w: Value, is_2d: Value) -> "Buffers":
        # Inputs are double-buffered unless they arrive in one piece. Only 1D does that for a shared B.
        depth = where(in0_block_w < work.kt, 2, 1)
        a_k_tiles = in0_block_w * where(work.batch > 1, 2, depth)
        a_k_tiles = where(work.shared_a, work.kt, a_k_tiles)
        b_k_tiles = in0_block_w * where(where(is_2d, work.batch > 1, work.batched_b), 2, depth)
        # A transposed A needs a second buffer. Shards that hold all of K are read in place.
        a_buffers = where(work.in0_mem == int(Layout.L1_HEIGHT_SHARDED), 0, where(work.trans_a, 2, 1))
        b_buffers = where(is_l1_sharded(work.in1_mem), 0, 1)
        bias_buffers = where(is_2d, 1, b_buffers)
        out_buffers = where(is_l1_sharded(work.out_mem), 0, 1)
        return cls(
            row_bytes=a_k_tiles * (a_buffers * work.a_tile_bytes),
            column_bytes=b_k_tiles * (b_buffers * work.b_tile_bytes) + bias_buffers * work.bias_tile_bytes,
            tile_bytes=out_buffers * work.out_tile_bytes + work.own_partial_tile_bytes(in0_block_w),
        )

    @classmethod
    def least(cls, work: Work, in0_block_w: Value) -> "Buffers":
        """A lower bound for any config. A sharded output's shard holds at least one output block."""
        buffers = cls.of(work, in0_block_w, is_2d=False)
        shard_tile_bytes = where(is_l1_sharded(work.out_mem), work.out_tile_bytes, 0)
        return replace(buffers, tile_bytes=buffers.tile_bytes + shard_tile_bytes)

    def l1_bytes(self, height: Value, width: Value) -> Value:
        return height * self.row_bytes + width * self.column_bytes + height * width * self.tile_bytes

    def tallest(self, width: Value, l1_bytes: Value) -> Value:
        """The height of the tallest block of this width that fits, or 1 if none does."""
        room = maximum(l1_bytes - width * self.column_bytes, 0)
        return maximum(room // (self.row_bytes + width * self.tile_bytes), 1)

    def widest(self, height: Value, l1_bytes: Value) -> Value:
        return Buffers(self.column_bytes, self.row_bytes, self.tile_bytes).tallest(height, l1_bytes)


def l1_use(work: Work, plan: Plan) -> L1Use:
    height, width = plan.out_block_h, plan.out_block_w
    buffers = Buffers.of(work, plan.in0_block_w, plan.is_kind(Kind.MCAST_2D))
    buffer_bytes = buffers.l1_bytes(height, width)
    if work.shared_a:
        # The core keeps all its rows of A, not only a block's.
        buffer_bytes = buffer_bytes + maximum(plan.per_core_M - height, 0) * buffers.row_bytes
    shard_bytes = 0
    several_high, several_wide = height < plan.per_core_M, width < plan.per_core_N
    if is_l1_sharded(work.in0_mem):
        shard_bytes = shard_bytes + plan.per_core_M * plan.shard_k_tiles(work) * work.a_tile_bytes
    if work.in0_mem == Layout.L1_HEIGHT_SHARDED:
        # Unless its blocks are runs of the shard, the core first copies all of it into their order.
        is_reordered = plan.is_kind(Kind.MCAST_IN1) & (
            (plan.in0_block_w < work.kt) | (several_high & several_wide)
        )
        buffer_bytes = buffer_bytes + where(is_reordered, plan.per_core_M * (work.kt * work.a_tile_bytes), 0)
    if is_l1_sharded(work.in1_mem):
        # In 1D, a bias is sharded like B.
        bias_bytes = where(plan.is_kind(Kind.MCAST_2D), 0, work.bias_tile_bytes)
        shard_bytes = shard_bytes + plan.per_core_N * (work.kt * work.b_tile_bytes + bias_bytes)
    if is_l1_sharded(work.out_mem):
        shard_bytes = shard_bytes + plan.per_core_M * plan.per_core_N * work.out_tile_bytes
        # Partial sums can wait in the shard only if it is a single block.
        is_displaced = (work.own_partial_tile_bytes(plan.in0_block_w) == 0) & (several_high | several_wide)
        buffer_bytes = buffer_bytes + where(is_displaced, height * width * work.out_tile_bytes, 0)
    return L1Use(buffer_bytes, shard_bytes)

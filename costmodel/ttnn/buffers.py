"""The circular buffers that a program config takes in each core's L1."""

from dataclasses import dataclass

from tilesat.costmodel.algebra import Value, maximum, where
from tilesat.costmodel.ttnn.work import Work


@dataclass(frozen=True)
class Buffers:
    """The bytes that each row, each column and each tile of the output block brings with it."""

    row_bytes: Value
    column_bytes: Value
    tile_bytes: Value

    @classmethod
    def of(cls, work: Work, in0_block_w: Value, is_2d: Value) -> "Buffers":
        several_k_blocks = in0_block_w < work.kt
        # Inputs are double-buffered unless they arrive in one piece. Only 1D sees that a shared B does.
        depth = where(several_k_blocks, 2, 1)
        a_k_tiles = in0_block_w * where(work.batch > 1, 2, depth)
        b_k_tiles = in0_block_w * where(where(is_2d, work.batch > 1, work.batched_b), 2, depth)
        partial = work.partial_tile_bytes(several_k_blocks)
        return cls(
            # A transposed A is turned in a second buffer.
            row_bytes=a_k_tiles * (work.a_tile_bytes * where(work.trans_a, 2, 1)),
            column_bytes=b_k_tiles * work.b_tile_bytes + work.bias_tile_bytes,
            # Partial sums share the output's buffer if they have its format.
            tile_bytes=work.out_tile_bytes + where(partial == work.out_tile_bytes, 0, partial),
        )

    def l1_bytes(self, height: Value, width: Value) -> Value:
        return height * self.row_bytes + width * self.column_bytes + height * width * self.tile_bytes

    def tallest(self, width: Value, l1_bytes: Value) -> Value:
        """The height of the tallest block of this width that fits, or 1 if none does."""
        room = maximum(l1_bytes - width * self.column_bytes, 0)
        return maximum(room // (self.row_bytes + width * self.tile_bytes), 1)

    def widest(self, height: Value, l1_bytes: Value) -> Value:
        return Buffers(self.column_bytes, self.row_bytes, self.tile_bytes).tallest(height, l1_bytes)

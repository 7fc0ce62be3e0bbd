"""A Reuse program config, and how it deals out the work."""

from dataclasses import dataclass

from tilesat.costmodel.algebra import Value, ceil_div, minimum
from tilesat.costmodel.ttnn.work import Work


@dataclass(frozen=True)
class Plan:
    """Sizes are in tiles. A block is per_core_M rows of the batch: part of one product, or several whole."""

    config_kind: Value
    grid_x: Value
    grid_y: Value
    in0_block_w: Value
    per_core_M: Value
    per_core_N: Value
    out_subblock_h: Value
    out_subblock_w: Value

    def blocks(self, work: Work) -> Value:
        return ceil_div(work.batch * work.mt, self.per_core_M)

    def cores(self, work: Work) -> Value:
        return minimum(self.blocks(work), self.grid_x * self.grid_y)

    def core_blocks(self, work: Work) -> Value:
        """The number of blocks on the busiest core."""
        return ceil_div(self.blocks(work), self.grid_x * self.grid_y)

    def pass_rows(self, work: Work) -> Value:
        """The rows that are computed in one pass over a B."""
        return minimum(self.per_core_M, work.mt)

    def block_passes(self, work: Work) -> Value:
        """The number of products that one block covers."""
        return ceil_div(self.per_core_M, work.mt)

"""A config of `minimal_matmul`, and how it shares out the work."""

from dataclasses import dataclass

from tilesat.costmodel.algebra import Value, ceil_div, where
from tilesat.costmodel.ttnn.work import Work


@dataclass(frozen=True)
class Plan:
    """Sizes are in tiles. The last block of a core's share may be short, and K is padded to whole blocks."""

    config_kind: Value
    grid_x: Value
    grid_y: Value
    M_block_size: Value
    K_block_size: Value
    N_block_size: Value
    out_subblock_h: Value
    out_subblock_w: Value

    def cores_m(self, work: Work) -> Value:
        """The longer of M and N lies along the grid's columns."""
        return where(work.mt > work.nt, self.grid_x, self.grid_y)

    def cores_n(self, work: Work) -> Value:
        return where(work.mt > work.nt, self.grid_y, self.grid_x)

    def share_m(self, work: Work) -> Value:
        return ceil_div(work.mt, self.cores_m(work))

    def share_n(self, work: Work) -> Value:
        return ceil_div(work.nt, self.cores_n(work))

    def blocks_m(self, work: Work) -> Value:
        return ceil_div(self.share_m(work), self.M_block_size)

    def blocks_n(self, work: Work) -> Value:
        return ceil_div(self.share_n(work), self.N_block_size)

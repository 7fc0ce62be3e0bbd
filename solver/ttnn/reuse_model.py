"""The CP-SAT model of a Reuse config.

minimise    launch + the busiest core's blocks, each read, computed and written on that core alone
over        per_core_M, the grid, in0_block_w and the subblock
subject to  L1 and the registers; a block is an even part of a product, or whole products;
            in0_block_w | Kt; and the user's pins and requirements
"""

from tilesat.costmodel.tensix import divisors
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.work import Work
from tilesat.solver.engine.model import Domains, PlanModel


class Model(PlanModel):
    bounding_order = ("per_core_M", "grid_y", "grid_x", "in0_block_w")

    def domains(self) -> Domains:
        work, (columns, rows) = Work.of(self.problem), self.problem.chip.grid
        subblocks = range(work.register_tiles, 0, -1)
        return {
            "config_kind": [int(Kind.REUSE)],
            "per_core_M": [*divisors(work.mt), *(work.mt * count for count in divisors(work.batch)[1:])],
            "per_core_N": [work.nt],
            "grid_y": range(1, rows + 1),
            "grid_x": range(1, columns + 1),
            "in0_block_w": divisors(work.kt),
            "out_subblock_h": [side for side in subblocks if work.mt % side == 0],
            "out_subblock_w": [side for side in subblocks if work.nt % side == 0],
        }

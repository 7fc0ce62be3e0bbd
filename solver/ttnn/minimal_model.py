"""The CP-SAT model of a config of `minimal_matmul`.

minimise    launch + a core's blocks, as A and B pass along the rows and columns of the grid
over        the grid, the three block sizes and the subblock
subject to  L1 and the registers; subblock | block; and the user's pins and requirements
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property

from tilesat.costmodel.algebra import Value, ceil_div, minimum
from tilesat.costmodel.ttnn.minimal.family import Minimal
from tilesat.costmodel.ttnn.minimal.plan import Plan
from tilesat.costmodel.ttnn.minimal.rules import LEAST_GRID_SIDE, buffer_bytes
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.work import Work, longest_subblock
from tilesat.solver.engine.model import Domains, PlanModel, Variables
from tilesat.solver.ttnn.axes import even_cuts


class Model(PlanModel):
    # The subblock is always left to CP-SAT.
    bounding_order = ("grid_x", "grid_y", "N_block_size", "M_block_size", "K_block_size")

    @cached_property
    def work(self) -> Work:
        return Minimal().work(self.problem)

    # Variables

    def domains(self) -> Domains:
        work, (columns, rows) = self.work, self.problem.chip.grid
        subblocks = range(work.register_tiles, 0, -1)
        return {
            "config_kind": [int(Kind.MINIMAL)],
            "grid_x": range(LEAST_GRID_SIDE, columns + 1),
            "grid_y": range(LEAST_GRID_SIDE, rows + 1),
            "K_block_size": self._k_blocks(),
            "M_block_size": self._blocks(
                "M_block_size", work.mt, lambda size: buffer_bytes(work, size, 1, 1)
            ),
            "N_block_size": self._blocks(
                "N_block_size", work.nt, lambda size: buffer_bytes(work, 1, 1, size)
            ),
            "out_subblock_h": subblocks,
            "out_subblock_w": subblocks,
        }

    def _fitting(self, l1_bytes: Callable[[int], int]) -> range:
        """The sizes that fit L1, and the first that does not, so that a conflict can name that rule."""
        room = self.work.free_l1_bytes
        return range(1, bisect_right(range(1, room + 1), room, key=l1_bytes) + 2)

    def _k_blocks(self) -> Sequence[int]:
        """A longer block that cuts K into as many only adds padding."""
        kt, sizes = self.work.kt, self._fitting(lambda size: buffer_bytes(self.work, 1, size, 1))
        if self.query.constrains("K_block_size"):
            return sizes
        return even_cuts(kt, len(sizes))

    def _blocks(self, name: str, tiles: int, l1_bytes: Callable[[int], int]) -> Sequence[int]:
        sizes = self._fitting(l1_bytes)
        longest = ceil_div(tiles, LEAST_GRID_SIDE) + self.work.register_tiles - 1
        return sizes if self.query.constrains(name) else sizes[:longest]

    # Constraints, beside the family's rules

    def dominance(self, variables: Variables, plan: Plan) -> list[Value]:
        """No block has a whole subblock past the core's share."""
        sides = {
            "M_block_size": (plan.out_subblock_h, plan.share_m(self.work)),
            "N_block_size": (plan.out_subblock_w, plan.share_n(self.work)),
        }
        return [
            variables[name] < share + minimum(subblock, longest_subblock(variables[name]))
            for name, (subblock, share) in sides.items()
            if not self.query.constrains(name)
        ]

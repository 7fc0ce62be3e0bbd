"""A config of `minimal_matmul`: blocks that pass from core to core."""

from tilesat.costmodel.cost import Cost
from tilesat.costmodel.ttnn.minimal.family import Minimal
from tilesat.costmodel.ttnn.minimal.plan import Plan
from tilesat.costmodel.ttnn.options import TtnnProblem
from tilesat.reports.drawing import palette
from tilesat.reports.drawing.marks import Picture
from tilesat.reports.drawing.ttnn.blocking import CAPTION, Cut, k_bar, panels
from tilesat.reports.drawing.ttnn.grid import (
    HEIGHT,
    SENDS,
    CoreGrid,
    backdrop,
    layouts_text,
    rows_and_columns,
)

_KEYS = (
    *((color, f"reads {' and '.join(name)}") for name, color in SENDS.items()),
    (palette.SKY, "receives"),
)


def draw(problem: TtnnProblem, plan: Plan, cost: Cost) -> Picture:
    work, grid = Minimal().work(problem), CoreGrid(*problem.chip.grid)
    across, down = "BA" if work.mt > work.nt else ("A", "B")
    cores = rows_and_columns(grid, plan.grid_x, plan.grid_y, across, by_hops=True)
    cuts = (
        Cut("The output", "share", "", plan.share_m(work), plan.share_n(work)),
        Cut("One core's share", "block", "M, N_block_size", plan.M_block_size, plan.N_block_size),
        Cut("One output block", "subblock", "out_subblock", plan.out_subblock_h, plan.out_subblock_w),
    )
    blocking = [
        *panels((work.mt, work.nt), cuts),
        *k_bar("K, for each output block", work.kt, "K_block_size", plan.K_block_size),
    ]
    sharing = (
        f"The first core of each row reads {across}, and the first of each column reads {down}. "
        "Each core passes a block on to the next, with no multicast."
    )
    title = grid.title("minimal_matmul", plan.grid_x * plan.grid_y)
    caption = " ".join(filter(None, (sharing, layouts_text(problem), CAPTION)))
    return Picture(title, caption, HEIGHT, [backdrop(grid, _KEYS), cores, blocking])

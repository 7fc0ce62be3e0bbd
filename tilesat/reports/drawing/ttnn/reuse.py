"""A Reuse config: the blocks of a batch, dealt out over cores that share nothing."""

from tilesat.costmodel.cost import Cost
from tilesat.costmodel.ttnn.options import TtnnProblem
from tilesat.costmodel.ttnn.reuse.plan import Plan
from tilesat.costmodel.ttnn.work import Work
from tilesat.reports.drawing import palette
from tilesat.reports.drawing.marks import Mark, Picture
from tilesat.reports.drawing.ttnn.blocking import CAPTION, Cut, k_bar, panels
from tilesat.reports.drawing.ttnn.grid import HEIGHT, CoreGrid, backdrop, layouts_text, row_by_row
from tilesat.tables.cells import counted

_KEYS = ((palette.BLUE, "has the most blocks"), (palette.SLATE, "has one fewer"))


def draw(problem: TtnnProblem, plan: Plan, cost: Cost) -> Picture:
    work, grid = Work.of(problem), CoreGrid(*problem.chip.grid)
    cores, most = plan.cores(work), plan.core_blocks(work)
    busiest = plan.blocks(work) - (most - 1) * cores
    marks: list[Mark] = []
    for index, core in enumerate(row_by_row(cores, plan.grid_x)):
        is_busiest = index < busiest
        fill, blocks = (palette.BLUE, most) if is_busiest else (palette.SLATE, most - 1)
        marks += grid.labelled(*core, fill, str(blocks))
    cuts = (
        Cut("The batch's output", "block", "per_core", plan.per_core_M, plan.per_core_N),
        Cut("One block", "run", "", plan.pass_rows(work), plan.per_core_N),
        Cut("One run over a B", "subblock", "out_subblock", plan.out_subblock_h, plan.out_subblock_w),
    )
    blocking = [
        *panels((work.batch * work.mt, work.nt), cuts),
        *k_bar("K, for each run", work.kt, "in0_block_w", plan.in0_block_w),
    ]
    sharing = (
        f"The rows of {counted(work.batch, 'product')} are cut into blocks, and each core shows how many it "
        "gets. It uses its own A and the whole B of each; nothing is multicast."
    )
    caption = " ".join(filter(None, (sharing, layouts_text(problem), CAPTION)))
    return Picture(grid.title("reuse", cores), caption, HEIGHT, [backdrop(grid, _KEYS), marks, blocking])

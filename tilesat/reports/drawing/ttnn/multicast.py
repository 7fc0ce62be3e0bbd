"""A 1D or 2D config: who multicasts what."""

from tilesat.costmodel.cost import Cost
from tilesat.costmodel.ttnn.multicast.plan import Plan, columns_and_rows
from tilesat.costmodel.ttnn.options import TtnnProblem
from tilesat.costmodel.ttnn.plan import KINDS, Kind
from tilesat.costmodel.ttnn.work import Work, is_l1_sharded
from tilesat.reports.drawing.marks import Layer, Picture
from tilesat.reports.drawing.ttnn.blocking import CAPTION, Cut, k_bar, panels
from tilesat.reports.drawing.ttnn.grid import (
    HEIGHT,
    SENDER_KEYS,
    CoreGrid,
    backdrop,
    broadcast,
    layouts_text,
    rows_and_columns,
)


def draw(problem: TtnnProblem, plan: Plan, cost: Cost) -> Picture:
    work, grid = Work.of(problem), CoreGrid(*problem.chip.grid)
    cores, sharing = (_two_d if plan.is_kind(Kind.MCAST_2D) else _one_d)(grid, work, plan)
    cuts = (
        Cut("The output", "share", "per_core", plan.per_core_M, plan.per_core_N),
        Cut("One core's share", "block", "out_block", plan.out_block_h, plan.out_block_w),
        Cut("One output block", "subblock", "out_subblock", plan.out_subblock_h, plan.out_subblock_w),
    )
    blocking = [
        *panels((work.mt, work.nt), cuts),
        *k_bar("K, for each output block", work.kt, "in0_block_w", plan.in0_block_w),
    ]
    title = grid.title(KINDS[plan.config_kind], plan.cores(work))
    caption = " ".join(filter(None, (sharing, layouts_text(problem), CAPTION)))
    return Picture(title, caption, HEIGHT, [backdrop(grid, SENDER_KEYS), cores, blocking])


def _two_d(grid: CoreGrid, work: Work, plan: Plan) -> tuple[Layer, str]:
    columns, rows = columns_and_rows(plan.transpose_mcast, plan.cores_m(work), plan.cores_n(work))
    across, down = "BA" if plan.transpose_mcast else ("A", "B")
    sharing = (
        f"The first core of each row reads {across} and multicasts it to the right; the first of each "
        f"column reads {down} and multicasts it down."
    )
    if is_l1_sharded(work.in0_mem):
        a_line, b_line = ("column", "row") if plan.transpose_mcast else ("row", "column")
        sharing = (
            f"In each {a_line}, the cores that hold A's shards multicast them in turn; the first core of "
            f"each {b_line} reads B and multicasts it."
        )
    return rows_and_columns(grid, columns, rows, across, shards=plan.k_shards(work)), sharing


def _one_d(grid: CoreGrid, work: Work, plan: Plan) -> tuple[Layer, str]:
    shared, own = ("A", "B") if plan.is_kind(Kind.MCAST_IN0) else ("B", "A")
    held = {"A": is_l1_sharded(work.in0_mem), "B": is_l1_sharded(work.in1_mem)}
    sending = (
        "The cores that hold A's shards multicast them in turn"
        if held[shared]
        else f"The first core reads {shared} and multicasts it to the others"
    )
    sharing = f"{sending}; each {'holds' if held[own] else 'reads'} its own {own}."
    return broadcast(grid, plan.grid_x, plan.cores(work), shared, plan.k_shards(work)), sharing

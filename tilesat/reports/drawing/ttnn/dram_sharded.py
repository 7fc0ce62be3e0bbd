"""A DRAM-sharded config: the cores that hold A, and the workers beside each bank."""

from collections.abc import Iterator

from tilesat.costmodel.cost import Cost
from tilesat.costmodel.ttnn.dram_sharded.plan import Plan, used_banks
from tilesat.costmodel.ttnn.options import TtnnProblem
from tilesat.costmodel.ttnn.work import Work
from tilesat.reports.drawing import palette
from tilesat.reports.drawing.marks import Box, Lines, Mark, Picture, Text, arrow
from tilesat.reports.drawing.ttnn.blocking import CAPTION, Cut, k_bar, panels
from tilesat.reports.drawing.ttnn.grid import GRID_HEIGHT, HEIGHT, SENDS, TOP, CoreGrid, backdrop, row_by_row
from tilesat.tables.cells import counted

_GRID_WIDTH = 260
_BANK_LEFT, _BANK_WIDTH, _WORKER_LEFT, _WORKER_PITCH = 300, 54, 376, 26
_KEYS = (
    (SENDS["A"], "holds A"),
    (palette.SKY, "holds output"),
    (palette.VIOLET, "holds both"),
    (palette.BLUE, "computes"),
)


def draw(problem: TtnnProblem, plan: Plan, cost: Cost) -> Picture:
    work, grid = Work.of(problem), CoreGrid(*problem.chip.grid, _GRID_WIDTH)
    cuts = (
        Cut("The output", "bank", "", 1, work.bank_tiles),
        Cut("One bank's columns", "worker", "", 1, plan.worker_tiles(work)),
        Cut("One worker's", "subblock", "", 1, plan.subblock_tiles(work)),
    )
    blocking = [
        *panels((1, work.nt), cuts),
        *k_bar("K, for each worker", work.kt, "in0_block_w", plan.in0_block_w),
    ]
    caption = (
        f"Each bank holds its own columns of B, and streams them to {_workers(plan)} beside it. The cores "
        "that hold A multicast its K blocks to all workers in turn, and the workers write their results into "
        f"the output's shards. The workers are cores of the same grid, which the library picks. {CAPTION}"
    )
    layers = [backdrop(grid, _KEYS), [*_shards(grid, work, plan), *_banks(problem, work, plan)], blocking]
    return Picture(grid.title("dram_sharded", plan.cores(work)), caption, HEIGHT, layers)


def _workers(plan: Plan) -> str:
    return counted(plan.num_workers_per_dram_bank, "worker")


def _shards(grid: CoreGrid, work: Work, plan: Plan) -> Iterator[Mark]:
    a_cores, output_cores = plan.in0_shard_cores, plan.output_cores(work)
    for index, core in enumerate(row_by_row(max(a_cores, output_cores), grid.columns)):
        if index >= a_cores:
            yield grid.core(*core, palette.SKY)
        else:
            yield from grid.labelled(*core, palette.VIOLET if index < output_cores else SENDS["A"], "A")
    below = TOP + grid.rows * grid.pitch + 14
    left = grid.core(0, 0, "").x
    yield Text(left, below, f"A: {counted(a_cores, 'shard')} of {counted(plan.shard_k_tiles(work), 'tile')}")
    yield Text(
        left, below + 16, f"Output: {counted(output_cores, 'shard')} of {counted(plan.per_core_N, 'tile')}"
    )


def _banks(problem: TtnnProblem, work: Work, plan: Plan) -> Iterator[Mark]:
    pitch = min(_WORKER_PITCH + 6, GRID_HEIGHT // problem.chip.banks)
    side, streams = min(pitch, _WORKER_PITCH) - 4, []
    yield Text(_BANK_LEFT, 8, "Banks and their workers", palette.MUTED, bold=True)
    for bank in range(problem.chip.banks):
        top, is_used = TOP + bank * pitch, bank < used_banks(work)
        fill, ink = (SENDS["B"], palette.WHITE) if is_used else (palette.IDLE, palette.MUTED)
        yield Box(_BANK_LEFT, top, _BANK_WIDTH, side, fill, radius=2)
        yield Text(_BANK_LEFT + _BANK_WIDTH / 2, top + side / 2, f"bank {bank}", ink, "middle", 10)
        if is_used:
            streams += arrow(_BANK_LEFT + _BANK_WIDTH, top + side / 2, _WORKER_LEFT - 3, top + side / 2)
            for worker in range(plan.num_workers_per_dram_bank):
                yield Box(_WORKER_LEFT + worker * _WORKER_PITCH, top, side, side, palette.BLUE, radius=4)
    yield Lines(streams, SENDS["B"], 1.5)

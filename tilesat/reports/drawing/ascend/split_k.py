"""The split-K plans: who takes which chunks of K, and how C is cut."""

from collections.abc import Iterator

from tilesat.costmodel.algebra import ceil_div
from tilesat.costmodel.ascend.plan import AscendProblem
from tilesat.costmodel.ascend.single_core_split_k import SingleCorePlan, rectangles_of
from tilesat.costmodel.ascend.split_k import SplitKPlan
from tilesat.costmodel.ascend.split_k_time import Grid, grid_of
from tilesat.costmodel.cost import Cost
from tilesat.reports.drawing import palette
from tilesat.reports.drawing.marks import Box, Mark, Picture, Text, bytes_text, cut_box
from tilesat.tables.cells import counted

_TOP, _SIDE = 52, 150
_CORES_WIDTH, _MOST_CORE_WIDTH = 500, 32
_PANEL_PITCH = 300
_OUTPUT_LEFT, _SLAB_LEFT = 560, 770
# A narrower bar has no room for its core's number.
_LEAST_LABELLED_WIDTH = 16


def draw(problem: AscendProblem, plan: SplitKPlan, cost: Cost) -> Picture:
    grid, m, n = grid_of(problem, plan), problem.matmul.m, problem.matmul.n
    block = min(plan.baseM, m), min(plan.baseN, n)
    slab = (min(plan.baseM * plan.stepM, m), n) if plan.holds_a else (m, min(plan.baseN * plan.stepN, n))
    marks = [
        *_cores(problem.chip.cores, plan, grid),
        *_panel(_OUTPUT_LEFT, "C, on every core", (m, n), slab, "slab"),
        *_panel(_SLAB_LEFT, "One slab", slab, block, "block"),
    ]
    held, streamed = "AB" if plan.holds_a else "BA"
    caption = (
        f"For each slab and chunk, a core holds that piece of {held} in L1, streams {streamed} past it, and "
        f"adds to its own fp32 copy of the slab ({bytes_text(grid.slab_bytes)}). The vector cores sum the "
        "copies in a fixed order. Sizes are in elements; the first chunk, slab and block are dark."
    )
    title = f"Split-K on {plan.usedCoreNum} of {problem.chip.cores} cores"
    return Picture(title, caption, _TOP + _SIDE + 22, [marks])


def draw_single_core(problem: AscendProblem, plan: SingleCorePlan, cost: Cost) -> Picture:
    rectangles, matmul = rectangles_of(problem, plan), problem.matmul
    height, width = min(rectangles.height, matmul.m), min(rectangles.width, matmul.n)
    band = min(plan.baseM * plan.stepM, height), width
    block = min(plan.baseM, height), min(plan.baseN, width)
    marks = [
        *_panel(0, "C", (matmul.m, matmul.n), (height, width), "rectangle"),
        *_panel(_PANEL_PITCH, "One core's rectangle", (height, width), band, "band"),
        *_panel(2 * _PANEL_PITCH, "One band", band, block, "block"),
    ]
    caption = (
        f"K is cut into {counted(ceil_div(matmul.k, plan.chunk_k), 'chunk')} of {plan.chunk_k}. For each "
        "band and chunk, a core holds that piece of A in L1, streams B past it, and adds to the band's fp32 "
        "sums. Sizes are in elements; the first rectangle, band and block are dark."
    )
    title = f"Single-core split-K on {rectangles.count} of {problem.chip.cores} cores"
    return Picture(title, caption, _TOP + _SIDE + 22, [marks])


def _cores(chip_cores: int, plan: SplitKPlan, grid: Grid) -> Iterator[Mark]:
    """A bar for each core, as long as its chunks."""
    chunks = f"{counted(grid.chunks, 'chunk')} of {plan.chunk_k}, in {counted(grid.rounds, 'round')}"
    yield Text(0, 8, "K, core by core", bold=True)
    yield Text(0, 26, f"{chunks}; grey is idle", palette.MUTED)
    pitch = min(_MOST_CORE_WIDTH, _CORES_WIDTH / chip_cores)
    width = max(1, round(0.8 * pitch))
    for core in range(chip_cores):
        left = round(core * pitch)
        yield Box(left, _TOP, width, _SIDE, palette.IDLE)
        if core < plan.usedCoreNum:
            taken = grid.rounds - (core >= grid.last_chunks)
            yield from cut_box(left, _TOP, width, round(_SIDE * taken / grid.rounds), 1, 1 / taken)
        if width >= _LEAST_LABELLED_WIDTH:
            yield Text(left + width / 2, _TOP + _SIDE + 12, str(core), palette.MUTED, "middle")


def _panel(left: int, title: str, whole: tuple[int, int], part: tuple[int, int], noun: str) -> Iterator[Mark]:
    (rows, columns), (part_rows, part_columns) = whole, part
    height, width = (max(14, round(_SIDE * size / max(whole))) for size in whole)
    count = ceil_div(rows, part_rows) * ceil_div(columns, part_columns)
    yield Text(left, 8, f"{title}: {rows}x{columns}", bold=True)
    yield Text(left, 26, f"in {counted(count, noun)} of {part_rows}x{part_columns}", palette.MUTED)
    yield from cut_box(left, _TOP, width, height, part_columns / columns, part_rows / rows)

"""The config that TT-NN 0.81.1 picks when it is given neither a program config nor a core grid."""

from collections.abc import Iterator
from dataclasses import asdict

from tilesat.costmodel.algebra import ceil_div
from tilesat.costmodel.problem import Pins
from tilesat.costmodel.tensix import TILE_BYTES, divisors
from tilesat.costmodel.ttnn.minimal.plan import Plan as MinimalPlan
from tilesat.costmodel.ttnn.multicast.plan import Plan
from tilesat.costmodel.ttnn.options import Layout, Op, TtnnProblem, with_each_weight_layout, with_options
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.work import Work

NARROW_RATIO = 8
# Height and width, in the library's order of preference.
SUBBLOCKS = (
    *((4, 2), (2, 4), (8, 1), (1, 8), (7, 1), (1, 7), (3, 2), (2, 3), (6, 1), (1, 6)),
    *((5, 1), (1, 5), (2, 2), (4, 1), (1, 4), (3, 1), (1, 3), (2, 1), (1, 2), (1, 1)),
)


def baseline_problem(problem: TtnnProblem) -> TtnnProblem:
    """The library's default never fuses a batch, and is for an interleaved B."""
    return with_options(with_each_weight_layout(problem)[0], fuse_batch=0)


def baseline(problem: TtnnProblem) -> Pins | None:
    """What ttnn.matmul picks is known for DRAM-interleaved tensors only."""
    problem = baseline_problem(problem)
    options = problem.options
    if options.op == Op.MINIMAL:
        return asdict(minimal_default(problem))
    is_known = options.in0_mem == options.in1_mem == options.out_mem == Layout.DRAM_INTERLEAVED
    return asdict(default_plan(problem)) if is_known else None


def minimal_default(problem: TtnnProblem) -> MinimalPlan:
    work = Work.of(problem)
    subblock = (2, 2) if work.fp32_dest_acc else (4, 2) if work.batch * work.mt > work.nt else (2, 4)
    return MinimalPlan(int(Kind.MINIMAL), *problem.chip.grid, 8, 8, 8, *subblock)


def default_plan(problem: TtnnProblem) -> Plan:
    """For a batch that is not fused. It may break the L1 rule, as the library's own estimate lets it."""
    work = Work.of(problem)
    columns, rows = problem.chip.grid
    kind, per_core_m, per_core_n, k_widths = _share(work, columns, rows)
    height, width, k_width = next(
        (
            (height, width, k_width)
            for height, width in _blocks(per_core_m, per_core_n)
            for k_width in k_widths
            if _estimated_l1_bytes(work, height, width, k_width) < work.free_l1_bytes
        ),
        (1, 1, 1),
    )
    subblock = next(
        (sub_h, sub_w)
        for sub_h, sub_w in SUBBLOCKS
        if height % sub_h == 0 and width % sub_w == 0 and sub_h * sub_w <= work.register_tiles
    )
    return Plan(int(kind), columns, rows, k_width, per_core_m, per_core_n, height, width, *subblock)


def _share(work: Work, columns: int, rows: int) -> tuple[Kind, int, int, tuple[int, ...]]:
    """The kind, a core's tiles along M and N, and the values of in0_block_w to try."""
    shorter, longer = sorted((work.mt, work.nt))
    if longer // shorter <= NARROW_RATIO and shorter > 1:
        widest = work.kt // columns if work.kt % columns == 0 else 1
        return Kind.MCAST_2D, ceil_div(work.mt, rows), ceil_div(work.nt, columns), divisors(widest)[::-1]
    k_widths = (2 if work.kt % 2 == 0 else 1,)
    if work.nt > work.mt:
        return Kind.MCAST_IN0, work.mt, ceil_div(work.nt, columns * rows), k_widths
    return Kind.MCAST_IN1, ceil_div(work.mt, columns * rows), work.nt, k_widths


def _blocks(per_core_m: int, per_core_n: int) -> Iterator[tuple[int, int]]:
    """The squarest block of each area, largest first. Of two as square, the library keeps the later."""
    squarest: dict[int, tuple[int, int]] = {}
    widths = _in_library_order(per_core_n)
    for height in _in_library_order(per_core_m):
        for width in widths:
            area = height * width
            if area not in squarest or height + width <= sum(squarest[area]):
                squarest[area] = (height, width)
    return (squarest[area] for area in sorted(squarest, reverse=True))


def _in_library_order(size: int) -> list[int]:
    return [size, 1, *divisors(size)[-2:0:-1]]


def _estimated_l1_bytes(work: Work, height: int, width: int, k_width: int) -> int:
    """The library's estimate, which is not what it goes on to allocate."""
    partial = TILE_BYTES["fp32"] if work.fp32_dest_acc else max(TILE_BYTES["bf16"], work.out_tile_bytes)
    a_buffers = 2 if work.trans_a else 1
    inputs = 2 * k_width * (a_buffers * height * work.a_tile_bytes + width * work.b_tile_bytes)
    return int(inputs + height * width * (work.a_tile_bytes + partial) + width * work.bias_tile_bytes)

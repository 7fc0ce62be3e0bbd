"""The time of a single-core split-K plan: that of a core with a whole rectangle, or of the memory."""

from dataclasses import dataclass

from tilesat.costmodel.algebra import Value, ceil_div, maximum, minimum, ps_per_byte, scale
from tilesat.costmodel.ascend.dtypes import ACCUMULATOR_BYTES, OUTPUT_BYTES, ps_of
from tilesat.costmodel.ascend.memory import cold_start_ps, first_read_bytes, memory_times_ps, missed_bytes
from tilesat.costmodel.ascend.operands import Operand, footprint_of, spilled_share
from tilesat.costmodel.ascend.pipes import (
    conversion_ps,
    issue_ps,
    line_crossing_share,
    load_ps,
    unaligned_write_ps,
)
from tilesat.costmodel.ascend.plan import AscendProblem
from tilesat.costmodel.ascend.single_core_split_k import Rectangles, SingleCorePlan, rectangles_of
from tilesat.costmodel.ascend.split_k_time import (
    PARTS,
    Sweep,
    blockwise_compute_ps,
    partial_sums_ps,
    read_bytes,
    spilled_parts,
    sweep_ps,
)


@dataclass(frozen=True)
class SingleCoreWork:
    rectangles: Rectangles
    bands: Value
    chunks: Value
    # A chunk of K over all bands of a rectangle. The last chunk may be shorter.
    whole: Sweep
    last: Sweep
    l2_ps: Value
    hbm_ps: Value
    memory_ps: Value


def _sweep_of(
    problem: AscendProblem, plan: SingleCorePlan, height: Value, width: Value, depth: Value
) -> Sweep:
    chip, footprint = problem.chip, footprint_of(problem)
    block_rows, block_columns = ceil_div(height, plan.baseM), ceil_div(width, plan.baseN)
    bands, b_loads = ceil_div(block_rows, plan.stepM), ceil_div(block_columns, plan.stepN)
    steps = block_rows * block_columns * ceil_div(depth, plan.baseK)

    def once_ps(operand: Operand, size: Value, loads: Value) -> Value:
        """The time to read an operand once. Cores that share a piece ask together, so all wait for a miss."""
        miss_share = first_read_bytes(problem, operand) / operand.size_bytes
        missed_byte_ps = ps_per_byte(chip.miss_gb_s) * chip.shared_miss_slowdown
        element_ps = operand.kind.stored_bytes * miss_share * missed_byte_ps
        piece_ps = load_ps(problem, operand, ceil_div(size, loads), depth, 1)
        return loads * piece_ps + scale(size * depth, element_ps)

    b_ps = bands * once_ps(footprint.b, width, b_loads)
    # A load several blocks wide has no second buffer, so the cube waits for that load as it does for A.
    waited_b_ps = (plan.stepN > 1) * b_ps
    return Sweep(
        *blockwise_compute_ps(problem, plan, height, width, depth),
        fixpipe_ps=partial_sums_ps(problem, block_rows * block_columns, height * width),
        streamed_load_ps=(plan.stepN == 1) * b_ps,
        held_load_ps=once_ps(footprint.a, height, bands) + waited_b_ps,
        scalar_ps=issue_ps(problem, steps, bands * b_loads),
        calls_ps=bands * ps_of(chip.single_core_call_us),
    )


def work_of(problem: AscendProblem, plan: SingleCorePlan, rectangles: Rectangles) -> SingleCoreWork:
    chip, matmul, footprint = problem.chip, problem.matmul, footprint_of(problem)
    height, width = minimum(rectangles.height, matmul.m), minimum(rectangles.width, matmul.n)
    band_rows, chunks = plan.baseM * plan.stepM, ceil_div(matmul.k, plan.chunk_k)
    bands = ceil_div(height, band_rows)
    edge_bands = ceil_div((matmul.m - 1) % height + 1, band_rows)

    a_bytes, a_miss_bytes = read_bytes(problem, plan, footprint.a, chunks, matmul.m, plan.baseM, plan.stepM)
    b_bytes, b_miss_bytes = read_bytes(problem, plan, footprint.b, chunks, matmul.n, plan.baseN, plan.stepN)
    b_reads = (rectangles.rows - 1) * bands + edge_bands
    # The cores move along K together, so only a further band finds that B has left L2.
    b_spilled = round(missed_bytes(chip, footprint.b, spilled_share(chip, footprint.b.size_bytes)))
    # Every chunk adds all of C as fp32. The sums of the bands under way must stay in L2 meanwhile.
    partial_bytes = ACCUMULATOR_BYTES * matmul.m * matmul.n * chunks
    live_bytes = ACCUMULATOR_BYTES * matmul.n * rectangles.rows * minimum(band_rows, height)
    spill_bytes = 2 * partial_bytes // PARTS * spilled_parts(problem, live_bytes)
    memory_times = memory_times_ps(
        problem,
        rectangles.columns * a_bytes + b_reads * b_bytes + partial_bytes,
        a_miss_bytes + b_miss_bytes + (bands - 1) * b_spilled + spill_bytes,
    )
    depths = plan.chunk_k, (matmul.k - 1) % plan.chunk_k + 1
    whole, last = (_sweep_of(problem, plan, height, width, depth) for depth in depths)
    return SingleCoreWork(rectangles, bands, chunks, whole, last, *memory_times)


def unaligned_rows_ps(problem: AscendProblem, rectangles: Rectangles) -> Value:
    """Unaligned rows of C cost as much as in a tiled plan. Timings show that only one chunk pays this."""
    chip, matmul, out_bytes = problem.chip, problem.matmul, OUTPUT_BYTES[problem.matmul.out_dtype]
    row_bytes = maximum(minimum(rectangles.width, matmul.n) * out_bytes, chip.row_alignment_bytes)
    size_bytes = minimum(rectangles.height, matmul.m) * row_bytes
    return unaligned_write_ps(chip, size_bytes, line_crossing_share(chip, matmul.n * out_bytes))


def cast_ps(problem: AscendProblem, plan: SingleCorePlan) -> Value:
    """After a barrier, the vector cores of all cores launched turn the fp32 sums into the output."""
    chip, matmul, footprint = problem.chip, problem.matmul, footprint_of(problem)
    if matmul.out_dtype == "fp32":
        return ps_of(chip.vector_start_us)
    moved_bytes = ACCUMULATOR_BYTES * matmul.m * matmul.n + footprint.c_bytes
    cores_ps = ceil_div(scale(moved_bytes, ps_per_byte(chip.cast_gb_s)), plan.usedCoreNum)
    hbm_ps = round(moved_bytes * footprint.spilled_share * ps_per_byte(chip.hbm_gb_s))
    return ps_of(chip.vector_start_us) + maximum(cores_ps, hbm_ps)


def total_ps(problem: AscendProblem, plan: SingleCorePlan, work: SingleCoreWork) -> Value:
    first_ps, later_ps = (sweep_ps(problem, plan, work.whole, adds) for adds in (False, True))
    sweeps_ps = first_ps + maximum(0, work.chunks - 2) * later_ps + sweep_ps(problem, plan, work.last, True)
    sweeps_ps = sweeps_ps + unaligned_rows_ps(problem, work.rectangles)
    start_ps = ps_of(problem.chip.launch_us) + conversion_ps(problem, plan.usedCoreNum)
    return start_ps + maximum(work.memory_ps, cold_start_ps(problem) + sweeps_ps) + cast_ps(problem, plan)


def time_ps(problem: AscendProblem, plan: SingleCorePlan) -> Value:
    return total_ps(problem, plan, work_of(problem, plan, rectangles_of(problem, plan)))

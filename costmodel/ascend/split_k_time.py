"""The time of a deterministic split-K plan. Every core sweeps all of C, so edge blocks count as they are."""

from dataclasses import dataclass, replace

from tilesat.costmodel.algebra import (
    Value,
    ceil_div,
    known_at_least,
    maximum,
    minimum,
    ps_per_byte,
    round_up,
    scale,
    shape_term,
    where,
)
from tilesat.costmodel.ascend.dtypes import ACCUMULATOR_BYTES, INPUT_TYPES, ps_of
from tilesat.costmodel.ascend.memory import (
    cold_start_ps,
    first_read_bytes,
    memory_times_ps,
    missed_bytes,
    partial_line_bytes,
    row_segments,
    short_row_bytes,
)
from tilesat.costmodel.ascend.operands import MIB, Operand, footprint_of
from tilesat.costmodel.ascend.pipes import (
    conversion_ps,
    handshake_ps,
    issue_ps,
    l0_half_elements,
    line_crossing_share,
    load_ps,
    mac_ps,
    mmad_head_ps,
    mte1_ps,
    unaligned_write_ps,
)
from tilesat.costmodel.ascend.plan import FRACTAL, AscendProblem
from tilesat.costmodel.ascend.split_k import BLOCK_SIDE, ChunkPlan, SplitKPlan

# A share that depends on the plan is counted in these parts.
PARTS = 256


@dataclass(frozen=True)
class Grid:
    """How a plan cuts C and K."""

    block_rows: Value
    block_columns: Value
    slabs: Value
    slab_bytes: Value
    last_slab_bytes: Value
    chunks: Value
    rounds: Value
    last_chunks: Value


@dataclass(frozen=True)
class Sweep:
    """The times of one chunk of K, swept over all of the core's part of C."""

    cube_ps: Value
    mte1_ps: Value
    # The cube and MTE1 together, overlapped as far as the two halves of L0A and L0B allow.
    compute_ps: Value
    fixpipe_ps: Value
    streamed_load_ps: Value
    held_load_ps: Value
    scalar_ps: Value
    # Each slab is one call of the Matmul API, whose scalar code runs before its first load.
    calls_ps: Value
    # What unaligned rows of the partial sums add to Fixpipe's time.
    unaligned_ps: Value = 0
    # The streamed loads for which the cube waits, one at the start of each call. MTE2 works in order, and A
    # comes first. A held A must wait for its only buffer to be free, and so holds up the first load of B.
    first_load_ps: Value = 0


@dataclass(frozen=True)
class SplitKWork:
    grid: Grid
    whole: Sweep
    last: Sweep
    l2_ps: Value
    hbm_ps: Value
    memory_ps: Value


def grid_of(problem: AscendProblem, plan: SplitKPlan) -> Grid:
    m, k, n = problem.matmul.m, problem.matmul.k, problem.matmul.n
    height, width = plan.baseM * plan.stepM, plan.baseN * plan.stepN
    # The pieces in L1 limit how long a chunk can be.
    l1_rows = where(plan.holds_a, height + 2 * plan.baseN, 2 * plan.baseM + width)
    l1_elements = int(problem.chip.l1_bytes / INPUT_TYPES[problem.matmul.dtype].data_bytes)
    chunks = known_at_least(ceil_div(k, plan.chunk_k), ceil_div(k * l1_rows, l1_elements))
    return Grid(
        block_rows=ceil_div(m, plan.baseM),
        block_columns=ceil_div(n, plan.baseN),
        slabs=where(plan.holds_a, ceil_div(m, height), ceil_div(n, width)),
        slab_bytes=ACCUMULATOR_BYTES * where(plan.holds_a, minimum(height, m) * n, minimum(width, n) * m),
        last_slab_bytes=ACCUMULATOR_BYTES
        * where(plan.holds_a, ((m - 1) % height + 1) * n, ((n - 1) % width + 1) * m),
        chunks=chunks,
        rounds=ceil_div(chunks, plan.usedCoreNum),
        last_chunks=(chunks - 1) % plan.usedCoreNum + 1,
    )


def compute_ps(
    problem: AscendProblem, plan: ChunkPlan, height: Value, width: Value, padded_k: Value, steps: Value
) -> tuple[Value, Value, Value]:
    """For a part of C: the time of the cube, of MTE1, and of both together."""
    chip, kind = problem.chip, INPUT_TYPES[problem.matmul.dtype]
    padded_m, padded_n = round_up(height, FRACTAL), round_up(width, FRACTAL)
    block_rows, block_columns = ceil_div(height, plan.baseM), ceil_div(width, plan.baseN)
    area = minimum(plan.baseM, padded_m) * minimum(plan.baseN, padded_n)
    cube_ps = mac_ps(chip, kind, padded_m * padded_n * padded_k) + steps * mmad_head_ps(chip, area)
    feed_ps = mte1_ps(chip, kind, padded_m * block_columns, padded_n * block_rows, padded_k, steps)
    round_trips_ps = cube_ps + feed_ps + steps * handshake_ps(chip, area)
    return cube_ps, feed_ps, maximum(cube_ps, feed_ps, ceil_div(round_trips_ps, 2))


def blockwise_compute_ps(
    problem: AscendProblem, plan: ChunkPlan, height: Value, width: Value, depth: Value
) -> tuple[Value, Value, Value]:
    """As `compute_ps`. A thin edge block waits for MTE1, and the whole blocks cannot make up for that."""
    padded_k, steps = (
        round_up(depth, INPUT_TYPES[problem.matmul.dtype].k_alignment),
        ceil_div(depth, plan.baseK),
    )

    # The rules allow no other block, and a constant one keeps the solver's model small.
    plan = replace(plan, baseM=BLOCK_SIDE, baseN=BLOCK_SIDE)

    def kinds(size: Value) -> tuple[tuple[Value, Value], ...]:
        return (BLOCK_SIDE, (size - 1) // BLOCK_SIDE), ((size - 1) % BLOCK_SIDE + 1, 1)

    blocks = [
        [rows * columns * each for each in compute_ps(problem, plan, tall, wide, padded_k, steps)]
        for tall, rows in kinds(height)
        for wide, columns in kinds(width)
    ]
    cube_ps, feed_ps, both_ps = map(sum, zip(*blocks, strict=True))
    return cube_ps, feed_ps, both_ps


def partial_sums_ps(problem: AscendProblem, blocks: Value, elements: Value) -> Value:
    """Fixpipe's time to write these blocks as fp32."""
    chip = problem.chip
    written_ps = scale(ACCUMULATOR_BYTES * elements, ps_per_byte(chip.fixpipe_gb_s))
    return blocks * ps_of(chip.fixpipe_latency_us) + written_ps


def _fixpipe_ps(problem: AscendProblem, grid: Grid) -> Value:
    return partial_sums_ps(problem, grid.block_rows * grid.block_columns, problem.matmul.m * problem.matmul.n)


@shape_term
def _unaligned_sums_ps(problem: AscendProblem) -> Value:
    """The rows of a slab are padded only to whole fractals, so they may cross the lines of L2."""
    chip, matmul = problem.chip, problem.matmul
    share = line_crossing_share(chip, ACCUMULATOR_BYTES * round_up(matmul.n, FRACTAL))
    return unaligned_write_ps(chip, ACCUMULATOR_BYTES * matmul.m * matmul.n, share)


def sweep_of(problem: AscendProblem, plan: SplitKPlan, grid: Grid, depth: Value, miss_ps: Value) -> Sweep:
    matmul, footprint = problem.matmul, footprint_of(problem)
    steps = grid.block_rows * grid.block_columns * ceil_div(depth, plan.baseK)

    a_pieces = where(plan.holds_a, grid.slabs, grid.block_rows)
    b_pieces = where(plan.holds_a, grid.block_columns, grid.slabs)
    a_piece_ps = load_ps(problem, footprint.a, ceil_div(matmul.m, a_pieces), depth, 1)
    b_piece_ps = load_ps(problem, footprint.b, ceil_div(matmul.n, b_pieces), depth, 1)
    a_ps, b_ps = a_pieces * a_piece_ps, b_pieces * b_piece_ps
    streamed_loads = grid.slabs * where(plan.holds_a, grid.block_columns, grid.block_rows)
    return Sweep(
        *blockwise_compute_ps(problem, plan, matmul.m, matmul.n, depth),
        fixpipe_ps=_fixpipe_ps(problem, grid),
        unaligned_ps=_unaligned_sums_ps(problem),
        streamed_load_ps=grid.slabs * where(plan.holds_a, b_ps, a_ps) + miss_ps,
        first_load_ps=where(plan.holds_a, grid.slabs * b_piece_ps, 0),
        held_load_ps=where(plan.holds_a, a_ps, b_ps),
        scalar_ps=issue_ps(problem, steps, streamed_loads),
        calls_ps=grid.slabs * ps_of(problem.chip.api_call_us),
    )


def spilled_parts(problem: AscendProblem, size_bytes: Value) -> Value:
    """`spilled_share` of a size that depends on the plan."""
    l2_bytes, start = problem.chip.l2_mib * MIB, problem.chip.l2_spill_start
    part_bytes = max(1, round(2 * (1 - start) * l2_bytes / PARTS))
    return minimum(PARTS, maximum(0, size_bytes - round(start * l2_bytes)) // part_bytes)


def read_bytes(
    problem: AscendProblem,
    plan: ChunkPlan,
    operand: Operand,
    chunks: Value,
    size: int,
    base: Value,
    step: Value,
) -> tuple[Value, Value]:
    """What one read of an operand costs L2, and what the first costs HBM. `size` is along M or N."""
    along_k, across = (chunks, plan.baseK, plan.stepKa), (ceil_div(size, base * step), base, step)
    segments = row_segments(operand, *(along_k if operand.k_is_contiguous else across))
    return (
        operand.size_bytes + partial_line_bytes(problem.chip, operand, segments),
        first_read_bytes(problem, operand) + short_row_bytes(problem, operand, segments),
    )


def work_of(problem: AscendProblem, plan: SplitKPlan) -> SplitKWork:
    chip, matmul, footprint = problem.chip, problem.matmul, footprint_of(problem)
    grid = grid_of(problem, plan)
    a_bytes, a_miss_bytes = read_bytes(
        problem, plan, footprint.a, grid.chunks, matmul.m, plan.baseM, plan.stepM
    )
    b_bytes, b_miss_bytes = read_bytes(
        problem, plan, footprint.b, grid.chunks, matmul.n, plan.baseN, plan.stepN
    )
    reread_bytes = (grid.slabs - 1) * where(plan.holds_a, b_bytes, a_bytes)
    # Every chunk writes all of C as fp32, and every core's copy is read back.
    partial_bytes = ACCUMULATOR_BYTES * matmul.m * matmul.n * (grid.chunks + plan.usedCoreNum)
    # Between two reads of the streamed operand, the held one and every core's slab pass through L2 as well.
    passing_bytes = footprint.a.size_bytes + footprint.b.size_bytes + plan.usedCoreNum * grid.slab_bytes
    a_part, b_part = (round(missed_bytes(chip, each, 1 / PARTS)) for each in (footprint.a, footprint.b))
    lost_bytes = where(plan.holds_a, b_part, a_part) * spilled_parts(problem, passing_bytes)
    miss_bytes = a_miss_bytes + b_miss_bytes + (grid.slabs - 1) * lost_bytes
    # Each core has two slabs.
    slab_parts = spilled_parts(problem, 2 * plan.usedCoreNum * grid.slab_bytes)
    # A slab that has left L2 goes to HBM and comes back; further chunks add to it while it is fresh.
    spill_bytes = 2 * ACCUMULATOR_BYTES * matmul.m * matmul.n * plan.usedCoreNum // PARTS * slab_parts
    l2_ps, hbm_ps, memory_ps = memory_times_ps(
        problem, a_bytes + b_bytes + reread_bytes + partial_bytes, miss_bytes + spill_bytes
    )

    miss_ps = scale(miss_bytes // grid.chunks, ps_per_byte(chip.miss_gb_s))
    whole_k = minimum(plan.chunk_k, matmul.k)
    last_k = where(grid.last_chunks == 1, (matmul.k - 1) % plan.chunk_k + 1, whole_k)
    whole, last = (sweep_of(problem, plan, grid, depth, miss_ps) for depth in (whole_k, last_k))
    return SplitKWork(grid, whole, last, l2_ps, hbm_ps, memory_ps)


def output_ps(problem: AscendProblem, sweep: Sweep, adds: Value) -> Value:
    """A core's first chunk writes its slab, and the later ones add to it atomically.

    An unaligned write already reads the line that it changes, so the two slowdowns do not add up.
    """
    atomic_ps = where(adds, scale(sweep.fixpipe_ps, problem.chip.atomic_add_slowdown), 0)
    return maximum(atomic_ps, sweep.fixpipe_ps + sweep.unaligned_ps)


def sweep_ps(problem: AscendProblem, plan: ChunkPlan, sweep: Sweep, adds: Value) -> Value:
    """The time of a sweep. Only a second L0C buffer hides Fixpipe, and nothing hides the held load."""
    fixpipe_ps = output_ps(problem, sweep, adds)
    busy_ps = maximum(sweep.compute_ps + where(plan.dbL0C == 2, 0, fixpipe_ps), fixpipe_ps)
    slowest_ps = maximum(sweep.first_load_ps + busy_ps, sweep.streamed_load_ps, sweep.scalar_ps)
    return sweep.calls_ps + sweep.held_load_ps + slowest_ps


def reduction_ps(problem: AscendProblem, plan: SplitKPlan, grid: Grid) -> Value:
    """The time to add up the cores' copies of the slabs. A vector core fetches the copies one by one.

    Nothing hides the last slab's sum. The other slabs' sums run beside the cube's work, and delay its loads.
    """
    chip, byte_ps = problem.chip, ps_per_byte(problem.chip.l2_gb_s)
    share = chip.split_k_sum_exposed_share
    all_bytes = ACCUMULATOR_BYTES * problem.matmul.m * problem.matmul.n
    sum_ps = scale(all_bytes, byte_ps * share) + scale(grid.last_slab_bytes, byte_ps * (1 - share))
    return ps_of(chip.split_k_start_us) + plan.usedCoreNum * (ps_of(chip.split_k_copy_us) + sum_ps)


def least_sweeps_ps(problem: AscendProblem, plan: SplitKPlan, grid: Grid) -> Value:
    """A floor for the solver: an even share of K, with no latency, in the longest steps that L0 holds."""
    chip, matmul, kind = problem.chip, problem.matmul, INPUT_TYPES[problem.matmul.dtype]
    depth, blocks = matmul.k // plan.usedCoreNum, grid.block_rows * grid.block_columns
    steps = blocks * ceil_div(depth * maximum(plan.baseM, plan.baseN), l0_half_elements(problem))
    *_, both_ps = compute_ps(problem, plan, matmul.m, matmul.n, depth, steps)
    held, streamed = where(plan.holds_a, matmul.m, matmul.n), where(plan.holds_a, matmul.n, matmul.m)
    held_ps, streamed_ps = (
        scale(rows * depth, kind.data_bytes * ps_per_byte(chip.load_gb_s))
        for rows in (held, grid.slabs * streamed)
    )
    return held_ps + maximum(both_ps, streamed_ps, grid.rounds * _fixpipe_ps(problem, grid))


def total_ps(problem: AscendProblem, plan: SplitKPlan, work: SplitKWork) -> Value:
    """As in a tiled plan, each round takes the longer of a core's sweep and its share of the traffic."""
    chip, grid = problem.chip, work.grid
    chunk_memory_ps = work.memory_ps // grid.chunks
    first_ps, later_ps = (
        maximum(sweep_ps(problem, plan, work.whole, adds), plan.usedCoreNum * chunk_memory_ps)
        for adds in (False, True)
    )
    whole_ps = minimum(1, grid.rounds - 1) * first_ps + maximum(0, grid.rounds - 2) * later_ps
    last_path_ps = cold_start_ps(problem) + sweep_ps(problem, plan, work.last, grid.rounds > 1)
    last_ps = maximum(last_path_ps, grid.last_chunks * chunk_memory_ps)
    sweeps_ps = known_at_least(whole_ps + last_ps, least_sweeps_ps(problem, plan, grid))
    rounds_ps = maximum(work.memory_ps, sweeps_ps)
    start_ps = ps_of(chip.launch_us) + conversion_ps(problem, plan.usedCoreNum)
    return start_ps + rounds_ps + reduction_ps(problem, plan, grid)


def time_ps(problem: AscendProblem, plan: SplitKPlan) -> Value:
    return total_ps(problem, plan, work_of(problem, plan))

"""The traffic of the whole chip through L2 and HBM."""

import math
from dataclasses import dataclass
from functools import lru_cache

from tilesat.costmodel.algebra import (
    Value,
    ceil_div,
    known_at_least,
    maximum,
    minimum,
    negate,
    ps_per_byte,
    scale,
    shape_term,
    tabulate,
    where,
)
from tilesat.costmodel.ascend.dtypes import (
    ACCUMULATOR_BYTES,
    DATA_BLOCK_BYTES,
    INPUT_TYPES,
    OUTPUT_BYTES,
    ps_of,
)
from tilesat.costmodel.ascend.groups import product_count, total_rows
from tilesat.costmodel.ascend.kernels import abilities, dequantises_on_vector_cores
from tilesat.costmodel.ascend.operands import MIB, Operand, footprint_of, spilled_share
from tilesat.costmodel.ascend.plan import AscendProblem, Plan
from tilesat.costmodel.ascend.tiles import WINDOW_ROWS, Walk
from tilesat.hwprofiles.ascend import AscendChip


@dataclass(frozen=True)
class Traffic:
    # The bytes that L2 serves for each operand, with the cost of lines that are used only in part.
    a_l2_bytes: Value
    b_l2_bytes: Value
    # The L2 misses, counted once for each core that waits for them. HBM serves a miss only once.
    awaited_bytes: Value
    l2_ps: Value
    hbm_ps: Value
    # The least time in which L2 and HBM together move all of the traffic.
    memory_ps: Value


@dataclass(frozen=True)
class RowSegments:
    """The loads cut each stored row of an operand into `count` contiguous segments."""

    count: Value
    segment_bytes: Value
    # How many times 2 divides `segment_bytes`.
    alignment_bits: Value


def stage_room(problem: AscendProblem, plan: Plan) -> Value:
    """The elements that one L1 stage can hold."""
    elements = int(problem.chip.l1_bytes / INPUT_TYPES[problem.matmul.dtype].data_bytes)
    return maximum(1, elements // plan.l1BufferNum)


def loads_along_k(problem: AscendProblem, plan: Plan) -> tuple[Value, Value]:
    """The L1 loads that cover K, for A and for B. The two operands' stages must fit L1 together."""
    k, room = problem.matmul.k, stage_room(problem, plan)
    a_height, b_width = where(plan.keeps_a, 0, plan.baseM), where(plan.keeps_b, 0, plan.baseN)
    if abilities(problem).independent_steps:
        a_least = ceil_div(k * a_height, maximum(1, room - b_width * plan.baseK * plan.stepKb))
        b_least = ceil_div(k * b_width, maximum(1, room - a_height * plan.baseK * plan.stepKa))
    else:
        a_least = b_least = ceil_div(k * (a_height + b_width), room)
    steps = ceil_div(k, plan.baseK)
    return (
        known_at_least(ceil_div(steps, plan.stepKa), a_least),
        known_at_least(ceil_div(steps, plan.stepKb), b_least),
    )


@lru_cache(maxsize=4096)
def _alignment_bits(size: int) -> int:
    return (size & -size).bit_length() - 1


def row_segments(operand: Operand, count: Value, base: Value, repeats: Value) -> RowSegments:
    base_bytes = operand.kind.bytes_of(base)
    alignment_bits = tabulate(_alignment_bits, base_bytes) + tabulate(_alignment_bits, repeats)
    return RowSegments(count, base_bytes * repeats, alignment_bits)


def partial_line_bytes(chip: AscendChip, operand: Operand, segments: RowSegments) -> Value:
    """L2 serves aligned pieces of a line. Each halving of a segment's alignment makes one more."""
    line_bits, block_bits = _alignment_bits(chip.l2_line_bytes), _alignment_bits(DATA_BLOCK_BYTES)
    pitch_bits = minimum(maximum(tabulate(_alignment_bits, operand.pitch_bytes), block_bits), line_bits)
    best_bits = where(operand.pitch_bytes % chip.row_alignment_bytes == 0, line_bits, pitch_bits)
    is_cut = segments.count > 1
    bits = where(is_cut, minimum(maximum(segments.alignment_bits, block_bits), best_bits), pitch_bits)
    count = where(is_cut, maximum(segments.count, 2), 1)
    piece_bytes = operand.strided_rows * chip.l2_line_bytes / 2 * chip.partial_line_share
    if operand.is_plain_b:
        return scale(count * (line_bits - bits), piece_bytes)
    # Along K the same core reads the other half of a line next, and along M the next core reads it at once.
    halves, smaller = minimum(1, line_bits - bits), maximum(0, line_bits - 1 - bits)
    return scale(count * halves, piece_bytes * chip.near_line_share) + scale(count * smaller, piece_bytes)


def short_row_bytes(problem: AscendProblem, operand: Operand, segments: RowSegments) -> Value:
    """HBM slows down when a row is cut into segments shorter than its bursts."""
    chip, miss_share = problem.chip, footprint_of(problem).first_miss_share(operand)
    lacking = (segments.count - 1) * maximum(0, chip.hbm_row_bytes - segments.segment_bytes)
    return scale(lacking, operand.strided_rows * chip.hbm_short_row_share * miss_share)


def missed_bytes(chip: AscendChip, operand: Operand, spilled: float) -> float:
    """What one read costs HBM if the share `spilled` has left L2. Rows on one HBM channel must queue."""
    is_aliased = negate(operand.is_nz) & (operand.pitch_bytes % chip.aliased_pitch_bytes == 0)
    return operand.size_bytes * spilled * where(is_aliased, chip.aliased_pitch_slowdown, 1)


@shape_term
def first_read_bytes(problem: AscendProblem, operand: Operand) -> int:
    """HBM is slow with long rows that start inside a data block."""
    chip, footprint, pitch = problem.chip, footprint_of(problem), operand.pitch_bytes
    spilled = footprint.spilled_share
    # Aliasing has been timed only on data that overflows L2, so the rest of a cold read does not pay it.
    cold_bytes = operand.size_bytes * (footprint.first_miss_share(operand) - spilled)
    is_unaligned = not operand.is_nz and pitch > chip.hbm_row_bytes and pitch % DATA_BLOCK_BYTES
    slowdown = chip.unaligned_pitch_slowdown if is_unaligned else 1
    return math.ceil((cold_bytes + missed_bytes(chip, operand, spilled)) * slowdown)


def b_reread_bytes(problem: AscendProblem, b: Operand, walk: Walk) -> Value:
    """Each band of the sliding window reads all of B again, and misses what L2 could not keep."""
    chip = problem.chip
    rounds = ceil_div(walk.block_rows * walk.block_columns, chip.cores)
    bands = minimum(maximum(1, walk.block_rows // WINDOW_ROWS), rounds)
    spilled = spilled_share(chip, b.size_bytes / product_count(problem))
    window_bytes = scale(bands - 1, missed_bytes(chip, b, spilled))
    if not abilities(problem).tiles_l2:
        return window_bytes
    return minimum(window_bytes, l2_tile_reread_bytes(problem))


@shape_term
def l2_tile_reread_bytes(problem: AscendProblem) -> int:
    """The repeated reads from HBM if C is cut into the largest squares that L2 holds with their operands."""
    chip, matmul, footprint = problem.chip, problem.matmul, footprint_of(problem)
    row_bytes, out_bytes = matmul.k * footprint.a.kind.stored_bytes, OUTPUT_BYTES[matmul.out_dtype]
    room_bytes = chip.l2_spill_start * chip.l2_mib * MIB
    side = (math.sqrt(row_bytes**2 + out_bytes * room_bytes) - row_bytes) / out_bytes
    a_bytes, b_bytes = (missed_bytes(chip, each, 1) for each in (footprint.a, footprint.b))
    return round(max(0, matmul.n / side - 1) * a_bytes + max(0, matmul.m / side - 1) * b_bytes)


@shape_term
def _drifted_share(problem: AscendProblem, a: Operand) -> float:
    """Cores that share rows of A drift apart along a long K, and then each fetches those rows itself."""
    chip, matmul = problem.chip, problem.matmul
    window_columns = min(math.ceil(matmul.n / chip.usual_base_n), chip.cores / WINDOW_ROWS)
    window_height = min(matmul.m, chip.cores / window_columns * chip.usual_base_m)
    window_width = min(matmul.n, window_columns * chip.usual_base_n)
    round_bytes = (window_height + window_width) * matmul.k * a.kind.stored_bytes
    drift = min(1, round_bytes / (chip.l2_sharing_limit * chip.l2_mib * MIB))
    return drift * spilled_share(chip, a.size_bytes / product_count(problem))


def a_reread_bytes(problem: AscendProblem, a: Operand, walk: Walk) -> Value:
    lost_bytes = missed_bytes(problem.chip, a, _drifted_share(problem, a))
    return scale(minimum(walk.block_columns, WINDOW_ROWS) - 1, lost_bytes)


def ring_bytes(problem: AscendProblem, plan: Plan) -> Value:
    """The L2 traffic of dequantisation: sums that do not go straight to UB pass through L2 both ways."""
    if not dequantises_on_vector_cores(problem):
        return 0
    sums_bytes = ACCUMULATOR_BYTES * total_rows(problem) * problem.matmul.n
    return where(plan.through_ub, 0, 2 * sums_bytes + footprint_of(problem).c_bytes)


def memory_times_ps(problem: AscendProblem, l2_bytes: Value, miss_bytes: Value) -> tuple[Value, Value, Value]:
    """The time of L2, the time of HBM with the output that spills, and the time of both together."""
    chip, footprint = problem.chip, footprint_of(problem)
    written_back = math.ceil(footprint.c_bytes * footprint.spilled_share)
    # Later readers of a line share part of its way from L2, so the first read costs more than theirs.
    first_hit_bytes = footprint.a.size_bytes + footprint.b.size_bytes - footprint.first_miss_bytes
    l2_ps = scale(
        l2_bytes + round(first_hit_bytes * (chip.first_hit_slowdown - 1)), ps_per_byte(chip.l2_gb_s)
    )
    hbm_ps = scale(miss_bytes + written_back, ps_per_byte(chip.hbm_gb_s))
    # A load that waits for HBM holds up the hits queued behind it.
    return l2_ps, hbm_ps, maximum(hbm_ps, l2_ps + scale(hbm_ps, chip.hbm_exposed_share))


@shape_term
def cold_start_ps(problem: AscendProblem) -> int:
    """In the first round, the cores wait for a cold operand until the loads from HBM get ahead."""
    chip, footprint = problem.chip, footprint_of(problem)
    cold_bytes = sum(each.size_bytes * each.is_cold for each in (footprint.a, footprint.b))
    return min(round(cold_bytes * ps_per_byte(chip.hbm_gb_s)), ps_of(chip.cold_start_us))


def shared_miss_bytes(chip: AscendChip, walk: Walk, a_miss_bytes: Value, b_miss_bytes: Value) -> Value:
    """Misses, counted for each core that waits for them.

    In a round of the sliding window, the cores of a row ask for the same lines of A together, and those of
    a column for the same lines of B.
    """
    columns = minimum(walk.block_columns, ceil_div(chip.cores, minimum(walk.block_rows, WINDOW_ROWS)))
    rows = minimum(walk.block_rows, ceil_div(chip.cores, columns))
    return a_miss_bytes * columns + b_miss_bytes * rows


def traffic_of(problem: AscendProblem, plan: Plan, walk: Walk) -> Traffic:
    chip, footprint = problem.chip, footprint_of(problem)
    a, b = footprint.a, footprint.b
    a_loads, b_loads = loads_along_k(problem, plan)
    a_shape = (a_loads, plan.baseK, plan.stepKa) if a.k_is_contiguous else (walk.block_rows, plan.baseM, 1)
    b_shape = (b_loads, plan.baseK, plan.stepKb) if b.k_is_contiguous else (walk.block_columns, plan.baseN, 1)
    a_segments, b_segments = row_segments(a, *a_shape), row_segments(b, *b_shape)

    # A resident operand is read once by each core; a streamed one again for every block that it meets.
    a_reads = where(plan.keeps_a, minimum(walk.block_columns, plan.usedCoreNum), walk.block_columns)
    products = product_count(problem)
    b_reads = where(plan.keeps_b, products * minimum(walk.block_rows, plan.usedCoreNum), walk.all_block_rows)
    a_l2_bytes = a_reads * (a.size_bytes + partial_line_bytes(chip, a, a_segments))
    b_l2_bytes = b_reads * ceil_div(b.size_bytes + partial_line_bytes(chip, b, b_segments), products)
    l2_bytes = a_l2_bytes + b_l2_bytes + ring_bytes(problem, plan)

    a_miss_bytes = first_read_bytes(problem, a) + short_row_bytes(problem, a, a_segments)
    b_first_bytes = first_read_bytes(problem, b) + short_row_bytes(problem, b, b_segments)
    b_miss_bytes = b_first_bytes + b_reread_bytes(problem, b, walk)
    miss_bytes = a_miss_bytes + b_miss_bytes + a_reread_bytes(problem, a, walk)
    # A kernel that tiles L2 has an order of its own, and its timings show no wait for a shared miss.
    has_own_order = abilities(problem).tiles_l2
    awaited_bytes = miss_bytes if has_own_order else shared_miss_bytes(chip, walk, a_miss_bytes, b_miss_bytes)
    return Traffic(a_l2_bytes, b_l2_bytes, awaited_bytes, *memory_times_ps(problem, l2_bytes, miss_bytes))

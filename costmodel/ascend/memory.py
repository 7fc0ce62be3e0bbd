"""The traffic of the whole chip through L2 and HBM."""

import math
from dataclasses import dataclass

from tilesat.costmodel.algebra import (
    Value,
    ceil_div,
    known_at_least,
    maximum,
    minimum,
    ps_per_byte,
    scale,
    tabulate,
    where,
)
from tilesat.costmodel.ascend.dtypes import DATA_BLOCK_BYTES, INPUT_TYPES, OUTPUT_BYTES, InputType
from tilesat.costmodel.ascend.kernels import abilities
from tilesat.costmodel.ascend.plan import AscendProblem, L2State, Plan
from tilesat.costmodel.ascend.tiles import WINDOW_ROWS, Walk
from tilesat.hwprofiles.ascend import AscendChip

MIB = 2**20


@dataclass(frozen=True)
class Operand:
    """A or B as it is stored: `rows` contiguous rows of `row_length` elements, batch included."""

    kind: InputType
    rows: int
    row_length: int
    k_is_contiguous: bool

    @property
    def pitch_bytes(self) -> int:
        return int(self.kind.bytes_of(self.row_length))

    @property
    def size_bytes(self) -> int:
        return math.ceil(self.rows * self.row_length * self.kind.stored_bytes)


@dataclass(frozen=True)
class Footprint:
    """What the matmul occupies, and how much of that L2 holds. No plan changes it."""

    a: Operand
    b: Operand
    c_bytes: int
    # The shares of the operands' first reads, and of the output, that HBM serves.
    first_miss_share: float
    write_back_share: float

    @property
    def least_hbm_bytes(self) -> int:
        reads = (self.a.size_bytes + self.b.size_bytes) * self.first_miss_share
        return int(reads + self.c_bytes * self.write_back_share)


@dataclass(frozen=True)
class Traffic:
    # What the loads cost L2, with the lines that they use in part.
    a_l2_bytes: Value
    b_l2_bytes: Value
    # What they cost HBM, with its losses on short and on aliased rows.
    miss_bytes: Value
    l2_ps: Value
    hbm_ps: Value
    # The least time in which the memory system moves it all.
    memory_ps: Value


def spilled_share(chip: AscendChip, size_bytes: float) -> float:
    """The share of some data that leaves L2 before it is read again: a half when it equals L2."""
    start = chip.l2_spill_start
    excess = size_bytes / (chip.l2_mib * MIB) - start
    return 0.0 if excess <= 0 else excess / max(excess, 2 * (1 - start))


def footprint_of(problem: AscendProblem) -> Footprint:
    matmul = problem.matmul
    kind = INPUT_TYPES[matmul.dtype]

    def operand(outer: int, k_is_contiguous: bool) -> Operand:
        rows, row_length = (outer, matmul.k) if k_is_contiguous else (matmul.k, outer)
        return Operand(kind, matmul.batch * rows, row_length, k_is_contiguous)

    a, b = operand(matmul.m, not matmul.trans_a), operand(matmul.n, matmul.trans_b)
    c_bytes = matmul.batch * matmul.m * matmul.n * OUTPUT_BYTES[matmul.out_dtype]
    spilled = spilled_share(problem.chip, a.size_bytes + b.size_bytes + c_bytes)
    return Footprint(a, b, c_bytes, spilled if problem.options.l2 == L2State.WARM else 1.0, spilled)


@dataclass(frozen=True)
class RowSegments:
    """The loads cut each stored row of an operand into `count` contiguous segments."""

    count: Value
    segment_bytes: Value
    # A power of two that divides `segment_bytes`; up to the L2 line, the largest.
    alignment_bytes: Value


def stage_room(problem: AscendProblem, plan: Plan) -> Value:
    """The elements that one L1 stage can hold."""
    elements = int(problem.chip.l1_bytes / INPUT_TYPES[problem.matmul.dtype].data_bytes)
    return maximum(1, elements // plan.l1BufferNum)


def loads_along_k(problem: AscendProblem, plan: Plan) -> tuple[Value, Value]:
    """The L1 loads that cover K, for A and for B. A stage cannot outgrow what the other leaves of L1."""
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


def row_segments(
    chip: AscendChip, operand: Operand, count: Value, base: Value, repeats: Value
) -> RowSegments:
    base_bytes = operand.kind.bytes_of(base)

    def alignment(size: int) -> int:
        return math.gcd(size, chip.l2_line_bytes)

    return RowSegments(
        count=count,
        segment_bytes=base_bytes * repeats,
        alignment_bytes=tabulate(alignment, base_bytes) * tabulate(alignment, repeats),
    )


def partial_line_bytes(chip: AscendChip, operand: Operand, segments: RowSegments) -> Value:
    """L2 serves whole lines, so a segment that starts or ends inside one pays for unused bytes."""
    line = chip.l2_line_bytes
    pitch_alignment = math.gcd(operand.pitch_bytes, line)
    best_alignment = line if operand.pitch_bytes % chip.row_alignment_bytes == 0 else pitch_alignment
    unused = where(
        segments.count > 1,
        maximum(segments.count, 2) * (line - minimum(segments.alignment_bytes, best_alignment)),
        line - pitch_alignment,
    )
    return scale(unused, operand.rows * chip.partial_line_share)


def short_row_bytes(chip: AscendChip, operand: Operand, segments: RowSegments, miss_share: float) -> Value:
    """HBM slows down when a row is cut into segments shorter than its bursts."""
    lacking = (segments.count - 1) * maximum(0, chip.hbm_row_bytes - segments.segment_bytes)
    return scale(lacking, operand.rows * chip.hbm_short_row_share * miss_share)


def pitch_slowdown(chip: AscendChip, operand: Operand) -> float:
    """HBM is slow with long rows that start inside a data block, and with rows that share a channel."""
    pitch = operand.pitch_bytes
    if pitch > chip.hbm_row_bytes and pitch % DATA_BLOCK_BYTES:
        return chip.unaligned_pitch_slowdown
    is_aliased = pitch % chip.aliased_pitch_bytes == 0 and operand.size_bytes > chip.l2_mib * MIB
    return chip.aliased_pitch_slowdown if is_aliased else 1


def first_read_bytes(chip: AscendChip, operand: Operand, miss_share: float) -> int:
    return math.ceil(operand.size_bytes * miss_share * pitch_slowdown(chip, operand))


def b_reread_bytes(problem: AscendProblem, b: Operand, walk: Walk) -> Value:
    """Each band of the sliding window reads all of B again, and misses what L2 could not keep."""
    chip = problem.chip
    rounds = ceil_div(walk.block_rows * walk.block_columns, chip.cores)
    bands = minimum(maximum(1, walk.block_rows // WINDOW_ROWS), rounds)
    return scale(bands - 1, b.size_bytes * spilled_share(chip, b.size_bytes / problem.matmul.batch))


def a_reread_bytes(problem: AscendProblem, a: Operand, walk: Walk) -> Value:
    """Cores that share rows of A drift apart along a long K, and then each fetches those rows itself."""
    chip, matmul = problem.chip, problem.matmul
    window_columns = min(math.ceil(matmul.n / chip.usual_base_n), chip.cores / WINDOW_ROWS)
    window_height = min(matmul.m, chip.cores / window_columns * chip.usual_base_m)
    window_width = min(matmul.n, window_columns * chip.usual_base_n)
    round_bytes = (window_height + window_width) * matmul.k * a.kind.stored_bytes
    drift = min(1, round_bytes / (chip.l2_sharing_limit * chip.l2_mib * MIB))
    lost_share = drift * spilled_share(chip, a.size_bytes / matmul.batch)
    return scale(minimum(walk.block_columns, WINDOW_ROWS) - 1, a.size_bytes * lost_share)


def traffic_of(problem: AscendProblem, plan: Plan, walk: Walk) -> Traffic:
    chip, footprint = problem.chip, footprint_of(problem)
    a, b, miss_share = footprint.a, footprint.b, footprint.first_miss_share
    a_loads, b_loads = loads_along_k(problem, plan)
    a_shape = (a_loads, plan.baseK, plan.stepKa) if a.k_is_contiguous else (walk.block_rows, plan.baseM, 1)
    b_shape = (b_loads, plan.baseK, plan.stepKb) if b.k_is_contiguous else (walk.block_columns, plan.baseN, 1)
    a_segments, b_segments = row_segments(chip, a, *a_shape), row_segments(chip, b, *b_shape)

    # A resident operand is read once by each core; a streamed one again for every block that it meets.
    a_reads = where(plan.keeps_a, minimum(walk.block_columns, plan.usedCoreNum), walk.block_columns)
    b_reads = where(plan.keeps_b, minimum(walk.block_rows, plan.usedCoreNum), walk.block_rows)
    a_l2_bytes = a_reads * (a.size_bytes + partial_line_bytes(chip, a, a_segments))
    b_l2_bytes = b_reads * (b.size_bytes + partial_line_bytes(chip, b, b_segments))
    miss_bytes = (
        (first_read_bytes(chip, a, miss_share) + first_read_bytes(chip, b, miss_share))
        + (a_reread_bytes(problem, a, walk) + b_reread_bytes(problem, b, walk))
        + (
            short_row_bytes(chip, a, a_segments, miss_share)
            + short_row_bytes(chip, b, b_segments, miss_share)
        )
    )
    written_back = math.ceil(footprint.c_bytes * footprint.write_back_share)
    l2_ps = scale(a_l2_bytes + b_l2_bytes, ps_per_byte(chip.l2_gb_s))
    hbm_ps = scale(miss_bytes + written_back, ps_per_byte(chip.hbm_gb_s))
    # A load that waits for HBM holds up the hits queued behind it.
    memory_ps = maximum(hbm_ps, l2_ps + scale(hbm_ps, chip.hbm_exposed_share))
    return Traffic(a_l2_bytes, b_l2_bytes, miss_bytes, l2_ps, hbm_ps, memory_ps)

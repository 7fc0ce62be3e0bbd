"""What one block costs each pipe of a core, and its two vector cores. time.py says how the pipes overlap."""

import math
from dataclasses import dataclass
from functools import cached_property

from tilesat.costmodel.algebra import (
    PS_PER_US,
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
from tilesat.costmodel.ascend.dtypes import (
    ACCUMULATOR_BYTES,
    DATA_BLOCK_BYTES,
    INPUT_TYPES,
    MX_GROUP,
    OUTPUT_BYTES,
    InputType,
    ps_of,
)
from tilesat.costmodel.ascend.kernels import abilities, dequantises_on_vector_cores
from tilesat.costmodel.ascend.operands import Operand, footprint_of
from tilesat.costmodel.ascend.plan import FRACTAL, AscendProblem, Plan
from tilesat.costmodel.ascend.tiles import Extent
from tilesat.hwprofiles.ascend import AscendChip

# Beside each cube core.
VECTOR_CORES = 2
# UnitFlag keeps one bit for this much of L0C.
UNIT_BYTES = 512
# An MMAD of fewer output fractals needs a barrier before the next one.
PIPELINED_FRACTALS = 10


@dataclass(frozen=True)
class Block:
    """Times are for the whole block unless their name says otherwise."""

    steps: Value
    a_loads: Value
    b_loads: Value
    a_load_ps: Value
    b_load_ps: Value
    # What the block's L2 misses add to its loads.
    miss_ps: Value
    mte1_ps: Value
    cube_ps: Value
    fixpipe_ps: Value
    vector_ps: Value
    scalar_ps: Value
    # One whole K step, and how many of those the shorter of the two L1 stages holds.
    step_cube_ps: Value
    step_mte1_ps: Value
    handshake_ps: Value
    stage_steps: Value
    # The last MMAD is shorter where baseK does not divide K.
    final_cube_ps: Value

    @property
    def load_ps(self) -> Value:
        return self.a_load_ps + self.b_load_ps + self.miss_ps

    @property
    def feed_ps(self) -> Value:
        """L0 has two halves, so two steps take at least one half's round trip through both pipes."""
        return maximum(self.mte1_ps, (self.mte1_ps + self.cube_ps + self.steps * self.handshake_ps) // 2)

    @property
    def round_trip_ps(self) -> Value:
        return self.step_cube_ps + self.step_mte1_ps + self.handshake_ps

    @property
    def step_ps(self) -> Value:
        return maximum(self.step_cube_ps, self.step_mte1_ps, self.round_trip_ps // 2)

    def _run_ps(self, steps: Value, slower_pipe_ps: Value) -> Value:
        """The time from when the first of `steps` K steps leaves L1 until the last MMAD ends.

        Either the slower pipe sets the pace, or the steps go in pairs because L0 has only two halves.
        """
        cube_ps, mte1_ps = self.step_cube_ps, self.step_mte1_ps
        pairs_ps = (steps - 1) // 2 * self.round_trip_ps + (steps - 1) % 2 * maximum(cube_ps, mte1_ps)
        return maximum(slower_pipe_ps + minimum(cube_ps, mte1_ps), pairs_ps + mte1_ps + self.final_cube_ps)

    @cached_property
    def run_ps(self) -> Value:
        return self._run_ps(self.steps, maximum(self.cube_ps, self.mte1_ps))

    @cached_property
    def stage_run_ps(self) -> Value:
        slower_pipe_ps = self.stage_steps * maximum(self.step_cube_ps, self.step_mte1_ps)
        return minimum(self._run_ps(self.stage_steps, slower_pipe_ps), self.run_ps)

    @property
    def stage_held_ps(self) -> Value:
        """The time from the arrival of an L1 stage until MTE1 has read all of that stage."""
        return self.stage_run_ps - self.step_cube_ps


def mmad_head_ps(chip: AscendChip, area: Value) -> Value:
    head, restart = (
        round(cycles * chip.cycle_ps) for cycles in (chip.mmad_head_cycles, chip.mmad_restart_cycles)
    )
    return where(area < PIPELINED_FRACTALS * FRACTAL**2, restart, head)


def mac_ps(chip: AscendChip, kind: InputType, macs: Value) -> Value:
    return scale(macs, chip.cycle_ps / kind.macs_per_cycle(chip))


def handshake_ps(chip: AscendChip, area: Value) -> Value:
    """The events by which MTE1 and the cube pass a half of L0 to each other and back.

    A small MMAD waits at a barrier anyway, which hides part of this time.
    """
    cycles = chip.l0_handshake_cycles
    beside_barrier = max(0, cycles - max(0, chip.mmad_restart_cycles - chip.mmad_head_cycles))
    return where(
        area < PIPELINED_FRACTALS * FRACTAL**2,
        *(round(each * chip.cycle_ps) for each in (beside_barrier, cycles)),
    )


def mte1_ps(
    chip: AscendChip, kind: InputType, height: Value, width: Value, depth: Value, steps: Value
) -> Value:
    """A, B and their scales take turns on the one pipe from L1 to L0. The sizes are the padded ones."""
    scale_cycles = kind.scaled / MX_GROUP / chip.scale_bytes_per_cycle

    def operand_ps(outer: Value, bytes_per_cycle: float) -> Value:
        return scale(outer * depth, (kind.data_bytes / bytes_per_cycle + scale_cycles) * chip.cycle_ps)

    a_ps, b_ps = operand_ps(height, chip.l0a_bytes_per_cycle), operand_ps(width, chip.l0b_bytes_per_cycle)
    return a_ps + b_ps + steps * round(chip.mte1_head_cycles * chip.cycle_ps)


def effective_elements(chip: AscendChip, operand: Operand, outer: Value, depth: Value, loads: Value) -> Value:
    """A load's size in elements, with each short row counted as long as MTE2's least row."""
    by_rows = _elements_by_rows(chip, operand, outer, depth, loads)
    return where(operand.is_nz, round_up(outer, FRACTAL) * depth, by_rows)


def _elements_by_rows(chip: AscendChip, operand: Operand, outer: Value, depth: Value, loads: Value) -> Value:
    rows, length, segments = (outer, depth, loads) if operand.k_is_contiguous else (depth, outer, 1)
    least_length = round(chip.least_row_bytes / operand.kind.data_bytes)
    if operand.pitch_bytes <= DATA_BLOCK_BYTES:
        # Rows of a single data block are very slow once they have filled the transfer's queue.
        queued_rows = chip.tiny_row_queue * (1 if operand.k_is_contiguous else loads)
        return rows * length + maximum(0, rows - queued_rows) * round(
            (chip.tiny_row_slowdown - 1) * least_length
        )
    # Whole rows lie back to back, so they merge into long bursts.
    is_merged = (segments == 1) & (length >= operand.row_length)
    return rows * where(is_merged, length, maximum(length, segments * least_length))


def load_latency_ps(problem: AscendProblem) -> int:
    """The scales of an MX type take a transfer of their own."""
    chip = problem.chip
    return ps_of(chip.load_latency_us + INPUT_TYPES[problem.matmul.dtype].scaled * chip.scale_load_latency_us)


def issue_ps(problem: AscendProblem, steps: Value, loads: Value) -> Value:
    """One scalar unit sets up every K step and load, so their fixed costs add. This limits small blocks."""
    chip = problem.chip
    if not chip.step_issue_cycles:
        return 0
    return steps * round(chip.step_issue_cycles * chip.cycle_ps) + loads * load_latency_ps(problem)


def load_ps(problem: AscendProblem, operand: Operand, outer: Value, depth: Value, loads: Value) -> Value:
    """The time to load a part of one operand into L1, in `loads` transfers."""
    chip = problem.chip
    elements = effective_elements(chip, operand, outer, depth, loads)
    element_ps = operand.kind.stored_bytes * ps_per_byte(chip.load_gb_s)
    return loads * load_latency_ps(problem) + scale(elements, element_ps)


def streamed_ps(
    problem: AscendProblem,
    plan: Plan,
    extent: Extent,
    depths: tuple[Value, Value],
    loads: tuple[Value, Value],
) -> tuple[Value, Value]:
    """The times to load A and to load B. An operand that stays in L1 takes none."""
    footprint = footprint_of(problem)
    a_ps = load_ps(problem, footprint.a, extent.height, depths[0], loads[0])
    b_ps = load_ps(problem, footprint.b, extent.width, depths[1], loads[1])
    return where(plan.keeps_a, 0, a_ps), where(plan.keeps_b, 0, b_ps)


def stage_load_ps(problem: AscendProblem, plan: Plan, extent: Extent) -> Value:
    """The time to fill one L1 stage of A and one of B."""
    a_depth, b_depth = (minimum(plan.baseK * steps, extent.depth) for steps in (plan.stepKa, plan.stepKb))
    a_ps, b_ps = streamed_ps(problem, plan, extent, (a_depth, b_depth), (1, 1))
    return a_ps + b_ps


def fixpipe_ps(problem: AscendProblem, plan: Plan, extent: Extent, width: Value, is_partial: Value) -> Value:
    """The time to write one block, in a row of blocks `width` apart. Only direct output needs alignment."""
    chip, out_bytes = problem.chip, OUTPUT_BYTES[problem.matmul.out_dtype]
    # For dequantisation, Fixpipe writes the raw sums into aligned slots, from which the vector cores read.
    is_dequantised = dequantises_on_vector_cores(problem)
    row_bytes = extent.width * where(is_partial | is_dequantised, ACCUMULATOR_BYTES, out_bytes)
    aligned_ps = scale(extent.height * row_bytes, ps_per_byte(chip.fixpipe_gb_s))
    # An unaligned row is merged into a whole aligned piece, however short the row is.
    merged_bytes = extent.height * maximum(row_bytes, chip.row_alignment_bytes)
    extra_ps = where(
        cuts_rows_aligned(problem, width),
        unaligned_write_ps(chip, merged_bytes, line_crossing_share(chip, problem.matmul.n * out_bytes)),
        unaligned_write_ps(chip, merged_bytes, 1),
    )
    return ps_of(chip.fixpipe_latency_us) + aligned_ps + where(plan.through_ub | is_dequantised, 0, extra_ps)


def cuts_rows_aligned(problem: AscendProblem, width: Value) -> Value:
    """Whether blocks this wide take whole rows of C, or cut them into aligned pieces."""
    matmul = problem.matmul
    is_aligned = width * OUTPUT_BYTES[matmul.out_dtype] % problem.chip.row_alignment_bytes == 0
    return is_aligned | (width >= matmul.n)


@shape_term
def line_crossing_share(chip: AscendChip, pitch_bytes: int) -> float:
    """The share of a matrix's bytes that are slow to write, if its rows go out in pieces of one L2 line.

    A piece is slow if it crosses from one line into the next. Rows start at the multiples of `offset_bytes`
    within a line, so a piece crosses (its length - offset_bytes) / (a line's length) of the time.
    """
    if pitch_bytes < DATA_BLOCK_BYTES:
        return 1
    offset_bytes, pieces = (
        math.gcd(pitch_bytes, chip.l2_line_bytes),
        ceil_div(pitch_bytes, chip.l2_line_bytes),
    )
    return float(1 - pieces * offset_bytes / pitch_bytes)


def unaligned_write_ps(chip: AscendChip, size_bytes: Value, slow_share: float) -> Value:
    """What Fixpipe takes beyond an aligned write, if this share of the bytes is slow."""
    return scale(
        size_bytes, ps_per_byte(chip.fixpipe_gb_s) * (chip.unaligned_output_slowdown - 1) * slow_share
    )


def unit_ps(chip: AscendChip) -> Value:
    """Fixpipe's time for one flagged unit."""
    return scale(UNIT_BYTES, ps_per_byte(chip.fixpipe_gb_s))


def l0_half_elements(problem: AscendProblem) -> int:
    """The elements that half of L0A or L0B holds, whichever is larger."""
    chip, kind = problem.chip, INPUT_TYPES[problem.matmul.dtype]
    return int(max(chip.l0a_bytes, chip.l0b_bytes) / 2 / kind.data_bytes)


def k_steps(problem: AscendProblem, plan: Plan, depth: Value) -> Value:
    """No baseK is longer than what half of L0A or L0B holds beside the block's longer side."""
    longest_step = maximum(1, l0_half_elements(problem) // maximum(plan.baseM, plan.baseN))
    return known_at_least(ceil_div(depth, plan.baseK), ceil_div(depth, longest_step))


def block_of(problem: AscendProblem, plan: Plan, extent: Extent, miss_ps: Value, output_ps: Value) -> Block:
    chip, kind = problem.chip, INPUT_TYPES[problem.matmul.dtype]
    area, padded_k = extent.padded_area, round_up(extent.depth, kind.k_alignment)
    steps = k_steps(problem, plan, extent.depth)
    loads = ceil_div(steps, plan.stepKa), ceil_div(steps, plan.stepKb)
    a_load_ps, b_load_ps = streamed_ps(problem, plan, extent, (extent.depth, extent.depth), loads)
    step_k = minimum(plan.baseK, padded_k)
    final_k = minimum((round_up(problem.matmul.k, kind.k_alignment) - 1) % plan.baseK + 1, padded_k)
    head_ps, sides = mmad_head_ps(chip, area), (extent.padded_height, extent.padded_width)
    return Block(
        steps=steps,
        a_loads=loads[0],
        b_loads=loads[1],
        a_load_ps=a_load_ps,
        b_load_ps=b_load_ps,
        miss_ps=miss_ps,
        mte1_ps=mte1_ps(chip, kind, *sides, padded_k, steps),
        cube_ps=mac_ps(chip, kind, area * padded_k) + steps * head_ps,
        fixpipe_ps=output_ps,
        vector_ps=dequantisation_ps(problem, extent.height * extent.width),
        scalar_ps=issue_ps(
            problem, steps, where(plan.keeps_a, 0, loads[0]) + where(plan.keeps_b, 0, loads[1])
        ),
        step_cube_ps=mac_ps(chip, kind, area * step_k) + head_ps,
        step_mte1_ps=mte1_ps(chip, kind, *sides, step_k, 1),
        handshake_ps=handshake_ps(chip, area),
        stage_steps=minimum(plan.stepKa, plan.stepKb, steps),
        final_cube_ps=mac_ps(chip, kind, area * final_k) + head_ps,
    )


def conversion_ps(problem: AscendProblem, cores: Value) -> Value:
    """The time to rewrite operands as NZ before the first load. Every core helps, even one with no tile."""
    chip, footprint = problem.chip, footprint_of(problem)
    if not abilities(problem).converts_odd_rows:
        return 0
    cores_ps = ceil_div(scale(footprint.converted_bytes, ps_per_byte(chip.nz_gb_s)), cores)
    # What L2 cannot keep comes from HBM, and goes back there.
    hbm_ps = round(2 * footprint.converted_bytes * footprint.spilled_share * ps_per_byte(chip.hbm_gb_s))
    return where(footprint.converted_bytes > 0, ps_of(chip.vector_start_us) + maximum(cores_ps, hbm_ps), 0)


def dequantisation_ps(problem: AscendProblem, elements: Value) -> Value:
    if not dequantises_on_vector_cores(problem):
        return 0
    return scale(elements, PS_PER_US / (VECTOR_CORES * problem.chip.dequant_elements_per_us))

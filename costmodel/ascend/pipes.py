"""What one block costs each pipe of a core. How the pipes overlap is the business of `time`."""

from dataclasses import dataclass

from tilesat.costmodel.algebra import (
    PS_PER_US,
    Value,
    ceil_div,
    maximum,
    minimum,
    ps_per_byte,
    round_up,
    scale,
    where,
)
from tilesat.costmodel.ascend.dtypes import (
    ACCUMULATOR_BYTES,
    DATA_BLOCK_BYTES,
    INPUT_TYPES,
    MX_GROUP,
    OUTPUT_BYTES,
    InputType,
)
from tilesat.costmodel.ascend.plan import FRACTAL, AscendProblem, Plan
from tilesat.costmodel.ascend.tiles import Extent
from tilesat.hwprofiles.ascend import AscendChip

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
    # One whole K step, and how many of those the shorter of the two L1 stages holds.
    step_cube_ps: Value
    step_mte1_ps: Value
    stage_steps: Value
    # The last MMAD is shorter where baseK does not divide K.
    final_cube_ps: Value

    @property
    def load_ps(self) -> Value:
        return self.a_load_ps + self.b_load_ps + self.miss_ps

    @property
    def compute_ps(self) -> Value:
        """L0A and L0B are double-buffered, so MTE1 segments beside the cube."""
        return maximum(self.cube_ps, self.mte1_ps)

    @property
    def step_ps(self) -> Value:
        return maximum(self.step_cube_ps, self.step_mte1_ps)

    @property
    def step_lag_ps(self) -> Value:
        """What the faster of MTE1 and the cube adds, once, to a run of steps."""
        return minimum(self.step_cube_ps, self.step_mte1_ps)

    @property
    def stage_compute_ps(self) -> Value:
        return minimum(self.stage_steps * self.step_ps, self.compute_ps)

    @property
    def stage_held_ps(self) -> Value:
        """From the arrival of an L1 stage until MTE1 has read the last of it."""
        return self.stage_compute_ps + self.step_lag_ps - self.step_cube_ps


def ps_of(time_us: float) -> int:
    return round(time_us * PS_PER_US)


def mmad_head_ps(chip: AscendChip, area: Value) -> Value:
    head, restart = (
        round(cycles * chip.cycle_ps) for cycles in (chip.mmad_head_cycles, chip.mmad_restart_cycles)
    )
    return where(area < PIPELINED_FRACTALS * FRACTAL**2, restart, head)


def mac_ps(chip: AscendChip, kind: InputType, macs: Value) -> Value:
    return scale(macs, chip.cycle_ps / kind.macs_per_cycle(chip))


def mte1_ps(chip: AscendChip, kind: InputType, extent: Extent, padded_k: Value, steps: Value) -> Value:
    """A, B and their scales take turns on the one pipe from L1 to L0."""
    scale_cycles = kind.scaled / MX_GROUP / chip.scale_bytes_per_cycle

    def operand_ps(outer: Value, bytes_per_cycle: float) -> Value:
        return scale(outer * padded_k, (kind.data_bytes / bytes_per_cycle + scale_cycles) * chip.cycle_ps)

    a_ps = operand_ps(extent.padded_height, chip.l0a_bytes_per_cycle)
    b_ps = operand_ps(extent.padded_width, chip.l0b_bytes_per_cycle)
    return a_ps + b_ps + steps * round(chip.mte1_head_cycles * chip.cycle_ps)


def effective_length(problem: AscendProblem, length: Value, segments: Value = 1) -> Value:
    """The elements that MTE2 could move in the time of a row that it fetches in `segments` parts."""
    chip, element_bytes = problem.chip, INPUT_TYPES[problem.matmul.dtype].data_bytes
    priced = maximum(length, segments * round(chip.least_row_bytes / element_bytes))
    is_tiny = length <= segments * int(DATA_BLOCK_BYTES / element_bytes)
    return priced * where(is_tiny, chip.tiny_row_slowdown, 1)


def load_latency_ps(problem: AscendProblem) -> int:
    """The scales of an MX type take a transfer of their own."""
    chip = problem.chip
    return ps_of(chip.load_latency_us + INPUT_TYPES[problem.matmul.dtype].scaled * chip.scale_load_latency_us)


def load_ps(problem: AscendProblem, k_is_contiguous: bool, outer: Value, depth: Value, loads: Value) -> Value:
    """One operand on its way to L1, in `loads` transfers."""
    chip, kind = problem.chip, INPUT_TYPES[problem.matmul.dtype]
    elements = (
        outer * effective_length(problem, depth, loads)
        if k_is_contiguous
        else effective_length(problem, outer) * depth
    )
    return loads * load_latency_ps(problem) + scale(elements, kind.stored_bytes * ps_per_byte(chip.load_gb_s))


def streamed_ps(
    problem: AscendProblem,
    plan: Plan,
    extent: Extent,
    depths: tuple[Value, Value],
    loads: tuple[Value, Value],
) -> tuple[Value, Value]:
    """The loads of A and of B; none for an operand that stays in L1."""
    matmul = problem.matmul
    a_ps = load_ps(problem, not matmul.trans_a, extent.height, depths[0], loads[0])
    b_ps = load_ps(problem, matmul.trans_b, extent.width, depths[1], loads[1])
    return where(plan.keeps_a, 0, a_ps), where(plan.keeps_b, 0, b_ps)


def stage_load_ps(problem: AscendProblem, plan: Plan, extent: Extent) -> Value:
    """One L1 stage of A and one of B."""
    a_depth, b_depth = (minimum(plan.baseK * steps, extent.depth) for steps in (plan.stepKa, plan.stepKb))
    a_ps, b_ps = streamed_ps(problem, plan, extent, (a_depth, b_depth), (1, 1))
    return a_ps + b_ps


def fixpipe_ps(problem: AscendProblem, plan: Plan, extent: Extent, width: Value, is_partial: Value) -> Value:
    """Direct output is slow when its rows, `width` apart, are unaligned; the way through UB is not."""
    chip, out_bytes = problem.chip, OUTPUT_BYTES[problem.matmul.out_dtype]
    size_bytes = extent.height * extent.width * where(is_partial, ACCUMULATOR_BYTES, out_bytes)
    aligned_ps = scale(size_bytes, ps_per_byte(chip.fixpipe_gb_s))
    is_fast = plan.through_ub | rows_are_aligned(problem, width)
    extra_ps = where(is_fast, 0, scale(aligned_ps, chip.unaligned_output_slowdown - 1))
    return ps_of(chip.fixpipe_latency_us) + aligned_ps + extra_ps


def rows_are_aligned(problem: AscendProblem, width: Value) -> Value:
    out_bytes, alignment = OUTPUT_BYTES[problem.matmul.out_dtype], problem.chip.row_alignment_bytes
    return width * out_bytes % alignment == 0 if problem.matmul.n * out_bytes % alignment == 0 else False


def unit_ps(chip: AscendChip) -> Value:
    """Fixpipe's time for one flagged unit."""
    return scale(UNIT_BYTES, ps_per_byte(chip.fixpipe_gb_s))


def block_of(problem: AscendProblem, plan: Plan, extent: Extent, miss_ps: Value, output_ps: Value) -> Block:
    chip, kind = problem.chip, INPUT_TYPES[problem.matmul.dtype]
    area, padded_k = extent.padded_area, round_up(extent.depth, kind.k_grain)
    steps = ceil_div(extent.depth, plan.baseK)
    loads = ceil_div(steps, plan.stepKa), ceil_div(steps, plan.stepKb)
    a_load_ps, b_load_ps = streamed_ps(problem, plan, extent, (extent.depth, extent.depth), loads)
    step_k = minimum(plan.baseK, padded_k)
    final_k = minimum((round_up(problem.matmul.k, kind.k_grain) - 1) % plan.baseK + 1, padded_k)
    head_ps = mmad_head_ps(chip, area)
    return Block(
        steps=steps,
        a_loads=loads[0],
        b_loads=loads[1],
        a_load_ps=a_load_ps,
        b_load_ps=b_load_ps,
        miss_ps=miss_ps,
        mte1_ps=mte1_ps(chip, kind, extent, padded_k, steps),
        cube_ps=mac_ps(chip, kind, area * padded_k) + steps * head_ps,
        fixpipe_ps=output_ps,
        step_cube_ps=mac_ps(chip, kind, area * step_k) + head_ps,
        step_mte1_ps=mte1_ps(chip, kind, extent, step_k, 1),
        stage_steps=minimum(plan.stepKa, plan.stepKb, steps),
        final_cube_ps=mac_ps(chip, kind, area * final_k) + head_ps,
    )

"""The time of a tiled plan. Each round takes as long as the busiest core or the memory system needs."""

from dataclasses import dataclass

from tilesat.costmodel.algebra import (
    Value,
    ceil_div,
    known_at_least,
    maximum,
    minimum,
    ps_per_byte,
    scale,
    where,
)
from tilesat.costmodel.ascend.dtypes import ACCUMULATOR_BYTES, OUTPUT_BYTES, l0c_bytes, ps_of
from tilesat.costmodel.ascend.kernels import abilities, as_run, dequantises_on_vector_cores
from tilesat.costmodel.ascend.memory import Traffic, cold_start_ps, traffic_of
from tilesat.costmodel.ascend.operands import footprint_of
from tilesat.costmodel.ascend.pipes import (
    Block,
    block_of,
    conversion_ps,
    fixpipe_ps,
    load_ps,
    stage_load_ps,
    unit_ps,
)
from tilesat.costmodel.ascend.plan import AscendProblem, Plan
from tilesat.costmodel.ascend.tiles import Walk, walk_of


@dataclass(frozen=True)
class CoreWork:
    """The busiest core runs the block `steady` `blocks - 1` times, and then the block `last`."""

    walk: Walk
    traffic: Traffic
    steady: Block
    last: Block
    # The time to fill one L1 stage of both operands: for a steady block, and for the core's first block.
    stage_load_ps: Value
    first_load_ps: Value
    # The time to read the operand that stays in L1.
    resident_load_ps: Value

    @property
    def blocks(self) -> Value:
        return self.walk.blocks_per_core


def resident_load_ps(problem: AscendProblem, plan: Plan, walk: Walk) -> Value:
    """A full load comes before the first MMAD, and again whenever a core moves on to another batch."""
    matmul, footprint = problem.matmul, footprint_of(problem)
    a_ps = load_ps(problem, footprint.a, matmul.m, matmul.k, 1)
    b_ps = load_ps(problem, footprint.b, matmul.n, matmul.k, 1)
    return where(plan.keeps_a, a_ps, where(plan.keeps_b, b_ps, 0)) * minimum(matmul.batch, walk.rounds)


def core_work(problem: AscendProblem, plan: Plan) -> CoreWork:
    plan = as_run(problem, plan)
    walk = walk_of(problem, plan)
    traffic = traffic_of(problem, plan, walk)
    all_blocks = walk.all_block_rows * walk.block_columns
    miss_ps = scale(traffic.awaited_bytes // all_blocks, ps_per_byte(problem.chip.miss_gb_s))
    steady_output_ps = fixpipe_ps(problem, plan, walk.mean, walk.whole.width, False)
    piece_width = ceil_div(walk.whole.width, walk.n_pieces)
    last_output_ps = fixpipe_ps(problem, plan, walk.last, piece_width, plan.is_streamk)
    last_miss_ps = ceil_div(miss_ps * walk.last.padded_area, walk.mean.padded_area * walk.k_slices)
    stage_ps = stage_load_ps(problem, plan, walk.mean)
    return CoreWork(
        walk=walk,
        traffic=traffic,
        steady=block_of(problem, plan, walk.mean, miss_ps, steady_output_ps),
        last=block_of(problem, plan, walk.last, last_miss_ps, last_output_ps),
        stage_load_ps=stage_ps,
        first_load_ps=where(walk.blocks_per_core > 1, stage_ps, stage_load_ps(problem, plan, walk.last)),
        resident_load_ps=resident_load_ps(problem, plan, walk),
    )


def cube_stall_ps(problem: AscendProblem, plan: Plan, block: Block) -> Value:
    """How long the cube waits for a single L0C buffer.

    UnitFlag lets Fixpipe run beside the last MMAD of its block and the first of the next; with one K step
    those are the same MMAD.
    """
    hidden_ps = plan.unit_flag * minimum(block.final_cube_ps + block.step_cube_ps, block.cube_ps)
    stall_ps = maximum(0, block.fixpipe_ps - hidden_ps)
    fits_twice = (
        l0c_bytes(plan.baseM, plan.baseN, 2 * abilities(problem).l0c_copies) <= problem.chip.l0c_bytes
    )
    return known_at_least(where(plan.dbL0C == 2, 0, stall_ps), where(fits_twice, 0, stall_ps))


def mte1_period_ps(block: Block, stall_ps: Value) -> Value:
    """MTE1 works through a stall of the cube until it has filled both halves of L0A and L0B."""
    return block.feed_ps + maximum(0, stall_ps - 2 * (block.step_ps - block.step_cube_ps))


def mte2_period_ps(plan: Plan, block: Block, stage_ps: Value, stall_ps: Value) -> Value:
    """MTE2 works through a stall until it has filled every L1 stage."""
    # Stages of one or two steps move whole into the halves of L0, and so free their slots early.
    in_l0 = 2 // block.stage_steps
    catch_up_ps = block.stage_held_ps + minimum(1, in_l0) * block.step_cube_ps
    lead_ps = maximum(0, (plan.l1BufferNum + in_l0) * stage_ps - 2 * catch_up_ps)
    return block.load_ps + maximum(0, stall_ps - lead_ps)


def refill_period_ps(plan: Plan, block: Block, stage_ps: Value) -> Value:
    """A block's first load waits for an L1 slot of the block before, which matters if loads are uneven."""
    stages = maximum(0, minimum(block.a_loads, block.b_loads) + 1 - plan.l1BufferNum)
    return stages * maximum(stage_ps, block.stage_held_ps) + minimum(stage_ps, block.stage_held_ps)


def period_ps(problem: AscendProblem, plan: Plan, block: Block, stage_ps: Value) -> Value:
    """The time from one block to the next: that of the slowest pipe, with its wait for L0C."""
    stall_ps = cube_stall_ps(problem, plan, block)
    return maximum(
        block.cube_ps + stall_ps,
        block.fixpipe_ps,
        block.vector_ps,
        block.scalar_ps,
        mte1_period_ps(block, stall_ps),
        mte2_period_ps(plan, block, stage_ps, stall_ps),
        refill_period_ps(plan, block, stage_ps),
    )


def drain_ps(problem: AscendProblem, plan: Plan, block: Block) -> Value:
    """The time to write the output that is left when the last MMAD ends."""
    chip = problem.chip
    left_ps = maximum(unit_ps(chip), block.fixpipe_ps - plan.unit_flag * block.final_cube_ps)
    return left_ps + plan.through_ub * ps_of(chip.ub_latency_us) + block.vector_ps


def block_latency_ps(problem: AscendProblem, plan: Plan, block: Block, first_load_ps: Value) -> Value:
    """One block's time from an empty pipeline: the cube starts a load late, and ends a stage after MTE2."""
    busy_ps = maximum(first_load_ps + block.run_ps, block.load_ps + block.stage_run_ps, block.scalar_ps)
    return busy_ps + drain_ps(problem, plan, block)


def queued_output_ps(problem: AscendProblem, plan: Plan, work: CoreWork, period: Value) -> Value:
    """The last piece, however small, can be written only after the block before it."""
    steady_ps = block_latency_ps(problem, plan, work.steady, work.stage_load_ps)
    last_ps = maximum(work.last.fixpipe_ps, work.last.vector_ps)
    return where(work.blocks > 1, maximum(0, work.blocks - 2) * period + steady_ps + last_ps, 0)


def split_reload_ps(problem: AscendProblem, work: CoreWork) -> Value:
    """The extra L2 time of a split tile, each of whose pieces reads its own copy of the shared operand."""
    walk, traffic = work.walk, work.traffic
    a_bytes = traffic.a_l2_bytes // walk.tiles * (walk.n_pieces - 1)
    b_bytes = traffic.b_l2_bytes // walk.tiles * (walk.m_pieces - 1)
    return scale(a_bytes + b_bytes, ps_per_byte(problem.chip.l2_gb_s))


def reduction_ps(problem: AscendProblem, plan: Plan, walk: Walk) -> Value:
    """StreamK's vector cores add up the slices after a barrier. A whole tile, if any, hides that sum."""
    chip, area = problem.chip, walk.whole.height * walk.whole.width
    element_bytes = walk.k_slices * ACCUMULATOR_BYTES + OUTPUT_BYTES[problem.matmul.out_dtype]
    sum_ps = scale(walk.last_tiles * area * element_bytes, ps_per_byte(chip.l2_gb_s))
    return where(plan.is_streamk, ps_of(chip.streamk_sync_us) + where(walk.rounds > 1, 0, sum_ps), 0)


def rounds_ps(problem: AscendProblem, plan: Plan, work: CoreWork) -> Value:
    """Whole rounds and the last one each take the longer of the core's path and their share of traffic."""
    walk, memory_ps = work.walk, work.traffic.memory_ps
    tile_memory_ps = memory_ps // walk.tiles
    period = period_ps(problem, plan, work.steady, work.stage_load_ps)
    whole_rounds = walk.rounds - 1
    # The first round waits for a cold L2. Where HBM sets that round's pace anyway, the wait adds nothing.
    cold_ps, is_only_round = cold_start_ps(problem), whole_rounds == 0
    whole_path_ps = where(is_only_round, 0, cold_ps) + whole_rounds * (walk.blocks_per_tile * period)
    whole_ps = maximum(whole_path_ps, whole_rounds * (plan.usedCoreNum * tile_memory_ps))
    last_path_ps = (
        where(is_only_round, cold_ps, 0)
        + work.resident_load_ps
        + (walk.blocks_per_tile - 1) * period
        + block_latency_ps(problem, plan, work.last, work.first_load_ps)
    )
    last_ps = maximum(last_path_ps, walk.last_tiles * (tile_memory_ps + split_reload_ps(problem, work)))
    queued_ps = cold_ps + work.resident_load_ps + queued_output_ps(problem, plan, work, period)
    return maximum(memory_ps, whole_ps + last_ps, queued_ps)


def launch_ps(problem: AscendProblem) -> int:
    chip = problem.chip
    return ps_of(chip.launch_us + dequantises_on_vector_cores(problem) * chip.vector_start_us)


def time_ps(problem: AscendProblem, plan: Plan) -> Value:
    return total_ps(problem, as_run(problem, plan), core_work(problem, plan))


def total_ps(problem: AscendProblem, plan: Plan, work: CoreWork) -> Value:
    fixed_ps = (
        launch_ps(problem) + conversion_ps(problem, plan.usedCoreNum) + reduction_ps(problem, plan, work.walk)
    )
    return fixed_ps + rounds_ps(problem, plan, work)

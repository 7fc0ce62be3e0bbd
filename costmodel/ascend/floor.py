"""A floor under the time of every legal plan. It prices nothing; it only lets the search drop plans early.

Interval bounds on `timing` alone take each term at its own best: the last round cut to nothing, one load for
all of K, and yet an empty first stage. This floor ties those together.
"""

from dataclasses import dataclass
from itertools import pairwise

from tilesat.costmodel.algebra import Value, maximum, minimum, ps_per_byte, where
from tilesat.costmodel.ascend.dtypes import INPUT_TYPES, OUTPUT_BYTES
from tilesat.costmodel.ascend.kernels import abilities, as_run
from tilesat.costmodel.ascend.memory import loads_along_k, stage_room
from tilesat.costmodel.ascend.pipes import load_latency_ps, priced_length, ps_of
from tilesat.costmodel.ascend.plan import AscendProblem, Plan
from tilesat.costmodel.ascend.time import CoreWork, cold_start_ps, cube_stall_ps, drain_ps, reduction_ps

# Rates are in these parts of a picosecond, and are rounded down by more than `scale` rounds a ratio.
TICKS = 1024
ROUNDING = 0.9999
# Stage depths are bounded in ranges, which end where a stage's rows have these sizes.
STAGE_ROW_BYTES = (128, 192, 256, 384, 512, 768, 1024, 2048)


def _ticks(time_ps: float) -> int:
    return int(time_ps * TICKS * ROUNDING)


@dataclass(frozen=True)
class _Rates:
    """Ticks for one unit of K."""

    load: Value
    cube: Value


@dataclass(frozen=True)
class _Core:
    """The least that the busiest core does, on any number of cores and with any cut of the last round."""

    plan: Plan
    work: CoreWork
    all_blocks: Value
    most_pieces: Value

    def total(self, steady: Value, last: Value) -> Value:
        """Of a cost that the pieces of a block can only share, never lessen."""
        own = (self.work.blocks - 1) * steady + maximum(last, steady // self.most_pieces)
        return maximum(own, self.all_blocks * steady // self.plan.usedCoreNum)


def _rates(problem: AscendProblem, plan: Plan, height: Value, width: Value, area: Value) -> _Rates:
    chip, matmul, kind = problem.chip, problem.matmul, INPUT_TYPES[problem.matmul.dtype]
    a_elements = where(plan.keeps_a, 0, priced_length(problem, height) if matmul.trans_a else height)
    b_elements = where(plan.keeps_b, 0, width if matmul.trans_b else priced_length(problem, width))
    return _Rates(
        (a_elements + b_elements) * _ticks(kind.stored_bytes * ps_per_byte(chip.load_gb_s)),
        area * _ticks(chip.cycle_ps / kind.macs_per_cycle(chip)),
    )


def _head_ticks(problem: AscendProblem, plan: Plan) -> Value:
    """L0A and L0B cap baseK, so a block has at least this much in MMAD heads."""
    chip, half_bytes = problem.chip, 2 * INPUT_TYPES[problem.matmul.dtype].data_bytes
    most_k = minimum(
        int(chip.l0a_bytes / half_bytes) // plan.baseM, int(chip.l0b_bytes / half_bytes) // plan.baseN
    )
    head_ps = int(min(chip.mmad_head_cycles, chip.mmad_restart_cycles) * chip.cycle_ps)
    return problem.matmul.k // maximum(1, most_k) * (head_ps * TICKS)


def _stage_ranges(problem: AscendProblem) -> list[tuple[int, int]]:
    """The least and the most K of an L1 stage, in ranges that together hold every depth."""
    k, grain = problem.matmul.k, abilities(problem).base_k_multiple
    element_bytes = INPUT_TYPES[problem.matmul.dtype].data_bytes
    ends = {int(size / element_bytes) // grain * grain for size in STAGE_ROW_BYTES}
    return [(below + grain, top) for below, top in pairwise([0, *sorted(e for e in ends if 0 < e < k), k])]


def _least_loads(problem: AscendProblem, plan: Plan) -> Value:
    """Of both operands together, for one block."""
    a_loads, b_loads = loads_along_k(problem, plan)
    if not abilities(problem).independent_steps:
        return _streams(plan) * a_loads
    # However they share L1, the sum is at least k * (sqrt(baseM) + sqrt(baseN))^2 / room.
    edges = plan.baseM + plan.baseN + 2 * minimum(plan.baseM, plan.baseN)
    return maximum(a_loads + b_loads, problem.matmul.k * edges // stage_room(problem, plan))


def _streams(plan: Plan) -> Value:
    return where(plan.keeps_a | plan.keeps_b, 1, 2)


def floor_ps(problem: AscendProblem, plan: Plan, work: CoreWork) -> Value:
    chip, matmul, walk = problem.chip, problem.matmul, work.walk
    k, mean, last = matmul.k, walk.mean, walk.last
    plan = as_run(problem, plan)
    most_pieces = maximum(1, plan.usedCoreNum // walk.last_tiles)
    core = _Core(plan, work, matmul.batch * walk.block_rows * walk.block_columns, most_pieces)

    plane_pieces = where(plan.is_streamk, 1, most_pieces)
    area = mean.padded_area
    height = maximum(last.height, mean.height // where(plan.keeps_a, 1, plane_pieces))
    width = maximum(last.width, mean.width // where(plan.keeps_b, 1, plane_pieces))
    depth = maximum(last.depth, k // most_pieces)
    steady = _rates(problem, plan, mean.height, mean.width, area)
    final = _rates(problem, plan, height, width, maximum(last.padded_area, area // plane_pieces))

    latency = _streams(plan) * load_latency_ps(problem)
    ending = (work.last.step_lag_ps + drain_ps(problem, plan, work.last)) * TICKS
    cube = core.total(steady.cube * k + _head_ticks(problem, plan), final.cube * depth)
    stalls = (work.blocks - 1) * cube_stall_ps(problem, plan, work.steady) * TICKS
    computing = cube + stalls + latency * TICKS + ending
    loading = core.total(steady.load * k + work.steady.miss_ps * TICKS, final.load * depth)
    output_rate = _ticks(OUTPUT_BYTES[matmul.out_dtype] * ps_per_byte(chip.fixpipe_gb_s))
    output = ps_of(chip.fixpipe_latency_us) * TICKS + height * width * output_rate

    # A deep stage delays the first MMAD and the last; a shallow one pays more latencies.
    first_rate = where(work.blocks > 1, steady.load, final.load)
    latency_ticks = load_latency_ps(problem) * TICKS
    # With independent steps the ranges are those of the shallower stage, and say nothing of the other.
    ranged_streams = 1 if abilities(problem).independent_steps else _streams(plan)
    latencies = core.total(k, depth) * (ranged_streams * latency_ticks)
    least_latencies = core.total(_least_loads(problem, plan) * latency_ticks, 0)
    paths = []
    for least_k, most_k in _stage_ranges(problem):
        stage_k = minimum(least_k, depth)
        waiting = maximum(latencies // most_k, least_latencies)
        by_loads = loading + waiting + maximum(final.cube * stage_k + ending, output)
        paths.append(maximum(computing + first_rate * stage_k, by_loads))
    fixed_ps = (
        ps_of(chip.launch_us)
        + cold_start_ps(problem)
        + reduction_ps(problem, plan, walk)
        + work.resident_load_ps
    )
    return fixed_ps + minimum(*paths) // TICKS

"""A floor under the time of every legal plan. It prices nothing; it only lets the search drop plans early.

Interval bounds on `timing` alone take each term at its own best: the last round cut to nothing, one load for
all of K, and yet an empty first stage. This floor ties those together.
"""

from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

from costmodel.algebra import Value, maximum, minimum, where
from costmodel.ascend.block import PIPELINED_FRACTALS, least_row_length, load_latency_ps, mmad_head_ps, ps_of
from costmodel.ascend.dtypes import INPUT_TYPES
from costmodel.ascend.kernels import abilities
from costmodel.ascend.memory import ps_per_byte
from costmodel.ascend.plan import FRACTAL, AscendProblem, L2State, Plan
from costmodel.ascend.timing import CoreWork, reduction_ps

# Rates are in these parts of a picosecond, and rounded down by more than `scale` can differ.
TICKS = 1024
ROUNDING = 0.9999
# The bytes of a row of an L1 stage at which the ranges of stage depths end.
STAGE_ROW_BYTES = (128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 4096)


def _ticks(time_ps: float) -> int:
    return int(time_ps * TICKS * ROUNDING)


@dataclass(frozen=True)
class _Rates:
    """Ticks for one unit of K."""

    load: Value
    cube: Value


def _rates(problem: AscendProblem, plan: Plan, height: Value, width: Value, area: Value) -> _Rates:
    chip, matmul, kind = problem.chip, problem.matmul, INPUT_TYPES[problem.matmul.dtype]
    least = least_row_length(problem)
    a_elements = where(plan.keeps_a, 0, maximum(height, least) if matmul.trans_a else height)
    b_elements = where(plan.keeps_b, 0, width if matmul.trans_b else maximum(width, least))
    return _Rates(
        (a_elements + b_elements) * _ticks(kind.stored_bytes * ps_per_byte(chip.load_gb_s)),
        area * _ticks(chip.cycle_ps / kind.macs_per_cycle(chip)),
    )


def floor_ps(problem: AscendProblem, plan: Plan, work: CoreWork) -> Value:
    chip, k, walk = problem.chip, problem.matmul.k, work.walk
    kind, mean, last = INPUT_TYPES[problem.matmul.dtype], walk.mean, walk.last
    most_pieces = maximum(1, plan.usedCoreNum // walk.last_tiles)
    before = walk.blocks_per_core - 1
    all_blocks = problem.matmul.batch * walk.block_rows * walk.block_columns

    def on_core(steady: Value, final: Value) -> Value:
        own = before * steady + maximum(final, steady // most_pieces)
        return maximum(own, all_blocks * steady // plan.usedCoreNum)

    area = mean.padded_height * mean.padded_width
    steady = _rates(problem, plan, mean.height, mean.width, area)
    plane_pieces = where(plan.is_streamk, 1, most_pieces)
    height = maximum(last.height, mean.height // where(plan.keeps_a, 1, plane_pieces))
    width = maximum(last.width, mean.width // where(plan.keeps_b, 1, plane_pieces))
    final = _rates(
        problem, plan, height, width, maximum(last.padded_height * last.padded_width, area // plane_pieces)
    )
    depth = maximum(last.depth, k // most_pieces)

    most_step_k = maximum(
        1,
        minimum(
            *(
                int(size / 2 / kind.data_bytes) // base
                for size, base in ((chip.l0a_bytes, plan.baseM), (chip.l0b_bytes, plan.baseN))
            )
        ),
    )
    least_head = min(mmad_head_ps(chip, size) for size in (0, PIPELINED_FRACTALS * FRACTAL**2))
    cube = steady.cube * k + k // most_step_k * (least_head * TICKS)
    compute = maximum(
        on_core(cube, final.cube * depth), (before * work.steady.compute_ps + work.last.compute_ps) * TICKS
    )
    load = on_core(steady.load * k, final.load * depth) + on_core(work.steady.miss_ps, 0) * _ticks(1)

    cold = chip.cold_start_loads if problem.options.l2 == L2State.COLD else 0
    latency = where(plan.keeps_a | plan.keeps_b, 1, 2) * load_latency_ps(problem)
    all_latency = on_core(k, depth) * latency * TICKS
    first_load = where(before > 0, steady.load, final.load)
    cold_rate = first_load * _ticks(cold) // TICKS
    compute += latency * TICKS
    compute_rate = cold_rate + first_load
    load_rate = cold_rate + final.cube
    grain = abilities(problem).base_k_multiple
    edges = [
        edge
        for size in STAGE_ROW_BYTES
        if grain <= (edge := int(size / kind.data_bytes) // grain * grain) < k
    ]
    paths = []
    for below, top in pairwise([0, *edges, k]):
        stage_k = minimum(below + grain, depth)
        paths.append(
            maximum(compute + compute_rate * stage_k, load + all_latency // top + load_rate * stage_k)
        )
    path = reduce(minimum, paths) + latency * _ticks(cold)
    fixed_ps = ps_of(chip.launch_us) + reduction_ps(problem, plan, walk) + work.resident_load_ps
    return fixed_ps + path // TICKS

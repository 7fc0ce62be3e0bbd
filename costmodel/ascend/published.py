"""Huawei's published estimate: the slowest of four pipes (hicann/cann-samples, matmul_performance.md).

It has no rounds, start-up, UnitFlag or L0C buffering. Only `validate` uses it, as the model to beat.
"""

import math

from tilesat.costmodel.ascend.dtypes import INPUT_TYPES, OUTPUT_BYTES
from tilesat.costmodel.ascend.plan import AscendProblem, BlockPlan

_PS_PER_NS = 1000


def published_time_ps(problem: AscendProblem, plan: BlockPlan) -> int:
    matmul, chip = problem.matmul, problem.chip
    kind, cores = INPUT_TYPES[matmul.dtype], plan.usedCoreNum
    # A block is clipped to the matrix, and each operand is read again for every block along the other.
    a_bytes = matmul.macs * kind.data_bytes / min(plan.baseN, matmul.n)
    b_bytes = matmul.macs * kind.data_bytes / min(plan.baseM, matmul.m)
    first_touch_bytes = matmul.batch * (matmul.m + matmul.n) * matmul.k * kind.data_bytes
    output_bytes = matmul.batch * matmul.m * matmul.n * OUTPUT_BYTES[matmul.out_dtype]

    cube_cycles = matmul.macs / kind.macs_per_cycle(chip)
    mte1_cycles = a_bytes / chip.l0a_bytes_per_cycle + b_bytes / chip.l0b_bytes_per_cycle
    mte2_ns = first_touch_bytes / chip.hbm_gb_s + (a_bytes + b_bytes - first_touch_bytes) / chip.l2_gb_s
    fixpipe_ns = output_bytes / (chip.fixpipe_gb_s * cores)
    on_cores_ps = max(cube_cycles, mte1_cycles) * chip.cycle_ps / cores
    return math.ceil(max(on_cores_ps, max(mte2_ns, fixpipe_ns) * _PS_PER_NS))

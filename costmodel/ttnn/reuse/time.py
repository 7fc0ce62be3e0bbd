"""The time of a Reuse config: each core reads A and the whole of B for every pass, and multicasts nothing."""

from tilesat.costmodel.algebra import maximum
from tilesat.costmodel.ttnn.reuse.plan import Plan
from tilesat.costmodel.ttnn.timing import (
    Timing,
    bias_op_ps,
    compute_ps,
    cycles_ps,
    dram_ps,
    launch_ps,
    tile_transfer_ps,
)
from tilesat.costmodel.ttnn.work import Work
from tilesat.hwprofiles.ttnn import TtnnChip


def timing(chip: TtnnChip, work: Work, plan: Plan) -> Timing:
    k_blocks, rows = work.k_blocks(plan.in0_block_w), plan.core_blocks(work) * plan.per_core_M
    passes = plan.core_blocks(work) * plan.block_passes(work)
    subblocks = rows * work.nt // (plan.out_subblock_h * plan.out_subblock_w)
    compute = compute_ps(chip, work, rows * work.nt * work.kt, subblocks * k_blocks)
    waits = cycles_ps(chip, passes * k_blocks, chip.ttnn_read_cycles)
    in0 = waits + rows * work.kt * tile_transfer_ps(chip, work.a_tile_bytes)
    in1 = waits + passes * work.kt * work.nt * tile_transfer_ps(chip, work.b_tile_bytes)
    write = rows * work.nt * tile_transfer_ps(chip, work.out_tile_bytes)
    b_bytes = plan.blocks(work) * plan.block_passes(work) * (work.kt * work.nt * work.b_tile_bytes)
    row_bytes = work.kt * work.a_tile_bytes + work.nt * work.out_tile_bytes
    dram = dram_ps(chip, b_bytes + work.batch * work.mt * row_bytes)
    launch, bias_op = launch_ps(chip), bias_op_ps(chip, work)
    busy = {"compute": compute, "in0 loads": in0, "in1 loads": in1, "output writes": write, "dram": dram}
    total = launch + bias_op + compute + write + maximum(in0, in1, dram)
    return Timing(total, {**busy, "launch": launch, "bias op": bias_op})

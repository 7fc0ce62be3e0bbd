"""The time of a config of `minimal_matmul`."""

from tilesat.costmodel.algebra import maximum, round_up
from tilesat.costmodel.ttnn.minimal.plan import Plan
from tilesat.costmodel.ttnn.timing import Timing, compute_ps, cycles_ps, dram_ps, launch_ps, tile_transfer_ps
from tilesat.costmodel.ttnn.work import Work
from tilesat.hwprofiles.ttnn import TtnnChip


def timing(chip: TtnnChip, work: Work, plan: Plan) -> Timing:
    k_blocks, k_tiles = work.k_blocks(plan.K_block_size), round_up(work.kt, plan.K_block_size)
    rows, columns = plan.share_m(work), plan.share_n(work)
    tiles = round_up(rows, plan.out_subblock_h) * round_up(columns, plan.out_subblock_w)
    subblocks = tiles // (plan.out_subblock_h * plan.out_subblock_w)
    compute = compute_ps(chip, work, tiles * k_tiles, subblocks * k_blocks)
    blocks_m, blocks_n = plan.blocks_m(work), plan.blocks_n(work)
    waits = cycles_ps(chip, blocks_m * blocks_n * k_blocks, chip.ttnn_read_cycles)
    in0 = waits + 2 * rows * k_tiles * blocks_n * tile_transfer_ps(chip, work.a_tile_bytes)
    in1 = waits + 2 * columns * k_tiles * blocks_m * tile_transfer_ps(chip, work.b_tile_bytes)
    read_bytes = blocks_n * (work.mt * work.a_tile_bytes) + blocks_m * (work.nt * work.b_tile_bytes)
    dram = dram_ps(chip, read_bytes * work.kt + work.mt * work.nt * work.out_tile_bytes)
    write = plan.M_block_size * plan.N_block_size * tile_transfer_ps(chip, work.out_tile_bytes)
    busy = {"compute": compute, "in0 loads": in0, "in1 loads": in1, "dram": dram}
    return Timing(launch_ps(chip) + maximum(*busy.values()) + write, {**busy, "launch": launch_ps(chip)})

"""The time of a DRAM-sharded config: K blocks pass through a pipeline of bank, multicast and compute."""

from tilesat.costmodel.algebra import maximum, ps_per_byte, scale
from tilesat.costmodel.ttnn.dram_sharded.plan import Plan
from tilesat.costmodel.ttnn.timing import Timing, bytes_ps, compute_ps, cycles_ps, launch_ps
from tilesat.costmodel.ttnn.work import Work
from tilesat.hwprofiles.ttnn import TtnnChip


def timing(chip: TtnnChip, work: Work, plan: Plan) -> Timing:
    k_blocks = work.k_blocks(plan.in0_block_w)
    dram = scale(work.kt * work.bank_tiles * work.b_tile_bytes, ps_per_byte(chip.ttnn_dram_peak_gbps))
    compute = compute_ps(
        chip, work, work.kt * plan.padded_worker_tiles(work), k_blocks * plan.subblocks(work)
    )
    in0 = cycles_ps(chip, k_blocks, chip.ttnn_read_cycles + chip.ttnn_multicast_cycles)
    in0 = in0 + bytes_ps(chip, work.kt * work.a_tile_bytes, chip.ttnn_multicast_bytes_per_cycle)
    total = launch_ps(chip) + maximum(dram + compute // k_blocks, compute + dram // k_blocks, in0)
    return Timing(total, {"compute": compute, "in0 loads": in0, "dram": dram, "launch": launch_ps(chip)})

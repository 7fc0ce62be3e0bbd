"""The time of a DRAM-sharded config: K blocks pass through a pipeline of bank, multicast and compute."""

from tilesat.costmodel.algebra import Value, maximum, scale, where
from tilesat.costmodel.ttnn.compute import CoreShare, activation_ps, compute_ps, unpack_bytes
from tilesat.costmodel.ttnn.dram_sharded.plan import Plan
from tilesat.costmodel.ttnn.timing import Timing, bytes_ps, cycles_ps, launch_ps
from tilesat.costmodel.ttnn.traffic import bank_stream_ps
from tilesat.costmodel.ttnn.work import Work
from tilesat.hwprofiles.ttnn import TtnnChip


def timing(chip: TtnnChip, work: Work, plan: Plan) -> Timing:
    share = CoreShare(
        tiles=plan.padded_worker_tiles(work),
        subblocks=plan.subblocks(work),
        out_blocks=1,
        k_tiles=work.kt,
        k_blocks=work.k_blocks(plan.in0_block_w),
        unpack_bytes=unpack_bytes(chip, work, 1, plan.subblock_tiles(work)),
    )
    compute, in0 = compute_ps(chip, work, share), _multicasts_ps(chip, work, plan, share.k_blocks)
    # Workers that share a bank break up one another's runs of addresses.
    alone = bank_stream_ps(chip, work.kt * work.bank_tiles * work.b_tile_bytes)
    dram = alone + (plan.num_workers_per_dram_bank - 1) * scale(alone, chip.ttnn_shared_bank_penalty)
    loads = maximum(dram, in0)
    pipeline = maximum(loads + compute // share.k_blocks, compute + loads // share.k_blocks)
    apart = {
        "activation": activation_ps(chip, work, share.tiles),
        "output writes": share.tiles * bytes_ps(chip, work.out_tile_bytes, chip.ttnn_link_bytes_per_cycle),
        "launch": launch_ps(chip) + cycles_ps(chip, 1, chip.ttnn_shard_start_cycles),
    }
    return Timing(
        pipeline + sum(apart.values()), {"compute": compute, "in0 loads": in0, "dram": dram, **apart}
    )


def _multicasts_ps(chip: TtnnChip, work: Work, plan: Plan, k_blocks: Value) -> Value:
    """A's K blocks are multicast one after another, each to a rectangle that spans the chip."""
    a_bytes = work.kt * work.a_tile_bytes
    multicasts = k_blocks * cycles_ps(chip, 1, chip.ttnn_shard_multicast_cycles)
    multicasts = multicasts + bytes_ps(chip, a_bytes, chip.ttnn_shard_multicast_bytes_per_cycle)
    # A block that spans shards is first gathered on its sender.
    gathering = k_blocks * cycles_ps(chip, 1, chip.ttnn_l1_read_cycles)
    gathering = gathering + bytes_ps(chip, a_bytes, chip.ttnn_link_bytes_per_cycle)
    return multicasts + where(plan.in0_block_w > plan.shard_k_tiles(work), gathering, 0)

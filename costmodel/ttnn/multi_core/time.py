"""The time of the MultiCore kernel. Nothing is reused: each tile product fetches both of its tiles."""

import math

from tilesat.costmodel.algebra import Value, ceil_div, maximum, minimum, where
from tilesat.costmodel.ttnn.compute import CoreShare, activation_ps, products_ps, unpack_bytes
from tilesat.costmodel.ttnn.plan import MultiCorePlan as Plan
from tilesat.costmodel.ttnn.timing import Timing, bias_op_ps, dram_ps, launch_ps, overlapped
from tilesat.costmodel.ttnn.traffic import Stream, dram_writes_ps, writer_ps
from tilesat.costmodel.ttnn.work import Work
from tilesat.hwprofiles.ttnn import TtnnChip


def output_tiles(work: Work) -> Value:
    return work.batch * work.mt * work.nt


def busy_cores(chip: TtnnChip, work: Work) -> Value:
    return minimum(output_tiles(work), math.prod(chip.grid))


def core_tiles(chip: TtnnChip, work: Work) -> Value:
    """The output tiles of the busiest core. They are dealt evenly over the whole chip."""
    return ceil_div(output_tiles(work), math.prod(chip.grid))


def timing(chip: TtnnChip, work: Work, plan: Plan) -> Timing:
    tiles = core_tiles(chip, work)
    a, b = (
        Stream(
            layout=layout,
            tile_bytes=tile_bytes,
            readers=busy_cores(chip, work),
            fetches=tiles * work.kt,
            fetch_tiles=1,
            reader_tiles=tiles * work.kt,
            chip_tiles=output_tiles(work) * work.kt,
        )
        for layout, tile_bytes in ((work.in0_mem, work.a_tile_bytes), (work.in1_mem, work.b_tile_bytes))
    )
    share = CoreShare(tiles, tiles, tiles, work.kt, k_blocks=1, unpack_bytes=unpack_bytes(chip, work, 1, 1))
    # One processor reads both inputs, on the faster NoC, and waits for each tile before it asks for the next.
    round_trips = a.fetch_ps(chip) + b.fetch_ps(chip)
    noc = sum(
        each.noc_ps(chip, chip.ttnn_in1_bytes_per_cycle, chip.ttnn_l1_in1_bytes_per_cycle) for each in (a, b)
    )
    dram = a.dram_ps(chip) + b.dram_ps(chip) + dram_writes_ps(chip, work, output_tiles(work))
    busy = {
        "compute": products_ps(chip, work, share, work.out_tile_bytes),
        "loads": overlapped(round_trips, maximum(noc, dram), chip.ttnn_queue_exposure),
        "output writes": writer_ps(chip, work, tiles, barriers=tiles),
    }
    apart = {
        "launch": launch_ps(chip),
        "transpose ops": _transposes_ps(chip, work),
        "bias op": bias_op_ps(chip, work),
        "activation": activation_ps(chip, work, tiles),
    }
    last_write = busy["output writes"] // tiles
    return Timing(sum(apart.values()) + maximum(*busy.values()) + last_write, {**busy, **apart})


def _transposes_ps(chip: TtnnChip, work: Work) -> Value:
    """The kernel reads no transposed tensor, so an op before it reads each one and writes it again."""
    a_bytes = work.batch * work.mt * work.kt * work.a_tile_bytes
    b_bytes = where(work.batched_b, work.batch, 1) * work.kt * work.nt * work.b_tile_bytes
    return sum(
        where(is_transposed, launch_ps(chip) + 2 * dram_ps(chip, size_bytes), 0)
        for is_transposed, size_bytes in ((work.trans_a, a_bytes), (work.trans_b, b_bytes))
    )

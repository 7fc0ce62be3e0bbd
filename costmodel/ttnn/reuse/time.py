"""The time of a Reuse config. No multicast holds the cores in step; they only share the way to memory."""

from tilesat.costmodel.algebra import Value, known_at_least, maximum, minimum, scale, where
from tilesat.costmodel.ttnn.compute import (
    CoreShare,
    activation_ps,
    compute_ps,
    subblock_count,
    transposing_ps,
    unpack_bytes,
)
from tilesat.costmodel.ttnn.reuse.plan import Plan
from tilesat.costmodel.ttnn.timing import (
    Pipeline,
    Timing,
    bias_op_ps,
    bytes_ps,
    launch_ps,
    overlapped,
    restarts_ps,
)
from tilesat.costmodel.ttnn.traffic import (
    Stream,
    bank_period,
    k_padding_ps,
    row_zeroing_ps,
    writer_ps,
    written_tile_ps,
)
from tilesat.costmodel.ttnn.work import Work, is_l1_sharded
from tilesat.hwprofiles.ttnn import TtnnChip


def timing(chip: TtnnChip, work: Work, plan: Plan) -> Timing:
    all_rows = work.batch * work.mt
    rows = known_at_least(plan.core_blocks(work) * plan.per_core_M, all_rows // (plan.grid_x * plan.grid_y))
    share = CoreShare(
        tiles=rows * work.nt,
        subblocks=subblock_count(work, rows * work.nt, plan.out_subblock_h, plan.out_subblock_w),
        out_blocks=plan.core_blocks(work) * plan.block_passes(work),
        k_tiles=work.kt,
        k_blocks=work.k_blocks(plan.in0_block_w),
        unpack_bytes=unpack_bytes(chip, work, plan.out_subblock_h, plan.out_subblock_w),
    )
    a, b = _streams(chip, work, plan, share, rows)
    # All cores zero the padding of their first rows at the same time, so no other work hides it.
    first_zeroing = plan.pass_rows(work) * row_zeroing_ps(chip, work)
    pipeline = Pipeline(
        out_blocks=share.out_blocks,
        k_blocks=share.k_blocks,
        compute=compute_ps(chip, work, share) + transposing_ps(chip, work, a.reader_tiles),
        finish=activation_ps(chip, work, share.tiles),
        writer_loads=b.fetch_ps(chip),
        other_loads=a.fetch_ps(chip) + maximum(k_padding_ps(chip, work, rows) - first_zeroing, 0),
        writes=writer_ps(chip, work, share.tiles, share.subblocks),
        restarts=restarts_ps(chip, work, share.out_blocks),
    )
    alone = pipeline.time_ps(chip)
    writes = all_rows * work.nt * written_tile_ps(chip, work, chip.ttnn_write_noc1_bytes_per_cycle)
    # The cores start together, so all write their first block at once. After that they drift apart.
    writes = writes + scale(writes // share.out_blocks, 1 / chip.ttnn_lockstep_write_share - 1)
    memory = a.dram_ps(chip) + b.dram_ps(chip) + writes
    column = _column_ps(chip, work, a, b, share.tiles)
    a_noc = a.noc_ps(chip, chip.ttnn_in1_bytes_per_cycle, chip.ttnn_l1_in1_bytes_per_cycle)
    # Unlike in 1D and 2D, B uses the slower NoC. From L1 it goes from all cores to all, as writes to L1 do.
    b_noc = b.noc_ps(chip, chip.ttnn_in0_bytes_per_cycle, chip.ttnn_l1_write_bytes_per_cycle)
    apart = {"launch": launch_ps(chip), "bias op": bias_op_ps(chip, work), "K padding": first_zeroing}
    busy = {
        "compute": pipeline.compute,
        "activation": pipeline.finish,
        "in0 loads": maximum(pipeline.other_loads, a_noc),
        "in1 loads": maximum(pipeline.writer_loads, b_noc),
        "output writes": pipeline.writes,
        "dram": memory,
        "column links": column,
    }
    shared = overlapped(maximum(memory, a_noc, b_noc), column, chip.ttnn_load_exposure)
    together = overlapped(alone, shared, chip.ttnn_load_exposure)
    return Timing(sum(apart.values()) + together, {**busy, **apart})


def _streams(chip: TtnnChip, work: Work, plan: Plan, share: CoreShare, rows: Value) -> tuple[Stream, Stream]:
    """A is read once, and the whole of B for every pass."""
    readers, fetches, b_tiles = plan.cores(work), share.out_blocks * share.k_blocks, work.kt * work.nt
    a = Stream(
        layout=work.in0_mem,
        tile_bytes=work.a_tile_bytes,
        readers=readers,
        fetches=fetches,
        fetch_tiles=plan.pass_rows(work) * plan.in0_block_w,
        reader_tiles=rows * work.kt,
        chip_tiles=work.batch * work.mt * work.kt,
        run=where(work.trans_a, plan.pass_rows(work), plan.in0_block_w),
        bank_period=where(work.trans_a, 1, bank_period(chip, work.kt)),
    )
    b = Stream(
        layout=work.in1_mem,
        tile_bytes=work.b_tile_bytes,
        readers=readers,
        fetches=fetches,
        fetch_tiles=work.nt * plan.in0_block_w,
        reader_tiles=share.out_blocks * b_tiles,
        chip_tiles=work.mt // plan.pass_rows(work) * (work.batch * b_tiles),
    )
    return a, b


def _column_ps(chip: TtnnChip, work: Work, a: Stream, b: Stream, out_tiles: Value) -> Value:
    """The cores fill the grid column by column, and those of a column share its links on each NoC.

    Every timing has the chip's whole grid, so a lower grid is not credited with shorter columns.
    """

    def link_ps(layout: Value, tile_bytes: Value, tiles: Value) -> Value:
        return tiles * where(
            is_l1_sharded(layout), 0, bytes_ps(chip, tile_bytes, chip.ttnn_column_bytes_per_cycle)
        )

    in0, in1 = (link_ps(each.layout, each.tile_bytes, each.reader_tiles) for each in (a, b))
    output = link_ps(work.out_mem, work.out_tile_bytes, out_tiles)
    return minimum(a.readers, chip.grid[1]) * maximum(in0, in1 + output)

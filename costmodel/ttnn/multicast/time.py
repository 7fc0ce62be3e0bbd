"""The time of a 1D or 2D config: senders fetch each K block and multicast it, so the cores go in step."""

from dataclasses import dataclass

from tilesat.costmodel.algebra import (
    Value,
    ceil_div,
    known_at_least,
    maximum,
    minimum,
    round_up,
    scale,
    where,
)
from tilesat.costmodel.ttnn.compute import (
    CoreShare,
    activation_ps,
    compute_ps,
    least_unpack_bytes,
    transposing_ps,
    unpack_bytes,
)
from tilesat.costmodel.ttnn.multicast.buffers import Buffers
from tilesat.costmodel.ttnn.multicast.plan import Plan
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.timing import (
    Pipeline,
    Timing,
    bias_op_ps,
    bytes_ps,
    cycles_ps,
    launch_ps,
    overlapped,
    restarts_ps,
)
from tilesat.costmodel.ttnn.traffic import (
    Stream,
    bank_period,
    dram_writes_ps,
    k_padding_ps,
    missed_banks_ps,
    writer_ps,
    writes_to_dram,
    written_tile_ps,
)
from tilesat.costmodel.ttnn.work import Work, longest_subblock
from tilesat.hwprofiles.ttnn import TtnnChip


@dataclass(frozen=True)
class Side:
    """How the output is cut along M or along N."""

    tiles: Value
    per_core: Value
    block: Value
    cores: Value
    blocks: Value

    @property
    def padded_tiles(self) -> Value:
        return known_at_least(self.cores * self.per_core, self.tiles)

    def bank_period(self, chip: TtnnChip) -> Value:
        """The bank period of a tensor whose rows run along this side. Needless padding is ignored."""
        return bank_period(chip, self.tiles, round_up(ceil_div(self.tiles, self.cores), self.block))


def timing(chip: TtnnChip, work: Work, plan: Plan) -> Timing:
    m, n = _sides(work, plan)
    share = _share(chip, work, plan, m, n)

    def stream(
        layout: Value, tile_bytes: Value, own: Side, other: Side, along_k: Value, matrices: Value
    ) -> Stream:
        """Each matrix is read again for every output block along the other side."""
        passes = other.blocks * (work.kt * matrices)
        return Stream(
            layout=layout,
            tile_bytes=tile_bytes,
            readers=own.cores,
            fetches=m.blocks * n.blocks * matrices * share.k_blocks,
            fetch_tiles=own.block * plan.in0_block_w,
            reader_tiles=own.per_core * passes,
            chip_tiles=own.padded_tiles * passes,
            run=where(along_k, plan.in0_block_w, own.block),
            bank_period=where(along_k, bank_period(chip, work.kt), own.bank_period(chip)),
        )

    a = stream(work.in0_mem, work.a_tile_bytes, m, n, work.trans_a == 0, work.a_matrices)
    b = stream(work.in1_mem, work.b_tile_bytes, n, m, work.trans_b == 1, work.batch)
    out_tiles = m.padded_tiles * n.padded_tiles * work.batch
    # What is written before each core's last block, which is never more than its L1 holds.
    midway_tiles = known_at_least(
        maximum(out_tiles - plan.cores(work) * (m.block * n.block), 0),
        out_tiles - plan.cores(work) * (work.free_l1_bytes // work.out_tile_bytes),
    )
    a_noc = a.noc_ps(chip, chip.ttnn_in0_bytes_per_cycle, chip.ttnn_l1_in0_bytes_per_cycle)
    b_noc = b.noc_ps(chip, chip.ttnn_in1_bytes_per_cycle, chip.ttnn_l1_in1_bytes_per_cycle)
    # Compute transposes A again for each product, even one that stays in L1.
    transposed_tiles = m.per_core * (n.blocks * (work.kt * work.batch))
    a_padding = k_padding_ps(chip, work, m.per_core * (n.blocks * work.a_matrices))
    pipeline = Pipeline(
        out_blocks=share.out_blocks,
        k_blocks=share.k_blocks,
        compute=compute_ps(chip, work, share) + transposing_ps(chip, work, transposed_tiles),
        finish=activation_ps(chip, work, share.tiles),
        writer_loads=overlapped(_sender_ps(chip, b, m.cores - 1), b_noc, chip.ttnn_queue_exposure),
        other_loads=overlapped(_sender_ps(chip, a, n.cores - 1) + a_padding, a_noc, chip.ttnn_queue_exposure),
        writes=maximum(
            writer_ps(chip, work, share.tiles, share.subblocks),
            _noc_writes_ps(chip, work, plan, n, out_tiles, midway_tiles),
        ),
        restarts=restarts_ps(chip, work, share.out_blocks),
    )
    dram = a.dram_ps(chip) + b.dram_ps(chip) + dram_writes_ps(chip, work, midway_tiles)
    jams = a.l1_jam_ps(chip, chip.ttnn_l1_in0_bytes_per_cycle) + b.l1_jam_ps(
        chip, chip.ttnn_l1_in1_bytes_per_cycle
    )
    apart = {"launch": launch_ps(chip), "bias op": bias_op_ps(chip, work), "L1 jam": jams}
    busy = {
        "compute": pipeline.compute,
        "activation": pipeline.finish,
        "in0 loads": pipeline.other_loads,
        "in1 loads": pipeline.writer_loads,
        "output writes": pipeline.writes,
        "dram": dram,
    }
    return Timing(sum(apart.values()) + pipeline.time_ps(chip, dram), {**busy, **apart})


def _sides(work: Work, plan: Plan) -> tuple[Side, Side]:
    """Once one side of the output block is chosen, L1 limits the other, which sets a floor on the blocks."""
    buffers = Buffers.least(work, plan.in0_block_w)
    height, width = plan.out_block_h, plan.out_block_w
    fewest_m = ceil_div(plan.per_core_M, buffers.tallest(width, work.free_l1_bytes))
    fewest_n = ceil_div(plan.per_core_N, buffers.widest(height, work.free_l1_bytes))
    blocks_m = known_at_least(ceil_div(plan.per_core_M, height), fewest_m)
    blocks_n = known_at_least(ceil_div(plan.per_core_N, width), fewest_n)
    return (
        Side(work.mt, plan.per_core_M, height, plan.cores_m(work), blocks_m),
        Side(work.nt, plan.per_core_N, width, plan.cores_n(work), blocks_n),
    )


def _share(chip: TtnnChip, work: Work, plan: Plan, m: Side, n: Side) -> CoreShare:
    tiles = m.per_core * n.per_core * work.batch
    height, width = plan.out_subblock_h, plan.out_subblock_w
    tallest, widest = longest_subblock(m.block), longest_subblock(n.block)
    return CoreShare(
        tiles=tiles,
        subblocks=known_at_least(
            tiles // (height * width), tiles // minimum(tallest * widest, work.register_tiles)
        ),
        out_blocks=m.blocks * n.blocks * work.batch,
        k_tiles=work.kt,
        k_blocks=work.k_blocks(plan.in0_block_w),
        unpack_bytes=known_at_least(
            unpack_bytes(chip, work, height, width), least_unpack_bytes(chip, work, tallest, widest)
        ),
    )


def _sender_ps(chip: TtnnChip, stream: Stream, receivers: Value) -> Value:
    """A sender fetches each K block, shakes hands with each receiver, and multicasts."""
    handshake = cycles_ps(chip, 1, chip.ttnn_multicast_cycles)
    handshake = handshake + receivers * cycles_ps(chip, 1, chip.ttnn_receiver_cycles)
    tile = bytes_ps(chip, stream.tile_bytes, chip.ttnn_multicast_bytes_per_cycle)
    fetching, sending = stream.fetch_ps(chip), where(receivers > 0, stream.reader_tiles * tile, 0)
    moving = fetching + sending if chip.ttnn_sender_flushes else maximum(fetching, sending)
    return moving + where(receivers > 0, stream.fetches * handshake, 0)


def _noc_writes_ps(
    chip: TtnnChip, work: Work, plan: Plan, n: Side, tiles: Value, midway_tiles: Value
) -> Value:
    tile_1d = written_tile_ps(chip, work, chip.ttnn_write_1d_bytes_per_cycle)
    is_2d = plan.is_kind(Kind.MCAST_2D)
    even = tiles * where(is_2d, written_tile_ps(chip, work, chip.ttnn_write_2d_bytes_per_cycle), tile_1d)
    # In 1D one multicast holds all the cores in step, so until the last block they wait for the slowest.
    stall = scale(tile_1d * writes_to_dram(work), chip.ttnn_midway_write_penalty)
    missed = missed_banks_ps(chip, work, even, n.block, n.bank_period(chip))
    return even + missed + where(is_2d, 0, midway_tiles * stall)

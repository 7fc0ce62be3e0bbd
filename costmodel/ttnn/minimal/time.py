"""The time of `minimal_matmul`: one core fetches each K block, and it passes along a chain of the others.

The operand of the longer side travels on NoC0. The processor of the other uses NoC1, and writes the output.
"""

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
from tilesat.costmodel.tensix import TILE_BYTES
from tilesat.costmodel.ttnn.compute import (
    CoreShare,
    activation_ps,
    copy_ps,
    products_ps,
    subblock_count,
    unpack_bytes,
)
from tilesat.costmodel.ttnn.minimal.plan import Plan
from tilesat.costmodel.ttnn.options import Layout
from tilesat.costmodel.ttnn.timing import Pipeline, Timing, bytes_ps, cycles_ps, launch_ps, overlapped
from tilesat.costmodel.ttnn.traffic import (
    Stream,
    bank_period,
    dram_writes_ps,
    missed_banks_ps,
    writer_ps,
    written_tile_ps,
)
from tilesat.costmodel.ttnn.work import Work
from tilesat.hwprofiles.ttnn import TtnnChip


@dataclass(frozen=True)
class Side:
    """How the output is cut along M or along N."""

    cores: Value
    share: Value
    blocks: Value
    # The block's length as the config states it, and the part of that length that the share fills.
    stated_block: Value
    block: Value
    subblock: Value

    @classmethod
    def of(cls, cores: Value, share: Value, block: Value, subblock: Value) -> "Side":
        return cls(
            cores, share, ceil_div(share, block), block, minimum(block, share), minimum(subblock, share)
        )

    @property
    def buffered_tiles(self) -> Value:
        return known_at_least(self.blocks * self.stated_block, self.share)


def timing(chip: TtnnChip, work: Work, plan: Plan) -> Timing:
    m = Side.of(plan.cores_m(work), plan.share_m(work), plan.M_block_size, plan.out_subblock_h)
    n = Side.of(plan.cores_n(work), plan.share_n(work), plan.N_block_size, plan.out_subblock_w)
    tiles = round_up(m.share, m.subblock) * round_up(n.share, n.subblock)
    share = CoreShare(
        tiles=tiles,
        subblocks=subblock_count(work, tiles, m.subblock, n.subblock),
        out_blocks=m.blocks * n.blocks,
        k_tiles=round_up(work.kt, plan.K_block_size),
        k_blocks=work.k_blocks(plan.K_block_size),
        unpack_bytes=unpack_bytes(chip, work, m.subblock, n.subblock),
    )
    a, b = _streams(chip, work, plan, share, m, n)
    is_tall = work.mt > work.nt
    # For each tile of a sharded B, the reader works out the shard, its bank and the place in it.
    is_sharded = work.in1_mem == int(Layout.DRAM_WIDTH_SHARDED)
    addressing = where(is_sharded, cycles_ps(chip, 1, chip.ttnn_shard_address_cycles), 0)
    in0 = _load_ps(chip, a, on_noc0=is_tall)
    in1 = _load_ps(chip, b, on_noc0=is_tall == 0, addressing_ps=addressing)
    # The packer always adds the partial sums. They are then copied to the output, a whole block at a time.
    partial_bytes = where(work.fp32_dest_acc, TILE_BYTES["fp32"], TILE_BYTES["bf16"])
    buffered_tiles = m.buffered_tiles * n.buffered_tiles
    copies = buffered_tiles * copy_ps(chip)
    activation = activation_ps(chip, work, buffered_tiles)
    out_tiles = work.mt * work.nt
    even_writes = out_tiles * written_tile_ps(chip, work, chip.ttnn_write_noc1_bytes_per_cycle)
    pipeline = Pipeline(
        out_blocks=share.out_blocks,
        k_blocks=share.k_blocks,
        compute=products_ps(chip, work, share, partial_bytes),
        finish=copies + activation,
        writer_loads=where(is_tall, in1, in0),
        other_loads=where(is_tall, in0, in1),
        writes=_writes_ps(chip, work, m, n, even_writes),
        is_output_double_buffered=True,
    )
    midway_tiles = out_tiles - out_tiles // share.out_blocks
    # Loads wait only for DRAM's reads, because the writes are on the writer's path already.
    dram_reads = a.dram_ps(chip) + b.dram_ps(chip)
    dram = dram_reads + dram_writes_ps(chip, work, midway_tiles)
    # A short last block has less to compute, but just as much to load of the other operand.
    short_block = maximum(
        _short_last_block_ps(pipeline.compute, n, in0), _short_last_block_ps(pipeline.compute, m, in1)
    )
    chain_fill = _chain_fill_ps(chip, a, b, m, n, last_writes_ps=even_writes // share.out_blocks)
    apart = {"chain fill": chain_fill, "launch": launch_ps(chip)}
    busy = {
        "compute": pipeline.compute + copies,
        "activation": activation,
        "in0 loads": in0,
        "in1 loads": in1,
        "output writes": pipeline.writes,
        "dram": dram,
    }
    longest_path = maximum(pipeline.time_ps(chip, dram_reads), short_block, dram)
    return Timing(sum(apart.values()) + longest_path, {**busy, **apart})


def _streams(
    chip: TtnnChip, work: Work, plan: Plan, share: CoreShare, m: Side, n: Side
) -> tuple[Stream, Stream]:
    """K is walked back and forth, so each N block after the first finds one K block of A still in L1.

    B's chain makes each reader of A lag the one before, so together they reach every bank.
    """
    a_k_blocks = n.blocks * (share.k_blocks - 1) + 1
    a_k_tiles = known_at_least(
        a_k_blocks * plan.K_block_size, work.kt + (n.blocks - 1) * maximum(work.kt - plan.K_block_size, 0)
    )
    b_k_tiles = m.blocks * share.k_tiles
    a = Stream(
        layout=work.in0_mem,
        tile_bytes=work.a_tile_bytes,
        readers=m.cores,
        fetches=m.blocks * a_k_blocks,
        fetch_tiles=m.block * plan.K_block_size,
        reader_tiles=m.share * a_k_tiles,
        chip_tiles=work.mt * a_k_tiles,
    )
    b = Stream(
        # The reader addresses a weight that is sharded in DRAM tile by tile, as any other.
        layout=where(
            work.in1_mem == int(Layout.DRAM_WIDTH_SHARDED), int(Layout.DRAM_INTERLEAVED), work.in1_mem
        ),
        tile_bytes=work.b_tile_bytes,
        readers=n.cores,
        fetches=share.out_blocks * share.k_blocks,
        fetch_tiles=n.block * plan.K_block_size,
        reader_tiles=n.share * b_k_tiles,
        chip_tiles=work.nt * b_k_tiles,
    )
    return a, b


def _forward_ps(chip: TtnnChip, stream: Stream) -> Value:
    """The time to pass one tile to the next core."""
    return bytes_ps(chip, stream.tile_bytes, chip.ttnn_link_bytes_per_cycle)


def _chain_fill_ps(chip: TtnnChip, a: Stream, b: Stream, m: Side, n: Side, last_writes_ps: Value) -> Value:
    """How much later the op ends because the last core of a chain starts after the first.

    Each hop takes a handshake and the transfer of a K block. The first cores write their last output block
    while the others still work, so those writes hide the transfers.
    """
    transfers = maximum(
        _forward_ps(chip, a) * a.fetch_tiles * (n.cores - 1),
        _forward_ps(chip, b) * b.fetch_tiles * (m.cores - 1),
    )
    handshakes = (maximum(m.cores, n.cores) - 1) * cycles_ps(chip, 1, chip.ttnn_minimal_hop_cycles)
    return handshakes + maximum(transfers - last_writes_ps, 0)


def _load_ps(chip: TtnnChip, stream: Stream, on_noc0: Value, addressing_ps: Value = 0) -> Value:
    noc = where(
        on_noc0,
        stream.noc_ps(chip, chip.ttnn_minimal_noc0_bytes_per_cycle, chip.ttnn_l1_in1_bytes_per_cycle),
        stream.noc_ps(chip, chip.ttnn_minimal_noc1_bytes_per_cycle, chip.ttnn_l1_in0_bytes_per_cycle),
    )
    first_core = stream.fetch_ps(chip) + stream.reader_tiles * (addressing_ps + _forward_ps(chip, stream))
    return overlapped(first_core, noc, chip.ttnn_minimal_queue_exposure)


def _writes_ps(chip: TtnnChip, work: Work, m: Side, n: Side, even_ps: Value) -> Value:
    """`even_ps` is the NoC's time for the output, if the writes are spread evenly over the banks."""
    missed = missed_banks_ps(chip, work, even_ps, n.block, bank_period(chip, work.nt, n.share))
    # The cores start together, so in the first block they all miss the same banks.
    first_block = missed // (m.blocks * n.blocks)
    # Later they write at different moments, and only a block that puts many rows on one bank keeps that bank
    # busy for long. Successive rows take turns on banks / period banks.
    burst = chip.ttnn_minimal_burst_tiles * chip.banks
    bursts = scale(missed * minimum(m.block * bank_period(chip, work.nt), burst), 1 / burst)
    noc = even_ps + first_block + bursts
    return maximum(writer_ps(chip, work, m.share * n.share, m.blocks * n.blocks), noc)


def _short_last_block_ps(compute_ps: Value, side: Side, other_loads_ps: Value) -> Value:
    """Compute for all but the last block along this side, and the other operand's loads for that one."""
    return compute_ps * ((side.blocks - 1) * side.block) // side.share + other_loads_ps // side.blocks

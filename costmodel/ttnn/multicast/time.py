"""The time of a 1D or 2D config. docs/ttnn.md gives the cause of each term.

Terms are totals over all of a core's blocks, not times of one step, so that each stays a useful floor while
the solver has yet to choose the block sizes.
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
from tilesat.costmodel.tensix import divisors
from tilesat.costmodel.ttnn.multicast.buffers import Buffers
from tilesat.costmodel.ttnn.multicast.plan import Plan
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.timing import (
    Timing,
    bias_op_ps,
    bytes_ps,
    cycles_ps,
    dram_ps,
    launch_ps,
    tile_transfer_ps,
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


@dataclass(frozen=True)
class Stream:
    """An input on its way from DRAM to the cores."""

    tile_bytes: Value
    # Through one sender, and through all of them.
    sender_tiles: Value
    chip_tiles: Value
    receivers: Value
    # Tiles that lie side by side in DRAM in one block, and how many would reach every bank.
    run: Value
    bank_period: Value


def timing(chip: TtnnChip, work: Work, plan: Plan) -> Timing:
    m, n = _sides(work, plan)
    k_blocks = work.k_blocks(plan.in0_block_w)
    out_blocks = m.blocks * n.blocks * work.batch
    steps = out_blocks * k_blocks
    a = _stream(chip, work, plan, m, n, work.a_tile_bytes, along_k=work.trans_a == 0)
    b = _stream(chip, work, plan, n, m, work.b_tile_bytes, along_k=work.trans_b == 1)
    out_bytes = m.padded_tiles * n.padded_tiles * (work.batch * work.out_tile_bytes)
    # What is written before each core's last block, which is never more than its L1 holds.
    midway_bytes = known_at_least(
        maximum(out_bytes - plan.cores(work) * (m.block * n.block * work.out_tile_bytes), 0),
        out_bytes - plan.cores(work) * work.free_l1_bytes,
    )

    compute = _compute_ps(chip, work, plan, a)
    in0 = _load_ps(chip, a, steps, chip.ttnn_in0_bytes_per_cycle)
    in1 = _load_ps(chip, b, steps, chip.ttnn_in1_bytes_per_cycle)
    write = _write_ps(chip, work, plan, n, out_bytes, midway_bytes)
    dram = dram_ps(chip, a.chip_tiles * a.tile_bytes + b.chip_tiles * b.tile_bytes + midway_bytes)

    # An output block ends with its last K block, whose subblocks are written as they are finished.
    last_k_blocks = compute // k_blocks
    earlier_k_blocks = known_at_least(compute - last_k_blocks, last_k_blocks * (k_blocks - 1))
    endings = maximum(last_k_blocks, write + scale(last_k_blocks, chip.ttnn_write_lag))
    # One processor writes and then fetches B, so compute waits for the first K block of every output block.
    through_compute = known_at_least(earlier_k_blocks + endings, compute) + in1 // k_blocks
    first_a_block = maximum(in0 - in1, 0) // steps
    longest_path = maximum(
        through_compute + first_a_block, in1 + endings, maximum(in0, dram) + endings // out_blocks
    )
    launch, bias_op = launch_ps(chip), bias_op_ps(chip, work)
    restarts = out_blocks * cycles_ps(chip, 1, chip.ttnn_block_cycles)
    total = launch + bias_op + longest_path + restarts + scale(in0 + in1, chip.ttnn_load_exposure)
    busy = {"compute": compute, "in0 loads": in0, "in1 loads": in1, "output writes": write, "dram": dram}
    return Timing(total, {**busy, "launch": launch, "bias op": bias_op})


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


def _bank_period(chip: TtnnChip, row_tiles: Value, core_tiles: Value) -> Value:
    """gcd(banks, both strides): tiles go round the banks, so blocks start on every this-many-th bank only."""
    period: Value = 1
    for divisor in divisors(chip.banks)[1:]:
        period = where(row_tiles % divisor == 0, where(core_tiles % divisor == 0, divisor, period), period)
    return period


def _side_bank_period(chip: TtnnChip, side: Side) -> Value:
    """For a tensor whose rows run along this side. Needless padding is not counted as moving the stride."""
    return _bank_period(chip, side.tiles, round_up(ceil_div(side.tiles, side.cores), side.block))


def _idle_bank_bytes(size_bytes: Value, run: Value, bank_period: Value) -> Value:
    """What the banks that a short run misses could have moved meanwhile."""
    return size_bytes // run * maximum(bank_period - run, 0)


def _stream(
    chip: TtnnChip, work: Work, plan: Plan, own: Side, other: Side, tile_bytes: Value, along_k: Value
) -> Stream:
    """No input is kept, so it is read again for every output block along the other side."""
    passes = other.blocks * (work.kt * work.batch)
    return Stream(
        tile_bytes=tile_bytes,
        sender_tiles=own.per_core * passes,
        chip_tiles=own.padded_tiles * passes,
        receivers=other.cores - 1,
        run=where(along_k, plan.in0_block_w, own.block),
        bank_period=where(along_k, _bank_period(chip, work.kt, 0), _side_bank_period(chip, own)),
    )


def _load_ps(chip: TtnnChip, stream: Stream, steps: Value, bank_bytes_per_cycle: float) -> Value:
    """A sender fetches a K block and then multicasts it, queueing with the other senders on its NoC."""
    fetch = steps * cycles_ps(chip, 1, chip.ttnn_read_cycles)
    fetch = fetch + stream.sender_tiles * tile_transfer_ps(chip, stream.tile_bytes)
    handshake = cycles_ps(chip, 1, chip.ttnn_multicast_cycles)
    handshake = handshake + stream.receivers * cycles_ps(chip, 1, chip.ttnn_receiver_cycles)
    tile_multicast = bytes_ps(chip, stream.tile_bytes, chip.ttnn_multicast_bytes_per_cycle)
    sender = fetch + where(stream.receivers > 0, steps * handshake + stream.sender_tiles * tile_multicast, 0)

    chip_bytes = stream.chip_tiles * stream.tile_bytes
    idle_bytes = _idle_bank_bytes(chip_bytes, stream.run, stream.bank_period)
    noc = bytes_ps(chip, chip_bytes, bank_bytes_per_cycle * chip.banks)
    noc = noc + dram_ps(chip, idle_bytes, chip.ttnn_read_bank_penalty)
    return maximum(sender, noc) + scale(minimum(sender, noc), chip.ttnn_queue_exposure)


def _core_tiles(work: Work, plan: Plan) -> Value:
    return plan.per_core_M * plan.per_core_N * work.batch


def _subblocks(work: Work, plan: Plan) -> Value:
    tiles = _core_tiles(work, plan)
    largest = minimum(
        longest_subblock(plan.out_block_h) * longest_subblock(plan.out_block_w), work.register_tiles
    )
    return known_at_least(tiles // (plan.out_subblock_h * plan.out_subblock_w), tiles // largest)


def _compute_ps(chip: TtnnChip, work: Work, plan: Plan, a: Stream) -> Value:
    tiles, subblocks, k_blocks = (
        _core_tiles(work, plan),
        _subblocks(work, plan),
        work.k_blocks(plan.in0_block_w),
    )
    # A tile of A serves a row of the subblock, and a tile of B a column.
    unpack_bytes = known_at_least(
        work.a_tile_bytes // plan.out_subblock_w + work.b_tile_bytes // plan.out_subblock_h,
        work.a_tile_bytes // longest_subblock(plan.out_block_w)
        + work.b_tile_bytes // longest_subblock(plan.out_block_h),
    )
    product = maximum(
        cycles_ps(chip, work.phases, chip.ttnn_phase_cycles),
        bytes_ps(chip, unpack_bytes, chip.ttnn_unpack_bytes_per_cycle),
    )
    math = tiles * work.kt * product + subblocks * k_blocks * cycles_ps(chip, 1, chip.ttnn_subblock_cycles)

    # The packer works beside the math, and empties the registers after every K block.
    partial_bytes = work.partial_tile_bytes(True)
    packing = tiles * k_blocks * bytes_ps(chip, partial_bytes, chip.ttnn_pack_bytes_per_cycle)

    # Partial sums come back from L1 after every K block, or just once if the packer adds them there.
    # Adding a bias is such a pass, and takes the place of that single one.
    packer_reloads = where(work.bias, 1, minimum(k_blocks - 1, 1))
    reloads = where(work.packer_l1_acc, packer_reloads, k_blocks - 1 + work.bias * 1)
    tile_reload = bytes_ps(chip, partial_bytes, chip.ttnn_reload_bytes_per_cycle)
    reload = tiles * tile_reload + subblocks * cycles_ps(chip, 1, chip.ttnn_reload_cycles)

    # Each tile of a transposed A makes the same round trip through the registers.
    tile_turn = bytes_ps(chip, work.a_tile_bytes, chip.ttnn_reload_bytes_per_cycle)
    return maximum(math, packing) + reloads * reload + where(work.trans_a, a.sender_tiles * tile_turn, 0)


def _write_ps(
    chip: TtnnChip, work: Work, plan: Plan, n: Side, out_bytes: Value, midway_bytes: Value
) -> Value:
    """Each core writes tile by tile, with a barrier a subblock; all of them share the NoC."""
    writer = _core_tiles(work, plan) * tile_transfer_ps(chip, work.out_tile_bytes)
    writer = writer + _subblocks(work, plan) * cycles_ps(chip, 1, chip.ttnn_write_cycles)
    idle_bytes = _idle_bank_bytes(out_bytes, n.block, _side_bank_period(chip, n))
    noc_bytes = out_bytes + scale(idle_bytes, chip.ttnn_write_bank_penalty)
    # In 1D one multicast holds all the cores in step, so until the last block they wait for the slowest.
    stalled_bytes = scale(midway_bytes, chip.ttnn_midway_write_penalty)
    noc = where(
        plan.is_kind(Kind.MCAST_2D),
        bytes_ps(chip, noc_bytes, chip.ttnn_write_2d_bytes_per_cycle * chip.banks),
        bytes_ps(chip, noc_bytes + stalled_bytes, chip.ttnn_write_1d_bytes_per_cycle * chip.banks),
    )
    return maximum(writer, noc)

"""The time that a core's unpacker, matrix unit and packer take."""

from dataclasses import dataclass

from tilesat.costmodel.algebra import Value, known_at_least, maximum, minimum, where
from tilesat.costmodel.ttnn.options import ACTIVATIONS
from tilesat.costmodel.ttnn.timing import bytes_ps, cycles_ps
from tilesat.costmodel.ttnn.work import Work
from tilesat.hwprofiles.ttnn import TtnnChip


@dataclass(frozen=True)
class CoreShare:
    """What the busiest core computes, padding included."""

    tiles: Value
    subblocks: Value
    out_blocks: Value
    k_tiles: Value
    k_blocks: Value
    # What the unpacker reads for one tile product.
    unpack_bytes: Value


def unpack_bytes(chip: TtnnChip, work: Work, subblock_h: Value, subblock_w: Value) -> Value:
    """The matrix unit holds tiles of the subblock's shorter side, and the other operand streams past them."""
    return where(subblock_w >= subblock_h, *_unpack_bytes_each_way(chip, work, subblock_h, subblock_w))


def least_unpack_bytes(chip: TtnnChip, work: Work, tallest: Value, widest: Value) -> Value:
    """The least `unpack_bytes` of any subblock within these sides."""
    return minimum(*_unpack_bytes_each_way(chip, work, tallest, widest))


def _unpack_bytes_each_way(chip: TtnnChip, work: Work, height: Value, width: Value) -> tuple[Value, Value]:
    """The bytes unpacked for one tile product if the matrix unit holds A, and if it holds B."""
    a_bytes, b_bytes, held = work.a_tile_bytes, work.b_tile_bytes, chip.ttnn_held_tiles
    return (
        a_bytes // width + b_bytes // minimum(height, held),
        b_bytes // height + a_bytes // minimum(width, held),
    )


def subblock_count(work: Work, tiles: Value, subblock_h: Value, subblock_w: Value) -> Value:
    return known_at_least(tiles // (subblock_h * subblock_w), tiles // work.register_tiles)


def products_ps(
    chip: TtnnChip, work: Work, share: CoreShare, partial_tile_bytes: Value, reloads_ps: Value = 0
) -> Value:
    """`reloads_ps` is what the math spends between K blocks on reading partial sums back."""
    product = maximum(
        cycles_ps(chip, work.phases, chip.ttnn_phase_cycles),
        bytes_ps(chip, share.unpack_bytes, chip.ttnn_unpack_bytes_per_cycle),
    )
    starts = share.subblocks * share.k_blocks * cycles_ps(chip, 1, chip.ttnn_subblock_cycles)
    # The packer works beside the math, and empties the registers after every K block.
    tile_packing = bytes_ps(chip, partial_tile_bytes, chip.ttnn_pack_bytes_per_cycle)
    busiest = maximum(
        share.tiles * share.k_tiles * product + starts + reloads_ps,
        share.tiles * share.k_blocks * tile_packing,
    )
    return busiest + share.out_blocks * share.k_blocks * cycles_ps(chip, 1, chip.ttnn_k_block_cycles)


def compute_ps(chip: TtnnChip, work: Work, share: CoreShare) -> Value:
    """The time of the compute kernel that all configs of `ttnn.matmul` share."""
    partial_bytes = work.partial_tile_bytes(True)
    tile_reload = where(
        work.reloads_exactly,
        bytes_ps(chip, partial_bytes, chip.ttnn_reload_bytes_per_cycle),
        bytes_ps(chip, partial_bytes, chip.ttnn_unpack_bytes_per_cycle),
    )
    # The exact way goes straight to the registers, which unpacker and math must hand to each other.
    reload_start = where(
        work.reloads_exactly,
        cycles_ps(chip, 1, chip.ttnn_reload_cycles),
        cycles_ps(chip, 1, chip.ttnn_subblock_cycles),
    )
    reload = share.tiles * tile_reload + share.subblocks * reload_start
    bias = share.tiles * where(work.bias, copy_ps(chip), 0)
    # Partial sums come back from L1 after every K block. If the packer adds them there, they come back
    # just once, at the end, and any bias is added in that pass.
    between_blocks = where(work.packer_l1_acc, 0, (share.k_blocks - 1) * reload)
    last_pass = where(work.packer_l1_acc, maximum(minimum(share.k_blocks - 1, 1) * reload, bias), bias)
    # With one K block and no bias there are no partial sums, and tiles are packed as the output.
    packed_bytes = where(work.bias | (share.k_blocks > 1), partial_bytes, work.out_tile_bytes)
    return products_ps(chip, work, share, packed_bytes, between_blocks) + last_pass


def copy_ps(chip: TtnnChip) -> Value:
    """A finished tile goes through the registers to the output, with or without a bias."""
    return cycles_ps(chip, 1, chip.ttnn_copy_cycles)


def transposing_ps(chip: TtnnChip, work: Work, a_tiles: Value) -> Value:
    """Each tile of a transposed A makes a round trip through the registers, as partial sums do."""
    tile_turn = bytes_ps(chip, work.a_tile_bytes, chip.ttnn_reload_bytes_per_cycle)
    return a_tiles * where(work.trans_a, tile_turn, 0)


def activation_ps(chip: TtnnChip, work: Work, tiles: Value) -> Value:
    """The vector unit's time for the activation. The packer applies ReLU as it goes, at no cost."""
    tile_ps = {
        "silu": where(
            work.fp32_dest_acc,
            cycles_ps(chip, 1, chip.ttnn_fp32_activation_cycles),
            cycles_ps(chip, 1, chip.ttnn_activation_cycles),
        ),
        "gelu": cycles_ps(chip, 1, chip.ttnn_gelu_cycles),
        "gelu_approx": cycles_ps(chip, 1, chip.ttnn_gelu_approx_cycles),
    }
    return tiles * sum(
        where(work.activation == ACTIVATIONS.index(name), ps, 0) for name, ps in tile_ps.items()
    )

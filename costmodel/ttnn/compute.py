"""The time that a core's unpacker, matrix unit and packer take."""

from dataclasses import dataclass

from tilesat.costmodel.algebra import Value, any_of, known_at_least, maximum, minimum, where
from tilesat.costmodel.ttnn.options import ACTIVATIONS
from tilesat.costmodel.ttnn.timing import bytes_ps, cycles_ps
from tilesat.costmodel.ttnn.work import Work
from tilesat.hwprofiles.ttnn import TtnnChip

# The packer applies ReLU as it goes. These run on the vector unit.
_VECTOR_ACTIVATIONS = tuple(map(ACTIVATIONS.index, ("silu", "gelu", "gelu_approx")))


@dataclass(frozen=True)
class CoreShare:
    """What the busiest core computes, padding included."""

    tiles: Value
    subblocks: Value
    out_blocks: Value
    k_tiles: Value
    k_blocks: Value
    # For one tile product.
    unpack_bytes: Value


def unpack_bytes(work: Work, subblock_h: Value, subblock_w: Value) -> Value:
    """A tile of A serves a row of the subblock, and a tile of B a column."""
    return work.a_tile_bytes // subblock_w + work.b_tile_bytes // subblock_h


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
    """For the kernel that all configs of `ttnn.matmul` share."""
    partial_bytes = work.partial_tile_bytes(True)
    tile_reload = where(
        work.reloads_exactly,
        bytes_ps(chip, partial_bytes, chip.ttnn_reload_bytes_per_cycle),
        bytes_ps(chip, partial_bytes, chip.ttnn_unpack_bytes_per_cycle),
    )
    reload = share.tiles * tile_reload + share.subblocks * cycles_ps(chip, 1, chip.ttnn_reload_cycles)
    bias = share.tiles * where(work.bias, copy_ps(chip), 0)
    # Partial sums come back from L1 after every K block. If the packer adds them there, they come back
    # just once, at the end, and any bias is added in that pass.
    between_blocks = where(work.packer_l1_acc, 0, (share.k_blocks - 1) * reload)
    last_pass = where(work.packer_l1_acc, maximum(minimum(share.k_blocks - 1, 1) * reload, bias), bias)
    return products_ps(chip, work, share, partial_bytes, between_blocks) + last_pass


def copy_ps(chip: TtnnChip) -> Value:
    """A finished tile goes through the registers to the output, with or without a bias."""
    return cycles_ps(chip, 1, chip.ttnn_copy_cycles)


def transposing_ps(chip: TtnnChip, work: Work, a_tiles: Value) -> Value:
    """Each tile of a transposed A makes a round trip through the registers, as partial sums do."""
    tile_turn = bytes_ps(chip, work.a_tile_bytes, chip.ttnn_reload_bytes_per_cycle)
    return a_tiles * where(work.trans_a, tile_turn, 0)


def activation_ps(chip: TtnnChip, work: Work, tiles: Value) -> Value:
    tile_ps = where(
        work.fp32_dest_acc,
        cycles_ps(chip, 1, chip.ttnn_fp32_activation_cycles),
        cycles_ps(chip, 1, chip.ttnn_activation_cycles),
    )
    return tiles * where(any_of(work.activation == each for each in _VECTOR_ACTIVATIONS), tile_ps, 0)

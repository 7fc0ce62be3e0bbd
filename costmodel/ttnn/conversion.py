"""The time of an op that moves a tiled tensor from one layout to another.

It starts, the whole tensor crosses the NoC or the DRAM banks, and the core with the largest shard moves that
shard. docs/layer.md has the fit and its error.
"""

from tilesat.costmodel.ttnn.layouts import TensorLayout
from tilesat.costmodel.ttnn.options import Layout
from tilesat.costmodel.ttnn.timing import bytes_ps, cycles_ps
from tilesat.hwprofiles.ttnn import TtnnChip


def conversion_ps(
    chip: TtnnChip, source: TensorLayout, destination: TensorLayout, tiles: int, tile_bytes: int
) -> int:
    """The library skips a conversion only if both the cores and the shards are equal."""
    if source == destination:
        return 0
    shard_tiles = max(source.shard_tiles, destination.shard_tiles)
    return moving_ps(chip, (source.kind, destination.kind), tiles * tile_bytes, shard_tiles * tile_bytes)


def moving_ps(chip: TtnnChip, kinds: tuple[Layout, Layout], tensor_bytes: int, shard_bytes: int) -> int:
    """A core asks for each tile of an interleaved tensor apart. A reshard moves whole runs, at link speed."""
    if Layout.DRAM_INTERLEAVED in kinds:
        rates = chip.ttnn_convert_dram_bytes_per_cycle * chip.banks, chip.ttnn_convert_core_bytes_per_cycle
    elif Layout.L1_INTERLEAVED in kinds:
        rates = chip.ttnn_convert_l1_bytes_per_cycle, chip.ttnn_convert_core_bytes_per_cycle
    else:
        rates = chip.ttnn_reshard_bytes_per_cycle, chip.ttnn_link_bytes_per_cycle
    return start_ps(chip) + bytes_ps(chip, tensor_bytes, rates[0]) + bytes_ps(chip, shard_bytes, rates[1])


def start_ps(chip: TtnnChip) -> int:
    return cycles_ps(chip, 1, chip.ttnn_convert_start_cycles)

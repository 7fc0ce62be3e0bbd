"""What every family's time is made of."""

from collections.abc import Mapping
from dataclasses import dataclass

from tilesat.costmodel.algebra import PS_PER_US, Value, maximum, ps_per_byte, scale, where
from tilesat.costmodel.ttnn.work import Work
from tilesat.hwprofiles.ttnn import TtnnChip


@dataclass(frozen=True)
class Timing:
    total_ps: Value
    # How long each resource is busy, by the name that `limited_by` shows. A breakdown leaves out those of 0.
    busy_ps: Mapping[str, Value]


def cycles_ps(chip: TtnnChip, count: Value, cycles_each: float) -> Value:
    return scale(count, cycles_each * PS_PER_US / chip.clock_mhz)


def bytes_ps(chip: TtnnChip, size_bytes: Value, bytes_per_cycle: float) -> Value:
    return cycles_ps(chip, size_bytes, 1 / bytes_per_cycle)


def dram_ps(chip: TtnnChip, size_bytes: Value, share: float = 1.0) -> Value:
    return scale(size_bytes, share * ps_per_byte(chip.ttnn_dram_gbps * chip.banks))


def tile_transfer_ps(chip: TtnnChip, tile_bytes: Value) -> Value:
    """A core issues one request a tile, and has one link."""
    return maximum(
        cycles_ps(chip, 1, chip.ttnn_issue_cycles), bytes_ps(chip, tile_bytes, chip.ttnn_link_bytes_per_cycle)
    )


def launch_ps(chip: TtnnChip) -> int:
    return round(chip.ttnn_launch_us * PS_PER_US)


def bias_op_ps(chip: TtnnChip, work: Work) -> Value:
    """An op that adds the bias reads the whole output and writes it again."""
    output_ps = dram_ps(chip, work.mt * work.nt * work.batch * work.out_tile_bytes)
    return where(work.adds_bias_apart, launch_ps(chip) + 2 * output_ps, 0)


def compute_ps(chip: TtnnChip, work: Work, products: Value, subblock_passes: Value) -> Value:
    """Tile products at the fidelity's rate, and a start for each subblock of each K block."""
    math = cycles_ps(chip, products * work.phases, chip.ttnn_phase_cycles)
    return math + cycles_ps(chip, subblock_passes, chip.ttnn_subblock_cycles)

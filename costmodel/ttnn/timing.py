"""What every family's time is made of. docs/ttnn.md gives the cause of each term.

Terms are totals over all of a core's blocks, not times of one step, so that each stays a useful floor while
the solver has yet to choose the block sizes. A rate that depends on the problem alone, such as on a tensor's
layout, is chosen before it meets a plan field, so the solver sees one product with a constant.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from tilesat.costmodel.algebra import (
    PS_PER_US,
    Value,
    ceil_div,
    known_at_least,
    maximum,
    minimum,
    ps_per_byte,
    scale,
    where,
)
from tilesat.costmodel.ttnn.work import Work, is_l1_sharded
from tilesat.hwprofiles.ttnn import TtnnChip

# Shares of a time are counted in this many parts.
_PARTS = 64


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


def launch_ps(chip: TtnnChip) -> int:
    return round(chip.ttnn_launch_us * PS_PER_US)


def bias_op_ps(chip: TtnnChip, work: Work) -> Value:
    """An op that adds the bias reads the whole output and writes it again."""
    tiles = work.mt * work.nt * work.batch
    # A sharded output stays where it is, and each of its tiles passes through the registers once.
    in_place = cycles_ps(chip, ceil_div(tiles, math.prod(chip.grid)), chip.ttnn_copy_cycles)
    output_ps = where(is_l1_sharded(work.out_mem), in_place, 2 * dram_ps(chip, tiles * work.out_tile_bytes))
    return where(work.adds_bias_apart, launch_ps(chip) + output_ps, 0)


def restarts_ps(chip: TtnnChip, work: Work, out_blocks: Value) -> Value:
    """Each output block ends with a round trip to memory, unless it is packed in place."""
    return out_blocks * where(is_l1_sharded(work.out_mem), 0, cycles_ps(chip, 1, chip.ttnn_block_cycles))


def overlapped(first_ps: Value, second_ps: Value, exposure: float) -> Value:
    """The time of two parallel activities: the longer, plus the share `exposure` of the shorter."""
    return maximum(first_ps, second_ps) + scale(minimum(first_ps, second_ps), exposure)


@dataclass(frozen=True)
class Pipeline:
    """A core's output blocks, each in K blocks through double buffers. Times are picoseconds.

    Each input has a processor that loads it. One of the two, the writer, also writes the output.
    """

    out_blocks: Value
    k_blocks: Value
    compute: Value
    # Compute that follows each block's last K block.
    finish: Value
    writer_loads: Value
    other_loads: Value
    writes: Value
    # The writer's wait between output blocks, during which the other processor can load.
    restarts: Value = 0
    # Whether the output has a second buffer, so that compute can go on while a block is written.
    is_output_double_buffered: bool = False

    def time_ps(self, chip: TtnnChip, dram: Value = 0) -> Value:
        """The path through compute, overlapped with the paths through each processor and through DRAM."""
        # An output block ends with its last K block, whose subblocks are written as they are finished.
        last_k_blocks = self.compute // self.k_blocks
        earlier_k_blocks = known_at_least(self.compute - last_k_blocks, last_k_blocks * (self.k_blocks - 1))
        finishing = last_k_blocks + self.finish
        endings = self.restarts + maximum(finishing, self.writes + scale(finishing, chip.ttnn_load_exposure))
        # The writer loads only after it has written, so compute waits for it in every output block.
        waits = self.writer_loads // self.k_blocks
        first_wait = maximum(self.other_loads - self.writer_loads, 0) // (self.out_blocks * self.k_blocks)
        through_compute = known_at_least(
            earlier_k_blocks + endings, self.compute + self.finish + self.restarts
        )
        through_loads = overlapped(
            self.writer_loads + endings,
            maximum(self.other_loads, dram) + endings // self.out_blocks,
            chip.ttnn_load_exposure,
        )
        through_compute = through_compute + waits + first_wait
        # The first step is loaded with nothing to compute beside it, so it holds nothing up.
        overlap = _PARTS - _PARTS // (self.out_blocks * self.k_blocks)
        shorter = minimum(through_compute, through_loads)
        if self.is_output_double_buffered:
            # Both paths hold the endings, and neither waits for the other during them.
            shorter = maximum(shorter - endings, 0)
        exposed = scale(shorter, chip.ttnn_load_exposure / _PARTS) * overlap
        return maximum(through_compute, through_loads) + exposed

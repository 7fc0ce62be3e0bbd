"""The time that tiles take between memory and the cores."""

import math
from dataclasses import dataclass

from tilesat.costmodel.algebra import Value, maximum, ps_per_byte, scale, where
from tilesat.costmodel.tensix import TILE, divisors
from tilesat.costmodel.ttnn.options import Layout
from tilesat.costmodel.ttnn.timing import bytes_ps, cycles_ps, dram_ps
from tilesat.costmodel.ttnn.work import Work, is_l1_sharded
from tilesat.hwprofiles.ttnn import TtnnChip


@dataclass(frozen=True)
class Stream:
    """An input on its way to the cores that read it. An input that is sharded in L1 needs no fetch."""

    layout: Value
    tile_bytes: Value
    readers: Value
    # What one reader fetches: its K blocks, the tiles of each, and the tiles of them all.
    fetches: Value
    fetch_tiles: Value
    reader_tiles: Value
    # What all readers fetch.
    chip_tiles: Value
    # Tiles that lie side by side in DRAM in one K block, and how many would reach every bank.
    run: Value = 1
    bank_period: Value = 1

    def fetch_ps(self, chip: TtnnChip) -> Value:
        """One reader's time without contention: a round trip for each K block, and a request a tile."""
        to_dram = cycles_ps(chip, 1, chip.ttnn_read_cycles)
        round_trip = self._by_layout(
            to_dram, sharded=to_dram, l1=cycles_ps(chip, 1, chip.ttnn_l1_read_cycles)
        )
        tile = tile_transfer_ps(chip, self.tile_bytes, chip.ttnn_issue_cycles)
        # A shard's tiles need no address worked out for each, but all come from one bank.
        shard_tile = maximum(
            cycles_ps(chip, 1, chip.ttnn_sharded_issue_cycles), bank_stream_ps(chip, self.tile_bytes)
        )
        return self.fetches * round_trip + self.reader_tiles * self._by_layout(tile, shard_tile, l1=tile)

    def noc_ps(self, chip: TtnnChip, bank_bytes_per_cycle: float, l1_bytes_per_cycle: float) -> Value:
        """The time of all readers on one NoC, given its rates for a DRAM bank and for a core's L1."""
        from_dram = bytes_ps(chip, self.tile_bytes, bank_bytes_per_cycle * chip.banks)
        tile = self._by_layout(
            from_dram, sharded=from_dram, l1=_l1_tile_ps(chip, self.tile_bytes, l1_bytes_per_cycle)
        )
        # Small tiles wait on the banks' request queues. Those serve the readers unevenly, so the banks
        # run dry while the last readers catch up, which takes longer for larger K blocks.
        request = self._by_layout(interleaved=_request_ps(chip))
        backlog = self.readers * self.fetch_tiles * scale(request, chip.ttnn_request_backlog)
        return maximum(self.chip_tiles * tile, self.chip_tiles * request + backlog) + self.idle_banks_ps(chip)

    def idle_banks_ps(self, chip: TtnnChip) -> Value:
        """The time lost when a K block's rows are too short to reach every DRAM bank."""
        tile = self._by_layout(interleaved=dram_ps(chip, self.tile_bytes, chip.ttnn_read_bank_penalty))
        return self.chip_tiles * tile // self.run * maximum(self.bank_period - self.run, 0)

    def dram_ps(self, chip: TtnnChip) -> Value:
        transfer = dram_ps(chip, self.tile_bytes)
        return self.chip_tiles * self._by_layout(maximum(transfer, _request_ps(chip)), sharded=transfer)

    def l1_jam_ps(self, chip: TtnnChip, l1_bytes_per_cycle: float) -> Value:
        """All readers ask for their first K block at once, and jam the NoC by their share of the cores."""
        tile = scale(_l1_tile_ps(chip, self.tile_bytes, l1_bytes_per_cycle), chip.ttnn_l1_jam)
        first_blocks = self.fetch_tiles * self._by_layout(l1=tile) * self.readers
        return first_blocks * self.readers // math.prod(chip.grid)

    def _by_layout(self, interleaved: Value = 0, sharded: Value = 0, l1: Value = 0) -> Value:
        """Picks the value for the tensor's layout: DRAM-interleaved, DRAM-sharded or L1-interleaved."""
        otherwise = where(self.layout == int(Layout.L1_INTERLEAVED), l1, 0)
        otherwise = where(self.layout == int(Layout.DRAM_WIDTH_SHARDED), sharded, otherwise)
        return where(self.layout == int(Layout.DRAM_INTERLEAVED), interleaved, otherwise)


def k_padding_ps(chip: TtnnChip, work: Work, rows: Value) -> Value:
    """Where K ends inside a tile, A's reader waits for each row's last tile and zeroes the rest of it."""
    wait = where(
        work.in0_mem == int(Layout.L1_INTERLEAVED),
        cycles_ps(chip, 1, chip.ttnn_l1_read_cycles),
        cycles_ps(chip, 1, chip.ttnn_read_cycles),
    )
    is_padded = (work.k_padding > 0) & (is_l1_sharded(work.in0_mem) == 0)
    return rows * (where(is_padded, wait, 0) + row_zeroing_ps(chip, work))


def row_zeroing_ps(chip: TtnnChip, work: Work) -> Value:
    """The stores that zero the padding of one tile of A, an element at a time."""
    stores = cycles_ps(chip, TILE * work.k_padding, chip.ttnn_store_cycles)
    return where(is_l1_sharded(work.in0_mem), 0, stores)


def tile_transfer_ps(chip: TtnnChip, tile_bytes: Value, issue_cycles: float) -> Value:
    """A tile takes the time to issue its request, or to cross the core's link if that is longer."""
    return maximum(
        cycles_ps(chip, 1, issue_cycles), bytes_ps(chip, tile_bytes, chip.ttnn_link_bytes_per_cycle)
    )


def bank_stream_ps(chip: TtnnChip, size_bytes: Value) -> Value:
    """The time to read from one DRAM bank, in the order that the data is stored."""
    return scale(size_bytes, ps_per_byte(chip.ttnn_dram_peak_gbps * chip.ttnn_bank_efficiency))


def bank_period(chip: TtnnChip, row_tiles: Value, core_tiles: Value = 0) -> Value:
    """gcd(banks, both strides): tiles go round the banks, so blocks start on every this-many-th bank only."""
    period: Value = 1
    for divisor in divisors(chip.banks)[1:]:
        period = where(row_tiles % divisor == 0, where(core_tiles % divisor == 0, divisor, period), period)
    return period


def writer_ps(chip: TtnnChip, work: Work, tiles: Value, barriers: Value) -> Value:
    """One core's time to write, without contention. A sharded output is packed in place, and takes none."""
    is_written = is_l1_sharded(work.out_mem) == 0
    tile = where(is_written, tile_transfer_ps(chip, work.out_tile_bytes, chip.ttnn_issue_cycles), 0)
    return tiles * tile + barriers * where(is_written, cycles_ps(chip, 1, chip.ttnn_write_cycles), 0)


def written_tile_ps(chip: TtnnChip, work: Work, bank_bytes_per_cycle: float) -> Value:
    """The time for which one output tile occupies the NoC that all writers share."""
    to_l1 = _l1_tile_ps(chip, work.out_tile_bytes, chip.ttnn_l1_write_bytes_per_cycle)
    to_dram = bytes_ps(chip, work.out_tile_bytes, bank_bytes_per_cycle * chip.banks)
    return to_dram * writes_to_dram(work) + where(work.out_mem == int(Layout.L1_INTERLEAVED), to_l1, 0)


def missed_banks_ps(chip: TtnnChip, work: Work, write_ps: Value, run: Value, period: Value) -> Value:
    """Rows of `run` tiles reach only some of the banks, and slow down by the share that they miss."""
    missed = maximum(period - run, 0) * writes_to_dram(work)
    return scale(write_ps * missed // period, chip.ttnn_write_bank_penalty)


def dram_writes_ps(chip: TtnnChip, work: Work, tiles: Value) -> Value:
    return tiles * (dram_ps(chip, work.out_tile_bytes) * writes_to_dram(work))


def writes_to_dram(work: Work) -> Value:
    """1 if the output lies in DRAM and 0 if not, for use as a factor."""
    return where(work.out_mem == int(Layout.DRAM_INTERLEAVED), 1, 0)


def _request_ps(chip: TtnnChip) -> Value:
    return cycles_ps(chip, 1, chip.ttnn_request_cycles / chip.banks)


def _l1_tile_ps(chip: TtnnChip, tile_bytes: Value, bytes_per_cycle: float) -> Value:
    """One tile's time on the NoC. An L1-interleaved tensor lies on all cores, so their rates add up."""
    return bytes_ps(chip, tile_bytes, bytes_per_cycle * math.prod(chip.grid))

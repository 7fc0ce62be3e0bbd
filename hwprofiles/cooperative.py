"""The constants of the Blackhole cooperative matmul driver."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from tilesat.hwprofiles.chip import ModelError
from tilesat.hwprofiles.tensix import TensixChip

PORTS_PER_BANK = 3

Coordinate = Annotated[int, Field(ge=0, le=63)]
Cycles = Annotated[float, Field(ge=0, le=100_000)]
TileCycles = Annotated[float, Field(ge=1, le=1000)]
BytesPerCycle = Annotated[float, Field(ge=1, le=100_000)]
GigabytesPerSecond = Annotated[float, Field(ge=1, le=100_000)]
Microseconds = Annotated[float, Field(ge=0, le=100_000)]


class CooperativeChip(TensixChip):
    """Rates in cycles follow the clock; those in GB/s and us do not."""

    # Where the live columns sit, in the order in which they are filled.
    tensix_x: tuple[Coordinate, ...]
    tensix_first_y: Coordinate
    # The west and the east DRAM column, and the NoC row of each port of one column's banks.
    dram_x: tuple[Coordinate, Coordinate]
    port_y: Annotated[tuple[tuple[Coordinate, Coordinate, Coordinate], ...], Field(min_length=1)]
    # On a card that lacks a bank: which one, as a whole card numbers them.
    missing_bank: Annotated[int, Field(ge=0, le=7)] = 7

    max_members: Annotated[int, Field(ge=1, le=64)]
    max_multicast_destinations: Annotated[int, Field(ge=0, le=1024)]
    arena_bytes: Annotated[int, Field(ge=1, le=2**30)]

    peak_phase_cycles: TileCycles
    tile_phase_cycles: TileCycles
    block_latency_cycles: Cycles
    reader_bytes_per_cycle: BytesPerCycle
    port_bytes_per_cycle: BytesPerCycle
    row_bytes_per_cycle: BytesPerCycle
    bank_gb_s: GigabytesPerSecond
    card_read_gb_s: GigabytesPerSecond
    card_write_gb_s: GigabytesPerSecond
    stall_share: Annotated[float, Field(ge=0, le=1)]
    rendezvous_cycles: Cycles
    multicast_bytes_per_cycle: BytesPerCycle
    fanout_bytes_per_cycle: BytesPerCycle
    group_launch_us: Microseconds
    member_start_us: Microseconds
    member_poll_us: Microseconds
    # The card's `model_error` is TT-NN's.
    cooperative_model_error: ModelError = None

    @property
    def stated_error(self) -> float | None:
        return self.cooperative_model_error

    @model_validator(mode="after")
    def _check_geometry(self) -> Self:
        rows = [row for bank in self.port_y for row in bank]
        if len(set(rows)) < len(rows):
            raise ValueError("port_y names a row twice")
        if list(self.tensix_x) != sorted(set(self.tensix_x)):
            raise ValueError("tensix_x must rise")
        if self.banks > 2 * len(self.port_y):
            raise ValueError(f"banks={self.banks}: port_y places at most {2 * len(self.port_y)} banks")
        if self.tensix_columns > len(self.tensix_x):
            raise ValueError(
                f"tensix_columns={self.tensix_columns}: tensix_x places at most {len(self.tensix_x)} columns"
            )
        return self

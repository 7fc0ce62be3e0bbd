"""The constants of an Ascend cube core and of the memory that feeds it."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from tilesat.hwprofiles.chip import Chip

BufferBytes = Annotated[int, Field(ge=512, le=2**23)]
# Zero where the chip lacks the type.
MacsPerCycle = Annotated[int, Field(ge=0, le=2**20)]
BlockEdge = Annotated[int, Field(ge=16, le=4096, multiple_of=16)]
RowBytes = Annotated[int, Field(ge=32, le=4096)]
BytesPerCycle = Annotated[float, Field(ge=1, le=100_000)]
GigabytesPerSecond = Annotated[float, Field(ge=1, le=1_000_000)]
Cycles = Annotated[float, Field(ge=0, le=10_000)]
Latency = Annotated[float, Field(ge=0, le=100)]
Share = Annotated[float, Field(ge=0, le=1)]
Slowdown = Annotated[float, Field(ge=1, le=50)]


class AscendChip(Chip):
    """Rates in cycles follow the clock; those in GB/s and us do not.

    A constant with a default may be left out of a profile. The defaults are nothing, or the 910B's figures.
    """

    architecture: Literal["ascend-910b", "ascend-950"] = "ascend-910b"
    # CANN's name for the chip. It names a folder, so it holds no path.
    soc_version: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{0,40}$")] = ""
    cores: Annotated[int, Field(ge=1, le=128)]
    # The block that the vendor recommends: the baseline, and the start of the tie-break.
    usual_base_m: BlockEdge
    usual_base_n: BlockEdge

    l0a_bytes: BufferBytes
    l0b_bytes: BufferBytes
    l0c_bytes: BufferBytes
    l1_bytes: BufferBytes
    api_reserved_l1_bytes: Annotated[int, Field(ge=0, le=2**23)] = 0
    ub_bytes: BufferBytes
    bias_table_bytes: BufferBytes
    fixpipe_reaches_ub: bool
    splits_last_round: bool

    fp16_macs: MacsPerCycle
    fp32_macs: MacsPerCycle
    hf32_macs: MacsPerCycle
    int8_macs: MacsPerCycle
    fp8_macs: MacsPerCycle
    fp4_macs: MacsPerCycle
    mmad_head_cycles: Cycles
    mmad_restart_cycles: Cycles

    l0a_bytes_per_cycle: BytesPerCycle
    l0b_bytes_per_cycle: BytesPerCycle
    scale_bytes_per_cycle: BytesPerCycle
    mte1_head_cycles: Cycles
    l0_handshake_cycles: Cycles = 0
    step_issue_cycles: Cycles = 0

    load_gb_s: GigabytesPerSecond
    load_latency_us: Latency
    scale_load_latency_us: Latency
    least_row_bytes: RowBytes
    tiny_row_slowdown: Slowdown
    tiny_row_queue: Annotated[int, Field(ge=0, le=65535)] = 0
    miss_gb_s: GigabytesPerSecond
    shared_miss_slowdown: Slowdown = 1
    cold_start_us: Latency

    fixpipe_gb_s: GigabytesPerSecond
    fixpipe_latency_us: Latency
    row_alignment_bytes: RowBytes
    unaligned_output_slowdown: Slowdown
    ub_latency_us: Latency

    l2_mib: Annotated[float, Field(ge=1, le=100_000)]
    l2_gb_s: GigabytesPerSecond
    first_hit_slowdown: Slowdown = 1
    l2_line_bytes: RowBytes
    partial_line_share: Share
    near_line_share: Share = 1
    l2_spill_start: Annotated[float, Field(ge=0.05, le=1)]
    l2_sharing_limit: Annotated[float, Field(ge=0.01, le=10)]

    hbm_gb_s: GigabytesPerSecond
    # Of HBM's nominal rate, which only the lower bound may count on.
    hbm_sustained_share: Annotated[float, Field(ge=0.1, le=1)] = 1
    # Zero where it is not known.
    hbm_gib: Annotated[float, Field(ge=0, le=2**20)] = 0
    hbm_row_bytes: RowBytes
    hbm_short_row_share: Share
    hbm_exposed_share: Share
    unaligned_pitch_slowdown: Slowdown
    aliased_pitch_bytes: Annotated[int, Field(ge=512, le=2**30)]
    aliased_pitch_slowdown: Slowdown

    launch_us: Annotated[float, Field(ge=0, le=100_000)]
    streamk_sync_us: Annotated[float, Field(ge=0, le=1000)]
    split_k_start_us: Latency = 7
    split_k_copy_us: Latency = 0.6
    split_k_sum_exposed_share: Share = 0
    api_call_us: Latency = 0
    single_core_call_us: Latency = 1
    cast_gb_s: GigabytesPerSecond = 85
    atomic_add_slowdown: Slowdown = 1
    vector_start_us: Latency = 3
    nz_gb_s: GigabytesPerSecond = 30
    dequant_elements_per_us: Annotated[float, Field(ge=1, le=1e9)] = 5900

    @model_validator(mode="after")
    def _line_is_a_power_of_two(self) -> Self:
        if self.l2_line_bytes.bit_count() != 1:
            raise ValueError(f"l2_line_bytes={self.l2_line_bytes} must be a power of two")
        return self

    @property
    def cycle_ps(self) -> float:
        return 1e6 / self.clock_mhz

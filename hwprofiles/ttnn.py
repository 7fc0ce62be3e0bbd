"""The constants that the TT-NN target reads from a profile. docs/ttnn.md says what each one prices."""

from typing import Annotated

from pydantic import Field

from tilesat.hwprofiles.tensix import TensixChip

Cycles = Annotated[float, Field(ge=0, le=100_000)]
Rate = Annotated[float, Field(ge=0.1, le=100_000)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Penalty = Annotated[float, Field(ge=0, le=100)]
L1Bytes = Annotated[int, Field(ge=0, le=2**23)]


class TtnnChip(TensixChip):
    ttnn_l1_bytes: L1Bytes
    # The defaults of the options of these names.
    l1_reserved: L1Bytes
    ttnn_release: str = ""
    # Whether HiFi4 with fp32 accumulation gives wrong elements.
    ttnn_hifi4_fp32_faulty: bool = False
    # The most cores that the DRAM-sharded config puts beside a bank.
    ttnn_bank_workers: Annotated[int, Field(ge=1, le=3)] = 1
    ttnn_launch_us: Annotated[float, Field(ge=0, le=10_000)]

    ttnn_phase_cycles: Annotated[float, Field(ge=1, le=1000)]
    # How many tiles of one operand the matrix unit holds while the other streams past.
    ttnn_held_tiles: Annotated[int, Field(ge=1, le=8)] = 2
    ttnn_unpack_bytes_per_cycle: Rate
    ttnn_pack_bytes_per_cycle: Rate
    ttnn_subblock_cycles: Cycles
    ttnn_k_block_cycles: Cycles
    ttnn_block_cycles: Cycles
    ttnn_reload_cycles: Cycles
    ttnn_reload_bytes_per_cycle: Rate
    ttnn_copy_cycles: Cycles
    ttnn_activation_cycles: Cycles
    ttnn_fp32_activation_cycles: Cycles
    ttnn_gelu_cycles: Cycles = 2200
    ttnn_gelu_approx_cycles: Cycles = 250

    ttnn_link_bytes_per_cycle: Rate
    ttnn_issue_cycles: Cycles
    ttnn_sharded_issue_cycles: Cycles
    ttnn_shard_address_cycles: Cycles = 60
    ttnn_store_cycles: Cycles = 4
    ttnn_read_cycles: Cycles
    ttnn_l1_read_cycles: Cycles
    ttnn_write_cycles: Cycles
    ttnn_multicast_cycles: Cycles
    ttnn_receiver_cycles: Cycles
    ttnn_multicast_bytes_per_cycle: Rate
    # Whether a sender waits for its multicast to leave before it fetches the next K block.
    ttnn_sender_flushes: bool = True
    ttnn_column_bytes_per_cycle: Rate

    # These are for one DRAM bank, so that they follow `banks`.
    ttnn_dram_peak_gbps: Rate
    ttnn_bank_efficiency: Annotated[float, Field(ge=0.01, le=1)]
    ttnn_dram_gbps: Rate
    ttnn_request_cycles: Cycles
    ttnn_in0_bytes_per_cycle: Rate
    ttnn_in1_bytes_per_cycle: Rate
    ttnn_write_2d_bytes_per_cycle: Rate
    ttnn_write_1d_bytes_per_cycle: Rate
    # Reuse and minimal_matmul write on the other NoC than the 1D and 2D configs.
    ttnn_write_noc1_bytes_per_cycle: Rate
    # The share of that rate that is left when all cores write at the same moment.
    ttnn_lockstep_write_share: Annotated[float, Field(ge=0.01, le=1)] = 0.6

    # These are for one core's part of a tensor that is interleaved in L1, so that they follow `grid`.
    ttnn_l1_in0_bytes_per_cycle: Rate
    ttnn_l1_in1_bytes_per_cycle: Rate
    ttnn_l1_write_bytes_per_cycle: Rate

    ttnn_midway_write_penalty: Penalty
    ttnn_read_bank_penalty: Penalty
    ttnn_write_bank_penalty: Penalty
    ttnn_request_backlog: Penalty
    ttnn_l1_jam: Penalty
    ttnn_queue_exposure: Fraction
    ttnn_load_exposure: Fraction

    # The DRAM-sharded config.
    ttnn_shard_start_cycles: Cycles
    ttnn_shard_multicast_cycles: Cycles
    ttnn_shard_multicast_bytes_per_cycle: Rate
    ttnn_shared_bank_penalty: Penalty

    # minimal_matmul. The rates are for one DRAM bank.
    ttnn_minimal_noc0_bytes_per_cycle: Rate
    ttnn_minimal_noc1_bytes_per_cycle: Rate
    ttnn_minimal_burst_tiles: Annotated[int, Field(ge=1, le=1024)]
    ttnn_minimal_hop_cycles: Cycles = 400
    ttnn_minimal_queue_exposure: Fraction

    # Conversions between layouts. The DRAM rate is for one bank. Older profiles lack these.
    ttnn_convert_start_cycles: Cycles = 800
    ttnn_convert_core_bytes_per_cycle: Rate = 10
    ttnn_reshard_bytes_per_cycle: Rate = 1000
    ttnn_convert_l1_bytes_per_cycle: Rate = 200
    ttnn_convert_dram_bytes_per_cycle: Rate = 10

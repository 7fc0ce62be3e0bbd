import csv
from dataclasses import replace
from functools import cache
from itertools import product

import pytest

from support.ttnn import TARGET, best, pins, plan, problem, profile
from tilesat.calibration.measurements import measurement_files, read_measurements
from tilesat.costmodel.ttnn.options import with_options

# One cycle is 1000 ps, and every rate is round. A bf16 tile takes 32 cycles of a link or of a bank.
ROUND_CONSTANTS = {
    **{"launch_us": 1, "block_cycles": 500, "k_block_cycles": 200, "subblock_cycles": 100},
    **{"reload_cycles": 50, "reload_bytes_per_cycle": 32, "copy_cycles": 40},
    **{"unpack_bytes_per_cycle": 128, "pack_bytes_per_cycle": 64},
    **{"link_bytes_per_cycle": 64, "multicast_bytes_per_cycle": 64, "column_bytes_per_cycle": 64},
    **{"issue_cycles": 40, "read_cycles": 500, "write_cycles": 200},
    **{"multicast_cycles": 100, "receiver_cycles": 10, "request_cycles": 8, "request_backlog": 1},
    **{"dram_gbps": 64, "dram_peak_gbps": 64, "bank_efficiency": 1},
    **{f"{name}_bytes_per_cycle": 32 for name in ("in0", "in1", "write_2d", "write_noc1")},
    **{f"{name}_bytes_per_cycle": 32 for name in ("minimal_noc0", "minimal_noc1", "shard_multicast")},
    **{"shard_multicast_cycles": 800, "shard_start_cycles": 2000, "shared_bank_penalty": 0.25},
    **{"write_bank_penalty": 0, "read_bank_penalty": 0, "load_exposure": 0.125},
    **{"queue_exposure": 0.5, "minimal_queue_exposure": 0.5},
    **{"lockstep_write_share": 0.5, "minimal_hop_cycles": 300},
}
ROUND_CHIP = "blackhole-p150a-140@clock_mhz=1000" + "".join(
    f"@ttnn_{k}={v}" for k, v in ROUND_CONSTANTS.items()
)
SHARDED_DECODE = {
    "in0_mem": "l1_width_sharded",
    "in1_mem": "dram_width_sharded",
    "out_mem": "l1_width_sharded",
}


@cache
def timings():
    """With the profiles as shipped."""
    return [
        replace(each, case=each.case._replace(problem=on(each.case.problem, each.case.problem.profile.name)))
        for each in read_measurements(measurement_files()["ttnn"])
    ]


def on(case, hw):
    return replace(case, profile=profile(hw))


def time_ps(problem, plan):
    assert TARGET.breaches(problem, plan) == []
    return TARGET.time_ps(problem, plan)


def assert_cycles(problem, plan, total, busy):
    cost = TARGET.cost(problem, plan)
    assert time_ps(problem, plan) == pytest.approx(1000 * total, abs=64)
    assert cost.busy_ps == {name: 1000 * cycles for name, cycles in busy.items()}


def stated(**cells):
    return TARGET.stated_plan(pins(**cells))


def dram_sharded_plan(k_block, workers=1, shards=8, per_core_n=8):
    return stated(
        config_kind="dram_sharded",
        in0_block_w=k_block,
        per_core_M=1,
        per_core_N=per_core_n,
        num_workers_per_dram_bank=workers,
        in0_shard_cores=shards,
    )


def minimal_plan(grid, blocks, subblock):
    names = (
        "grid_x",
        "grid_y",
        "M_block_size",
        "K_block_size",
        "N_block_size",
        "out_subblock_h",
        "out_subblock_w",
    )
    return stated(config_kind="minimal", **dict(zip(names, (*grid, *blocks, *subblock), strict=True)))


def test_worked_example_of_2d():
    """4x8x4 tiles on 2x2 cores at HiFi4: one 2x2 block a core, in two K blocks."""
    compute = 32 * 64 + 2 * 100 + 2 * 200 + (4 * 16 + 100)
    sender, noc = 2 * (500 + 100 + 10) + 16 * (40 + 32), 32 * 8
    load, write = sender + noc / 2, 4 * 40 + 200
    # The first K block of B and then all the compute, beside either input and then the last K block.
    through_compute, through_load = 500 + load / 2 + compute, 500 + load + compute / 2
    assert_cycles(
        problem(128, 256, 128, ROUND_CHIP, fidelity="HiFi4"),
        plan(k_block=4, per_core=(2, 2), subblock=(2, 2)),
        1000 + through_load * 1.125 + through_compute / 16,
        {"compute": compute, "in0 loads": load, "in1 loads": load, "output writes": write}
        | {"dram": 64 * 4, "launch": 1000},
    )


def test_worked_example_of_dram_sharded():
    """1x32x64 tiles at HiFi2: two workers a bank with 4 columns each, in eight K blocks."""
    compute = 128 * 32 + 8 * (100 + 200) + (4 * 16 + 100)
    dram, multicasts = 256 * 32 * 1.25, 8 * 800 + 32 * 64
    assert_cycles(
        problem(32, 1024, 2048, ROUND_CHIP, **SHARDED_DECODE),
        dram_sharded_plan(k_block=4, workers=2),
        3000 + dram + compute / 8 + 4 * 32,
        {"compute": compute, "in0 loads": multicasts, "dram": dram, "output writes": 4 * 32, "launch": 3000},
    )


def test_worked_example_of_reuse():
    """16 products of 2x4x2 tiles at HiFi4: one a core, in one K block. Ten cores share the first column."""
    compute, load, write = 16 * 64 + 100 + 200, 500 + 8 * 40, 4 * 40 + 200
    alone, column = (500 + load + compute) * 1.125, 10 * (8 + 4) * 32
    memory = 256 * 4 + 64 * 8 * 2
    cells = {"per_core_M": 2, "per_core_N": 2, "out_subblock_h": 2, "out_subblock_w": 2}
    assert_cycles(
        problem(64, 128, 64, ROUND_CHIP, batch=16, fidelity="HiFi4"),
        stated(config_kind="reuse", grid_x=13, grid_y=10, in0_block_w=4, **cells),
        1000 + column + memory / 8 + alone / 8,
        {"compute": compute, "in0 loads": 128 * 8, "in1 loads": 128 * 8, "output writes": write}
        | {"dram": memory, "column links": column, "launch": 1000},
    )


def test_worked_example_of_minimal():
    """4x8x4 tiles on 2x2 cores at HiFi4: one 2x2 block a core, in two K blocks."""
    products, copies = 32 * 64 + 2 * 100 + 2 * 200, 4 * 40
    load, write = 2 * 500 + 16 * (40 + 32) + 32 * 8 / 2, 4 * 40 + 200
    # One hop: a handshake, and what the writes of the 16 output tiles leave of a K block's transfer.
    fill = 300 + 8 * 32 - 16 * 8
    before_last_k_block, through_a_load = load / 2 + products / 2, load + products / 2 + copies
    assert_cycles(
        problem(128, 256, 128, ROUND_CHIP, fidelity="HiFi4", fp32_dest_acc=0, op="minimal"),
        minimal_plan((2, 2), (2, 4, 2), (2, 2)),
        1000 + fill + through_a_load * 1.125 + before_last_k_block / 16,
        {"compute": products + copies, "in0 loads": load, "in1 loads": load, "output writes": write}
        | {"dram": 64 * 4, "chain fill": fill, "launch": 1000},
    )


def test_no_timed_config_is_priced_under_its_roofline():
    costs = [TARGET.cost(*each.case) for each in timings()[::3]]
    assert all(cost.time_ps > cost.roofline.lower_bound_ps and cost.utilization < 1 for cost in costs)


@pytest.mark.parametrize("hw", ["blackhole-p150a-140", "wormhole-n150"])
@pytest.mark.parametrize(
    ("m", "cells"),
    [
        (32, SHARDED_DECODE),
        (32, {}),
        (2048, {"in1_mem": "any"}),
        (2048, {"op": "minimal"}),
        (32, {"batch": 64}),
    ],
)
def test_no_optimum_is_under_its_roofline(hw, m, cells):
    """A search finds what is mispriced."""
    case = problem(m, 14336, 4096, hw, b_dtype="bfp8_b", fidelity="LoFi", **cells)
    cost = TARGET.cost(case, best(case).plan)
    assert cost.time_ps > cost.roofline.lower_bound_ps


# No shipped timing is of the fallback.
@pytest.mark.parametrize(
    "family", [each for each in TARGET.families if each.name != "multi_core"], ids=lambda family: family.name
)
def test_the_pricer_agrees_with_pricing_one_by_one(family):
    cases = [each.case for each in timings() if each.case.family is family]
    cases = cases[:: len(cases) // 40 + 1]
    if family.name == "multicast":
        variations = [
            {"trans_a": 1},
            {"bias": 1, "packer_l1_acc": 0},
            {"batch": 3, "fused_activation": "gelu"},
        ]
        cases += [(problem(256, 256, 256, **cells), plan(k_block=2, per_core=(2, 3))) for cells in variations]
    cases = [(on(case, "wormhole-n150"), its_plan) for case, its_plan in cases]
    assert family.pricer(cases)(profile("wormhole-n150")) == [family.time_ps(*case) for case in cases]


@pytest.mark.parametrize(
    "dearer",
    [{"fidelity": "HiFi4"}, {"packer_l1_acc": 0}, {"trans_a": 1}, {"batch": 2}, {"fp32_dest_acc": 1}],
)
def test_more_work_takes_longer(dearer):
    config = plan(k_block=4, per_core=(8, 8), subblock=(2, 2))
    assert time_ps(problem(2048, 2048, 2048, **dearer), config) > time_ps(problem(2048, 2048, 2048), config)


def test_a_bias_costs_a_pass_over_the_output():
    config = plan(k_block=8, per_core=(8, 8), subblock=(2, 2))
    assert time_ps(problem(2048, 256, 2048, bias=1), config) > time_ps(problem(2048, 256, 2048), config)


def test_narrow_output_blocks_read_a_again():
    tall = problem(102400, 256, 256)
    whole, narrow = (plan("1d_mcast_in1", (13, 10), 8, (25, 8), (5, width)) for width in (8, 2))
    assert time_ps(tall, narrow) > 2 * time_ps(tall, whole)


def test_short_runs_of_a_transposed_b_load_few_banks():
    config = plan("1d_mcast_in0", (12, 10), 2, (4, 3), subblock=(4, 1))
    stored_k_by_n, stored_n_by_k = (problem(128, 3584, 8192, trans_b=flag) for flag in (0, 1))
    assert time_ps(stored_n_by_k, config) > 1.2 * time_ps(stored_k_by_n, config)


def test_activations_on_the_vector_unit_cost_time_and_relu_none():
    config = plan(k_block=8, per_core=(8, 8), subblock=(2, 2))
    plain, relu, approximate, silu, gelu = (
        time_ps(problem(2048, 256, 2048, fused_activation=name), config)
        for name in ("", "relu", "gelu_approx", "silu", "gelu")
    )
    assert plain == relu < approximate < silu < gelu


def test_a_tensor_in_l1_spares_dram_and_a_sharded_one_the_noc_too():
    config = plan("1d_mcast_in1", (13, 10), 2, (4, 8), subblock=(1, 8))
    layouts = ("dram_interleaved", "l1_interleaved", "l1_height_sharded")
    dram, l1, sharded = (TARGET.cost(problem(16384, 256, 256, out_mem=each), config) for each in layouts)
    assert dram.time_ps > l1.time_ps > sharded.time_ps
    assert "output writes" not in sharded.busy_ps


def test_long_k_blocks_slow_interleaved_bfp4_weights_more_than_bfp8():
    """On a p150, in0_block_w = 2, 4, 8 and 16 took 110, 112, 125 and 131 us; with bfp8, 161 to 162."""

    def times(b_dtype):
        case = problem(32, 4096, 14336, b_dtype=b_dtype, fidelity="LoFi", out_mem="l1_width_sharded")
        return [time_ps(case, plan("1d_mcast_in0", (11, 9), size, (1, 5))) for size in (2, 4, 8, 16)]

    bfp4, bfp8 = times("bfp4_b"), times("bfp8_b")
    assert bfp4[1] < bfp4[2] < bfp4[3]
    assert bfp4[3] > 1.05 * bfp4[0]
    assert max(bfp8) < 1.05 * min(bfp8)


def test_a_second_worker_helps_where_compute_limits_and_a_third_does_not():
    case = problem(32, 5120, 15360, b_dtype="bfp4_b", fidelity="LoFi", **SHARDED_DECODE)
    one, two, three = (time_ps(case, dram_sharded_plan(4, workers)) for workers in (1, 2, 3))
    assert two < 0.75 * one
    assert two < three


@pytest.mark.parametrize("m", [128, 512])
def test_2d_beats_minimal_on_a_few_rows_and_a_sharded_weight(m):
    """On a p300, the best minimal config ran about 60% slower than the best 2D config."""
    cells = {"b_dtype": "bfp8_b", "fidelity": "LoFi", "in1_mem": "dram_width_sharded"}
    matmul, minimal, either = (
        problem(m, 6656, 4608, "blackhole-p300@grid=11x10", op=op, **cells)
        for op in ("matmul", "minimal", "any")
    )
    assert time_ps(minimal, best(minimal).plan) > 1.3 * time_ps(matmul, best(matmul).plan)
    assert best(either).plan == best(matmul).plan


def test_a_k_that_ends_inside_a_tile_slows_the_reader():
    """On a p300, 16 products of 298x298x24 took 46 us, and of 320x320x32 took 22."""
    cells = {"per_core_M": 10, "per_core_N": 1, "out_subblock_h": 2, "out_subblock_w": 1}
    config = stated(config_kind="reuse", grid_x=11, grid_y=10, in0_block_w=1, **cells)
    ragged, whole = (
        time_ps(problem(320, k, 32, "blackhole-p300", batch=16, fidelity="HiFi4", fp32_dest_acc=1), config)
        for k in (298, 320)
    )
    assert ragged > 1.6 * whole


def test_a_tall_subblock_streams_a_through_the_unpacker():
    """So on Blackhole it is the slower shape if A is of the wider type."""
    case = problem(2048, 4096, 2048, b_dtype="bfp8_b", fidelity="LoFi")
    tall, wide = (
        TARGET.cost(case, plan(k_block=16, per_core=(8, 8), subblock=each)).busy_ps["compute"]
        for each in ((4, 2), (2, 4))
    )
    assert tall > 1.1 * wide


def test_exact_gelu_adds_what_a_card_showed():
    """On a p300 it added 209 us."""
    config = plan(grid=(11, 8), k_block=8, per_core=(16, 8), subblock=(1, 4))
    plain, gelu = (
        time_ps(
            problem(
                4096, 1024, 2816, "blackhole-p300", b_dtype="bfp8_b", fidelity="HiFi3", fused_activation=name
            ),
            config,
        )
        for name in ("", "gelu")
    )
    assert gelu - plain == pytest.approx(209e6, rel=0.2)


def test_a_short_last_block_of_minimal_waits_for_its_loads():
    """On Wormhole, a share 9 wide took 471 us as one block and 637 us as 8 and 1."""
    case = problem(1024, 6144, 2304, "wormhole-n150@grid=8x9", op="minimal")
    whole, split = (time_ps(case, minimal_plan((8, 9), (4, 8, width), (4, 1))) for width in (9, 8))
    assert split > 1.15 * whole


def test_the_last_writes_of_minimal_hide_a_short_chain_fill():
    """On Wormhole, K blocks of 4, 8 and 16 tiles took 465, 471 and 523 us."""
    case = problem(1024, 6144, 2304, "wormhole-n150@grid=8x9", op="minimal")
    short, middle, long = (
        TARGET.cost(case, minimal_plan((8, 9), (4, size, 9), (1, 3))).busy_ps["chain fill"]
        for size in (2, 4, 16)
    )
    assert short == middle
    assert long > middle + 30_000_000


def test_a_narrow_block_of_minimal_writes_faster_where_its_rows_take_turns_on_the_banks():
    """On a p300, an 8x1 block took 38% longer than 8x8 with 32 tiles of N, and about as long with 36."""

    def slowdown(n):
        case = problem(262144, 256, n, "blackhole-p300@grid=11x10", op="minimal")
        narrow, wide = (
            TARGET.cost(case, minimal_plan((11, 10), (8, 8, width), (2, 1))).busy_ps["output writes"]
            for width in (1, 8)
        )
        return narrow / wide

    assert slowdown(1024) > 1.2 * slowdown(1152)


def test_reuse_writes_more_slowly_only_in_its_first_block():
    cells = {"per_core_M": 1, "per_core_N": 8, "out_subblock_h": 1, "out_subblock_w": 4}
    config = stated(config_kind="reuse", grid_x=13, grid_y=10, in0_block_w=1, **cells)
    one, two, three = (
        TARGET.cost(problem(32, 32, 256, ROUND_CHIP, batch=130 * blocks), config).busy_ps["dram"]
        for blocks in (1, 2, 3)
    )
    assert three - two == two - one < one


def test_a_small_op_takes_less_than_a_call_from_the_host():
    """A p150 ran it in 4.9 us."""
    case = problem(320, 384, 384, fidelity="HiFi4", fp32_dest_acc=1, packer_l1_acc=1)
    assert time_ps(case, plan(grid=(13, 10), k_block=4)) < 6_000_000


def test_no_row_is_fitted_whose_time_an_unknown_cell_decides():
    with measurement_files()["ttnn"].open(newline="") as file:
        unknown = {
            row["id"] for row in csv.DictReader(file) if "" in (row["fp32_dest_acc"], row["packer_l1_acc"])
        }
    fitted = [each.case for each in timings() if each.name in unknown and each.weight]
    assert len(fitted) > 20
    for case, its_plan in fitted:
        times = [
            TARGET.time_ps(with_options(case, fp32_dest_acc=fp32, packer_l1_acc=packer), its_plan)
            for fp32, packer in product((0, 1), repeat=2)
        ]
        assert max(times) < 1.2 * min(times)


def test_tensors_that_outgrow_the_card_get_a_warning():
    config = plan(per_core=(512, 512), block=(1, 1))
    assert "DRAM holds" in dict(TARGET.cost(problem(2**17, 2**16, 2**17), config).notes)["warning"]
    assert "warning" not in dict(TARGET.cost(problem(256, 256, 256), plan()).notes)

"""The library's default with tensors in L1. ttnn 0.81.1 chose these configs on a mock chip."""

import pytest

import tilesat
from support.ttnn import best, pins, problem
from tilesat.batches.solving import baseline_of

L1, WIDTH, HEIGHT, BLOCK = "l1_interleaved", "l1_width_sharded", "l1_height_sharded", "l1_block_sharded"
WORMHOLE = "wormhole-n150"
BLOCKS = ("config_kind", "in0_block_w", "per_core_M", "per_core_N", "out_subblock_h", "out_subblock_w")
CHOICES = [
    ((1024, 1024, 1024), {"in0_mem": L1}, ("2d", 2, 16, 16, 1, 8)),
    ((256, 1024, 2048), {"out_mem": L1}, ("1d_mcast_in0", 2, 8, 1, 8, 1)),
    ((2048, 96, 256), {"in1_mem": L1}, ("1d_mcast_in1", 1, 1, 8, 1, 8)),
    ((512, 512, 512), {"in0_mem": L1}, ("multi_core",)),
    ((8192, 256, 8192), {"in0_mem": L1}, ("multi_core",)),
    ((256, 256, 224), {"out_mem": BLOCK}, ("2d", 2, 8, 7, 1, 7)),
    ((16384, 128, 32), {"in0_mem": HEIGHT, "out_mem": HEIGHT}, ("1d_mcast_in1", 4, 8, 1, 1, 1)),
    ((4096, 32, 256), {"in0_mem": HEIGHT, "batch": 2}, ("reuse", 1, 4, 8, 4, 2)),
]


def blocks_of(result):
    return tuple(result.plan_cells[name] for name in BLOCKS if name in result.plan_cells)


@pytest.mark.parametrize(("shape", "cells", "blocks"), CHOICES)
def test_the_baseline_is_the_librarys_choice(shape, cells, blocks):
    assert blocks_of(baseline_of(problem(*shape, WORMHOLE, **cells))) == blocks


def test_the_baseline_takes_a_as_the_pins_shard_it():
    row = {"m": 32, "k": 4096, "n": 4096, "hw": WORMHOLE, "kernel": "ttnn", "in0_mem": WIDTH}
    on_four = baseline_of(problem(32, 4096, 4096, WORMHOLE, in0_mem=WIDTH), pins(in0_shard_cores=4))
    assert blocks_of(on_four)[:4] == ("1d_mcast_in0", 32, 1, 32)
    assert tilesat.solve(**row, pins={"in0_shard_cores": 4}).baseline_us == on_four.time_us
    assert tilesat.solve(**row).baseline_us < on_four.time_us


def test_open_shards_are_not_chosen_to_slow_the_baseline():
    """On 7 columns of cores, 20 tiles of K leave uneven shards, and the library takes one tile at a time."""
    case = problem(1024, 640, 160, WORMHOLE, in0_mem=BLOCK, out_mem=BLOCK)
    uneven = baseline_of(case, pins(in0_shard_cores=56))
    assert uneven.plan.in0_block_w == 1
    assert baseline_of(case).time_ps < uneven.time_ps


def test_a_bias_is_a_second_op_once_a_tensor_is_interleaved_in_l1():
    in_dram, in_l1 = (problem(1024, 1024, 1024, bias=1, **cells) for cells in ({}, {"in0_mem": L1}))
    assert "bias op" not in baseline_of(in_dram).cost.busy_ps
    assert "bias op" in baseline_of(in_l1).cost.busy_ps


def test_there_is_no_baseline_where_the_library_refuses():
    assert baseline_of(problem(8192, 64, 8192, out_mem=HEIGHT)) is None
    assert baseline_of(problem(96, 512, 128, in0_mem=L1, bias=1, trans_b=1)) is None


def test_the_fallback_is_tens_of_times_slower_on_a_large_product():
    """Tenstorrent's out-of-box suite timed it at 19 to 38 times a multicast plan on Wormhole."""
    case = problem(8192, 2048, 8192, WORMHOLE, in0_mem=L1)
    fallback = baseline_of(case)
    assert fallback.cost.limited_by == "loads"
    assert 19 <= fallback.time_ps / best(case).time_ps <= 38


def test_where_the_fallback_is_quickest_the_answer_is_to_pass_no_config():
    solution = tilesat.solve(m=64, k=32, n=64, hw=WORMHOLE, kernel="ttnn", in0_mem=L1)
    assert (solution.status, solution.rows[0]["config_kind"], solution.speedup) == (
        "optimal",
        "multi_core",
        1,
    )
    assert "program_config" not in tilesat.export(solution, "python").content


def test_the_fallback_is_a_plan_only_where_the_library_chooses_it_or_it_has_run():
    row = {"m": 64, "k": 32, "n": 64, "hw": WORMHOLE, "kernel": "ttnn", "config_kind": "multi_core"}
    frame = tilesat.evaluate([row, row | {"in0_mem": L1}, row | {"measured_us": 3}])
    assert list(frame.status) == ["illegal", "legal", "legal"]
    assert "does not fall back" in frame.reason[0]


def test_the_fallback_prices_many_cases_as_it_does_one():
    cases = [problem(64, 96, 64, in0_mem=L1), problem(96, 512, 128, out_mem=L1, batch=3, trans_b=1)]
    results = [baseline_of(case) for case in cases]
    pricer = results[0].family.pricer([(each.query.problem, each.plan) for each in results])
    assert pricer(cases[0].profile) == [each.time_ps for each in results]


def test_a_row_may_name_the_default_as_its_kind():
    row = {"m": 1024, "k": 1024, "n": 1024, "hw": WORMHOLE, "kernel": "ttnn", "in0_mem": L1}
    frame = tilesat.evaluate([row | {"config_kind": "Default"}])
    assert frame.time_us[0] == frame.baseline_us[0]
    assert (frame.config_kind[0], frame.per_core_M[0]) == ("2d", 16)


@pytest.mark.parametrize(("k", "measured_us"), [(1024, 107.9), (512, 64.0)])
def test_the_baseline_of_a_biased_fp32_sum_is_near_its_logged_time(k, measured_us):
    """Convolutions of tt-perf-report's DeepLab log. They reload their partial sums after each tile of K."""
    settings = {"dtype": "bfp8_b", "bias": 1, "fidelity": "LoFi", "fp32_dest_acc": 1, "packer_l1_acc": 0}
    case = problem(2048, k, 2048, "blackhole-p150a@grid=11x10", **settings)
    assert baseline_of(case).time_us == pytest.approx(measured_us, rel=0.25)

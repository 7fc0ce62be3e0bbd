"""Inputs that went wrong for users of TT-NN and of other mappers."""

from dataclasses import asdict

import pytest

from support.ttnn import SEARCH, TARGET, best, pins, plan, problem
from tilesat.costmodel.query import Query


def solved(case, **cells):
    found = best(case, **cells)
    assert found.gap == 0
    return found.plan, TARGET.cost(case, found.plan)


def test_a_large_transposed_a_gets_a_config_that_fits():
    _, cost = solved(problem(11008, 8192, 4096, trans_a=1))
    assert cost.cells["l1_bytes"] <= 1_461_120


def test_an_overflowing_config_is_refused_with_both_amounts():
    square = problem(4096, 4096, 4096)
    overflowing = asdict(plan(k_block=16, per_core=(16, 16)))
    del overflowing["out_subblock_h"], overflowing["out_subblock_w"]
    assert SEARCH.best(Query(square, overflowing)) is None
    conflict = SEARCH.conflict(Query(square, overflowing))
    assert conflict.rules == ("L1",)
    assert "needs 2621440 B; a core has 1461120 B" in conflict.reason


def test_smaller_output_blocks_rescue_those_pins():
    config, _ = solved(
        problem(4096, 4096, 4096), grid_x=8, grid_y=8, per_core_M=16, per_core_N=16, in0_block_w=16
    )
    assert config.out_block_h * config.out_block_w < 256


@pytest.mark.parametrize("shape", [(2048, 4544, 65024), (32, 768, 50257)])
def test_awkward_tile_counts_use_padded_edge_cores(shape):
    config, cost = solved(problem(*shape))
    assert TARGET.cores(problem(*shape), config) > 65
    assert "of the work is padding" in dict(cost.notes)["padding"]


def test_padding_k_from_142_to_144_tiles_is_suggested_and_helps():
    head = problem(2048, 4544, 65024)
    found = best(head)
    (what_if,) = TARGET.what_ifs(head, found.plan)
    assert what_if.label == "padding k to 4608"
    assert best(what_if.problem).time_ps < 0.95 * found.time_ps
    assert TARGET.what_ifs(what_if.problem, found.plan) == []


def test_a_vocabulary_is_split_over_cores_and_limited_by_dram():
    config, cost = solved(problem(32, 4096, 128256))
    assert cost.limited_by == "dram"
    assert config.per_core_N < 4008 / 65
    assert "along N" in dict(cost.notes)["cores"]


def test_banks_and_grid_are_settable_and_stated():
    costs = {
        (banks, grid): solved(problem(32, 4096, 14336, f"blackhole-p150a@banks={banks}@grid={grid}"))[1]
        for banks in (7, 8)
        for grid in ("11x10", "13x10")
    }
    assert all((cost.cells["dram_banks"], cost.cells["device_grid"]) == key for key, cost in costs.items())
    assert costs[7, "11x10"].time_ps > 1.1 * costs[8, "11x10"].time_ps


def test_decode_with_narrow_n():
    narrow = problem(1, 1536, 256)
    config, cost = solved(narrow)
    assert cost.cells["padded_m"] == 32
    assert TARGET.cores(narrow, config) <= 8
    assert best(narrow, in0_block_w=1).time_ps > 1.5 * cost.time_ps


def test_an_idle_column_is_left_out_and_near_ties_are_shown():
    expert = problem(512, 1536, 4608)
    ranked = SEARCH.ranked(Query(expert), 4)
    assert (ranked[0].plan.grid_x, ranked[0].plan.per_core_N) == (12, 12)
    assert [found.time_ps for found in ranked] == sorted(found.time_ps for found in ranked)
    assert len({found.plan for found in ranked}) == 4
    assert best(expert, config_kind="2d", transpose_mcast=0, grid_x=11).plan.per_core_N >= 14


def test_k_is_padded_to_the_tile():
    _, cost = solved(problem(1024, 3420, 1280))
    assert cost.cells["padded_k"] == 3424
    assert "k pads from 3420 to 3424" in dict(cost.notes)["padding"]


@pytest.mark.parametrize("shape", [(8, 2048, 1), (8, 4096, 8)])
def test_one_tile_of_output_runs_on_one_core(shape):
    config, cost = solved(problem(*shape))
    assert TARGET.cores(problem(*shape), config) == 1
    assert 0 < cost.utilization < 0.001


@pytest.mark.parametrize(
    "shape",
    [(7, 6144, 6144), (32768, 16384, 7168), (2**24, 4096, 4096), (2**24, 32, 2**21), (32, 2**24, 2**21)],
)
def test_imperfect_and_huge_sizes_are_proven_and_beat_the_default(shape):
    case = problem(*shape)
    _, cost = solved(case)
    default = TARGET.families[0].plan_type(**TARGET.baseline(case))
    assert cost.roofline.lower_bound_ps < cost.time_ps <= TARGET.time_ps(case, default)


@pytest.mark.parametrize("cells", [{"grid_y": 2}, {"grid_x": 4}, {"out_block_h": 7}])
def test_a_single_pin_on_a_large_product_is_proven(cells):
    config, _ = solved(problem(32768, 4096, 512, b_dtype="bfp8_b"), **cells)
    assert cells.items() <= asdict(config).items()


@pytest.mark.parametrize(
    "case", [(4293712, 128, 10763, "wormhole-n150"), (9479607, 64, 761374, "blackhole-p100a")]
)
def test_a_huge_output_with_wider_partial_sums_is_proven(case):
    _, cost = solved(problem(*case, bias=1, dtype="bfp4_b", b_dtype="bf16"))
    assert cost.time_ps > cost.roofline.lower_bound_ps


@pytest.mark.parametrize(
    ("cells", "rule"),
    [
        ({"in0_block_w": 3}, "K block"),
        ({"grid_x": 14}, "grid width"),
        ({"out_subblock_h": 16}, "registers"),
        ({"config_kind": "1d_mcast_in0", "transpose_mcast": 1}, "transpose"),
        ({"per_core_M": 10, "out_block_h": 4}, "block height"),
        ({"out_block_h": 64, "out_block_w": 64}, "L1"),
    ],
)
def test_impossible_pins_name_their_rule(cells, rule):
    square = problem(4096, 4096, 4096)
    assert best(square, **cells) is None
    conflict = SEARCH.conflict(Query(square, pins(**cells)))
    assert (conflict.rules, set(conflict.pins)) == ((rule,), set(cells))

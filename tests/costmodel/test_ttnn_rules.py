from dataclasses import asdict
from pathlib import Path

import pandas as pd
import pytest

import tilesat
from support.ttnn import TARGET, card_rows, pins, plan, problem
from tilesat.costmodel.problem import UnsupportedError
from tilesat.costmodel.rule import broken


def broken_names(problem, plan):
    return [rule.name for rule in broken(TARGET.rules(problem, plan))]


def test_legality_agrees_with_the_card_on_every_row():
    verdicts = {(row["outcome"], *broken_names(problem, plan)) for row, problem, plan in card_rows()}
    ran = {("ok",), ("ok", "split products"), ("ok", "bank width")}
    wrong = {("wrong_result", "whole width"), ("wrong_result", "bank width")}
    assert verdicts == ran | wrong | {("l1_overflow", "L1")}


def test_the_baseline_is_the_config_of_every_row_that_ran_without_one():
    automatic = [(problem, plan) for row, problem, plan in card_rows() if row["config_origin"] == "auto"]
    assert len(automatic) > 200
    assert [TARGET.baseline(problem) for problem, _ in automatic] == [asdict(plan) for _, plan in automatic]


def test_the_default_falls_to_one_tile_when_nothing_fits():
    baseline = TARGET.baseline(problem(4096, 4160, 4096, l1_reserved=1_450_000))
    assert (baseline["in0_block_w"], baseline["out_block_h"], baseline["out_block_w"]) == (1, 1, 1)


def test_the_default_leaves_room_to_turn_a_transposed_a():
    case = problem(10272, 7232, 4928, out_dtype="fp32", trans_a=1)
    assert broken_names(case, TARGET.stated_plan(TARGET.baseline(case))) == []


def test_the_default_loops_over_a_batch_that_could_be_fused():
    case = problem(32, 4096, 4096, batch=8, fuse_batch=1)
    looped = TARGET.baseline_problem(case)
    assert looped == problem(32, 4096, 4096, batch=8, shared_b=1)
    assert TARGET.baseline(case) == TARGET.baseline(problem(32, 4096, 4096))


@pytest.mark.parametrize(
    ("m", "batching", "expected"),
    [(33, "fuse_batch", ["fused transpose"]), (32, "fuse_batch", []), (33, "shared_b", [])],
)
def test_a_transposed_a_is_fused_only_if_it_is_one_tile_high(m, batching, expected):
    assert broken_names(problem(m, 64, 64, batch=2, trans_a=1, **{batching: 1}), plan()) == expected


def test_a_second_op_adds_the_bias_of_a_batched_b():
    plain, biased = (TARGET.cost(problem(256, 256, 256, batch=2, bias=bias), plan()) for bias in (0, 1))
    assert biased.cells["l1_bytes"] == plain.cells["l1_bytes"]
    assert biased.time_ps - plain.time_ps == biased.busy_ps["bias op"] > biased.busy_ps["launch"]


def test_plans_that_the_first_release_stored_and_the_library_refuses_open_as_illegal():
    path = Path(__file__).parents[1] / "data" / "ttnn-plans-0.1.0.csv"
    stored, judged = pd.read_csv(path), tilesat.evaluate(path)
    assert list(judged["status"]) == ["illegal", "illegal", "legal"]
    assert [reason.split(":")[0] for reason in judged["reason"][:2]] == ["fused transpose", "rows of a core"]
    for column in ("name", "m", "fuse_batch", "fidelity", *TARGET.fields_of(TARGET.families[0])):
        assert list(judged[column]) == list(stored[column])
    assert "HiFi3" in judged["warning"][2]


# The matrix is 8x8x8 tiles.
@pytest.mark.parametrize(
    ("rule", "config"),
    [
        ("K block", plan(k_block=3)),
        ("block height", plan(per_core=(3, 1), block=(2, 1))),
        ("block width", plan(per_core=(1, 3), block=(1, 2))),
        ("subblock height", plan(per_core=(3, 1), subblock=(2, 1))),
        ("subblock width", plan(per_core=(1, 3), subblock=(1, 2))),
        ("registers", plan(per_core=(3, 3), subblock=(3, 3))),
        ("grid width", plan(grid=(14, 8))),
        ("grid height", plan(grid=(8, 11))),
        ("core columns", plan(grid=(7, 8))),
        ("core rows", plan(grid=(8, 7))),
        ("core rows", plan(grid=(8, 4), per_core=(2, 1), transposed=1)),
        ("rows of a core", plan(per_core=(9, 1))),
        ("transpose", plan("1d_mcast_in0", per_core=(8, 1), transposed=1)),
        ("whole M", plan("1d_mcast_in0", per_core=(4, 1))),
        ("whole N", plan("1d_mcast_in1", per_core=(1, 4))),
        ("cores", plan("1d_mcast_in0", grid=(3, 2), per_core=(8, 1))),
        ("empty block", plan("1d_mcast_in1", per_core=(1, 10), block=(1, 2))),
        ("rows of a core", plan("1d_mcast_in1", per_core=(9, 8))),
    ],
)
def test_each_rule_refuses_alone(rule, config):
    square = problem(256, 256, 256)
    assert broken_names(square, config) == [rule]
    assert TARGET.breaches(square, config)[0].startswith(f"{rule}: ")


@pytest.mark.parametrize(
    "config",
    [
        plan(per_core=(3, 9)),
        plan(grid=(4, 8), per_core=(2, 1), transposed=1),
        plan("1d_mcast_in0", per_core=(9, 3)),
        plan("1d_mcast_in1", per_core=(8, 9), block=(8, 3)),
    ],
)
def test_padded_and_transposed_configs_are_legal(config):
    assert broken_names(problem(256, 256, 256), config) == []


def test_fp32_accumulation_halves_the_registers():
    config = plan(per_core=(4, 2), subblock=(4, 2))
    assert broken_names(problem(256, 256, 256), config) == []
    assert broken_names(problem(256, 256, 256, fp32_dest_acc=1), config) == ["registers"]


# A 2x3 block with K in 8 tiles.
@pytest.mark.parametrize(
    ("cells", "k_block", "expected"),
    [
        ({}, 4, 2 * 4 * 5 * 2048 + 6 * 2048),
        ({}, 8, 8 * 5 * 2048 + 6 * 2048),
        ({"batch": 2}, 8, 2 * 8 * 5 * 2048 + 6 * 2048),
        ({"batch": 2, "fuse_batch": 1}, 8, 8 * 5 * 2048 + 6 * 2048),
        ({"batch": 2, "shared_b": 1, "bias": 1}, 8, 2 * 8 * 5 * 2048 + (6 + 3) * 2048),
        ({"fp32_dest_acc": 1}, 4, 2 * 4 * 5 * 2048 + 6 * (2048 + 4096)),
        ({"dtype": "fp32"}, 4, 2 * 4 * 5 * 4096 + 6 * 4096),
        ({"dtype": "bfp8_b"}, 4, 2 * 4 * 5 * 1088 + 6 * (1088 + 2048)),
        ({"dtype": "bfp8_b"}, 8, 8 * 5 * 1088 + 6 * 1088),
        ({"dtype": "bfp8_b", "packer_l1_acc": 0}, 4, 2 * 4 * 5 * 1088 + 6 * 1088),
        ({"b_dtype": "bfp4_b"}, 4, 2 * 4 * (2 * 2048 + 3 * 576) + 6 * 2048),
        ({"bias": 1}, 4, 2 * 4 * 5 * 2048 + (6 + 3) * 2048),
        ({"trans_a": 1}, 4, 2 * 4 * (2 + 5) * 2048 + 6 * 2048),
    ],
)
def test_l1_bytes(cells, k_block, expected):
    cost = TARGET.cost(problem(256, 256, 256, **cells), plan(k_block=k_block, per_core=(2, 3)))
    assert cost.cells["l1_bytes"] == expected


def test_reserved_l1_counts_to_the_byte_as_an_option_or_in_the_profile():
    spare = 1_461_120 - 5 * 2048
    assert broken_names(problem(256, 256, 256, l1_reserved=spare), plan()) == []
    assert broken_names(problem(256, 256, 256, l1_reserved=spare + 1), plan()) == ["L1"]
    assert broken_names(problem(256, 256, 256, f"blackhole-p150a-140@l1_reserved={spare + 1}"), plan()) == [
        "L1"
    ]


def test_a_fused_batch_stacks_padded_rows():
    config = plan("1d_mcast_in0", per_core=(6, 1))
    assert broken_names(problem(33, 32, 32, batch=3, fuse_batch=1), config) == []
    assert broken_names(problem(33, 32, 32, batch=4, fuse_batch=1), config) == ["whole M"]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, ("HiFi2", 0, 1)),
        ({"b_dtype": "bfp8_b"}, ("HiFi2", 0, 1)),
        ({"dtype": "bfp8_b", "b_dtype": "bfp4_b"}, ("LoFi", 0, 1)),
        ({"dtype": "fp32"}, ("HiFi4", 1, 0)),
        ({"dtype": "fp32", "hw": "wormhole-n150"}, ("HiFi3", 1, 0)),
        ({"out_dtype": "fp32"}, ("HiFi2", 1, 0)),
        ({"b_dtype": "fp32"}, ("HiFi2", 0, 1)),
    ],
)
def test_options_default_as_in_the_library(given, expected):
    cells = TARGET.option_cells(problem(32, 32, 32, **given))
    assert (cells["fidelity"], cells["fp32_dest_acc"], cells["packer_l1_acc"]) == expected


@pytest.mark.parametrize(
    ("column", "cell"),
    [("dtype", "fp16"), ("b_dtype", "int8"), ("in0_mem", "dram_width_sharded"), ("in1_mem", "l1_nd_sharded")],
)
def test_other_types_and_layouts_are_unsupported(column, cell):
    with pytest.raises(UnsupportedError, match=f"{column}.*{cell}"):
        problem(32, 32, 32, **{column: cell})


def test_gather_in0_is_unsupported_by_name():
    with pytest.raises(UnsupportedError, match="is gather_in0"):
        pins(config_kind="1d_gather_in0")

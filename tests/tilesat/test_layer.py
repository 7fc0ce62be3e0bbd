"""`joint --preset`: a layer whose rows fit together, and never lose to the stack's."""

from functools import cache

import pytest

import tilesat
from support import commands
from support.layers import DATA, QWEN3_8B, layer_rows, planned_rows, records
from tilesat.costmodel.ttnn.layer.rules import grid_choices
from tilesat.costmodel.ttnn.layouts import Cores
from tilesat.joint_plans.layer_rows import layer_of
from tilesat.tables.queries import plan_text, read_query
from tilesat.tables.totals import groups

P150, N150 = "blackhole-p150a", "wormhole-n150"
SMALL = DATA.parents[1] / "docs" / "examples" / "config.json"
LAYERS = [
    (QWEN3_8B, P150, "tt-transformers", 1),
    ("llama-3.1-8b", N150, "tt-transformers-performance", 1),
    ("gemma-3-27b", P150, "tt-transformers-performance", 2),
    ("llama-3.1-8b", N150, "tt-transformers", 8),
]
each_layer = pytest.mark.parametrize("case", LAYERS, ids=lambda case: f"{case[1]}-{case[2]}-{case[3]}")


@cache
def table_of(model, hw, preset, tp):
    return planned_rows(model, hw, [32, 2048], preset, tp=tp)


def keeps_stack(row):
    query = read_query(row)
    return plan_text(query.target.plan_cells(query.stated_plan)) == row["baseline_plan"]


def joint(*words, source=SMALL):
    return commands.tilesat(
        f"joint --hw {P150} --preset tt-transformers --format csv {' '.join(words)}", source
    )


@each_layer
def test_the_rows_are_those_of_batch_with_legal_plans(case):
    model, hw, preset, tp = case
    shapes = records(tilesat.shapes(model, hw=hw, tokens=[32, 2048], preset=preset, tp=tp))
    fixed = shapes[0].keys() - {"in1_mem", "fuse_batch"}
    assert [{name: row[name] for name in fixed} for row in table_of(*case)] == [
        {name: row[name] for name in fixed} for row in shapes
    ]
    assert {row["status"] for row in table_of(*case)} == {"optimal"}
    assert set(tilesat.evaluate(table_of(*case)).status) == {"legal"}


@each_layer
def test_a_row_keeps_the_stacks_config_unless_it_gains_two_percent(case):
    rows = [row for row in table_of(*case) if row["baseline_us"]]
    assert all(row["time_us"] <= row["baseline_us"] for row in rows)
    for row in (row for row in rows if not keeps_stack(row)):
        step = [
            each for each in rows if all(each[name] == row[name] for name in ("tokens", "preset_role", "n"))
        ]
        ours = sum(each["time_us"] + each["reshard_us"] for each in step)
        assert ours <= 0.9801 * sum(each["baseline_us"] + each["baseline_reshard_us"] for each in step)


@each_layer
def test_both_totals_include_the_conversions(case):
    for group in groups(table_of(*case)):
        summary = group.summary()
        for total, time, reshard in (
            ("total_us", "time_us", "reshard_us"),
            ("baseline_us", "baseline_us", "baseline_reshard_us"),
        ):
            assert summary[total] == pytest.approx(
                sum(row["count"] * (row[time] + row[reshard]) for row in group.rows)
            )
        assert summary["total_us"] <= summary["baseline_us"]
        in_dram = [row["reshard_us"] for row in group.rows if row["in0_mem"] == "dram_interleaved"]
        assert not any(in_dram)


@each_layer
def test_what_one_getter_sets_is_the_same_in_every_row(case):
    found = {}
    for row in table_of(*case):
        weight, query = (row["preset_role"], row["n"]), read_query(row)
        assert found.setdefault(weight, row["in1_mem"]) == row["in1_mem"]
        assert found.setdefault((weight, row["m"]), query.stated_plan) == query.stated_plan
        if row["in0_grid"]:
            assert found.setdefault(row["preset_role"], row["in0_grid"]) == row["in0_grid"]
            assert Cores.parse(row["in0_grid"], "").count == row["in0_shard_cores"]
    assert all(Cores.parse(found[role], "").is_rectangle for role in ("qkv", "gate_up", "lm_head"))


def test_a_chip_with_nothing_to_gain_keeps_the_stacks_layer():
    """With such slow banks, no config and no reshard is worth 2% of a matmul."""
    slow_banks = "ttnn_dram_gbps=1@ttnn_dram_peak_gbps=2"
    rows = planned_rows("llama-3.1-8b", f"{N150}@{slow_banks}")
    assert all(keeps_stack(row) and row["reshard_us"] == row["baseline_reshard_us"] for row in rows)


def test_the_output_is_an_input_that_gives_the_same_table(tmp_path):
    first = joint("--tokens 32,2048")
    path = commands.table_file(tmp_path, first.out.strip())
    assert commands.tilesat("joint --format csv", path).out == first.out
    assert "reshard_us" in commands.tilesat("evaluate --format csv", path).out
    assert "reshard_us" not in commands.tilesat("batch --format csv", path).out


@pytest.mark.parametrize("layout", ["dram_width_sharded", "dram_interleaved"])
def test_a_flag_fixes_the_weights_layout(layout):
    outcome = joint("--tokens 32,128 --in1-mem", layout)
    assert {row["in1_mem"] for row in outcome.csv_rows} == {layout}
    assert ("weight cache must be rebuilt" in outcome.err) == (layout == "dram_interleaved")


def test_no_length_pays_for_another_unless_the_lengths_are_weighted():
    def decode_us(**flags):
        return groups(planned_rows(QWEN3_8B, P150, [32, 128], **flags))[0].total("time_us")

    assert decode_us() <= 1.02 * decode_us(in1_mem="dram_width_sharded")
    assert decode_us(token_weights={32: 1e9}) <= decode_us(token_weights={128: 1e9})


def test_a_stated_release_opens_other_grids_and_gains_what_was_told():
    frames = [
        tilesat.joint(SMALL, hw=P150, preset="tt-transformers", tokens=[32, 2048], ttnn_release=release)
        for release in (None, "0.81.1")
    ]
    unstated, stated = (groups(records(frame))[1].total("time_us") for frame in frames)
    told = [
        any(f"{1 - stated / unstated:.0%} off the total of 2048" in note for note in frame.attrs["notes"])
        for frame in frames
    ]
    assert told == [True, False]
    norm_grids = [grid_choices(layer_of(layer_rows(records(frame))), "mlp_norm") for frame in frames]
    assert [all(cores.is_rectangle for cores in grids) for grids in norm_grids] == [True, False]


def test_without_decode_the_head_and_the_weights_stay_the_stacks():
    rows = planned_rows(SMALL, P150, 128)
    assert {row["in1_mem"] for row in rows} == {"dram_width_sharded"}
    assert [keeps_stack(row) for row in rows if row["preset_role"] in ("qkv", "lm_head")] == [False, True]


def test_pins_and_requirements_hold_in_the_layer():
    rows = joint("--tokens 32 --pin in0_shard_cores=32 --require 'in0_block_w == 2'").csv_rows
    assert {(row["in0_shard_cores"], row["in0_block_w"]) for row in rows} == {("32", "2")}
    assert all(row["reshard_us"] for row in rows)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--tokens 32 --max-configs 3", "--max-configs"),
        ("--tokens 32,256 --op any --in1-mem any", "an op, a layout or a bias"),
        ("--tokens 32 --pin in0_shard_cores=8", "fit together"),
        ("--tokens 128 --in1-mem dram_interleaved", "add 32 to --tokens"),
        ("--tokens 32 --fp32-dest-acc 0", "fp32 accumulation"),
        ("--tokens 32 llama-3.1-8b", "two models"),
    ],
)
def test_rows_that_make_no_layer_are_still_planned_together(flags, words):
    outcome = joint(flags)
    assert outcome.status == 0
    assert words in outcome.err
    assert all(row["time_us"] and "reshard_us" not in row for row in outcome.csv_rows)

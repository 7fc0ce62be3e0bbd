"""`--preset tt-transformers`: a model's rows as that stack runs them, and its configs as the baseline."""

import json

import pytest

import tilesat
from support import commands
from support.ttnn import TARGET
from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.locate import locate
from tilesat.tables.queries import read_query

P150, N150 = "blackhole-p150a", "wormhole-n150"
PRESET = "tt-transformers"
LLAMA = json.loads(locate("llama-3.1-8b").read_text(encoding="utf-8"))


def rows_of(model="llama-3.1-8b", hw=P150, preset=PRESET, **flags):
    frame = tilesat.shapes(model, preset=preset, hw=hw, **flags).astype(object)
    rows = frame.where(frame.notna(), None).to_dict("records")
    return {row["name"].rpartition(".")[2].removesuffix("_proj"): row for row in rows}


def baseline(row):
    return TARGET.baseline_cells(read_query(row).problem)["baseline_plan"]


def fields(row, *names):
    plan = dict(pin.split("=") for pin in baseline(row).split())
    return tuple(int(plan[name]) if plan[name].isdecimal() else plan[name] for name in names)


def sizes(rows, *names):
    return {weight: tuple(row[name] for name in names) for weight, row in rows.items()}


def test_decode_has_the_stacks_weights_types_and_layouts():
    rows = rows_of(tokens=1)
    assert sizes(rows, "m", "k", "n", "count") == {
        "qkv": (32, 4096, 6144, 32),
        "o": (32, 4096, 4096, 32),
        "gate": (32, 4096, 14336, 32),
        "up": (32, 4096, 14336, 32),
        "down": (32, 14336, 4096, 32),
        "lm_head": (32, 4096, 16032, 8),
    }
    assert set(sizes(rows, "b_dtype", "fidelity", "trans_b", "in0_mem", "in1_mem", "out_mem").values()) == {
        ("bfp8_b", "HiFi2", 0, "l1_width_sharded", "dram_width_sharded", "l1_width_sharded")
    }


@pytest.mark.parametrize(("hw", "workers"), [(P150, 2), ("blackhole-p100a", 1), (N150, 1)])
def test_the_decode_baseline_is_the_stacks_own_table(hw, workers):
    rows = rows_of(hw=hw, tokens=32)
    known = {"qkv": (32, 4, 6), "o": (32, 4, 4), "gate": (64, 2, 7), "down": (64, 7, 2)}
    names = ("in0_shard_cores", "in0_block_w", "per_core_N", "num_workers_per_dram_bank")
    assert {weight: fields(rows[weight], *names) for weight in known} == {
        weight: (*config, workers) for weight, config in known.items()
    }
    assert fields(rows["lm_head"], "in0_shard_cores") == (64,)


def test_only_llama_8b_has_two_workers():
    row = rows_of(LLAMA | {"vocab_size": 32768}, tokens=32)["gate"]
    assert fields(row, "num_workers_per_dram_bank") == (1,)


def test_prefill_caps_m_and_gives_the_long_weights_to_minimal_matmul():
    rows = rows_of(tokens=2048)
    assert sizes(rows, "m", "batch", "op") == {
        "qkv": (2048, 1, "minimal"),
        "o": (1024, 2, "matmul"),
        "gate": (512, 4, "matmul"),
        "up": (512, 4, "matmul"),
        "down": (2048, 1, "minimal"),
        "lm_head": (32, 1, "matmul"),
    }
    two_d = ("config_kind", "in0_block_w", "per_core_M", "per_core_N", "out_subblock_w")
    assert fields(rows["gate"], *two_d) == ("2d", 8, 2, 56, 4)
    assert fields(rows["o"], *two_d) == ("2d", 8, 4, 16, 4)
    assert fields(rows["qkv"], "grid_x", "grid_y", "K_block_size", "out_subblock_w") == (8, 10, 8, 1)
    assert fields(rows["down"], "config_kind", "grid_y") == ("minimal", 8)


def test_a_short_prefill_is_2d_throughout_and_a_p100_has_seven_columns():
    rows = rows_of(hw="blackhole-p100a", tokens=128)
    assert fields(rows["qkv"], "config_kind", "in0_block_w", "per_core_N", "out_subblock_w") == (
        "2d",
        1,
        28,
        1,
    )
    assert fields(rows["down"], "config_kind", "in0_block_w", "per_core_N") == ("2d", 8, 19)


def test_wormhole_has_its_own_caps_and_pieces():
    assert sizes(rows_of(hw=N150, tokens=2048), "m", "n", "count")["lm_head"] == (32, 42752, 3)
    assert rows_of(hw=N150, tokens=2048)["gate"]["m"] == 512
    assert sizes(rows_of(hw=N150, tokens=1500, tp=2), "m", "batch")["gate"] == (1024, 2)


def test_the_pieces_of_the_head_add_up_to_the_vocabulary():
    rows = rows_of("qwen3-32b", tokens=2048, tp=4, head_rows=64)
    assert [(rows[name]["n"], rows[name]["count"]) for name in ("lm_head", "last")] == [(4008, 18), (1912, 2)]
    assert fields(rows["lm_head"], "in0_shard_cores") == (40,)
    assert fields(rows_of("qwen3-32b", tokens=32, tp=4)["o"], "in0_shard_cores") == (16,)


def test_performance_mode_coarsens_gate_and_up_alone():
    types = sizes(rows_of(preset=f"{PRESET}-performance", tokens=32), "b_dtype", "fidelity")
    assert {weight for weight, pair in types.items() if pair == ("bfp4_b", "LoFi")} == {"gate", "up"}


def test_a_flag_that_frees_the_call_leaves_the_baseline_the_stacks():
    free = rows_of(tokens=2048, op="any", in1_mem="any")
    assert list(map(baseline, free.values())) == list(map(baseline, rows_of(tokens=2048).values()))


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ({"hw": "wormhole-n300@grid=8x7"}, "grid_y needs 8 rows"),
        ({"n": 25600}, "L1"),
        ({"preset_role": None}, "preset_role"),
        ({"trans_a": 1}, "transposed"),
        ({"hw": f"{P150}@banks=4"}, "4 DRAM banks"),
    ],
)
def test_a_row_that_the_rules_cannot_serve_says_why(cells, words):
    text = baseline(rows_of(tokens=512)["gate"] | cells)
    assert text.startswith("none: ")
    assert words in text


@pytest.mark.parametrize(("hw", "is_told"), [("wormhole-n300@grid=8x7", True), ("wormhole-n300", False)])
def test_a_grid_too_small_for_the_stack_is_told_why_it_has_no_baseline(hw, is_told):
    outcome = commands.tilesat(f"shapes llama-3.1-8b --hw {hw} --preset {PRESET}")
    assert ("lacks the 8x8 grid" in outcome.err) == is_told
    assert baseline(rows_of(hw=hw, tokens=512)["gate"]).startswith("none") == is_told


def test_such_a_row_still_has_its_plan():
    solution = tilesat.solve(m=64, k=96, n=64, hw=P150, preset=PRESET, preset_role="lm_head")
    assert (solution.status, solution.kernel, solution.baseline_us) == ("optimal", "ttnn", None)
    assert "32 rows at a time" in str(solution)


@pytest.mark.parametrize(
    ("source", "flags", "words"),
    [
        ("mixtral-8x7b", {}, "experts"),
        (
            LLAMA | {"model_type": "unheard_of", "architectures": ["UnheardOfForCausalLM"]},
            {},
            "dense decoders",
        ),
        ("llama-3.1-8b", {"hw": "ascend-950pr"}, "ascend-950pr does not run"),
        ("llama-3.1-8b", {"kernel": "cooperative"}, "not for cooperative"),
        ("llama-3.1-8b", {"preset": "tt-transformer"}, "tt-transformers"),
    ],
)
def test_what_the_preset_cannot_serve_is_a_wrong_call(source, flags, words):
    with pytest.raises(InputError, match=words):
        tilesat.batch(source, **{"hw": P150, "preset": PRESET, **flags})


def test_each_chip_gets_its_own_rows_once():
    frame = tilesat.batch("llama-3.1-8b", hw=[P150, N150], preset=PRESET, tokens=32)
    heads = frame[frame.name == "lm_head"]
    assert (len(frame), dict(zip(heads.hw, heads.n, strict=True))) == (12, {P150: 16032, N150: 42752})
    assert not any("--hw" in note for note in frame.attrs["notes"])
    assert not any(name.startswith("__") for name in frame.columns)


def test_the_output_is_an_input_that_gives_the_same_baseline(tmp_path):
    path = tmp_path / "plans.csv"
    first = commands.tilesat(f"batch llama-3.1-8b --hw {P150} --preset {PRESET} --tokens 32,2048 -o", path)
    assert first.status == 0
    assert "over the baseline" in " ".join(first.err.split())
    again = commands.tilesat("batch --format csv", path)
    assert again.out == path.read_text(encoding="utf-8")
    judged = commands.as_json("evaluate", path)
    assert judged.column("baseline_us") == [float(row["baseline_us"]) for row in again.csv_rows]
    assert min(judged.column("speedup")) >= 1


def test_baseline_plan_is_the_plan_that_baseline_us_prices():
    for row in tilesat.batch("llama-3.1-8b", hw=P150, preset=PRESET, tokens=[32, 2048]).itertuples():
        shape = rows_of(tokens=row.tokens)[row.name.rpartition(".")[2].removesuffix("_proj")]
        assert tilesat.evaluate([shape], pins=row.baseline_plan).time_us[0] == row.baseline_us

"""The preset against recorded runs of tt_transformers, and its rules for models that those runs lack."""

import csv
import json
from collections import Counter
from itertools import groupby
from pathlib import Path

import pytest

import tilesat
from support.ttnn import TARGET
from tilesat.costmodel.tensix import TILE, TILE_BYTES
from tilesat.inputs.locate import locate
from tilesat.tables.queries import read_query

DATA = Path(__file__).parents[1] / "data" / "tt_transformers"
MODELS = {"Llama-3.1-8B-Instruct": "llama-3.1-8b", "Qwen3-8B": DATA / "Qwen3-8B.json"}
PRESETS = {"accuracy": "tt-transformers", "performance": "tt-transformers-performance"}
# The runs were on chips of 13x10 and 8x8 cores.
CHIPS = {"blackhole": "blackhole-p150a-140", "wormhole": "wormhole-n150"}
with (DATA / "stack-ops.csv").open(encoding="utf-8") as file:
    RUNS = {
        run: [call for call in calls if call["role"]]
        for run, calls in groupby(
            csv.DictReader(file),
            lambda call: tuple(map(call.get, ("chip", "chips", "model", "setting", "tokens"))),
        )
    }


def rows_of(model, setting="accuracy", hw=CHIPS["blackhole"], **flags):
    frame = tilesat.shapes(model, preset=PRESETS[setting], hw=hw, **flags).astype(object)
    return frame.where(frame.notna(), None).to_dict("records")


def rows_of_run(run):
    chip, chips, model, setting, tokens = run
    # The runs are older than the stack's second worker for each bank.
    return rows_of(
        MODELS[model], setting, CHIPS[chip.split("-")[0]], tp=chips, tokens=tokens, preset_workers=1
    )


def shape(text):
    return [1, 1, *map(int, text.split("x"))][-4:]


def layout(text):
    kind = text.split(";")[-1].split(":")[0]
    return kind if kind.endswith("interleaved") else f"{kind}_sharded"


def recorded(call):
    (_, batch, m, _), (_, _, k, n) = shape(call["in0_shape"]), shape(call["in1_shape"])
    is_minimal = call["op"] == "minimal_matmul"
    config = dict(field.split("=") for field in call["program_config"].split()[1:])
    config = {
        name.replace("subblock", "out_subblock") if is_minimal else name: size
        for name, size in config.items()
    }
    if "grid" in config:
        config["grid_x"], config["grid_y"] = config.pop("grid").split("x")
    if call["in0_memory"].startswith("l1_width"):
        config["in0_shard_cores"] = str(k // int(call["in0_memory"].rpartition("x")[2]))
    sizes = (m * batch, 1, k, n) if is_minimal else (m, batch, k, n)
    types = (call["in0_dtype"], call["in1_dtype"], call["out_dtype"].split(";")[-1])
    kernel = (call["fidelity"], int(call["fp32_dest_acc"]), int(call["packer_l1_acc"]))
    layouts = tuple(layout(call[f"{name}_memory"]) for name in ("in0", "in1", "out"))
    fused = int(config.pop("fuse_batch", 0))
    return call["role"], *sizes, *types, *kernel, *layouts, is_minimal, fused, *sorted(config.items())


def listed(row):
    plan = dict(
        pin.split("=") for pin in TARGET.baseline_cells(read_query(row).problem)["baseline_plan"].split()
    )
    config = {name: size for name, size in plan.items() if name not in ("config_kind", "transpose_mcast")}
    role = (
        row["name"].split(".")[1].removesuffix("_proj")
        if row["preset_role"] == "gate_up"
        else row["preset_role"]
    )
    names = "m batch k n dtype b_dtype out_dtype fidelity fp32_dest_acc packer_l1_acc in0_mem in1_mem out_mem"
    return (
        role,
        *map(row.get, names.split()),
        row["op"] == "minimal",
        row["fuse_batch"],
        *sorted(config.items()),
    )


@pytest.mark.parametrize("run", RUNS, ids=" ".join)
def test_the_rows_are_the_calls_that_the_stack_made(run):
    rows = Counter()
    for row in rows_of_run(run):
        rows[listed(row)] += row["count"] if row["preset_role"] == "lm_head" else 1
    assert rows == Counter(map(recorded, RUNS[run]))


@pytest.mark.parametrize("run", RUNS, ids=" ".join)
def test_l1_reserved_covers_what_the_stack_held(run):
    reserved = {listed(row): row["l1_reserved"] for row in rows_of_run(run)}
    for call in RUNS[run]:
        own_bytes = sum(
            int(memory.rpartition("x")[2]) // TILE * TILE_BYTES[call[f"{name}_dtype"].split(";")[-1]]
            for name in ("in0", "out")
            if (memory := call[f"{name}_memory"]).startswith("l1")
        )
        assert reserved[recorded(call)] + own_bytes >= int(call["l1_span_bytes"])
        if not own_bytes:
            assert reserved[recorded(call)] == int(call["l1_span_bytes"])


def config_of(name, **changes):
    return json.loads(locate(name).read_text(encoding="utf-8")) | changes


PHI = config_of(
    "llama-3.1-8b", model_type="phi3", architectures=None, hidden_size=3072, num_key_value_heads=32
)
MISTRAL = config_of("llama-3.1-8b", model_type="mistral", architectures=None, vocab_size=32768)
BFP8, WIDE, EXACT = ("bfp8_b", "HiFi2", 1), ("bf16", "HiFi4", 1), ("bfp8_b", "HiFi4", 1)
MLP, COARSE = ("bfp8_b", "HiFi2", 0), ("bfp4_b", "LoFi", 0)


@pytest.mark.parametrize(
    ("name", "config", "setting", "attention", "gate", "down"),
    [
        ("model", MISTRAL, "accuracy", BFP8, MLP, MLP),
        ("Phi-3-mini-128k-instruct", PHI, "accuracy", BFP8, MLP, MLP),
        ("Phi-3.5-mini-instruct", PHI, "accuracy", WIDE, MLP, MLP),
        ("model", PHI | {"_name_or_path": "microsoft/Phi-3.5-mini-instruct"}, "accuracy", WIDE, MLP, MLP),
        ("Llama-3.1-70B-Instruct", config_of("llama-3-70b"), "accuracy", BFP8, COARSE, MLP),
        ("Llama-3.3-70B-Instruct", config_of("llama-3-70b"), "accuracy", BFP8, MLP, MLP),
        ("DeepSeek-R1-Distill-Llama-8B", config_of("llama-3.1-8b"), "accuracy", WIDE, MLP, MLP),
        ("model", config_of("qwen3-32b"), "accuracy", WIDE, MLP, MLP),
        ("model", config_of("qwen3-32b"), "performance", BFP8, COARSE, MLP),
        ("gemma-3-27b-pt", config_of("gemma-3-27b"), "accuracy", WIDE, MLP, MLP),
        ("gemma-3-27b-it", config_of("gemma-3-27b"), "accuracy", EXACT, MLP, MLP),
        ("Qwen2.5-7B", config_of("qwen2.5-7b"), "performance", WIDE, MLP, MLP),
        ("Qwen2.5-7B-Instruct", config_of("qwen2.5-7b"), "performance", WIDE, EXACT, EXACT),
        ("model", config_of("qwen2.5-7b", eos_token_id=151645), "accuracy", WIDE, EXACT, EXACT),
    ],
)
@pytest.mark.parametrize(
    "place", ["{}.json", "{}/config.json", "models--owner--{}/snapshots/0a1b/config.json"]
)
def test_each_model_has_its_own_precision(tmp_path, place, name, config, setting, attention, gate, down):
    path = tmp_path / place.format(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(config), encoding="utf-8")
    rows = rows_of(path, setting, tokens=32)
    found = [(row["b_dtype"], row["fidelity"], row["fp32_dest_acc"]) for row in rows[:6]]
    assert found == [attention, attention, gate, gate, down, MLP]


def test_two_models_have_exceptions_in_prefill():
    assert [row["fp32_dest_acc"] for row in rows_of(PHI, tokens=128)[:2]] == [0, 1]
    rows = rows_of(config_of("qwen2.5-7b", eos_token_id=151645), tokens=2048)
    assert {row[name] for row in rows[:5] for name in ("dtype", "out_dtype")} == {"bf16"}


@pytest.mark.parametrize(("tokens", "length"), [(1, 32), (33, 128), (129, 1024), (1025, 2048), (3000, 4096)])
def test_tokens_are_padded_as_the_stack_pads_them(tokens, length):
    assert {row["m"] * row["batch"] for row in rows_of("llama-3.1-8b", tokens=tokens)[:5]} == {length}


@pytest.mark.parametrize(("chips", "width"), [(1, 18944), (2, 9728), (4, 5120)])
def test_qwen_pads_its_mlp_and_adds_its_bias_apart(chips, width):
    qkv, _, gate, _, down, *_ = rows_of("qwen2.5-7b", tokens=32, tp=chips)
    assert (gate["n"], down["k"], qkv["bias"]) == (width, width, 0)


@pytest.mark.parametrize(("chips", "columns", "pieces"), [(2, 16032, 4), (4, 4008, 8), (8, 1002, 16)])
def test_several_blackhole_chips_cut_the_head_finer(chips, columns, pieces):
    head = rows_of("llama-3.1-8b", tokens=32, tp=chips)[-1]
    assert (head["n"], head["count"]) == (columns, pieces)


def test_wo_is_gathered_only_where_a_row_of_cores_shares_it_evenly():
    sizes = [rows_of(name, tokens=32, tp=8)[1] for name in ("llama-3-70b", "qwen3-32b")]
    assert [(row["k"], row["n"]) for row in sizes] == [(8192, 1024), (1024, 5120)]


def test_a_plan_fits_the_layer_that_keeps_a_wider_type():
    gate = rows_of("llama-3.1-8b", "performance", CHIPS["wormhole"], tokens=2048)[2]
    plan = tilesat.batch([gate])
    assert (plan.b_dtype[0], tilesat.evaluate(plan, b_dtype="bfp8_b").status[0]) == ("bfp4_b", "legal")
    too_large = "config_kind=2d in0_block_w=16 per_core_N=56"
    statuses = [
        tilesat.batch([row], pins=too_large).status[0] for row in (gate, gate | {"other_b_dtype": None})
    ]
    assert statuses == ["infeasible", "optimal"]

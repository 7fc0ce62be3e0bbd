"""Configs that transformers or diffusers builds. `make check-models` runs these; they need torch."""

import json
import socket

import pytest
import transformers

from support.models import MORE_MODELS, expected_weights, listed_weights
from support.sources import MODELS, read, said
from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.models.rows import read_traced
from tilesat.inputs.models.traced import shapes_only
from tilesat.inputs.source import ModelOptions

VARIATIONS = [json.loads(line) for line in (MODELS / "variations.jsonl").read_text().splitlines()]
BUILT_IN = {path.stem: json.loads(path.read_text()) for path in sorted(MODELS.glob("*.json"))} | {
    case["name"]: case["config"] for case in VARIATIONS
}
MORE = {path.stem: json.loads(path.read_text()) for path in sorted(MORE_MODELS.glob("*.json"))}


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    attempts = []

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError("no network in this test")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    yield
    assert attempts == []


def traced(config, **options):
    return read_traced(config, ModelOptions(**options))


def in_any_order(source):
    return sorted(tuple(row.items()) for row in source.rows)


def column(source, name):
    return {row["name"]: row[name] for row in source.rows}


@pytest.mark.parametrize("model", MORE)
def test_published_models_have_the_weights_that_their_library_builds(model):
    source = traced(MORE[model])
    assert listed_weights(source.rows, model) == expected_weights(model)
    assert "no forward pass" not in said(source)


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_forward_pass_agrees_with_every_built_in_family(name):
    options = {"tokens": (1, 48), "head_rows": 3}
    assert in_any_order(traced(BUILT_IN[name], **options)) == in_any_order(read(BUILT_IN[name], **options))


@pytest.mark.parametrize("model", ["Llama-3.1-8B", "MiniCPM5-1B", "Qwen3-32B", "Gemma-2-9B", "Gemma-3-27B"])
@pytest.mark.parametrize("options", [{"tp": 8}, {"fuse": True}, {"tp": 4, "fuse": True}], ids=str)
def test_the_plan_of_a_dense_model_agrees_with_its_family(model, options):
    assert in_any_order(traced(BUILT_IN[model], **options)) == in_any_order(read(BUILT_IN[model], **options))


def test_what_the_plan_leaves_whole_is_named():
    source = read(MORE["ERNIE-4.5-21B-A3B"], tp=4)
    assert column(source, "n")["self_attn.q_proj"] == 640
    assert column(source, "k")["mlp.experts.down_proj"] == 1536
    assert "whole on every device: mlp.gate, mlp.experts.gate_up_proj" in said(source)


def test_kv_heads_follow_each_layers_own_size():
    keys = [row for row in read(MORE["Gemma-4-26B-A4B"], tp=8).rows if row["name"] == "self_attn.k_proj"]
    assert [(row["count"], row["n"]) for row in keys] == [(25, 256), (5, 512)]


def test_a_diffusers_plan_is_followed():
    widths = column(read(MORE["FLUX.1-dev"], tp=4, fuse=True), "n")
    assert (
        widths["transformer_blocks.*.attn.to_qkv"] == widths["transformer_blocks.*.attn.add_qkv_proj"] == 2304
    )


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("t5-small", {"tp": 2}, "--tp: T5ForConditionalGeneration has no tensor-parallel plan"),
        ("Wan2.2-T2V", {"fuse": True}, "--fuse: WanTransformer3DModel has no tensor-parallel plan"),
        ("ERNIE-4.5-21B-A3B", {"tp": 8}, "20 attention heads do not divide"),
    ],
)
def test_what_no_plan_explains_is_refused(model, options, message):
    with pytest.raises(InputError, match=message):
        read(MORE[model], **options)


def test_m_is_what_each_layer_sees():
    vit = column(read(MORE["vit-base-patch16-224"]), "m")
    assert (vit["mlp.fc1"], vit["classifier"]) == (14 * 14 + 1, 1)
    labelled = read(MORE["vit-base-patch16-224"], tokens=(32, 1576))
    assert [row["tokens"] for row in labelled.rows] == [None] * len(vit)
    whisper = column(read({"model_type": "whisper"}, tokens=(4,)), "m")
    assert [whisper[f"decoder.layers.*.encoder_attn.{part}_proj"] for part in "qk"] == [4, 1500]
    flux = column(read(MORE["FLUX.1-dev"], tokens=(4096,)), "m")
    assert [flux[name] for name in ("x_embedder", "context_embedder", "norm_out.linear")] == [4096, 512, 1]
    assert flux["single_transformer_blocks.*.proj_mlp"] == 4096 + 512


def test_tokens_beyond_the_positions_are_several_sequences():
    source = read({"model_type": "distilbert"}, tokens=(2048,))
    assert set(column(source, "m").values()) == {2048}
    assert "input_ids [4, 512]" in said(source)


def test_a_shared_weight_counts_each_use_and_is_stored_once():
    router = next(row for row in read(MORE["Gemma-3n-E4B"]).rows if row["name"] == "altup.modality_router")
    assert (router["count"], router["weight_copies"]) == (70, 35)


@pytest.mark.parametrize(("tokens", "batch", "m"), [(1, 1, 1), (64, 8, 8)])
def test_experts_that_are_modules_of_their_own_make_one_bank(tokens, batch, m):
    rows = read({"model_type": "switch_transformers"}, tokens=(tokens,)).rows
    bank = next(row for row in rows if row["name"].endswith("experts.expert_*.wi"))
    assert (bank["batch"], bank["m"], bank["count"], bank["weight_copies"]) == (batch, m, 3, 24)


@pytest.mark.parametrize("operations", [5, 3000])
@pytest.mark.parametrize("model", ["ERNIE-4.5-21B-A3B", "Granite-3.3-8B", "t5-small"])
def test_a_pass_that_breaks_off_still_gives_the_weights_and_says_so(model, operations, monkeypatch):
    monkeypatch.setattr(shapes_only, "MAX_OPERATIONS", operations // (5 if model == "t5-small" else 1))
    source = traced(MORE[model])
    assert listed_weights(source.rows, model) == expected_weights(model)
    assert "no forward pass ran to its end" in said(source)
    assert "m is assumed" in said(source)


def test_a_models_own_code_is_never_run(tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}, "_name_or_path": str(tmp_path)}
    kernel = {"attn_implementation": "somebody/kernel", "_attn_implementation": "somebody/kernel"}
    (tmp_path / "config.json").write_text(json.dumps(MORE["t5-small"] | own | kernel))
    assert "own code was not run" in said(read(tmp_path))
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "architectures": ["Own"], **own}))
    with pytest.raises(InputError, match="no model 'Own', and a model's own code is never run"):
        read(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_backbone_is_not_fetched():
    with pytest.raises(InputError, match="cannot build it"):
        read({"model_type": "dpt", "backbone": "somebody/backbone", "use_pretrained_backbone": True})


def test_a_config_as_transformers_saves_it(tmp_path):
    transformers.Mamba2Config(num_hidden_layers=2).save_pretrained(tmp_path)
    assert "__float__" in (tmp_path / "config.json").read_text()
    assert column(read(tmp_path, tokens=(8,)), "count")["mixer.in_proj"] == 2


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "t5", "num_layers": 10**9}, "the limit is"),
        ({"model_type": "t5", "d_model": "wide"}, "cannot build it"),
        ({"model_type": "t5", "architectures": ["ViTModel"]}, "not a class of the model_type 't5'"),
        ({"model_type": "t5", "architectures": ["pipeline"]}, "has no model 'pipeline'"),
        ({"model_type": "resnet"}, "no matmul with a weight"),
        ({"_class_name": "DDIMScheduler"}, "has no model 'DDIMScheduler'"),
    ],
    ids=str,
)
def test_a_refusal_names_its_cause(config, message):
    with pytest.raises(InputError, match=message):
        read(config)

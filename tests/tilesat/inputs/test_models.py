import json
import re
import subprocess
import sys
from collections import Counter

import pytest

import tilesat
from support.models import MORE_MODELS, expected_weights, listed_weights
from support.sources import MODELS, csv_rows, read, said
from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.locate import builtin_models
from tilesat.inputs.models.families import families

WEIGHTS = csv_rows(MODELS / "weights.csv")
NAMES = sorted(path.stem for path in MODELS.glob("*.json"))
VARIATIONS = [json.loads(line) for line in (MODELS / "variations.jsonl").read_text().splitlines()]
ENOUGH_TO_REACH_EVERY_EXPERT = (4096,)


@pytest.fixture(autouse=True)
def no_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)


def config(model, **changes):
    keys = json.loads((MODELS / f"{model}.json").read_text()) | changes
    return {key: value for key, value in keys.items() if value is not ...}


def by_name(model, **options):
    return {row["name"]: row for row in read(config(model), **options).rows}


def k_and_n(model, **options):
    return {name: (row["k"], row["n"]) for name, row in by_name(model, **options).items()}


@pytest.mark.parametrize("model", NAMES)
def test_published_models_have_the_weights_that_transformers_builds(model):
    rows = read(MODELS / f"{model}.json", tokens=ENOUGH_TO_REACH_EVERY_EXPERT).rows
    expected = Counter(
        (
            re.sub(r".*\*\.|language_model\.", "", weight["layer"]),
            *(int(weight[column] or 1) for column in ("k", "n", "count", "experts")),
            int(weight["stored"] == "NK"),
        )
        for weight in WEIGHTS
        if weight["model"] == model
    )
    columns = ("name", "k", "n", "count", "batch", "trans_b")
    assert Counter(tuple(row[column] for column in columns) for row in rows) == expected


@pytest.mark.parametrize("case", VARIATIONS, ids=lambda case: case["name"])
def test_other_sizes_and_defaults_have_the_weights_that_transformers_builds(case):
    rows = read(case["config"], tokens=ENOUGH_TO_REACH_EVERY_EXPERT).rows
    columns = ("name", "k", "n", "batch", "trans_b", "bias", "count")
    assert sorted([row[column] for column in columns] for row in rows) == case["weights"]


def test_every_family_of_transformers_has_a_variation():
    covered = {case["config"]["model_type"].removesuffix("_text") for case in VARIATIONS}
    assert set(families()) - covered == {"RefinedWeb", "RefinedWebModel", "kimi_k2"}


@pytest.mark.parametrize("path", sorted(MORE_MODELS.glob("*.json")), ids=lambda path: path.stem)
def test_without_torch_a_model_is_exact_or_its_refusal_names_the_extra(path):
    if path.stem.startswith(("Kimi", "DeepSeek-V3.2", "GLM", "MiniMax", "Devstral", "Granite", "SmolLM")):
        assert listed_weights(read(path).rows, path.stem) == expected_weights(path.stem)
    else:
        with pytest.raises(InputError, match=r"unknown architecture.*pip install \"\.\[torch\]\""):
            read(path)


def test_the_indexer_stays_whole():
    rows = read(MORE_MODELS / "DeepSeek-V3.2.json", tp=8).rows
    assert [row["n"] for row in rows if "indexer" in row["name"]] == [8192, 128, 64]


def test_a_built_in_family_imports_nothing_that_traces():
    program = (
        "import sys; from tilesat.inputs.read import ModelOptions, read_source; "
        "read_source('deepseek-v3', ModelOptions(), ()); "
        "sys.exit(any('torch' in name or 'traced' in name for name in sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=MODELS.parents[2]).returncode == 0


@pytest.mark.parametrize("name", builtin_models())
def test_a_built_in_model_equals_its_published_config(name):
    published = next(model for model in NAMES if model.lower() == name)
    assert read(published).rows == read(config(published)).rows


def test_early_falcon_configs():
    renamed = {"num_attention_heads": ..., "num_hidden_layers": ..., "new_decoder_architecture": ...}
    early = config("Falcon-7B", **renamed, architectures=["RWForCausalLM"], n_head=71, n_layer=32)
    assert read(early | {"model_type": "RefinedWebModel"}).rows == read(config("Falcon-7B")).rows
    large = early | {"model_type": "RefinedWeb", "hidden_size": 8192, "n_head": 128, "n_head_kv": 8}
    assert read(large).rows[0]["n"] == (128 + 2 * 8) * 64


@pytest.mark.parametrize(
    ("tokens", "batch", "m"), [(1, 8, 1), (4, 29, 2), (16, 82, 2), (128, 128, 8), (2048, 128, 128)]
)
def test_tokens_reach_as_many_experts_as_random_routing_would(tokens, batch, m):
    rows = by_name("Qwen3-30B-A3B", tokens=(tokens,))
    experts = rows["mlp.experts.down_proj"]
    assert (experts["batch"], experts["m"], experts["tokens"]) == (batch, m, tokens)
    assert (rows["mlp.gate"]["batch"], rows["mlp.gate"]["m"]) == (1, tokens)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda inner: {"text_config": inner},
        lambda inner: {"llm_config": inner | {"architectures": ["Qwen3Model"]}},
        lambda inner: {"thinker_config": {"model_type": "thinker", "text_config": inner}},
    ],
)
def test_an_unknown_wrapper_gives_the_language_model_inside_it(wrap):
    inner = config("Qwen3-32B", torch_dtype=..., dtype=...)
    source = read(
        {"model_type": "new_vl", "architectures": ["NewVLModel"], "dtype": "float16", **wrap(inner)}
    )
    assert source.rows == read(inner | {"dtype": "float16"}).rows
    assert "'NewVLModel', so only the language model" in said(source)


def test_tensor_parallel_splits_columns_then_rows():
    assert k_and_n("Llama-3.1-8B", tp=4, fuse=True) == {
        "self_attn.qkv_proj": (4096, 1024 + 2 * 256),
        "self_attn.o_proj": (1024, 4096),
        "mlp.gate_up_proj": (4096, 2 * 3584),
        "mlp.down_proj": (3584, 4096),
        "lm_head": (4096, 32064),
    }


def test_kv_heads_are_replicated_when_there_are_fewer_than_devices():
    assert k_and_n("MiniCPM5-1B", tp=8)["self_attn.k_proj"] == (1536, 128)
    assert "replicated on 4 devices" in said(read("minicpm5-1b", tp=8))


def test_routers_and_low_rank_projections_stay_whole():
    shapes = k_and_n("DeepSeek-V3", tp=8)
    assert shapes["mlp.gate"] == (7168, 256)
    assert shapes["self_attn.q_a_proj"] == (7168, 1536)
    assert shapes["self_attn.kv_a_proj_with_mqa"] == (7168, 576)
    assert shapes["self_attn.kv_b_proj"] == (512, 4096)
    assert shapes["mlp.experts.gate_up_proj"] == (7168, 512)


def test_a_width_that_does_not_divide_gives_the_largest_share():
    assert k_and_n("GPT-2", tp=2)["lm_head"] == (768, 25129)
    assert "50257 does not divide by 2" in said(read(config("GPT-2"), tp=2))


@pytest.mark.parametrize(
    ("model", "tp", "message"),
    [
        ("Qwen2.5-7B", 8, "28 attention heads"),
        ("Qwen2.5-7B", 7, "4 KV heads"),
        ("Falcon-7B", 2, "71 attention"),
    ],
)
def test_heads_that_do_not_divide_are_an_error(model, tp, message):
    with pytest.raises(InputError, match=message):
        read(config(model), tp=tp)


@pytest.mark.parametrize("model", NAMES)
def test_fusing_keeps_the_work(model):
    def work(fuse):
        return sum(
            r["m"] * r["k"] * r["n"] * r["batch"] * r["count"] for r in by_name(model, fuse=fuse).values()
        )

    assert work(fuse=True) == work(fuse=False)


def test_the_head_has_its_own_rows_but_never_more_than_the_tokens():
    rows = read("minicpm5-1b", tokens=(1, 2048), head_rows=4).rows
    assert [(row["tokens"], row["m"]) for row in rows if row["name"] == "lm_head"] == [(1, 1), (2048, 4)]
    assert all(row["m"] == row["tokens"] for row in rows if row["name"] != "lm_head")


@pytest.mark.parametrize(
    ("model", "dtype", "notes"),
    [
        ("DeepSeek-V3", "bf16", ["unabsorbed", "at random", "quantized (fp8)", "multi-token-prediction"]),
        ("gpt-oss-20b", "bf16", ["names no type", "quantized (mxfp4)"]),
        ("Gemma-2-9B", "fp32", ["fp32, as the config says"]),
        ("Gemma-3-27B", "bf16", ["text tower", "vocab_size=262208"]),
        ("Qwen2.5-VL-7B", "bf16", ["text tower"]),
    ],
)
def test_assumptions_are_stated(model, dtype, notes):
    source = read(config(model))
    assert {row["dtype"] for row in source.rows} == {dtype}
    assert all(note in said(source) for note in notes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "jamba"}, "unknown architecture 'jamba'"),
        ({"architectures": ["MambaForCausalLM"]}, "MambaForCausalLM"),
        ({"architectures": ["LlamaForCausalLMEagle3"]}, "ForCausalLMEagle3"),
        ({"model_type": "llava", "text_config": {"model_type": "mamba"}}, "'llava'"),
        ({"model_type": "align", "text_config": {"model_type": "bert"}}, "'align'"),
        ({"model_type": "gemma3", "text_config": {"model_type": "mamba"}}, "'mamba'"),
        ({"model_type": ..., "architectures": ...}, "neither model_type nor architectures"),
        ({"hidden_size": ...}, "gives no hidden_size"),
        ({"num_attention_heads": 0}, "num_attention_heads must be a whole number"),
        ({"intermediate_size": [1, 2]}, "intermediate_size must be a whole number"),
        ({"num_hidden_layers": 10**12}, "the limit is"),
        ({"torch_dtype": "float17"}, "unknown dtype"),
    ],
)
def test_a_config_that_cannot_be_read_exactly_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        read(config("Llama-3.1-8B", **changes))


def test_the_class_name_is_enough():
    assert read(config("Mixtral-8x7B", model_type=...)).rows == read(config("Mixtral-8x7B")).rows


@pytest.mark.parametrize(
    "options", [{"tokens": ()}, {"tokens": (0,)}, {"tokens": (1.5,)}, {"tp": 0}, {"head_rows": -1}]
)
def test_options_are_validated(options):
    with pytest.raises(InputError, match=next(iter(options))):
        tilesat.shapes("minicpm5-1b", **options)

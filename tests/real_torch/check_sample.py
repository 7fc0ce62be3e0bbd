"""Architectures that nobody chose: a seeded sample of transformers' model types, at their default sizes."""

import random
from collections import Counter

import pytest
import torch
from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

from support.sources import said
from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.models.rows import read_traced
from tilesat.inputs.models.traced.build import build, offline_and_quiet
from tilesat.inputs.models.traced.examples import transformers_inputs
from tilesat.inputs.models.traced.passes import furthest_pass
from tilesat.inputs.source import ModelOptions

TOKENS = 48
SAMPLE = random.Random(1).sample(sorted(MODEL_MAPPING_NAMES), 80)
# Small enough to run with real weights, one of each kind.
SMALL = {
    "t5": {},
    "whisper": {},
    "albert": {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4},
    "swin": {},
    "convnext": {},
    "clip": {},
    "wav2vec2": {"num_hidden_layers": 2},
    "funnel": {"d_model": 96, "d_inner": 128, "architectures": ["FunnelModel"]},
    "longformer": {"num_hidden_layers": 2, "attention_window": 32},
    "mamba2": {"num_hidden_layers": 2, "hidden_size": 64, "num_heads": 8, "head_dim": 16, "chunk_size": 16},
}


def watch_linear_layers(model):
    """What plain hooks see: a second opinion that knows nothing of torch's operations."""
    calls = Counter()

    def record(layer, arguments, result):
        calls[result.shape[:-1].numel(), layer.in_features, layer.out_features] += 1

    for path, layer in model.named_modules():
        if type(layer) is torch.nn.Linear and ".experts." not in path:
            layer.register_forward_hook(record)
    return calls


def listed(source):
    calls = Counter()
    for row in source.rows:
        calls[row["m"], row["k"], row["n"]] += row["count"]
    return calls


@pytest.mark.parametrize("model_type", SAMPLE)
def test_every_linear_layer_that_runs_is_listed_unless_the_user_is_told(model_type):
    config = {"model_type": model_type}
    try:
        source = read_traced(config, ModelOptions((TOKENS,)))
    except InputError as refusal:
        if "cannot build it" in str(refusal):
            pytest.skip(f"{model_type} needs another library, or sizes that have no default")
        assert "no matmul with a weight" in str(refusal)
        with offline_and_quiet():
            assert not any(isinstance(layer, torch.nn.Linear) for layer in build(config).modules())
        return
    with offline_and_quiet():
        model = build(config)
        done, inputs = furthest_pass(model, transformers_inputs(model, TOKENS))
        if done.failure:
            assert "is assumed" in said(source)
            return
        calls = watch_linear_layers(model)
        furthest_pass(model, [inputs])
    assert not calls - listed(source)


@pytest.mark.parametrize("model_type", SMALL)
def test_a_pass_without_weights_has_the_sizes_of_a_real_one(model_type):
    config = {"model_type": model_type, **SMALL[model_type]}
    shell = build(config)
    _, inputs = furthest_pass(shell, transformers_inputs(shell, TOKENS))
    model = type(shell)(shell.config).eval()
    calls = watch_linear_layers(model)
    with torch.no_grad():
        model(**{name: torch.full(each.shape, each.fill or 0.5) for name, each in inputs.items()})
    found = listed(read_traced(config, ModelOptions((TOKENS,))))
    assert calls
    assert not calls - found
    # Funnel also multiplies by parameters that are in no linear layer.
    assert found == calls or model_type == "funnel"

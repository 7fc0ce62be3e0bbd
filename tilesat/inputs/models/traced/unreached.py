"""Weights that a forward pass did not use. They are left out if it finished, and guessed if it failed."""

import re
from dataclasses import replace
from typing import Any

import torch

from tilesat.inputs.models.network import Network, Routing, Weight
from tilesat.inputs.models.traced import names
from tilesat.inputs.models.traced.build import summary
from tilesat.inputs.models.traced.examples import is_language_model
from tilesat.inputs.models.traced.passes import Pass
from tilesat.inputs.models.traced.recorder import Use, bank_of, has_bias, layer_name, parameters_of


def completed(model: Any, done: Pass, tokens: int, net: Network) -> list[Use]:
    """The pass's matmuls and the assumed ones. Notes say which are assumed, and what is left out."""
    ran = {_kind(use.weight): use.weight for use in done.uses}
    wanted = _listed_parts(model) if done.failure else ()
    like_earlier, assumed, left_out = [], [], []
    for weight, is_matmul in _stored_weights(model, done).items():
        if done.failure and _kind(weight) in ran:
            like_earlier.append(replace(ran[_kind(weight)], name=weight.name))
        elif is_matmul and weight.name.startswith(wanted):
            assumed.append(replace(weight, rows=tokens))
        elif is_matmul:
            left_out.append(weight.name)
    # Torch's quantized layers pack their weights out of sight.
    left_out += [path for path, module in model.named_modules() if hasattr(module, "_weight_bias")]
    seen = [weight.name for weight in (*ran.values(), *like_earlier)]
    if done.failure:
        guessed = names.in_a_note(names.parts((weight.name for weight in assumed), seen + left_out))
        net.note(
            f"no forward pass ran to its end ({summary(done.failure)}), so the rest is assumed: each plain "
            "linear layer runs once, and repeated layers are alike"
            + (f"; m is assumed to be the tokens in {guessed if seen else 'every row'}" if assumed else "")
        )
    if any(weight.routing and weight.routing.top_k == weight.routing.experts for weight in assumed):
        net.note("how many experts a token picks is not known, so their m is an upper bound")
    if left_out:
        parts = names.parts(left_out, seen + [weight.name for weight in assumed])
        net.note(f"not listed, as the pass shows no matmul with them: {names.in_a_note(parts)}")
    if any(isinstance(module, torch.nn.modules.conv._ConvNd) for module in model.modules()):
        net.note("convolutions are not listed")
    return done.uses + [Use(weight, weight.name) for weight in (*like_earlier, *assumed)]


def _kind(weight: Weight) -> object:
    return names.pattern(weight.name), weight.k * weight.n * weight.batch


def _listed_parts(model: Any) -> tuple[str, ...]:
    """The path prefixes of the weights to list. Of a multimodal language model, only the text tower's."""
    text_config = getattr(model.config, "text_config", None)
    if text_config is None or not is_language_model(model):
        return ("",)
    head = model.get_output_embeddings()
    return tuple(
        path
        for path, module in model.named_modules()
        if module is head or getattr(module, "config", None) is text_config
    ) or ("",)


def _stored_weights(model: Any, done: Pass) -> dict[Weight, bool]:
    """The matrices that did not run, and whether their layer's type shows each to be a matmul's."""
    parameters, found = parameters_of(model), {}
    ran = {use.weight.name for use in done.uses}
    for path, parameter in parameters.items():
        if path in done.reached or parameter.ndim not in (2, 3) or not parameter.numel():
            continue
        owner = model.get_submodule(path.rpartition(".")[0])
        kind = type(owner).__name__
        stored_nk = kind != "Conv1D" and not getattr(owner, "is_transposed", False)
        rows, columns = parameter.shape[-2:]
        k, n = (columns, rows) if stored_nk else (rows, columns)
        weight = Weight(layer_name(path), k, n, 1, has_bias(path, parameters), stored_nk)
        is_table = isinstance(owner, torch.nn.Embedding) or re.search("Embed|Norm|Conv(?!1D)", kind)
        is_matmul = parameter.ndim == 2 and "weight" in path.rpartition(".")[2] and not is_table
        if not path.endswith("bias") and (bank := bank_of(model, path, k * n)):
            name, experts = bank
            routing = Routing(experts, min(experts, _top_k(model, name) or experts))
            weight, is_matmul = replace(weight, name=name, routing=routing), is_matmul or parameter.ndim == 3
        if weight.name not in ran:
            found[weight] = is_matmul
    return found


def _top_k(model: Any, bank: str) -> int | None:
    block = model.get_submodule(bank.partition("experts")[0].rpartition(".")[0])
    stated = [getattr(module, "top_k", None) for module in block.modules()]
    stated.append(getattr(getattr(model, "config", None), "num_experts_per_tok", None))
    return next((value for value in stated if isinstance(value, int)), None)

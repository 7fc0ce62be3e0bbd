"""From a config or a module to its weights, in the form of the built-in families."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.models.network import Network, Weight
from tilesat.inputs.models.traced import examples, names, passes, plan
from tilesat.inputs.models.traced.build import build, library_of, offline_and_quiet, summary
from tilesat.inputs.models.traced.recorder import Use
from tilesat.inputs.models.traced.unreached import completed


def of_config(document: Mapping[str, object], net: Network) -> dict[int | None, list[Weight]]:
    """The weights for each token count. The only key is None if the model's inputs have a fixed size."""
    library = library_of(document)
    make_inputs = examples.diffusers_inputs if library == "diffusers" else examples.transformers_inputs
    found: dict[int | None, list[Weight]] = {}
    with offline_and_quiet():
        model = build(document)
        net.note(f"read as {type(model).__name__}, which {library} built without weights")
        stated = str(document.get("model_type") or "")
        if "auto_map" in document or not getattr(model.config, "model_type", "").startswith(stated):
            net.note("the model's own code was not run; the shapes hold if it has that class's layers")
        for tokens in net.options.tokens:
            done, inputs = passes.furthest_pass(model, make_inputs(model, tokens))
            if done.uses:
                shapes = ", ".join(f"{name} {each}" for name, each in inputs.items())
                net.note(f"m is from a forward pass on assumed inputs: {shapes}")
            uses = completed(model, done, tokens, net)
            if "input_ids" in inputs or "decoder_input_ids" in inputs:
                uses = _with_heads_marked(model, uses, tokens)
            if done.failure is None and dict(inputs) in make_inputs(model, 2 * tokens):
                return {None: _listed(model, uses, net)}
            found[tokens] = _listed(model, uses, net)
    return found


def of_module(module: Any, inputs: Any, net: Network) -> list[Weight]:
    """`inputs` is one argument, a tuple of them, or a mapping of keywords."""
    keywords = dict(inputs) if isinstance(inputs, Mapping) else {}
    arguments = () if isinstance(inputs, Mapping) else inputs if isinstance(inputs, tuple) else (inputs,)
    shapes_only = passes.has_no_values(module, (arguments, keywords))
    was_training = {each: each.training for each in module.modules()}
    try:
        done = passes.run(module.eval(), lambda: module(*arguments, **keywords), shapes_only=shapes_only)
    finally:
        for each, training in was_training.items():
            each.training = training
    if done.failure:
        raise InputError(
            f"the module fails on the example inputs ({summary(done.failure)})"
        ) from done.failure
    return _listed(module, completed(module, done, 1, net), net)


def _with_heads_marked(model: Any, uses: list[Use], tokens: int) -> list[Use]:
    """The head is what follows the last layer of the base model and sees each token, or one of them."""
    base = f"{model.base_model_prefix}."
    last = max(
        (place for place, use in enumerate(uses) if names.is_layer(use.weight.name)), default=len(uses)
    )
    marked = uses[: last + 1]
    for use in uses[last + 1 :]:
        is_outside = model.base_model is not model and not use.weight.name.startswith(base)
        if use.weight.rows == tokens and (is_outside or "head" in use.weight.name.rpartition(".")[2]):
            use = replace(use, weight=replace(use.weight, is_head=True))
        elif use.weight.rows == 1:
            use = replace(use, weight=replace(use.weight, per_sequence=True))
        marked.append(use)
    return marked


def _listed(model: Any, uses: list[Use], net: Network) -> list[Weight]:
    if not uses:
        raise InputError(f"{type(model).__name__} shows no matmul with a weight; convolutions are not listed")
    if net.options.tp > 1:
        uses, whole = plan.sharded(model, uses, net)
        if whole:
            short = names.shortened(model, (use.weight.name for use in uses))
            listed = names.in_a_note(short[use.weight.name] for use in whole)
            net.note(f"the model's tensor-parallel plan leaves these whole on every device: {listed}")
    if net.options.fuse:
        apart, uses = len(uses), plan.fused(model, uses)
        if len(uses) == apart:
            raise InputError("--fuse: the model's plan shows no projections to join; leave it out")
    short = names.shortened(model, (use.weight.name for use in uses))
    alike: dict[Weight, list[object]] = defaultdict(list)
    for use in uses:
        alike[replace(use.weight, name=short[use.weight.name])].append(use.matrix)
    weights = [replace(each, count=len(held), matrices=len(set(held))) for each, held in alike.items()]
    if reused := [weight.name for weight in weights if weight.matrices != weight.count]:
        net.note(f"used more than once in a pass, so count exceeds weight_copies: {names.in_a_note(reused)}")
    return weights

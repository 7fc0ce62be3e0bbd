"""From a parsed config to table rows."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tilesat.costmodel.algebra import ceil_div
from tilesat.costmodel.cells import parse_dtype
from tilesat.extras import import_extra
from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.logs.batch_sizes import even_groups
from tilesat.inputs.models.config import Config
from tilesat.inputs.models.families import identify, text_family, wrapped_language_model
from tilesat.inputs.models.network import Network, NotBuiltInError, Weight
from tilesat.inputs.models.preset import preset_error, preset_rows
from tilesat.inputs.source import DEFAULT_TOKENS, ModelOptions, Row, Source

_USUAL_DTYPE = "bf16"
_CONFIG_KEYS = ("model_type", "architectures", "hidden_size", "text_config", "_class_name")


def is_model_config(document: Mapping[str, object]) -> bool:
    return any(key in document for key in _CONFIG_KEYS)


def is_module(source: object) -> bool:
    """Whether this is a torch module, alone or with its inputs. If torch was never imported, it is not."""
    first = source[0] if isinstance(source, tuple | list) and source else source
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(first, torch.nn.Module)


def read_model(document: Mapping[str, object], options: ModelOptions) -> Source:
    if str(document.get("_class_name")).endswith("Pipeline"):
        raise InputError("this describes a whole pipeline; give the config.json in its transformer folder")
    if options.preset:
        return _read_with_preset(document, options)
    try:
        net = _build(document, options)
    except NotBuiltInError as refusal:
        return _read_unknown(document, options, refusal)
    return _source(net, document, dict.fromkeys(options.tokens, net.weights))


def _read_unknown(document: Mapping[str, object], options: ModelOptions, refusal: InputError) -> Source:
    """Traces the model as its library builds it. If that fails, reads the language model that it wraps."""
    try:
        try:
            import_extra("torch", "torch")
        except InputError as missing:
            raise InputError(f"{refusal}; list its matmuls in a table, or have it built: {missing}") from None
        return read_traced(document, options)
    except InputError:
        if (inner := wrapped_language_model(document)) is None:
            raise
    result = read_model(inner, options)
    result.notes.insert(0, f"{refusal}, so only the language model inside it is read")
    return result


def _read_with_preset(document: Mapping[str, object], options: ModelOptions) -> Source:
    try:
        net = _build(document, replace(options, fuse=True))
    except NotBuiltInError as refusal:
        raise preset_error(refusal) from None
    rows = preset_rows(net, document)
    if options.fuse:
        net.note("--fuse changes nothing: the preset joins q, k and v, and keeps gate and up apart")
    _note_layout(net, net.weights)
    _note_assumptions(net)
    return Source(rows, net.notes)


def read_traced(document: Mapping[str, object], options: ModelOptions) -> Source:
    from tilesat.inputs.models.traced.weights import of_config

    text = document.get("text_config")
    net = Network(Config(text if isinstance(text, Mapping) else document, {}, nested=False), options)
    return _source(net, document, of_config(document, net))


def read_module(source: Any, options: ModelOptions) -> Source:
    from tilesat.inputs.models.traced.weights import of_module

    if not isinstance(source, tuple | list) or len(source) != 2:
        raise InputError("give a module together with its inputs, as the pair (module, example_inputs)")
    net = Network(Config({}, {}, nested=False), options)
    weights = of_module(source[0], source[1], net)
    _note_layout(net, weights)
    if options.tokens != DEFAULT_TOKENS or options.head_rows:
        net.note("tokens and head_rows do not change a module's sizes: its example inputs set them")
    rows = []
    for weight in weights:
        dtype, b_dtype = (parse_dtype(name, weight.name) for name in weight.dtypes or ())
        row = _row(weight, None, dtype, options) | ({"b_dtype": b_dtype} if b_dtype != dtype else {})
        rows.append({column: value for column, value in row.items() if column != "tokens"})
    return Source(rows, net.notes)


def _source(
    net: Network, document: Mapping[str, object], by_tokens: Mapping[int | None, list[Weight]]
) -> Source:
    _note_layout(net, [weight for weights in by_tokens.values() for weight in weights])
    dtype = _dtype(net, document)
    _note_assumptions(net, has_tokens=None not in by_tokens)
    rows = [_row(each, tokens, dtype, net.options) for tokens in by_tokens for each in by_tokens[tokens]]
    return Source(rows, net.notes)


def _build(document: Mapping[str, object], options: ModelOptions) -> Network:
    family, task = identify(document)
    text = document.get("text_config")
    scope = text if isinstance(text, Mapping) else document
    if scope is text:
        family = text_family(family, scope)
    values = {key: value for key, value in scope.items() if key not in family.ignored_keys}
    config = Config(values, family.defaults, nested=scope is text)
    net = Network(config, options)
    if config.nested or "vision_config" in document or task == "ForConditionalGeneration":
        net.note("a vision-language model: only its text tower is listed, not the vision tower")
    family.add_layers(net)
    family.add_head(net, task)
    return net


def _dtype(net: Network, document: Mapping[str, object]) -> str:
    scopes = (net.config.values, document)
    stated = next(
        (scope[key] for scope in scopes for key in ("dtype", "torch_dtype") if scope.get(key)), None
    )
    try:
        dtype = _USUAL_DTYPE if stated in (None, "auto") else parse_dtype(stated, "dtype")
    except InputError as error:
        raise InputError(f"the config's {error}") from None
    if stated in (None, "auto"):
        net.note(f"the config names no type, so rows are {dtype}; --dtype sets another")
    elif dtype != _USUAL_DTYPE:
        net.note(f"rows are {dtype}, as the config says; --dtype sets another")
    for scope in scopes:
        if isinstance(quantization := scope.get("quantization_config"), Mapping):
            net.note(
                f"the checkpoint is quantized ({quantization.get('quant_method', 'method not named')}), "
                f"but rows keep the model's {dtype}; --dtype and --b-dtype set the types that you run"
            )
    return dtype


def _note_layout(net: Network, weights: list[Weight]) -> None:
    routings, ep = [weight.routing for weight in weights if weight.routing], net.options.ep
    for routing in routings:
        net.note(
            f"each token is taken to pick {routing.top_k} of {routing.experts} experts at random; "
            "batch is the expected number reached and m the tokens for each, rounded up"
        )
        if ep:
            net.note(
                f"one device holds {routing.held(ep)} of the experts, and gets their share of all devices' "
                "tokens; put your own counts in group_rows to price uneven routing"
            )
    if routings and (groups := net.options.data_parallel_groups) > 1:
        net.note(f"--tokens is for each of {groups} data-parallel groups, which all send to the same experts")
    if ep and not routings:
        net.note("the model has no routed experts, so --ep changes nothing")
    if net.options.tp > 1:
        net.note(f"shapes are those of one device of {net.options.tp}")


def _note_assumptions(net: Network, *, has_tokens: bool = True) -> None:
    config, options = net.config, net.options
    if config.defaulted:
        listed = ", ".join(f"{key}={value}" for key, value in config.defaulted.items())
        net.note(f"keys that the config leaves out take the family's defaults: {listed}")
    if any(config.values.get(key) for key in ("num_nextn_predict_layers", "mtp_num_hidden_layers")):
        net.note("the multi-token-prediction layer is not listed")
    if not has_tokens:
        net.note("the config sets the size of its inputs, so --tokens changes nothing and labels no row")
    elif options.tokens == DEFAULT_TOKENS:
        net.note(f"shapes are for {DEFAULT_TOKENS[0]} tokens; --tokens sets other counts")
    if options.head_rows is not None and options.head_rows > min(options.tokens):
        net.note(f"the head has {options.head_rows} rows only where there are that many tokens")


def _row(weight: Weight, label: int | None, dtype: str, options: ModelOptions) -> Row:
    tokens = label or 1
    rows = weight.rows or tokens
    routing, ep = weight.routing, options.ep or 1
    batch, all_rows = weight.batch, weight.batch * rows
    if routing:
        batch, all_rows = routing.spread(rows * options.data_parallel_groups, ep)
    m = ceil_div(all_rows, batch)
    # Experts that no token reaches still take memory, and a weight that is used twice takes it once.
    copies = (weight.matrices or weight.count) * (routing.held(ep) if routing else batch)
    if weight.per_sequence:
        m = min(tokens, options.head_rows or 1)
    elif weight.is_head:
        m = min(tokens, options.head_rows or tokens)
    return {
        "name": weight.name,
        "m": m,
        "k": weight.k,
        "n": weight.n,
        "batch": batch,
        "dtype": dtype,
        "trans_a": 0,
        "trans_b": int(weight.stored_nk),
        "bias": int(weight.bias),
        "count": weight.count,
        "tokens": label,
        **({"weight_copies": copies} if routing or copies != weight.count * batch else {}),
        **(even_groups(all_rows, batch) if routing and options.ep else {}),
    }

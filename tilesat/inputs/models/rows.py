"""From a parsed config to table rows."""

from collections.abc import Mapping

from tilesat.costmodel.cells import parse_dtype
from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.models.config import Config
from tilesat.inputs.models.families import identify, text_family
from tilesat.inputs.models.network import Network, Weight
from tilesat.inputs.source import DEFAULT_TOKENS, ModelOptions, Row, Source

_USUAL_DTYPE = "bf16"


def is_model_config(document: Mapping[str, object]) -> bool:
    return any(key in document for key in ("model_type", "architectures", "hidden_size", "text_config"))


def read_model(document: Mapping[str, object], options: ModelOptions) -> Source:
    net = _build(document, options)
    dtype = _dtype(net, document)
    _note_assumptions(net)
    rows = [_row(weight, tokens, dtype, options) for tokens in options.tokens for weight in net.weights]
    return Source(rows, net.notes)


def _build(document: Mapping[str, object], options: ModelOptions) -> Network:
    family, task = identify(document)
    text = document.get("text_config")
    if isinstance(text, Mapping):
        family = text_family(family, text)
        config = Config(text, family.defaults, nested=True)
    else:
        config = Config(document, family.defaults, nested=False)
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


def _note_assumptions(net: Network) -> None:
    config, options = net.config, net.options
    if config.defaulted:
        listed = ", ".join(f"{key}={value}" for key, value in config.defaulted.items())
        net.note(f"keys that the config leaves out take the family's defaults: {listed}")
    if any(config.values.get(key) for key in ("num_nextn_predict_layers", "mtp_num_hidden_layers")):
        net.note("the multi-token-prediction layer is not listed")
    if options.tokens == DEFAULT_TOKENS:
        net.note(f"shapes are for {DEFAULT_TOKENS[0]} tokens; --tokens sets other counts")
    if options.tp > 1:
        net.note(f"shapes are those of one device of {options.tp}")
    if options.head_rows is not None and options.head_rows > min(options.tokens):
        net.note(f"the head has {options.head_rows} rows only where there are that many tokens")


def _row(weight: Weight, tokens: int, dtype: str, options: ModelOptions) -> Row:
    batch, m = weight.routing.spread(tokens) if weight.routing else (1, tokens)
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
        "tokens": tokens,
        # Experts that no token reaches still take memory.
        **({"weight_copies": weight.count * weight.routing.experts} if weight.routing else {}),
    }

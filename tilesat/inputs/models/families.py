"""Which family a config belongs to. The families themselves are data: `families.toml`."""

import re
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.models import classics, decoders, heads
from tilesat.inputs.models.network import Network, NotBuiltInError

_CLASS_NAME = re.compile(r"(.+?)(For[A-Z].*|LMHeadModel|Model)")
_INNER_CONFIGS = ("text_config", "llm_config", "language_config", "thinker_config")


@dataclass(frozen=True)
class Family:
    add_layers: Callable[[Network], None]
    add_head: Callable[[Network, str], None]
    classes: tuple[str, ...]
    defaults: Mapping[str, object]
    ignored_keys: list[str]


@cache
def families() -> dict[str, Family]:
    tables = tomllib.loads(files(__package__).joinpath("families.toml").read_text(encoding="utf-8"))
    return {name: _family(_inherit(tables, name)) for name in tables}


def _inherit(tables: dict[str, Any], name: str) -> dict[str, Any]:
    table = tables[name]
    base = _inherit(tables, table["like"]) if "like" in table else {"defaults": {}}
    return {**base, **table, "defaults": base["defaults"] | table.get("defaults", {})}


def _family(table: dict[str, Any]) -> Family:
    layers = table["layers"]
    return Family(
        add_layers=getattr(decoders, layers, None) or getattr(classics, layers),
        add_head=heads.bert_head if layers == "bert" else heads.decoder_head,
        classes=tuple(prefix.lower() for prefix in table["classes"]),
        defaults=table["defaults"],
        ignored_keys=table.get("ignores", []),
    )


def identify(config: Mapping[str, object]) -> tuple[Family, str]:
    """The family and the task (such as "ForCausalLM"). Each name that the config gives must be known."""
    model_type, listed = config.get("model_type"), config.get("architectures")
    class_name = listed[0] if isinstance(listed, list) and listed else listed
    if "_class_name" in config:
        raise _unknown(repr(config["_class_name"]))
    if not model_type and not class_name:
        raise InputError("the config has neither model_type nor architectures, so its family is unknown")
    by_type = families().get(str(model_type).removesuffix("_text"))
    by_class, task = _by_class_name(str(class_name))
    family = by_type if model_type else by_class
    if family is None or (class_name and by_class is None):
        raise _unknown(" / ".join(repr(name) for name in (model_type, class_name) if name))
    return family, task


def text_family(outer: Family, text_config: Mapping[str, object]) -> Family:
    return identify({"model_type": name})[0] if (name := text_config.get("model_type")) else outer


def wrapped_language_model(config: Mapping[str, object]) -> dict[str, object] | None:
    """The config of the known decoder that a wrapper holds, with the wrapper's types."""
    types = {key: config[key] for key in ("dtype", "torch_dtype", "quantization_config") if config.get(key)}
    for inner in map(config.get, _INNER_CONFIGS):
        if not isinstance(inner, Mapping):
            continue
        names = {key: inner[key] for key in ("model_type", "architectures") if inner.get(key)}
        # The wrapper has the head, even where it holds a bare model.
        names = {"model_type": names["model_type"]} if "model_type" in names else names
        with suppress(InputError):
            if "text_config" not in inner and identify(names)[0].add_head is heads.decoder_head:
                return {**names, **types, "text_config": inner}
        if found := wrapped_language_model({**types, **inner}):
            return found
    return None


def _by_class_name(class_name: str) -> tuple[Family | None, str]:
    match = _CLASS_NAME.fullmatch(class_name)
    if match is None:
        return None, ""
    return next((each for each in families().values() if match[1].lower() in each.classes), None), match[2]


def _unknown(names: str) -> NotBuiltInError:
    return NotBuiltInError(f"unknown architecture {names}")

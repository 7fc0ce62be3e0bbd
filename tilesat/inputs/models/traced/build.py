"""Builds a config's model on the meta device, from the classes of transformers or diffusers alone."""

import logging
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch

from tilesat.extras import import_extra
from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.models.traced.shapes_only import KeepLiterals

MAX_LAYERS = 2_000
MAX_MODULES = 200_000

# These name code or weights to fetch, or a way to run; none changes a shape.
_DROPPED_KEYS = frozenset(
    {"auto_map", "quantization_config", "use_pretrained_backbone", "dtype", "torch_dtype", "use_kernels"}
)
# The head for a config that names no class: the first of these that its model_type has.
_DEFAULT_HEADS = ("SEQ_TO_SEQ_CAUSAL_LM", "SPEECH_SEQ_2_SEQ", "IMAGE_TEXT_TO_TEXT", "MASKED_LM", "CAUSAL_LM")


def library_of(document: Mapping[str, object]) -> str:
    return "diffusers" if "_class_name" in document else "transformers"


@contextmanager
def offline_and_quiet() -> Iterator[None]:
    """Some models fetch a backbone or a kernel as they are built or run. An empty cache has none to load."""
    import_extra("huggingface_hub", "torch")
    with (
        TemporaryDirectory() as empty,
        patch("huggingface_hub.constants.HF_HUB_OFFLINE", True),
        patch.dict(os.environ, USE_HUB_KERNELS="0", KERNELS_CACHE=empty),
        warnings.catch_warnings(action="ignore"),
    ):
        disabled = logging.root.manager.disable
        logging.disable()
        try:
            yield
        finally:
            logging.disable(disabled)


def build(document: Mapping[str, object]) -> Any:
    name = library_of(document)
    library = import_extra(name, "diffusers" if name == "diffusers" else "torch")
    construct = _diffusers_model if name == "diffusers" else _transformers_model
    try:
        with torch.device("meta"), KeepLiterals(), _module_limit():
            return construct(library, _cleaned(document)).eval()
    except InputError:
        raise
    except Exception as error:  # A model's constructor may raise anything.
        raise InputError(f"{name} {library.__version__} cannot build it ({summary(error)})") from error


def summary(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"


def _cleaned(value: Any) -> Any:
    if isinstance(value, list):
        return [_cleaned(each) for each in value]
    if not isinstance(value, Mapping):
        return value
    if "__float__" in value:  # How transformers saves an infinity.
        return float(value["__float__"])
    for key, each in value.items():
        if str(key).endswith(("layers", "layer")) and isinstance(each, int | float) and each > MAX_LAYERS:
            raise InputError(f"{key} is {each}; the limit is {MAX_LAYERS}")
    kept = (key for key in value if key not in _DROPPED_KEYS and "_implementation" not in str(key))
    return {key: _cleaned(value[key]) for key in kept}


def _module_limit() -> Any:
    built = count(1)

    def check(*_: object) -> None:
        if next(built) > MAX_MODULES:
            raise InputError(f"the model has over {MAX_MODULES:,} modules, which is the limit")

    return torch.nn.modules.module.register_module_module_registration_hook(check)


def _transformers_model(transformers: Any, keys: dict[str, Any]) -> Any:
    model_type, listed = keys.pop("model_type", None), keys.get("architectures")
    class_name = listed[0] if isinstance(listed, list) and listed else listed
    model_class = _own_class(
        transformers, class_name or _default_class(transformers, model_type), "PreTrainedModel"
    )
    is_known_type = model_type in transformers.CONFIG_MAPPING
    config = (transformers.CONFIG_MAPPING[model_type] if is_known_type else model_class.config_class)(**keys)
    # The class may be one tower of the model that the config describes.
    parts = [config, *(getattr(config, name, None) for name in config.sub_configs)]
    fitting = next((part for part in parts if isinstance(part, model_class.config_class)), None)
    if class_name and fitting is None and type(config).__module__ != model_class.config_class.__module__:
        raise InputError(f"{class_name} is not a class of the model_type {model_type!r}")
    try:
        return model_class(fitting or config)
    except ImportError:
        if not (model_class.can_generate() and "text_config" in keys):
            raise
        # Another tower needs a further package, and only the text tower would be listed anyway.
        return transformers.AutoModelForCausalLM.from_config(config.text_config, trust_remote_code=False)


def _default_class(transformers: Any, model_type: str) -> str:
    auto = transformers.models.auto.modeling_auto
    if model_type not in transformers.CONFIG_MAPPING:
        raise _not_in(transformers, model_type)
    tables = [getattr(auto, f"MODEL_FOR_{head}_MAPPING_NAMES") for head in _DEFAULT_HEADS]
    for table in (*tables, auto.MODEL_MAPPING_NAMES):
        if names := table.get(model_type):
            return str(names if isinstance(names, str) else names[0])
    raise InputError(f"{model_type!r} has no usual class: name one under architectures")


def _diffusers_model(diffusers: Any, keys: dict[str, Any]) -> Any:
    return _own_class(diffusers, keys["_class_name"], "ModelMixin").from_config(keys)


def _own_class(library: Any, name: object, base: str) -> Any:
    found = getattr(library, str(name), None)
    if not (isinstance(found, type) and issubclass(found, getattr(library, base))):
        raise _not_in(library, name)
    return found


def _not_in(library: Any, name: object) -> InputError:
    return InputError(
        f"{library.__name__} {library.__version__} has no model {name!r}, and a model's own code is never "
        "run; try a later version, list its matmuls in a table, or in Python pass (module, example_inputs)"
    )

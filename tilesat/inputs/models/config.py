"""Checked access to the keys of a `config.json`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tilesat.hwprofiles.errors import InputError

MAX_LAYERS = 100_000

# A saved config always spells these out, unless it is nested: then it may omit what equals the default.
_ESSENTIAL = frozenset({"hidden_size", "intermediate_size", "num_attention_heads", "num_hidden_layers"})

# Other spellings of a key: GPT-2's, early Falcon's, and those that transformers treats as the same.
_SYNONYMS = {
    "hidden_size": ("n_embd", "n_embed"),
    "num_attention_heads": ("n_head",),
    "num_hidden_layers": ("n_layer",),
    "num_kv_heads": ("n_head_kv",),
    "num_experts": ("num_local_experts", "n_routed_experts"),
}


@dataclass
class Config:
    """A config, with its family's defaults. An absent key takes the default, but a null one does not."""

    values: Mapping[str, object]
    defaults: Mapping[str, object]
    nested: bool
    defaulted: dict[str, int] = field(default_factory=dict)

    def optional_size(self, key: str, minimum: int = 1) -> int | None:
        for spelling in (key, *_SYNONYMS.get(key, ())):
            if spelling in self.values:
                value = self.values[spelling]
                return None if value is None else _whole_number(spelling, value, minimum)
        if key not in self.defaults or (key in _ESSENTIAL and not self.nested):
            return None
        self.defaulted[key] = _whole_number(key, self.defaults[key], minimum)
        return self.defaulted[key]

    def size(self, key: str, minimum: int = 1) -> int:
        value = self.optional_size(key, minimum)
        if value is None:
            raise InputError(f"the config gives no {key}")
        return value

    def flag(self, key: str) -> bool:
        value = self.values.get(key, self.defaults.get(key))
        if value not in (True, False, None):
            raise InputError(f"{key} must be true or false, not {value!r}")
        return bool(value)

    def sequence(self, key: str) -> list[object] | None:
        value = self.values.get(key)
        if value is not None and not isinstance(value, list):
            raise InputError(f"{key} must be a list, not {value!r}")
        return value

    def layers_of_kind(self, key: str, kind: str, other: str) -> int | None:
        """How often `kind` stands in a list that names each layer as one of two kinds."""
        kinds = self.sequence(key)
        if kinds is not None and not len(kinds) == self.layers == kinds.count(kind) + kinds.count(other):
            raise InputError(f"{key} must name {self.layers} layers, each {kind} or {other}")
        return None if kinds is None else kinds.count(kind)

    def layer_indices(self, key: str) -> set[int] | None:
        listed = self.sequence(key)
        return None if listed is None else {_whole_number(key, index, 0) for index in listed}

    @property
    def hidden(self) -> int:
        return self.size("hidden_size")

    @property
    def heads(self) -> int:
        return self.size("num_attention_heads")

    @property
    def layers(self) -> int:
        layers = self.size("num_hidden_layers")
        if layers > MAX_LAYERS:
            raise InputError(f"the config has {layers} layers; the limit is {MAX_LAYERS}")
        return layers


def _whole_number(key: str, value: object, minimum: int) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int) or value < minimum:
        raise InputError(f"{key} must be a whole number of at least {minimum}, not {value!r}")
    return value

"""A validated profile: one chip's constants, for each kernel that runs on it."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from pydantic import ValidationError

from tilesat.hwprofiles.chip import Basis, Chip, Constant, schema_of, target_name
from tilesat.hwprofiles.error_model import ErrorModel
from tilesat.hwprofiles.errors import InputError, unknown

_UNSTATED = Constant(value=None, unit="", basis="user", source="")


@dataclass(frozen=True)
class Profile:
    """Profiles with the same kernels, values and error models are equal, whatever they are called."""

    # As the user wrote it, overrides included, so that a table's `hw` cell loads it again.
    name: str = field(compare=False)
    description: str = field(compare=False)
    kernels: tuple[str, ...]
    constants: Mapping[str, Constant] = field(compare=False)
    chips: Mapping[str, Chip] = field(compare=False, repr=False)
    digest: str
    # The shipped profile that this one is or extends; empty if it stands alone.
    shipped_name: str = field(default="", compare=False)
    # The shipped file of `parts/` that it builds on. Chips of one design share their timings.
    design: str = field(default="", compare=False)
    # By target: what `calibrate` found on the user's own timings.
    error_models: Mapping[str, ErrorModel] = field(default_factory=dict, hash=False, repr=False)

    @cached_property
    def timing_digest(self) -> str:
        """A hash of the constants that a fit may move: the clock, and those with a `spread`."""
        return self.timing_digest_without((), {})

    def timing_digest_without(self, keys: Collection[str], retired_values: Mapping[str, float]) -> str:
        values = {
            key: self.value_of(key)
            for key, constant in self.constants.items()
            if unqualified(key) == "clock_mhz" or (constant.spread and key not in keys)
        }
        return hashlib.sha256(json.dumps({**values, **retired_values}, sort_keys=True).encode()).hexdigest()[
            :16
        ]

    def key_for(self, kernel: str, name: str) -> str:
        """The key of the constant that the kernel reads under this name: its own, or else the chip's."""
        return own if (own := f"{kernel}.{name}") in self.constants else name

    def readers_of(self, key: str) -> list[Chip]:
        name = unqualified(key)
        return [
            chip
            for kernel, chip in self.chips.items()
            if name in type(chip).model_fields and self.key_for(kernel, name) == key
        ]

    def value_of(self, key: str) -> Any:
        """The validated value, so a number even if it was typed as text.

        None if every kernel overrides the constant.
        """
        return next((getattr(chip, unqualified(key)) for chip in self.readers_of(key)), None)

    def kernel(self, name: str | None = None) -> str:
        """The kernel of that name, or the default one."""
        if not name:
            return self.kernels[0]
        target_name(name)
        if name not in self.kernels:
            raise InputError(f"{self.name} has no kernel {name!r}; it has {', '.join(self.kernels)}")
        return name

    def with_values(
        self, values: Mapping[str, Any], *, basis: Basis = "user", source: str = "override"
    ) -> "Profile":
        """A validated copy with some constants replaced."""
        constants = dict(self.constants)
        for key, value in values.items():
            earlier = constants.get(key) or constants.get(unqualified(key), _UNSTATED)
            constants[key] = earlier.model_copy(update={"value": value, "basis": basis, "source": source})
        return self._rebuilt(constants)

    def without(self, keys: Collection[str]) -> "Profile":
        return self._rebuilt({key: each for key, each in self.constants.items() if key not in keys})

    def _rebuilt(self, constants: Mapping[str, Constant]) -> "Profile":
        changed = build_profile(self.name, self.description, self.kernels, constants)
        return replace(self, constants=constants, chips=changed.chips, digest=changed.digest)


def build_profile(
    name: str, description: str, kernels: tuple[str, ...], constants: Mapping[str, Constant]
) -> Profile:
    """Check the constants against the schema of each kernel."""
    schemas = {kernel: schema_of(kernel) for kernel in kernels}
    known_keys = {key: None for schema in schemas.values() for key in schema.model_fields}
    values = {key: constant.value for key, constant in constants.items()}
    own: dict[str, dict[str, Any]] = {kernel: {} for kernel in kernels}
    for key, value in values.items():
        kernel, _, field_name = key.rpartition(".")
        if kernel and kernel not in kernels:
            raise InputError(f"{name}: {key} is for no kernel of this chip; it has {', '.join(kernels)}")
        if field_name not in (fields := schemas[kernel].model_fields if kernel else known_keys):
            raise unknown(f"key in {name}:", field_name, fields)
        if kernel:
            own[kernel][field_name] = value
    try:
        chips = {kernel: schema.model_validate(values | own[kernel]) for kernel, schema in schemas.items()}
    except ValidationError as error:
        raise InputError(f"{name}: {first_fault(error)}") from None
    content = json.dumps({kernel: chip.model_dump(mode="json") for kernel, chip in chips.items()})
    digest = hashlib.sha256(content.encode()).hexdigest()
    return Profile(name, description, kernels, constants, chips, digest)


def unqualified(key: str) -> str:
    """`triton.launch_us` is the `launch_us` of one kernel."""
    return key.rpartition(".")[2]


def first_fault(error: ValidationError) -> str:
    """A validation error in one line."""
    fault = error.errors()[0]
    message = fault["msg"].removeprefix("Value error, ")
    if not fault["loc"]:
        return message
    if fault["type"] == "missing":
        return f"{fault['loc'][0]} is missing"
    return f"{fault['loc'][0]}={fault['input']!r}: {message[0].lower()}{message[1:]}"

"""Writes profile files, one constant a line."""

from collections.abc import Mapping
from typing import Any

import tomli_w

from tilesat.calibration.knobs import number_of
from tilesat.hwprofiles.loader import FORMAT_VERSION
from tilesat.hwprofiles.profile import Profile

_HEADER = (
    "# Written by `tilesat calibrate`. Every constant is stated, so newer shipped values do not change it;\n"
    "# `extends` only supplies constants that a later release adds.\n"
)


def profile_text(profile: Profile) -> str:
    """A file that needs no other file of the user's."""
    entries: dict[str, Any] = {"format_version": FORMAT_VERSION, "description": profile.description}
    if profile.shipped_name:
        entries["extends"] = profile.shipped_name
    entries["kernels"] = profile.kernels
    for key, constant in profile.constants.items():
        # An override is held as the text that was typed.
        number = number_of(profile, key)
        value = constant.value if number is None else number
        entries[key] = {**constant.model_dump(exclude={"origin"}), "value": value}
    return _HEADER + "".join(toml_line(key, value) for key, value in entries.items())


def toml_line(key: str, value: Any) -> str:
    return f"{key} = {_inline(value)}\n"


def _inline(value: Any) -> str:
    if isinstance(value, Mapping):
        entries = (f"{_key(key)} = {_inline(item)}" for key, item in value.items() if item is not None)
        return f"{{ {', '.join(entries)} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_inline, value))}]"
    return tomli_w.dumps({"v": value}).removeprefix("v = ").removesuffix("\n")


def _key(key: object) -> str:
    return tomli_w.dumps({str(key): 0}).removesuffix(" = 0\n")

"""Writes profile files, one constant a line."""

from collections.abc import Mapping
from typing import Any

import tomli_w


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

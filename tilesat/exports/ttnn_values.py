"""Descriptions of ttnn objects, which can be written as Python or as JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from textwrap import indent
from typing import Any

# Longer positional arguments get a line each.
_LONGEST_INLINE = 80


@dataclass(frozen=True)
class Name:
    """A constant or a function. JSON has the name without its module."""

    name: str
    module: str = "ttnn"


@dataclass(frozen=True)
class Call:
    """An object of one of the library's classes. JSON has the arguments by name, beside "class"."""

    class_name: str
    arguments: Mapping[str, Any]
    by_position: bool = False


def as_json(value: Any) -> Any:
    match value:
        case Name():
            return value.name
        case Call():
            return {"class": value.class_name, **as_json(value.arguments)}
        case dict():
            return {name: as_json(item) for name, item in value.items()}
        case list() | tuple():
            return [as_json(item) for item in value]
    return value


def as_python(value: Any) -> str:
    match value:
        case Name():
            return f"{value.module}.{value.name}".lstrip(".")
        case Call(by_position=True):
            return f"ttnn.{value.class_name}({_listed(list(value.arguments.values()))})"
        case Call():
            return f"ttnn.{value.class_name}({_keywords(value.arguments)})"
        case dict():
            return f"dict({_keywords(value)})"
        case list():
            return f"[{_listed(value)}]"
    return ascii(value)


def _keywords(arguments: Mapping[str, Any]) -> str:
    return _one_a_line([f"{name}={as_python(value)}" for name, value in arguments.items()])


def _listed(values: list[Any]) -> str:
    parts = [as_python(value) for value in values]
    return ", ".join(parts) if sum(map(len, parts)) <= _LONGEST_INLINE else _one_a_line(parts)


def _one_a_line(parts: list[str]) -> str:
    return "\n" + indent("".join(f"{part},\n" for part in parts), "    ")

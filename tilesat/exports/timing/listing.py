"""Writes a timing script's jobs as Python source, defining each value that they share only once."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tilesat.exports.ttnn_values import Call, Name, as_python
from tilesat.tables.columns import columns_in
from tilesat.tables.queries import Cells

_LINE_WIDTH = 104


class Listing:
    def __init__(self, rows: Sequence[Cells]) -> None:
        # A row that lacks a column, as a default's does, must not move that column to the end.
        longest_first = sorted(rows, key=len, reverse=True)
        self._columns = columns_in(longest_first)
        self._same = {
            name: rows[0][name]
            for name in self._columns
            if all(name in row and _scalar(row[name]) == _scalar(rows[0].get(name)) for row in rows)
        }
        self._own_columns = [name for name in self._columns if name not in self._same]
        # The name of each definition, by its source.
        self._names: dict[str, str] = {}

    def definitions(self) -> list[str]:
        """The shared definitions. Call this last, because the other methods add to them."""
        same = _filled(f"{name!a}: {_scalar(cell)}" for name, cell in self._same.items())
        return [
            "# ---- The table, and what its rows share.\n",
            f"COLUMNS = [{_filled(map(ascii, self._columns))}]",
            f"SAME_IN_ALL_ROWS = {{{same}}}\n\n",
            "def cells(*own):",
            "    others = [name for name in COLUMNS if name not in SAME_IN_ALL_ROWS]",
            "    return {**dict.fromkeys(COLUMNS), **SAME_IN_ALL_ROWS, **dict(zip(others, own))}\n\n",
            *(f"{name} = {source}" for source, name in self._names.items()),
        ]

    def cells(self, row: Cells) -> str:
        return f"cells({_filled(self._value(row.get(name)) for name in self._own_columns)})"

    def literal(self, mapping: Mapping[str, Any]) -> str:
        return "{" + _filled(f"{name!a}: {self._value(value)}" for name, value in mapping.items()) + "}"

    def function_of_ttnn(self, call: Mapping[str, Any]) -> str:
        """A job's call as a lambda. Its config is written in place, and the rest is shared."""
        kwargs = dict(call["kwargs"])
        config = {name: kwargs.pop(name) for name in ("program_config", "config") if name in kwargs}
        rest = self._function("tensors", {name: value for name, value in call.items() if name != "kwargs"})
        own = _one_line(config).removeprefix("dict(").removesuffix(")")
        parts = f"**{rest}(ttnn), kwargs=dict(**{self._function('arguments', kwargs)}(ttnn), {own})"
        return f"lambda ttnn: dict({_filled(parts.split(', '))})"

    def _function(self, stem: str, values: Mapping[str, Any]) -> str:
        shared = {
            name: Name(f"{self._named('config', value)}(ttnn)", module="")
            if isinstance(value, Call)
            else value
            for name, value in values.items()
        }
        return self._named(stem, shared)

    def _named(self, stem: str, value: Any) -> str:
        opening, _, inner = _one_line(value).partition("(")
        return self._name(stem, f"lambda ttnn: {opening}(\n    {_filled(inner[:-1].split(', '))})")

    def _name(self, stem: str, source: str) -> str:
        return self._names.setdefault(source, f"{stem}_{len(self._names) + 1}")

    def _value(self, value: Any) -> str:
        if isinstance(value, Mapping):
            return self.literal(value)
        if isinstance(value, str) and len(value) > _LINE_WIDTH // 2:
            lines = [ascii(line) for line in value.splitlines(keepends=True)]
            return self._name("TEXT", "(\n    " + "\n    ".join(lines) + "\n)" if lines[1:] else lines[0])
        return _scalar(value)


def _one_line(value: Any) -> str:
    """The value as one line of Python. Only ttnn's names and numbers may come here, never a user's text."""
    return re.sub(r"(?<=[(\[]) |, (?=[)\]])", "", " ".join(as_python(value).split()))


def _filled(items: Iterable[str]) -> str:
    """The inside of a pair of brackets, with as many items on a line as fit."""
    lines = [""]
    for item in items:
        if lines[-1] and len(lines[-1]) + len(item) > _LINE_WIDTH:
            lines.append("")
        lines[-1] = f"{lines[-1]} {item},".lstrip()
    return "\n    ".join(lines).removesuffix(",")


def _scalar(value: object) -> str:
    """A literal for the value. A DataFrame's cell may hold any object, so other types are written as text."""
    is_plain = value is None or type(value) in (bool, int) or (type(value) is float and math.isfinite(value))
    return ascii(value if is_plain else str(value))

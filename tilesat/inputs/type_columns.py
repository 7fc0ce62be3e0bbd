"""Finds the columns that hold types by their cells, and the operand of each by its name."""

import re
from collections.abc import Collection

from tilesat.costmodel.cells import parse_dtype
from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.columns import EMPTY_MARKS
from tilesat.inputs.headers import WantedColumns
from tilesat.inputs.source import ROW_FAULT, Row

_WORD = re.compile(r"[A-Z]?[a-z]+\d*|[A-Z]+\d*(?![a-z])|\d+")
_TYPE_WORD = re.compile(r"(data|d)?types?|precision")
_LIST_ITEM = re.compile(r"[^\s;,/|()\[\]'\"]+")
_NUMBERED_INPUT = re.compile(r"(?:x|in|input|mat|src|operand)(\d)")
# The first entry that has a word of the column's name decides. None is for types that tilesat ignores.
_WORDS_OF = {
    None: "bias scale scales offset acc accum accumulate accumulator accumulation compute index kv cache l0c",
    "out_dtype": "out output outputs y c d dst result 输出",
    "b_dtype": "b w weight weights wei rhs other right 权重",
    "dtype": "a x in input inputs act activation activations lhs self left src 输入",
}
_UNNAMED = "unnamed"
_CELLS_TRIED = 50


def take_type_columns(rows: list[Row], columns: list[str], wanted: WantedColumns) -> dict[str, str]:
    """Renames the columns that hold types, in `rows` and in `columns`. Returns each one's old header."""
    others = [name for name in columns if name not in (*wanted.known, ROW_FAULT) and _holds_types(rows, name)]
    operands = {name: _operand(name, others) for name in others}
    unnamed = [name for name in others if operands[name] == _UNNAMED]
    if unnamed and "dtype" not in (*columns, *operands.values(), *wanted.given):
        if len(unnamed) > 1:
            raise InputError(
                f"the columns {unnamed[0]!r} and {unnamed[1]!r} hold types, but do not say of which operand: "
                "name them dtype, b_dtype or out_dtype, or give --dtype"
            )
        operands[unnamed[0]] = "dtype"
    renamed: dict[str, str] = {}
    for given, name in operands.items():
        if name and name in wanted.known and name not in columns:
            rows[:] = [{name if key == given else key: cell for key, cell in row.items()} for row in rows]
            columns[columns.index(given)], renamed[name] = name, given
    if "dtype" in columns:
        _split_lists(rows, columns, is_of_inputs=bool(re.search("(?i)in|输入", renamed.get("dtype", ""))))
    for name in renamed:
        for row in rows:
            if str(row.get(name)).lower() in EMPTY_MARKS:
                row[name] = None
    return renamed


def _split_lists(rows: list[Row], columns: list[str], *, is_of_inputs: bool) -> None:
    """Splits cells that list A's type and B's. A list of three is split only if it is a list of inputs."""
    lists = {
        cell: items
        for cell in {row.get("dtype") for row in rows}
        if (items := _types_in(cell)) and not _is_type(cell) and (len(items) <= 2 or is_of_inputs)
    }
    for row in rows if lists else ():
        if listed := lists.get(row.get("dtype")):
            row["dtype"], row["b_dtype"] = listed[0], row.get("b_dtype") or listed[:2][-1]
    if lists and "b_dtype" not in columns:
        columns.append("b_dtype")


def _holds_types(rows: list[Row], column: str) -> bool:
    """Whether the column holds types. A misspelt cell only makes its own row invalid."""
    cells = [row.get(column) for row in rows[:_CELLS_TRIED]]
    texts = [cell for cell in cells if cell is not None and str(cell).lower() not in EMPTY_MARKS]
    typed = sum(bool(_types_in(text)) for text in texts)
    return typed > 0 and (2 * typed > len(texts) or bool(_TYPE_WORD.search(column.lower())))


def _types_in(cell: object) -> list[str]:
    items = [item for item in _LIST_ITEM.findall(cell) if item != "x"] if isinstance(cell, str) else []
    if _is_type(cell):
        return [str(cell)]
    return items if items and all(map(_is_type, items[:2])) else []


def _is_type(cell: object) -> bool:
    try:
        return isinstance(cell, str) and bool(parse_dtype(cell, ""))
    except InputError:
        return False


def _words(name: str) -> list[str]:
    text = re.sub(r"[\s_]+(?=\d)", "", re.sub(f"(?i){_TYPE_WORD.pattern}", " ", name))
    return [word.lower() for word in _WORD.findall(text)] + re.findall("输入|输出|权重", name)


def _input_number(name: str) -> int | None:
    return next((int(match[1]) for match in map(_NUMBERED_INPUT.fullmatch, _words(name)) if match), None)


def _operand(name: str, others: Collection[str]) -> str | None:
    """Inputs are numbered from 1, unless some column shows that they begin at 0."""
    if (number := _input_number(name)) is not None:
        first = 0 if 0 in map(_input_number, others) else 1
        return {first: "dtype", first + 1: "b_dtype"}.get(number)
    words = {word.rstrip("0123456789") for word in _words(name)}
    return next((column for column, own in _WORDS_OF.items() if words & set(own.split())), _UNNAMED)

"""Tables that are already objects: DataFrames, lists of mappings, and JSON in its usual layouts."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.sheet import Record, fold, numbered, scalar


def records(data: Any) -> Iterator[Record]:
    if hasattr(data, "itertuples"):
        levels = [name for name in data.index.names if name is not None and name not in data.columns]
        frame = data.reset_index(level=levels) if levels else data
        return numbered(chain([frame.columns], frame.itertuples(index=False, name=None)))
    if isinstance(data, Mapping):
        return records(_table_in(data))
    if not isinstance(data, Iterable) or isinstance(data, str | bytes):
        raise InputError(f"a source must be a name, a path, a DataFrame or a list of rows, not {data!r}")
    items = list(data)
    return numbered(items) if _is_list_of(items, list | tuple) else _object_records(items)


def holds_more_than_rows(data: Any) -> bool:
    if not isinstance(data, Mapping) or len(data) == 1:
        return False
    return "data" in data or any(_is_list_of(value, Mapping) for value in data.values())


def _table_in(data: Mapping[Any, Any]) -> Any:
    """The list of rows that an object holds."""
    values = list(data.values())
    lists_of_rows = [value for value in values if _is_list_of(value, Mapping)]
    if len(lists_of_rows) > 1:
        raise InputError("this object holds several lists of rows; give one of them")
    if lists_of_rows:
        return lists_of_rows[0]
    if isinstance(data.get("columns"), list) and _is_list_of(data.get("data"), list):
        return [data["columns"], *data["data"]]
    if _is_list_of(values, list | tuple):
        if len({len(column) for column in values}) > 1:
            raise InputError("the columns of this table differ in length")
        return [list(data), *zip(*values, strict=True)]
    if not _is_list_of(values, Mapping):
        return [data]
    if "m" in map(fold, data):
        labels = dict.fromkeys(label for column in values for label in column)
        return [list(data), *([column.get(label) for column in values] for label in labels)]
    return [{"name": name, **row} for name, row in data.items()]


def _is_list_of(value: object, kind: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, kind) for item in value)


def _object_records(items: list[Any]) -> Iterator[Record]:
    if not items:
        return
    keys = list(dict.fromkeys(key for item in items if isinstance(item, Mapping) for key in item))
    if not keys:
        raise InputError("each row of a list must be an object with m, k and n")
    yield Record(0, [str(key) for key in keys])
    for number, item in enumerate(items, 1):
        if isinstance(item, Mapping) and any(value is not None for value in item.values()):
            yield Record(number, [scalar(item.get(key)) for key in keys])
        else:
            yield Record(number, [], f"item {number} is not an object with m, k and n")

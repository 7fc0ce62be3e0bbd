"""Tables that are already objects: DataFrames, lists of mappings, and JSON in its usual layouts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.containers.sheet import Record, Sheet, scalar


def sheet(data: Any) -> Sheet:
    if hasattr(data, "itertuples"):
        return Sheet(_frame_records(data))
    if isinstance(data, Mapping):
        return _mapping_sheet(data)
    if not isinstance(data, Iterable) or isinstance(data, str | bytes):
        raise InputError(f"a source must be a name, a path, a DataFrame or a list of rows, not {data!r}")
    items = list(data)
    if items and all(isinstance(item, list | tuple) for item in items):
        return Sheet(grid_records(items[0], items[1:]))
    return Sheet(_object_records(items))


def grid_records(header: Sequence[object], rows: Iterable[Iterable[object]]) -> Iterator[Record]:
    yield Record(0, [scalar(cell) for cell in header])
    for number, row in enumerate(rows, 1):
        yield Record(number, [scalar(cell) for cell in row])


def _frame_records(frame: Any) -> Iterator[Record]:
    named_levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if named_levels:
        frame = frame.reset_index(level=named_levels)
    return grid_records(list(frame.columns), frame.itertuples(index=False, name=None))


def _mapping_sheet(data: Mapping[Any, Any]) -> Sheet:
    values = list(data.values())
    lists_of_rows = [value for value in values if _is_list_of(value, Mapping)]
    if len(lists_of_rows) > 1:
        raise InputError("this object holds several lists of rows; give one of them")
    if lists_of_rows:
        return sheet(lists_of_rows[0])
    if isinstance(data.get("columns"), list) and _is_list_of(data.get("data"), list):
        return Sheet(grid_records(data["columns"], data["data"]))
    if _is_list_of(values, list | tuple):
        if len({len(column) for column in values}) > 1:
            raise InputError("the columns of this table differ in length")
        return Sheet(grid_records(list(data), zip(*values, strict=True)))
    if not _is_list_of(values, Mapping):
        return sheet([data])
    if "m" in {str(key).strip().lower() for key in data}:
        labels = dict.fromkeys(label for column in values for label in column)
        return Sheet(grid_records(list(data), ([column.get(label) for column in values] for label in labels)))
    return sheet([{"name": name, **row} for name, row in data.items()])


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

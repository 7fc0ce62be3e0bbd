"""Finds the flags that contradict a row's cells. The row's timing is then that of a different run."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

from tilesat.batches.settings import Settings
from tilesat.costmodel.registry import all_targets
from tilesat.hwprofiles.errors import InputError
from tilesat.tables.cells import has_plan_fault
from tilesat.tables.columns import TIMING_COLUMNS
from tilesat.tables.queries import EXTENTS, MATMUL_PARSERS, Cells, Row, is_empty

# These options choose the baseline or limit the search. A given plan runs the same whatever they say.
_NO_PART_OF_A_RUN = ("preset", "l1_reserved", "other_b_dtype", "max_row_collisions", "ttnn_release")


def changed_columns(given: Cells, settings: Settings) -> list[str]:
    """The filled shape and option cells that a flag changes. A flag for an empty cell contradicts nothing."""
    flags = {**settings.shape, **settings.options}
    stated = (name for name in flags if not is_empty(given.get(name)) and name in _parsers())
    return [name for name in stated if not is_same_cell(_parsers()[name], given[name], flags[name])]


def is_resized(given: Cells, settings: Settings) -> bool:
    return any(name in EXTENTS for name in changed_columns(given, settings))


def retire_timing(row: Row, *, is_new_plan: bool) -> bool:
    """Moves `measured_us` to `previous_us`, and returns whether there was a time.

    A failed plan keeps its status.
    """
    if is_new_plan or not has_plan_fault(row):
        row.update(dict.fromkeys(row.keys() & set(TIMING_COLUMNS)))
    if is_empty(row.get("measured_us")):
        return False
    row["previous_us"], row["measured_us"] = row["measured_us"], None
    return True


def is_same_cell(parse: Callable[[Any], Any], cell: object, flag: object) -> bool:
    try:
        return bool(parse(cell) == parse(flag))
    except InputError:
        return str(cell) == str(flag)


@cache
def _parsers() -> Mapping[str, Callable[[Any], Any]]:
    options = (column for target in all_targets() for column in target.option_columns)
    return {
        **{name: partial(_named, parse, name) for name, parse in MATMUL_PARSERS.items()},
        **{column.name: column.parse for column in options if not column.name.startswith(_NO_PART_OF_A_RUN)},
    }


def _named(parse: Callable[[object, str], Any], name: str, cell: object) -> Any:
    return parse(cell, name)

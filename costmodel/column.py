"""A table column that a target owns: an option, or a field of its plan."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from tilesat.costmodel.cells import parse_flag, parse_int
from tilesat.hwprofiles.errors import InputError, unknown

Cell: TypeAlias = int | float | str | None

MAX_SIZE = 2**24


@dataclass(frozen=True)
class Column:
    name: str
    help: str
    # From a non-empty cell to the value that the target works with. Raises InputError.
    parse: Callable[[object], Any]
    # And back again.
    show: Callable[[Any], Cell]
    # For a choice, what each value is called.
    labels: tuple[str, ...] = ()
    is_flag: bool = False
    # Every other column holds an integer.
    is_list: bool = False


def count_column(name: str, help: str, *, least: int = 1, most: int = MAX_SIZE) -> Column:
    """A whole number. Limits of the chip belong in rules, which can explain them; these only keep it sane."""

    def parse(cell: object) -> int:
        value = parse_int(cell, name)
        if not least <= value <= most:
            raise InputError(f"{name} must be from {least} to {most}, not {value}")
        return value

    return Column(name, help, parse, int)


def flag_column(name: str, help: str) -> Column:
    return Column(name, help, lambda cell: int(parse_flag(cell, name)), int, is_flag=True)


def choice_column(name: str, help: str, labels: Sequence[str]) -> Column:
    """One of `labels`, held as its index so that formulas can compare it."""
    index_of = {_fold(label): index for index, label in enumerate(labels)}

    def parse(cell: object) -> int:
        if _fold(str(cell)) not in index_of:
            raise unknown(name, str(cell), labels)
        return index_of[_fold(str(cell))]

    return Column(name, f"{help}: {', '.join(labels)}", parse, lambda index: labels[index], tuple(labels))


def optional(column: Column) -> Column:
    """Its value 0 is an empty cell."""
    return replace(column, show=lambda value: column.show(value) if value else None)


def _fold(label: str) -> str:
    return label.strip().lower().replace("-", "_").replace(" ", "_")

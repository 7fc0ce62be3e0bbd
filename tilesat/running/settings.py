"""What a call lays over the rows: chips, kernels, columns and pins. A fault here is a wrong call."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from costmodel.cells import parse_float
from costmodel.column import MAX_SIZE, Column
from costmodel.target import Target, UnsupportedError
from hwprofiles.errors import InputError, unknown
from hwprofiles.loader import load_profile
from hwprofiles.profile import Profile
from solver.registry import search_for
from tilesat.running.answering import Goal
from tilesat.table.columns import SHAPE_COLUMNS, option_names, plan_names, targets
from tilesat.table.task import MATMUL_PARSERS, Row, is_empty, kernel_name, read_count

Chips: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None
Kernels: TypeAlias = str | Iterable[str] | None
# A mapping, or texts such as "baseM=256".
PinsLike: TypeAlias = Mapping[str, object] | str | Iterable[str] | None

MOST_PLANS = 1000
_MOST_PERCENT = 1_000_000


@dataclass(frozen=True)
class Settings:
    profiles: tuple[Profile, ...] = ()
    kernels: tuple[str, ...] = ()
    shape: Row = field(default_factory=dict)
    # These two go to the rows whose target has the column.
    options: Mapping[str, Any] = field(default_factory=dict)
    pins: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def read(
        cls,
        hw: Chips = None,
        kernel: Kernels = None,
        pins: PinsLike = None,
        columns: Mapping[str, object] | None = None,
    ) -> "Settings":
        """From flags or keywords. `columns` holds shape and option columns; None means not given."""
        given = {name: cell for name, cell in (columns or {}).items() if cell is not None}
        all_options = [name for target in targets() for name in option_names(target)]
        for name in given:
            if any(name in plan_names(target) for target in targets()):
                raise InputError(f"{name} is a field of the plan: give it in `pins`")
            if name not in SHAPE_COLUMNS and name not in all_options:
                raise unknown("keyword", name, [*SHAPE_COLUMNS, *all_options, "hw", "kernel", "pins", "jobs"])
        kernels = tuple(dict.fromkeys(kernel_name(str(name)) for name in listed(kernel)))
        for name in kernels:
            search_for(name)
        return cls(
            tuple(load_profile(spec) for spec in dict.fromkeys(map(str, listed(hw)))),
            kernels,
            {name: _shape_flag(name, cell) for name, cell in given.items() if name in SHAPE_COLUMNS},
            {name: cell for name, cell in given.items() if name not in SHAPE_COLUMNS},
            _read_pins(pins),
        )

    def check_against(self, used: Sequence[Target[Any]]) -> None:
        """Each option and pin must belong to a target in use, and make sense to each that has it."""
        _check_cells(self.options, "option", used, lambda target: target.option_columns)
        _check_cells(self.pins, "plan field", used, lambda target: target.plan_columns)


def listed(value: Any) -> list[Any]:
    """None, one value or several, as a list."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]


def search_goal(top: object = None, within: object = None) -> Goal:
    """The goal of `--top N` and `--within PCT`."""
    count = read_count(top, "top")
    if count is not None and count > MOST_PLANS:
        raise InputError(f"top must be at most {MOST_PLANS}, not {count}")
    if within is None:
        return Goal(top=count)
    return Goal(top=count, within=read_percent(within, "within"))


def read_percent(given: object, name: str) -> float:
    """As a fraction."""
    percent = parse_float(str(given).strip().removesuffix("%"), name)
    if not 0 <= percent <= _MOST_PERCENT:
        raise InputError(f"{name} must be a percentage from 0 to {_MOST_PERCENT}, not {given}")
    return percent / 100


def shape_cell(name: str, cell: Any) -> Any:
    """A non-empty cell of a shape column, in its usual spelling."""
    if name not in MATMUL_PARSERS:
        return read_count(cell, name) if name in ("count", "tokens") else str(cell)
    value = MATMUL_PARSERS[name](cell, name)
    return int(value) if isinstance(value, bool) else value


def _shape_flag(name: str, cell: object) -> Any:
    value = shape_cell(name, cell)
    if name in ("m", "k", "n", "batch") and not 1 <= value <= MAX_SIZE:
        raise InputError(f"{name} must be from 1 to {MAX_SIZE} (2^24), not {value}")
    return value


def _read_pins(pins: PinsLike) -> dict[str, Any]:
    fields = {name.lower(): name for target in targets() for name in plan_names(target)}
    found: dict[str, Any] = {}
    for given, value in pins.items() if isinstance(pins, Mapping) else map(_split_pin, listed(pins)):
        name = _field_named(str(given), fields)
        cell = ";".join(map(str, value)) if isinstance(value, list | tuple) else value
        if is_empty(cell):
            raise InputError(f"the pin of {name} has no value")
        if found.setdefault(name, cell) != cell:
            raise InputError(f"{name} is pinned twice, to {found[name]} and to {cell}")
    return found


def _split_pin(text: object) -> tuple[str, str]:
    name, equals, value = str(text).partition("=")
    if not equals:
        raise InputError(f"write a pin as FIELD=VALUE, not {text!r}")
    return name, value.strip()


def _field_named(given: str, fields: Mapping[str, str]) -> str:
    folded = given.strip().lower().replace("-", "_")
    if folded in fields:
        return fields[folded]
    if folded in SHAPE_COLUMNS or any(folded in option_names(target) for target in targets()):
        raise InputError(
            f"{folded} is an input, not a field of the plan: set it with --{folded.replace('_', '-')}"
        )
    raise unknown("plan field", given, fields.values())


def _check_cells(
    cells: Mapping[str, Any],
    kind: str,
    used: Sequence[Target[Any]],
    columns_of: Callable[[Target[Any]], Sequence[Column]],
) -> None:
    for name, cell in cells.items():
        columns = [column for target in used for column in columns_of(target) if column.name == name]
        if not columns:
            owners = [target for target in targets() if any(c.name == name for c in columns_of(target))]
            raise InputError(
                f"the {kind} {name} belongs to {_kernels_of(owners)}, not to {_kernels_of(used)}; "
                "--hw and --kernel choose the kernel"
            )
        for column in columns:
            # What is well formed but not supported is for each row to say.
            with suppress(UnsupportedError):
                column.parse(cell)


def _kernels_of(some: Iterable[Target[Any]]) -> str:
    return "/".join(kernel for target in some for kernel in target.kernels)

"""What a call's flags set for every row: chips, columns, pins and requirements.

An error here is a wrong call.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from tilesat.costmodel.cells import parse_dtype, parse_float
from tilesat.costmodel.column import MAX_SIZE, Column
from tilesat.costmodel.problem import UnsupportedError
from tilesat.costmodel.registry import all_targets, target_for, targets_starting_with
from tilesat.costmodel.requirement import Requirement
from tilesat.costmodel.target import Target
from tilesat.hwprofiles.chip import target_name
from tilesat.hwprofiles.errors import InputError, unknown
from tilesat.hwprofiles.loader import load_profile
from tilesat.hwprofiles.profile import Profile
from tilesat.inputs.sheet import scalar
from tilesat.tables.columns import SHAPE_COLUMNS, alias_names, option_names, plan_names
from tilesat.tables.queries import (
    EXTENTS,
    MATMUL_PARSERS,
    Cells,
    Row,
    is_empty,
    kernel_name,
    read_columns,
    read_count,
)

Chips: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None
Kernels: TypeAlias = str | Iterable[str] | None
# A mapping, or texts such as "baseM=256" and "baseM=256 baseN=128".
PinsLike: TypeAlias = Mapping[str, object] | str | Iterable[str] | None
Requirements: TypeAlias = str | Iterable[str] | None

_MOST_PERCENT = 1_000_000
# They follow `dtype` unless a row says otherwise.
DERIVED_TYPES = ("b_dtype", "out_dtype")
_BEFORE_NEXT_PIN = re.compile(r"(?<=[^\s,=])[\s,]+(?=[A-Za-z][\w-]*=)")


@dataclass(frozen=True)
class Settings:
    profiles: tuple[Profile, ...] = ()
    kernels: tuple[str, ...] = ()
    shape: Row = field(default_factory=dict)
    # Each option, pin and requirement applies only to the rows whose target has its columns.
    options: Mapping[str, Any] = field(default_factory=dict)
    pins: Mapping[str, Any] = field(default_factory=dict)
    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def read(
        cls,
        hw: Chips = None,
        kernel: Kernels = None,
        pins: PinsLike = None,
        columns: Mapping[str, object] | None = None,
        require: Requirements = None,
    ) -> "Settings":
        """From flags or keywords. `columns` holds shape and option columns; None or NaN means not given."""
        cells = {name: scalar(cell) for name, cell in (columns or {}).items()}
        given = {name: cell for name, cell in cells.items() if cell is not None}
        kernels = tuple(dict.fromkeys(kernel_name(str(name)) for name in listed(kernel)))
        for name in kernels:
            target_name(name)
        if _preset(given):
            if set(kernels) - {"ttnn"}:
                raise InputError(f"--preset is for the kernel ttnn, not for {', '.join(kernels)}")
            kernels = ("ttnn",)
        profiles = tuple(load_profile(spec) for spec in dict.fromkeys(map(str, listed(hw))))
        likely = (*kernels, *(name for profile in profiles for name in profile.kernels))
        for name in given:
            if not _is_input(name, likely):
                raise _unknown_keyword(name)
        return cls(
            profiles,
            kernels,
            {name: _shape_flag(name, cell) for name, cell in given.items() if name in SHAPE_COLUMNS},
            {name: cell for name, cell in given.items() if name not in SHAPE_COLUMNS},
            _read_pins(pins, likely),
            tuple(dict.fromkeys(map(Requirement.parse, listed(require)))),
        )

    @property
    def preset(self) -> int:
        return _preset(self.options)

    def with_shape_flags(self, cells: Cells) -> Row:
        """The row with the shape flags applied.

        A `b_dtype` or `out_dtype` that equals `dtype` changes with it.
        """
        flags = {name: cell for name, cell in self.shape.items() if name in MATMUL_PARSERS}
        is_retyped = "dtype" in flags and not is_same_type(flags["dtype"], cells.get("dtype"))
        repeats = [n for n in DERIVED_TYPES if is_retyped and is_same_type(cells.get(n), cells.get("dtype"))]
        return {name: cell for name, cell in cells.items() if name not in repeats} | flags

    def check_against(self, used: Sequence[Target]) -> None:
        """Raises InputError unless each option, pin and requirement is valid for a target in use."""
        _check_cells(self.options, "option", used, lambda target: target.option_columns)
        _check_cells(
            self.pins, "plan field", used, lambda target: (*target.plan_columns, *target.alias_columns)
        )
        for requirement in self.requirements:
            owners = [target for target in used if requirement.applies_to(target)]
            requirement.check(owners or all_targets())
            if not owners:
                owners = [target for target in all_targets() if requirement.applies_to(target)]
                raise _misplaced(f"a requirement on {', '.join(sorted(requirement.fields))}", owners, used)


def is_same_type(cell: object, other: object) -> bool:
    try:
        return not is_empty(cell) and not is_empty(other) and parse_dtype(cell, "") == parse_dtype(other, "")
    except InputError:
        return False


def listed(value: Any) -> list[Any]:
    """None, one value or several, as a list."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]


def read_percent(given: object, name: str) -> float:
    """A percentage, as a fraction."""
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


def _preset(cells: Cells) -> int:
    if "preset" not in cells:
        return 0
    columns = (column for column in target_for("ttnn").option_columns if column.name == "preset")
    return int(read_columns(cells, columns).get("preset", 0))


def _is_input(name: str, likely_kernels: Sequence[str]) -> bool:
    """Whether it is a shape column, or an option of any target."""
    targets = targets_starting_with(likely_kernels)
    return name in SHAPE_COLUMNS or any(name in option_names(target) for target in targets)


def _unknown_keyword(name: str) -> InputError:
    if name in ("hw", "kernel", "pins", "require", "jobs"):
        return InputError(f"this function takes no `{name}`")
    if any(name in plan_names(target) for target in all_targets()):
        return InputError(f"unknown keyword {name!r}; the plan field of that name goes in `pins`")
    options = (option for target in all_targets() for option in option_names(target))
    return unknown("keyword", name, [*SHAPE_COLUMNS, *options, "hw", "kernel", "pins", "require", "jobs"])


def _shape_flag(name: str, cell: object) -> Any:
    value = shape_cell(name, cell)
    if name in EXTENTS and not 1 <= value <= MAX_SIZE:
        raise InputError(f"{name} must be from 1 to {MAX_SIZE} (2^24), not {value}")
    return value


def _read_pins(pins: PinsLike, likely_kernels: Sequence[str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for given, value in pins.items() if isinstance(pins, Mapping) else _split_pins(listed(pins)):
        name, cell = _field_named(str(given), likely_kernels), scalar(value)
        if is_empty(cell):
            raise InputError(f"the pin of {name} has no value")
        if found.setdefault(name, cell) != cell:
            raise InputError(f"{name} is pinned twice, to {found[name]} and to {cell}")
    return found


def _split_pins(texts: Iterable[object]) -> Iterator[tuple[str, str]]:
    for pin in (pin for text in texts for pin in _BEFORE_NEXT_PIN.split(str(text))):
        name, equals, value = pin.partition("=")
        if not equals:
            raise InputError(f"write a pin as FIELD=VALUE, not {pin!r}")
        yield name, value.strip()


def _field_named(given: str, likely_kernels: Sequence[str]) -> str:
    folded = given.strip().lower().replace("-", "_").replace("block_size_", "block_")
    fields: dict[str, str] = {}
    for target in targets_starting_with(likely_kernels):
        fields |= {name.lower(): name for name in (*plan_names(target), *alias_names(target))}
        if folded in fields:
            return fields[folded]
    if _is_input(folded, likely_kernels):
        raise InputError(
            f"{folded} is an input, not a field of the plan: set it with --{folded.replace('_', '-')}"
        )
    raise unknown("plan field", given, fields.values())


def _check_cells(
    cells: Mapping[str, Any],
    kind: str,
    used: Sequence[Target],
    columns_of: Callable[[Target], Sequence[Column]],
) -> None:
    for name, cell in cells.items():
        columns = [column for target in used for column in columns_of(target) if column.name == name]
        if not columns:
            owners = [target for target in all_targets() if any(c.name == name for c in columns_of(target))]
            raise _misplaced(f"the {kind} {name}", owners, used)
        for column in columns:
            # A value that is well formed but unsupported is no wrong call. Each row reports it.
            with suppress(UnsupportedError):
                column.parse(cell)


def _misplaced(what: str, owners: Iterable[Target], used: Iterable[Target]) -> InputError:
    own, other = ("/".join(kernel for target in some for kernel in target.kernels) for some in (owners, used))
    return InputError(f"{what} belongs to {own}, not to {other}; --hw and --kernel choose the kernel")

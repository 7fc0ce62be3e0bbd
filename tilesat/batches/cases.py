"""`batch --vary`: the same sources, solved once for each combination of some values."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, TypeAlias

from tilesat.batches.reading import SourceFlags, Workload, read_workload
from tilesat.batches.rows import batch_table
from tilesat.batches.run import Listener, Runner
from tilesat.batches.settings import Settings, listed
from tilesat.batches.solving import Goal
from tilesat.costmodel.registry import all_targets, target_for
from tilesat.hwprofiles.errors import InputError, unknown
from tilesat.tables.cells import read_pairs
from tilesat.tables.columns import alias_names, in_order, option_names, plan_names
from tilesat.tables.queries import MATMUL_PARSERS, plan_text
from tilesat.tables.table import Table

# Texts such as "members=1,2,4", or a mapping from a name to its values.
Vary: TypeAlias = Mapping[str, Any] | str | Iterable[str] | None

MOST_CASES = 256
_SOURCE_FLAGS = ("tp", "ep")
_RANGE = re.compile(r"(\d{1,8})(?:\.\.|-)(\d{1,8})")


@dataclass(frozen=True)
class Case:
    label: str
    settings: Settings
    flags: SourceFlags


def read_cases(vary: Vary, settings: Settings, flags: SourceFlags) -> list[Case]:
    """Empty if nothing is varied."""
    given = vary.items() if isinstance(vary, Mapping) else map(_split, listed(vary))
    axes = [_axis(str(names), values) for names, values in given]
    names = [name for axis in axes for name in axis[0]]
    fixed = {*settings.pins, *settings.options, *settings.shape}
    fixed |= {name for name in _SOURCE_FLAGS if getattr(flags, name) not in (None, 1)}
    for name in names:
        if names.count(name) > 1 or name in fixed:
            raise InputError(f"vary: {name} is given more than once; vary it or set it, in one place")
    if (count := math.prod(map(len, axes))) > MOST_CASES:
        raise InputError(f"vary: that makes {count} cases; the limit is {MOST_CASES}")
    choices = product(*axes) if axes else ()
    return [_case({k: v for part in parts for k, v in part.items()}, settings, flags) for parts in choices]


def cases_table(
    cases: Sequence[Case], sources: Iterable[Any], workload: Workload, runner: Runner, goal: Goal
) -> Table:
    """`workload` is what the sources gave with no case. A model is read again if a case reshapes it."""
    if "case" in workload.columns:
        raise InputError("vary: the table already has a column `case`; rename it, or start from the shapes")
    tables = []
    for case in cases:
        is_reshaped = read_pairs(case.label).keys() & {*_SOURCE_FLAGS, "preset"}
        if is_reshaped and any(source.is_plain_table for source in workload.sources):
            raise InputError(
                f"vary: {' and '.join(is_reshaped)} shapes a model, and changes nothing in a table"
            )
        own = read_workload(sources, Listener(), case.settings, case.flags) if is_reshaped else workload
        tables.append(batch_table(own, case.settings, runner, goal))
    rows = [
        {**row, "case": case.label} for case, table in zip(cases, tables, strict=True) for row in table.rows
    ]
    kernels = {str(row["kernel"]) for row in rows if row.get("time_us") is not None}
    columns = ("case", *(name for table in tables for name in table.columns))
    return Table(in_order(columns, map(target_for, kernels)), rows)


def _split(text: object) -> tuple[str, str]:
    names, equals, values = str(text).partition("=")
    if not equals:
        raise InputError(f"write vary as NAME=VALUE,VALUE, not {text!r}")
    return names, values


def _axis(names: str, values: object) -> list[dict[str, str]]:
    """Names that are joined by colons change together, as in baseN:dbL0C=256:1,128:2."""
    known = [_known_name(name) for name in names.split(":")]
    texts: list[str] = []
    for text in (part.strip() for value in listed(values) for part in str(value).split(",")):
        ends = _RANGE.fullmatch(text)
        texts += map(str, range(int(ends[1]), int(ends[2]) + 1)[: MOST_CASES + 1]) if ends else [text]
    choices = [text.split(":") for text in dict.fromkeys(texts)]
    if not choices or any(len(cells) != len(known) or not all(cells) for cells in choices):
        form = ":".join(["VALUE"] * len(known))
        raise InputError(f"vary: {names} takes values such as {form},{form}, not {values!r}")
    return [dict(zip(known, cells, strict=True)) for cells in choices]


def _plan_fields() -> list[str]:
    return [name for target in all_targets() for name in (*plan_names(target), *alias_names(target))]


def _known_name(given: str) -> str:
    options = (name for target in all_targets() for name in option_names(target))
    names = {name.lower(): name for name in (*_plan_fields(), *options, *MATMUL_PARSERS, *_SOURCE_FLAGS)}
    folded = given.strip().lower().replace("-", "_")
    if folded in ("hw", "kernel", "tokens"):
        raise InputError(f"vary: {folded} needs no cases, since --{folded} takes several values itself")
    if folded not in names:
        raise unknown("name to vary:", given, names.values())
    return names[folded]


def _case(values: Mapping[str, str], settings: Settings, flags: SourceFlags) -> Case:
    pins = {name: value for name, value in values.items() if name in _plan_fields()}
    of_source = {name: value for name, value in values.items() if name in _SOURCE_FLAGS}
    columns = {name: value for name, value in values.items() if name not in (*pins, *of_source)}
    own = Settings.read(kernel=settings.kernels, pins=pins, columns=columns)
    varied = replace(
        settings,
        kernels=own.kernels,
        shape=settings.shape | own.shape,
        options={**settings.options, **own.options},
        pins={**settings.pins, **own.pins},
    )
    label = plan_text({name: "_".join(value.split()) for name, value in values.items()})
    return Case(label, varied, flags._replace(**of_source))

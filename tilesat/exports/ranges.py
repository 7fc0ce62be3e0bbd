"""A dispatch table as code: for each weight, a function from m to its kernel variant."""

import json
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from tilesat.batches.solving import best_of
from tilesat.costmodel.column import Cell, Column
from tilesat.costmodel.query import Query, Result
from tilesat.exports.exporter import Language, comment, identifier
from tilesat.hwprofiles.errors import InputError
from tilesat.joint_plans.options import WIDEST_RANGE
from tilesat.solver.engine.errors import SearchError
from tilesat.tables.alternatives import matmul_key
from tilesat.tables.columns import RANGE_COLUMNS
from tilesat.tables.queries import Cells, read_count, weight_text
from tilesat.version import __version__

_HEADING = (
    f"Written by tilesat {__version__}. Each function gives the variant for m rows, or none outside its",
    "ranges. A variant's loss was predicted, not measured, and only at the values of m listed beside it.",
    "A plan's other fields depend on m: `tilesat solve` with the variant's fields pinned gives them.",
)


@dataclass(frozen=True)
class _Variant:
    number: int
    # Any result that has this variant.
    result: Result

    @property
    def kernel(self) -> str:
        return self.result.query.problem.kernel

    @property
    def columns(self) -> list[Column]:
        """The variant fields of all the kernel's families, so that one struct can hold any variant."""
        target = self.result.query.target
        return [column for column in target.plan_columns if column.name in target.variant_fields]

    @property
    def fields(self) -> dict[str, Cell]:
        own = self.result.family.variant_fields
        cells = {name: cell for name, cell in self.result.plan_cells.items() if name in own}
        return {"variant_id": self.number, **cells}


@dataclass(frozen=True)
class _Range:
    first: int
    last: int
    variant: _Variant
    checked: str | None

    def remark(self, language: Language) -> str:
        return "  " + comment(f"checked at {self.checked}", language) if self.checked else ""


@dataclass
class _Weight:
    function: str
    row: Cells
    ranges: list[_Range] = field(default_factory=list)


class RangeTable:
    """A dispatch table, from rows that `evaluate` has checked. Variants keep the order of `variant_id`."""

    def __init__(self, rows: Sequence[Cells], results: Sequence[Result | None]) -> None:
        self._weights: dict[Any, _Weight] = {}
        self._variants: dict[Any, _Variant] = {}
        # The reason for each row that was left out, by its number.
        self.refusals: dict[int, str] = {}
        for place in sorted(range(len(rows)), key=lambda place: _order(rows[place], results[place])):
            try:
                self._add(rows[place], results[place])
            except (InputError, SearchError) as error:
                self.refusals[place + 1] = str(error)
        self.refusals = dict(sorted(self.refusals.items()))
        for weight in self._weights.values():
            weight.ranges.sort(key=lambda span: span.first)
        places = {id(row): place for place, row in enumerate(rows)}
        self._weights = dict(sorted(self._weights.items(), key=lambda item: places[id(item[1].row)]))

    def text(self, language: Language) -> str:
        if language == "json":
            return json.dumps(list(map(_json_object, self._weights.values())), indent=2) + "\n"
        if language not in ("cpp", "python"):
            raise InputError(f"a dispatch table is exported as cpp, python or json, not as {language}")
        refused = (f"Row {number} is not exported: {reason}" for number, reason in self.refusals.items())
        heading = "\n".join(comment(line, language) for line in (*_HEADING, *refused))
        return f"{heading}\n\n{self._header() if language == 'cpp' else self._module()}\n"

    def _add(self, row: Cells, result: Result | None) -> None:
        if result is None:
            raise InputError(row["reason"])
        query, fields = result.query, result.family.variant_fields
        if not fields:
            raise InputError(f"{row['kernel']} has no variants to dispatch between")
        if open_fields := [name for name in fields if name not in query.pins]:
            raise InputError(f"the row does not state a complete variant: it lacks {', '.join(open_fields)}")
        first, last = (read_count(row.get(name), name) for name in RANGE_COLUMNS)
        if first is None or last is None or not first <= row["m"] <= last:
            raise InputError(f"m_from and m_to must both be filled, with m={row['m']} between them")
        key = (row.get("name"), query.problem.at_m(1))
        weight = self._weights.get(key) or _Weight(self._function_name(row), row)
        for other in weight.ranges:
            if first <= other.last and other.first <= last:
                raise InputError(f"m from {first} to {last} overlaps the range {other.first} to {other.last}")
        if last - first >= WIDEST_RANGE:
            raise InputError(f"a range has at most {WIDEST_RANGE} values of m")
        compiled = replace(query, pins={name: getattr(result.plan, name) for name in fields})
        if m := _illegal_m(compiled, result.plan, first, last):
            raise InputError(f"its variant has no legal plan at m={m}; make the table again with `joint`")
        variant = self._variants.setdefault(result.variant, _Variant(len(self._variants) + 1, result))
        checked = row.get("checked_m")
        weight.ranges.append(_Range(first, last, variant, None if checked is None else str(checked)))
        self._weights[key] = weight

    def _function_name(self, row: Cells) -> str:
        stem = identifier(f"k{row['k']} n{row['n']}" if row.get("name") is None else str(row["name"]))
        taken = {weight.function for weight in self._weights.values()}
        names = (stem if count == 1 else f"{stem}_{count}" for count in range(1, len(taken) + 2))
        return next(name for name in names if name not in taken)

    def _header(self) -> str:
        samples = {variant.kernel: variant for variant in self._variants.values()}
        blocks = [
            *(_cpp_struct(variant) for variant in samples.values()),
            "\n".join(map(_cpp_constant, self._variants.values())),
            *("\n".join(_cpp_function(weight)) for weight in self._weights.values()),
        ]
        body = "\n\n".join(block for block in blocks if block)
        guard = f"TILESAT_DISPATCH_{zlib.crc32(body.encode(errors='replace')):08X}"
        namespace = f"namespace tilesat_dispatch {{\n\n{body}\n\n}}  // namespace tilesat_dispatch"
        return f"#ifndef {guard}\n#define {guard}\n\n{namespace}\n\n#endif"

    def _module(self) -> str:
        lines = [f"    {each.number}: {json.dumps(each.fields)}," for each in self._variants.values()]
        functions = ("\n".join(_python_function(weight)) for weight in self._weights.values())
        return "\n\n\n".join(["\n".join(["VARIANTS = {", *lines, "}"]), *functions])


def _order(row: Cells, result: Result | None) -> tuple[Any, ...]:
    """A sort key, so that numbers and names in the code do not depend on the order of the table's rows."""
    ends = (str(row.get(name)).zfill(12) for name in ("variant_id", *RANGE_COLUMNS))
    return *ends, matmul_key(row), str(result and result.plan)


@lru_cache(maxsize=256)
def _illegal_m(variant: Query, plan: Any, first: int, last: int) -> int | None:
    """An m in the range at which the variant has no legal plan, or None.

    `joint` checked this, but an edit, a flag or a new rule may have changed the answer. A plan is usually
    legal for the next m too, so few searches are needed.
    """
    for m in range(last, first - 1, -1):
        query = variant.at_m(m)
        if query.breaches(plan):
            if (found := best_of(query)) is None:
                return m
            plan = found.plan
    return None


def _camel(text: str) -> str:
    return "".join(word.capitalize() for word in re.findall(r"[A-Za-z0-9]+", text))


def _cpp_type(variant: _Variant) -> str:
    return f"{_camel(variant.kernel)}Variant"


def _cpp_struct(variant: _Variant) -> str:
    lines = ["int variant_id;"]
    for column in variant.columns:
        if column.labels:
            labels = ", ".join(f"k{_camel(label)}" for label in column.labels)
            lines.append(f"enum class {_camel(column.name)} {{ {labels} }} {column.name};")
        else:
            lines.append(f"int {column.name};")
    return "\n".join([f"struct {_cpp_type(variant)} {{", *(f"    {line}" for line in lines), "};"])


def _cpp_value(variant: _Variant, column: Column) -> str:
    cell = variant.fields.get(column.name)
    if cell is None:
        return "{}"
    return (
        f"{_cpp_type(variant)}::{_camel(column.name)}::k{_camel(str(cell))}" if column.labels else str(cell)
    )


def _cpp_constant(variant: _Variant) -> str:
    values = (_cpp_value(variant, column) for column in variant.columns)
    number = variant.number
    return f"inline constexpr {_cpp_type(variant)} kVariant{number}{{\n    {number}, {', '.join(values)}}};"


def _cpp_function(weight: _Weight) -> Iterator[str]:
    yield comment(weight_text(weight.row), "cpp")
    yield f"constexpr const {_cpp_type(weight.ranges[0].variant)}* {weight.function}(long long m) {{"
    for span in weight.ranges:
        choice = f"if (m >= {span.first} && m <= {span.last}) return &kVariant{span.variant.number};"
        yield f"    {choice}{span.remark('cpp')}"
    yield "    return nullptr;\n}"


def _python_function(weight: _Weight) -> Iterator[str]:
    yield comment(weight_text(weight.row), "python")
    yield f"def {weight.function}(m):"
    for span in weight.ranges:
        yield f"    if {span.first} <= m <= {span.last}:{span.remark('python')}"
        yield f"        return VARIANTS[{span.variant.number}]"
    yield "    return None"


def _json_object(weight: _Weight) -> dict[str, Any]:
    ranges = [
        {"m_from": span.first, "m_to": span.last, "checked_m": span.checked, **span.variant.fields}
        for span in weight.ranges
    ]
    heading = {name: weight.row.get(name) for name in ("name", "k", "n", "batch", "dtype", "hw", "kernel")}
    return {**heading, "ranges": ranges}

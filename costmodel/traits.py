"""A plan's traits: labels such as `dtype=bf16` or `k=1025..4096`, by which timings are counted."""

import math
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from tilesat.costmodel.column import Column
from tilesat.costmodel.query import Result
from tilesat.hwprofiles.names import card_name

# The widths of the ranges that numbers are sorted into, in doublings.
_SIZE_OCTAVES, _FIELD_OCTAVES, _BLOCK_OCTAVES = 2, 1, 0.5
# These options only say which plans are allowed, or which is the baseline. They do not bear on a plan's time.
_LIMITING_OPTIONS = (
    *(
        "op",
        "l1_reserved",
        "other_b_dtype",
        "max_row_collisions",
        "ttnn_release",
        "math_approx",
        "uneven_block_k",
    ),
    *("preset", "preset_role", "preset_heads", "preset_workers", "preset_chips", "preset_gathered"),
)
# These types have the same size and rate, so the timings of either count for both.
_TIMED_AS = {"fp16": "bf16"}


class Traits(NamedTuple):
    # A trait counts as timed only if it was timed on a chip of this design.
    design: str
    # Timings that lack one of these say little about the plan: its chip, kernel, kind and types.
    major: tuple[str, ...]
    minor: tuple[str, ...]

    @property
    def all(self) -> tuple[str, ...]:
        return self.major + self.minor

    def without(self, names: Collection[str]) -> "Traits":
        return self._replace(minor=tuple(trait for trait in self.minor if name_of(trait) not in names))

    @property
    def family(self) -> str:
        return next(trait for trait in self.major if name_of(trait) == "family").partition("=")[2]

    @property
    def of_any_family(self) -> tuple[str, ...]:
        return tuple(trait for trait in self.all if trait == without_family(trait))


def traits_of(result: Result) -> Traits:
    problem, target = result.query.problem, result.query.target
    kind = target.kind_column.show(getattr(result.plan, target.kind_field))
    major = (
        f"chip={card_name(problem.profile.shipped_name) or 'custom'}",
        f"kernel={problem.kernel}",
        f"family={result.family.name}",
        f"{target.kind_field}={kind}",
        f"types={_timed_as(problem.matmul.dtype)}*{_timed_as(problem.matmul.b_dtype)}",
    )
    minor = (*_of_problem(result), *_of_plan(result), *_of_cost(result))
    return Traits(problem.profile.design, major, minor)


def name_of(trait: str) -> str:
    return trait.partition("=")[0]


def without_family(trait: str) -> str:
    return trait.rpartition(": ")[2]


def _timed_as(dtype: str) -> str:
    return _TIMED_AS.get(dtype, dtype)


def _of_problem(result: Result) -> Iterator[str]:
    problem = result.settled_problem
    yield f"out_dtype={_timed_as(problem.matmul.out_dtype)}"
    yield f"clock_mhz={problem.chip.clock_mhz:g}"
    for name in ("trans_a", "trans_b", "bias"):
        yield f"{name}={int(getattr(problem.matmul, name))}"
    for column in result.query.target.option_columns:
        if column.name not in _LIMITING_OPTIONS:
            yield _of_column(column, getattr(problem.options, column.name), _FIELD_OCTAVES)
    for name in ("m", "k", "n", "batch"):
        yield f"{name}={_range_of(getattr(problem.matmul, name), _SIZE_OCTAVES)}"


def _of_plan(result: Result) -> Iterator[str]:
    """A field that was timed in one family was not thereby timed in another."""
    family = result.family
    for column in family.columns:
        octaves = _BLOCK_OCTAVES if column.name in family.block_fields else _FIELD_OCTAVES
        yield f"{family.name}: {_of_column(column, getattr(result.plan, column.name), octaves)}"


def _of_cost(result: Result) -> Iterator[str]:
    percent_of_roofline = math.ceil(100 * result.time_ps / max(1, result.cost.roofline.lower_bound_ps))
    yield f"limited_by={result.cost.limited_by}"
    for name, count in result.cost.counts.items():
        yield f"{name}={_range_of(count, _FIELD_OCTAVES)}"
    yield f"time_us={_range_of(math.ceil(result.time_us), _SIZE_OCTAVES)}"
    yield f"percent_of_roofline={_range_of(percent_of_roofline, _BLOCK_OCTAVES)}"


def _of_column(column: Column, value: int, octaves: float) -> str:
    if column.is_list:
        return f"{column.name}={'given' if value else 'none'}"
    return f"{column.name}={column.labels[value] if column.labels else _range_of(value, octaves)}"


@lru_cache(maxsize=4096)
def _range_of(number: int, octaves: float) -> str:
    """The range that holds the number.

    Ranges end at powers of two, so a block of 240 falls in the range of 256.
    """
    if number <= 1:
        return str(int(number))
    step = math.ceil(math.log2(number) / octaves)
    least, most = int(2 ** ((step - 1) * octaves)) + 1, int(2 ** (step * octaves))
    return str(most) if least == most else f"{least}..{most}"

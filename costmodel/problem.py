"""A matmul on a chip: what every rule and cost term is a function of, beside the plan."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeAlias, TypeVar

from tilesat.costmodel.matmul import Matmul
from tilesat.hwprofiles.errors import InputError
from tilesat.hwprofiles.profile import Profile

ChipT = TypeVar("ChipT")
OptionsT = TypeVar("OptionsT")

# Plan fields that are held fixed, by column name, as `Column.parse` gives them.
Pins: TypeAlias = Mapping[str, Any]


class UnsupportedError(InputError):
    """The matmul is well formed, but this target cannot take its types or layout."""


@dataclass(frozen=True)
class Problem(Generic[ChipT, OptionsT]):
    """Every default is filled in. Hashable and picklable."""

    matmul: Matmul
    profile: Profile
    kernel: str
    # A frozen dataclass with one attribute for each of the target's option columns.
    options: OptionsT

    def __hash__(self) -> int:
        """Cheap, because the cost model's caches look a problem up some fifty times for each price."""
        return hash((self.matmul.m, self.matmul.k, self.matmul.n, self.profile))

    @property
    def chip(self) -> ChipT:
        chip: Any = self.profile.chips[self.kernel]
        return chip

    def at_m(self, m: int) -> "Problem[ChipT, OptionsT]":
        return replace(self, matmul=replace(self.matmul, m=m))


AnyProblem: TypeAlias = Problem[Any, Any]

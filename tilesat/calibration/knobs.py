"""What a fit may turn: each knob multiplies some of a profile's constants."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from tilesat.calibration.timings import Timing
from tilesat.hwprofiles.profile import Profile

# The data file that defines a constant, and its key. Chips that share the file share the constant.
ConstantId: TypeAlias = tuple[str, str]

# No knob moves a constant by more than this factor.
MAX_FACTOR = 1000.0
_TIME_UNIT = re.compile(r"(ps|ns|us|ms)\b")
_RATE_UNIT = re.compile(r"\S+/(s|us)\b|[MG]Hz\b")


@dataclass(frozen=True)
class Knob:
    """At setting x, each of its constants is multiplied by exp(power * x)."""

    name: str
    powers: Mapping[ConstantId, int]
    # The scale of the prior on x.
    spread: float
    lowest: float = -math.log(MAX_FACTOR)
    highest: float = math.log(MAX_FACTOR)
    # Leading knobs are fitted alone first.
    leads: bool = False


def constant_knobs(timings: Iterable[Timing]) -> list[Knob]:
    """One knob for each constant with a `spread` that the timings' kernels read."""
    knobs: dict[ConstantId, Knob] = {}
    for profile, kernel in dict.fromkeys((t.case.problem.profile, t.case.problem.kernel) for t in timings):
        for key in type(profile.chips[kernel]).model_fields:
            constant = profile.constants.get(key)
            if constant and constant.spread and (value := number_of(profile, key)):
                least, most = _limits(profile, key)
                lowest = math.log(max(least / value, 1 / MAX_FACTOR))
                highest = math.log(min(most / value, MAX_FACTOR))
                knob = Knob(key, {(constant.origin, key): 1}, constant.spread, lowest, highest)
                knobs.setdefault((constant.origin, key), knob)
    return [knobs[constant_id] for constant_id in sorted(knobs)]


def slowdown_knob(profile: Profile, spread: float) -> Knob:
    """Stretches time itself: every duration grows and every rate, the clock too, shrinks."""
    powers = {
        (constant.origin, key): power
        for key, constant in profile.constants.items()
        if (power := time_power(constant.unit)) and number_of(profile, key)
    }
    return Knob("slowdown", powers, spread, leads=True)


def time_power(unit: str) -> int:
    """The power of time in a unit: 1 for a duration, -1 for a rate, and 0 for cycles, bytes and ratios."""
    if _RATE_UNIT.match(unit):
        return -1
    return 1 if _TIME_UNIT.match(unit) else 0


def number_of(profile: Profile, key: str) -> float | None:
    """A constant's validated value, if it is a number."""
    value = next(getattr(chip, key) for chip in profile.chips.values() if key in type(chip).model_fields)
    return value if type(value) in (int, float) else None


def _limits(profile: Profile, key: str) -> tuple[float, float]:
    """The range that the profile's schemas give a constant."""
    least, most = 0.0, math.inf
    for chip in profile.chips.values():
        field = type(chip).model_fields.get(key)
        for limit in field.metadata if field else ():
            least = max(least, getattr(limit, "ge", 0), getattr(limit, "gt", 0) * 1.001)
            most = min(most, getattr(limit, "le", math.inf), getattr(limit, "lt", math.inf) * 0.999)
    return least, most


class Dial:
    """The knobs as they act on one profile."""

    def __init__(self, profile: Profile, knobs: Sequence[Knob]) -> None:
        self._powers: dict[str, dict[int, int]] = {}
        for index, knob in enumerate(knobs):
            for (origin, key), power in knob.powers.items():
                if key in profile.constants and profile.constants[key].origin == origin:
                    self._powers.setdefault(key, {})[index] = power
        self._starts = {key: (number_of(profile, key) or 0, *_limits(profile, key)) for key in self._powers}
        # The positions of the knobs that act on this profile.
        self.indices = sorted({index for powers in self._powers.values() for index in powers})

    def values(self, settings: Sequence[float]) -> dict[str, float]:
        values = {}
        for key, powers in self._powers.items():
            start, least, most = self._starts[key]
            factor = math.exp(sum(power * settings[index] for index, power in powers.items()))
            value = min(max(start * factor, least), most)
            values[key] = max(1, round(value)) if type(start) is int else value
        return values

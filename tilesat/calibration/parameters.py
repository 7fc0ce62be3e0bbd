"""The parameters of a fit. Each is the logarithm of a factor on some of a profile's constants."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tilesat.calibration.regression import Floats
from tilesat.calibration.timings import Timing
from tilesat.hwprofiles.profile import Profile, unqualified

# No parameter moves a constant by more than this factor.
MAX_FACTOR = 1000.0
LAUNCH_SUFFIX = "launch_us"
_TIME_UNIT = re.compile(r"(ps|ns|us|ms)\b")
_RATE_UNIT = re.compile(r"\S+/(s|us)\b|[MG]Hz\b")


@dataclass(frozen=True)
class Parameter:
    """At the value x, a parameter multiplies each of its constants by exp(power * x)."""

    name: str
    # Keyed by a constant's data file and name. Chips that share the file share the constant.
    powers: Mapping[tuple[str, str], int]
    # The scale of the prior on x.
    spread: float
    factor_range: tuple[float, float] = (1 / MAX_FACTOR, MAX_FACTOR)


def constant_parameters(timings: Iterable[Timing], launch_spread: float | None = None) -> list[Parameter]:
    """One parameter for each constant with a `spread` that the timings' kernels read.

    `launch_spread` frees every launch cost, whatever spread its profile gives it.
    """
    found: dict[tuple[str, str], Parameter] = {}
    for profile, kernel in dict.fromkeys((t.case.problem.profile, t.case.problem.kernel) for t in timings):
        for name in type(profile.chips[kernel]).model_fields:
            key = profile.key_for(kernel, name)
            constant = profile.constants.get(key)
            spread = (key.endswith(LAUNCH_SUFFIX) and launch_spread) or (constant and constant.spread)
            if constant and spread and (number := number_of(profile, key)):
                least, most = np.clip(np.divide(_range(profile, key), number), 1 / MAX_FACTOR, MAX_FACTOR)
                parameter = Parameter(key, {(constant.origin, key): 1}, spread, (least, most))
                found.setdefault((constant.origin, key), parameter)
    return [found[origin_and_key] for origin_and_key in sorted(found)]


def slowdown_parameter(profile: Profile, spread: float) -> Parameter:
    """A parameter that slows the whole chip: every duration grows, and every rate and the clock shrink."""
    powers = {
        (constant.origin, key): -1 if _RATE_UNIT.match(constant.unit) else 1
        for key, constant in profile.constants.items()
        if (_RATE_UNIT.match(constant.unit) or _TIME_UNIT.match(constant.unit)) and number_of(profile, key)
    }
    return Parameter("slowdown", powers, spread)


def number_of(profile: Profile, key: str) -> float | None:
    """A constant's validated value, if it is a number."""
    value = profile.value_of(key)
    return value if type(value) in (int, float) else None


def significant(number: float) -> float:
    """A fitted constant, without the digits that mean nothing."""
    return number if isinstance(number, int) else float(f"{number:.4g}")


class Scaling:
    """Turns the parameters' values into the constants of one profile."""

    def __init__(self, profile: Profile, parameters: Sequence[Parameter]) -> None:
        powers = {
            key: [parameter.powers.get((constant.origin, key), 0) for parameter in parameters]
            for key, constant in profile.constants.items()
        }
        self._starts = {key: number_of(profile, key) or 0 for key in powers if any(powers[key])}
        self._powers = np.array([powers[key] for key in self._starts]).reshape(-1, len(parameters))
        self._ranges = np.array([_range(profile, key) for key in self._starts]).reshape(-1, 2)

    def __call__(self, values: Floats) -> dict[str, float]:
        numbers = np.clip(list(self._starts.values()) * np.exp(self._powers @ values), *self._ranges.T)
        return {
            key: max(1, round(number)) if type(start) is int else number
            for (key, start), number in zip(self._starts.items(), numbers.tolist(), strict=True)
        }


def _range(profile: Profile, key: str) -> tuple[float, float]:
    """The range that the profile's schemas give a constant."""
    least, most = 0.0, math.inf
    for chip in profile.readers_of(key):
        for limit in type(chip).model_fields[unqualified(key)].metadata:
            least = max(least, getattr(limit, "ge", 0), getattr(limit, "gt", 0) * 1.001)
            most = min(most, getattr(limit, "le", math.inf), getattr(limit, "lt", math.inf) * 0.999)
    return least, most

"""The 80% prediction interval of a plan's time on silicon, looked up in a stored error model."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from tilesat.costmodel.algebra import PS_PER_US
from tilesat.costmodel.matmul import Matmul
from tilesat.costmodel.query import Result
from tilesat.costmodel.traits import Traits, name_of, traits_of, without_family
from tilesat.hwprofiles.error_model import ErrorModel
from tilesat.hwprofiles.loader import load_profile, shipped_error_model
from tilesat.hwprofiles.profile import Profile

COVERAGE = 0.8
# In log time. Identical binaries vary by this much between runs.
LEAST_HALF_WIDTH = 0.02
# A major trait that was never timed adds this to the squared width, as a multiple of a well-timed plan's.
UNTIMED_VARIANCE = 2.0
MOST_WIDENING = 5.0
# With this many minor traits that a user's own timings lack, the plan is left to the shipped ones.
FAR_TRAITS = 4
TOO_FEW_TIMINGS = "none: too few shapes have been timed with this kernel; calibrate it on your own"
_UNCHECKED_CONSTANTS = "these constants"
_MOST_TRAITS_NAMED = 4


class Interval(NamedTuple):
    low_us: float | None
    high_us: float | None
    # The timings that the interval comes from, or why there is no interval.
    basis: str


class Coverage(NamedTuple):
    """The error model that applies to a plan, and the width that it gives."""

    model: ErrorModel
    is_own: bool
    traits: Traits
    # In log time. None if too few shapes were timed.
    half_width: float | None


def coverage_of(result: Result) -> Coverage:
    """The user's own timings where they cover the plan, and otherwise the published ones."""
    profile, target = result.query.problem.profile, result.query.target
    shipped, own = shipped_error_model(target.name), _current_models(profile).get(target.name)
    traits = traits_of(result)
    if own and (distance := _distance(own, known := _known_to(own, traits), result.query.problem.matmul)) < 1:
        # The farther from the user's timings, the less they may narrow the shipped interval.
        return Coverage(own, True, known, max(half_width(own, known), distance * half_width(shipped, traits)))
    if not _has_checked_constants(profile, shipped):
        traits = traits._replace(major=(*traits.major, _UNCHECKED_CONSTANTS))
    if shipped.half_width is None:
        return Coverage(shipped, False, traits, None)
    # If the user's timings show a wider error than the shipped ones, the wider one holds for every plan.
    return Coverage(shipped, False, traits, max(half_width(shipped, traits), (own and own.half_width) or 0))


def interval_from(coverage: Coverage, result: Result) -> Interval:
    if coverage.half_width is None:
        return Interval(None, None, TOO_FEW_TIMINGS)
    basis = _basis(coverage.model, "your own" if coverage.is_own else "published", coverage.traits)
    return Interval(*bounds_us(result, coverage.half_width), basis)


def half_width(model: ErrorModel, traits: Traits) -> float:
    """Half the interval's width, in log time. 0 for an error model that has no width."""
    if model.half_width is None:
        return 0
    timed = model.timed_shapes.get(traits.design, {})
    factor = math.prod(model.factors.get(trait, 1.0) for trait in traits.all)
    if _untimed(model, traits):
        # What made other plans easy to predict is not known to hold for this one.
        factor = max(factor, 1.0)
    near = max(model.half_width * factor, LEAST_HALF_WIDTH)
    return near * widening(traits, lambda trait: timed.get(trait, 0), model.minor_variance)


def widening(traits: Traits, shapes_with: Callable[[str], int], minor_variance: float) -> float:
    """The factor by which rarely timed traits widen an interval.

    It is near 1 once each has a few timed shapes.
    """
    major, minor = (
        sum(1 / (1 + shapes_with(trait)) ** 2 for trait in some) for some in (traits.major, traits.minor)
    )
    return min(math.sqrt(1 + UNTIMED_VARIANCE * major + minor_variance * minor), MOST_WIDENING)


def major_widening(model: ErrorModel, traits: Traits) -> float:
    """The factor on the model's error for a chip, kernel, kind of plan or type that was never timed."""
    untimed = set(_untimed(model, traits)).intersection(traits.major) - {_UNCHECKED_CONSTANTS}
    return math.sqrt(1 + UNTIMED_VARIANCE) if untimed else 1.0


def bounds_us(result: Result, width: float) -> tuple[float, float]:
    """The interval's ends.

    No plan beats the roofline, so the lower end stops there, apart from timing noise.
    """
    floor_ps = min(result.cost.roofline.lower_bound_ps, result.time_ps * math.exp(-LEAST_HALF_WIDTH))
    low_ps, high_ps = max(result.time_ps * math.exp(-width), floor_ps), result.time_ps * math.exp(width)
    return math.floor(low_ps) / PS_PER_US, math.ceil(high_ps) / PS_PER_US


def shape_text(matmul: Matmul) -> str:
    return f"{matmul.m}x{matmul.k}x{matmul.n}"


def _current_models(profile: Profile) -> dict[str, ErrorModel]:
    """The profile's own error models that were measured with the constants that it has now."""
    models = profile.error_models.items()
    return {target: model for target, model in models if model.timing_digest == profile.timing_digest}


def _has_checked_constants(profile: Profile, shipped: ErrorModel) -> bool:
    if _current_models(profile):
        return True
    # A card may have been timed at another clock than its usual one.
    clock = f"clock_mhz={profile.value_of('clock_mhz'):g}"
    is_timed = clock in shipped.timed_shapes.get(profile.design, {})
    spec = f"{profile.shipped_name}@{clock}" if is_timed else profile.shipped_name
    return bool(profile.shipped_name) and profile.timing_digest == _shipped_digest(spec)


@cache
def _shipped_digest(name: str) -> str:
    return load_profile(name).timing_digest


def _untimed(model: ErrorModel, traits: Traits) -> list[str]:
    timed = model.timed_shapes.get(traits.design, {})
    return [trait for trait in traits.all if trait not in timed]


def _known_to(own: ErrorModel, traits: Traits) -> Traits:
    """The traits without those that a later release added, for which a stored profile has no counts."""
    counted = {name_of(trait) for timed in own.timed_shapes.values() for trait in timed}
    return traits._replace(minor=tuple(trait for trait in traits.minor if name_of(trait) in counted))


def _distance(own: ErrorModel, traits: Traits, matmul: Matmul) -> float:
    """0 if the user's own timings have all of the plan's traits, and 1 or more if they do not apply to it."""
    if own.only_shapes and shape_text(matmul) not in own.only_shapes:
        return 1
    return sum(1 if trait in traits.major else 1 / FAR_TRAITS for trait in _untimed(own, traits))


def _basis(model: ErrorModel, whose: str, traits: Traits) -> str:
    basis = f"{whose} timings of {model.shapes} shape{'s' * (model.shapes > 1)}"
    untimed = _untimed(model, traits)
    if not untimed:
        return basis
    named = ", ".join(map(without_family, untimed[:_MOST_TRAITS_NAMED]))
    more = f" and {len(untimed) - _MOST_TRAITS_NAMED} more" if len(untimed) > _MOST_TRAITS_NAMED else ""
    return f"{basis}; wider, as none has {named}{more}"

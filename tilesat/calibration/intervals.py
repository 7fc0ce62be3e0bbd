"""Fits an error model to held-out residuals, by normalised conformal prediction.

Each residual is divided by the width that it would have had without the timings left out with it, and a
quantile of those ratios scales every width. A ridge regression says how large the errors are with each trait,
but its factors are kept only if they beat one width for all.
"""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilesat.calibration.fit import FOLDS
from tilesat.calibration.parameters import significant
from tilesat.calibration.regression import Floats
from tilesat.calibration.timings import Case, Prediction
from tilesat.costmodel.interval import COVERAGE, LEAST_HALF_WIDTH, widening
from tilesat.costmodel.query import Query, Result
from tilesat.costmodel.traits import Traits
from tilesat.hwprofiles.error_model import ErrorModel
from tilesat.hwprofiles.profile import Profile

# A trait's factor counts for half once this many shapes have it.
SHRINKAGE_SHAPES = 10
# Added to a residual's size before its logarithm is taken, so that a lucky hit is no evidence of exactness.
LEAST_ERROR = 0.01
# Factors must beat one width by this share of its loss. With few sources, a smaller gain is chance.
LEAST_FACTOR_GAIN = 0.1
# A timing that is nearly all host time says no more than that the device took under this share.
LEAST_DEVICE_SHARE = 0.1


class Residual(NamedTuple):
    # log(measured / predicted), of device times.
    error: float
    traits: Traits
    # The unit is a shape, or else a plan. Residuals of one unit are not independent.
    unit: Hashable
    # What was left out of the fit together: a source, or the unit.
    left_out_with: Hashable
    # As `validate` scores it: predicted / measured - 1, host time included.
    relative_error: float
    widening: float = 1.0

    @classmethod
    def of(
        cls, prediction: Prediction, traits: Traits, unit: Hashable, source: Hashable = None
    ) -> "Residual":
        host_us = prediction.timing.host_us
        ratio = (prediction.timing.measured - host_us) / (prediction.predicted - host_us)
        return cls(math.log(max(ratio, LEAST_DEVICE_SHARE)), traits, unit, source or unit, prediction.error)


def priced_on(profile: Profile, case: Case) -> Result:
    return Result.of(Query(replace(case.problem, profile=profile)), case.plan)


def with_widenings(residuals: Sequence[Residual], minor_variance: float) -> list[Residual]:
    """Gives each residual the widening that its plan would get if its fold's timings did not exist."""
    together = defaultdict(list)
    for each in residuals:
        together[each.left_out_with].append(each)
    timed, own = _timed_units(residuals), {key: _timed_units(some) for key, some in together.items()}

    def widened(each: Residual) -> Residual:
        everyone, itself = timed[each.traits.design], own[each.left_out_with][each.traits.design]
        found = widening(each.traits, lambda trait: everyone[trait] - itself[trait], minor_variance)
        return each._replace(widening=found)

    return list(map(widened, residuals))


def counted_model(residuals: Sequence[Residual], source: str, shapes: int) -> ErrorModel:
    """An error model with the counts of timed traits and the mean errors, but with no interval."""
    errors = defaultdict(list)
    for each in residuals:
        errors[each.traits.design].append(abs(each.relative_error))
    timed = _timed_units(residuals)
    return ErrorModel(
        source=source,
        shapes=shapes,
        mean_errors={
            name: round(max(statistics.fmean(some), LEAST_HALF_WIDTH), 3)
            for name, some in sorted(errors.items())
        },
        timed_shapes={name: dict(sorted(counts.items())) for name, counts in sorted(timed.items())},
    )


def fit_error_model(residuals: Sequence[Residual], source: str, shapes: int) -> ErrorModel:
    units = _places([each.unit for each in residuals])
    folds = _places([each.left_out_with for each in residuals]) % FOLDS
    rows_of_unit = np.bincount(units)[units]
    sizes = np.array([abs(each.error) / each.widening for each in residuals])
    names, design = _design(residuals)
    # A sweep of 100 plans says more than one timing, and less than 100 shapes.
    weights, logs = rows_of_unit.astype(float) ** -0.5, np.log(sizes + LEAST_ERROR)
    typicals = np.ones(len(residuals))
    for fold in set(folds) if folds.any() else ():
        rest = folds != fold
        typicals[~rest] = np.exp(design[~rest] @ _ridge(design[rest], logs[rest], weights[rest]))
    constant, multiple = (
        _conformal_quantile(each, rows_of_unit, units.max() + 1) for each in (sizes, sizes / typicals)
    )
    model = counted_model(residuals, source, shapes)
    plain, by_trait = (_interval_loss(sizes, each, rows_of_unit) for each in (constant, multiple * typicals))
    if by_trait > (1 - LEAST_FACTOR_GAIN) * plain:
        return model.model_copy(update={"half_width": significant(constant)})
    typical, *factors = np.exp(_ridge(design, logs, weights)).tolist()
    rounded = {name: round(each, 3) for name, each in zip(names, factors, strict=True)}
    return model.model_copy(update={"half_width": significant(typical * multiple), "factors": rounded})


def _places(keys: Sequence[Hashable]) -> NDArray[np.intp]:
    place_of = {key: place for place, key in enumerate(dict.fromkeys(keys))}
    return np.array([place_of[key] for key in keys])


def _interval_loss(sizes: Floats, half_widths: Floats | float, rows_of_unit: NDArray[np.intp]) -> float:
    """Half of Winkler's score, with each unit counted once: the width, and a penalty for each miss."""
    losses = half_widths + np.maximum(0, sizes - half_widths) / (1 - COVERAGE)
    return float(np.average(losses, weights=1 / rows_of_unit))


def _timed_units(residuals: Sequence[Residual]) -> dict[str, Counter[str]]:
    """By architecture, the number of units that have each trait."""
    seen = {(each.traits.design, trait, each.unit) for each in residuals for trait in each.traits.all}
    timed: dict[str, Counter[str]] = defaultdict(Counter)
    for architecture, trait, _ in seen:
        timed[architecture][trait] += 1
    return timed


def _design(residuals: Sequence[Residual]) -> tuple[list[str], Floats]:
    """The traits, and a matrix with a column of ones and then one that marks the rows of each."""
    names = sorted({trait for each in residuals for trait in each.traits.all})
    column_of = {name: column for column, name in enumerate(names, 1)}
    design = np.zeros((len(residuals), 1 + len(names)))
    for row, each in zip(design, residuals, strict=True):
        row[[0, *(column_of[trait] for trait in each.traits.all)]] = 1
    return names, design


def _ridge(design: Floats, targets: Floats, weights: Floats) -> Floats:
    penalties = np.diag([0] + [SHRINKAGE_SHAPES] * (design.shape[1] - 1))
    weighted = design.T * weights
    return np.linalg.solve(weighted @ design + penalties, weighted @ targets).astype(float)


def _conformal_quantile(ratios: Floats, rows_of_unit: NDArray[np.intp], units: int) -> float:
    """The least ratio that covers enough rows, and enough units. The sample size is the number of units."""
    level = min(1.0, COVERAGE * (units + 1) / units)
    return max(
        float(np.quantile(ratios, level, weights=weights, method="inverted_cdf"))
        for weights in (np.ones(len(ratios)), 1 / rows_of_unit)
    )

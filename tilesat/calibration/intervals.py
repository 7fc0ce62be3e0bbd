"""Fits an error model to held-out residuals, by normalised conformal prediction.

A ridge regression says how large the errors are with each trait. Each residual is divided by the width that
it would have had without the timings left out with it, and a quantile of those ratios scales every width.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilesat.calibration.fit import FOLDS
from tilesat.calibration.parameters import significant
from tilesat.calibration.regression import Floats
from tilesat.calibration.timings import Case, Prediction
from tilesat.costmodel.interval import COVERAGE, widening
from tilesat.costmodel.query import Query, Result
from tilesat.costmodel.traits import Traits
from tilesat.hwprofiles.error_model import ErrorModel
from tilesat.hwprofiles.profile import Profile

# A trait's factor counts for half once this many shapes have it.
SHRINKAGE_SHAPES = 10
# Added to a residual's size before its logarithm is taken, so that a lucky hit is no evidence of exactness.
LEAST_ERROR = 0.01
# A timing that is nearly all host time says no more than that the device took under this share.
LEAST_DEVICE_SHARE = 0.1


class Residual(NamedTuple):
    # log(measured / predicted), of device times.
    error: float
    traits: Traits
    # A shape, or a plan. Residuals of one unit are not independent.
    unit: Hashable
    # What was left out of the fit together: a source, or the unit.
    left_out_with: Hashable

    @classmethod
    def of(
        cls, prediction: Prediction, traits: Traits, unit: Hashable, source: Hashable = None
    ) -> "Residual":
        host_us = prediction.timing.host_us
        ratio = (prediction.timing.measured - host_us) / (prediction.predicted - host_us)
        return cls(math.log(max(ratio, LEAST_DEVICE_SHARE)), traits, unit, source or unit)


def priced_on(profile: Profile, case: Case) -> Result:
    return Result.of(Query(replace(case.problem, profile=profile)), case.plan)


def fit_error_model(residuals: Sequence[Residual], source: str, shapes: int) -> ErrorModel:
    index_of = {unit: index for index, unit in enumerate(dict.fromkeys(each.unit for each in residuals))}
    units = np.array([index_of[each.unit] for each in residuals])
    rows_of_unit = np.bincount(units)[units]
    timed = _timed_units(residuals)
    sizes = np.abs([each.error for each in residuals]) / _widenings(residuals, timed)
    place_of = {
        key: place for place, key in enumerate(dict.fromkeys(each.left_out_with for each in residuals))
    }
    folds = np.array([place_of[each.left_out_with] % FOLDS for each in residuals])
    names, design = _design(residuals)
    # A sweep of 100 plans says more than one timing, and less than 100 shapes.
    weights, logs = rows_of_unit**-0.5, np.log(sizes + LEAST_ERROR)
    ratios = np.empty(len(residuals))
    for fold in set(folds):
        rest = folds != fold
        ratios[~rest] = sizes[~rest] / np.exp(design[~rest] @ _ridge(design[rest], logs[rest], weights[rest]))
    typical, *factors = np.exp(_ridge(design, logs, weights)).tolist()
    return ErrorModel(
        source=source,
        shapes=shapes,
        half_width=significant(typical * _conformal_quantile(ratios, rows_of_unit, len(index_of))),
        factors={name: round(each, 3) for name, each in zip(names, factors, strict=True)},
        timed_shapes={name: dict(sorted(counts.items())) for name, counts in sorted(timed.items())},
    )


def _timed_units(residuals: Sequence[Residual]) -> dict[str, Counter[str]]:
    """By architecture, the number of units that have each trait."""
    seen = {(each.traits.architecture, trait, each.unit) for each in residuals for trait in each.traits.all}
    timed: dict[str, Counter[str]] = defaultdict(Counter)
    for architecture, trait, _ in seen:
        timed[architecture][trait] += 1
    return timed


def _widenings(residuals: Sequence[Residual], timed: Mapping[str, Counter[str]]) -> list[float]:
    """What each timed plan would have been given without the timings that were left out with it."""
    together = defaultdict(list)
    for each in residuals:
        together[each.left_out_with].append(each)
    own = {key: _timed_units(some) for key, some in together.items()}

    def others(each: Residual, trait: str) -> int:
        architecture = each.traits.architecture
        return timed[architecture][trait] - own[each.left_out_with][architecture][trait]

    return [widening(others(each, trait) for trait in each.traits.all) for each in residuals]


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
    """Covers enough rows, and enough when each unit counts once. The sample is as large as its units."""
    level = min(1.0, COVERAGE * (units + 1) / units)
    return max(
        float(np.quantile(ratios, level, weights=weights, method="inverted_cdf"))
        for weights in (np.ones(len(ratios)), 1 / rows_of_unit)
    )

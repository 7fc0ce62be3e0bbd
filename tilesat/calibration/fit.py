"""Fits parameters to timings, for any target, and predicts rows that were left out.

Nearly all of a fit's time goes into `PlanFamily.pricer`, so no price is computed twice, in any fold.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from itertools import compress

import numpy as np

from tilesat.calibration.parameters import Parameter, Scaling
from tilesat.calibration.regression import Estimate, Floats, Mask, Regression
from tilesat.calibration.timings import Case, Prediction, Timing
from tilesat.costmodel.algebra import PS_PER_US
from tilesat.hwprofiles.errors import InputError

FOLDS = 5
# The step of the finite differences, in log value. It is far larger than the rounding of rates.
DIFFERENCE_STEP = 0.005
_PRICINGS_KEPT = 512


class _FamilyTimes:
    """The times of one family's cases on one profile, as a function of the parameters' values."""

    def __init__(self, cases: Sequence[Case], parameters: Sequence[Parameter]) -> None:
        self.cases, self._profile = cases, cases[0].problem.profile
        self._pricer, self._scaling = cases[0].family.pricer(cases), Scaling(self._profile, parameters)
        self._cached_price = lru_cache(_PRICINGS_KEPT)(self._price)
        self._had_no_effect: Mask = np.zeros(len(parameters), dtype=bool)

    def times_us(self, values: Floats) -> Floats:
        return self._cached_price(**self._scaling(values))

    def log_jacobian(self, values: Floats) -> Floats:
        # Each step is towards the prior, so it never passes a bound.
        steps = np.where(values > 0, -DIFFERENCE_STEP, DIFFERENCE_STEP)
        unmoved = self.times_us(values)
        # Many constants belong to other families. One pricing shows that they all still have no effect.
        if not np.array_equal(self.times_us(values + steps * self._had_no_effect), unmoved):
            self._had_no_effect[:] = False
        moved = [self.times_us(values + step) for step in np.diag(steps * ~self._had_no_effect)]
        jacobian = np.nan_to_num(np.log(moved / unmoved).T / steps)
        self._had_no_effect = np.all(jacobian == 0, axis=0)
        return jacobian

    def _price(self, **constants: float) -> Floats:
        """The cases' times with these constants, or NaN if the constants break a limit of the profile."""
        try:
            profile = self._profile.with_values(constants)
        except InputError:
            return np.full(len(self.cases), np.nan)
        return np.array(self._pricer(profile), dtype=float) / PS_PER_US


class Predictor:
    """What each timing would have measured, as a function of the parameters' values."""

    def __init__(self, timings: Sequence[Timing], parameters: Sequence[Parameter]) -> None:
        self.timings, self.parameters = timings, parameters
        grouped: dict[Hashable, list[Case]] = {}
        for case in dict.fromkeys(case for each in timings for case in (each.case, each.reference) if case):
            grouped.setdefault((case.problem.profile, case.family), []).append(case)
        self._families = [_FamilyTimes(cases, parameters) for cases in grouped.values()]
        # An absolute time has no reference. It is relative to one microsecond, placed after the cases.
        ordered = [*(case for family in self._families for case in family.cases), None]
        position = {case: index for index, case in enumerate(ordered)}
        self._cases = np.array([position[timing.case] for timing in timings])
        self._references = np.array([position[timing.reference] for timing in timings])
        self._host_us = np.array([timing.host_us for timing in timings])

    def __call__(self, values: Floats) -> Floats:
        times_us = np.concatenate([*(family.times_us(values) for family in self._families), [1.0]])
        return times_us[self._cases] / times_us[self._references] + self._host_us

    def predictions(self, values: Sequence[float]) -> list[Prediction]:
        return list(map(Prediction, self.timings, self(np.array(values)).tolist()))

    def log_jacobian(self, values: Floats) -> Floats:
        of_cases = np.vstack([*(family.log_jacobian(values) for family in self._families), 0 * values])
        device_shares = 1 - self._host_us / self(values)
        return (of_cases[self._cases] - of_cases[self._references]) * device_shares[:, None]

    def fit(
        self, rows: Mask | None = None, start: Floats | None = None, jumps: Sequence[float] = ()
    ) -> Estimate:
        """The most probable values given these rows, or all, searched for from `start` or the priors."""
        seen = np.ones(len(self.timings), dtype=bool) if rows is None else rows
        regression = self._regression(seen)
        return regression.estimate(np.zeros(len(self.parameters)) if start is None else start, jumps)

    def _regression(self, seen: Mask) -> Regression:
        timings = list(compress(self.timings, seen))
        measured = np.array([timing.measured for timing in timings])
        return Regression(
            errors=lambda values: np.log(self(values)[seen] / measured),
            jacobian=lambda values: self.log_jacobian(values)[seen],
            groups=np.unique([timing.group for timing in timings], return_inverse=True)[1],
            weights=np.array([timing.weight for timing in timings]),
            spreads=np.array([parameter.spread for parameter in self.parameters]),
            bounds=np.log([parameter.factor_range for parameter in self.parameters]).T,
        )

    def cross_validate(self, folds: Sequence[int], fit: Callable[[Mask], Estimate]) -> list[Prediction]:
        """Each timing, predicted by a `fit` to the other folds."""
        predicted = self(np.zeros(len(self.parameters)))
        for fold in set(folds):
            left_out = np.equal(folds, fold)
            if not left_out.all():
                predicted[left_out] = self(fit(~left_out).values)[left_out]
        return list(map(Prediction, self.timings, predicted.tolist()))


def folds_of(timings: Sequence[Timing], key: Callable[[Timing], Hashable] = lambda t: t.shape) -> list[int]:
    """Timings with one key share a fold. Keys are dealt out in turn, chip by chip and from small to large."""
    ordered = sorted(
        timings, key=lambda t: (t.case.problem.profile.name, t.case.problem.matmul.macs, t.shape)
    )
    rank = {each: index for index, each in enumerate(dict.fromkeys(map(key, ordered)))}
    return [rank[key(timing)] % FOLDS for timing in timings]

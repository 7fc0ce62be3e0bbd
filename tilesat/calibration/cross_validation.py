"""Predicts each published timing from a fit that saw no timing of the same shape, or of the same source."""

from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from itertools import compress

import numpy as np

from tilesat.calibration.fit import Predictor, folds_of
from tilesat.calibration.intervals import Residual, counted_model, fit_error_model, priced_on, with_widenings
from tilesat.calibration.parameters import Scaling, constant_parameters, significant
from tilesat.calibration.regression import Mask
from tilesat.calibration.timings import Case, Prediction, Timing
from tilesat.costmodel.interval import bounds_us, half_width
from tilesat.costmodel.query import Result
from tilesat.costmodel.traits import traits_of
from tilesat.hwprofiles.error_model import ErrorModel
from tilesat.hwprofiles.profile import Profile

# With fewer shapes, the share of times that an "80%" interval holds could well be 65%.
MIN_SHAPES = 10
# An untuned value is known to within about a factor of two.
UNTUNED_SPREAD = 0.7
# Errors on another source are already those of unfamiliar plans, and grow little with one more minor trait.
MINOR_VARIANCE = 0.25


class HoldOut(StrEnum):
    SHAPE = "shape"
    SOURCE = "source"


class CrossValidation:
    """Cross-validates one target's timings. If all have one source, shapes are left out whatever is asked."""

    def __init__(self, timings: Sequence[Timing], hold_out: HoldOut) -> None:
        sources = [timing.source for timing in timings]
        self.hold_out = hold_out if len(set(sources)) > 1 else HoldOut.SHAPE
        self._folds = np.array(sources if self.hold_out == HoldOut.SOURCE else folds_of(timings))
        self._timings = timings
        self._predictor = Predictor(timings, constant_parameters(timings))
        found: dict[int, tuple[Prediction, Result]] = {}
        for fold in np.unique(self._folds).tolist():
            found |= self._left_out(fold)
        self._predictions, self._results = zip(*(found[row] for row in range(len(timings))), strict=True)
        residuals = [
            Residual.of(
                each,
                traits_of(result).without(each.timing.unstated),
                each.timing.shape,
                self._left_out_with(each.timing),
            )
            for each, result in zip(self._predictions, self._results, strict=True)
        ]
        self._residuals = with_widenings(residuals, MINOR_VARIANCE)

    def predictions(self) -> list[Prediction]:
        """Each timing's prediction, with the interval that the errors of the other folds give."""
        models = {fold: self.error_model(self._folds != fold) for fold in np.unique(self._folds)}
        return [
            replace(each, interval_us=bounds_us(result, half_width(model, residual.traits)))
            if (model := models[fold]).half_width is not None and not each.timing.reference
            else each
            for each, result, residual, fold in zip(
                self._predictions, self._results, self._residuals, self._folds, strict=True
            )
        ]

    def error_model(self, rows: Mask | None = None) -> ErrorModel:
        """The error model of these rows, or all. A speedup hides a shared error, so it sets no width."""
        every = list(zip(self._timings, self._residuals, strict=True))
        seen = [pair for pair in (every if rows is None else compress(every, rows)) if pair[0].shows_error]
        times = [residual for timing, residual in seen if timing.reference is None]
        target = self._timings[0].case.target.name
        source = f"measurements/{target}.csv: errors on {self.hold_out}s left out of the fit"
        model = counted_model(
            [residual for _, residual in seen], source, len({each.shape for each, _ in seen})
        )
        speedups = [significant(1 / timing.measured) for timing, _ in seen if timing.reference]
        found = {"minor_variance": MINOR_VARIANCE, "largest_speedup": max(speedups, default=None)}
        if len({each.unit for each in times}) < MIN_SHAPES:
            return model.model_copy(update=found)
        widths = fit_error_model(times, source, model.shapes).model_dump(include={"half_width", "factors"})
        return model.model_copy(update=found | widths)

    def _left_out_with(self, timing: Timing) -> object:
        return timing.source if self.hold_out == HoldOut.SOURCE else timing.shape

    def _left_out(self, fold: int | str) -> dict[int, tuple[Prediction, Result]]:
        """The predictions for one fold, by the index of each timing."""
        predictor = _without_priors_of(fold, self._timings) if isinstance(fold, str) else self._predictor
        values = predictor.fit(self._folds != fold).values
        predicted = predictor(values).tolist()
        fitted = {
            profile: profile.with_values(Scaling(profile, predictor.parameters)(values))
            for profile in {timing.case.problem.profile for timing in predictor.timings}
        }
        cases = {row: predictor.timings[row].case for row in np.flatnonzero(self._folds == fold).tolist()}
        return {
            row: (
                Prediction(self._timings[row], predicted[row], hold_out=self.hold_out.value),
                priced_on(fitted[case.problem.profile], case),
            )
            for row, case in cases.items()
        }


def withheld(profile: Profile, source: str) -> Profile:
    """The profile with an untuned value, and a wide spread, for each prior that was read from the source."""
    read = {key: constant for key, constant in profile.constants.items() if source in constant.read_from}
    untuned = profile.with_values(
        {key: constant.untuned for key, constant in read.items()}, basis="inferred", source="untuned"
    )
    loosened = {
        key: untuned.constants[key].model_copy(update={"spread": UNTUNED_SPREAD})
        for key, constant in read.items()
        if constant.spread
    }
    return replace(untuned, constants={**untuned.constants, **loosened})


def _without_priors_of(source: str, timings: Sequence[Timing]) -> Predictor:
    profiles = {each: withheld(each, source) for each in {timing.case.problem.profile for timing in timings}}

    def moved(case: Case) -> Case:
        return Case(replace(case.problem, profile=profiles[case.problem.profile]), case.plan)

    untuned = [
        replace(each, case=moved(each.case), reference=each.reference and moved(each.reference))
        for each in timings
    ]
    return Predictor(untuned, constant_parameters(untuned))

"""The whole fit of a target, constants and error model, and its test on shapes that neither has seen."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from tilesat.calibration.fit import Predictor, folds_of
from tilesat.calibration.intervals import Residual, fit_error_model, priced_on
from tilesat.calibration.parameters import Scaling
from tilesat.calibration.regression import Floats, Mask
from tilesat.calibration.timings import Prediction
from tilesat.costmodel.interval import bounds_us, half_width
from tilesat.costmodel.query import Result
from tilesat.costmodel.traits import traits_of
from tilesat.hwprofiles.error_model import ErrorModel

# With fewer, the share of times that an "80%" interval holds could well be 65%.
MIN_SHAPES = 10


class ShippedFit:
    """A fit to some of the predictor's rows, or all. Nothing in it depends on the others' measurements."""

    def __init__(self, predictor: Predictor, rows: Mask | None = None) -> None:
        self._predictor = predictor
        self._rows = np.ones(len(predictor.timings), dtype=bool) if rows is None else rows
        self.estimate = predictor.fit(self._rows)
        self._results = _results(predictor, self.estimate.values)
        self.error_model = self._error_model()

    def predictions(self, rows: Mask) -> dict[int, Prediction]:
        """Of these rows, by their places."""
        predictions = self._predictor.predictions(self.estimate.values.tolist())
        return {
            row: replace(predictions[row], interval_us=self._interval_us(row))
            for row in np.flatnonzero(rows).tolist()
        }

    def _interval_us(self, row: int) -> tuple[float, float] | None:
        if self.error_model is None or self._predictor.timings[row].reference:
            return None
        result = self._results[row]
        return bounds_us(result, half_width(self.error_model, traits_of(result)))

    def _error_model(self) -> ErrorModel | None:
        """From times alone, since a speedup hides their error, and only from those that the fit believes."""
        timings = self._predictor.timings
        times = self._rows & [timing.reference is None and timing.weight > 0 for timing in timings]
        shapes = len({timing.shape for timing in compress(timings, times)})
        if shapes < MIN_SHAPES:
            return None
        residuals = [
            Residual.of(prediction, traits_of(result), prediction.timing.shape)
            for prediction, result in compress(zip(self._left_out(), self._results, strict=True), times)
        ]
        source = f"measurements/{timings[0].case.target.name}.csv: errors on shapes left out of the fit"
        return fit_error_model(residuals, source, shapes)

    def _left_out(self) -> list[Prediction]:
        """Each row, predicted by a refit without its shape. Exact refits would take six times as long."""
        predictor = self._predictor
        refit = predictor.linear_fit(self.estimate.values)
        folds = np.zeros(len(self._rows), dtype=int)
        folds[self._rows] = folds_of(list(compress(predictor.timings, self._rows)))
        return predictor.cross_validate(folds.tolist(), lambda rest: refit(rest & self._rows))


def cross_validated(predictor: Predictor) -> list[Prediction]:
    """Each timing with its interval, from a fit whose constants and error model never saw its shape."""
    folds = np.array(folds_of(predictor.timings))
    found: dict[int, Prediction] = {}
    for fold in np.unique(folds):
        fit = ShippedFit(predictor, folds != fold)
        found |= fit.predictions(folds == fold)
    return [found[row] for row in range(len(folds))]


def _results(predictor: Predictor, values: Floats) -> Sequence[Result]:
    priors = {timing.case.problem.profile.name: timing.case.problem.profile for timing in predictor.timings}
    fitted = {
        name: profile.with_values(Scaling(profile, predictor.parameters)(values))
        for name, profile in priors.items()
    }
    return [priced_on(fitted[timing.case.problem.profile.name], timing.case) for timing in predictor.timings]

"""Fits knobs to timings, for any target, and predicts rows that were left out."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from tilesat.calibration.knobs import Dial, Knob
from tilesat.calibration.regression import Estimate, Floats, Regression, estimate
from tilesat.calibration.timings import Case, Timing
from tilesat.costmodel.algebra import PS_PER_US
from tilesat.hwprofiles.errors import InputError
from tilesat.hwprofiles.profile import Profile

FOLDS = 5
# Wide enough to see past the rounding of rates.
SLOPE_STEP = 0.005
# In log value. A rate that is hidden behind a slower one has no slope, so it is also tried this far away.
JUMPS = (-0.6, -0.3, 0.3, 0.6)


class _Batch:
    """The cases of one profile and target, priced together."""

    def __init__(self, cases: Sequence[Case], knobs: Sequence[Knob]) -> None:
        self._profile: Profile = cases[0].problem.profile
        self._pricer = cases[0].target.pricer([(case.problem, case.plan) for case in cases])
        self._size = len(cases)
        self.dial = Dial(self._profile, knobs)

    def times_us(self, settings: Floats) -> Floats:
        """Not a number, where the settings break a limit that ties two constants together."""
        values = self.dial.values(settings.tolist())
        changed = {key: value for key, value in values.items() if value != self._profile.constants[key].value}
        try:
            self._profile = self._profile.with_values(changed)
        except InputError:
            return np.full(self._size, np.nan)
        return np.array(self._pricer(self._profile), dtype=float) / PS_PER_US


class Predictor:
    """What each timing would have measured, as a function of the knobs' settings."""

    def __init__(self, timings: Sequence[Timing], knobs: Sequence[Knob]) -> None:
        grouped: dict[Hashable, dict[Case, None]] = {}
        for case in (case for timing in timings for case in (timing.case, timing.reference) if case):
            grouped.setdefault((case.problem.profile, case.target.name), {})[case] = None
        self._batches = [_Batch(list(cases), knobs) for cases in grouped.values()]
        ordered = [case for cases in grouped.values() for case in cases]
        position: dict[Case | None, int] = {case: index for index, case in enumerate(ordered)}
        # An absolute time is relative to one microsecond, which is placed after the cases.
        position[None] = len(ordered)
        self._cases = np.array([position[timing.case] for timing in timings])
        self._references = np.array([position[timing.reference] for timing in timings])
        self._host_us = np.array([timing.host_us for timing in timings])

    def __call__(self, settings: Floats) -> Floats:
        return self._combine([batch.times_us(settings) for batch in self._batches])

    def log_slopes(self, settings: Floats) -> Floats:
        """The derivatives of log(prediction). Only the batches that a knob acts on are priced again."""
        unmoved = [batch.times_us(settings) for batch in self._batches]
        # Towards the prior, so never past a limit.
        steps = np.where(settings > 0, -SLOPE_STEP, SLOPE_STEP)

        def moved(index: int) -> Floats:
            nearby = settings.copy()
            nearby[index] += steps[index]
            return self._combine(
                [
                    batch.times_us(nearby) if index in batch.dial.indices else times_us
                    for batch, times_us in zip(self._batches, unmoved, strict=True)
                ]
            )

        ratios = np.column_stack([moved(index) for index in range(len(settings))])
        return np.nan_to_num(np.log(ratios / self._combine(unmoved)[:, None])) / steps

    def _combine(self, batch_times_us: list[Floats]) -> Floats:
        times_us = np.concatenate([*batch_times_us, [1.0]])
        return times_us[self._cases] / times_us[self._references] + self._host_us


def fit(timings: Sequence[Timing], knobs: Sequence[Knob]) -> Estimate:
    """The knobs' most probable settings, for priors that are known to be near them."""
    return estimate(_regression(timings, knobs), np.zeros(len(knobs)))


def fit_from_afar(timings: Sequence[Timing], knobs: Sequence[Knob]) -> Estimate:
    """As `fit`, for a chip that may be far from its profile. It takes a few times as long."""
    start = np.zeros(len(knobs))
    # Otherwise the other knobs would be drawn into making up for the leading ones.
    leading = [index for index, knob in enumerate(knobs) if knob.leads]
    start[leading] = fit(timings, [knobs[index] for index in leading]).parameters
    return estimate(_regression(timings, knobs), start, JUMPS)


def _regression(timings: Sequence[Timing], knobs: Sequence[Knob]) -> Regression:
    predictor = Predictor(timings, knobs)
    measured = np.array([timing.measured for timing in timings])
    return Regression(
        errors=lambda settings: np.log(predictor(settings) / measured),
        slopes=predictor.log_slopes,
        groups=np.unique([timing.group for timing in timings], return_inverse=True)[1],
        weights=np.array([timing.weight for timing in timings]),
        spreads=np.array([knob.spread for knob in knobs]),
        lowest=np.array([knob.lowest for knob in knobs]),
        highest=np.array([knob.highest for knob in knobs]),
    )


@dataclass(frozen=True)
class Prediction:
    timing: Timing
    # In the unit of `timing.measured`, host time included.
    predicted: float

    @property
    def error(self) -> float:
        return self.predicted / self.timing.measured - 1


def predict(timings: Sequence[Timing], knobs: Sequence[Knob], settings: Floats) -> list[Prediction]:
    return list(map(Prediction, timings, Predictor(timings, knobs)(settings).tolist()))


def folds_of(timings: Sequence[Timing], unit_of: Callable[[Timing], Hashable]) -> list[int]:
    """Each timing's fold. Units are dealt out in turn, chip by chip and from small to large."""
    ordered = sorted(
        timings, key=lambda t: (t.case.problem.profile.name, t.case.problem.matmul.macs, t.shape, t.name)
    )
    rank = {unit: index for index, unit in enumerate(dict.fromkeys(map(unit_of, ordered)))}
    return [rank[unit_of(timing)] % FOLDS for timing in timings]


def cross_validate(
    timings: Sequence[Timing],
    knobs: Sequence[Knob],
    unit_of: Callable[[Timing], Hashable] = lambda timing: timing.shape,
    fitter: Callable[[Sequence[Timing], Sequence[Knob]], Estimate] = fit,
) -> list[Prediction]:
    """Each timing, predicted by a fit that saw no row of its unit: by default, of its shape on any chip."""
    folds = np.array(folds_of(timings, unit_of))
    predicted = np.empty(len(timings))
    predictor = Predictor(timings, knobs)
    for fold in np.unique(folds):
        left_out = folds == fold
        seen = [timing for timing, is_left_out in zip(timings, left_out, strict=True) if not is_left_out]
        settings = fitter(seen, knobs).parameters if seen else np.zeros(len(knobs))
        predicted[left_out] = predictor(settings)[left_out]
    return list(map(Prediction, timings, predicted.tolist()))

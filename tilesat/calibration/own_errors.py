"""Puts the errors that a calibration left on a user's timings into the calibrated profile."""

import statistics
from collections.abc import Sequence
from dataclasses import replace

from tilesat.calibration.intervals import Residual, fit_error_model, priced_on, with_widenings
from tilesat.calibration.scores import grouped
from tilesat.calibration.timings import Prediction
from tilesat.costmodel.evidence import evidence_of
from tilesat.costmodel.interval import UNTIMED_VARIANCE, shape_text
from tilesat.costmodel.query import Result
from tilesat.costmodel.traits import traits_of
from tilesat.hwprofiles.error_model import ErrorModel
from tilesat.hwprofiles.profile import Profile

# The fewest independent errors of which the largest bounds the next with a chance of 80%.
MIN_UNITS = 4


def with_own_errors(profile: Profile, held_out: Sequence[Prediction]) -> tuple[Profile, tuple[str, ...]]:
    """Also returns words on the new intervals. Earlier error models are dropped, as the constants moved."""
    by_target = grouped(held_out, lambda timing: timing.case.target.name)
    models = {}
    # An error that was stated for the old constants would hide those found now.
    profile = profile.without([key for key in profile.constants if key.endswith("model_error")])
    for target, predictions in by_target.items():
        if model := _error_model(profile, predictions):
            models[target] = model
    profile = replace(profile, error_models=models)
    return profile, tuple(_remark(profile, target, each) for target, each in by_target.items())


def _error_model(profile: Profile, predictions: Sequence[Prediction]) -> ErrorModel | None:
    shapes = sorted({shape_text(each.timing.case.problem.matmul) for each in predictions})
    by_shape = len(shapes) >= MIN_UNITS
    residuals = [
        Residual.of(
            each,
            traits_of(priced_on(profile, each.timing.case)),
            each.timing.shape if by_shape else each.timing.case,
        )
        for each in predictions
    ]
    if len({each.unit for each in residuals}) < MIN_UNITS:
        return None
    model = fit_error_model(
        with_widenings(residuals, UNTIMED_VARIANCE),
        f"tilesat calibrate, {len(predictions)} timings",
        len(shapes),
    )
    limits = {"timing_digest": profile.timing_digest, "only_shapes": () if by_shape else tuple(shapes)}
    return model.model_copy(update=limits)


def _remark(profile: Profile, target: str, predictions: Sequence[Prediction]) -> str:
    if target not in profile.error_models:
        return f"Too few {target} timings for prediction intervals of your own."
    cases = [each.timing.case for each in predictions]
    before = _median_ratio([priced_on(case.problem.profile, case) for case in cases])
    after = _median_ratio([priced_on(profile, case) for case in cases])
    return (
        f"80% intervals of these {target} plans, as the median of high / low: {before} before, {after} after."
    )


def _median_ratio(results: Sequence[Result]) -> str:
    ratios = [high / low for low, high, _ in (evidence_of(each).interval for each in results) if low and high]
    return f"{statistics.median(ratios):.2f}" if ratios else "none"

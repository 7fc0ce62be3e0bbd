"""Fits a profile to a user's own timings."""

import os
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tilesat.calibration.findings import Finding, findings, tidy
from tilesat.calibration.fit import Prediction, cross_validate, fit_from_afar, predict
from tilesat.calibration.knobs import Dial, Knob, constant_knobs, number_of, slowdown_knob
from tilesat.calibration.own_timings import OwnTimings
from tilesat.calibration.profile_text import profile_text
from tilesat.calibration.scores import Score, score
from tilesat.calibration.views import calibration_view
from tilesat.files import write_text
from tilesat.hwprofiles.errors import InputError
from tilesat.hwprofiles.profile import Profile
from tilesat.tables.sections import as_text

MIN_PLANS = 8
# With fewer shapes, too much would be left out with each; single plans are left out instead.
MIN_SHAPES_TO_LEAVE_OUT = 4
# The starting values have been fitted once already, so each is trusted more than its first prior was.
SPREAD_SHARE = 0.25
LEAST_SPREAD = 0.05
SLOWDOWN_SPREAD = 0.5
# Beyond this factor, either way, a wrong unit is likelier than such a card.
MOST_SLOWDOWN = 20
# A card may also run at another clock while its memory does not.
CLOCK = "clock_mhz"
CLOCK_SPREAD = 0.1
# Launch costs vary with the driver and the way of timing, by several times.
LAUNCH_SPREAD = 1.0
LAUNCH_SUFFIX = "launch_us"
# The timings determine a constant if they narrow its prior to this share, or move it by this many spreads.
DETERMINED_SHARE = 0.7
DETERMINED_SPREADS = 1.0


@dataclass(frozen=True, repr=False)
class Calibration:
    _start: Profile
    _profile: Profile
    # What was left out together: "shapes" or "plans".
    _left_out: str
    # Scores of the starting profile, and of fits that had not seen the row that they predict.
    before: Score
    after: Score
    # How much slower the chip is as a whole. Every duration and rate follows it, the clock too.
    slowdown: float
    # Constants that the timings determine, and those that they do not, which stay near where they were.
    fitted: tuple[str, ...]
    held: tuple[str, ...]
    # Rows by name, each with the reason: timings too far off to be believed, and rows that were not used.
    outliers: tuple[tuple[str, str], ...]
    skipped: tuple[tuple[str, str], ...]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the profile as a file that `hw` accepts."""
        write_text(profile_path(path), [profile_text(self._profile)])

    def __repr__(self) -> str:
        return "".join(as_text(calibration_view(self, self._start, self._profile, self._left_out)))


def profile_path(path: str | os.PathLike[str]) -> Path:
    if not str(path).lower().endswith(".toml"):
        raise InputError(f"a profile's name must end in .toml, or --hw would not take it: {str(path)!r}")
    return Path(path)


def calibrate_profile(own: OwnTimings) -> Calibration:
    _require_enough(own)
    timings = own.timings
    knobs = _knobs(own)
    estimate = fit_from_afar(timings, knobs)
    is_outlier = estimate.outliers.tolist()
    slowdown, *found = findings(knobs, estimate)
    _require_agreement(is_outlier, slowdown.factor)
    fitted = tuple(each.knob.name for each in found if each.knob.name == CLOCK or _is_determined(each))
    by_shape = len({timing.shape for timing in timings}) >= MIN_SHAPES_TO_LEAVE_OUT
    left_out = cross_validate(
        timings, knobs, lambda timing: timing.shape if by_shape else timing.case, fit_from_afar
    )

    def believed(predictions: Sequence[Prediction]) -> Score:
        return score([each for each, wild in zip(predictions, is_outlier, strict=True) if not wild])

    return Calibration(
        _start=own.profile,
        _profile=_turned(own, Dial(own.profile, knobs).values(estimate.parameters.tolist()), fitted),
        _left_out="shapes" if by_shape else "plans",
        before=believed(predict(timings, knobs, np.zeros(len(knobs)))),
        after=believed(left_out),
        slowdown=slowdown.factor,
        fitted=fitted,
        held=tuple(sorted(each.knob.name for each in found if each.knob.name not in fitted)),
        outliers=tuple(
            (each.timing.name, f"measured {each.timing.measured:.4g} us, predicted {each.predicted:.4g} us")
            for each, wild in zip(left_out, is_outlier, strict=True)
            if wild
        ),
        skipped=tuple(own.skipped),
    )


def _require_enough(own: OwnTimings) -> None:
    plans = len({timing.case for timing in own.timings})
    if plans >= MIN_PLANS:
        return
    message = f"too little data: calibration needs at least {MIN_PLANS} different timed plans, not {plans}"
    if own.skipped:
        commonest = statistics.mode(reason for _, reason in own.skipped)
        message += f"; {len(own.skipped)} skipped, most often for this: {commonest}"
    raise InputError(message)


def _require_agreement(is_outlier: Sequence[bool], slowdown: float) -> None:
    if 2 * sum(is_outlier) >= len(is_outlier):
        fault = f"no profile comes within a factor of 2 of {sum(is_outlier)} of the {len(is_outlier)} timings"
    elif not 1 / MOST_SLOWDOWN <= slowdown <= MOST_SLOWDOWN:
        fault = f"the timings would make the chip take {slowdown:.3g}x as long as its profile says"
    else:
        return
    raise InputError(
        f"{fault}: check that measured_us is in microseconds, for one occurrence, and from this kind of chip"
    )


def _knobs(own: OwnTimings) -> list[Knob]:
    """The slowdown first, then one knob a constant."""
    clock = Knob(CLOCK, {(own.profile.constants[CLOCK].origin, CLOCK): 1}, CLOCK_SPREAD, leads=True)
    others = [_with_calibration_prior(knob) for knob in constant_knobs(own.timings) if knob.name != CLOCK]
    return [slowdown_knob(own.profile, SLOWDOWN_SPREAD), clock, *others]


def _with_calibration_prior(knob: Knob) -> Knob:
    if knob.name.endswith(LAUNCH_SUFFIX):
        return replace(knob, spread=LAUNCH_SPREAD, leads=True)
    return replace(knob, spread=max(knob.spread * SPREAD_SHARE, LEAST_SPREAD))


def _is_determined(finding: Finding) -> bool:
    spread = finding.knob.spread
    return (
        finding.uncertainty < DETERMINED_SHARE * spread or abs(finding.setting) > DETERMINED_SPREADS * spread
    )


def _turned(own: OwnTimings, values: Mapping[str, float], fitted: Sequence[str]) -> Profile:
    start, source = own.profile, f"tilesat calibrate, {len(own.timings)} timings"
    moved = {key: tidy(value) for key, value in values.items() if tidy(value) != number_of(start, key)}
    # All at once first: a limit may tie a fitted constant to one that only follows.
    profile = start.with_values(moved, basis="inferred", source=f"{source}: follows the whole chip")
    profile = profile.with_values({key: tidy(values[key]) for key in fitted}, basis="fitted", source=source)
    return replace(profile, description=f"{start.shipped_name or start.name}, calibrated to your timings")

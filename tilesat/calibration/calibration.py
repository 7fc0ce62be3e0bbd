"""Fits a profile to a user's own timings, and tells what was found."""

import math
import os
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from tilesat.calibration.fit import Predictor, folds_of
from tilesat.calibration.own_errors import with_own_errors
from tilesat.calibration.own_timings import OwnTimings
from tilesat.calibration.parameters import (
    LAUNCH_SUFFIX,
    Parameter,
    Scaling,
    constant_parameters,
    number_of,
    significant,
    slowdown_parameter,
)
from tilesat.calibration.regression import Estimate, Mask
from tilesat.calibration.scores import Score, score
from tilesat.calibration.views import SCORE_HEADERS, score_section
from tilesat.files import write_text
from tilesat.hwprofiles.error_model import ERROR_MODELS_KEY
from tilesat.hwprofiles.errors import InputError
from tilesat.hwprofiles.loader import FORMAT_VERSION
from tilesat.hwprofiles.profile import Profile
from tilesat.tables.cells import counted
from tilesat.tables.sections import Section, as_text

MIN_PLANS = 8
# With fewer shapes than this, leaving out a whole shape loses too much, so single plans are left out.
MIN_SHAPES_TO_LEAVE_OUT = 4
# The starting values have been fitted once already, so each is trusted more than its first prior was.
SPREAD_SHARE, LEAST_SPREAD = 0.25, 0.05
SLOWDOWN_SPREAD = 0.5
# Beyond this factor, either way, a wrong unit is likelier than such a card.
MOST_SLOWDOWN = 20
# A card may also run at another clock while its memory does not.
CLOCK, CLOCK_SPREAD = "clock_mhz", 0.1
# Launch costs vary with the driver and the way of timing, by several times.
LAUNCH_SPREAD = 1.0
# A rate that a slower one hides has no slope, so the fit also tries it this far away, in log value.
JUMPS = (-0.6, -0.3, 0.3, 0.6)
# The timings determine a constant if they narrow its prior to this share, or move it by over one spread.
DETERMINED_SHARE = 0.7
_MOST_ROWS_NAMED = 5
_UNSAVED = {"origin", "read_from", "untuned"}
_FILE_HEADER = (
    "# Written by `tilesat calibrate`. Every constant is stated, so newer shipped values do not change it;\n"
    "# `extends` only supplies constants that a later release adds.\n"
)


@dataclass(frozen=True, repr=False)
class Calibration:
    _start: Profile
    _profile: Profile
    # What was left out together: "shapes" or "plans".
    _left_out: str
    # Scores of the starting profile, and of fits that had not seen the row that they predict.
    before: Score
    after: Score
    # How much slower the chip is as a whole. Every duration and rate changes by this factor.
    slowdown: float
    # Constants that the timings determine, and those that they do not, which stay near where they were.
    fitted: tuple[str, ...]
    held: tuple[str, ...]
    # Rows by name, each with the reason: timings too far off to be believed, and rows that were not used.
    outliers: tuple[tuple[str, str], ...]
    skipped: tuple[tuple[str, str], ...]
    # A sentence for each target on what became of its prediction intervals.
    _intervals: tuple[str, ...] = ()
    # What was assumed or skipped in reading the table.
    notes: tuple[str, ...] = ()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the profile as a file that `hw` accepts, and that needs no other file of the user's."""
        profile = self._profile
        entries: dict[str, Any] = {"format_version": FORMAT_VERSION, "description": profile.description}
        if profile.shipped_name:
            entries["extends"] = profile.shipped_name
        entries["kernels"] = profile.kernels
        for key, constant in profile.constants.items():
            entries[key] = constant.model_dump(mode="json", exclude=_UNSAVED, exclude_none=True)
            # An override is held as the text that was typed.
            if (number := number_of(profile, key)) is not None:
                entries[key]["value"] = number
        if models := profile.error_models:
            entries[ERROR_MODELS_KEY] = {target: model.as_table() for target, model in models.items()}
        write_text(profile_path(path), [_FILE_HEADER, tomli_w.dumps(entries)])

    def __repr__(self) -> str:
        return "".join(as_text([self._score_section(), self._constant_section(), *self._row_sections()]))

    def _score_section(self) -> Section:
        data = f"{self.after.rows} timings of {counted(self.after.shapes, 'shape')}"
        title = f"{self._start.name}: {data}, error on {self._left_out} left out of the fit"
        scores = [{"": "before", **asdict(self.before)}, {"": "after", **asdict(self.after)}]
        shown = [name for name in SCORE_HEADERS if getattr(self.after, name) is not None]
        cautions = []
        if self._left_out == "plans":
            cautions.append(
                "So few shapes say little about others: time more shapes before using this profile for them."
            )
        if (self.after.mean_error or 0) >= (self.before.mean_error or 0):
            cautions.append(f"The fit is no better than {self._start.name} on these timings.")
        return replace(score_section(title, scores, [""], shown), footer=[*self._intervals, *cautions])

    def _constant_section(self) -> Section:
        profiles, constants = (self._start, self._profile), self._start.constants
        rows = [
            [key, *(f"{number_of(each, key):.4g}" for each in profiles), constants[key].unit]
            for key in self.fitted
        ]
        footer = [f"The chip as a whole takes {self.slowdown:.3f}x as long; every duration and rate follows."]
        if held := ", ".join(self.held):
            footer.append(
                f"Not determined by these timings, and otherwise held near their starting values: {held}"
            )
        return Section(
            "Fitted", ["constant", "before", "after", "unit"], rows, frozenset({1, 2}), footer=footer
        )

    def _row_sections(self) -> Iterator[Section]:
        named = {"Outliers, in neither the fit nor the errors": self.outliers, "Skipped": self.skipped}
        for title, rows in named.items():
            footer = [f"... and {len(rows) - _MOST_ROWS_NAMED} more."] if len(rows) > _MOST_ROWS_NAMED else []
            if rows:
                yield Section(
                    f"{title}: {len(rows)}", (), rows[:_MOST_ROWS_NAMED], wrapped=True, footer=footer
                )


def profile_path(path: str | os.PathLike[str]) -> Path:
    if not str(path).lower().endswith(".toml"):
        raise InputError(f"a profile's name must end in .toml, or --hw would not take it: {str(path)!r}")
    return Path(path)


def calibrate_profile(own: OwnTimings) -> Calibration:
    _require_enough(own)
    # The folds and the fit then do not depend on the order of the rows.
    timings = sorted(
        own.timings, key=lambda t: (t.group, str(t.case.problem.options), str(t.case.plan), t.measured)
    )
    broad, detailed = _parameters(own)
    coarse, fine = Predictor(timings, broad), Predictor(timings, [*broad, *detailed])

    def fit(rows: Mask | None) -> Estimate:
        # The broad parameters go first, or the others would be drawn into making up for them.
        return fine.fit(rows, np.pad(coarse.fit(rows).values, (0, len(detailed))), JUMPS)

    estimate = fit(None)
    slowdown = math.exp(estimate.values[0])
    _require_agreement(estimate.outliers, slowdown)
    fitted = _determined(fine.parameters, estimate)
    by_shape = len({timing.shape for timing in timings}) >= MIN_SHAPES_TO_LEAVE_OUT
    before = fine.predictions([0] * len(fine.parameters))
    after = fine.cross_validate(folds_of(timings, lambda t: t.shape if by_shape else t.case), fit)
    places = {timing.name: place for place, timing in enumerate(own.timings)}
    believed = list(compress(after, ~estimate.outliers))
    profile = _calibrated(own, Scaling(own.profile, fine.parameters)(estimate.values), fitted)
    profile, intervals = with_own_errors(profile, believed)
    return Calibration(
        _start=own.profile,
        _profile=profile,
        _left_out="shapes" if by_shape else "plans",
        before=score(list(compress(before, ~estimate.outliers))),
        after=score(believed),
        slowdown=slowdown,
        fitted=fitted,
        held=tuple(sorted(each.name for each in fine.parameters[1:] if each.name not in fitted)),
        outliers=tuple(
            (each.timing.name, f"measured {each.timing.measured:.4g} us, predicted {each.predicted:.4g} us")
            for each in sorted(compress(after, estimate.outliers), key=lambda each: places[each.timing.name])
        ),
        skipped=tuple(own.skipped),
        _intervals=intervals,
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


def _require_agreement(outliers: Mask, slowdown: float) -> None:
    if 2 * outliers.sum() >= len(outliers):
        fault = f"no profile comes within a factor of 2 of {outliers.sum()} of the {len(outliers)} timings"
    elif not 1 / MOST_SLOWDOWN <= slowdown <= MOST_SLOWDOWN:
        fault = f"the timings would make the chip take {slowdown:.3g}x as long as its profile says"
    else:
        return
    raise InputError(
        f"{fault}: check that measured_us is in microseconds, for one occurrence, and from this kind of chip"
    )


def _parameters(own: OwnTimings) -> tuple[list[Parameter], list[Parameter]]:
    """Two lists: the broad parameters (the slowdown, the clock and launch costs), and all the others."""
    clock = Parameter(CLOCK, {(own.profile.constants[CLOCK].origin, CLOCK): 1}, CLOCK_SPREAD)
    broad, detailed = [slowdown_parameter(own.profile, SLOWDOWN_SPREAD), clock], []
    for each in constant_parameters(own.timings, LAUNCH_SPREAD):
        if each.name.endswith(LAUNCH_SUFFIX):
            broad.append(each)
        elif each.name != CLOCK:
            detailed.append(replace(each, spread=max(each.spread * SPREAD_SHARE, LEAST_SPREAD)))
    return broad, detailed


def _determined(parameters: Sequence[Parameter], estimate: Estimate) -> tuple[str, ...]:
    """The constants that the timings determine: always the clock, and any that they narrow or move."""
    spreads = np.array([parameter.spread for parameter in parameters])
    is_determined = (estimate.uncertainties < DETERMINED_SHARE * spreads) | (abs(estimate.values) > spreads)
    return (CLOCK, *(each.name for each in compress(parameters[2:], is_determined[2:])))


def _calibrated(own: OwnTimings, constants: Mapping[str, float], fitted: Sequence[str]) -> Profile:
    start, source = own.profile, f"tilesat calibrate, {len(own.timings)} timings"
    rounded = {key: significant(number) for key, number in constants.items()}
    moved = {key: number for key, number in rounded.items() if number != number_of(start, key)}
    # Set all constants together first, because a limit may tie a fitted constant to an unfitted one.
    profile = start.with_values(moved, basis="inferred", source=f"{source}: follows the whole chip")
    profile = profile.with_values({key: rounded[key] for key in fitted}, basis="fitted", source=source)
    return replace(profile, description=f"{start.shipped_name or start.name}, calibrated to your timings")

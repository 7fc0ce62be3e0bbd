"""What a fit found out about each knob."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tilesat.calibration.knobs import Knob
from tilesat.calibration.regression import Estimate

SIGNIFICANT_DIGITS = 4


@dataclass(frozen=True)
class Finding:
    knob: Knob
    setting: float
    # The standard deviation of the setting after the fit, every other knob being free.
    uncertainty: float

    @property
    def factor(self) -> float:
        return math.exp(self.setting)


def findings(knobs: Sequence[Knob], estimate: Estimate) -> list[Finding]:
    prior_precisions = np.diag([knob.spread**-2 for knob in knobs])
    uncertainties = np.sqrt(np.diag(np.linalg.inv(estimate.information + prior_precisions)))
    return list(map(Finding, knobs, estimate.parameters.tolist(), uncertainties.tolist()))


def tidy(value: float) -> float:
    """A fitted value, without the digits that mean nothing."""
    return value if isinstance(value, int) else float(f"{value:.{SIGNIFICANT_DIGITS}g}")

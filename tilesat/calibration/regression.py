"""Robust nonlinear regression with a prior. It knows nothing of chips.

An error is the sum of an offset that its group shares and a scatter of its own. Both, and the prior, have
Student's t tails. The shared offset keeps a sweep of 100 plans from outweighing 100 shapes, and makes the
fit care for the differences inside a sweep, which decide the ranking. The minimum is found by
Levenberg-Marquardt steps on reweighted least squares, with the offsets eliminated. SciPy's `least_squares`
would carry each offset as one more parameter, and assumes a smooth cost where ours has kinks.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]

# In log time. Identical binaries vary by 2-5% between runs.
ROW_SCATTER = 0.03
GROUP_SCATTER = 0.04
DEGREES_OF_FREEDOM = 4
# A row that is still off by more than a factor of two after a fit is dropped, and the fit resumed.
OUTLIER_ERROR = float(np.log(2))

MAX_ROUNDS = 20
MAX_JUMPS = 4
# Jumps are costly, and worth trying only for a row that is off by more than noise.
UNEXPLAINED_ERROR = 0.1
# Slopes are the costly part, so one set serves several reweighted steps.
STEPS_A_ROUND = 3
# In negative log likelihood, where a difference under 1 means little.
SETTLED_GAIN = 0.1
DAMPINGS = (0.0, 1.0, 4.0, 16.0, 64.0, 256.0, 1024.0, 4096.0)
MAX_STEP_LENGTH = 0.7
OFFSET_ROUNDS = 12


@dataclass(frozen=True)
class Regression:
    # From parameters to each row's log(predicted / measured), and to its derivatives (rows by parameters).
    errors: Callable[[Floats], Floats]
    slopes: Callable[[Floats], Floats]
    # For each row: its group, counted from 0, and how many rows it counts for.
    groups: NDArray[np.intp]
    weights: Floats
    # For each parameter: the scale of its prior, which is centred on 0, and its limits.
    spreads: Floats
    lowest: Floats
    highest: Floats


@dataclass(frozen=True)
class Estimate:
    parameters: Floats
    # What the rows alone say about the parameters, as an inverse covariance.
    information: Floats
    outliers: NDArray[np.bool_]


@dataclass(frozen=True)
class _Point:
    parameters: Floats
    errors: Floats
    row_precisions: Floats
    offset_precisions: Floats
    loss: float


def estimate(regression: Regression, start: Floats, jumps: Sequence[float] = ()) -> Estimate:
    """The minimum below `start`. `jumps` are tried in each parameter alone, before and after a descent."""
    point, information = _descend(
        regression, _jumped(regression, _point(regression, start), jumps).parameters
    )
    if (better := _jumped(regression, point, jumps)) is not point:
        point, information = _descend(regression, better.parameters)
    outliers = np.abs(point.errors) > OUTLIER_ERROR
    if outliers.any():
        kept = replace(regression, weights=np.where(outliers, 0.0, regression.weights))
        point, information = _descend(kept, point.parameters)
    return Estimate(point.parameters, information, outliers)


def _loss(values: Floats, scale: Floats | float) -> Floats:
    return (DEGREES_OF_FREEDOM + 1) / 2 * np.log1p((values / scale) ** 2 / DEGREES_OF_FREEDOM)


def _precision(values: Floats, scale: Floats | float) -> Floats:
    """The least-squares weight that has the slope of `_loss` at these values."""
    return (DEGREES_OF_FREEDOM + 1) / (DEGREES_OF_FREEDOM * scale**2 + values**2)


def _point(regression: Regression, parameters: Floats) -> _Point:
    errors, groups = regression.errors(parameters), regression.groups
    row_precisions = regression.weights / ROW_SCATTER**2
    offset_precisions = np.full(groups.max() + 1, 1 / GROUP_SCATTER**2)
    for _ in range(OFFSET_ROUNDS):
        totals = np.bincount(groups, row_precisions) + offset_precisions
        offsets = np.bincount(groups, row_precisions * errors) / totals
        scatter = errors - offsets[groups]
        row_precisions = regression.weights * _precision(scatter, ROW_SCATTER)
        offset_precisions = _precision(offsets, GROUP_SCATTER)
    loss = (
        regression.weights @ _loss(scatter, ROW_SCATTER)
        + _loss(offsets, GROUP_SCATTER).sum()
        + _loss(parameters, regression.spreads).sum()
    )
    return _Point(parameters, errors, row_precisions, offset_precisions, float(loss))


def _jumped(regression: Regression, point: _Point, jumps: Sequence[float]) -> _Point:
    for _ in range(MAX_JUMPS):
        if not np.any((np.abs(point.errors) > UNEXPLAINED_ERROR) & (np.abs(point.errors) < OUTLIER_ERROR)):
            break
        best = min(_neighbours(regression, point, jumps), key=lambda each: each.loss, default=point)
        if best.loss > point.loss - SETTLED_GAIN:
            break
        point = best
    return point


def _neighbours(regression: Regression, point: _Point, jumps: Sequence[float]) -> Iterator[_Point]:
    for direction in np.eye(len(point.parameters)):
        for jump in jumps:
            moved = np.clip(point.parameters + jump * direction, regression.lowest, regression.highest)
            if np.isfinite((neighbour := _point(regression, moved)).loss):
                yield neighbour


def _normal_equations(regression: Regression, point: _Point, slopes: Floats) -> tuple[Floats, Floats]:
    """The rows' curvature and gradient in the parameters, with every group's offset at its best."""
    columns = np.column_stack([slopes, point.errors])
    weighted = columns * point.row_precisions[:, None]
    group_sums = np.column_stack([np.bincount(regression.groups, column) for column in weighted.T])
    totals = np.bincount(regression.groups, point.row_precisions) + point.offset_precisions
    products = columns.T @ weighted - group_sums.T @ (group_sums / totals[:, None])
    return products[:-1, :-1], products[:-1, -1]


def _step(regression: Regression, point: _Point, information: Floats, gradient: Floats) -> _Point:
    """A better point, or this one. Costs have kinks, so damping grows for as long as that helps."""
    here = point.parameters
    prior_precisions = _precision(here, regression.spreads)
    gradient = gradient + prior_precisions * here
    free = np.where(gradient > 0, here > regression.lowest, here < regression.highest)
    best = point
    for damping in DAMPINGS:
        curvature = information + np.diag(prior_precisions + damping / regression.spreads**2)
        step = np.zeros_like(here)
        step[free] = -np.linalg.solve(curvature[np.ix_(free, free)], gradient[free])
        step /= max(1.0, np.abs(step).max() / MAX_STEP_LENGTH)
        trial = _point(regression, np.clip(here + step, regression.lowest, regression.highest))
        if trial.loss < best.loss:
            best = trial
        elif best is not point:
            break
    return best


def _descend(regression: Regression, start: Floats) -> tuple[_Point, Floats]:
    point = _point(regression, start)
    for _ in range(MAX_ROUNDS):
        earlier, slopes = point, regression.slopes(point.parameters)
        for _ in range(STEPS_A_ROUND):
            information, gradient = _normal_equations(regression, point, slopes)
            last_loss, point = point.loss, _step(regression, point, information, gradient)
            if last_loss - point.loss < SETTLED_GAIN:
                break
        if earlier.loss - point.loss < SETTLED_GAIN:
            break
    return point, information

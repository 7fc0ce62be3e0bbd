"""Robust nonlinear regression with a prior, on SciPy's `least_squares`. This file knows nothing of chips.

An error is the sum of an offset that its group shares and a scatter of its own. Both, and the prior, have
Student's t tails. The shared offset keeps a sweep of 100 plans from outweighing 100 shapes, and makes the
fit care for the differences inside a sweep, which decide the ranking. The offsets are solved for at each
point (variable projection), so SciPy sees only the parameters.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]

# In log time. Identical binaries vary by 2-5% between runs.
ROW_SCATTER = 0.03
GROUP_SCATTER = 0.04
DEGREES_OF_FREEDOM = 4
# A row that is still off by more than a factor of two after a fit is dropped, and the fit resumed.
OUTLIER_ERROR = float(np.log(2))
# Jumps are costly, and worth trying only for a row that is off by more than noise.
UNEXPLAINED_ERROR = 0.1
MAX_JUMPS = 4
# The loss is a negative log likelihood. A gain under this, or under this share of it, means little.
SETTLED_GAIN, SETTLED_SHARE = 0.5, 0.0005
# A Jacobian costs as much as one step for each parameter, so it serves several steps.
MAX_JACOBIANS, STEPS_PER_JACOBIAN = 20, 8
TRUST_RADIUS_SPREADS = 3
OFFSET_ITERATIONS = 12


@dataclass(frozen=True)
class Estimate:
    values: Floats
    # The standard deviation of each value after the fit, every other one being free.
    uncertainties: Floats
    outliers: Mask


@dataclass(frozen=True)
class Regression:
    # From the parameters' values to each row's error, and to its derivatives (rows by parameters).
    errors: Callable[[Floats], Floats]
    jacobian: Callable[[Floats], Floats]
    # For each row: its group, counted from 0, and how many rows it counts for.
    groups: NDArray[np.intp]
    weights: Floats
    # For each parameter: the scale of its prior, which is centred on 0, and its lowest and highest value.
    spreads: Floats
    bounds: Floats

    def estimate(self, start: Floats, jumps: Sequence[float] = ()) -> Estimate:
        """The minimum reached from `start`. `jumps` are tried in each parameter, around the descent."""
        found = self._descend(self._jump(start, jumps))
        if (better := self._jump(found.values, jumps)) is not found.values:
            found = self._descend(better)
        if not found.outliers.any():
            return found
        rest = replace(self, weights=self.weights * ~found.outliers)
        return replace(rest._descend(found.values), outliers=found.outliers)

    def _descend(self, values: Floats) -> Estimate:
        for _ in range(MAX_JACOBIANS):
            loss = self._loss(values)
            values, scaled_jacobian = self._least_squares(values, loss)
            if loss - self._loss(values) < max(SETTLED_GAIN, SETTLED_SHARE * loss):
                break
        of_rows = scaled_jacobian[: -len(values)]
        covariance = np.linalg.inv(of_rows.T @ of_rows + np.diag(self.spreads**-2))
        return Estimate(values, np.sqrt(np.diag(covariance)), np.abs(self.errors(values)) > OUTLIER_ERROR)

    def _least_squares(self, start: Floats, loss: float) -> tuple[Floats, Floats]:
        """A few steps with the Jacobian at `start`. Also returns the reweighted residuals' Jacobian."""
        from scipy.optimize import least_squares

        columns = list(zip(self.jacobian(start).T, np.eye(len(start)), strict=True))

        def jacobian(step: Floats) -> Floats:
            shares = self._offset_shares(self.errors(start + step))
            return np.column_stack([self._standardised(shares, *column) for column in columns])

        # SciPy sizes its first trust region by the starting point, unless that is 0 and inside the bounds.
        found = least_squares(
            lambda step: self._residuals(start + step),
            np.zeros(len(start)),
            jacobian,
            bounds=self.bounds - start + [[-1e-6], [1e-6]],
            x_scale=TRUST_RADIUS_SPREADS * self.spreads,
            loss=self._student_loss,
            ftol=SETTLED_GAIN / 3 / max(loss, 1),
            max_nfev=STEPS_PER_JACOBIAN,
        )
        return np.clip(start + found.x, *self.bounds), found.jac

    def _jump(self, values: Floats, jumps: Sequence[float]) -> Floats:
        moves = [jump * direction for direction in np.eye(len(values)) for jump in jumps]
        for _ in range(MAX_JUMPS):
            errors = np.abs(self.errors(values))
            if not np.any((errors > UNEXPLAINED_ERROR) & (errors < OUTLIER_ERROR)):
                break
            best = min([values, *(np.clip(values + move, *self.bounds) for move in moves)], key=self._loss)
            if self._loss(values) - self._loss(best) < SETTLED_GAIN:
                break
            values = best
        return values

    def _offset_shares(self, errors: Floats) -> Floats:
        """The share of each row's error in its group's most probable offset."""
        of_rows, of_offsets = self.weights / ROW_SCATTER**2, np.array(1 / GROUP_SCATTER**2)
        for _ in range(OFFSET_ITERATIONS):
            shares = of_rows / (np.bincount(self.groups, of_rows) + of_offsets)[self.groups]
            offsets = np.bincount(self.groups, shares * errors)
            of_rows = self.weights * _precision((errors - offsets[self.groups]) ** 2, ROW_SCATTER)
            of_offsets = _precision(np.square(offsets, dtype=float), GROUP_SCATTER)
        return shares

    def _standardised(self, shares: Floats, errors: Floats, values: Floats) -> Floats:
        """The rows' scatter, the groups' offsets and the parameters, each in units of its own scale."""
        offsets = np.bincount(self.groups, shares * errors)
        scatter = errors - offsets[self.groups]
        return np.concatenate([scatter / ROW_SCATTER, offsets / GROUP_SCATTER, values / self.spreads])

    def _residuals(self, values: Floats) -> Floats:
        errors = self.errors(values)
        return self._standardised(self._offset_shares(errors), errors, values)

    def _student_loss(self, squares: Floats) -> Floats:
        """The loss and two derivatives. The second is left at 0, so each step is reweighted least squares."""
        weights = np.pad(self.weights, (0, len(squares) - len(self.weights)), constant_values=1)
        losses = (DEGREES_OF_FREEDOM + 1) * np.log1p(squares / DEGREES_OF_FREEDOM)
        return weights * np.array([losses, _precision(squares, 1), np.zeros_like(squares)])

    def _loss(self, values: Floats) -> float:
        return float(self._student_loss(self._residuals(values) ** 2)[0].sum() / 2)


def _precision(squares: Floats, scale: float) -> Floats:
    """The least-squares weight that has the slope of the Student's t loss at these residuals."""
    return (DEGREES_OF_FREEDOM + 1) / (DEGREES_OF_FREEDOM * scale**2 + squares)

import numpy as np
import pytest

from tilesat.calibration.regression import Regression, estimate


def linear(design, truth, *, disturbance=0.0, groups=None, spread=0.5, highest=9.0):
    design = np.array(design, dtype=float)
    rows, parameters = design.shape
    regression = Regression(
        errors=lambda x: design @ (x - truth) + disturbance,
        slopes=lambda x: design,
        groups=np.arange(rows) if groups is None else np.array(groups),
        weights=np.ones(rows),
        spreads=np.full(parameters, spread),
        lowest=np.full(parameters, -9.0),
        highest=np.full(parameters, highest),
    )
    return estimate(regression, np.zeros(parameters))


DESIGN = np.random.default_rng(1).uniform(size=(40, 3))
TRUTH = np.array([0.3, -0.2, 0.9])


def test_exact_rows_give_back_the_parameters():
    assert linear(DESIGN, TRUTH).parameters == pytest.approx(TRUTH, abs=0.01)


def test_wild_rows_are_named_and_move_nothing():
    disturbance = np.zeros(40)
    disturbance[[3, 17]] = np.log([10, 0.1])
    found = linear(DESIGN, TRUTH, disturbance=disturbance)
    assert np.flatnonzero(found.outliers).tolist() == [3, 17]
    assert found.parameters == pytest.approx(TRUTH, abs=0.01)


def test_a_parameter_that_no_row_depends_on_stays_at_its_prior():
    found = linear(DESIGN * [1, 0, 1], TRUTH)
    assert found.parameters[1] == 0
    assert found.information[1, 1] == 0


def test_a_limit_holds_and_the_other_parameters_make_up_for_it():
    found = linear(DESIGN, TRUTH, highest=0.7)
    assert found.parameters[2] == 0.7
    assert found.parameters[:2].sum() > TRUTH[:2].sum()


def test_one_long_sweep_does_not_outweigh_many_shapes():
    disturbance = np.r_[np.full(100, 0.1), np.zeros(20)]
    groups = [0] * 100 + list(range(1, 21))
    found = linear(np.ones((120, 1)), np.zeros(1), disturbance=disturbance, groups=groups)
    assert abs(found.parameters[0]) < 0.01


def test_a_jump_finds_a_limit_that_has_no_slope_at_the_start():
    def errors(x):
        return np.full(10, max(0.0, x[0] - 0.2) - 0.4)

    regression = Regression(
        errors,
        lambda x: np.full((10, 1), float(x[0] > 0.2)),
        np.arange(10),
        np.ones(10),
        *np.array([[0.5], [-9.0], [9.0]]),
    )
    assert estimate(regression, np.zeros(1)).parameters == [0]
    assert estimate(regression, np.zeros(1), jumps=[0.3]).parameters == pytest.approx([0.6], abs=0.01)

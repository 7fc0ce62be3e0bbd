import numpy as np
import pytest

from tilesat.calibration.regression import Regression


def linear(design, truth, *, disturbance=0.0, groups=None, spread=0.5, lowest=-9.0, highest=9.0):
    design = np.array(design, dtype=float)
    rows, parameters = design.shape
    regression = Regression(
        errors=lambda x: design @ (x - truth) + disturbance,
        jacobian=lambda x: design,
        groups=np.arange(rows) if groups is None else np.array(groups),
        weights=np.ones(rows),
        spreads=np.full(parameters, spread),
        bounds=np.outer([lowest, highest], np.ones(parameters)),
    )
    return regression.estimate(np.zeros(parameters))


DESIGN = np.random.default_rng(1).uniform(size=(40, 3))
TRUTH = np.array([0.3, -0.2, 0.9])


def test_exact_rows_give_back_the_parameters():
    assert linear(DESIGN, TRUTH).values == pytest.approx(TRUTH, abs=0.01)


def test_wild_rows_are_named_and_move_nothing():
    disturbance = np.zeros(40)
    disturbance[[3, 17]] = np.log([10, 0.1])
    found = linear(DESIGN, TRUTH, disturbance=disturbance)
    assert np.flatnonzero(found.outliers).tolist() == [3, 17]
    assert found.values == pytest.approx(TRUTH, abs=0.01)


def test_a_parameter_that_no_row_depends_on_stays_at_its_prior():
    found = linear(DESIGN * [1, 0, 1], TRUTH)
    assert found.values[1] == pytest.approx(0, abs=1e-9)
    assert found.uncertainties[1] == pytest.approx(0.5)
    assert found.uncertainties[0] < 0.05


def test_a_limit_holds_and_the_other_parameters_make_up_for_it():
    found = linear(DESIGN, TRUTH, highest=0.7)
    assert 0.699 < found.values[2] <= 0.7
    assert found.values[:2].sum() > TRUTH[:2].sum()


def test_a_parameter_leaves_the_limit_that_it_starts_on():
    assert linear(DESIGN, abs(TRUTH), lowest=0).values == pytest.approx(abs(TRUTH), abs=0.01)


def test_one_long_sweep_does_not_outweigh_many_shapes():
    disturbance = np.r_[np.full(100, 0.1), np.zeros(20)]
    groups = [0] * 100 + list(range(1, 21))
    found = linear(np.ones((120, 1)), np.zeros(1), disturbance=disturbance, groups=groups)
    assert abs(found.values[0]) < 0.01


def test_a_jump_finds_a_limit_that_has_no_slope_at_the_start():
    def errors(x):
        return np.full(10, max(0.0, x[0] - 0.2) - 0.4)

    regression = Regression(
        errors,
        lambda x: np.full((10, 1), float(x[0] > 0.2)),
        np.arange(10),
        np.ones(10),
        np.array([0.5]),
        np.array([[-9.0], [9.0]]),
    )
    assert regression.estimate(np.zeros(1)).values == [0]
    assert regression.estimate(np.zeros(1), jumps=[0.3]).values == pytest.approx([0.6], abs=0.01)

"""The times of layout conversions, against the published timings."""

import pytest

from studies.common.conversions import CHIPS, FIRST_GUESSES, error_table, fitted, shipped_chip, timings


@pytest.mark.parametrize("architecture", CHIPS)
def test_the_shipped_constants_are_the_fit(architecture):
    chip = shipped_chip(architecture)
    refitted = fitted(chip, timings(architecture))
    for name in FIRST_GUESSES:
        assert getattr(chip, name) == pytest.approx(getattr(refitted, name), rel=0.02), name


@pytest.mark.parametrize(("architecture", "most"), [("blackhole", 0.15), ("wormhole", 0.42)])
def test_the_error_on_shapes_that_the_fit_did_not_see(architecture, most):
    assert error_table(architecture).loc["all", "shapes left out"] < most

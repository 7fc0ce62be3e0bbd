"""What we claim over the Ascend stock operators, against their published times."""

from functools import cache

import pytest

from studies import stock_operator
from studies.stock_operator import FLOATS, GROUPS, W8A8


@cache
def scores(kind):
    rows = stock_operator.timings()
    return stock_operator.scores(stock_operator.compared(rows[rows.kind == kind]))


@pytest.mark.parametrize(
    ("kind", "rows", "most_error"), [(FLOATS, 790, 0.15), (W8A8, 35, 0.15), (GROUPS, 12, 0.2)]
)
def test_the_baseline_takes_about_as_long_as_the_operator(kind, rows, most_error):
    assert scores(kind)["rows"] == rows
    assert scores(kind)["baseline_error"] <= most_error


def test_few_plans_called_faster_are_no_quicker_than_the_measured_time():
    floats = scores(FLOATS)
    assert floats["faster"] >= 8
    assert floats["faster_not_quicker"] <= 0.15
    assert scores(W8A8)["faster_not_quicker"] == scores(GROUPS)["faster_not_quicker"] == 0


@pytest.mark.parametrize("kind", [FLOATS, W8A8])
def test_hardly_any_measured_time_beats_the_lower_bound(kind):
    assert scores(kind)["under_lower_bound"] <= 0.02

from dataclasses import replace

import pytest

from tilesat.calibration.scores import score
from tilesat.calibration.timings import Case, Prediction, Timing
from tilesat.costmodel.matmul import Matmul
from tilesat.costmodel.problem import Problem
from tilesat.hwprofiles.loader import load_profile

PROFILE = load_profile("ascend-910b3")


def sweep(*measured_and_predicted, m=32, group="run"):
    problem = Problem(Matmul(m, 32, 32), PROFILE, "", None)
    return [
        Prediction(Timing(f"{group} {m} {plan}", Case(problem, plan), measured, group), predicted)
        for plan, (measured, predicted) in enumerate(measured_and_predicted)
    ]


def test_errors_are_relative_to_the_measurement_and_of_every_row():
    plain, *hosted = sweep((100, 110), (200, 140), (100, 120))
    found = score([plain, *(replace(each, timing=replace(each.timing, host_us=30)) for each in hosted)])
    assert (found.rows, found.error_rows) == (3, 3)
    assert (found.mean_error, found.worst_error) == pytest.approx((0.2, 0.3))


def test_only_pairs_that_differ_by_more_than_5_percent_count_and_a_tie_is_wrong():
    found = score(sweep((100, 2), (104, 1), (120, 2)))
    assert (found.pairs, found.pairs_in_order) == (2, 0.5)


def test_pairs_stay_within_one_shape_and_one_run():
    found = score(sweep((100, 1)) + sweep((200, 2), m=64) + sweep((300, 3), group="another day"))
    assert (found.pairs, found.pairs_in_order) == (0, None)


def test_regret_is_a_geometric_mean_over_sweeps_of_five_plans():
    misled = sweep((144, 1), (130, 2), (121, 3), (150, 4), (160, 5), (100, 6))
    right = sweep(*[(100 + 10 * rank, rank) for rank in range(5)], m=64)
    short = sweep((500, 1), (100, 2), (100, 3), (100, 4), m=96)
    found = score(misled + right + short)
    assert (found.sweeps, found.first_pick_regret, found.best_of_five_regret) == pytest.approx((2, 0.2, 0.1))


def test_a_tie_for_first_pick_gets_the_slower_plan():
    found = score(sweep((100, 1), (110, 1), (200, 2), (200, 2), (200, 2)))
    assert found.first_pick_regret == pytest.approx(0.1)

import pandas as pd
import pytest

import tilesat
from studies.common import short_lists
from studies.common.runner import RESULTS
from studies.common.short_lists import LISTS, Timed, mean_regrets, regret_table, short_list
from tilesat.calibration.timings import Prediction, Timing, case_of
from tilesat.tables.queries import read_query

SPLIT_K = {"m": 1024, "k": 32768, "n": 1536, "dtype": "fp16", "hw": "ascend-910b3", "kernel": "matmul-v3"}
SWEEP = [
    Timed(100, 95, 110, (0, 4, 8)),
    Timed(101, 96, 90, (0, 4, 8)),
    Timed(102, 97, 109, (0, 5, 8)),
    Timed(103, 98, 108, (0, 5, 9)),
    Timed(104, 99, 107, (1, 4, 8)),
    Timed(120, 80, 106, (0, 4, 16)),
]


@pytest.mark.parametrize(
    ("name", "predicted_us"),
    [
        ("--top 5", [100, 102, 103]),
        ("Two fields apart", [100, 103, 104]),
        ("Unlike plans favoured", [100, 104, 102]),
        ("By time_low_us", [120, 100, 102]),
    ],
)
def test_each_list_takes_its_own_plans_and_never_two_of_one_class(name, predicted_us):
    assert [plan.predicted_us for plan in short_list(SWEEP, LISTS[name][0], 3)] == predicted_us


def test_a_list_misses_what_lies_beyond_its_end():
    """The times are made up: the solver's sixth plan takes half as long as the others."""
    rows = tilesat.solve(m=512, k=512, n=512, hw="wormhole-n150", top=6).rows
    timings = [Timing("", case_of(read_query(row)), 1 if row["rank"] == 6 else 2, "run") for row in rows]
    (sweep,) = short_lists.regrets(
        [Prediction(*each) for each in zip(timings, range(1, 7), strict=True)]
    ).iloc
    assert (sweep["plans"], sweep["--top 5"]) == (6, 1)


def test_the_top_five_try_holding_either_operand_of_a_split_k_plan():
    rows = tilesat.solve(**SPLIT_K, top=5, pins={"baseM": 128, "baseN": 128}).rows
    assert {row["stepN"] == 1 for row in rows if row["strategy"] == "deterministic_split_k"} == {True, False}


def test_no_other_list_is_clearly_better_than_the_top_five_as_the_manual_says():
    sweeps = pd.read_csv(RESULTS / "accuracy" / "short_lists.csv")
    assert regret_table(sweeps) in short_lists.DOC.read_text(encoding="utf-8"), "stale: run `make results`"
    for _, some in sweeps.groupby("target"):
        means = mean_regrets(some)
        assert means["--top 5"] <= min(0.01, min(means.values()) + 0.002)

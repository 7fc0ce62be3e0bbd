"""A gain inside the model's error is marked as such, wherever a speedup is shown."""

import pytest

from support.commands import TARGETS, as_json, table_file, tilesat
from tilesat.costmodel.registry import target_for
from tilesat.hwprofiles.loader import load_profile, shipped_error_model
from tilesat.hwprofiles.names import profile_names
from tilesat.tables.cells import speedup_verdict
from tilesat.tables.table import Table
from tilesat.tables.totals import totals

SHAPE = "-m 256 -k 512 -n 512"


@pytest.mark.parametrize(
    ("speedup", "verdict"),
    [
        (1.0, "within_error"),
        (1.09, "within_error"),
        (0.92, "within_error"),
        (1.11, "faster"),
        (0.9, "slower"),
    ],
)
def test_the_verdict_under_an_error_of_a_tenth(speedup, verdict):
    assert speedup_verdict(speedup, 0.1) == verdict


def test_there_is_no_verdict_without_a_baseline_or_an_error():
    assert speedup_verdict(None, 0.1) is speedup_verdict(1.5, None) is None


@pytest.mark.parametrize("name", profile_names())
def test_every_shipped_kernel_takes_its_error_from_the_timings(name):
    profile = load_profile(name)
    for kernel, chip in profile.chips.items():
        assert chip.stated_error is None
        assert 0.02 < shipped_error_model(target_for(kernel).name).mean_errors[profile.design] < 0.2


@pytest.mark.parametrize("flags", TARGETS)
def test_rows_totals_and_solve_follow_the_profiles_error(flags, tmp_path):
    _, chip, *kernel = flags.split()
    key = "cooperative_model_error" if chip.startswith("blackhole") and not kernel else "model_error"
    table = table_file(tmp_path, "m,k,n", "32,256,160")
    (row,) = as_json(f"batch --hw {chip}@{key}=10", *kernel, table).rows
    assert (row["model_error"], row["speedup_verdict"]) == (10, "within_error")
    listing = tilesat(f"batch --hw {chip}@{key}=10", *kernel, table).out
    assert f"~{row['speedup']:.2f}x" in listing and "x, within the model's error" in listing
    explained = tilesat(f"solve -m 32 -k 256 -n 160 --hw {chip}@{key}=10", *kernel).out
    assert "x, within the model's error" in " ".join(explained.split())


def test_a_large_gain_is_not_marked():
    (row,) = as_json(f"solve {SHAPE} --hw blackhole-p150a").rows
    assert row["speedup"] > 2 and row["speedup_verdict"] == "faster"
    assert "model's error" not in tilesat(f"solve {SHAPE} --hw blackhole-p150a").out


def test_a_total_is_judged_by_its_own_speedup():
    rows = [{"count": 100, "time_us": 10, "baseline_us": 10}, {"count": 1, "time_us": 10, "baseline_us": 30}]
    rows = [row | {"model_error": 0.1} for row in rows]
    verdicts = [totals(Table((), some)).rows[0]["speedup_verdict"] for some in (rows, rows[1:])]
    assert verdicts == ["within_error", "faster"]

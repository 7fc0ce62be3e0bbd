import math
import random
import statistics
from functools import cache
from pathlib import Path

import pytest

import tilesat
from support import commands
from support.synthetic import TIMED, planned_rows, slower_us, with_times
from tilesat.calibration.intervals import Residual, fit_error_model, with_widenings
from tilesat.costmodel.interval import half_width
from tilesat.costmodel.traits import Traits
from tilesat.hwprofiles.errors import InputError
from tilesat.hwprofiles.loader import load_profile

HW, KERNEL = "blackhole-p150a-140", "ttnn"
SHAPE = {"m": 2048, "k": 4096, "n": 4096}
TIMED_BLOCK = {"baseM": 256, "baseN": 256, "baseK": 64}
EARLIER_PROFILE = Path(__file__).parents[2] / "data" / "calibrated" / "ascend-910b3-format-1.toml"


def traits(kind):
    return Traits("design", (f"kind={kind}",), ())


def residual(error, its_traits, shape):
    return Residual(error, its_traits, shape, shape, error)


def fitted(residuals):
    return fit_error_model(with_widenings(residuals, 2), "a test", len({each.unit for each in residuals}))


def test_each_kind_of_plan_gets_the_width_of_its_own_errors():
    noise, scatter = random.Random(0), {"easy": 0.04, "hard": 0.16}
    kinds = [*scatter] * 300
    model = fitted([residual(noise.gauss(0, scatter[k]), traits(k), shape) for shape, k in enumerate(kinds)])
    for kind, deviation in scatter.items():
        coverage = 2 * statistics.NormalDist(0, deviation).cdf(half_width(model, traits(kind))) - 1
        assert coverage == pytest.approx(0.8, abs=0.1)
    assert half_width(model, traits("new")) > half_width(model, traits("easy")) * 2


def test_one_width_serves_where_the_kinds_of_plan_err_alike():
    noise, kinds = random.Random(0), list("abcdefgh") * 20
    assert not fitted(
        [residual(noise.gauss(0, 0.1), traits(k), shape) for shape, k in enumerate(kinds)]
    ).factors


def test_one_long_sweep_that_fits_well_does_not_vouch_for_other_shapes():
    alone = [residual(0.01 * shape, traits("a"), shape) for shape in range(1, 21)]
    sweep = [residual(0.001, traits("a"), 0)] * 500
    assert half_width(fitted(alone + sweep), traits("a")) >= 0.13


def ratio(row):
    return row["time_high_us"] / row["time_low_us"]


def upward(row):
    """The roofline may cut the low end short."""
    return row["time_high_us"] / row["time_us"]


def on_950(**changes):
    return tilesat.solve(**{**SHAPE, "hw": "ascend-950pr", "pins": TIMED_BLOCK, **changes})


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"dtype": "int8"}, "types=int8*int8"),
        ({"hw": "ascend-950dt"}, "chip=ascend-950dt"),
        ({"hw": "ascend-950pr@clock_mhz=1500"}, "these constants"),
        ({"pins": {**TIMED_BLOCK, "strategy": "streamk"}, "m": 256, "k": 32768, "n": 256}, "streamk"),
    ],
)
def test_what_was_never_timed_widens_the_interval_and_is_named(changes, named):
    familiar, strange = on_950(), on_950(**changes)
    assert math.log(upward(strange)) > 1.2 * math.log(upward(familiar))
    assert named in strange.interval_basis
    assert named not in familiar.interval_basis


def test_a_block_that_was_never_timed_widens_it_less():
    familiar, strange = on_950(), on_950(pins={**TIMED_BLOCK, "baseM": 80})
    assert upward(familiar) < upward(strange)
    assert "baseM=65..90" in strange.interval_basis


def test_a_choice_that_only_limits_the_search_leaves_a_plans_interval_alone():
    free = tilesat.solve(**SHAPE, hw=HW, kernel=KERNEL)
    limited = tilesat.solve(**SHAPE, hw=f"{HW}@l1_reserved=64", kernel=KERNEL, op="any", pins=free.plan)
    assert (limited.time_low_us, limited.time_high_us) == (free.time_low_us, free.time_high_us)


def test_the_timings_of_one_16_bit_float_speak_for_the_other():
    assert "types" not in on_950(dtype="bf16").interval_basis + on_950(dtype="fp16").interval_basis


def test_a_preset_does_not_make_a_plan_less_familiar():
    rows = tilesat.batch("minicpm5-1b", hw=HW, preset="tt-transformers", tokens=32)
    assert not any("preset" in basis for basis in rows.interval_basis)


def test_the_interval_holds_the_prediction_and_stops_at_the_roofline():
    row = on_950(m=8192, k=8192, n=8192, hw="ascend-950dt")
    assert row.time_low_us < row.time_us < row.time_high_us
    assert row.time_low_us == pytest.approx(min(row.lower_bound_us, 0.98 * row.time_us), rel=0.001)


def test_solve_and_the_tables_show_it():
    flags = "-m 512 -k 1536 -n 4608 --hw ascend-910b3"
    (row,) = commands.as_json(f"solve {flags}").rows
    shown = commands.tilesat(f"solve {flags} --top 2").out
    assert f"{row['time_low_us']:.2f} to {row['time_high_us']:.2f} us on silicon" in shown
    assert f"{row['time_low_us']:.1f}-{row['time_high_us']:.1f}" in shown
    assert "80% interval" in commands.tilesat("batch minicpm5-1b --tokens 1 --hw ascend-910b3").out


def test_a_kernel_with_too_few_timings_has_none_and_says_so():
    found = tilesat.solve(m=32, k=256, n=256, hw=HW, kernel="cooperative")
    assert (found.time_low_us, found.time_high_us) == (None, None)
    assert "too few shapes" in found.interval_basis
    assert "too few shapes" in found.explain()


@cache
def calibration(kernel):
    rows, noise = planned_rows(HW, kernel)[:TIMED], random.Random(3)
    measured_us = [time_us * noise.gauss(1, 0.02) for time_us in slower_us(rows, HW)]
    return tilesat.calibrate(with_times(rows, measured_us), hw=HW)


@pytest.fixture
def card(tmp_path):
    calibration(KERNEL).save(tmp_path / "card.toml")
    return tmp_path / "card.toml"


def evaluated(rows, hw):
    return tilesat.evaluate(rows, hw=hw).to_dict("records")


def test_calibration_narrows_the_intervals_of_unseen_shapes_and_they_hold(card):
    unseen = planned_rows(HW, KERNEL)[TIMED:]
    before, after = evaluated(unseen, HW), evaluated(unseen, card)
    assert statistics.median(map(ratio, after)) - 1 < 0.6 * (statistics.median(map(ratio, before)) - 1)
    for row, true_us in zip(after, slower_us(unseen, HW), strict=True):
        assert row["time_low_us"] <= true_us <= row["time_high_us"]
        assert row["model_error"] < 0.03
    assert "80% intervals" in str(calibration(KERNEL))


def test_calibration_does_not_narrow_what_it_never_timed(card):
    shipped, own = (tilesat.solve(**SHAPE, dtype="fp32", hw=hw, kernel=KERNEL) for hw in (HW, card))
    assert own.interval_basis.startswith("published")
    assert math.log(upward(own)) > 0.8 * math.log(upward(shipped))


def test_calibration_gives_intervals_to_a_kernel_that_had_none(tmp_path):
    calibration("cooperative").save(tmp_path / "card.toml")
    (row,) = evaluated(planned_rows(HW, "cooperative")[:1], tmp_path / "card.toml")
    assert row["interval_basis"] == f"your own timings of {TIMED} shapes"
    assert ratio(row) < 1.2


def test_plans_of_one_shape_speak_for_that_shape_alone(tmp_path):
    shape = {"m": 512, "k": 512, "n": 512, "kernel": KERNEL}
    rows = tilesat.solve(**shape, hw=HW, top=8).rows
    tilesat.calibrate(with_times(rows, slower_us(rows, HW)), hw=HW, output=tmp_path / "card.toml")
    same, other = (tilesat.solve(**shape | {"m": m}, hw=tmp_path / "card.toml") for m in (512, 480))
    assert same.interval_basis == "your own timings of 1 shape"
    assert other.interval_basis.startswith("published")


def test_the_users_errors_follow_a_file_that_extends_theirs_until_a_rate_changes(card):
    row, extending = planned_rows(HW, KERNEL)[:1], card.with_name("bay3.toml")
    extending.write_text('extends = "card.toml"\nl1_reserved = 64')
    assert evaluated(row, extending)[0]["interval_basis"].startswith("your own")
    assert "these constants" in evaluated(row, f"{card}@clock_mhz=900")[0]["interval_basis"]


def test_a_profile_calibrated_without_intervals_gets_the_shipped_ones_widened():
    shipped, earlier = (tilesat.solve(**SHAPE, hw=hw) for hw in ("ascend-910b3", EARLIER_PROFILE))
    assert upward(earlier) > upward(shipped)
    assert "these constants" in earlier.interval_basis


@pytest.mark.parametrize(
    "damage",
    [lambda text: text + "clock_mhz = 1200\n", lambda text: text.replace("half_width = ", "half_width = -")],
    ids=["a constant added at the end", "a negative width"],
)
def test_a_damaged_error_model_is_refused_with_the_remedy(card, damage):
    card.write_text(damage(card.read_text()))
    with pytest.raises(InputError, match=r"intervals\.ttnn\..*constants go above"):
        load_profile(str(card))

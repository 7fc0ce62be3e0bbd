import tomllib
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import tilesat
from studies import l0c_pairs
from studies.accuracy import DOC, manual_tables
from studies.common.fit import file_texts, fit_constants
from studies.common.fit import main as refit
from studies.common.parts import parts_table
from studies.common.runner import RESULTS
from support import commands
from tilesat.calibration.fit import DIFFERENCE_STEP, Predictor, folds_of
from tilesat.calibration.measurements import measurement_files
from tilesat.calibration.parameters import slowdown_parameter
from tilesat.calibration.scores import grouped, interval_score, score
from tilesat.calibration.shipped_fit import ShippedFit, cross_validated
from tilesat.calibration.validation import families_table, shipped_predictor, summary_table
from tilesat.calibration.views import validation_view
from tilesat.costmodel.registry import target_for
from tilesat.hwprofiles.loader import FITTED_FOLDER, shipped_error_model
from tilesat.tables.sections import as_text

STALE = "stale: run `make fit results`"
TARGETS = list(measurement_files())


predictor_of = cache(shipped_predictor)


@cache
def predictions(target):
    return cross_validated(predictor_of(target))


def timings(target):
    return predictor_of(target).timings


def summary(target):
    return {row["chip"]: row for row in summary_table(predictions(target)).rows}


def parts_of(target):
    return parts_table(predictions(target)).set_index("part")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.held_out
def test_results_and_the_manual_hold_the_figures_that_the_code_gives_now(target):
    assert manual_tables(RESULTS / "accuracy") in DOC.read_text(encoding="utf-8"), STALE
    chips = pd.DataFrame(summary(target).values()).set_index("chip")
    for name, fresh in (("summary", chips), ("parts", parts_of(target))):
        stored = pd.read_csv(RESULTS / "accuracy" / f"{name}.csv", index_col=fresh.index.name)
        stored = stored[stored.target == target]
        assert stored.rows.to_dict() == fresh.rows.to_dict(), STALE
        assert stored.mean_error.to_dict() == pytest.approx(fresh.mean_error.to_dict(), abs=0.002), STALE


@pytest.mark.held_out
def test_each_part_of_ascends_timings_on_shapes_left_out():
    parts = parts_of("ascend")
    assert parts.mean_error["basic, in 0.1.0"] <= 0.07
    assert parts.median_error["basic, added since"] <= 0.1
    for part in ("basic, usual block", "basic, other blocks", "basic, added since", "split-K"):
        assert parts.mean_error[part] <= 0.15, part
    for part in ("basic, in 0.1.0", "basic, added since", "split-K"):
        assert parts.pairs_in_order[part] >= 0.9, part


@pytest.mark.held_out
def test_the_gain_of_a_second_l0c_buffer_on_shapes_left_out():
    gains = l0c_pairs.summary(l0c_pairs.pairs_of(predictions("ascend"))).set_index("pairs_of")
    buffers = gains.loc["dbL0C, split-K"]
    assert buffers.pairs >= 25
    assert buffers.predicted_gain == pytest.approx(buffers.measured_gain, rel=0.1)
    stored = pd.read_csv(RESULTS / "accuracy" / "pairs.csv", index_col="pairs_of")
    assert stored.predicted_gain.to_dict() == pytest.approx(gains.predicted_gain.to_dict(), abs=0.01), STALE


@pytest.mark.held_out
def test_ascend_on_shapes_left_out():
    overall = summary("ascend")["ascend-*"]
    assert overall["mean_error"] <= 0.07
    assert overall["pairs_in_order"] >= 0.9
    assert overall["published_mean_error"] > 3 * overall["mean_error"]
    by_block = {
        (each.timing.group, each.timing.case.plan.baseM, each.timing.case.plan.baseN): each.predicted
        for each in predictions("ascend")
        if each.timing.case.problem.profile.name == "ascend-910b3"
    }
    tall = [group for group, *block in by_block if block == [256, 128] and (group, 128, 256) in by_block]
    assert len(tall) >= 9
    assert all(by_block[group, 128, 256] < by_block[group, 256, 128] for group in tall)


@pytest.mark.held_out
def test_ttnn_on_shapes_left_out():
    parts = parts_of("ttnn")
    bars = {"1D and 2D": 0.085, "DRAM-sharded": 0.06, "minimal": 0.12, "bfp4 weights": 0.15}
    # The rest of Reuse's timings are of the host.
    for part, bar in {**bars, "Reuse, weight above 0": 0.2}.items():
        assert parts.mean_error[part] <= bar, part
    assert summary("ttnn")["wormhole-n150"]["mean_error"] <= 0.15
    blackhole = parts.loc["Blackhole, weight above 0"]
    assert blackhole.mean_error <= 0.085
    assert blackhole.sweeps >= 75
    assert blackhole.first_pick_regret <= 0.05
    assert blackhole.best_of_five_regret <= 0.01


@pytest.mark.held_out
def test_each_family_is_scored_on_each_chip_that_timed_it():
    table = families_table(predictions("ttnn"))
    rows = {(row["family"], row["chip"]): row["rows"] for row in table.rows}
    untimed = {family.name for family in target_for("ttnn").families} - {family for family, _ in rows}
    assert untimed == {"multi_core"}
    assert rows["minimal", "*"] == rows["minimal", "blackhole-*"] + rows["minimal", "wormhole-n150"]
    assert ("reuse", "*") not in rows
    assert "dram_sharded" in "".join(as_text(validation_view(summary_table(predictions("ttnn")), table)))


def test_cooperative_on_shapes_left_out():
    speedups = [
        each for each in predictions("cooperative") if each.timing.reference and each.timing.shows_error
    ]
    errors = [abs(1 / (1 + each.error) - 1) for each in speedups]
    assert len(errors) == 7
    assert np.mean(errors) <= 0.06
    assert max(errors) <= 0.12


@pytest.mark.parametrize("target", TARGETS)
def test_the_shipped_constants_are_what_the_fit_gives_now(target):
    fit = ShippedFit(predictor_of(target))
    for origin, text in file_texts(target, fit_constants(predictor_of(target), fit.estimate)).items():
        fresh, shipped = (
            {key: entry["value"] for key, entry in tomllib.loads(each).items()}
            for each in (text, (FITTED_FOLDER / f"{origin}.toml").read_text())
        )
        assert shipped == pytest.approx(fresh, rel=0.02), STALE
    fresh, shipped = fit.error_model, shipped_error_model(target)
    assert (fresh is None) == (shipped is None) == (target == "cooperative")
    if fresh:
        assert shipped.shapes == fresh.shapes, STALE
        assert shipped.half_width == pytest.approx(fresh.half_width, rel=0.05), STALE


@pytest.mark.parametrize("target", ["ascend", "ttnn"])
@pytest.mark.held_out
def test_intervals_hold_most_times_of_shapes_that_neither_the_fit_nor_they_have_seen(target):
    assert all(each.interval_us for each in predictions(target) if not each.timing.reference)
    found = interval_score(predictions(target))
    assert 0.72 <= found.interval_coverage <= 0.92
    assert 0.72 <= found.interval_coverage_by_shape <= 0.92
    assert found.interval_ratio < 1.5


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.held_out
def test_each_profile_states_the_mean_error_of_its_architecture(target):
    by_architecture = grouped(predictions(target), lambda timing: timing.case.problem.profile.architecture)
    for some in by_architecture.values():
        stated = some[0].timing.case.problem.chip.mean_error
        assert stated == pytest.approx(score(some).mean_error, abs=0.01), "restate model_error in hwprofiles"


@pytest.mark.parametrize("target", TARGETS)
def test_validation_starts_from_priors_and_keeps_a_shape_in_one_fold(target):
    profiles = {timing.case.problem.profile for timing in timings(target)}
    assert not any(constant.basis == "fitted" for each in profiles for constant in each.constants.values())
    shapes = [timing.shape for timing in timings(target)]
    folds = folds_of(timings(target))
    assert len(set(zip(shapes, folds, strict=True))) == len(set(shapes))
    assert all(timing.credit["source_repo"] for timing in timings(target))


def test_a_shapes_own_measurements_cannot_reach_its_predictions():
    honest = timings("cooperative")
    shape = honest[0].shape
    altered = [
        replace(each, measured=each.measured * 1.3) if each.shape == shape else each for each in honest
    ]
    misled = cross_validated(Predictor(altered, predictor_of("cooperative").parameters))
    pairs = list(zip(predictions("cooperative"), misled, strict=True))
    assert all(one.predicted == other.predicted for one, other in pairs if one.timing.shape == shape)
    assert any(one.predicted != other.predicted for one, other in pairs)


def test_a_shapes_own_measurements_cannot_reach_its_interval():
    small = [each for each in timings("ttnn") if each.case.problem.profile.architecture == "ttnn-wormhole"][
        :40
    ]
    parameters, is_seen = predictor_of("ttnn").parameters[:3], np.not_equal(folds_of(small), 0)
    altered = [
        each if seen else replace(each, measured=each.measured * 1.5)
        for each, seen in zip(small, is_seen, strict=True)
    ]
    honest, misled = (ShippedFit(Predictor(each, parameters), is_seen) for each in (small, altered))
    assert honest.error_model is not None
    assert honest.error_model == misled.error_model != ShippedFit(Predictor(altered, parameters)).error_model


@pytest.mark.parametrize("target", TARGETS)
def test_the_slowdown_stretches_every_time_alike(target):
    """Fails on a unit that is spelled wrongly, or a time that is written into a formula."""
    timed = [replace(each, host_us=0) for each in timings(target) if not each.reference]
    for profile in {each.case.problem.profile for each in timed}:
        some = [each for each in timed if each.case.problem.profile == profile]
        predictor = Predictor(some, [slowdown_parameter(profile, 1)])
        assert predictor(np.log([1.25])) == pytest.approx(1.25 * predictor(np.zeros(1)), rel=0.002)


@pytest.mark.parametrize("target", ["cooperative", "ttnn"])
def test_the_jacobian_is_that_of_plain_differences_though_it_skips_idle_constants(target):
    predictor = predictor_of(target)
    size = len(predictor.parameters)
    for values in np.random.default_rng(0).uniform(-0.7, 0, (2, size)):
        moved = [predictor(values + step) for step in DIFFERENCE_STEP * np.eye(size)]
        plain = np.nan_to_num(np.log(moved / predictor(values)).T / DIFFERENCE_STEP)
        np.testing.assert_allclose(predictor.log_jacobian(values), plain, atol=0.002)


def test_the_command_gives_the_summary_or_the_rows(tmp_path):
    assert commands.as_json("validate --target cooperative").rows == list(summary("cooperative").values())
    assert "mean error" in commands.tilesat("validate --target cooperative").out
    (row,) = commands.as_json("validate --target cooperative --families").rows
    assert (row["family"], row["rows"]) == ("group", summary("cooperative")[row["chip"]]["rows"])
    path = tmp_path / "rows.csv"
    assert commands.tilesat("validate --target cooperative --rows -o", path).status == 0
    assert set(tilesat.evaluate(path).status) == {"legal"}
    commands.assert_wrong_call(commands.tilesat("validate --target ascnd"), "did you mean 'ascend'")


@pytest.mark.parametrize("flags", [["--dry-run", "--held-out"], []])
def test_one_target_is_refitted_alone_and_a_dry_run_writes_nothing(tmp_path, monkeypatch, capsys, flags):
    monkeypatch.setattr("studies.common.fit.FITTED_FOLDER", tmp_path)
    refit(["cooperative", *flags], standalone_mode=False)
    assert [path.name for path in tmp_path.iterdir()] == ([] if flags else ["cooperative.toml"])
    assert ("On shapes left out" in capsys.readouterr().out) == bool(flags)


def test_the_function_gives_a_frame():
    rows = tilesat.validate("cooperative", rows=True).set_index("name")
    assert rows.loc["gu_split_2", "measured_speedup"] == 1.8
    assert rows.loc["gu_split_2", "held_out_speedup"] == pytest.approx(1.8, rel=0.12)

import re
import tomllib
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import tilesat
from studies import l0c_pairs
from studies.accuracy import generated_passages
from studies.common.fit import file_texts, fit_constants
from studies.common.fit import main as refit
from studies.common.parts import parts_table
from studies.common.runner import RESULTS
from support import commands
from tilesat.calibration.cross_validation import CrossValidation, HoldOut, withheld
from tilesat.calibration.fit import DIFFERENCE_STEP, Predictor, folds_of
from tilesat.calibration.measurements import measurement_files
from tilesat.calibration.parameters import slowdown_parameter
from tilesat.calibration.scores import grouped, interval_score, score
from tilesat.calibration.validation import datasets_table, families_table, shipped_predictor, summary_table
from tilesat.calibration.views import validation_view
from tilesat.costmodel.registry import target_for
from tilesat.hwprofiles.loader import FITTED_FOLDER, load_profile, shipped_error_model
from tilesat.hwprofiles.names import profile_names
from tilesat.tables.sections import as_text

STALE = "stale: run `make fit results`"
TARGETS = list(measurement_files())
SEVERAL_SOURCES = ["ascend", "ttnn"]
# Strict, so that the mark must go once the aim is met.
AIM_NOT_MET = pytest.mark.xfail(reason="see docs/accuracy.md", raises=AssertionError, strict=True)
# Figures that a vendor states in its own cost model, or in a chip's description, are no reading of ours.
VENDORS_OWN = re.compile(r"matmul_model_device_params|cycles over time")


predictor_of = cache(shipped_predictor)


@cache
def validation(target, hold_out):
    return CrossValidation(timings(target), hold_out)


@cache
def predictions(target, hold_out=HoldOut.SHAPE):
    return validation(target, hold_out).predictions()


def timings(target):
    return predictor_of(target).timings


def summary(target, hold_out=HoldOut.SHAPE):
    return {row["chip"]: row for row in summary_table(predictions(target, hold_out)).rows}


def parts_of(target, hold_out=HoldOut.SHAPE):
    return parts_table(predictions(target, hold_out)).set_index("part")


def test_the_readme_and_the_manual_show_the_stored_figures():
    for path, passage in generated_passages(RESULTS / "accuracy").items():
        assert passage in path.read_text(encoding="utf-8"), STALE


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.held_out
def test_the_stored_figures_are_those_that_the_code_gives_now(target):
    chips = pd.DataFrame(summary(target, HoldOut.SOURCE).values()).set_index("chip")
    for name, fresh in (("summary", chips), ("parts", parts_of(target, HoldOut.SOURCE))):
        stored = pd.read_csv(RESULTS / "accuracy" / f"{name}.csv", index_col=fresh.index.name)
        stored = stored[stored.target == target]
        assert stored.rows.to_dict() == fresh.rows.to_dict(), STALE
        assert stored.mean_error.to_dict() == pytest.approx(fresh.mean_error.to_dict(), abs=0.002), STALE


@pytest.mark.parametrize("target", SEVERAL_SOURCES)
@pytest.mark.held_out
def test_the_mean_error_on_sources_left_out(target):
    assert score(predictions(target, HoldOut.SOURCE)).mean_error <= 0.09


@pytest.mark.parametrize("target", SEVERAL_SOURCES)
@pytest.mark.held_out
def test_first_picks_on_sources_left_out(target):
    assert score(predictions(target, HoldOut.SOURCE)).first_pick_regret <= 0.04


def datasets_far_off(target):
    rows = datasets_table(predictions(target, HoldOut.SOURCE)).rows
    large = [row for row in rows if row["rows"] >= 10 and row["dataset"] != "*"]
    return {row["dataset"]: row["mean_error"] for row in large if row["mean_error"] > 0.15}


@pytest.mark.parametrize("target", [pytest.param("ascend", marks=AIM_NOT_MET), "ttnn"])
@pytest.mark.held_out
def test_no_dataset_is_far_off_with_its_source_left_out(target):
    assert not datasets_far_off(target)


@pytest.mark.parametrize(
    ("target", "mean_error", "datasets", "worst_dataset"),
    [("ascend", 0.087, 1, 0.39), ("ttnn", 0.087, 0, 0)],
)
@pytest.mark.held_out
def test_the_figures_that_miss_their_aim_get_no_worse(target, mean_error, datasets, worst_dataset):
    far_off = datasets_far_off(target)
    assert score(predictions(target, HoldOut.SOURCE)).mean_error <= mean_error
    assert len(far_off) <= datasets
    assert max(far_off.values(), default=0) <= worst_dataset


@pytest.mark.held_out
def test_ascend_without_the_priors_that_a_large_source_first_suggested():
    """docs/accuracy.md gives this figure, and says where each of these priors is from."""
    stand_ins = {
        "JINX0004/op_opt": {"launch_us": 3, "load_latency_us": 0.1, "step_issue_cycles": 60},
        "chiangyueh/profiling": {"l0_handshake_cycles": 60, "unaligned_output_slowdown": 1},
    }

    @cache
    def tagged(profile):
        constants = dict(profile.constants)
        for source, values in stand_ins.items() if profile.design == "ascend-910b" else ():
            for key, value in values.items():
                tags = {"read_from": (*constants[key].read_from, source), "untuned": value}
                constants[key] = constants[key].model_copy(update=tags)
        return replace(profile, constants=constants)

    def moved(timing):
        problem = replace(timing.case.problem, profile=tagged(timing.case.problem.profile))
        return replace(timing, case=timing.case._replace(problem=problem))

    found = CrossValidation([*map(moved, timings("ascend"))], HoldOut.SOURCE).predictions()
    assert score(found).mean_error == pytest.approx(0.096, abs=0.002)


@pytest.mark.held_out
def test_each_part_of_ascends_timings_on_shapes_left_out():
    parts = parts_of("ascend")
    for part in ("basic, usual block", "basic, other blocks", "split-K"):
        assert parts.mean_error[part] <= 0.15, part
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
    assert len(shapes_where_the_tall_block_wins()) <= 1


def shapes_where_the_tall_block_wins():
    """By prediction, on the 910B3. 128x256 measured faster than 256x128 on every one of its shapes."""
    by_block = {
        (each.timing.group, each.timing.case.plan.baseM, each.timing.case.plan.baseN): each.predicted
        for each in predictions("ascend")
        if each.timing.case.problem.profile.name == "ascend-910b3"
    }
    tall = [group for group, *block in by_block if block == [256, 128] and (group, 128, 256) in by_block]
    assert len(tall) >= 9
    return [group for group in tall if by_block[group, 128, 256] >= by_block[group, 256, 128]]


@AIM_NOT_MET
@pytest.mark.held_out
def test_the_wide_block_beats_the_tall_one_on_every_shape_left_out():
    assert not shapes_where_the_tall_block_wins()


@pytest.mark.held_out
def test_ttnn_on_shapes_left_out():
    parts = parts_of("ttnn")
    bars = {"1D and 2D": 0.085, "DRAM-sharded": 0.06, "minimal": 0.12, "bfp4 weights": 0.15}
    for part, bar in {**bars, "Reuse": 0.2}.items():
        assert parts.mean_error[part] <= bar, part
    assert summary("ttnn")["wormhole-n150"]["mean_error"] <= 0.15
    blackhole = parts.loc["Blackhole"]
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
    estimate = predictor_of(target).fit()
    for origin, text in file_texts(target, fit_constants(predictor_of(target), estimate)).items():
        fresh, shipped = (
            {key: entry["value"] for key, entry in tomllib.loads(each).items()}
            for each in (text, (FITTED_FOLDER / f"{origin}.toml").read_text())
        )
        assert shipped == pytest.approx(fresh, rel=0.02), STALE


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.held_out
def test_the_shipped_error_model_is_what_the_sources_left_out_give_now(target):
    fresh, shipped = validation(target, HoldOut.SOURCE).error_model(), shipped_error_model(target)
    assert (fresh.half_width is None) == (target == "cooperative")
    assert shipped.shapes == fresh.shapes, STALE
    assert (shipped.half_width or 0) == pytest.approx(fresh.half_width or 0, rel=0.05), STALE
    by_architecture = grouped(
        predictions(target, HoldOut.SOURCE), lambda timing: timing.case.problem.profile.design
    )
    errors = {name: score(some).mean_error for name, some in by_architecture.items()}
    assert shipped.mean_errors == pytest.approx(errors, abs=0.003), STALE


@pytest.mark.parametrize("target", SEVERAL_SOURCES)
@pytest.mark.held_out
def test_intervals_hold_most_times_of_a_source_left_out(target):
    assert all(each.interval_us for each in predictions(target, HoldOut.SOURCE))
    found = interval_score(predictions(target, HoldOut.SOURCE))
    assert 0.72 <= found.interval_coverage <= 0.92
    assert 0.72 <= found.interval_coverage_by_shape <= 0.92
    assert found.interval_ratio < 1.5


@pytest.mark.parametrize("target", TARGETS)
def test_every_timed_check_row_is_scored(target):
    rows = pd.read_csv(measurement_files()[target], low_memory=False)
    timed = rows[(rows.use == "check") & rows.measured_us.notna()]
    assert set(timed.id) <= {timing.name for timing in timings(target) if timing.shows_error}


@pytest.mark.parametrize("name", profile_names())
def test_a_prior_that_cites_scored_timings_is_withheld_with_them(name):
    profile = load_profile(name, with_fitted=False)
    sources = {timing.source for target in SEVERAL_SOURCES for timing in timings(target)}
    for key, constant in profile.constants.items():
        assert (constant.untuned is not None) == bool(constant.read_from), key
        if constant.basis != "documented" and not VENDORS_OWN.search(constant.source):
            assert {each for each in sources if each in constant.source} <= set(constant.read_from), key
        for source in constant.read_from:
            assert withheld(profile, source).value_of(key) == constant.untuned, key


def test_neither_a_sources_timings_nor_its_priors_can_reach_its_predictions():
    source, key = "hicann/catlass", "unaligned_output_slowdown"
    honest = [each for each in timings("ascend") if each.case.problem.profile.name == "ascend-950pr"]
    profile = honest[0].case.problem.profile
    assert source in profile.constants[key].read_from
    tuned = profile.with_values({key: 9})

    def altered(timing):
        case = timing.case._replace(problem=replace(timing.case.problem, profile=tuned))
        return replace(timing, case=case, measured=timing.measured * (1.3 if timing.source == source else 1))

    found = (
        CrossValidation(each, HoldOut.SOURCE).predictions() for each in (honest, [*map(altered, honest)])
    )
    is_same = {
        (one.timing.source, one.predicted == other.predicted) for one, other in zip(*found, strict=True)
    }
    assert (source, False) not in is_same
    assert ("hicann/cann-samples", False) in is_same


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
    misled = CrossValidation(altered, HoldOut.SHAPE).predictions()
    pairs = list(zip(predictions("cooperative"), misled, strict=True))
    assert all(one.predicted == other.predicted for one, other in pairs if one.timing.shape == shape)
    assert any(one.predicted != other.predicted for one, other in pairs)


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
    (row,) = commands.as_json("validate --target cooperative --hold-out source --datasets").rows
    assert (row["source"], row["hold_out"]) == ("dcherrera/Foundry", "shape")
    path = tmp_path / "rows.csv"
    assert commands.tilesat("validate --target cooperative --rows -o", path).status == 0
    assert set(tilesat.evaluate(path).status) == {"legal"}
    commands.assert_wrong_call(commands.tilesat("validate --target ascnd"), "did you mean 'ascend'")


@pytest.mark.parametrize("flags", [["--dry-run"], ["--quick"]])
def test_one_target_is_refitted_alone_and_a_dry_run_writes_nothing(tmp_path, monkeypatch, capsys, flags):
    monkeypatch.setattr("studies.common.fit.FITTED_FOLDER", tmp_path)
    refit(["cooperative", *flags], standalone_mode=False)
    assert [path.name for path in tmp_path.iterdir()] == (
        ["cooperative.toml"] if flags == ["--quick"] else []
    )
    assert ("On shapes left out" in capsys.readouterr().out) == (flags == ["--dry-run"])


def test_the_function_gives_a_frame():
    rows = tilesat.validate("cooperative", rows=True).set_index("name")
    assert rows.loc["gu_split_2", "measured_speedup"] == 1.8
    assert rows.loc["gu_split_2", "held_out_speedup"] == pytest.approx(1.8, rel=0.12)

import csv
import random
import tomllib
from pathlib import Path

import pytest

import tilesat
from support import commands
from support.synthetic import CHIPS, TIMED, planned_rows, slower_us, times_us, with_times
from tilesat.calibration.timings import case_of
from tilesat.hwprofiles.errors import InputError
from tilesat.hwprofiles.loader import load_profile
from tilesat.tables.queries import problem_cells, read_query

HW, KERNEL = "blackhole-p150a-140", "ttnn"
SAVED_PROFILES = sorted((Path(__file__).parents[2] / "data" / "calibrated").glob("*.toml"))


def timed(count=TIMED, hw=HW, kernel=KERNEL):
    rows = planned_rows(hw, kernel)[:count]
    return with_times(rows, slower_us(rows, hw))


def worst_error(predicted, true):
    return max(abs(ours / theirs - 1) for ours, theirs in zip(predicted, true, strict=True))


def csv_file(folder, rows):
    with (folder / "timed.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return folder / "timed.csv"


@pytest.mark.parametrize("is_noisy", [False, True], ids=["exact", "noise and outliers"])
@pytest.mark.parametrize(("hw", "kernel"), CHIPS)
def test_forty_timings_of_a_slower_chip_predict_every_unseen_row_within_4_percent(
    tmp_path, hw, kernel, is_noisy
):
    rows, unseen = timed(TIMED, hw, kernel), planned_rows(hw, kernel)[TIMED:]
    if is_noisy:
        noise = random.Random(1)
        for row in rows:
            row["measured_us"] *= noise.gauss(1, 0.03)
        rows[4]["measured_us"] *= 10
        rows[21]["measured_us"] /= 5
    calibration = tilesat.calibrate(rows, hw=hw, output=tmp_path / "card.toml")
    assert worst_error(times_us(unseen, tmp_path / "card.toml"), slower_us(unseen, hw)) < 0.04
    assert [name for name, _ in calibration.outliers] == (["row 5", "row 22"] if is_noisy else [])
    assert calibration.before.mean_error > 0.18
    assert calibration.after.mean_error < 0.04


def test_a_card_at_another_clock_is_followed_though_its_memory_is_as_fast(tmp_path):
    rows, slow = planned_rows(HW, KERNEL), f"{HW}@clock_mhz=1000"
    timings = with_times(rows[:TIMED], times_us(rows[:TIMED], slow))
    tilesat.calibrate(timings, hw=HW, output=tmp_path / "card.toml")
    assert load_profile(str(tmp_path / "card.toml")).chips[KERNEL].clock_mhz == pytest.approx(1000, rel=0.03)
    assert worst_error(times_us(rows[TIMED:], tmp_path / "card.toml"), times_us(rows[TIMED:], slow)) < 0.04


def test_what_the_timings_cannot_determine_is_named_and_only_follows_the_chip(tmp_path):
    found = tilesat.calibrate(timed(12, HW, "cooperative"), hw=HW, output=tmp_path / "card.toml")
    before, after = (load_profile(str(hw)).chips["cooperative"] for hw in (HW, tmp_path / "card.toml"))
    # None of these plans multicasts.
    assert "fanout_bytes_per_cycle" in found.held
    assert "fanout_bytes_per_cycle" in str(found).partition("Not determined")[2]
    assert after.fanout_bytes_per_cycle == before.fanout_bytes_per_cycle
    assert after.bank_gb_s == pytest.approx(before.bank_gb_s / found.slowdown, rel=0.02)


def test_the_command_writes_the_same_profile_every_time_and_hw_takes_it(tmp_path):
    table, first, second = csv_file(tmp_path, timed(10)), tmp_path / "a.toml", tmp_path / "b.toml"
    outcome = commands.tilesat("calibrate", table, "-o", first)
    assert outcome.status == 0
    assert all(word in outcome.out for word in ("before", "after", "shapes left out", "clock_mhz"))
    commands.tilesat(f"calibrate --hw {HW}", table, "-o", second)
    assert first.read_bytes() == second.read_bytes()
    errors = commands.as_json("evaluate", table, "--hw", first).column("error")
    assert max(map(abs, errors)) < 0.02


def test_the_profile_states_every_constant_and_needs_no_other_file_of_the_users(tmp_path):
    base, path = tmp_path / "base.toml", tmp_path / "card.toml"
    base.write_text(f'extends = "{HW}"\nmax_multicast_destinations = 9')
    found = tilesat.calibrate(timed(8), hw=f"{base}@max_members=32")
    found.save(path)
    base.unlink()
    stated = tomllib.loads(path.read_text())
    assert (stated["extends"], stated["max_members"]["value"]) == (HW, 32)
    path.write_text(path.read_text().replace(f'extends = "{HW}"', ""))
    assert load_profile(str(path)) == found._profile
    assert load_profile(str(path)).chips["cooperative"].max_multicast_destinations == 9


@pytest.mark.parametrize("path", SAVED_PROFILES, ids=lambda path: path.stem)
def test_a_profile_written_by_an_earlier_release_opens_with_its_own_values(path):
    stated = {key: entry for key, entry in tomllib.loads(path.read_text()).items() if isinstance(entry, dict)}
    # No formula reads these.
    stated = {key: stated[key] for key in stated.keys() - {"ttnn_swept", "ttnn_write_lag"}}
    constants = load_profile(str(path)).constants
    assert {key: constants[key].value for key in stated} == {key: stated[key]["value"] for key in stated}


def test_a_bad_row_costs_that_row():
    rows = timed(16)
    rows[0] |= {"measured_us": None, "name": "untimed"}
    rows[1] = {key: rows[1][key] for key in ("m", "k", "n", "kernel", "measured_us")}
    rows[2]["measured_us"] = "soon"
    rows[3]["m"] = -1
    rows[4]["grid_x"] = 30
    rows[5]["host_us"] = 1e9
    rows[6]["out_subblock_h"] = None
    rows[7] |= {"host_us": 100, "measured_us": rows[7]["measured_us"] + 100}
    found = tilesat.calibrate(rows, hw=HW)
    causes = ["no measured_us", "no block sizes", "'soon'", "m must be", "illegal plan", "host_us"]
    assert all(cause in reason for cause, (_, reason) in zip(causes, found.skipped, strict=True))
    assert found.skipped[0][0] == "row 1 (untimed)"
    assert (found.after.rows, found.outliers) == (10, ())


def test_hw_picks_its_own_rows_from_a_table_of_several_chips():
    own = [{**row, "hw": HW} for row in timed(10)]
    own[0]["hw"] = f"{HW}@clock_mhz=1200"
    others = [{**row, "hw": "blackhole-p300", "measured_us": 1.5 * row["measured_us"]} for row in own]
    found = tilesat.calibrate([*others, *own], hw=HW)
    assert [reason for _, reason in found.skipped] == ["a row of another chip, blackhole-p300"] * 10
    assert found.slowdown == pytest.approx(1.25, rel=0.02)
    assert not tilesat.calibrate(others, hw=HW).skipped


def test_plans_of_one_shape_are_left_out_one_by_one_with_a_caution():
    rows = tilesat.solve(m=512, k=512, n=512, hw=HW, kernel=KERNEL, top=8).rows
    found = tilesat.calibrate(with_times(rows, slower_us(rows, HW)), hw=HW)
    assert "8 timings of 1 shape, error on plans left out" in str(found)
    assert "time more shapes" in str(found)


@pytest.mark.parametrize(
    ("change", "flags", "words"),
    [
        (lambda rows: rows[:7], "", "too little data"),
        (lambda rows: rows[:2] * 10, "", "different timed plans, not 2"),
        (lambda rows: [{**row, "in0_block_w": ""} for row in rows], "", "no block sizes"),
        (lambda rows: rows, "--pin in0_block_w=1000", "a flag changes its size or plan"),
        (lambda rows: [{**row, "measured_us": row["measured_us"] / 50} for row in rows], "", "x as long"),
        (lambda rows: [{"m": 1, "k": 2, "n": 3}], f"--hw {HW}", "no measured_us column"),
        (lambda rows: [{**row, "hw": ""} for row in rows], "", "hw is missing"),
        (lambda rows: [{**rows[0], "hw": f"{HW}@clock_mhz=800"}, *rows], "", "several chips"),
        (lambda rows: rows, f"--hw {HW} --hw blackhole-p300", "one --hw"),
        (lambda rows: [{**row, "measured_us": row["measured_us"] * 1e7} for row in rows], "", "microseconds"),
    ],
)
def test_a_refusal_names_its_cause_and_keeps_the_earlier_profile(tmp_path, change, flags, words):
    path = tmp_path / "card.toml"
    path.write_text("earlier")
    outcome = commands.tilesat(f"calibrate {flags}", csv_file(tmp_path, change(timed(10))), "-o", path)
    commands.assert_wrong_call(outcome, words)
    assert path.read_text() == "earlier"


@pytest.mark.parametrize(("name", "words"), [("card.csv", "end in .toml"), ("no/card.toml", "cannot write")])
def test_an_output_that_would_be_useless_is_refused_before_the_work(tmp_path, name, words):
    with pytest.raises(InputError, match=words):
        tilesat.calibrate("absent.csv", hw=HW, output=tmp_path / name)


@pytest.mark.parametrize(
    "cells",
    [
        {
            "m": 32,
            "in0_mem": "l1_width_sharded",
            "in1_mem": "dram_width_sharded",
            "out_mem": "l1_width_sharded",
        },
        {"m": 256, "in0_mem": "l1_block_sharded"},
        {"m": 64, "batch": 48, "config_kind": "reuse"},
        {"m": 1024, "op": "minimal"},
    ],
    ids=["dram_sharded", "sharded_multicast", "reuse", "minimal"],
)
def test_each_ttnn_family_is_calibrated_and_names_its_own_block_sizes(cells):
    shapes = [{**cells, "k": k, "n": n} for k in (512, 1024, 4096) for n in (256, 512, 1024, 2048)]
    cases = [case_of(read_query({**shape, "kernel": KERNEL}, load_profile(HW))) for shape in shapes]
    rows = [{**problem_cells(case.problem), **case.target.plan_cells(case.plan)} for case in cases]
    unplanned = {**problem_cells(cases[0].problem), "measured_us": 100}
    found = tilesat.calibrate([*with_times(rows, slower_us(rows, HW)), unplanned], hw=HW)
    assert found.before.mean_error > 0.18
    assert found.after.mean_error < 0.04
    ((_, reason),) = found.skipped
    assert ", ".join(cases[0].family.block_fields) in reason
    assert ("M_block_size" in reason) == ("op" in cells)

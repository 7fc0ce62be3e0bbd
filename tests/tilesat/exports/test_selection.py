"""`--fastest`, and how the other commands read a timed table. The times are made up."""

import json

import pytest

import tilesat as api
from support.commands import assert_wrong_call, table_file, tilesat
from support.reports import report_of
from tilesat.tables.totals import groups

TTNN = {"name": "up", "m": 64, "k": 256, "n": 64, "hw": "blackhole-p150a", "kernel": "ttnn"}
BANK = {**TTNN, "hw": "ascend-910b3", "kernel": "matmul-v3"}


def plan(k_block, measured_us, status="ok", **cells):
    blocks = {"config_kind": "2d", "per_core_M": 1, "per_core_N": 1, "in0_block_w": k_block}
    return {**TTNN, **blocks, "rank": k_block, "measured_us": measured_us, "timing_status": status, **cells}


def default(measured_us, status="ok", matmul=TTNN):
    return {**matmul, "measured_plan": "default", "measured_us": measured_us, "timing_status": status}


def winners(rows):
    """Each one's K block; None for the default."""
    objects = json.loads(api.export(rows, "json", fastest=True).content)
    return [each.get("program_config", {}).get("in0_block_w") for each in objects]


@pytest.mark.parametrize(
    ("rows", "k_blocks"),
    [
        ([plan(1, 9), plan(2, 7), default(8)], [2]),
        ([default(8), plan(2, 9), plan(1, 8)], [None]),
        ([plan(1, 9, None), plan(2, 8, "unchecked")], [2]),
        *[([plan(1, 9), plan(2, 1, status)], [1]) for status in ("wrong", "mock", "ignored", "Hung")],
        ([plan(1, 9), plan(2, 1), plan(2, None, "wrong")], [1]),
        ([plan(1, 9), default(1, "wrong")], [1]),
        ([plan(1, 9), plan(1, 1, name="gate"), plan(2, 7), plan(2, 7, name="gate")], [2, 1]),
        ([plan(1, 9), plan(2, 7, fidelity="LoFi")], [1, 2]),
    ],
)
def test_the_least_measured_time_of_each_matmul_wins(rows, k_blocks):
    assert winners(rows) == k_blocks


def test_layouts_of_a_weight_that_the_solver_chose_between_compete():
    assert winners([plan(1, 9), plan(2, 8, in1_mem="dram_width_sharded"), default(10)]) == [2]


def test_a_default_that_evaluate_has_filled_in_is_still_the_default():
    best = api.batch([TTNN]).assign(timing_status="wrong").to_dict("records")
    filled = api.evaluate([*best, default(8)])
    assert list(filled.measured_plan.fillna("")) == ["", "default"]
    assert winners(filled) == [None]


def test_a_kept_default_is_a_call_with_no_config():
    export = api.export([plan(1, 9, bias=1), {**default(8), "bias": 1}], fastest=True)
    assert "8.00 us measured with the default" in export.content
    assert "op=ttnn.linear" in export.content
    assert "program_config" not in export.content
    assert (export.exported, export.refusals) == (1, {})


def test_a_kept_default_empties_the_bank(tmp_path):
    rows = [{**BANK, "baseM": 32, "baseN": 32, "baseK": 32, "measured_us": 9}, default(10, matmul=BANK)]
    for default_us, entries in ((10, 1), (8, 0)):
        rows[1]["measured_us"] = default_us
        (tmp_path / "timed.json").write_text(json.dumps(rows))
        assert tilesat("export --fastest", tmp_path / "timed.json", "-o", f"{tmp_path}/bank/").status == 0
        (bank,) = (tmp_path / "bank").rglob("*.json")
        assert len(bank.read_text().splitlines()) == entries


def test_a_matmul_without_a_winner_is_reported_under_its_row():
    untimed = [plan(1, None, "hung", name="gate"), plan(2, None, "wrong", name="gate")]
    logged = [plan(1, 9, name="down"), {**TTNN, "name": "down", "measured_us": 3}]
    export = api.export([plan(1, 9), plan(2, 8), *untimed, *logged, plan(4, "soon")], fastest=True)
    assert (export.exported, list(export.refusals)) == (1, [3, 6, 7])
    assert "(1 hung, 1 wrong)" in export.refusals[3]
    assert "keep what you ran" in export.refusals[6]


def test_fastest_needs_timings(tmp_path):
    table = table_file(tmp_path, "m,k,n,hw", "64,64,64,ascend-910b3")
    assert_wrong_call(tilesat("export --fastest", table), "measured_us", "--language timing")


def test_a_plain_export_has_neither_a_default_nor_a_plan_that_was_wrong():
    export = api.export([plan(1, 9), default(8), plan(2, None, "wrong")])
    assert (export.exported, export.refusals) == (1, {3: "its result was wrong on the device"})


@pytest.mark.parametrize("status", ["wrong", "hung", "crashed", "refused"])
def test_a_plan_that_failed_is_left_out_wherever_it_turns_up(status):
    (failed,) = api.batch([TTNN]).assign(timing_status=status).to_dict("records")
    twin = {**failed, "name": "gate", "timing_status": None}
    for table in (
        [plan(1, None, status)],
        [failed, twin],
        [failed, {**failed, "timing_status": "ok", "measured_us": 9}],
        [failed, {**TTNN, "name": "unsolved"}],
        api.batch([failed]),
        api.joint([failed]),
        api.shapes([failed]),
        api.evaluate([failed], l1_reserved=64),
    ):
        export = api.export(table)
        assert (export.exported, len(export.refusals)) == (0, len(table))
        assert all(f"{status} on the device" in reason for reason in export.refusals.values())
        assert set(report_of(table).columns["lacksCode"]) == {1}
    assert winners([plan(1, 9), plan(2, 1), plan(2, None, status)]) == [1]
    assert api.export([failed], "timing").exported == 1
    assert api.export([plan(1, None, status)], pins={"in0_block_w": 2}).exported == 1


def test_a_default_is_not_counted_as_another_matmul():
    for rows in ([plan(1, 9), plan(2, 8), default(8)], [{**TTNN, "rank": None}, default(8)], [default(8)]):
        assert [len(group.counted) for group in groups(rows)] == [1]


def test_a_failed_rows_time_is_never_shown_or_carried():
    rows = [plan(1, 12345.0, "mock"), plan(2, 8)]
    assert list(api.evaluate(rows).measured_us.isna()) == [True, False]
    searched = api.batch(rows)
    assert list(searched.previous_us) == [8]
    assert "timing_status" not in searched
    assert "12345" not in api.report(rows).replace(",", "")


def test_the_gain_that_fastest_tells_is_the_measured_one():
    timed = {**BANK, "baseM": 32, "baseN": 32, "baseK": 32, "measured_us": 8, "count": 3}
    notes = " ".join(api.export([timed, {**default(10, matmul=BANK), "count": 3}], fastest=True).notes)
    assert "24.00 us, against 30.00 us with the defaults (1.25x)" in notes
    assert "Predicted" not in notes


def test_the_terminal_tells_a_default_and_a_failure_from_a_timed_plan(tmp_path):
    (tmp_path / "timed.json").write_text(json.dumps([plan(1, 9), plan(2, None, "hung"), default(8)]))
    shown = tilesat("evaluate", tmp_path / "timed.json").out
    assert "hung" in shown
    assert "the default: 8.00 us measured" in shown


def test_calibrate_names_a_failure_and_passes_over_the_default(tmp_path):
    rows = [plan(1, None, "hung"), default(8), default(9)]
    rows += [plan(k_block, 9, m=m) for k_block in (1, 2, 4, 8) for m in (64, 128)]
    (tmp_path / "timed.json").write_text(json.dumps(rows))
    outcome = tilesat("calibrate", tmp_path / "timed.json")
    assert (outcome.status, "Not saved" in outcome.err) == (0, True)
    assert "Skipped: 1\nrow 1 (up)  its timing_status is hung" in outcome.out

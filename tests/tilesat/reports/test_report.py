import shlex

import pytest

import tilesat as library
from support.commands import TARGETS, assert_wrong_call, table_file, tilesat
from support.reports import CALLS, Report, priced, report_of, solved
from tilesat.batches.solving import best_of
from tilesat.reports import details
from tilesat.reports.drawing.pictures import drawings_of
from tilesat.reports.labels import short_names
from tilesat.solver.registry import search_for

SHAPES = ("name,m,k,n,count,tokens", "up,32,256,512,3,32", "down,32,512,256,2,32", "up,256,256,512,3,256")


def written(table, *flags, status=0):
    page = table.with_suffix(".html")
    outcome = tilesat("report", table, "-o", page, *flags)
    assert (outcome.status, outcome.out) == (status, ""), outcome.err
    return Report(page.read_text(encoding="utf-8"))


def forbid_solving(monkeypatch):
    for search in map(search_for, ("matmul-v3", "cooperative", "ttnn")):
        monkeypatch.setattr(type(search), "best", lambda *_: pytest.fail("a row was solved again"))


@pytest.mark.parametrize("suffix", ["csv", "json", "md", "parquet", "xlsx"])
def test_results_in_any_format_are_not_solved_again(tmp_path, monkeypatch, suffix):
    table = tmp_path / f"plans.{suffix}"
    chips = "--hw ascend-950pr --hw blackhole-p150a --hw wormhole-n150"
    tilesat(f"batch {chips} --columns all", table_file(tmp_path, *SHAPES), "-o", table)
    forbid_solving(monkeypatch)
    report = written(table)
    assert report.columns["status"] == ["optimal"] * 9
    assert all(speedup >= 0.99 for speedup in report.columns["speedup"])
    assert [group["tokens"] for group in report.groups] == [32, 256] * 3
    assert all(report.plan(row)["pictures"] and not report.plan(row)["leftOut"] for row in range(9))


@pytest.mark.parametrize("flags", TARGETS)
def test_a_shape_list_is_solved_and_totalled(tmp_path, flags):
    report = written(table_file(tmp_path, *SHAPES), *flags.split())
    up_us, down_us, _ = report.columns["time_us"]
    assert report.groups[0]["total_us"] == pytest.approx(3 * up_us + 2 * down_us)
    assert dict(report.groups[0]["byName"]) == pytest.approx({"up": 3 * up_us, "down": 2 * down_us}, rel=1e-5)
    assert "Solved here" in report.text


def test_wrong_calls_lose_nothing(tmp_path):
    table = table_file(tmp_path, *SHAPES)
    assert_wrong_call(tilesat("report", table, "-o", tmp_path / "a.html"), "--hw")
    assert_wrong_call(tilesat("report --hw wormhole-n150", table, "-o", table), ".html")
    assert list(tmp_path.iterdir()) == [table]
    assert table.read_text().startswith(SHAPES[0])


def test_runners_up_are_shown_but_not_totalled():
    report = report_of(library.solve(**CALLS["split"], top=3))
    assert report.columns["rank"] == [1, 2, 3]
    assert report.columns["share"] == [1, None, None]
    assert report.groups[0]["total_us"] == report.columns["time_us"][0]


def test_a_joint_table_keeps_its_variants(tmp_path, monkeypatch):
    table = tmp_path / "joint.csv"
    tilesat("joint --hw wormhole-n150 --max-configs 1", table_file(tmp_path, *SHAPES), "-o", table)
    forbid_solving(monkeypatch)
    report = written(table)
    assert len(set(report.columns["variant_id"])) == 1
    assert "alone_us" in report.cells(0)


def test_rows_without_an_answer_keep_their_reasons(tmp_path):
    lines = ("512,512,512,", "lots,512,512,", "512,512,512,bfp4_b", "1,2,3,,extra")
    shapes = table_file(tmp_path, "m,k,n,dtype", *lines)
    table, pins = tmp_path / "plans.csv", "--pin baseM=256 --pin baseN=256 --pin dbL0C=2"
    tilesat(f"batch --hw ascend-950pr {pins}", shapes, "-o", table)
    report = written(table, status=1)
    assert report.columns["status"] == ["infeasible", "invalid", "unsupported", "invalid"]
    reasons = zip(("L0C", "lots", "bfp4_b", "more cells"), report.columns["reason"], strict=True)
    assert all(word in reason for word, reason in reasons)
    assert report.groups[0]["total_us"] is None


def test_an_edited_plan_loses_its_proof():
    row = solved("split").row
    report = report_of([row, {**row, "depth": 24}, {**row, "depth": 7}])
    assert report.columns["status"] == ["optimal", "legal", "illegal"]
    assert report.columns["time_us"][1] > row["time_us"]
    assert report.columns["speedup"][1:] == [None, None]
    assert "Priced anew" in report.text


@pytest.mark.parametrize("name", CALLS)
def test_a_row_s_code_is_what_export_writes(name):
    row = {**solved(name).row, "name": "mlp.up"}
    code = report_of([row]).code(0)
    exported = library.export([row], language=code["language"] or "json")
    assert bool(code["text"]) == (not exported.refusals)
    if code["text"]:
        assert code["text"].strip() in str(exported) and code["preamble"].strip() in str(exported)
    else:
        assert exported.refusals[1] in code["remark"]


def test_the_code_of_a_910b_s_stock_operator_is_its_bank():
    solution = library.solve(m=512, k=1024, n=2048, hw="ascend-910b3", kernel="matmul-v3")
    code = report_of(solution).code(0)
    assert code["text"] == str(library.export(solution)) and "TUNE_BANK_PATH" in code["remark"]


def test_a_best_plan_is_searched_again_only_if_it_no_longer_holds(monkeypatch):
    shape = {"m": 512, "k": 1024, "n": 1024, "hw": "wormhole-n150"}
    (row,) = library.evaluate([{**shape, "in0_block_w": 1}], best=True).to_dict("records")
    shorter = report_of([{**row, "k": 512}])
    assert shorter.columns["best_us"] == [library.solve(**{**shape, "k": 512}).time_us]
    forbid_solving(monkeypatch)
    best_of.cache_clear()
    assert report_of([row]).columns["saving_us"] == [row["saving_us"]]


def test_long_names_keep_what_differs():
    stem = "model.language_model.decoder.layers"
    names = [f"{stem}.1.mlp.up", f"{stem}.12.mlp.up", f"{stem}.12.attention.out", "lm_head"]
    short = ["model…layers.1.mlp.up", "model…layers.12.mlp.up", "model…layers.12.attention.out", "lm_head"]
    assert list(short_names(names).values()) == short


def test_a_tiny_matmul_adds_no_false_roof():
    report = report_of([solved(name).row for name in ("one element", "one row", "ascend")])
    assert report.columns["peak_tflops"] == [None, 433, 433]
    assert all(report.columns["tflops"])


def test_a_measured_time_is_compared_only_with_the_plan_that_was_timed():
    row = solved("wormhole").row
    shape = {name: row[name] for name in ("m", "k", "n", "hw")}
    report = report_of([{**row, "measured_us": 2 * row["time_us"]}, {**shape, "measured_us": 50}])
    assert report.columns["measured_us"] == [2 * row["time_us"], 50]
    assert report.columns["error"] == [-0.5, None]


def test_left_out_pictures_are_the_lightest_and_are_told(monkeypatch):
    monkeypatch.setattr(details, "TOTAL_EFFORT", 0)
    heavy = priced("ascend")
    effort = drawings_of(heavy).slow_effort(heavy.query.problem, heavy.plan)
    monkeypatch.setattr(details, "LEAST_PICTURE_EFFORT", effort)
    rows = [solved(name).row for name in ("one row", "ascend", "split")]
    report = report_of(rows)
    assert [len(report.plan(row)["pictures"]) for row in range(3)] == [1, 3, 1]
    assert [bool(report.plan(row)["leftOut"]) for row in range(3)] == [True, False, False]
    assert "--all-pictures" in report.text
    assert len(report_of(rows, all_pictures=True).plan(0)["pictures"]) == 3


@pytest.mark.parametrize("name", ["no flag", "p100a", "wormhole"])
def test_a_row_s_command_draws_that_plan(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    words = shlex.split(report_of(solved(name)).plan(0)["command"])
    (row,) = tilesat("", *words[1:], "--format", "json").rows
    assert words[:2] == ["tilesat", "solve"]
    assert row == solved(name).row
    assert (tmp_path / "plan.png").exists()


def test_the_same_table_gives_the_same_page_which_names_no_address(tmp_path):
    rows = [solved(name).row for name in ("ascend", "split", "2d")]
    text = library.report(rows, tmp_path / "page.html")
    assert text == library.report(rows) == (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "://" not in text

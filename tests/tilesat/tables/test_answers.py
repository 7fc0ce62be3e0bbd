"""The verdict, `changes`, `--columns`, `--vary`, `compare` and the gate for CI."""

import json

import pytest

import tilesat as api
from support.commands import as_json, tilesat
from tilesat.tables import verdict
from tilesat.tables.table import Table
from tilesat.tables.verdict import verdict_view

DECODE = "batch qwen3-32b --hw blackhole-p150a --preset tt-transformers --tp 4 --tokens 32"
SLOW = {"name": "up", "m": 2048, "k": 4096, "n": 4096, "hw": "ascend-910b3", "kernel": "catlass"}
SLOW |= {"baseM": 32, "baseN": 64, "baseK": 64}


def saved(frame, path):
    frame.to_csv(path, index=False)
    return path


def test_the_verdict_comes_first_and_names_the_one_change_that_matters():
    text = tilesat(DECODE).out
    assert text.startswith("Worth changing: ")
    assert "is one change: num_workers_per_dram_bank 1->2 alone gives" in text
    assert "weight matmuls only" in text
    assert max(map(len, text.splitlines())) <= 100


def test_the_verdict_says_when_nothing_is_worth_changing(tmp_path):
    best = saved(api.batch([SLOW]), tmp_path / "best.csv")
    assert tilesat("evaluate --best", best).out.startswith("Nothing is worth changing")


def test_many_token_counts_or_a_file_give_a_short_text(tmp_path):
    command = "batch minicpm5-1b --hw ascend-950pr --tokens"
    assert len(tilesat(f"{command} 1,2,4,8,16,32,64,128").out.splitlines()) < 45
    assert "mlp.gate_proj  " not in tilesat(f"{command} 1 -o", tmp_path / "t.csv").err.partition("Total")[2]


def test_cooperative_plans_are_shown_with_their_ports():
    assert "b_endpoints" in tilesat("batch minicpm5-1b --hw blackhole-p150a --tokens 32").out


def test_changes_are_from_the_baseline_or_from_the_rows_own_plan():
    (row,) = (each for each in as_json(DECODE).rows if each["name"] == "self_attn.o_proj")
    assert "num_workers_per_dram_bank 1->2" in row["changes"].split(", ")
    best, (changes,) = api.batch([SLOW]).iloc[0], api.evaluate([SLOW], best=True).changes
    assert {f"baseM 32->{best.baseM}", f"baseN 64->{best.baseN}"} <= set(changes.split(", "))


def test_a_logs_rows_are_told_apart_and_its_saving_is_a_share_of_all_its_time(tmp_path):
    header = (
        "Name,Type,Duration(us),Input Shapes,Input Data Types,Input Formats,Output Shapes,Output Data Types"
    )
    matmuls = [
        f'mm,MatMulV3,5000,"{m},4096;4096,1024",FLOAT16;FLOAT16,ND;ND,"{m},1024",FLOAT16' for m in (8, 16)
    ]
    log = tmp_path / "kernel_details.csv"
    log.write_text("\n".join([header, *matmuls, 'add,Add,30000,"8;8",FLOAT16;FLOAT16,ND;ND,8,FLOAT16']))
    command = "evaluate --best --hw ascend-910b3"
    rows = as_json(command, log).rows
    assert [(row["name"], row["log_total_us"]) for row in rows] == [
        ("mm 8x4096x1024", 4e4),
        ("mm 16x4096x1024", 4e4),
    ]
    share = sum(row["saving_us"] for row in rows) / 4e4
    assert f"The saving is {share:.1%} of all the device time in the log." in tilesat(command, log).out


def test_columns_chooses_and_orders_what_is_written():
    command = "batch minicpm5-1b --hw ascend-950pr --columns"
    assert list(as_json(command, "time_us,name").rows[0]) == ["time_us", "name"]
    assert list(api.batch([SLOW], columns=["baseM", "name"])) == ["baseM", "name"]
    assert (tilesat(command, "tiem_us").status, "time_us" in tilesat(command, "tiem_us").err) == (2, True)


def test_markdown_has_at_most_20_columns_unless_all_are_asked_for():
    def widest(*more):
        return max(
            line.count("|") - 1 for line in tilesat(f"{DECODE} --format markdown", *more).out.splitlines()
        )

    assert widest() <= 20 < widest("--columns", "all")


def test_a_table_with_fewer_columns_cannot_replace_its_input(tmp_path):
    table = saved(api.batch([SLOW]), tmp_path / "t.csv")
    assert tilesat("batch --columns name,m", table, "-o", table).status == 2


def test_vary_gives_a_case_for_each_combination_and_totals_each():
    rows = api.batch([SLOW], vary=["baseM=64,128", "l2=cold,warm"])
    assert list(rows.case) == [
        "baseM=64 l2=cold",
        "baseM=64 l2=warm",
        "baseM=128 l2=cold",
        "baseM=128 l2=warm",
    ]
    assert rows.time_us[3] == api.batch([SLOW], pins="baseM=128", l2="warm").time_us[0]
    assert list(api.batch(rows).baseM) == [64, 64, 128, 128]


@pytest.mark.parametrize(
    "vary", ["baseM", "nothing=1,2", "baseM=", "baseM:baseN=64", "baseM=1..999", "tp=1,2"]
)
def test_a_wrong_vary_is_refused(vary, tmp_path):
    assert tilesat("batch --vary", vary, saved(api.shapes([SLOW]), tmp_path / "t.csv")).status == 2


def test_cases_of_tp_compare_each_weight_at_its_other_shapes():
    table = api.batch("minicpm5-1b", hw="ascend-950pr", tokens=512, vary={"tp": [1, 2]})
    (total,) = api.compare(table).attrs["totals"]
    expected = (table["count"] * table.time_us).groupby(table.case).sum()
    assert (total["tp=1 time_us"], total["tp=2 time_us"]) == pytest.approx(tuple(expected))
    assert (total["winner"], total["left_out"]) == ("tp=2", 0)


def test_compare_names_the_winner_and_what_differs(tmp_path):
    tables = [
        saved(api.evaluate([SLOW]), tmp_path / "mine.csv"),
        saved(api.batch([SLOW], top=3), tmp_path / "top.csv"),
    ]
    (row,) = as_json("compare", *tables).rows
    assert (row["winner"], row["speedup_verdict"], row["missing"]) == ("top", "faster", None)
    assert row["top time_us"] == api.batch([SLOW]).time_us[0]
    assert "baseM 32->" in row["differences"]


def test_tables_that_do_not_match_say_what_is_missing_and_total_only_the_rest(tmp_path):
    def rows(*names, **cells):
        return [SLOW | {"name": name, "m": 256 * len(name)} | cells for name in names]

    one = [*rows("a", "bb", "ccc", "a"), *rows("dddd", baseM=1024), *rows("eeeee", k=64)]
    other = rows("a", "bb", "dddd", "eeeee")
    tables = [
        saved(api.evaluate(each), tmp_path / f"{name}.csv") for name, each in (("x", one), ("y", other))
    ]
    compared = api.compare(*tables)
    assert list(compared.missing.fillna("")) == [
        *("x has it 2 times, of which 1 count", "", "y has no such row"),
        *("x is illegal", "y has no such row", "x has no such row"),
    ]
    (total,) = compared.attrs["totals"]
    common_us = api.evaluate(rows("a", "bb")).time_us.sum()
    assert (total["x time_us"], total["y time_us"], total["left_out"]) == pytest.approx(
        (common_us, common_us, 4)
    )
    outcome = tilesat("compare", *tables)
    assert (outcome.status, "INCOMPLETE" in outcome.out) == (1, True)


def test_max_loss_fails_only_a_plan_that_is_too_slow(tmp_path):
    slow, best = (
        saved(each([SLOW]), tmp_path / f"{each.__name__}.csv") for each in (api.evaluate, api.batch)
    )
    failed = tilesat("evaluate --best --max-loss 5", slow)
    assert (failed.status, "slower than its best plan" in failed.err) == (1, True)
    assert tilesat("evaluate --best --max-loss 0", best).status == 0
    assert tilesat("evaluate --best --max-loss 9000", slow).status == 0
    assert list(api.evaluate(slow, max_loss=5).attrs["over_max_loss"]) == [1]


def test_export_gives_what_evaluate_recommended():
    judged = api.evaluate([SLOW | {"measured_us": 900}], best=True)
    (best,), (own,) = (json.loads(api.export(judged, "json", current=each).content) for each in (False, True))
    assert (best["time_us"], own["time_us"]) == (judged.best_us[0], judged.time_us[0])


def test_max_loss_refuses_a_table_that_states_no_plan(tmp_path):
    shape = {name: cell for name, cell in SLOW.items() if not name.startswith("base")}
    outcome = tilesat("evaluate --max-loss 5", saved(api.shapes([shape]), tmp_path / "t.csv"))
    assert (outcome.status, "no row states a plan" in outcome.err) == (2, True)
    assert api.evaluate([shape], max_loss=5, pins="baseM=16,baseN=16").attrs["over_max_loss"]


def test_a_sweep_names_its_slowest_case_and_marks_close_winners_without_room_for_speedups():
    text = tilesat("batch minicpm5-1b --hw blackhole-p150a --tokens 32 --vary members=1..8").out
    assert "The slowest total at 32 tokens is that of members=1, which takes" in text
    (line,) = (line for line in text.splitlines() if line.startswith("mlp.gate_proj") and "->" not in line)
    assert line.split()[-1].startswith("~")


def test_the_verdict_adds_up_a_table_as_often_however_many_rows_gain(monkeypatch, tmp_path):
    sums, total_us = [], verdict.total_us
    monkeypatch.setattr(verdict, "total_us", lambda *arguments: sums.append(1) or total_us(*arguments))
    counts = []
    for rows in (2, 20):
        (tmp_path / "in.csv").write_text(
            "name,m,k,n\n" + "".join(f"op{at},32,1536,4608\n" for at in range(rows))
        )
        sums.clear()
        assert f"Worth changing: {rows} of" in tilesat("batch --hw blackhole-p150a", tmp_path / "in.csv").out
        counts.append(len(sums))
    assert counts[0] == counts[1]


def test_a_sweep_gives_each_warning_once():
    notes = tilesat("batch minicpm5-1b --hw blackhole-p150a --tokens 32 --vary members=1..3").err
    assert notes.count("Warning: the stock driver") == 1


def test_a_size_that_differs_between_cases_is_left_empty():
    (row,) = api.compare(api.batch([SLOW], vary="m=64,128")).fillna("").to_dict("records")
    assert (row["m"], row["k"]) == ("", 4096)


def test_vary_points_to_the_flags_that_take_several_values():
    assert "--tokens takes several" in tilesat("batch minicpm5-1b --hw ascend-950pr --vary tokens=1,2").err


def verdict_of(*command):
    return " ".join(tilesat(*command).out.partition("\n\n")[0].split())


def judged_row(name, time_us, **cells):
    row = {"name": name, "m": 1, "k": 1, "n": 1, "count": 1, "status": "optimal", "model_error": 0.06}
    return row | {"time_us": time_us, "baseline_us": 100} | cells


def verdict_of_rows(*rows):
    return " ".join(verdict_view(Table(tuple(rows[0]), rows))[0].footer)


def test_the_headline_credits_the_worthwhile_changes_with_no_more_than_they_give():
    alone = verdict_of_rows(judged_row("a", 50), judged_row("b", 100))
    assert alone.startswith("Worth changing: 1 of 2 matmuls, for a predicted 1.33x")
    helped = verdict_of_rows(judged_row("a", 50), judged_row("b", 96))
    assert helped.startswith("Worth changing: 1 of 2 matmuls. All changes together give a predicted 1.37x")


def test_a_loss_is_called_one():
    assert verdict_of_rows(judged_row("a", 200)).endswith("total at least 2.00x the time of the baseline.")
    command = "joint minicpm5-1b --hw ascend-910b3 --kernel triton --tokens 64,512 --max-configs 2"
    assert "of the 0." not in verdict_of(command)


@pytest.mark.parametrize(("measured_us", "is_worth"), [(120, False), (140, True)])
def test_a_timing_of_an_unknown_plan_shows_a_gain_only_beyond_the_best_plans_interval(measured_us, is_worth):
    timing = {"measured_us": measured_us, "measured_plan": "unknown", "saving_us": measured_us - 100}
    text = verdict_of_rows(judged_row("a", 100, best_us=100, time_high_us=130, **timing))
    assert text.startswith("Worth changing") == is_worth
    assert "from a measured time to a predicted one" in text


def test_the_verdict_says_when_the_timings_prefer_another_plan(tmp_path):
    top = api.batch([SLOW], top=2)
    for times_us, is_said in (([300, 200], True), ([200, 300], False)):
        table = saved(top.assign(measured_us=times_us), tmp_path / "timed.csv")
        assert ("export --fastest" in verdict_of("evaluate --best", table)) == is_said

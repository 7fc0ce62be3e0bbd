"""A matmul counts once, a repeated one each time, and no order of rows matters. Times are made up."""

import json
import random
import re
from functools import cache

import pytest

import tilesat as api
from support.commands import table_file, tilesat
from support.reports import report_of

CHIPS = {"hw": ["wormhole-n150", "ascend-910b3", "ascend-910b1"], "kernel": ["ttnn", "matmul-v3"]}
ONE_CHIP = {"hw": "wormhole-n150"}
UP = {"name": "up", "m": 64, "k": 256, "n": 512, "count": 3}
SHAPES = [
    {**shape, "m": tokens, "tokens": tokens}
    for tokens in (32, 64)
    for shape in (UP, UP, {**UP, "count": 5}, {**UP, "name": "gate"}, {**UP, "name": None, "k": 512})
]


def records(frame):
    return json.loads(frame.to_json(orient="records"))


def total_us(rows):
    return pytest.approx(sum(row["count"] * row["time_us"] for row in rows))


def reported_us(rows, **keywords):
    (group,) = report_of(rows, **keywords).groups
    return group["total_us"]


def timed(rows, *, by_script):
    """Few different times, so that there are ties."""
    rng = random.Random(0)
    rows = [{**row, "measured_us": rng.choice([8, 9, 10])} for row in rows]
    if not by_script:
        return rows
    kept = ("name", "m", "k", "n", "count", "tokens", "hw", "kernel", "measured_us")
    defaults = {(row["name"], row["m"], row["hw"]): {name: row[name] for name in kept} for row in rows}
    rows = [{**row, "timing_status": rng.choice(["ok"] * 12 + ["hung"])} for row in rows]
    return rows + [{**row, "measured_plan": "default", "timing_status": "ok"} for row in defaults.values()]


@cache
def table(kind):
    if kind == "plain":
        return records(api.batch(SHAPES, **CHIPS))
    if kind == "top":
        return records(api.batch(SHAPES, top=3, **CHIPS))
    if kind == "without repeat_id":
        return [{**row, "repeat_id": None} for row in table("top")]
    if kind == "filtered":
        return random.Random(0).sample(table("timed by script"), 60)
    return timed(table("top"), by_script=kind == "timed by script")


def findings(rows, folder):
    """All that must not depend on the order. Row numbers may."""
    path = folder / "table.json"
    path.write_text(json.dumps(rows))
    found = {}
    for command in ("evaluate", "batch", "batch --hw ascend-910b3"):
        lines = tilesat(command, path).out.splitlines()
        found[command] = sorted(line for line in lines if line.startswith("Total (predicted)"))
        assert found[command]
    report = report_of(rows)
    found["totals"] = sorted(
        str({**group, "byName": sorted(group["byName"]), "byLimit": sorted(group["byLimit"])})
        for group in report.groups
    )
    shown = ("name", "m", "hw", "plan", "measured_us", "default_us", "winnerCount")
    winners = (place for place, is_winner in enumerate(report.columns["isWinner"]) if is_winner)
    found["winners"] = sorted(str([report.columns[name][place] for name in shown]) for place in winners)
    for fastest in {False, "measured_us" in rows[0]}:
        export = api.export(rows, "json", fastest=fastest)
        plans = (each for each in json.loads(export.content) if each["status"] == "legal")
        gains = [note for note in export.notes if note.startswith("Measured")]
        bank = api.export(rows, "bank", fastest=fastest)
        found[fastest] = sorted(map(str, plans)), sorted(gains), sorted(bank.content.splitlines())
        assert export.exported and bank.exported
    return found


@pytest.mark.parametrize(
    "kind", ["plain", "top", "without repeat_id", "timed by hand", "timed by script", "filtered"]
)
def test_shuffling_the_rows_changes_no_total_winner_or_exported_plan(kind, tmp_path):
    rows = table(kind)
    expected = findings(rows, tmp_path)
    assert bool(expected["winners"]) == ("measured_us" in rows[0])
    for order in (rows[::-1], random.Random(kind).sample(rows, len(rows))):
        assert findings(order, tmp_path) == expected


@pytest.mark.parametrize("kind", ["top", "without repeat_id", "timed by script"])
@pytest.mark.parametrize("command", [api.batch, api.joint])
def test_a_search_of_a_ranked_table_has_the_rows_of_its_source(kind, command):
    def summary(rows):
        return sorted(str([row[name] for name in ("name", "m", "count", "hw", "time_us")]) for row in rows)

    searched = command(table(kind))
    assert summary(records(searched)) == summary(table("plain"))
    assert not {"rank", "repeat_id"} & set(searched)


def test_ranking_a_ranked_table_again_gives_the_same_table():
    assert records(api.batch(table("top"), top=3)) == table("top")


@pytest.mark.parametrize("seed", range(4))
def test_whichever_plans_are_deleted_each_occurrence_counts_with_its_best(seed):
    rng, rows = random.Random(seed), records(api.batch([UP, UP, UP, {**UP, "count": 5}], top=3, **ONE_CHIP))
    assert [row["repeat_id"] for row in rows[::3]] == [1, 2, 3, None]
    kept = [rng.sample(rows[first : first + 3], rng.randint(1, 2)) for first in range(0, 12, 3)]
    left = [row for each in kept for row in each]
    assert reported_us(left) == total_us(min(each, key=lambda row: row["rank"]) for each in kept)
    assert len(api.batch(left)) == len(api.batch(api.shapes(left))) == 4


@pytest.mark.parametrize("ranks", [(0, 1, 2), (1, 2, 3), (16, 16, 32)])
def test_a_rank_column_of_the_user_s_makes_no_runner_up(ranks):
    rows = [{**UP, "rank": rank} for rank in ranks]
    plans = records(api.batch(rows, **ONE_CHIP))
    assert [row["rank"] for row in plans] == list(ranks)
    assert reported_us(rows, **ONE_CHIP) == reported_us(plans) == total_us(plans)
    assert len(api.batch(plans)) == 3 and ("rank" in api.batch(plans)) == (ranks != (1, 2, 3))


def test_a_pin_that_makes_the_runners_up_alike_leaves_them_runners_up():
    pinned = records(api.evaluate(api.batch([UP], top=3, hw="ascend-910b3"), pins="baseM=32 baseN=32"))
    assert reported_us(pinned) == total_us(pinned[:1])


@pytest.mark.parametrize("top", [None, 2])
def test_a_matmul_listed_for_several_chips_counts_once_on_one(top):
    rows = [
        *records(api.batch([UP, UP], top=top, **CHIPS)),
        *records(api.batch([{**UP, "k": 64}], **ONE_CHIP)),
    ]
    moved = {"hw": "ascend-910b3", "kernel": "matmul-v3"}
    expected = total_us(records(api.batch([UP, UP, {**UP, "k": 64}], **moved)))
    assert reported_us(api.batch(rows, **moved)) == expected
    assert reported_us(rows, **moved) == reported_us(api.evaluate(rows, **moved)) == expected


def test_a_preset_s_head_counts_once_though_each_chip_cuts_it_its_own_way():
    flags = {"preset": "tt-transformers", "tokens": 32}
    both = api.shapes("llama-3.1-8b", hw=["wormhole-n150", "blackhole-p150a"], **flags)
    own = api.shapes("llama-3.1-8b", **ONE_CHIP, **flags)
    assert sorted(api.batch(both, **ONE_CHIP).n) == sorted(own.n)


def test_the_measured_total_and_the_gain_are_of_the_winners_of_every_occurrence():
    rows = records(api.batch([UP, UP], top=2, **ONE_CHIP))
    rows = [{**row, "measured_us": {1: 9, 2: 7}[row["rank"]]} for row in rows]
    assert report_of(rows).groups[0]["measured_us"] == 6 * 7
    assert list(api.batch(rows).previous_us) == [7, 7]
    rows.append({**UP, **ONE_CHIP, "measured_plan": "default", "measured_us": 14})
    assert "42.00 us, against 84.00 us" in " ".join(api.export(rows, fastest=True).notes)


def test_a_default_without_a_version_stays_with_the_plans_of_an_old_table():
    card = {"hw": "blackhole-p150a", "kernel": "ttnn"}
    (plan,) = records(api.batch([UP], **card).assign(version="0.2.0", measured_us=9))
    (group,) = report_of([plan, {**UP, **card, "measured_plan": "default", "measured_us": 8}]).groups
    assert (group["hw"], group["measured_us"]) == ("blackhole-p150a-140", 3 * 8)


def test_the_first_plan_keeps_its_name_in_a_sorted_table():
    rows = records(api.batch([UP], top=2, hw="ascend-910b3", kernel="catlass"))
    assert re.findall(r"namespace (mm_\w+) \{", api.export(rows[::-1]).content) == [
        "mm_up_m64_row1",
        "mm_up_m64",
    ]


def test_every_function_keeps_the_notes_from_reading(tmp_path):
    lines = (
        f"up,{m},256,64,wormhole-n150,2d,{k},1,1,{9 + m / k / 64}" for m in (64, 128) for k in (1, 2, 4, 8)
    )
    path = table_file(
        tmp_path, "Layer,m,k,n,hw,config_kind,in0_block_w,per_core_M,per_core_N,measured_us", *lines
    )
    notes, calibration = api.shapes(path).attrs["notes"], api.calibrate(path)
    assert any("Layer" in note for note in notes)
    assert set(notes) <= set(api.export(path).notes) and set(notes) <= set(calibration.notes)
    page = api.report(path)
    assert "Layer" in page and str(tmp_path) not in page
    # Nor does a calibration depend on the order of the rows.
    backwards = api.calibrate(api.shapes(path)[::-1])
    assert (backwards.slowdown, backwards.after) == (calibration.slowdown, calibration.after)

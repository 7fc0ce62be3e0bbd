"""What a reader does with timed tables, links, the keyboard, a phone and a comparison. Times are made up."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tilesat
from support.browser import choose, copied, expect

SHAPE = {"name": "up", "m": 2048, "k": 1536, "n": 4608, "hw": "ascend-950pr", "count": 10}
DEVICES = Path(__file__).parents[2] / "support" / "devices"


@pytest.fixture(scope="module")
def hand_timed():
    return tilesat.batch([SHAPE, SHAPE | {"name": "down", "n": 512}], top=3).assign(
        measured_us=[1313, 1100, 946, 50, 60, 70]
    )


@pytest.fixture(scope="module")
def script_timed(tmp_path_factory):
    """The real script, on the stand-in: a plan wins `up`, another hangs, and the default wins `down`."""
    folder = tmp_path_factory.mktemp("timed")
    plan = {
        "hw": "blackhole-p150a",
        "kernel": "ttnn",
        "m": 64,
        "k": 384,
        "n": 64,
        "count": 2,
        "config_kind": "2d",
    }
    plans = [("up", 1, 1), ("up", 2, 2), ("up", 3, 3), ("down", 1, 4)]
    rows = [plan | {"name": name, "rank": rank, "in0_block_w": block} for name, rank, block in plans]
    (folder / "time_them.py").write_text(tilesat.export(rows, "timing").content)
    behaviours = {"1": 45.0, "2": 20.0, "3": "crash", "4": 60.0, "default": 40.0}
    variables = {"PYTHONPATH": str(DEVICES), "STAND_IN": json.dumps(behaviours), "STAND_IN_LOG": "log"}
    subprocess.run([sys.executable, "time_them.py"], cwd=folder, env=os.environ | variables, check=True)
    return folder / "timed.csv"


def shown_rows(page, text):
    page.fill("#filter", text)
    return [int(line.get_attribute("data-row")) for line in page.locator("#rows tbody tr").all()]


def test_a_table_timed_by_hand_leads_with_its_winners_and_names_no_default(show, hand_timed):
    page = show(hand_timed)
    assert sorted(page.locator("#gains td .measured").all_text_contents()) == ["50.00 µs", "946.00 µs"]
    expect(page.locator("#gains")).to_contain_text("no default was timed")
    expect(choose(page, 3).locator("h2")).to_contain_text("up, rank 3")


def test_the_scripts_table_totals_its_winners_and_marks_what_is_predicted(show, script_timed):
    page = show(script_timed)
    assert float(page.locator("#totals td.measured_us").text_content().split()[0]) == pytest.approx(120, 0.01)
    expect(page.locator("#totals thead")).to_contain_text("winners, measured")
    assert "speedup" not in page.locator("#totals th").all_text_contents()


def test_a_default_that_won_has_its_code(show, script_timed):
    page = show(script_timed)
    code = copied(page, choose(page, 6).locator(".code.own"))
    assert "as it runs by default" in code and "program_config" not in code


def test_the_filter_finds_what_the_status_column_shows_and_sizes_with_an_x(show, script_timed, hand_timed):
    page = show(script_timed)
    assert (shown_rows(page, "winner"), shown_rows(page, "crashed")) == ([2, 6], [3])
    assert shown_rows(page, "status=winner") == [2, 6]
    assert shown_rows(show(hand_timed), "2048x1536x4608") == [1, 2, 3]


def test_what_to_set_shows_the_users_fields_first_and_claims_no_others(show):
    own = {"baseM": 32, "baseN": 48, "usedCoreNum": 7}
    page = show(tilesat.evaluate([SHAPE | own], best=True))
    chips = page.locator("#retune td.changes span").all_text_contents()
    assert (
        {chip.split()[0] for chip in chips if "→" in chip}
        == {chip.split()[0] for chip in chips[:3]}
        == set(own)
    )
    assert shown_rows(page, "retune") == [1]
    expect(page.locator("#rows thead")).to_contain_text("saving µs, all calls")


def test_a_link_shows_a_row_inside_its_filter(show, hand_timed):
    assert show(hand_timed, "#filter=down").locator("#detail").get_attribute("data-row") == "4"


def test_a_chosen_total_survives_a_reload(show):
    page = show([SHAPE | {"tokens": 1}, SHAPE | {"tokens": 2}])
    page.locator("#totals tbody tr").nth(1).click()
    page.reload()
    page.wait_for_selector("body[data-ready]")
    expect(page.locator("#shares-of")).to_contain_text("2 tokens")


def test_the_keyboard_moves_through_the_rows_and_on_to_the_code(show, hand_timed):
    page = show(hand_timed)
    page.focus('#rows tr[data-row="1"]')
    for key in ("ArrowDown", "Space"):
        page.keyboard.press(key)
    expect(page.locator('#detail[data-row="2"]')).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.locator(":focus")).to_have_text("Copy")
    page.keyboard.press("Escape")
    expect(page.locator('#rows tr[data-row="2"]')).to_be_focused()


def test_a_phone_shows_the_badges_and_whole_pictures(show, hand_timed):
    page = show(hand_timed, width=390)
    expect(page.locator('#rows tr[data-row="3"] .badge.winner:visible')).to_have_count(1)
    expect(page.locator("#detail .overlaps")).to_be_visible()
    assert max(picture.bounding_box()["width"] for picture in page.locator("figure svg").all()) < 390


def test_the_page_follows_a_dark_theme(show, hand_timed):
    page = show(hand_timed)
    page.emulate_media(color_scheme="dark")
    ground = page.locator("#gains").evaluate("card => getComputedStyle(card).backgroundColor")
    page.emulate_media(color_scheme="light")
    assert max(json.loads(f"[{ground[4:-1]}]")) < 64


def test_a_cooperative_row_is_limited_by_its_longest_bar(show):
    page = show(tilesat.batch("minicpm5-1b", hw="blackhole-p150a", tokens=32))
    for number in (1, 5, 8):
        breakdown = choose(page, number).locator(".bars").first
        shares = [float(text.strip("<%")) for text in breakdown.locator(".muted").all_text_contents()]
        longest = breakdown.locator(".label").all_text_contents()[shares.index(max(shares))]
        expect(page.locator("#detail")).to_contain_text(f"Limited by {longest}.")


def test_a_sweep_is_charted_against_its_value(show):
    page = show(tilesat.batch([SHAPE], vary="baseM=64,128,256"))
    expect(page.locator("#comparison svg")).to_have_attribute("aria-label", "Predicted time against baseM")
    expect(page.locator("#comparison circle")).to_have_count(2 * 3)


def test_two_tables_of_one_model_are_compared_and_not_added_up(show, tmp_path):
    for name, pins in (("mine", "baseM=32"), ("best", None)):
        tilesat.batch([SHAPE], pins=pins).to_csv(tmp_path / f"{name}.csv", index=False)
    page = show([tmp_path / "mine.csv", tmp_path / "best.csv"])
    expect(page.locator("#comparison")).to_contain_text("table=best wins 1")
    expect(page.locator("#totals tbody tr")).to_have_count(2)

"""The page in a real Chromium."""

import re

import pytest

import tilesat
from support.browser import choose, copied, expect
from support.reports import CALLS, Report, priced, report_of, solved
from tilesat.reports import details
from tilesat.reports.drawing.marks import Box, Text
from tilesat.reports.drawing.pictures import pictures_of

MARKUP = [
    "<img src=x onerror=alert(1)>",
    "</script><script>alert(2)</script>",
    "<!--<script> {{ 7*7 }} &amp;",
]


def named(*names):
    return [{**solved(name).row, "name": name} for name in names]


def listed(page):
    return page.locator("#rows td.name span").all_text_contents()


def test_it_sorts_by_value_with_unanswered_rows_last(show):
    refused = {"name": "refused", "m": 1, "k": 1, "n": 1, "dtype": "int8", "hw": "wormhole-n150"}
    page = show([refused, *named("2d", "one element", "ascend")])
    page.click('th[data-key="time_us"]')
    assert listed(page) == ["one element", "ascend", "2d", "refused"]
    page.click('th[data-key="time_us"]')
    assert listed(page) == ["2d", "ascend", "one element", "refused"]
    page.click('th[data-key="name"]')
    assert listed(page) == ["2d", "ascend", "one element", "refused"]
    expect(page.locator("#rows td.reason")).to_contain_text("dtype int8")
    expect(choose(page, 1)).to_contain_text("dtype int8")


def test_it_filters_by_text_comparison_and_choice(show):
    page = show(named("ascend", "one row", "split", "2d"), "#row=1")
    for words, names in {
        "ONE": ["one row"],
        "m>=32": ["ascend", "split", "2d"],
        "m=2048 blackhole": ["2d"],
        "nothing": [],
        "": ["ascend", "one row", "split", "2d"],
    }.items():
        page.fill("#filter", words)
        assert listed(page) == names
    expect(page.locator("#roofline circle title")).to_have_count(2)
    page.select_option("#choose-kernel", "cooperative")
    assert listed(page) == ["split"]
    expect(page.locator("#roofline circle title")).to_have_count(0)


def test_a_chosen_row_shows_its_account_and_every_mark_of_its_pictures(show):
    page = show(named(*CALLS))
    for number, name in enumerate(CALLS, 1):
        detail, item = choose(page, number), priced(name)
        words = [name, *item.cost.busy_ps, *(each.name for each in item.cost.buffers)]
        text = detail.text_content()
        assert all(word in text for word in [*words, "predicted"])
        pictures = pictures_of(item)
        marks = [mark for picture in pictures for layer in picture.layers for mark in layer]
        assert detail.locator("svg text").all_text_contents() == [
            m.text for m in marks if isinstance(m, Text)
        ]
        assert detail.locator("svg rect").count() == sum(isinstance(mark, Box) for mark in marks)


def test_markup_stays_text(show):
    rows = [{**solved("wormhole").row, "name": name, name: name} for name in MARKUP]
    page = show([*rows, {"name": "bad", "m": MARKUP[0], "k": 1, "n": 1, "hw": MARKUP[1]}], title=MARKUP[0])
    assert listed(page) == [*MARKUP, "bad"]
    expect(page.locator("h1")).to_have_text(MARKUP[0])
    for number, name in enumerate(MARKUP, 1):
        expect(choose(page, number).locator("h2")).to_contain_text(name)
        expect(page.locator("#shares")).to_contain_text(name)
    expect(choose(page, 4)).to_contain_text(MARKUP[0])
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_measured_times_are_marked(show):
    row = solved("wormhole").row
    page = show([{**row, "measured_us": 2 * row["time_us"]}])
    expect(page.locator("#detail .measured")).to_contain_text("measured; error -50.0%")
    expect(page.locator("#roofline")).to_contain_text("Hollow points are measured")
    expect(page.locator("#totals")).to_contain_text("measured")


def test_a_large_table_is_paged_and_any_row_can_be_reached(show):
    page = show([{**solved("wormhole").row, "name": f"layer{number}"} for number in range(1, 601)])
    expect(page.locator("#rows tbody tr")).to_have_count(100)
    page.click("#next")
    assert listed(page)[0] == "layer101"
    page.evaluate("location.hash = 'row=432'")
    expect(page.locator("#detail h2")).to_contain_text("layer432")
    expect(page.locator("#rows [aria-current=true]")).to_contain_text("layer432")
    page.fill("#filter", "layer600")
    assert listed(page) == ["layer600"]


def test_left_out_pictures_come_with_their_command(show, monkeypatch):
    monkeypatch.setattr(details, "TOTAL_EFFORT", 0)
    monkeypatch.setattr(details, "LEAST_PICTURE_EFFORT", 0)
    detail = choose(show(named("ascend")), 1)
    expect(detail.locator("> .note")).to_contain_text("timeline and cost map are left out")
    expect(detail.locator("> pre")).to_contain_text("tilesat solve -m 2048")


def test_a_narrow_window_does_not_scroll_sideways(show):
    page = show(named("ascend", "64 members", "2d", "bank"), width=380)
    for number in (1, 2, 3, 4):
        choose(page, number)
        assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_a_table_with_no_rows_is_a_page(show, tmp_path):
    (tmp_path / "empty.csv").write_text("m,k,n,hw\n")
    expect(show(tmp_path / "empty.csv").locator("#shown")).to_have_text("No row matches")


def test_a_row_has_its_options_and_its_code_to_copy(show):
    page = show(named("2d", "ascend", "split"))
    expect(choose(page, 1)).to_contain_text(re.compile(r"fidelity \w+fp32_dest_acc \d"))
    for number, (name, language) in enumerate([("2d", "python"), ("ascend", "c"), ("split", "c")], 1):
        text = copied(page, choose(page, number).locator(".code.own"))
        _, *exported = str(tilesat.export(named(name), language=language)).splitlines()
        assert list(filter(None, text.splitlines())) == list(filter(None, exported))


def test_every_column_and_heading_compares(show):
    def with_plan(name, base, **cells):
        return {**solved(base).row, "name": name, **cells}

    narrow = tilesat.solve(m=32, k=1536, n=256, hw="wormhole-n150", pins={"in0_block_w": 16}).row
    rows = [
        with_plan("w1", "wormhole", in0_block_w=1, owner="ann lee", bucket="9"),
        {**narrow, "name": "w16", "owner": "ann", "bucket": "10"},
        with_plan("big", "ascend"),
        with_plan("sk", "streamk", count=1),
    ]
    page, report = show(rows), report_of(rows)
    names, limits, shares = (report.columns[name] for name in ("name", "limited_by", "share"))
    for words, wanted in {
        "in0_block_w=1": ["w1"],
        "baseM>=128 strategy=basic": ["big"],
        "strategy != basic and chip = ascend-950pr": ["sk"],
        "m >= 512": ["big"],
        "M ≥ 2,048": ["big"],
        'owner="ann lee"': ["w1"],
        "bucket>9": ["w16"],
        "# < 2": ["w1"],
        f'limited_by="{limits[1]}" w16': ["w16"],
        f'limited by = "{limits[2]}" big': ["big"],
        "share>30%": [name for name, share in zip(names, shares, strict=True) if share > 0.3],
        "of peak > 70%": ["big"],
        f"predicted µs={report.columns['time_us'][2]:.2f}": ["big"],
        "predicted < 1 ms": names,
    }.items():
        page.fill("#filter", words)
        assert (listed(page), page.text_content("#complaints")) == (wanted, ""), words
    for words, complaint in {
        "baseMM>1": "No column is named “baseMM”. Similar: ",
        "strategy=bas": "It is one of: basic, streamk.",
        "m>big": "needs a number",
        "share>10": "did you mean 10%?",
    }.items():
        page.fill("#filter", words)
        assert listed(page) == [] and complaint in page.text_content("#complaints")


def test_back_returns_to_the_row_before(show):
    page = show([{**solved("wormhole").row, "name": f"layer{n}"} for n in range(1, 31)], "#row=21")
    choose(page, 3)
    page.go_back()
    expect(page.locator("#detail h2")).to_contain_text("layer21")
    expect(page.locator("#rows [aria-current=true]")).to_contain_text("layer21")
    page.go_forward()
    expect(page.locator("#detail h2")).to_contain_text("layer3 ")


def test_the_filter_and_the_table_agree_after_leaving_and_coming_back(show):
    page = show(named("ascend", "one row", "2d"))
    page.fill("#filter", "m >= 512")
    page.select_option("#choose-kernel", "ttnn")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_selector("body[data-ready]")
    controls = page.input_value("#filter"), page.input_value("#choose-kernel")
    assert (controls, listed(page)) == (("m >= 512", "ttnn"), ["2d"])


@pytest.mark.parametrize("count", ["0", "abc"])
def test_a_bad_count_leaves_one_total_marked_incomplete(show, count):
    row = {**solved("wormhole").row, "tokens": "1"}
    lines = show([row, {**row, "count": count}]).locator("#totals tbody tr")
    expect(lines).to_have_count(1)
    expect(lines).to_contain_text("incomplete lacks 1 of 2 rows")


def test_a_row_of_no_known_total_casts_doubt_on_its_chip_s(show):
    row = {**solved("wormhole").row, "tokens": 1}
    totals = show([row, {**row, "tokens": "abc"}, solved("split").row]).locator("#totals td.total_us")
    assert ["incomplete" in text for text in totals.all_text_contents()] == [True, True, False]


def test_what_tells_rows_apart_is_visible(show):
    names = [f"model.language_model.decoder.layers.{number}.mlp.down_proj" for number in (1, 2)]
    log = [{**solved(name).row, "name": "MatmulOp"} for name in ("2d", "tall")]
    page = show(
        [*({**solved("2d").row, "name": name} for name in names), *log, solved("tall").row], width=390
    )
    labels = page.locator("#shares .label")
    shapes = ["MatmulOp 2048x1536x4608", "MatmulOp 65536x64x32", "65536x64x32"]
    assert {text.replace("\N{MULTIPLICATION SIGN}", "x") for text in labels.all_text_contents()} == {
        *(f"model…layers.{number}.mlp.down_proj" for number in (1, 2)),
        *shapes,
    }
    assert labels.evaluate_all("labels => labels.every(each => each.scrollWidth <= each.clientWidth)")


def test_a_phone_shows_each_name_with_its_time(show):
    name = "model.language_model.decoder.layers.12.mlp.down_proj"
    page = show([{**row, "name": name, "measured_us": 1234.5} for row in named("ascend", "2d")], width=390)
    for cells in ("#rows td.name", "#rows td.measured_us", "#rows td.time_us", "#totals td.total_us"):
        box, frame = page.locator(cells).first.bounding_box(), page.locator("#filter").bounding_box()
        assert frame["x"] <= box["x"] < box["x"] + box["width"] <= 390 - frame["x"], cells


def test_a_profile_s_folder_is_nowhere_in_the_page(show, tmp_path):
    paths = [tmp_path / folder / "card.toml" for folder in ("secret one", "secret two")]
    for path in paths:
        path.parent.mkdir()
        path.write_text('extends = "wormhole-n150"')
    chips = [paths[0], f"{paths[1]}@clock_mhz=900", tmp_path / "secret" / "gone.toml"]
    page = show([{**solved("wormhole").row, "hw": str(chip)} for chip in chips])
    shown = ["card.toml", "card.2.toml@clock_mhz=900", "gone.toml"]
    assert page.locator("#rows td.hw").all_text_contents() == shown
    report = Report(page.content())
    assert "secret" not in str([report.text, report.data, report.items])


def test_each_hidden_time_says_what_it_covers(show):
    figures = choose(show(named("both overlaps")), 1).locator("svg text").all_text_contents()
    hidden = [text for text in figures if re.search(r"hides \d", text)]
    covers = [re.search(r"(of the whole matmul|in \d blocks?)$", text)[0][:2] for text in hidden]
    assert set(covers) == {"of", "in"}


def test_an_interval_and_a_speedup_within_the_error_are_shown(show):
    row = solved("ascend").row
    page = show([{**row, "baseline_us": 1.01 * row["time_us"]}])
    low, high = f"{row['time_low_us']:.2f}", f"{row['time_high_us']:.2f}"
    expect(page.locator("#rows td.time_us")).to_contain_text(re.compile(f"{low} . {high}"))
    expect(page.locator("#detail")).to_contain_text(f"80% prediction interval: {low} µs")
    for place in ("#rows", "#totals", "#detail"):
        expect(page.locator(f"{place} .unsure")).to_contain_text("~1.01")
    expect(page.locator(".measured")).to_have_count(0)

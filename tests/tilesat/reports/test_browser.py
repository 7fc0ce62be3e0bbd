"""The page in a real Chromium. Every test also fails on a request, a dialog or a console message."""

import shutil

import pytest

import tilesat
from support.reports import CALLS, priced, solved
from tilesat.reports import details
from tilesat.reports.drawing.marks import Box, Text
from tilesat.reports.drawing.pictures import pictures_of

playwright = pytest.importorskip("playwright.sync_api", reason="the browser tests need the dev extra")
expect = playwright.expect

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(
    CHROMIUM is None, reason="no chromium on PATH (on Debian: apt install chromium)"
)
# These keep the browser itself off the network.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
MARKUP = [
    "<img src=x onerror=alert(1)>",
    "</script><script>alert(2)</script>",
    "<!--<script> {{ 7*7 }} &amp;",
]


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def show(browser, tmp_path):
    page, path, mishaps = browser.new_page(), tmp_path / "report.html", []
    page.on("request", lambda request: request.url == path.as_uri() or mishaps.append(request.url))
    page.on("console", lambda message: mishaps.append(message.text))
    page.on("pageerror", lambda error: mishaps.append(error))
    page.on("dialog", lambda dialog: (mishaps.append(dialog.message), dialog.dismiss()))

    def opened(rows, **keywords):
        tilesat.report(rows, path, **keywords)
        page.goto(path.as_uri())
        return page

    yield opened
    page.close()
    assert mishaps == []


def named(*names):
    return [{**solved(name).row, "name": name} for name in names]


def listed(page):
    return page.locator("#rows td.name").all_text_contents()


def choose(page, number):
    page.click(f'#rows tr[data-row="{number}"] td')
    detail = page.locator(f'#detail[data-row="{number}"]')
    expect(detail).to_be_visible()
    return detail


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
    page = show(named("ascend", "one row", "split", "2d"))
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
        words = [name, item.cost.evidence, *item.cost.busy_ps, *(each.name for each in item.cost.buffers)]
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
    page = show([{**solved("wormhole").row, "name": f"layer{number}"} for number in range(1, 5001)])
    expect(page.locator("#rows tbody tr")).to_have_count(100)
    page.click("#next")
    assert listed(page)[0] == "layer101"
    page.evaluate("location.hash = 'row=4321'")
    expect(page.locator("#detail h2")).to_contain_text("layer4321")
    expect(page.locator("#rows [aria-current=true]")).to_contain_text("layer4321")
    page.fill("#filter", "layer5000")
    assert listed(page) == ["layer5000"]


def test_left_out_pictures_come_with_their_command(show, monkeypatch):
    monkeypatch.setattr(details, "TOTAL_EFFORT", 0)
    monkeypatch.setattr(details, "LEAST_PICTURE_EFFORT", 0)
    detail = choose(show(named("ascend")), 1)
    expect(detail.locator(".note")).to_contain_text("timeline and cost map are left out")
    expect(detail.locator("pre")).to_contain_text("tilesat solve -m 2048")


def test_a_narrow_window_does_not_scroll_sideways(show):
    page = show(named("ascend", "64 members", "2d"))
    page.set_viewport_size({"width": 380, "height": 800})
    for number in (1, 2, 3):
        choose(page, number)
        assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_a_table_with_no_rows_is_a_page(show, tmp_path):
    (tmp_path / "empty.csv").write_text("m,k,n,hw\n")
    expect(show(tmp_path / "empty.csv").locator("#shown")).to_have_text("No row matches")

"""One Chromium and one tab for a module. Each also fails on a request, a dialog or a console message."""

import shutil

import pytest

import tilesat

# These keep the browser itself off the network.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def tab():
    playwright = pytest.importorskip("playwright.sync_api", reason="the browser tests need the dev extra")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("no chromium on PATH (on Debian: apt install chromium)")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=FLAGS)
        page, mishaps = browser.new_page(permissions=["clipboard-read", "clipboard-write"]), []
        page.set_default_timeout(20_000)
        page.on("request", lambda request: request.is_navigation_request() or mishaps.append(request.url))
        page.on("console", lambda message: mishaps.append(message.text))
        page.on("pageerror", lambda error: mishaps.append(error))
        page.on("dialog", lambda dialog: (mishaps.append(dialog.message), dialog.dismiss()))
        yield page, mishaps


@pytest.fixture
def show(tab, tmp_path):
    page, mishaps = tab
    mishaps.clear()

    def opened(rows, address="", width=1280, **keywords):
        path = tmp_path / f"report{len(list(tmp_path.iterdir()))}.html"
        tilesat.report(rows, path, **keywords)
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri() + address)
        page.wait_for_selector("body[data-ready]")
        return page

    yield opened
    assert mishaps == []

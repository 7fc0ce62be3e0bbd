"""What a reader does on a report's page. Without Playwright, a module that imports this is skipped."""

import pytest

expect = pytest.importorskip("playwright.sync_api", reason="the browser tests need the dev extra").expect


def choose(page, number):
    page.click(f'#rows tr[data-row="{number}"] td.name')
    detail = page.locator(f'#detail[data-row="{number}"]')
    expect(detail).to_be_visible()
    return detail


def copied(page, block):
    block.get_by_role("button", name="Copy", exact=True).click()
    expect(block).to_contain_text("Copied")
    return page.evaluate("navigator.clipboard.readText()")

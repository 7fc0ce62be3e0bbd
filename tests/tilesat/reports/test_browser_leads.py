"""The list that leads the page, in a real Chromium."""

import tilesat
from support.browser import choose, copied, expect
from support.reports import solved


def retuned_table(folder):
    """An `evaluate --best` table: a plan that is the best, two that are not, and an illegal one."""
    best = tilesat.solve(m=32, k=1536, n=4608, hw="wormhole-n150").row
    plans = [("fine", 1, best["in0_block_w"]), ("slow", 1, 1), ("slow, often", 40, 1), ("broken", 1, 7)]
    rows = [{**best, "name": name, "count": count, "in0_block_w": block} for name, count, block in plans]
    frame = tilesat.evaluate(rows, best=True)
    frame.to_csv(folder / "best.csv", index=False)
    return folder / "best.csv", frame


def test_what_to_retune_leads_the_page(show, tmp_path):
    table, frame = retuned_table(tmp_path)
    page = show(table)
    assert page.locator("main > :visible").first.get_attribute("id") == "retune"
    assert page.locator("#retune td.name span").all_text_contents() == ["broken", "slow, often", "slow"]
    expect(page.locator('#retune [data-row="2"]')).to_contain_text(f"{frame.saving_us[1]:.2f} µs")
    expect(page.locator('#retune [data-row="2"]')).to_contain_text("in0_block_w 1 →")
    expect(page.locator("#totals td.best_us")).to_have_text(f"{42 * frame.best_us[0] / 1000:.2f} ms")
    assert page.locator("#rows td.status").all_text_contents() == [
        "legal",
        "retune #3",
        "retune #2",
        "illegal",
    ]
    page.click('#retune [data-row="4"]')
    expect(page.locator('#detail[data-row="4"]')).to_contain_text(f"{frame.best_us[3]:.2f} µsbest plan")
    assert f"in0_block_w={frame.in0_block_w[0]}," in copied(page, page.locator(".code.best"))


def test_a_timed_table_leads_with_its_winners_and_marks_what_failed(show):
    """The times are made up."""
    plan = {**solved("wormhole").row, "count": 10, "timing_status": "ok"}
    default = {name: plan[name] for name in ("m", "k", "n", "hw", "count", "timing_status")}
    default["measured_plan"] = "default"
    wrong = {"timing_status": "wrong", "timing_note": "A tile is off."}
    page = show(
        [
            {**plan, "name": "down", "measured_us": 50},
            {**default, "name": "down", "measured_us": 40},
            {**plan, "name": "up", "rank": 1, "measured_us": 1, **wrong},
            {**plan, "name": "up", "rank": 2, "measured_us": 30, "in0_block_w": 1},
            {**default, "name": "up", "measured_us": 32},
        ]
    )
    assert page.locator("main > :visible").first.get_attribute("id") == "gains"
    assert page.locator("#gains td.saving").all_text_contents() == ["20.00 µs", "keep the default"]
    statuses = ["optimal", "winner", "wrong", "winner", "default"]
    assert page.locator("#rows td.status").all_text_contents() == statuses
    assert "in0_block_w=1," in copied(page, page.locator('#detail[data-row="4"] .code.own'))
    expect(choose(page, 3)).to_contain_text("On the device: wrong. A tile is off.")
    for number in (3, 5):
        expect(choose(page, number).get_by_role("button")).to_have_count(0)
    expect(page.locator("#totals")).not_to_contain_text("incomplete")


def test_a_batch_leads_with_the_gains_over_its_baseline_that_exceed_the_error(show):
    row = solved("ascend").row
    speedups = {"unsure": 1.01, **{f"layer{number}": 2 + number for number in range(11)}}
    page = show([{**row, "name": name, "baseline_us": by * row["time_us"]} for name, by in speedups.items()])
    page.get_by_role("button", name="Show more (1 left)").click()
    assert page.locator("#gains td.name span").all_text_contents() == list(speedups)[:0:-1]
    expect(page.locator("#gains td.saving").last).to_have_text(f"{row['time_us']:.2f} µs")


def test_a_saving_within_the_error_is_marked(show):
    row = solved("ascend").row
    shape = {name: row[name] for name in ("m", "k", "n", "hw")}
    rows = [{**shape, "measured_us": factor * row["time_us"]} for factor in (1.02, 3)]
    page = show(tilesat.evaluate(rows, best=True))
    assert [text[0] == "~" for text in page.locator("#retune td.saving").all_text_contents()] == [False, True]
    expect(page.locator("#retune .measured").first).to_have_text(f"{3 * row['time_us']:.2f} µs")


def test_a_corrected_row_is_checked_again(show, tmp_path):
    _, frame = retuned_table(tmp_path)
    bad_size = tilesat.evaluate([{**solved("wormhole").row, "k": "lots"}]).to_dict("records")[0]
    illegal = frame.to_dict("records")[3]
    page = show([{**illegal, "in0_block_w": 1}, {**illegal, "in0_block_w": 5}, {**bad_size, "k": 1536}])
    assert page.locator("#rows td.status").all_text_contents() == ["retune #2", "illegal", "legal"]
    reason = page.locator("#rows td.reason").text_content()
    assert "5" in reason and illegal["reason"] not in reason


def test_a_gain_names_its_token_count_and_says_if_it_has_no_code(show):
    shape = {"name": "up", "m": 32, "k": 1024, "n": 1536, "hw": "ascend-910b3", "kernel": "matmul-v3"}
    rows = tilesat.batch([{**shape, "tokens": 1}, {**shape, "tokens": 8, "batch": 8}])
    page = show(rows.assign(baseline_us=2 * rows.time_us))
    batched, plain = page.locator("#gains tbody tr").all_text_contents()
    assert "8 tokens" in batched and "cannot be exported" in batched
    assert "1 token" in plain and "cannot be exported" not in plain


def test_a_model_that_the_device_cannot_hold_is_marked_in_its_total_and_rows(show):
    weight = {"name": "w", "m": 32, "k": 4096, "n": 4096, "count": 512, "tokens": 32, "kernel": "ttnn"}
    page = show([{**weight, "hw": hw} for hw in ("wormhole-n150", "blackhole-p150a")])
    too_small, large_enough = page.locator("#totals tbody tr").all()
    expect(too_small).to_contain_text("does not fit the model's weights take 16 GiB")
    expect(large_enough).not_to_contain_text("does not fit")
    expect(choose(page, 1)).to_contain_text("Does not fit: the model's weights take 16 GiB")
    expect(choose(page, 2)).not_to_contain_text("Does not fit")

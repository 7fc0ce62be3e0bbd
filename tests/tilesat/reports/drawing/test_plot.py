from xml.etree import ElementTree

import pytest

from support.commands import assert_wrong_call, tilesat
from support.reports import report_of, solved
from tilesat import solve
from tilesat.hwprofiles.errors import InputError

CALL = "solve -m 32 -k 256 -n 512 --hw wormhole-n150 --plot"


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("SVG", b"<?xml"), ("pdf", b"%PDF")])
def test_the_suffix_picks_the_format_and_the_bytes_repeat(tmp_path, suffix, start):
    first, second = tmp_path / f"first.{suffix}", tmp_path / f"second.{suffix}"
    outcome = tilesat(CALL, first)
    assert outcome.status == 0 and "predicted" in outcome.out
    assert solve(m=32, k=256, n=512, hw="wormhole-n150").plot(second) == second
    assert first.read_bytes().startswith(start)
    assert first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize("name", ["ascend", "multicast", "2d"])
def test_the_plot_says_what_the_page_says(tmp_path, name):
    tree = ElementTree.parse(solved(name).plot(tmp_path / "plan.svg"))
    in_plot = iter(element.text for element in tree.iterfind(".//{*}text"))
    report = report_of(solved(name))
    layers = [report.items[layer] for picture in report.plan(0)["pictures"] for layer in picture["layers"]]
    on_page = [mark[2] for layer in layers for mark in layer if isinstance(mark[2], str)]
    assert len(on_page) > 30
    # Searching an iterator consumes it, so this checks the order too.
    assert all(text in in_plot for text in on_page)


def test_a_bad_file_is_refused_before_solving(tmp_path):
    assert_wrong_call(tilesat(CALL, tmp_path / "plan.jpg"), ".png, .svg or .pdf")
    assert_wrong_call(tilesat(CALL, tmp_path / "no" / "plan.png"), "cannot write")


def test_without_a_plan_the_old_file_stays(tmp_path):
    path = tmp_path / "plan.png"
    path.write_text("old")
    outcome = tilesat(CALL, path, "--dtype", "int8")
    assert outcome.status == 1 and "no plan to draw" in outcome.err
    with pytest.raises(InputError, match="no plan to draw"):
        solve(m=32, k=256, n=512, hw="wormhole-n150", dtype="int8").plot(path)
    assert path.read_text() == "old"

import sys
from types import SimpleNamespace

import pandas as pd
import pytest

from studies.common.pages import markdown_table
from studies.common.runner import rebuild, write_index
from studies.common.tables import solved


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_study_gives_the_same_bytes_twice_and_leaves_no_old_file(tmp_path):
    first = contents(rebuild("member_sweep", tmp_path))
    (tmp_path / "member_sweep" / "old.csv").touch()
    assert contents(rebuild("member_sweep", tmp_path)) == first
    write_index(tmp_path)
    finding = first["README.md"].split(b"\n\n")[1]
    assert finding in (tmp_path / "README.md").read_bytes()


def test_a_failing_study_keeps_its_old_results(tmp_path, monkeypatch):
    def build(folder):
        (folder / "plans.csv").write_text("half")
        solved([{"m": 32, "k": 32, "n": 32, "dtype": "bfp4_b"}], hw="ascend-950pr")

    monkeypatch.setitem(sys.modules, "studies.failing", SimpleNamespace(build=build))
    (tmp_path / "failing").mkdir()
    (tmp_path / "failing" / "plans.csv").write_text("whole")
    with pytest.raises(RuntimeError, match="no bfp4_b"):
        rebuild("failing", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["failing"]
    assert contents(tmp_path / "failing") == {"plans.csv": b"whole"}


def test_a_table_is_labelled_as_predicted_unless_told_otherwise():
    text = markdown_table(pd.DataFrame({"name": ["a|b", "c"], "time_us": [1.234, None]}))
    assert text.splitlines() == [
        "*Predicted.*",
        "",
        "| name   |   time_us |",
        "|:-------|----------:|",
        "| a\\|b   |      1.23 |",
        "| c      |           |",
    ]

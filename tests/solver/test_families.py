"""The manual's worked example of a new family, run as it is printed."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# In a process of its own, since a target's columns are settled on first use.
PROGRAM = """
import sys, types
from tilesat.costmodel.ascend.target import AscendTarget
from tilesat.solver.family_search import MODELS

names = "tilesat.costmodel.ascend.rows", "tilesat.solver.ascend.rows_model"
for name, code in zip(names, sys.argv[1:]):
    sys.modules[name] = types.ModuleType(name)
    exec(code, vars(sys.modules[name]))
AscendTarget.families += (sys.modules["tilesat.costmodel.ascend.rows"].Rows(),)
MODELS["ascend", "rows"] = "tilesat.solver.ascend.rows_model:Model"

import pandas, tilesat

shape, chip = [dict(m=100, k=256, n=256)], dict(hw="ascend-910b3", kernel="catlass")
best = tilesat.batch(shape, **chip)
tables = dict(
    best=best,
    again=tilesat.evaluate(best),
    required=tilesat.batch(shape, **chip, require="rows % 4 == 0"),
    pinned_out=tilesat.batch(shape, **chip, pins={"baseM": 64}),
    too_few=tilesat.batch(shape, **chip, pins={"rows": 2}),
    mixed=tilesat.batch(shape, **chip, pins={"rows": 8, "baseM": 64}),
    other_kernel=tilesat.batch(shape, hw="ascend-910b3", pins={"rows": 8}),
    joint=tilesat.joint([*shape, dict(m=200, k=256, n=256)], **chip, max_configs=1),
)
print(pandas.concat({name: table.iloc[0] for name, table in tables.items()}, axis=1).to_json())
"""


@pytest.fixture(scope="module")
def rows():
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)```", page.partition("## Adding a family")[2], flags=re.DOTALL)
    run = subprocess.run([sys.executable, "-c", PROGRAM, *blocks], cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


def test_the_new_family_competes_and_fills_only_its_own_columns(rows):
    best = rows["best"]
    assert (best["status"], best["strategy"], best["rows"], best["baseM"]) == ("optimal", "by_rows", 5, None)
    assert (rows["again"]["status"], rows["again"]["time_us"]) == ("legal", best["time_us"])


def test_its_field_can_be_required_pinned_and_shared(rows):
    assert rows["required"]["rows"] == 8
    assert (rows["pinned_out"]["strategy"], rows["pinned_out"]["rows"]) == ("basic", None)
    assert rows["joint"]["rows"] == 10


def test_its_conflicts_are_named(rows):
    assert rows["too_few"]["reason"].startswith("cores: rows=2 needs 50 cores; the chip has 20")
    assert rows["mixed"]["reason"] == "plan family: no kind of plan has baseM=64 together with rows=8"
    assert rows["other_kernel"]["reason"] == "kernel: only catlass runs by_rows"

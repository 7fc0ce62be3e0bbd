"""What a release offered, and what users stored with it, keeps working. Never edit tests/data/released."""

import inspect
import json
import shutil
import sqlite3
import tomllib
from contextlib import closing
from pathlib import Path

import pytest

import tilesat as package
from support.commands import as_json, tilesat
from support.surface import surface

RELEASES = sorted((Path(__file__).parent / "data" / "released").iterdir())
PLAN_COLUMNS = ("baseM", "baseN", "baseK", "members", "a_endpoints", "per_core_M", "in0_block_w")
KEPT_COLUMNS = ("name", "m", "k", "n", "dtype", "count", "hw", "kernel", "owner", *PLAN_COLUMNS)
# The stored plans that break a rule which their release lacked, by release and name, with the rule.
LATER_RULES = {("0.2.0", "long_k"): "split-K block:"}
# In these releases, the plain name blackhole-p150a meant the card with 140 cores.
WITH_140_CORES = ("0.1.0", "0.2.0")

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def released_surface(release):
    return json.loads((release / "surface.json").read_text())


@each_release
def test_every_released_name_argument_flag_and_column_is_still_there(release):
    now = surface()
    for part, members in released_surface(release).items():
        assert set(members) <= set(now[part]), part


@each_release
def test_a_released_call_needs_no_new_argument_and_keeps_its_order(release):
    def positional(parameters):
        return [each.name for each in parameters if each.kind <= each.VAR_POSITIONAL]

    for part, members in released_surface(release).items():
        function = getattr(package, part.removeprefix("tilesat."), None)
        if not (part.startswith("tilesat.") and inspect.isfunction(function)):
            continue
        names = [member.partition("=")[0].lstrip("*") for member in members]
        parameters = inspect.signature(function).parameters
        kept = positional(parameters[name] for name in names)
        assert positional(parameters.values())[: len(kept)] == kept, part
        for added in (each for name, each in parameters.items() if name not in names):
            assert added.default is not added.empty or added.kind in (added.VAR_POSITIONAL, added.VAR_KEYWORD)


def test_a_release_records_its_whole_surface():
    is_recorded = surface() == released_surface(RELEASES[-1])
    assert is_recorded or ".dev" in package.__version__


@each_release
@pytest.mark.parametrize("suffix", ["csv", "json", "parquet", "xlsx"])
def test_a_stored_table_opens_whole(release, suffix):
    stored = json.loads((release / "plans.json").read_text())
    outcome = as_json("evaluate", release / f"plans.{suffix}")
    assert len(outcome.rows) == len(stored)
    for row in outcome.rows:
        rule = LATER_RULES.get((release.name, row["name"]))
        assert row["status"] == ("illegal" if rule else "legal"), (row["name"], row["reason"])
        assert not rule or row["reason"].startswith(rule)
    for row in stored if release.name in WITH_140_CORES else ():
        row["hw"] = row["hw"].replace("blackhole-p150a", "blackhole-p150a-140")
    assert set(stored[0]) <= set(outcome.rows[0])
    for column in KEPT_COLUMNS:
        assert outcome.column(column) == [row[column] for row in stored], column


@pytest.mark.parametrize("release", RELEASES[2:], ids=lambda folder: folder.name)
def test_a_stored_layer_exports_with_its_plans(release):
    export = package.export(release / "layer.csv", "tt-transformers")
    assert not export.refusals and "def install(" in export.content
    assert set(package.evaluate(release / "layer.csv").status) == {"legal"}


@each_release
def test_a_stored_profile_opens_with_its_values(release):
    constants = {row["key"]: row["value"] for row in as_json("hw", release / "card.toml").rows}
    assert (float(constants["clock_mhz"]), float(constants["launch_us"])) == (1500, 4.5)
    assert as_json("solve -m 64 -k 64 -n 64 --hw", release / "card.toml").column("status") == ["optimal"]


@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda folder: folder.name)
def test_a_calibrated_profile_opens_with_its_values_and_intervals(release):
    path = release / "calibrated.toml"
    constants = {row["key"]: row["value"] for row in as_json("hw", path).rows}
    stored = tomllib.loads(path.read_text(encoding="utf-8"))
    for key in ("clock_mhz", "launch_us", "hbm_gb_s"):
        assert float(constants[key]) == pytest.approx(stored[key]["value"])
    solved = as_json("solve -m 4096 -k 4096 -n 4096 --kernel matmul-v3 --hw", path)
    assert "your own timings" in solved.rows[0]["interval_basis"]


@each_release
def test_a_stored_cache_opens_and_loses_no_entry(release, tmp_path):
    cache = shutil.copy(release / "answers.db", tmp_path)

    def entries():
        with closing(sqlite3.connect(cache)) as database:
            return set(database.execute("SELECT key, rows FROM answers"))

    stored = entries()
    cached = tilesat("batch --format csv", release / "plans.csv", "--cache", cache)
    assert (cached.status, cached.out) == (0, tilesat("batch --format csv", release / "plans.csv").out)
    assert stored and stored <= entries()

"""The tables in results/ are what today's models give. If one is not, run `make results`."""

import csv
import random

import pandas as pd
import pytest

import tilesat
from studies.common.runner import RESULTS, study_names
from studies.common.tables import FREE, PINNED
from tilesat.costmodel.algebra import PS_PER_US
from tilesat.tables.queries import read_query

REPRICED_ROWS = 100
RESOLVED_ROWS = 3
STALE = "results/ is stale: run `make results`"


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def tables_with(*columns):
    paths = [path for path in sorted(RESULTS.glob("*/*.csv")) if set(columns) <= set(read_rows(path)[0])]
    return [pytest.param(path, id=f"{path.parent.name}/{path.name}") for path in paths]


def sample(rows, count):
    return random.Random(0).sample(rows, min(count, len(rows)))


def mispriced(row):
    query = read_query(row)
    time_us = query.target.time_ps(query.problem, query.stated_plan) / PS_PER_US
    return time_us != pytest.approx(float(row["time_us"]), rel=0, abs=1e-6)


@pytest.mark.parametrize("path", tables_with("hw", "m", "time_us"))
def test_stored_plans_cost_what_the_table_says(path):
    rows = sample([row for row in read_rows(path) if row["time_us"]], REPRICED_ROWS)
    assert rows
    assert not [row for row in rows if mispriced(row)], STALE


@pytest.mark.parametrize("path", tables_with(PINNED))
def test_searches_give_the_stored_answers(path):
    for row in sample([row for row in read_rows(path) if row[PINNED]], RESOLVED_ROWS):
        pins = {name: row[name] for name in row[PINNED].split(";") if name != FREE}
        again = tilesat.batch([row], pins=pins).iloc[0]
        for name in row.keys() & {"time_us", "baseline_us", "lower_bound_us"}:
            assert again[name] == pytest.approx(float(row[name]), rel=0, abs=1e-6), STALE
        for name in row.keys() & {
            "limited_by",
            *(column.name for column in read_query(row).target.plan_columns),
        }:
            # A row leaves the columns of other families empty.
            assert ("" if pd.isna(again[name]) else str(again[name])) == row[name], STALE


def test_a_changed_profile_is_noticed():
    row = read_rows(RESULTS / "member_sweep" / "sweep.csv")[0]
    assert mispriced({**row, "hw": row["hw"].replace("clock_mhz=800", "clock_mhz=801")})


@pytest.mark.parametrize("name", study_names())
def test_every_study_has_a_table_a_figure_and_a_page_in_the_index(name):
    assert {path.suffix for path in (RESULTS / name).iterdir()} >= {".csv", ".png", ".md"}, STALE
    assert f"({name}/README.md)" in (RESULTS / "README.md").read_text(encoding="utf-8"), STALE

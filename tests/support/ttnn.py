"""TT-NN problems and plans, written as table cells."""

import csv
from functools import cache

from tilesat.calibration.timings import case_of
from tilesat.costmodel.query import Query
from tilesat.hwprofiles.loader import MEASUREMENTS_FOLDER, load_profile
from tilesat.solver.registry import search_for
from tilesat.tables.queries import read_columns, read_query

SEARCH = search_for("ttnn")
TARGET = SEARCH.target

profile = cache(load_profile)


def problem(m, k, n, hw="blackhole-p150a-140", **cells):
    return read_query({"m": m, "k": k, "n": n, "kernel": "ttnn", **cells}, profile(hw)).problem


def pins(**cells):
    return read_columns(cells, TARGET.plan_columns)


def plan(kind="2d", grid=(8, 8), k_block=1, per_core=(1, 1), block=None, subblock=(1, 1), transposed=0):
    block = block or per_core
    return TARGET.families[0].plan_type(
        pins(config_kind=kind)["config_kind"], *grid, k_block, *per_core, *block, *subblock, transposed
    )


def best(problem, **cells):
    return SEARCH.best(Query(problem, pins(**cells)))


@cache
def card_rows():
    """Each published row that has a config, with its problem and plan."""
    with (MEASUREMENTS_FOLDER / "ttnn.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["measured_plan"] != "default"]
    queries = [(row, read_query(row, profile(row["hw"]))) for row in rows]
    return [(row, *case_of(query)) for row, query in queries]

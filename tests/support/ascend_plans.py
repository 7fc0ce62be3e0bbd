"""Ascend problems and plans for tests."""

import csv
from dataclasses import fields
from functools import cache

from tilesat.costmodel.ascend.plan import Plan
from tilesat.costmodel.matmul import Matmul
from tilesat.costmodel.query import Query
from tilesat.hwprofiles.loader import MEASUREMENTS_FOLDER, load_profile
from tilesat.solver.registry import search_for
from tilesat.tables.queries import read_query

SEARCH = search_for("matmul-v3")
TARGET = SEARCH.target
_SHAPE_KEYS = {field.name for field in fields(Matmul)}
_COLUMNS = {column.name: column for column in (*TARGET.option_columns, *TARGET.plan_columns)}
_profile = cache(load_profile)


def parsed(**cells):
    """Options or pins, from values as a table has them."""
    return {name: _COLUMNS[name].parse(cell) for name, cell in cells.items()}


def problem(m, k, n, hw="ascend-950pr", kernel=None, **cells):
    shape = {name: cells.pop(name) for name in _SHAPE_KEYS & cells.keys()}
    profile = _profile(hw)
    return TARGET.problem(Matmul(m, k, n, **shape), profile, profile.kernel(kernel), parsed(**cells))


def plan(**cells):
    """The vendor's usual plan on the 950, but for the cells given."""
    usual = {"strategy": "basic", "usedCoreNum": 32, "baseM": 256, "baseN": 256, "baseK": 64}
    usual |= {"stepKa": 4, "stepKb": 4, "l1BufferNum": 2, "dbL0C": 1, "unit_flag": 1}
    usual |= {"mTailCnt": 1, "nTailCnt": 1, "skSingleCoreK": 2**24, "output": "direct"}
    return Plan(**parsed(**{**usual, **cells}))


def best(problem, **pins):
    return SEARCH.best(Query(problem, parsed(**pins)))


def measured_rows(file_name):
    with (MEASUREMENTS_FOLDER / file_name).open(encoding="utf-8", newline="") as file:
        return {row["id"]: {name: cell for name, cell in row.items() if cell} for row in csv.DictReader(file)}


def predicted_us(row):
    """As `evaluate` prices it: the solver fills the plan cells that are empty."""
    query = read_query(row)
    return TARGET.time_ps(query.problem, query.stated_plan or SEARCH.best(query).plan) / 1e6

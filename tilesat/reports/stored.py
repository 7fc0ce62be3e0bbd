"""Reads back what an earlier command wrote into a table."""

from functools import lru_cache

from tilesat.batches.solving import Goal, solve_query
from tilesat.costmodel.cells import parse_float
from tilesat.costmodel.query import Query, Result
from tilesat.hwprofiles.errors import InputError
from tilesat.tables.cells import time_text
from tilesat.tables.queries import Cells, read_columns


def stored_number(cell: object) -> float | None:
    text = str(cell).strip()
    try:
        return parse_float(text.removesuffix("%"), "") / (100 if text.endswith("%") else 1)
    except InputError:
        return None


def is_same_time(cell: object, time_us: float) -> bool:
    """Markdown rounds its times."""
    return stored_number(cell) in (time_us, float(time_text(time_us)))


def stored_best(query: Query, given: Cells) -> Result | None:
    """The row's `best_plan`, if it is legal for the query and takes the row's `best_us`."""
    best = _priced(query, str(given["best_plan"]))
    return best if best and is_same_time(given["best_us"], best.time_us) else None


# The rows of a sweep over plans share their best.
@lru_cache(maxsize=1024)
def _priced(query: Query, plan_text: str) -> Result | None:
    cells = dict(word.partition("=")[::2] for word in plan_text.split())
    try:
        pinned = query.pinning(read_columns(cells, query.target.plan_columns))
    except InputError:
        return None
    if pinned.stated_plan is None:
        return None
    return solve_query(pinned, Goal(judge=True, with_baseline=False)).first

"""Timings of chips that do not exist, made by pricing the solver's plans on an altered profile."""

import random
from functools import cache

from tilesat.calibration.timings import case_of
from tilesat.hwprofiles.loader import load_profile
from tilesat.tables.queries import problem_cells, read_query

CHIPS = [
    ("ascend-910b3", "matmul-api"),
    ("blackhole-p150a-140", "cooperative"),
    ("blackhole-p150a-140", "ttnn"),
]
TIMED = 40
UNSEEN = 12


@cache
def planned_rows(hw, kernel):
    """Rows with full plans, for distinct seeded shapes."""
    sizes = [(32, 128, 256, 512, 1024, 2048), (256, 512, 1024, 2048, 4096), (256, 512, 1024, 2048, 4096)]
    shapes = [{"m": m, "k": k, "n": n} for m in sizes[0] for k in sizes[1] for n in sizes[2]]
    profile = load_profile(hw)
    chosen = random.Random(6).sample(shapes, TIMED + UNSEEN)
    cases = [case_of(read_query({**shape, "kernel": kernel}, profile)) for shape in chosen]
    return [{**problem_cells(case.problem), **case.target.plan_cells(case.plan)} for case in cases]


def times_us(rows, hw):
    profile = load_profile(str(hw))
    queries = [read_query(row, profile) for row in rows]
    return [query.target.time_ps(query.problem, query.stated_plan) / 1e6 for query in queries]


def slower_us(rows, hw):
    """A chip that is 25% slower and has 2 us more launch cost."""
    return [1.25 * time_us + 2 for time_us in times_us(rows, hw)]


def with_times(rows, measured_us):
    return [{**row, "measured_us": time_us} for row, time_us in zip(rows, measured_us, strict=True)]

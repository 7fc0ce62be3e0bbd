"""The driver's own accept and refuse cases, as pins."""

import csv
from pathlib import Path

import pytest

from support.cooperative import SEARCH, TARGET, pins_of, plan_of, problem_of, solved
from tilesat.costmodel.query import Query
from tilesat.costmodel.tensix import PADDED_COLUMNS
from tilesat.hwprofiles.errors import InputError

with (Path(__file__).parents[1] / "data" / "cooperative_plan_cases.csv").open(encoding="utf-8") as file:
    CASES = list(csv.DictReader(file))


def posed(case):
    """The driver's planner checks neither the multicast limit nor collisions, so both are lifted."""
    sizes = (int(case[name]) for name in ("Mt", "Kt", "Nt"))
    problem = problem_of(*sizes, "@max_multicast_destinations=63", collisions=12, b_dtype=case["b_dtype"])
    fields = ("mode", "members", "leader", "cores", "a_endpoints", "b_endpoints")
    return problem, {name: case[name] for name in fields if case[name]} | {
        "depth": case["depth"] or case["prefetch"]
    }


def cases(keep):
    return pytest.mark.parametrize(
        "case", [case for case in CASES if keep(case)], ids=lambda case: case["id"]
    )


@cases(lambda case: not case["broken_rule"])
def test_what_the_driver_accepts_has_a_plan_with_its_figures(case):
    problem, cells = posed(case)
    figures = TARGET.cost(problem, solved(problem, **cells).plan).cells
    for name in set(TARGET.cost_columns) - {*PADDED_COLUMNS, "warning"}:
        assert case[name] in ("", str(figures[name]))


@cases(lambda case: case["broken_rule"])
def test_what_the_driver_refuses_is_refused_for_its_reason(case):
    problem, cells = posed(case)
    assert solved(problem, **cells) is None
    breaches = TARGET.breaches(problem, plan_of(problem, placement="sharded", **cells))
    assert any(breach.startswith(f"{case['broken_rule']}: ") for breach in breaches)
    conflict = SEARCH.conflict(Query(problem, pins_of(**cells)))
    assert conflict.rules
    assert case["l1_bytes"] in conflict.reason


@cases(lambda case: case["depth"] not in ("", case["prefetch"]))
def test_a_depth_that_the_driver_would_shrink_is_refused_with_the_one_it_would_use(case):
    problem, cells = posed(case)
    conflict = SEARCH.conflict(Query(problem, pins_of(**cells | {"depth": case["prefetch"]})))
    assert f"shrink it to {case['depth']} " in conflict.reason


def test_no_columns_and_no_depth_are_not_input():
    with pytest.raises(InputError, match="n must be"):
        problem_of(nt=0)
    with pytest.raises(InputError, match="depth must be"):
        pins_of(depth=0)

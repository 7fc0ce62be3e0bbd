"""`--search cp-sat`, and the constraints that each model names."""

import importlib
import re

import pytest

import tilesat
from support import commands
from tilesat.costmodel.cooperative.outline import Outline
from tilesat.costmodel.cooperative.rules import rules as cooperative_rules

SMALL = [
    {"m": 40, "k": 48, "n": 70, "hw": "ascend-950pr@cores=2"},
    {"m": 64, "k": 64, "n": 64, "hw": "ascend-910b3@cores=2", "require": "baseM < baseN"},
    {"m": 96, "k": 128, "n": 160, "hw": "wormhole-n150@grid=2x2"},
    {"m": 32, "k": 64, "n": 64, "hw": "blackhole-p150a", "pins": {"members": 2}},
]


@pytest.mark.parametrize("call", SMALL, ids=lambda call: call["hw"])
def test_it_proves_the_default_searchs_optimum(call):
    alone = tilesat.solve(**call, search="cp-sat")
    assert (alone.status, alone.time_us) == ("optimal", tilesat.solve(**call).time_us)
    assert tilesat.solve(**{**call, "pins": alone.plan}).time_us == alone.time_us


def test_it_ranks_as_the_default_search_does():
    alone, usual = (tilesat.solve(**SMALL[0], top=3, search=search) for search in ("cp-sat", "bounds"))
    assert [row["time_us"] for row in alone.rows] == [row["time_us"] for row in usual.rows]


def test_it_uses_no_bounds(monkeypatch):
    from tilesat.solver.cpsat_search import CpSatSearch
    from tilesat.solver.registry import search_for

    query = tilesat.solve(**SMALL[0])._query
    monkeypatch.setattr("tilesat.solver.family_search.narrow", None)
    assert CpSatSearch(search_for(query.problem.kernel)).best(query).gap == 0


def test_it_says_why_there_is_no_plan():
    pins = {"baseM": 256, "baseN": 256, "dbL0C": 2}
    none = tilesat.solve(m=512, k=512, n=512, hw="ascend-950pr", pins=pins, search="cp-sat")
    assert none.status == "infeasible"
    assert "L0C" in none.reason


@pytest.mark.parametrize(
    ("flags", "words"),
    [("--search cpsat", "did you mean 'cp-sat'"), ("--search cp-sat --within 5", "needs the default search")],
)
def test_a_wrong_call_is_named(flags, words):
    commands.assert_wrong_call(commands.tilesat(f"solve -m 8 -k 8 -n 8 --hw ascend-950pr {flags}"), words)


@pytest.mark.parametrize(
    ("hw", "kernel", "pins"),
    [
        ("ascend-950pr", "matmul-api", {}),
        ("blackhole-p150a", "ttnn", {"config_kind": "2d"}),
        ("blackhole-p150a", "cooperative", {}),
    ],
)
def test_each_constraint_that_a_model_names_is_one_of_its_rules(hw, kernel, pins):
    (result,) = tilesat.solve(m=32, k=64, n=64, hw=hw, kernel=kernel, pins=pins)._results
    problem, plan = result.query.problem, result.plan
    if kernel == "cooperative":
        rules = cooperative_rules(problem, Outline.of(problem.chip, plan))
    else:
        rules = result.family.rules(problem, plan)
    model = importlib.import_module(f"tilesat.solver.{result.query.target.name}.model")
    named = set(re.findall(r"\[(.+?)\]", model.__doc__))
    assert len(named) >= 7
    assert named <= {rule.name for rule in rules}

"""Variants of several families of plan compete, for a budget and in a dispatch table."""

import numpy as np
import pytest

from support.toy_target import SEARCH, TARGET, toy_query, toy_times
from support.variants import fewest_runs, least_totals
from tilesat.costmodel import registry
from tilesat.costmodel.requirement import Requirement
from tilesat.solver.joint import budget, variant_pool
from tilesat.solver.joint.budget import share_variants
from tilesat.solver.joint.dispatch import fewest_spans
from tilesat.solver.joint.plans import JointRow

# Only the striped family has no height, so the last two each rule out one family.
REQUIREMENTS = [(), ("cores_used <= 2 or width == 5",), ("not height > 2",), ("height >= 2",)]


@pytest.fixture(autouse=True)
def toy_kernel(monkeypatch):
    monkeypatch.setitem(registry._TARGET_OF_KERNEL, "toy", TARGET)


def brute_force(queries, most):
    return least_totals(np.column_stack([toy_times(query) for query in queries]), most)


def shared(queries, most):
    return share_variants(SEARCH, [JointRow(query, 1) for query in queries], most)


def variant_of(plan):
    return tuple(getattr(plan, name) for name in TARGET.family_of(plan).variant_fields)


@pytest.mark.parametrize("seed", range(4))
def test_the_curve_equals_brute_force_over_both_families(seed):
    """m=5 admits only one family and m=7 only the other, so one variant is too few."""
    queries = [toy_query(m, seed) for m in range(1, 13)]
    answer, expected = shared(queries, 3), brute_force(queries, 3)
    assert [(point.total_ps, point.bound_ps) for point in answer.curve] == [(best, best) for best in expected]
    assert expected[0] == np.inf
    assert {plan.kind for plan in answer.plans} == {0, 1}
    assert len(set(map(variant_of, answer.plans))) <= 3


def test_either_family_may_take_a_budget_of_one():
    winners = set()
    for seed in range(8):
        queries = [toy_query(m, seed) for m in range(1, 5)]
        answer = shared(queries, 1)
        assert answer.total_ps == answer.bound_ps == brute_force(queries, 1)[0]
        winners.add(answer.plans[0].kind)
    assert winners == {0, 1}


def test_rows_that_admit_no_common_family_are_refused():
    answer = shared([toy_query(5, 0), toy_query(7, 0)], 1)
    assert answer.plans == ()
    assert "2 variants are enough" in answer.reason


@pytest.mark.parametrize("texts", REQUIREMENTS)
def test_pins_and_requirements_hold_across_families(texts):
    requirements = tuple(map(Requirement.parse, texts))
    pins = {1: {"height": 2}, 2: {"workers": 2}, 3: {"kind": 0}, 4: {"width": 5}, 6: {}, 8: {}}
    queries = [toy_query(m, 0, pins[m], requirements) for m in pins]
    answer = shared(queries, 2)
    assert answer.total_ps == answer.bound_ps == brute_force(queries, 2)[-1]


@pytest.mark.parametrize("seed", range(4))
def test_variants_that_cp_sat_never_sees_stay_in_the_bound(seed, monkeypatch):
    monkeypatch.setattr(variant_pool, "MOST_ADMITTED", 1)
    monkeypatch.setattr(variant_pool, "MOST_SELECTABLE_COSTS", 1)
    monkeypatch.setattr(budget, "FIRST_WORK", 300_000)
    queries = [toy_query(m, seed) for m in range(1, 20) if m % 7]
    answer = shared(queries, 3)
    assert answer.bound_ps <= brute_force(queries, 3)[-1] <= answer.total_ps


@pytest.mark.parametrize("texts", REQUIREMENTS[:3])
@pytest.mark.parametrize("grid", [range(1, 17), (1, 3, 8, 16), (5, 10, 15)])
def test_a_dispatch_table_moves_between_families(grid, texts):
    """On the last grid, only values of m between the checked ones admit the tiled family."""
    query = toy_query(1, 0, requirements=tuple(map(Requirement.parse, texts)))
    table = fewest_spans(SEARCH, query, grid[0], {m: SEARCH.best(query.at_m(m)) for m in grid}, 1.0)
    times = np.column_stack([toy_times(query.at_m(m)) for span in table.spans for m in span.checked])
    assert len(table.spans) == table.least_spans == fewest_runs(times, 1.0)
    assert {span.found.plan.kind for span in table.spans} == {0, 1}
    for span in table.spans:
        pins = dict(zip(span.found.family.variant_fields, variant_of(span.found.plan), strict=True))
        assert all(SEARCH.best(query.at_m(m).pinning(pins)) for m in range(span.first_m, span.last_m + 1))

import math

import numpy as np
import pytest

from support.variants import REQUIREMENTS, SMALL, least_totals, row_costs, small_rows, variants_used
from tilesat.costmodel.matmul import Matmul
from tilesat.costmodel.query import Query
from tilesat.costmodel.requirement import Requirement
from tilesat.hwprofiles.loader import load_profile
from tilesat.solver.joint import budget
from tilesat.solver.joint.choose import joint_plans
from tilesat.solver.joint.plans import JointRow
from tilesat.solver.joint.variants import Variants, row_times
from tilesat.solver.registry import search_for

CASES = [(kernel, seed) for kernel in SMALL for seed in range(2)]


@pytest.mark.parametrize(("kernel", "seed"), CASES)
def test_the_curve_equals_brute_force(kernel, seed):
    search, rows = search_for(kernel), small_rows(kernel, seed)
    expected = least_totals(row_costs(rows), 3)
    answer = joint_plans(rows, 3)

    assert [point.total_ps for point in answer.curve] == expected[: len(answer.curve)]
    assert all(point.bound_ps == point.total_ps <= point.greedy_ps for point in answer.curve)
    assert answer.total_ps == answer.bound_ps == expected[-1]
    assert len(variants_used(kernel, answer.plans)) <= 3
    pairs = list(zip(rows, answer.plans, strict=True))
    assert not any(search.target.breaches(row.query.problem, plan) for row, plan in pairs)
    assert (
        sum(row.weight * search.target.time_ps(row.query.problem, plan) for row, plan in pairs)
        == expected[-1]
    )


@pytest.mark.parametrize("kernel", SMALL)
@pytest.mark.parametrize("most", [None, 5])
def test_a_free_budget_gives_each_row_its_own_plan(kernel, most):
    search, rows = search_for(kernel), small_rows(kernel, 0)
    alone = tuple(search.best(row.query).plan for row in rows)
    assert joint_plans(rows, most).plans == alone


def test_the_best_shared_variant_may_be_no_rows_own():
    def beats_own_variants(kernel, seed):
        rows = small_rows(kernel, seed)
        shared, own = joint_plans(rows, 1), variants_used(kernel, joint_plans(rows, None).plans)
        return shared.total_ps < shared.curve[0].greedy_ps and not variants_used(kernel, shared.plans) & own

    assert any(beats_own_variants(*case) for case in CASES)


@pytest.mark.parametrize(("kernel", "seed"), CASES)
def test_a_search_cut_short_still_bounds_the_whole_space(kernel, seed, monkeypatch):
    monkeypatch.setattr(budget, "FIRST_WORK", 0)
    rows = small_rows(kernel, seed)
    curve = joint_plans(rows, 3).curve
    for point, best in zip(curve, least_totals(row_costs(rows), 3), strict=False):
        assert point.bound_ps <= best <= point.total_ps
    totals = [point.total_ps for point in curve]
    assert totals == sorted(totals, reverse=True)


def test_a_larger_budget_repeats_the_smaller_ones_curve():
    rows = small_rows("ttnn", 1)
    assert joint_plans(rows, 3).curve[:2] == joint_plans(rows, 2).curve


def test_equal_rows_add_their_weights():
    rows = small_rows("catlass", 0)
    heavy = JointRow(rows[0].query, 101 * rows[0].weight)
    repeated = joint_plans([*rows, *[rows[0]] * 100], 1)
    assert repeated.total_ps == joint_plans([heavy, *rows[1:]], 1).total_ps
    assert set(repeated.plans[len(rows) :]) == {repeated.plans[0]}


def test_too_few_variants_for_the_rules_is_proven_and_explained():
    """With 4x4 tiles a core, the wide row, the tall one and the square one each need another kind."""
    search, profile = search_for("ttnn"), load_profile("wormhole-n150")
    rows = [
        JointRow(
            Query(
                search.target.problem(Matmul(m, 64, n), profile, "ttnn", {}),
                {"per_core_M": 4, "per_core_N": 4},
            ),
            1,
        )
        for m, n in ((128, 2560), (2560, 128), (256, 256))
    ]
    refused = joint_plans(rows, 2)
    assert refused.plans == ()
    assert all(words in refused.reason for words in ("no 2 variants", "m=", "3 variants are enough"))
    answer = joint_plans(rows, 3)
    assert len(variants_used("ttnn", answer.plans)) == 3
    assert [point.bound_ps for point in answer.curve] == [math.inf, math.inf, answer.total_ps]


@pytest.mark.parametrize(("kernel", "requirements"), REQUIREMENTS)
def test_under_a_requirement_the_total_equals_brute_force(kernel, requirements):
    rows = small_rows(kernel, 0, requirements=requirements)
    answer = joint_plans(rows, 2)
    assert answer.total_ps == answer.bound_ps == least_totals(row_costs(rows), 2)[-1]
    assert answer.total_ps > least_totals(row_costs(small_rows(kernel, 0)), 2)[-1]
    assert not any(row.query.breaches(plan) for row, plan in zip(rows, answer.plans, strict=True))


def assert_times_are_those_of_pinned_searches(hw, kernel, shapes, requirements=()):
    search, profile = search_for(kernel), load_profile(hw)
    problems = [search.target.problem(Matmul(*shape), profile, kernel, {}) for shape in shapes]
    queries = [Query(problem, {}, requirements) for problem in problems]
    variants = Variants(search, queries)
    own = variants.used_by(search.best(query) for query in queries)
    for query in queries:
        pinned = [search.best(query.pinning(variants.pins(variant))) for variant in own]
        times = row_times(variants.row(query), np.array(own))
        assert times.tolist() == [found.time_ps if found else math.inf for found in pinned]


@pytest.mark.parametrize(
    ("hw", "kernel"),
    [("ascend-950pr", "matmul-v3"), ("ascend-910b3", "matmul-api"), ("blackhole-p150a", "ttnn")],
)
def test_on_whole_chips_a_variants_time_is_that_of_the_pinned_search(hw, kernel):
    shapes = [(1, 1536, 256), (77, 4099, 1000), (700, 96, 5000), (4096, 4096, 1024)]
    assert_times_are_those_of_pinned_searches(hw, kernel, shapes)


def test_a_free_field_has_the_values_that_a_required_variant_field_needs():
    """A baseK off its grain is legal only as a whole StreamK slice, which no row would otherwise try."""
    shapes, requirements = [(16, 190, 16), (32, 200, 16)], (Requirement.parse("baseK in (101, 103)"),)
    assert_times_are_those_of_pinned_searches("ascend-950pr@cores=3", "matmul-v3", shapes, requirements)

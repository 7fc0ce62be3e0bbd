import math
import random
from unittest.mock import MagicMock, Mock

import numpy as np
import pytest

from support.variants import SMALL, least_totals, row_costs, small_rows, variants_used
from tilesat.costmodel.algebra import tabulate
from tilesat.costmodel.matmul import Matmul
from tilesat.costmodel.query import Query
from tilesat.hwprofiles.loader import load_profile
from tilesat.solver.engine.space import Formula, Space
from tilesat.solver.joint import chooser, sharing
from tilesat.solver.joint.choose import joint_plans
from tilesat.solver.joint.chooser import Chooser
from tilesat.solver.joint.family import Family
from tilesat.solver.joint.plans import JointRow
from tilesat.solver.joint.tree import Costing, Tree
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
    monkeypatch.setattr(sharing, "FIRST_WORK", 0)
    rows = small_rows(kernel, seed)
    curve = joint_plans(rows, 3).curve
    for point, best in zip(curve, least_totals(row_costs(rows), 3), strict=False):
        assert point.bound_ps <= best <= point.total_ps
    totals = [point.total_ps for point in curve]
    assert totals == sorted(totals, reverse=True)


def test_a_larger_budget_repeats_the_smaller_ones_curve():
    _search, rows = search_for("ttnn"), small_rows("ttnn", 1)
    assert joint_plans(rows, 3).curve[:2] == joint_plans(rows, 2).curve


def test_equal_rows_add_their_weights():
    _search, rows = search_for("catlass"), small_rows("catlass", 0)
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


@pytest.mark.parametrize(
    ("hw", "kernel"),
    [("ascend-950pr", "matmul-v3"), ("ascend-910b3", "matmul-api"), ("blackhole-p150a", "ttnn")],
)
def test_on_whole_chips_a_variants_time_is_that_of_the_pinned_search(hw, kernel):
    search, profile = search_for(kernel), load_profile(hw)
    shapes = [(1, 1536, 256), (77, 4099, 1000), (700, 96, 5000), (4096, 4096, 1024)]
    queries = [Query(search.target.problem(Matmul(*shape), profile, kernel, {})) for shape in shapes]
    family = Family(search, queries)
    variants = family.variants_of([search.best(query).plan for query in queries])
    for query in queries:
        pinned = [search.best(Query(query.problem, family.pins(variant))) for variant in variants]
        assert family.row(query).times(variants).tolist() == [
            found.time_ps if found else math.inf for found in pinned
        ]


def random_tree(seed, rows, size):
    """Unrelated costs, on which prices alone often fall short of a proof. A variant is two fields."""
    draw = random.Random(seed)
    halves = np.array([[[draw.randint(1, 500) for _ in range(size)] for _ in range(2)] for _ in range(rows)])
    domains = dict.fromkeys("ab", range(size))

    def shared_space(query, _family, _):
        a, b = (half.tolist().__getitem__ for half in halves[query.problem])
        return Space(domains, lambda v: Formula([], tabulate(a, v["a"]) * tabulate(b, v["b"])))

    model_type = Mock(variant_domains=lambda _: dict(domains), bounding_order=("a", "b"))
    search = MagicMock(model_type=lambda _: model_type, shared_space=shared_space)
    queries = [Query(row) for row in range(rows)]
    family = Family(search, queries)
    costs = (halves[:, 0, :, None] * halves[:, 1, None, :]).reshape(rows, -1).T.astype(float)
    tree = Tree(family, Costing([family.row(query) for query in queries], np.ones(rows), costs.min(axis=0)))
    tree.admit(np.zeros((1, 2), dtype=np.intp))
    return family, tree, costs


@pytest.mark.parametrize("seed", range(6))
def test_cp_sat_closes_what_the_prices_leave(seed):
    family, tree, costs = random_tree(seed, rows=12, size=6)
    for count, best in enumerate(least_totals(costs, 3), 1):
        selection = Chooser(tree, family.work, costs.min(axis=0), count, ()).choose(10**9)
        assert selection.total == selection.bound == best


@pytest.mark.parametrize("seed", range(6))
def test_variants_that_cp_sat_never_sees_stay_in_the_bound(seed, monkeypatch):
    monkeypatch.setattr(chooser, "MOST_ADMITTED", 1)
    monkeypatch.setattr(chooser, "MOST_SELECTABLE_COSTS", 1)
    family, tree, costs = random_tree(seed, rows=12, size=6)
    selection = Chooser(tree, family.work, costs.min(axis=0), 3, ()).choose(300_000)
    assert selection.bound <= least_totals(costs, 3)[-1] <= selection.total

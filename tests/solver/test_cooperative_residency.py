"""Weights that keep one layout for every token count, within the banks' capacity."""

from collections import Counter
from dataclasses import replace
from itertools import product
from random import Random

import numpy as np
import pytest

from support.cooperative import (
    SEARCH,
    TARGET,
    classes_of,
    group_table,
    pins_of,
    problem_of,
    required,
    small_profile,
)
from tilesat.costmodel.cooperative.work import work_of
from tilesat.costmodel.query import Query
from tilesat.solver.joint.choose import joint_plans
from tilesat.solver.joint.plans import JointRow
from tilesat.solver.joint.residency.together import solve_together
from tilesat.solver.joint.residency.weight import Weight


def rows_of(shapes, tile_rows, pins=None, **problem):
    """`shapes` are (Kt, Nt, copies)."""
    return [
        JointRow(Query(problem_of(mt, kt, nt, **problem), pins or {}), copies * 40 / mt, f"w{index}", copies)
        for mt in tile_rows
        for index, (kt, nt, copies) in enumerate(shapes)
    ]


def panels_of(problem, members, b_endpoints):
    shares = work_of(problem.matmul).member_columns(1, members)
    return tuple(sorted(zip(shares, (endpoint.bank for endpoint in b_endpoints), strict=True)))


def best_by_layout(row):
    best, texts = {}, [each.text for each in row.query.requirements]
    for mode, members in classes_of(row.query.problem, row.query.pins):
        for listed, time_ps, _ in zip(
            *group_table(row.query.problem, row.query.pins, mode, members, texts), strict=True
        ):
            panels = panels_of(row.query.problem, members, listed)
            best[panels] = min(best.get(panels, np.inf), row.weight * time_ps)
    return best


def held_bytes(row, panels):
    held = Counter()
    for columns, bank in panels:
        held[bank] += columns * row.copies * work_of(row.query.problem.matmul).b_column_bytes
    return held


def brute_force_ps(rows):
    choices = []
    for key in dict.fromkeys(row.matrix_key for row in rows):
        of_weight = [row for row in rows if row.matrix_key == key]
        tables = [best_by_layout(row) for row in of_weight]
        choices.append(
            [
                (sum(table.get(panels, np.inf) for table in tables), held_bytes(of_weight[0], panels))
                for panels in tables[0]
            ]
        )
    totals = [
        sum(time_ps for time_ps, _ in choice)
        for choice in product(*choices)
        if max(sum((held for _, held in choice), Counter()).values()) <= rows[0].query.problem.chip.bank_bytes
    ]
    return min(totals, default=np.inf)


def check_resident(rows, answer):
    layouts, held = {}, Counter()
    for row, plan in zip(rows, answer.plans, strict=True):
        assert TARGET.breaches(row.query.problem, plan) == []
        banks = [endpoint.bank for endpoint in plan.b_endpoints]
        if row.matrix_key not in layouts:
            held += held_bytes(row, panels_of(row.query.problem, plan.members, plan.b_endpoints))
        assert layouts.setdefault(row.matrix_key, banks) == banks
    assert max(held.values()) <= rows[0].query.problem.chip.bank_bytes
    priced = (
        row.weight * TARGET.time_ps(row.query.problem, plan)
        for row, plan in zip(rows, answer.plans, strict=True)
    )
    assert answer.total_ps == pytest.approx(sum(priced), rel=1e-12)


def random_rows(seed):
    random = Random(seed)
    banks, max_members = random.choice([(2, 3), (2, 4), (3, 3), (4, 2)])
    shapes = [(random.choice([2, 6]), random.choice([2, 5, 12, 50]), random.randint(1, 3)) for _ in range(2)]
    needed_bytes = sum(2048 * kt * nt * copies for kt, nt, copies in shapes)
    bank_bytes = int(needed_bytes / banks * random.choice([1.02, 1.15, 1.3, 1.6, 4]))
    return rows_of(
        shapes,
        (1, 40),
        pins_of(**random.choice([{}, {}, {}, {"placement": "ports"}, {"a_endpoints": "b0p0"}])),
        profile=small_profile(random, banks, max_members, bank_bytes=bank_bytes),
        collisions=random.choice([0, 2]),
    )


@pytest.mark.parametrize("seed", [*range(20), 128])
def test_the_total_is_that_of_brute_force(seed):
    rows = random_rows(seed)
    answer, expected_ps = joint_plans(rows, None), brute_force_ps(rows)
    if expected_ps == np.inf:
        assert answer.plans == ()
        assert "too little" in answer.reason
    else:
        check_resident(rows, answer)
        assert answer.total_ps == pytest.approx(expected_ps, rel=1e-9)
        assert answer.bound_ps == answer.total_ps


@pytest.mark.parametrize(
    ("seed", "text"),
    [
        (0, "members != 2"),
        (2, "placement != 'sharded' or depth == 1"),
        (3, "leader == 1"),
    ],
)
def test_every_row_meets_a_requirement_at_the_least_total(seed, text):
    rows = [replace(row, query=replace(row.query, requirements=required(text))) for row in random_rows(seed)]
    answer = joint_plans(rows, None)
    assert not any(row.query.breaches(plan) for row, plan in zip(rows, answer.plans, strict=False))
    assert (answer.total_ps or np.inf) == pytest.approx(brute_force_ps(rows), rel=1e-9)


@pytest.mark.parametrize("seed", range(30, 36))
def test_the_single_model_of_all_rows_reaches_brute_force_unaided(seed):
    rows = random_rows(seed)
    weights = [Weight(SEARCH, rows[first::2]) for first in (0, 1)]
    sizes = {weight: list(weight.row_bounds_ps) for weight in weights}
    result = solve_together(rows[0].query.problem.chip, sizes, 2.0, with_capacity=True)
    total_ps = sum(layout.total_ps for layout in result.layouts) if result.layouts else np.inf
    assert result.bound_ps == total_ps
    assert total_ps == pytest.approx(brute_force_ps(rows), rel=1e-9)


def test_one_token_count_on_a_roomy_card_gives_each_rows_own_optimum():
    rows = rows_of([(48, 144, 24), (48, 8, 24)], (1,))
    answer = joint_plans(rows, None)
    assert list(answer.plans) == [SEARCH.best(Query(row.query.problem)).plan for row in rows]
    assert answer.bound_ps == answer.total_ps


def test_weights_are_spread_over_banks_that_their_best_plans_would_overfill():
    rows = rows_of([(128, 448, 64), (448, 128, 64), (128, 128, 128)], (1, 64))
    answer = joint_plans(rows, None)
    check_resident(rows, answer)
    assert answer.total_ps <= 1.01 * answer.bound_ps


def test_a_model_larger_than_the_card_is_told_by_how_much():
    answer = joint_plans(rows_of([(256, 896, 80)], (1,)), None)
    assert answer.plans == ()
    assert f"{80 * 256 * 896 * 2048 - 8 * 0xFF000000} B" in answer.reason


def test_a_weight_held_to_one_bank_is_told_by_how_much_it_overfills_it():
    answer = joint_plans(rows_of([(128, 448, 64)], (1,), pins_of(placement="ports")), None)
    assert f"{64 * 128 * 448 * 2048 - 0xFF000000} B" in answer.reason


def test_a_list_pinned_on_one_row_sets_the_banks_of_the_others():
    rows = rows_of([(48, 144, 2)], (1, 64))
    rows[0] = JointRow(Query(rows[0].query.problem, pins_of(b_endpoints="b6p0;b1p1;b6p0")), 1, "w0", 2)
    answer = joint_plans(rows, None)
    check_resident(rows, answer)
    assert [endpoint.bank for endpoint in answer.plans[1].b_endpoints] == [6, 1, 6]


def test_rows_pinned_to_different_member_counts_have_no_layout():
    rows = [JointRow(Query(problem_of(), pins_of(members=members)), 1, "w", 1) for members in (2, 3)]
    assert "no common layout" in joint_plans(rows, None).reason

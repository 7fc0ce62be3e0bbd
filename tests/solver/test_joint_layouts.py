"""A weight with `in1_mem=any` lies in DRAM in one layout for all its rows."""

import itertools
import math
import random

import pytest

import tilesat
from support.ttnn import SEARCH, problem
from tilesat.costmodel.query import Query
from tilesat.solver.joint import layouts
from tilesat.solver.joint.budget import share_variants
from tilesat.solver.joint.choose import joint_plans
from tilesat.solver.joint.plans import JointRow

CHIP = "blackhole-p150a-140@grid=4x2"
LAYOUTS = ("dram_interleaved", "dram_width_sharded")
DECODE = {"m": 32, "in0_mem": "l1_width_sharded", "out_mem": "l1_width_sharded"}
# With these, decode is faster with a sharded weight and a short prefill with an interleaved one.
COARSE = {"b_dtype": "bfp8_b", "fidelity": "LoFi"}


def weights_of(seed):
    """For each weight, the cells and the weight in the total of its decode and prefill rows."""
    rng, weights = random.Random(seed), []
    for _ in range(2):
        cells = {"k": rng.choice([1024, 2048]), "n": rng.choice([1024, 2048]), "hw": CHIP, **COARSE}
        prefill = cells | {"m": rng.choice([32, 64])}
        weights.append([(cells | DECODE, rng.choice([1, 3, 10])), (prefill, 1)])
    return weights


def joint_rows(weights, chosen):
    return [
        JointRow(Query(problem(**cells, in1_mem=layout)), weight, matrix_key=str(key))
        for key, (rows, layout) in enumerate(zip(weights, chosen, strict=True))
        for cells, weight in rows
    ]


def brute_force(weights, most):
    choices = itertools.product(LAYOUTS, repeat=len(weights))
    return [share_variants(SEARCH, joint_rows(weights, chosen), most) for chosen in choices]


def assert_consistent(rows, answer):
    layouts_of = {}
    for row, query, plan in zip(rows, answer.queries, answer.plans, strict=True):
        assert not query.breaches(plan)
        layouts_of.setdefault(row.matrix_key, set()).add(query.problem.options.in1_mem)
    assert all(len(used) == 1 for used in layouts_of.values())
    times = [
        query.target.time_ps(query.problem, plan)
        for query, plan in zip(answer.queries, answer.plans, strict=True)
    ]
    assert math.fsum(row.weight * time for row, time in zip(rows, times, strict=True)) == pytest.approx(
        answer.total_ps
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_total_is_the_least_over_all_layouts(seed):
    weights = weights_of(seed)
    rows = joint_rows(weights, ["any"] * len(weights))
    answer = joint_plans(rows, None)
    assert answer.total_ps == answer.bound_ps == min(each.total_ps for each in brute_force(weights, None))
    assert answer.total_ps > share_variants(SEARCH, rows, None).total_ps
    assert_consistent(rows, answer)


@pytest.mark.parametrize("seed", [1, 4])
def test_so_is_each_point_of_the_curve(seed):
    weights = weights_of(seed)
    rows = joint_rows(weights, ["any"] * len(weights))
    answer, others = joint_plans(rows, 3), brute_force(weights, 3)
    for point in answer.curve:
        least = min(other.curve[: point.variants][-1].total_ps for other in others)
        assert point.total_ps == point.bound_ps == pytest.approx(least, rel=1e-9)
    assert answer.total_ps == pytest.approx(min(other.total_ps for other in others), rel=1e-9)
    assert_consistent(rows, answer)


def test_a_search_that_is_cut_short_keeps_a_true_bound(monkeypatch):
    rows = joint_rows(weights_of(0), ["any", "any"])
    best = joint_plans(rows, 2)
    monkeypatch.setattr(layouts, "MOST_CHOICES", 1)
    short = joint_plans(rows, 2)
    assert short.bound_ps < best.total_ps <= short.total_ps
    assert_consistent(rows, short)


def table(decode_layout="any", prefill_layout="any"):
    weight = {"name": "w", "k": 4096, "n": 4096, **COARSE}
    return [
        {**weight, **DECODE, "tokens": 32, "in1_mem": decode_layout},
        {**weight, "m": 64, "tokens": 64, "in1_mem": prefill_layout},
    ]


def joint(rows, **flags):
    return tilesat.joint(rows, hw="blackhole-p150a-140", kernel="ttnn", **flags)


def test_the_heavier_phase_decides_and_the_table_names_the_layout():
    alone = tilesat.batch(table(), hw="blackhole-p150a-140", kernel="ttnn")
    assert list(alone.in1_mem) == ["dram_width_sharded", "dram_interleaved"]
    for tokens, layout in zip((32, 64), alone.in1_mem, strict=True):
        plans = joint(table(), token_weights={tokens: 1000})
        assert list(plans.in1_mem) == [layout, layout]
        assert list(tilesat.evaluate(plans).time_us) == list(plans.time_us)


def test_a_stated_layout_holds_the_weights_other_rows():
    plans = joint(table(prefill_layout="dram_interleaved"), token_weights={32: 1000})
    assert list(plans.in1_mem) == ["dram_interleaved"] * 2
    refused = joint(table(prefill_layout="l1_interleaved"))
    assert set(refused.status) == {"infeasible"}
    assert "no one in1_mem gives every row of w a plan" in refused.reason[0]


def test_a_dispatch_table_has_one_layout_for_a_weight():
    ranges = joint([{"m": 1, "k": 256, "n": 512, "in1_mem": "any"}], dispatch=(1, 128), max_loss=0, step=32)
    assert len(ranges) > 1
    assert set(ranges.in1_mem) in ({layout} for layout in LAYOUTS)


def test_a_dispatch_table_that_no_layout_serves_names_the_first_m_that_is_out_of_reach():
    weight = {**DECODE, "k": 1024, "n": 1024, "in1_mem": "any"}
    refused = joint([weight], dispatch=(1, 64), step=32, require="config_kind == 'dram_sharded'")
    assert refused.reason[0].startswith("at m=64, ")

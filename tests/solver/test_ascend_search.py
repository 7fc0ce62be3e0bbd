"""The Ascend search on real sizes: awkward shapes, refused pins, ties, and the stock operator's times."""

import pytest

from support.ascend_plans import SEARCH, TARGET, best, measured_rows, parsed, plan, predicted_us, problem
from tilesat.costmodel.ascend.plan import Output, Strategy
from tilesat.costmodel.query import Query
from tilesat.costmodel.requirement import Requirement
from tilesat.hwprofiles.errors import InputError
from tilesat.tables.queries import read_query

AWKWARD_SHAPES = [
    (1, 1, 1, 1),
    (8, 2048, 1, 1),
    (1, 1, 2**24, 1),
    (997, 1009, 1013, 1),
    (7, 6144, 6144, 1),
    (64, 65536, 16, 1),
    (128, 102400, 256, 1),
    (1, 2**24, 1, 1),
    (32768, 16384, 7168, 1),
    (2**24, 4096, 2**14, 1),
    (2**13, 2**24, 2**13, 1),
    (33, 100, 200, 4096),
    (32, 2048, 32, 2**24),
]


@pytest.mark.parametrize("hw", ["ascend-950pr", "ascend-910b4"])
@pytest.mark.parametrize(("m", "k", "n", "batch"), AWKWARD_SHAPES)
def test_any_size_is_proven_between_the_roofline_and_the_baseline(m, k, n, batch, hw):
    case = problem(m, k, n, hw, batch=batch)
    found, baseline = best(case), SEARCH.best(Query(case, TARGET.baseline(case)))
    assert found.gap == 0
    assert TARGET.cost(case, found.plan).roofline.lower_bound_ps <= found.time_ps <= baseline.time_ps


@pytest.mark.parametrize(
    ("case", "pins", "rule", "amounts"),
    [
        (problem(512, 512, 512), {"baseM": 256, "baseN": 256, "dbL0C": 2}, "L0C", (524288, 262144)),
        (problem(64, 128, 512, "ascend-910b3"), {"baseK": 128, "baseN": 512}, "L0B", (131072, 65536)),
        (problem(4096, 4096, 4096), {"strategy": "a_full_load"}, "L1", (524288,)),
        (problem(512, 512, 512), {"usedCoreNum": 33}, "cores", (33, 32)),
        (problem(512, 512, 512), {"baseM": 100}, "baseM alignment", (100, 112)),
        (problem(512, 512, 512), {"stepKa": 2, "stepKb": 3}, "equal steps", (2, 3)),
        (problem(512, 512, 512), {"mTailCnt": 8, "nTailCnt": 8}, "last round", (64,)),
        (problem(512, 512, 512, l1_to_gm=1), {"unit_flag": 1}, "UnitFlag and l1_to_gm", ()),
        (problem(512, 512, 512, "ascend-910b1"), {"strategy": "streamk"}, "strategy", ()),
    ],
)
def test_a_refused_pin_names_its_rule_and_amounts(case, pins, rule, amounts):
    assert best(case, **pins) is None
    conflict = SEARCH.conflict(Query(case, parsed(**pins)))
    assert rule in conflict.rules
    assert all(str(amount) in conflict.reason for amount in amounts)


@pytest.mark.parametrize(
    "case",
    [
        problem(8192, 64, 4096, trans_b=True, l1_to_gm=1),
        problem(15682, 615, 631, trans_b=True, template="special-mdl"),
        problem(1024, 64, 4096, kernel="catlass", dtype="int8"),
        problem(29211, 48601, 8028, "ascend-910b1", trans_b=True, bias=True),
    ],
)
def test_plans_without_the_flag_or_with_unaligned_rows_are_proven(case):
    assert best(case).gap == 0


def test_a_large_square_gets_the_measured_block_with_the_flag():
    found = best(problem(8192, 8192, 8192, trans_b=True)).plan
    assert (found.strategy, found.baseM, found.baseN, found.unit_flag) == (Strategy.BASIC, 256, 256, 1)


def test_two_buffers_win_where_the_flag_is_excluded_and_loads_have_time_to_spare():
    case = problem(4096, 256, 4096, kernel="matmul-api", trans_b=True, dtype="fp32", l1_to_gm=1)
    found = best(case).plan
    assert (found.dbL0C, found.unit_flag) == (2, 0)


def test_at_the_hbm_wall_the_tie_goes_to_the_usual_plan():
    case = problem(1, 4096, 131072, trans_b=True)
    assert best(case).plan == plan(baseM=16, skSingleCoreK=4096)
    assert best(case, baseN=128, dbL0C=2).time_ps == best(case).time_ps


def test_a_long_k_with_few_tiles_takes_streamk():
    assert best(problem(256, 32768, 256)).plan.strategy == Strategy.STREAMK


def test_unaligned_output_goes_through_ub():
    assert best(problem(2048, 256, 2038, out_dtype="fp32")).plan.output == Output.UB


def test_no_core_is_launched_without_work():
    assert best(problem(16, 64, 16)).plan.usedCoreNum == 1


def test_a_pin_may_exceed_the_matrix_and_its_blocks():
    case = problem(16, 64, 16)
    assert best(case, baseM=256, baseN=256, usedCoreNum=32).time_ps == best(case).time_ps


@pytest.mark.parametrize("template", ["mdl", "special-mdl"])
def test_a_k_that_few_pairs_of_steps_can_cut_is_still_proven(template):
    assert best(problem(516, 32 * 353, 566, "ascend-910b4", batch=7, template=template)).gap == 0


def test_catlass_gives_8_bit_types_blocks_of_whole_32_bytes():
    found = best(problem(224, 1536, 8161, "ascend-910b3", "catlass", dtype="int8", trans_b=True)).plan
    assert (found.baseM % 32, found.baseN % 32) == (0, 0)


def test_a_conflict_is_shown_on_a_plan_that_breaks_no_other_rule():
    reason = SEARCH.conflict(
        Query(problem(4096, 4096, 4096), parsed(strategy="a_full_load", stepKa=3))
    ).reason
    assert reason.startswith("L1: a_full_load with a ")
    assert "steps 3/3, 2 stages" in reason


def test_one_pinned_step_sets_the_other_where_they_are_equal():
    assert best(problem(512, 4096, 512), stepKb=3).plan.stepKa == 3


def test_a_slice_length_compared_with_a_field_is_refused_where_the_choices_are_too_many():
    query = Query(problem(32, 4096, 14336), {}, (Requirement.parse("skSingleCoreK == baseK"),))
    with pytest.raises(InputError, match="not with fields"):
        SEARCH.best(query)


def test_the_optimum_is_seldom_far_under_the_stock_operators_time():
    """docs/ascend.md explains those that are."""
    rows = [row for name, row in measured_rows("operators/ascend.csv").items() if name.startswith("stock-")]
    found = [SEARCH.best(read_query({**row, "kernel": "matmul-v3"})) for row in rows]
    ratios = [each.time_us / float(row["measured_us"]) for each, row in zip(found, rows, strict=True)]
    assert len(ratios) == 89
    assert sum(ratio < 0.75 for ratio in ratios) <= 0.15 * len(ratios)
    assert not any(each.gap for each in found)


def test_the_optimum_stays_near_the_stock_operator_where_that_runs_the_same_strategy():
    rows = [
        row
        for row in measured_rows("operators/ascend.csv").values()
        if row.get("operator_strategy", "").startswith("base") and row["dtype"] == "fp16"
    ]
    ratios = [predicted_us(row) / float(row["measured_us"]) for row in rows]
    assert len(ratios) == 40
    assert min(ratios) > 0.8
    assert max(ratios) < 1.25

"""Deterministic split-K: each rule at its edge, a time worked by hand, and the measured effects."""

import statistics

import pytest

from support.ascend_plans import TARGET, best, measured_rows, parsed, predicted_us, problem
from tilesat.costmodel.ascend.split_k import SplitKPlan
from tilesat.costmodel.rule import broken
from tilesat.tables.queries import read_query

ROWS = [row for row in measured_rows("ascend.csv").values() if row["strategy"] == "deterministic_split_k"]
LONG_K = problem(512, 32768, 512, "ascend-910b3", "matmul-v3")


def plan(**cells):
    """The stock operator's, but for the cells given."""
    usual = {"strategy": "deterministic_split_k", "usedCoreNum": 20, "dbL0C": 2, "unit_flag": 0}
    usual |= {"baseM": 128, "baseN": 128, "baseK": 128, "stepKa": 3, "stepKb": 3, "stepM": 3, "stepN": 1}
    return SplitKPlan(**parsed(**{**usual, **cells}))


@pytest.mark.parametrize(
    ("rule", "case", "change"),
    [
        ("split-K block", LONG_K, {"baseK": 64}),
        ("split-K block", LONG_K, {"baseM": 64}),
        ("split-K block", LONG_K, {"baseN": 16}),
        ("split-K steps", LONG_K, {"stepKa": 4, "stepKb": 4, "stepM": 1}),
        ("split-K steps", LONG_K, {"stepKa": 1, "stepKb": 1, "stepM": 4}),
        ("split-K steps", LONG_K, {"stepKa": 1, "stepKb": 1, "stepM": 1, "stepN": 5}),
        ("cores", LONG_K, {"usedCoreNum": 21}),
        ("equal steps", LONG_K, {"stepKb": 2}),
        ("held operand", LONG_K, {"stepN": 2}),
        ("UnitFlag and split-K", LONG_K, {"unit_flag": 1}),
    ],
)
def test_rule_at_its_edge(rule, case, change):
    assert TARGET.breaches(case, plan()) == []
    assert [each.name for each in broken(TARGET.rules(case, plan(**change)))] == [rule]


@pytest.mark.parametrize(
    ("rule", "legal", "illegal"),
    [
        ("chunks", (19 * 384 + 1, 512, ""), (19 * 384, 512, "")),
        ("slab rows", (32768, 12288, ""), (32768, 12289, "")),
        ("L1", (32768, 512, "@l1_bytes=491520"), (32768, 512, "@l1_bytes=491008")),
    ],
)
def test_rule_at_the_edge_of_a_problem(rule, legal, illegal):
    for (k, n, constants), expected in ((legal, []), (illegal, [rule])):
        case = problem(512, k, n, "ascend-910b3" + constants, "matmul-v3")
        assert [each.name for each in broken(TARGET.rules(case, plan()))] == expected


@pytest.mark.parametrize(("dtype", "base_k"), [("bf16", 128), ("fp32", 64)])
def test_the_search_keeps_to_the_block_that_the_kernel_is_compiled_for(dtype, base_k):
    found = best(problem(128, 32768, 128, "ascend-910b3", "matmul-v3", dtype=dtype)).plan
    assert (found.baseM, found.baseN, found.baseK) == (128, 128, base_k)
    assert max(found.stepKa, found.stepM, found.stepN) <= 3


@pytest.mark.parametrize(
    ("hw", "kernel", "cells"),
    [
        ("ascend-950pr", "matmul-v3", {}),
        ("ascend-910b3", "matmul-api", {}),
        ("ascend-910b3", "matmul-v3", {"batch": 2}),
        ("ascend-910b3", "matmul-v3", {"dtype": "int8"}),
    ],
)
def test_only_the_910bs_stock_operator_has_it(hw, kernel, cells):
    (breach,) = TARGET.breaches(problem(512, 32768, 512, hw, kernel, **cells), plan())
    assert breach.startswith("strategy: deterministic_split_k is for matmul-v3 on the 910B")


def test_a_time_worked_by_hand():
    free = ("launch_us", "split_k_start_us", "api_call_us", "load_latency_us", "fixpipe_latency_us")
    free += ("mmad_head_cycles", "mte1_head_cycles", "l0_handshake_cycles")
    hw = "ascend-910b3@clock_mhz=1000@load_gb_s=1e6@l2_gb_s=1e6@fixpipe_gb_s=65.536@atomic_add_slowdown=2"
    hw += "@split_k_copy_us=1" + "".join(f"@{name}=0" for name in free)
    # Four blocks, and two chunks for each of two cores. A block takes the cube 1536 ns and Fixpipe 1000.
    case = problem(256, 4 * 384, 256, hw, "matmul-v3", l2="warm")
    one, two = (TARGET.cost(case, plan(usedCoreNum=2, dbL0C=buffers)) for buffers in (1, 2))
    assert one.time_ps / 1000 == pytest.approx(4 * (1536 + 1000) + 4 * (1536 + 2000) + 2000, abs=5)
    assert two.time_ps / 1000 == pytest.approx(4 * 1536 + 4 * 2000 + 2000, abs=5)
    assert two.cells["db_credit_us"] == (one.time_ps - two.time_ps) / 1e6


def test_only_a_held_a_delays_the_first_streamed_load():
    case = problem(384, 32768, 384, "ascend-910b3", "matmul-v3", l2="warm")
    holds_a, holds_b = (plan(usedCoreNum=4, stepM=m, stepN=n) for m, n in ((3, 1), (1, 3)))
    chip, rounds = case.chip, 22
    first_load_us = chip.load_latency_us + 384 * 128 * 2 / chip.load_gb_s / 1000
    more_us = (TARGET.time_ps(case, holds_a) - TARGET.time_ps(case, holds_b)) / 1e6
    assert more_us == pytest.approx(rounds * first_load_us, rel=0.01)


@pytest.mark.parametrize(("n", "is_slow"), [(2816, False), (2801, False), (2800, True), (3008, True)])
def test_partial_sums_are_slow_to_write_if_their_padded_rows_cross_lines(n, is_slow):
    cases = (
        problem(1024, 4096, n, f"ascend-910b3@unaligned_output_slowdown={times}", "matmul-v3", l2="warm")
        for times in (1, 7)
    )
    aligned_ps, found_ps = (TARGET.time_ps(case, plan(usedCoreNum=4)) for case in cases)
    assert found_ps > 1.5 * aligned_ps if is_slow else found_ps == aligned_ps


def pairs_that_differ_only_in_the_l0c_buffers():
    plans = {}
    for row in ROWS:
        query = read_query(row)
        rest = frozenset((name, pin) for name, pin in query.pins.items() if name != "dbL0C")
        plans.setdefault((query.problem, rest), {})[row["dbL0C"]] = row
    return [(pair["1"], pair["2"]) for pair in plans.values() if len(pair) == 2]


def test_the_gain_of_a_second_l0c_buffer_is_the_measured_one():
    pairs = pairs_that_differ_only_in_the_l0c_buffers()
    measured = [float(one["measured_us"]) / float(two["measured_us"]) for one, two in pairs]
    predicted = [predicted_us(one) / predicted_us(two) for one, two in pairs]
    assert len(pairs) == 27
    assert statistics.median(predicted) == pytest.approx(statistics.median(measured), rel=0.05)
    errors = [abs(ours / theirs - 1) for ours, theirs in zip(predicted, measured, strict=True)]
    assert statistics.median(errors) < 0.05
    assert max(errors) < 0.25


def test_a_long_k_with_a_tiny_output_is_split():
    # Measured: 50 us split, and 945 us as 16x16 blocks.
    case = problem(32, 102400, 16, "ascend-910b3", "matmul-v3", dtype="fp16", l2="warm")
    found = best(case)
    assert isinstance(found.plan, SplitKPlan)
    assert found.time_us == pytest.approx(50, rel=0.25)
    assert best(case, strategy="basic", baseM=16, baseK=64, stepKb=64).time_us == pytest.approx(945, rel=0.15)


def test_a_large_output_is_not():
    assert best(problem(2560, 5120, 3072, "ascend-910b3", "matmul-v3")).plan_cells["strategy"] == "basic"


def test_fields_that_a_vendors_table_fills_without_effect_are_no_conflict():
    shape = {"m": 512, "k": 32768, "n": 512, "hw": "ascend-910b3", "kernel": "matmul-v3"}
    split = {**shape, **TARGET.plan_cells(plan())}
    assert read_query({**split, "mTailCnt": 1, "output": "direct"}).stated_plan == plan()
    assert read_query({**split, "mTailCnt": 2}).stated_plan is None
    assert read_query({**shape, "strategy": "basic", "stepM": 1}).pins == parsed(strategy="basic")

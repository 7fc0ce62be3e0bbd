"""Single-core split-K: each rule at its edge, its rectangles, a time worked by hand, and its bank entry."""

import json
import random

import pytest

import tilesat
from support.ascend_plans import TARGET, best, measured_rows, parsed, predicted_us, problem
from tilesat.costmodel.ascend.single_core_split_k import SingleCorePlan, rectangles_of
from tilesat.costmodel.rule import broken

USUAL = {"strategy": "single_core_split_k", "usedCoreNum": 20, "dbL0C": 2, "unit_flag": 0}
USUAL |= {"baseM": 128, "baseN": 128, "baseK": 128, "stepKa": 4, "stepKb": 4, "stepM": 2, "stepN": 1}


def on_910b3(m, k, n, constants="", **cells):
    return problem(m, k, n, "ascend-910b3" + constants, "matmul-v3", **cells)


def plan(**cells):
    """The stock operator's, but for the cells given."""
    return SingleCorePlan(**parsed(**{**USUAL, **cells}))


def broken_names(case, **cells):
    return [rule.name for rule in broken(TARGET.rules(case, plan(**cells)))]


@pytest.mark.parametrize(
    ("rules", "change"),
    [
        ([], {}),
        (["split-K block"], {"baseM": 64}),
        (["split-K steps", "L1"], {"stepKa": 5, "stepKb": 5}),
        (["steps across"], {"stepKa": 1, "stepKb": 1, "stepM": 4}),
        (["wide loads"], {"stepN": 2}),
        (["L1"], {"stepM": 3}),
        (["cores"], {"usedCoreNum": 21}),
        (["equal steps"], {"stepKb": 2}),
        (["UnitFlag and split-K"], {"unit_flag": 1}),
    ],
)
def test_rule_at_its_edge(rules, change):
    assert broken_names(on_910b3(1280, 49152, 4096), **change) == rules


def test_it_needs_two_chunks_and_room_for_a_bias_and_the_910bs_operator():
    assert broken_names(on_910b3(1280, 513, 4096)) == []
    assert broken_names(on_910b3(1280, 512, 4096)) == ["chunks"]
    assert broken_names(on_910b3(1280, 49152, 4096, bias=True)) == ["L1"]
    (breach,) = TARGET.breaches(problem(1280, 49152, 4096, "ascend-950pr", "matmul-v3"), plan())
    assert breach.startswith("strategy: single_core_split_k is for matmul-v3 on the 910B")


# Logged by JINX0004/op_opt; the last is the tiling of chiangyueh/profiling that takes the stock time.
@pytest.mark.parametrize(
    ("m", "n", "rectangle"),
    [
        (2816, 1024, (144, 1024)),
        (2048, 1536, (208, 768)),
        (3072, 1536, (160, 1536)),
        (2048, 2304, (208, 1152)),
        (1280, 4096, (256, 1024)),
    ],
)
def test_the_rectangle_is_the_stock_tilers(m, n, rectangle):
    found = rectangles_of(on_910b3(m, 32768, n), plan())
    assert (found.height, found.width) == rectangle


def test_no_core_has_two_rectangles():
    rng = random.Random(0)
    for _ in range(200):
        m, n, cores = int(2 ** rng.uniform(0, 15)), int(2 ** rng.uniform(0, 15)), rng.randint(1, 20)
        found = rectangles_of(on_910b3(m, 32768, n), plan(usedCoreNum=cores))
        assert found.count <= cores
        assert found.rows * found.height >= m and found.columns * found.width >= n


def test_a_time_worked_by_hand():
    free = ("launch_us", "vector_start_us", "load_latency_us", "fixpipe_latency_us")
    free += ("mmad_head_cycles", "mte1_head_cycles", "l0_handshake_cycles")
    constants = "@clock_mhz=1000@load_gb_s=262.144@l2_gb_s=1e6@fixpipe_gb_s=65.536@atomic_add_slowdown=2"
    constants += "@single_core_call_us=0.5@cast_gb_s=393.216" + "".join(f"@{name}=0" for name in free)
    # One band of four blocks, and three chunks. For a chunk, A's piece takes 1000 ns, and a block takes the
    # cube 2048 and Fixpipe 1000. The cast takes 1000.
    case = on_910b3(256, 3 * 512, 256, constants, l2="warm")
    one, two = (TARGET.cost(case, plan(usedCoreNum=1, dbL0C=buffers)).time_ps / 1000 for buffers in (1, 2))
    assert two == pytest.approx(3 * (500 + 1000 + 4 * 2048) + 1000, abs=5)
    assert one == pytest.approx(two + 4 * (1000 + 2000 + 2000), abs=5)


# Measured by JINX0004/op_opt.
@pytest.mark.parametrize(
    ("shape", "measured_us"),
    [((2048, 32704, 1536), 3278), ((2048, 36928, 2304), 5306), ((2816, 32896, 1024), 3493)],
)
def test_the_stock_plan_is_near_its_measured_time(shape, measured_us):
    case = on_910b3(*shape, dtype="fp32", l2="warm")
    assert TARGET.time_ps(case, plan(baseK=64)) / 1e6 == pytest.approx(measured_us, rel=0.2)


@pytest.mark.parametrize("dtype", ["fp32", "fp16"])
def test_it_is_no_way_round_unaligned_output_rows(dtype):
    assert not isinstance(best(on_910b3(16128, 192, 529, dtype=dtype, l2="warm")).plan, SingleCorePlan)


def test_the_search_takes_it_where_the_operands_overflow_l2():
    assert isinstance(best(on_910b3(4096, 65536 - 512, 4096)).plan, SingleCorePlan)
    assert not isinstance(best(on_910b3(4096, 4096, 4096)).plan, SingleCorePlan)


@pytest.mark.parametrize(
    ("steps", "depths", "order"),
    [((4, 2, 1), (8, 8), 1), ((4, 1, 1), (8, 8), 1), ((3, 3, 1), (9, 6), 1), ((3, 1, 3), (6, 9), 0)],
)
def test_the_bank_entry_is_one_that_has_run(steps, depths, order):
    row = {"m": 1280, "k": 49152, "n": 4096, "dtype": "fp16", "hw": "ascend-910b3", "kernel": "matmul-v3"}
    row |= USUAL | dict(zip(("stepKa", "stepM", "stepN"), steps, strict=True), stepKb=steps[0])
    knowledge = json.loads(tilesat.export([row]).content)["knowledge"]
    expected = {"tilingEnable": 2, "singleCoreM": 256, "singleCoreN": 1024, "singleCoreK": 128 * steps[0]}
    expected |= {"depthA1": depths[0], "depthB1": depths[1], "iterateOrder": order}
    assert expected.items() <= knowledge.items()


def test_the_two_split_kernels_rank_as_they_were_timed():
    """The single-core timings state no steps, so the quicker of the operator's two usual plans stands in."""
    timed = {}
    for row in measured_rows("ascend.csv").values():
        if row["dataset"] == "splits-fp16":
            timed.setdefault(tuple(int(row[size]) for size in "mkn"), {})[row["strategy"]] = row
    in_order = {}
    for shape, rows in timed.items():
        deterministic, single = rows["deterministic_split_k"], rows["single_core_split_k"]
        measured = float(single["measured_us"]) / float(deterministic["measured_us"])
        case = on_910b3(*shape, dtype="fp16", l2="warm")
        single_us = (
            min(TARGET.time_ps(case, each) for each in (plan(), plan(stepKa=3, stepKb=3, stepM=3))) / 1e6
        )
        if abs(measured - 1) > 0.05:
            in_order[shape] = (single_us < predicted_us(deterministic)) == (measured < 1)
    assert in_order[3072, 32768, 3584]
    assert len(in_order) == 12 and sum(in_order.values()) >= 9, in_order


def test_the_best_single_core_plan_wins_on_a_large_output_and_loses_on_a_small_one():
    def ratio(*shape):
        case = on_910b3(*shape, dtype="fp16", l2="warm")
        single, deterministic = (
            best(case, strategy=f"{kind}_split_k") for kind in ("single_core", "deterministic")
        )
        return single.time_us / deterministic.time_us

    assert ratio(3072, 32768, 3584) < 1 < ratio(1792, 27392, 768)

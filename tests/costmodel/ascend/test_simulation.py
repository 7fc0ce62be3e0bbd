import statistics
from itertools import islice, pairwise

import pytest

from studies.common.random_plans import (
    BARE_CORE,
    FAMILIES,
    OVERLAPS,
    formula_ps,
    legal_queries,
    slowest_core_ps,
)
from tilesat.costmodel.ascend.schedule import passes_of, window_position
from tilesat.costmodel.ascend.simulation import Pipe, simulate
from tilesat.tables.queries import read_query

# Loads and MTE1 take next to no time, so that only the cube and Fixpipe are left.
FAST_FEED = (
    "ascend-950pr@load_gb_s=1000000@load_latency_us=0@mte1_head_cycles=0"
    "@l0a_bytes_per_cycle=100000@l0b_bytes_per_cycle=100000"
)
PLAN = {"hw": "ascend-950pr", "strategy": "basic", "usedCoreNum": 1, "baseM": 256, "baseN": 128, "baseK": 64}
PLAN |= {"stepKa": 2, "stepKb": 2, "l1BufferNum": 2, "dbL0C": 1, "unit_flag": 1, "output": "direct"}
PLAN |= {"mTailCnt": 1, "nTailCnt": 1, "skSingleCoreK": 1}


def case(**cells):
    query = read_query(PLAN | cells)
    assert not query.target.breaches(query.problem, query.stated_plan)
    return query.problem, query.stated_plan


def on(timeline, pipe):
    return [event for event in timeline.events if event.pipe == pipe]


def differences(family, overlap, count):
    return [
        formula_ps(query) / slowest_core_ps(query) - 1
        for query in islice(legal_queries(family, overlap), count)
    ]


@pytest.mark.parametrize("overlap", OVERLAPS)
def test_the_formula_is_within_3_percent_on_evenly_cut_plans(overlap):
    found = differences("even", overlap, 60)
    assert len(found) == 60
    assert max(map(abs, found)) <= 0.03


@pytest.mark.parametrize("family", [family for family in FAMILIES if family != "even"])
def test_elsewhere_it_is_within_3_percent_on_most_plans_and_never_far_too_low(family):
    """docs/simulation.md says why not on all."""
    found = [difference for overlap in OVERLAPS for difference in differences(family, overlap, 10)]
    assert statistics.median(map(abs, found)) <= 0.03
    assert min(found) >= -0.15


@pytest.mark.parametrize("flag", [0, 1])
def test_a_tiny_last_piece_does_not_hide_the_block_before_it(flag):
    row = {"hw": "ascend-950pr" + BARE_CORE, "l2": "warm", "m": 512, "k": 128, "n": 4096, "unit_flag": flag}
    query = read_query(PLAN | row | {"baseN": 256, "usedCoreNum": 31, "mTailCnt": 6, "nTailCnt": 4})
    assert formula_ps(query) >= 0.97 * slowest_core_ps(query)


@pytest.mark.parametrize("fixpipe_gb_s", [15, 70, 170, 900])
@pytest.mark.parametrize("steps", [1, 2, 5])
@pytest.mark.parametrize("overlap", OVERLAPS)
def test_the_period_table_follows_from_the_buffers(overlap, steps, fixpipe_gb_s):
    buffers, flag = OVERLAPS[overlap]
    hw = f"{FAST_FEED}@fixpipe_gb_s={fixpipe_gb_s}"
    timeline = simulate(*case(hw=hw, m=256, n=6 * 128, k=64 * steps, dbL0C=buffers, unit_flag=flag))
    t, fixpipe = timeline.busy_ps(Pipe.MMAD) / (6 * steps), timeline.busy_ps(Pipe.FIXPIPE) / 6
    period = {
        "neither": steps * t + fixpipe,
        "UnitFlag": max(t, fixpipe) if steps == 1 else steps * t + max(0, fixpipe - 2 * t),
    }.get(overlap, max(steps * t, fixpipe))
    drain = max(0, fixpipe - t) if flag else fixpipe
    assert timeline.end_ps == pytest.approx(5 * period + steps * t + drain, rel=0.005)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_pipe_runs_one_instruction_at_a_time_and_each_follows_its_data(family):
    for query in islice(legal_queries(family, "UnitFlag"), 5):
        timeline = simulate(query.problem, query.stated_plan)
        for pipe in Pipe:
            assert all(a.end_ps <= b.start_ps for a, b in pairwise(on(timeline, pipe)))
        feeds, mmads = on(timeline, Pipe.MTE1), on(timeline, Pipe.MMAD)
        assert all(feed.end_ps <= mmad.start_ps for feed, mmad in zip(feeds, mmads, strict=True))
        assert all(mmad.end_ps <= feed.start_ps for mmad, feed in zip(mmads, feeds[2:], strict=False))


@pytest.mark.parametrize("stages", [2, 4])
def test_mte2_runs_ahead_by_the_l1_stages_and_no_further(stages):
    timeline = simulate(*case(m=256, n=128, k=1024, dtype="fp32", baseK=32, l1BufferNum=stages))
    loads = [event for event in on(timeline, Pipe.MTE2) if event.operand == "A"]
    stage_ends = [event.end_ps for event in on(timeline, Pipe.MTE1) if event.step % 2]
    assert [load.start_ps for load in loads[-4:]] == stage_ends[-4 - stages : -stages]


def test_a_resident_operand_is_loaded_once_for_each_matrix():
    timeline = simulate(*case(m=300, n=512, k=128, batch=2, strategy="a_full_load"))
    assert [event.block for event in timeline.events if event.operand == "A"] == [0, 8]


def test_the_first_blocks_of_a_huge_plan_are_those_of_a_small_one():
    first = simulate(*case(m=2**20, n=2**20, k=512), most_blocks=3)
    whole = simulate(*case(m=256, n=3 * 128, k=512))
    assert (first.events, first.is_complete, whole.is_complete) == (whole.events, False, True)


def test_an_idle_core_has_an_empty_timeline():
    timeline = simulate(*case(m=256, n=128, k=64, usedCoreNum=2, output="ub"), core=1)
    assert (timeline.events, timeline.end_ps) == ((), 0)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_cores_together_do_the_whole_product(family):
    for query in islice(legal_queries(family, "neither"), 10):
        matmul, plan = query.problem.matmul, query.stated_plan
        passes = [each for core in range(plan.usedCoreNum) for each in passes_of(query.problem, plan, core)]
        assert sum(each.height * each.width * each.depth for each in passes) == matmul.macs


def test_the_last_band_takes_the_leftover_rows_and_odd_bands_run_backwards():
    walk = [window_position(index, 9, 2) for index in range(18)]
    assert walk[:8] == [(row, column) for column in (0, 1) for row in range(4)]
    assert walk[8:] == [(row, column) for column in (1, 0) for row in range(4, 9)]

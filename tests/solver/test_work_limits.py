"""Long-K searches finish, and a search that its work limit stops loses to no plan in hand."""

from dataclasses import replace

import pytest

import tilesat
from benchmarks.long_k import is_proven_in_order, long_k_shapes
from support.commands import tilesat as command
from tilesat.batches.solving import baseline_of, best_of
from tilesat.solver.engine.errors import UndecidedError
from tilesat.solver.registry import search_for
from tilesat.tables.queries import read_query

SHAPE = {"m": 256, "k": 4096, "n": 4096}
# On each target, a shape with the pins of a legal but slow plan.
SLOW_PLANS = [
    ({**SHAPE, "hw": "ascend-910b3", "kernel": "matmul-v3"}, {"usedCoreNum": 1, "baseM": 16, "baseN": 16}),
    ({**SHAPE, "hw": "wormhole-n150", "kernel": "ttnn"}, {"grid_x": 1, "grid_y": 2}),
    ({**SHAPE, "m": 32, "hw": "blackhole-p150a", "kernel": "cooperative"}, {"members": 1}),
]
on_each_target = pytest.mark.parametrize(
    ("row", "slow_pins"), SLOW_PLANS, ids=["ascend", "ttnn", "cooperative"]
)


@pytest.fixture
def stop_early(monkeypatch):
    """Makes a search with nothing pinned or excluded stop at a slow plan, or at none."""

    def stop(row, slow_pins):
        search = search_for(row["kernel"])
        searched = search._searched

        def stopped(query):
            if query.pins or query.excluded:
                return searched(query)
            if slow_pins is None:
                raise UndecidedError("no plan yet", 1)
            slow = searched(query.pinning(read_query(row | slow_pins).pins))
            return replace(slow, query=query, bound_ps=1)

        monkeypatch.setattr(search, "_searched", stopped)
        best_of.cache_clear()
        return search

    yield stop
    best_of.cache_clear()


def test_long_k_shapes_are_proven_and_in_order():
    once_unproven = {"m": 128, "k": 28672, "n": 32, "hw": "ascend-910b1"}
    assert [shape for shape in (once_unproven, *long_k_shapes(8)) if not is_proven_in_order(shape)] == []


@on_each_target
@pytest.mark.parametrize("finds_a_plan", [True, False])
def test_a_stopped_search_is_no_slower_than_the_baseline(row, slow_pins, finds_a_plan, stop_early):
    query = read_query(row)
    found = stop_early(row, slow_pins if finds_a_plan else None).best(query)
    assert found.time_ps <= baseline_of(query.problem).time_ps
    assert (found.query, found.bound_ps) == (query, 1)


@on_each_target
def test_a_stopped_search_is_no_slower_than_a_runner_up(row, slow_pins, stop_early):
    query = read_query(row)
    times_ps = [result.time_ps for result in stop_early(row, slow_pins).ranked(query, 3)]
    assert len(times_ps) == 3
    assert times_ps == sorted(times_ps)


@on_each_target
def test_a_stopped_search_is_no_slower_than_the_rows_own_plan(row, slow_pins, stop_early):
    own = tilesat.batch([row])
    stop_early(row, slow_pins)
    assert tilesat.evaluate(own, best=True).best_us[0] == own.time_us[0]
    again = tilesat.batch(own)
    assert (again.status[0], again.time_us[0]) == ("feasible", own.time_us[0])


def test_only_a_proven_free_optimum_says_that_no_tiling_can_help(stop_early):
    solve = "solve -m 16 -k 8192 -n 16384 --hw ascend-910b3 --kernel matmul-v3"

    def says_so(flags=""):
        return "tiling can help" in " ".join(command(solve + flags).out.split())

    assert says_so()
    assert not says_so(" --pin usedCoreNum=19")
    stop_early(*SLOW_PLANS[0])
    assert not says_so()

"""One more row or column must not multiply the best time, unless a timed effect explains it."""

import random

import pytest

from support.ascend_plans import best, problem

# A tiling's sizes, and the lengths at which a row fills an aligned piece, half a line or a line of L2.
EDGES = (32, 64, 128, 192, 256, 384, 512, 1024)
MOST_STEP = 2.0


def step(sizes, axis, **cells):
    """The larger of the two best times over the smaller."""
    times_us = [best(problem(**{**sizes, axis: sizes[axis] + more}, **cells)).time_us for more in (0, 1)]
    return max(times_us) / min(times_us)


@pytest.mark.parametrize("kernel", ["matmul-api", "catlass", "matmul-v3"])
@pytest.mark.parametrize("m", [16, 2048])
def test_a_129th_column_costs_little(kernel, m):
    assert step({"m": m, "k": 7168, "n": 128}, "n", hw="ascend-910b3", kernel=kernel) < 1.6


def test_seeded_sizes_have_no_cliff_at_an_edge():
    rng = random.Random(0)
    for _ in range(20):
        axis = rng.choice("mkn")
        sizes = {
            "m": rng.choice([16, 128, 1024]),
            "k": rng.choice([2048, 7168]),
            "n": rng.choice([256, 2048]),
        }
        sizes[axis] = rng.choice(EDGES)
        cells = {"hw": rng.choice(["ascend-910b3", "ascend-950pr"]), "trans_b": rng.random() < 0.5}
        assert step(sizes, axis, **cells) < MOST_STEP, (sizes, axis, cells)


@pytest.mark.parametrize("l2", ["cold", "warm"])
def test_an_aliased_operand_slows_down_by_degrees_as_it_outgrows_l2(l2):
    # With 3,072 rows, A is as large as L2.
    assert step({"m": 3072, "k": 32768, "n": 128}, "m", hw="ascend-910b3", l2=l2) < 1.1

"""The TT-NN search against enumeration of configs that knows nothing of what the search leaves out."""

import random
from dataclasses import asdict
from itertools import chain

import numpy as np
import pytest

from support.enumeration import columns_of, exhaustive_best, legal_plans
from support.promises import watch_promises
from support.ttnn import SEARCH, TARGET, problem
from tilesat.costmodel.query import Query
from tilesat.costmodel.tensix import divisors
from tilesat.costmodel.ttnn.work import Work
from tilesat.solver.engine.space import Space
from tilesat.solver.engine.trace import Formula

CHIPS = ("blackhole-p150a@grid=4x3", "blackhole-p100a@grid=2x5", "wormhole-n150@grid=3x3", "blackhole-p150a")
DTYPES = ("bf16", "bf16", "bfp8_b", "bfp4_b", "fp32")
PADDING_TILES = 9


def random_problem(rng, most_tiles=18):
    m, k, n = (32 * rng.choice([rng.randint(1, most_tiles), 8, 12, 16]) - rng.randint(0, 31) for _ in "mkn")
    flags = ("trans_a", "trans_b", "bias", "fp32_dest_acc", "packer_l1_acc")
    return problem(
        m,
        k,
        n,
        rng.choice(CHIPS),
        batch=rng.choice([1, 1, 3]),
        fidelity=rng.choice(["LoFi", "HiFi2", "HiFi4"]),
        l1_reserved=rng.choice([0, 1_200_000, 1_330_000]),
        **{name: rng.choice(DTYPES) for name in ("dtype", "b_dtype", "out_dtype")},
        **{name: int(rng.random() < 0.3) for name in flags},
    )


def nestings(tiles):
    """Every per-core size, to well past the matrix, with every block and subblock that divides it."""
    return np.array(
        [
            (per_core, block, subblock)
            for per_core in range(1, tiles + PADDING_TILES + 1)
            for block in divisors(per_core)
            for subblock in divisors(block)
            if subblock <= 8
        ]
    )


def every_config(problem, pins, objective=TARGET.time_ps):
    work = Work.of(problem)
    along_m, along_n = nestings(work.mt), nestings(work.nt)
    grid = pins.get("grid_x", problem.chip.grid[0]), pins.get("grid_y", problem.chip.grid[1])

    def formula(values):
        sizes = chain(*zip(columns_of(along_m, values["m"]), columns_of(along_n, values["n"]), strict=True))
        plan = TARGET.families[0].plan_type(
            values["kind"], *grid, values["k_block"], *sizes, values["transposed"]
        )
        conditions = [rule.holds for rule in TARGET.rules(problem, plan)]
        conditions += [getattr(plan, name) == value for name, value in pins.items()]
        return Formula(conditions, objective(problem, plan))

    candidates = {"kind": range(3), "transposed": range(2), "k_block": divisors(work.kt)}
    return Space({**candidates, "m": range(len(along_m)), "n": range(len(along_n))}, formula)


def random_pins(rng):
    choices = {column.name: range(1, 7) for column in TARGET.columns_of(TARGET.families[0])}
    choices |= {"config_kind": range(3), "transpose_mcast": range(2), "in0_block_w": (1, 2, 4)}
    return {name: rng.choice(choices[name]) for name in rng.sample(sorted(choices), rng.randint(1, 3))}


@pytest.mark.parametrize("seed", range(40))
def test_the_optimum_equals_enumeration(seed):
    rng = random.Random(seed)
    case, pins = random_problem(rng), random_pins(rng) if seed % 2 else {}
    expected, found = exhaustive_best(every_config(case, pins)), SEARCH.best(Query(case, pins))
    if expected is None:
        assert found is None
        assert SEARCH.conflict(Query(case, pins)).rules
    elif TARGET.family_of(found.plan) is not TARGET.families[0]:
        assert found.time_ps < expected[1]
    else:
        assert (found.time_ps, found.gap) == (expected[1], 0)
        assert pins.items() <= asdict(found.plan).items()


@pytest.mark.parametrize("seed", range(4))
def test_fewest_cores_equals_enumeration(seed):
    case = random_problem(random.Random(seed), 12)
    fastest = SEARCH.best(Query(case))

    def cores_if_in_time(case, plan):
        in_time = TARGET.time_ps(case, plan) <= fastest.time_ps + fastest.time_ps // 4
        return np.where(in_time, TARGET.cores(case, plan), 1000)

    (found,) = SEARCH.fewest_cores(fastest, 0.25)
    assert TARGET.cores(case, found.plan) == exhaustive_best(every_config(case, {}, cores_if_in_time))[1]


@pytest.mark.parametrize("shape", [(256, 224, 288), (64, 1024, 640)])
def test_ties_are_broken_in_the_order_of_the_candidates(shape):
    case = problem(*shape, "blackhole-p150a@grid=3x2")
    model = SEARCH.models(Query(case))[0]
    choice, _ = exhaustive_best(model.space())
    assert SEARCH.best(Query(case)).plan == model.plan(choice)


@pytest.mark.parametrize("seed", range(6))
def test_no_legal_config_goes_under_a_promised_floor(seed, monkeypatch):
    case = random_problem(random.Random(seed), 12)
    space = every_config(case, {})
    legal = [values for values, _ in legal_plans(space)]
    broken = watch_promises(monkeypatch)
    for values in legal:
        space.formula(values)
    assert set(broken) == {False}

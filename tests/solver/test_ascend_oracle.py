"""The Ascend search against enumeration that knows nothing of what the search leaves out."""

import random
from dataclasses import asdict, replace

import numpy as np
import pytest

from support.ascend_plans import SEARCH, TARGET, problem
from support.enumeration import exhaustive_best
from support.promises import watch_promises
from tilesat.costmodel.algebra import all_of
from tilesat.costmodel.ascend.dtypes import INPUT_TYPES
from tilesat.costmodel.ascend.kernels import abilities
from tilesat.costmodel.ascend.plan import Options, Plan, Strategy
from tilesat.costmodel.ascend.single_core_split_k import STRATEGY as SINGLE_CORE
from tilesat.costmodel.ascend.single_core_split_k import SingleCorePlan
from tilesat.costmodel.ascend.split_k import STRATEGY as SPLIT_K
from tilesat.costmodel.ascend.split_k import SplitKPlan
from tilesat.costmodel.query import Query
from tilesat.costmodel.requirement import Requirement

# Buffers and walls so small that every rule and every term matters on a small matrix.
SMALL_BUFFERS = "@l0a_bytes=8192@l0b_bytes=8192@l0c_bytes=12288@l1_bytes=24576@bias_table_bytes=512"
SPEEDS = (
    "",
    "@clock_mhz=100@streamk_sync_us=0",
    "@load_gb_s=5@load_latency_us=0.02@streamk_sync_us=0.1",
    "@l2_gb_s=20@hbm_gb_s=12",
    "@fixpipe_gb_s=4@clock_mhz=400",
)
KERNELS = [("ascend-950pr", kernel) for kernel in TARGET.kernels]
KERNELS += [("ascend-910b3", "matmul-api"), ("ascend-910b1", "catlass"), ("ascend-910b2", "matmul-v3")]
# These take only plain matmuls.
WHOLE_FILES = ("triton", "cannbot")
SPLIT_PLANS = {SPLIT_K: SplitKPlan, SINGLE_CORE: SingleCorePlan}
NO_PLAN = np.iinfo(np.int64).max


def random_problem(rng, chip, kernel):
    dtype = rng.choice(["bf16", "bf16", "fp32", "int8", *(["mxfp4"] if "950" in chip else [])])
    most_k = 4 * INPUT_TYPES[dtype].k_alignment + 20
    is_whole_file = kernel in WHOLE_FILES
    if is_whole_file and dtype != "fp32":
        dtype = "bf16"
    return problem(
        rng.choice([rng.randint(1, 64), 64]),
        rng.randint(1, most_k),
        rng.choice([rng.randint(1, 64), 64]),
        f"{chip}@cores={rng.randint(2, 4)}{SMALL_BUFFERS}{rng.choice(SPEEDS)}",
        kernel,
        dtype=dtype,
        batch=rng.choice([1, 1, 3]),
        l2=rng.choice(["cold", "warm", "warm_a"]),
        template=rng.choice(["mdl", "mdl", "norm", "basic-block", "ibshare", "special-mdl"]),
        trans_a=rng.random() < 0.4 and not is_whole_file,
        **{name: rng.random() < 0.4 for name in ("trans_b", "bias")},
    )


def domains_of(problem, strategy):
    """Every value to one past what the matrix or the chip can use."""
    matmul, cores, grain = problem.matmul, problem.chip.cores, abilities(problem).base_k_multiple
    is_streamk = strategy == Strategy.STREAMK
    tails = range(1, 2 if is_streamk or not abilities(problem).splits_last_round else cores + 1)
    # A compiler that chooses baseK makes it shorter beside a larger block.
    beyond = 144 if abilities(problem).chooses_base_k else 32
    shared = {
        "strategy": [int(strategy)],
        "usedCoreNum": range(1, cores + 1),
        "baseM": range(16, matmul.m + beyond, 16),
        "baseN": range(16, matmul.n + beyond, 16),
        "baseK": [*range(grain, matmul.k + 2 * grain, grain), *([(matmul.k + 1) // 2] if is_streamk else [])],
        "stepKa": range(1, matmul.k // grain + 3),
        "stepKb": range(1, matmul.k // grain + 3),
        "dbL0C": [1, 2],
        "unit_flag": [0, 1],
    }
    if strategy in SPLIT_PLANS:
        blocks = dict.fromkeys(("baseM", "baseN", "baseK"), (64, 128))
        return shared | blocks | dict.fromkeys(("stepKa", "stepKb", "stepM", "stepN"), range(1, 6))
    return shared | {
        "l1BufferNum": [2, 4],
        "mTailCnt": tails,
        "nTailCnt": tails,
        "skSingleCoreK": range(max(1, matmul.k // cores), matmul.k + 2) if is_streamk else [matmul.k],
        "output": [0, 1],
    }


def legal_plans(problem, strategy, pins):
    """One plan whose fields are arrays."""
    domains = {**domains_of(problem, strategy), **{name: [value] for name, value in pins.items()}}
    plan_type = SPLIT_PLANS.get(strategy, Plan)
    grid = plan_type(**dict(zip(domains, np.ix_(*map(list, domains.values())), strict=True)))
    legal = np.ones([len(values) for values in domains.values()], dtype=bool)
    for rule in TARGET.rules(problem, grid):
        legal &= np.asarray(rule.holds, dtype=bool)
    columns = zip(domains.items(), np.nonzero(legal), strict=True)
    return plan_type(**{name: np.array(values)[index] for (name, values), index in columns})


def least_time_ps(problem, pins):
    least = NO_PLAN
    strategies = [*abilities(problem).strategies, *[*SPLIT_PLANS] * abilities(problem).splits_k]
    for strategy in [pins["strategy"]] if "strategy" in pins else strategies:
        if not pins.keys() <= domains_of(problem, strategy).keys():
            continue
        plans = legal_plans(problem, strategy, pins)
        times = TARGET.time_ps(problem, plans)
        least = min(least, np.min(times, initial=NO_PLAN))
    return least


def check_against_enumeration(problem, pins):
    found = SEARCH.best(Query(problem, pins))
    assert (found.time_ps if found else NO_PLAN) == least_time_ps(problem, pins)
    if found:
        assert found.gap == 0
        assert pins.items() <= asdict(found.plan).items()
    else:
        assert SEARCH.conflict(Query(problem, pins)).rules


def random_pins(rng, problem, strategy):
    domains = domains_of(problem, strategy)
    return {name: rng.choice(domains[name]) for name in rng.sample(sorted(domains), rng.randint(1, 4))}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("chip", "kernel"), KERNELS)
def test_optimum_of_each_kernel_equals_enumeration(chip, kernel, seed):
    rng = random.Random(f"{chip} {kernel} {seed}")
    case = random_problem(rng, chip, kernel)
    check_against_enumeration(case, {})
    check_against_enumeration(case, random_pins(rng, case, Strategy.BASIC))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("strategy", Strategy)
def test_optimum_of_each_strategy_equals_enumeration(strategy, seed):
    rng = random.Random(f"{strategy.name} {seed}")
    case = random_problem(rng, "ascend-950pr", "matmul-v3")
    check_against_enumeration(case, {"strategy": strategy.value})
    check_against_enumeration(case, {**random_pins(rng, case, strategy), "strategy": strategy.value})


@pytest.mark.parametrize("seed", range(6))
def test_optimum_under_the_catlass_scheduler_equals_enumeration(seed):
    rng = random.Random(seed)
    hw = f"ascend-950pr@cores={rng.randint(5, 9)}{SMALL_BUFFERS}{rng.choice(SPEEDS)}"
    case = problem(rng.randint(1, 40), 20, rng.randint(1, 40), hw, "catlass")
    for pins in ({"output": 1}, {"mTailCnt": 2}, {"nTailCnt": 3, "baseN": 16}):
        check_against_enumeration(case, pins)


def split_k_problem(rng):
    hw = f"ascend-910b3@cores={rng.randint(2, 4)}{rng.choice(SPEEDS)}@l2_mib=1"
    hw += rng.choice(["", "@l1_bytes=262144"])
    hw += "@split_k_start_us=0@split_k_copy_us=0.01@api_call_us=0.01"
    cells = {name: rng.random() < 0.4 for name in ("trans_a", "trans_b", "bias")}
    cells |= {"dtype": rng.choice(["bf16", "fp32"]), "b_layout": rng.choice(["nd", "nz"])}
    return problem(rng.randint(1, 600), rng.randint(20, 3000), rng.randint(1, 600), hw, "matmul-v3", **cells)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("strategy", SPLIT_PLANS)
def test_optimum_of_split_k_equals_enumeration(strategy, seed):
    rng = random.Random(seed)
    case = split_k_problem(rng)
    for pins in ({}, random_pins(rng, case, strategy)):
        check_against_enumeration(case, {**pins, "strategy": strategy})


@pytest.mark.parametrize(
    ("text", "condition"),
    [
        ("stepN == 3", lambda p: p.stepN == 3),
        ("stepM * baseM == 256 and stepKb > 1", lambda p: (p.stepM * p.baseM == 256) & (p.stepKb > 1)),
        ("cores_used == 2 and baseN > 32", lambda p: (p.usedCoreNum == 2) & (p.baseN > 32)),
    ],
)
@pytest.mark.parametrize("strategy", SPLIT_PLANS)
def test_optimum_of_split_k_under_a_requirement_equals_filtered_enumeration(strategy, text, condition):
    case = problem(140, 900, 140, f"ascend-910b3@cores=3{SPEEDS[1]}", "matmul-v3")
    plans, query = (
        legal_plans(case, strategy, {}),
        Query(case, {"strategy": strategy}, (Requirement.parse(text),)),
    )
    assert SEARCH.best(query).time_ps == TARGET.time_ps(case, plans)[condition(plans)].min()


@pytest.mark.parametrize(("chip", "kernel"), [each for each in KERNELS if each[1] not in WHOLE_FILES])
@pytest.mark.parametrize("option", ["b_layout", "dequant", "group_rows"])
def test_optimum_under_each_option_equals_enumeration(option, chip, kernel):
    rng = random.Random(f"{option} {chip} {kernel}")
    groups = [rng.randint(1, 64), 0, rng.randint(1, 20), rng.randint(0, 64)]
    cells = {
        "b_layout": {"b_layout": "nz", "dtype": rng.choice(["bf16", "int8"])},
        "dequant": {"dequant": "token", "dtype": "int8", "out_dtype": "bf16"},
        "group_rows": {"group_rows": groups, "trans_a": rng.random() < 0.3},
    }[option]
    hw = f"{chip}@cores={rng.randint(2, 4)}{SMALL_BUFFERS}{rng.choice(SPEEDS)}"
    case = problem(max(groups), rng.randint(1, 80), rng.randint(1, 64), hw, kernel, **cells)
    check_against_enumeration(case, {})


@pytest.mark.parametrize("seed", range(4))
def test_ties_go_the_same_way_as_in_enumeration(seed):
    rng = random.Random(seed)
    query = Query(replace(random_problem(rng, *KERNELS[seed]), options=Options()))
    model = SEARCH.models(query)[0]
    choice, _ = exhaustive_best(model.space())
    assert SEARCH.best(query).plan == model.plan(choice)


@pytest.mark.parametrize("seed", range(24))
def test_promised_floors_hold_for_random_plans_of_full_size(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    chip, kernel = KERNELS[-(seed >= 16)] if seed % 2 or seed >= 16 else KERNELS[seed // 2 % len(KERNELS)]
    m, k, n = (int(2 ** rng.uniform(4, 14)) for _ in "mkn")
    dtypes = ["bf16", "fp32", "int8", *(["mxfp4"] if "950" in chip else [])]
    switches = {name: rng.random() < 0.3 for name in ("trans_a", "trans_b", "bias")}
    if kernel in WHOLE_FILES:
        dtypes, switches["trans_a"] = dtypes[:2], False
    case = problem(m, k, n, chip, kernel, dtype=dtypes[seed // 2 % len(dtypes)], **switches)
    models = SEARCH.models(Query(case))
    model = models[min(len(models) - 1, 1 + (seed % 3 == 0 and k > 512))]
    # Early candidates are the likeliest to be legal.
    values = {
        name: np.array(candidates)[(rng.random(60_000) ** 3 * len(candidates)).astype(int)]
        for name, candidates in model.domains().items()
    }
    if "stepN" in values:
        values["stepN" if seed % 4 else "stepM"][:] = 1
    legal = all_of(rule.holds for rule in TARGET.rules(case, model.plan(values)))
    plans = model.plan({name: column[legal > 0] for name, column in values.items()})
    best_ps = SEARCH.best(Query(case)).time_ps

    broken = watch_promises(monkeypatch)
    times = TARGET.time_ps(case, plans)
    assert len(times) > 100
    assert set(broken) == {False}
    assert best_ps <= times.min()

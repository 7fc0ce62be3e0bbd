"""Every plan that the rules allow is one that the vendor's kernel runs, and no pin makes the search raise."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest

import tilesat
from support.ascend_plans import SEARCH, TARGET, best, parsed, plan, problem
from support.commands import as_json
from tilesat.costmodel.algebra import all_of
from tilesat.costmodel.ascend.rules import l1_bytes
from tilesat.costmodel.ascend.tiles import scheduled_split
from tilesat.costmodel.matmul import Matmul
from tilesat.costmodel.query import Query

# The (model, full, out) of each kernel in MatMulV3's mat_mul_tiling_key.h.
DECLARED_KEYS = {
    *((0, full, 0) for full in (0, 1, 2)),
    *((0, full, out) for full in (0, 2) for out in (1, 2)),
    (6, 0, 0),
    *((model, 0, out) for model in (1, 7) for out in (0, 2)),
}


def size(rng, most_bits=13):
    return rng.choice([rng.randint(1, 2 ** rng.randint(4, most_bits)), 2 ** rng.randint(4, most_bits)])


def key_parts(row):
    return tuple(row["tiling_key"] >> shift & 15 for shift in (12, 16, 20))


def test_every_matmul_v3_export_over_500_shapes_has_a_declared_key():
    """Each strategy and output path is tried, so this covers whichever the search would choose."""
    rng, rows = random.Random(0), []
    while len(rows) < 500:
        dtype = rng.choice(["fp16", "bf16", "fp32", "fp32", "hf32"])
        shape = {"m": size(rng), "k": size(rng, 16), "n": size(rng), "dtype": dtype}
        shape |= {"out_dtype": rng.choice(["", "fp32"]), "trans_b": rng.random() < 0.5}
        cells = {"strategy": rng.choice(TARGET.families[0].kinds), "output": rng.choice(["direct", "ub"])}
        cells |= {"baseM": 128, "baseN": 128, "baseK": 32, "skSingleCoreK": -(-shape["k"] // 2)}
        if not TARGET.breaches(problem(**shape), plan(**cells)):
            rows.append({**shape, "hw": "ascend-950pr", **TARGET.plan_cells(plan(**cells))})
    assert {key_parts(row) for row in json.loads(tilesat.export(rows, "json").content)} == DECLARED_KEYS


@pytest.mark.parametrize(
    ("shape", "pins", "parts"),
    [
        ({"m": 16, "k": 4096, "n": 1024, "dtype": "fp32"}, {"strategy": "a_full_load"}, (0, 1, 0)),
        (
            {"m": 512, "k": 256, "n": 510, "out_dtype": "fp32"},
            {"strategy": "basic", "output": "ub"},
            (0, 0, 1),
        ),
    ],
)
def test_the_key_follows_the_strategy_and_the_input_type(shape, pins, parts):
    (row,) = json.loads(tilesat.export([{**shape, **pins, "hw": "ascend-950pr"}], "json").content)
    assert key_parts(row) == parts


def schedulers_split(m, n, base_m, base_n, cores):
    """Step by step, as CATLASS's BlockSchedulerAswt does it."""
    share = cores // (-(-m // base_m) * -(-n // base_n) % cores or cores)
    edges = m % base_m or base_m, n % base_n or base_n
    counts = [min(share, edge) for edge in edges]
    while counts[0] * counts[1] > share:
        counts[counts[0] < counts[1]] -= 1
    return tuple(len(range(0, edge, -(-edge // count))) for edge, count in zip(edges, counts, strict=True))


def test_the_closed_form_of_the_split_ends_where_the_schedulers_loop_does():
    cores = np.arange(1, 65)
    for m in (*range(1, 19), 40):
        for n in (*range(1, 19), 40):
            closed = zip(*scheduled_split(Matmul(m, 1, n), 16, 16, cores, 64), strict=True)
            assert list(closed) == [schedulers_split(m, n, 16, 16, count) for count in range(1, 65)]


def test_every_catlass_split_is_the_one_that_its_scheduler_computes():
    rng, splits = random.Random(1), 0
    for _ in range(12):
        m, n = size(rng), size(rng)
        found = best(
            problem(m, size(rng, 11), n, kernel="catlass", out_dtype="fp32"), baseM=128, baseN=128
        ).plan
        if found.through_ub or found.mTailCnt * found.nTailCnt > 1:
            splits += 1
            assert (found.mTailCnt, found.nTailCnt) == schedulers_split(m, n, 128, 128, found.usedCoreNum)
    assert splits > 6


@pytest.mark.parametrize("hw", ["ascend-910b1", "ascend-910b3"])
def test_no_matmul_api_plan_on_the_910b_takes_the_reserved_end_of_l1(hw):
    case = problem(32, 4096, 14336, hw, "matmul-api", trans_b=True)
    base_n, step_a, step_b = np.ix_(range(16, 257, 16), range(1, 65), range(1, 65))
    plans = replace(plan(usedCoreNum=20, baseM=32), baseN=base_n, stepKa=step_a, stepKb=step_b)
    used, is_legal = l1_bytes(case, plans), all_of(rule.holds for rule in TARGET.rules(case, plans))
    assert 524288 in used
    assert 500_000 < used[is_legal > 0].max() <= 524032
    assert l1_bytes(case, best(case).plan) <= 524032


@pytest.mark.parametrize(("dtype", "base_k"), [("int8", 16), ("mxfp8", 32), ("mxfp4", 1), ("bf16", 8)])
def test_a_base_k_under_its_grain_is_refused_by_name(dtype, base_k):
    query = Query(problem(512, 2048, 4096, dtype=dtype), parsed(baseM=128, baseN=128, baseK=base_k))
    assert SEARCH.best(query) is None
    assert "baseK alignment" in SEARCH.conflict(query).rules


def odd_pins(rng):
    counts = [column.name for column in TARGET.plan_columns if not column.labels]
    values = {name: rng.choice([1, 2, 3, 8, 16, 24, 32, 100, 256, 4096]) for name in counts}
    values |= {
        "dbL0C": rng.randint(1, 2),
        "unit_flag": rng.randint(0, 1),
        "output": rng.choice(["direct", "ub"]),
    }
    values["strategy"] = rng.choice(TARGET.kind_column.labels)
    return parsed(**{name: values[name] for name in rng.sample(sorted(values), rng.randint(1, 4))})


def check_any_pins(seed):
    rng = random.Random(seed)
    hw = rng.choice(["ascend-950pr", "ascend-910b3"])
    dtype = rng.choice(["bf16", "fp32", "int8", *(["mxfp8", "mxfp4"] if "950" in hw else [])])
    kernel = rng.choice(problem(1, 1, 1, hw).profile.kernels)
    # These two take no narrow types.
    dtype = "bf16" if kernel in ("triton", "cannbot") and dtype != "fp32" else dtype
    template = rng.choice(["mdl", "mdl", "norm", "ibshare", "basic-block", "special-mdl"])
    sizes = (size(rng, 9) for _ in "mkn")
    case = problem(*sizes, hw, kernel, dtype=dtype, template=template, bias=rng.random() < 0.3)
    query = Query(case, odd_pins(rng))
    if found := SEARCH.best(query):
        assert query.pins.items() <= vars(found.plan).items()
        assert found.cost.time_ps == found.time_ps
    else:
        assert SEARCH.conflict(query).rules


@pytest.mark.parametrize("seed", range(20))
def test_any_pins_give_a_plan_or_a_named_conflict(seed):
    check_any_pins(seed)


def test_a_plan_stored_by_0_1_0_that_now_breaks_a_rule_opens_whole(tmp_path):
    stored = (
        "m,k,n,trans_b,hw,kernel,status,version,owner,strategy,usedCoreNum,baseM,baseN,baseK,stepKa,stepKb,"
        "l1BufferNum,dbL0C,unit_flag,mTailCnt,nTailCnt,skSingleCoreK,output\n"
        "32,4096,14336,1,ascend-910b3,matmul-api,optimal,0.1.0,a,basic,20,32,240,64,4,8,2,1,1,1,1,4096,direct\n"
        "128,768,50257,1,ascend-950pr,matmul-v3,optimal,0.1.0,b,a_full_load,32,128,176,64,4,4,2,1,1,1,1,768,ub\n"
    )
    (tmp_path / "plans.csv").write_text(stored)
    outcome = as_json("evaluate", tmp_path / "plans.csv")
    assert outcome.column("status") == ["illegal", "illegal"]
    assert "needs 524288 B; the chip has 524032 B" in outcome.rows[0]["reason"]
    assert "no kernel for a_full_load with output=ub" in outcome.rows[1]["reason"]
    assert [outcome.column(name) for name in ("owner", "baseN", "stepKb")] == [["a", "b"], [240, 176], [8, 4]]


def test_a_timed_plan_may_have_filled_l1_but_the_best_plan_does_not():
    usual = {"m": 8192, "k": 8192, "n": 8192, "hw": "ascend-910b1", "kernel": "matmul-api"}
    usual |= TARGET.plan_cells(plan(usedCoreNum=24, baseM=128, stepKa=8))
    rows = [usual, {**usual, "measured_us": 4012}, {**usual, "measured_us": 4012, "stepKa": 12}]
    untimed, timed, too_large = tilesat.evaluate(rows, best=True).to_dict("records")
    assert [row["status"] for row in (untimed, timed, too_large)] == ["illegal", "legal", "illegal"]
    assert "no vector core" in timed["warning"]
    assert "stepKa=8 stepKb=4" not in timed["best_plan"]

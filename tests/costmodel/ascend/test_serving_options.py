"""NZ weights, W8A8 and grouped matmul."""

import random

import pytest

from studies.common.random_plans import BARE_CORE, formula_ps, slowest_core_ps
from support.ascend_plans import TARGET, best, plan, problem
from tilesat.costmodel.ascend.schedule import passes_of
from tilesat.costmodel.ascend.time import core_work
from tilesat.costmodel.problem import UnsupportedError
from tilesat.costmodel.query import Query
from tilesat.hwprofiles.errors import InputError

USUAL = {"usedCoreNum": 20, "baseM": 128, "stepKa": 2, "stepKb": 2}
W8A8 = {"dtype": "int8", "trans_b": True}


def cost(case, **cells):
    assert TARGET.breaches(case, plan(**{**USUAL, **cells})) == []
    return TARGET.cost(case, plan(**{**USUAL, **cells}))


def grouped(group_rows, k=1024, n=2048, hw="ascend-910b3", **cells):
    return problem(max(group_rows), k, n, hw, group_rows=";".join(map(str, group_rows)), **cells)


def test_nz_weights_cost_their_padded_bytes_and_no_more():
    nd, nz = (problem(20, 1000, 6150, "ascend-910b3", b_layout=layout) for layout in ("nd", "nz"))
    tiling = plan(**USUAL, baseN=48)
    assert core_work(nz, tiling).traffic.b_l2_bytes == 1008 * 6160 * 2
    assert core_work(nd, tiling).traffic.b_l2_bytes > 3 * 1008 * 6160 * 2


def test_the_layout_gains_most_for_the_block_that_cuts_lines():
    # CATLASS's tuning guide: NZ takes 128x256 from 238.8 us to 181.4, and 32x320 from 252.4 to 139.6.
    nd, nz = (
        problem(20, 16384, 6144, "ascend-910b3", "catlass", l2="warm", b_layout=name) for name in ("nd", "nz")
    )
    blocks = {"stepKa": 4, "stepKb": 4}, {"baseM": 32, "baseN": 320, "baseK": 32, "stepKa": 4, "stepKb": 4}
    usual, wide = (cost(nd, **block).time_ps / cost(nz, **block).time_ps for block in blocks)
    assert 1 <= usual < wide


def test_a_plain_int8_nz_weight_is_cut_only_between_its_strips():
    case = problem(64, 1024, 1024, "ascend-910b3", dtype="int8", b_layout="nz")
    (breach,) = TARGET.breaches(case, plan(**USUAL, baseN=240))
    assert breach == "NZ strips: baseN=240 is not a multiple of 32; the next is 256"


@pytest.mark.parametrize(
    ("out_dtype", "dequant", "on_vector_cores"),
    [
        ("fp16", "channel", False),
        ("fp16", "token", True),
        ("bf16", "channel", True),
        ("int32", "token", False),
    ],
)
def test_who_dequantises(out_dtype, dequant, on_vector_cores):
    found = cost(problem(1024, 1024, 4096, "ascend-910b3", out_dtype=out_dtype, dequant=dequant, **W8A8))
    assert ("vector" in found.busy_ps) == on_vector_cores


def test_for_the_vector_cores_fixpipe_writes_the_int32_sums():
    sums, scaled = (
        problem(1024, 1024, 4096, "ascend-910b3", out_dtype=out, **W8A8) for out in ("int32", "bf16")
    )
    assert cost(scaled).cells["fixpipe_us"] == cost(sums).cells["fixpipe_us"]


def test_a_short_k_waits_for_the_vector_cores():
    found = cost(problem(2560, 128, 4096, "ascend-910b3@l2_gb_s=1e5", out_dtype="bf16", **W8A8))
    assert found.limited_by == "vector"
    assert found.busy_ps["vector"] / 1e6 == pytest.approx(16 * 128 * 256 / (2 * 5900), rel=0.001)


def test_weight_only_quantisation_says_why_it_is_unsupported():
    with pytest.raises(UnsupportedError, match=r"Weight-only quantisation .* no published timing"):
        problem(32, 4096, 4096, "ascend-910b3", b_dtype="int8")


def test_even_groups_are_a_batch_and_empty_ones_cost_nothing():
    batch = cost(problem(200, 1024, 2048, "ascend-910b3", batch=3))
    groups = cost(grouped([200, 0, 200, 0, 200]))
    assert (groups.time_ps, groups.roofline) == (batch.time_ps, batch.roofline)


def test_each_further_row_of_blocks_reads_a_groups_weights_again():
    traffic = core_work(grouped([0, 17, 512], b_layout="nz"), plan(**USUAL)).traffic
    assert traffic.b_l2_bytes == (1 + 4) * 1024 * 2048 * 2


def test_uneven_groups_cost_less_than_padding_them_to_the_largest():
    rows = [0, 17, 512, 3, 40, 0, 130, 9]
    assert best(grouped(rows)).time_ps < 0.6 * best(problem(512, 1024, 2048, "ascend-910b3", batch=8)).time_ps


def test_groups_take_only_whole_basic_blocks():
    case = grouped([17, 512], hw="ascend-950pr")
    assert "given group_rows, runs basic" in TARGET.breaches(case, plan(strategy="streamk"))[0]
    assert (
        "cannot split the last round"
        in TARGET.breaches(case, plan(nTailCnt=2, baseN=512, baseM=128, baseK=32, stepKa=1, stepKb=1))[0]
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_formula_follows_the_busiest_cores_true_blocks(seed):
    rng = random.Random(seed)
    rows = [rng.choice([0, rng.randint(1, 40), rng.randint(1, 400)]) for _ in range(24)]
    case = grouped(rows, 256, 1536, "ascend-910b3" + BARE_CORE, l2="warm", **W8A8, out_dtype="bf16")
    tiling = plan(**{**USUAL, "usedCoreNum": 8, "baseK": 128})
    passes = [each for core in range(8) for each in passes_of(case, tiling, core)]
    assert sum(each.height * each.width for each in passes) == sum(rows) * 1536
    query = Query(case, vars(tiling))
    assert formula_ps(query) == pytest.approx(slowest_core_ps(query), rel=0.15)


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ({"group_rows": "17;500"}, "m must be their largest, 500"),
        ({"group_rows": "17;512", "batch": 3}, "batch their number, 2"),
        ({"group_rows": "0;0"}, "at least one group"),
        ({"group_rows": "17,512"}, "semicolons"),
        ({"group_rows": "512;-1"}, "group_rows must be from 0"),
        ({"group_rows": "512;;4"}, "group_rows"),
        ({"group_rows": "512;" * 5000}, "the limit is 4096"),
    ],
)
def test_groups_that_do_not_describe_the_row_are_refused(cells, words):
    with pytest.raises(InputError, match=words):
        problem(512, 64, 64, **cells)

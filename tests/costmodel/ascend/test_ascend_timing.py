"""The Ascend cost formula against examples worked by hand, and against measured effects."""

import random

import pytest

from support.ascend_plans import TARGET, best, measured_rows, plan, predicted_us, problem
from tilesat.costmodel.ascend.time import core_work

ROWS = measured_rows("ascend.csv")
# At 1000 MHz a cycle is 1 ns. Everything but the cube and Fixpipe is as good as free.
BARE_CORE = (
    "ascend-950pr@clock_mhz=1000@launch_us=0@mmad_head_cycles=0@mte1_head_cycles=0@load_latency_us=0"
    "@load_gb_s=1e6@l2_gb_s=1e6@l0a_bytes_per_cycle=1e5@l0b_bytes_per_cycle=1e5@fixpipe_latency_us=0"
)


def time_us(case, **cells):
    assert TARGET.breaches(case, plan(**cells)) == []
    return TARGET.time_ps(case, plan(**cells)) / 1e6


@pytest.mark.parametrize("blocks", [1, 5])
@pytest.mark.parametrize("steps", [1, 2, 8])
@pytest.mark.parametrize("fixpipe", [256, 800, 2048, 8192])
def test_the_period_table(fixpipe, steps, blocks):
    # A 128x256x64 MMAD takes 512 ns, and the block's 65536 B of output are 128 units.
    mmad, cube, unit = 512, 512 * steps, fixpipe / 128
    flagged_drain = max(unit, fixpipe - mmad)
    flagged_period = max(mmad, fixpipe) if steps == 1 else cube + max(0, fixpipe - 2 * mmad)
    table = {
        (1, 0): (cube + fixpipe, fixpipe),
        (1, 1): (flagged_period, flagged_drain),
        (2, 0): (max(cube, fixpipe), fixpipe),
        (2, 1): (max(cube, fixpipe), flagged_drain),
    }
    case = problem(128 * blocks, 64 * steps, 256, f"{BARE_CORE}@fixpipe_gb_s={65536 / fixpipe}", l2="warm")
    for (buffers, flag), (period, drain) in table.items():
        predicted_ns = 1000 * time_us(case, usedCoreNum=1, baseM=128, dbL0C=buffers, unit_flag=flag)
        assert predicted_ns == pytest.approx((blocks - 1) * period + cube + drain, abs=1)


@pytest.mark.parametrize("seed", range(30))
def test_the_credits_and_the_time_add_up_to_the_time_with_neither(seed):
    rng = random.Random(seed)
    case = problem(*(rng.randint(1, 2 ** rng.randint(6, 13)) for _ in "mkn"))
    cells = {"baseM": 128, "dbL0C": rng.choice([1, 2]), "unit_flag": rng.choice([0, 1])}
    cost = TARGET.cost(case, plan(**cells))
    double_buffer, flag = cost.cells["db_credit_us"], cost.cells["unit_flag_credit_us"]
    assert min(double_buffer, flag) >= 0
    assert cost.time_ps / 1e6 + flag == pytest.approx(time_us(case, **{**cells, "unit_flag": 0}))
    assert cost.time_ps / 1e6 + flag + double_buffer == pytest.approx(time_us(case, baseM=128, unit_flag=0))


def test_a_core_with_one_block_gets_no_credit_for_a_second_buffer():
    cells = TARGET.cost(problem(512, 512, 2048), plan(baseM=128, dbL0C=2)).cells
    assert cells["db_credit_us"] == 0
    assert cells["unit_flag_credit_us"] > 0


def test_neither_overlap_helps_where_the_loads_hide_fixpipe():
    case = problem(4096, 4096, 4096, "ascend-950pr@load_gb_s=30")
    cells = TARGET.cost(case, plan(baseM=128, dbL0C=2, unit_flag=0)).cells
    assert cells["db_credit_us"] == 0


def test_four_stages_let_the_loads_run_through_a_stall():
    case = problem(
        4096, 4096, 4096, "ascend-950pr@load_gb_s=160", trans_b=True, out_dtype="fp32", dtype="fp8"
    )
    cells = {"baseM": 128, "baseK": 128, "stepKa": 2, "stepKb": 2, "unit_flag": 0}
    assert time_us(case, l1BufferNum=4, **cells) < time_us(case, l1BufferNum=2, **cells)


@pytest.mark.parametrize(
    ("off", "on"),
    [
        ("devkit-hp-950PR-c7", "devkit-hp-950PR-c8"),
        ("tutorial-4096x1024x4096-d3", "tutorial-4096x1024x4096-d4"),
        ("tutorial-8448x4096x4096-d3", "tutorial-8448x4096x4096-d4"),
        ("tutorial-128x4096x81920-d3", "tutorial-128x4096x81920-d4"),
        ("devkit-hp-910B1-c7", "devkit-hp-910B1-c8"),
    ],
)
def test_the_gain_of_unit_flag_is_within_three_points_of_the_measured(off, on):
    measured = 1 - float(ROWS[on]["measured_us"]) / float(ROWS[off]["measured_us"])
    assert 1 - predicted_us(ROWS[on]) / predicted_us(ROWS[off]) == pytest.approx(measured, abs=0.03)


def test_128x256_beats_256x128_on_the_910b3_with_untransposed_b():
    tall = [name for name, row in ROWS.items() if name.startswith("v3") and row["baseM"] == "256"]
    assert len(tall) == 9
    ratios = sorted(
        predicted_us(ROWS[name.removesuffix("2") + "1"]) / predicted_us(ROWS[name]) for name in tall
    )
    # On 6144x8192x640 the model puts the wide block 1% behind, where it was timed 5% quicker.
    assert ratios[-2] < 1 and ratios[-1] < 1.02


def test_rows_of_32_bytes_take_about_as_long_as_was_measured():
    # JINX0004/op_opt timed this plan at 858 us. It is not among the rows of the fit. There is one block, but
    # the operator launches every core, and they share the rewriting of A as NZ.
    case = problem(16, 102400, 16, "ascend-910b3", "matmul-v3", dtype="fp16", l2="warm")
    assert time_us(case, usedCoreNum=20, baseM=16, baseN=16, baseK=1024) == pytest.approx(858, rel=0.15)


def test_a_small_block_waits_for_the_scalar_unit_whatever_its_size():
    # JINX0004/op_opt timed 32x64 and 64x32 here alike, and 16x16 as long for each block.
    hw = "ascend-910b2@clock_mhz=1000@step_issue_cycles=200@load_latency_us=0.2@launch_us=0"
    case = problem(32, 100 * 512, 32, hw, "matmul-api", trans_b=True, l2="warm")
    for side, cores in ((16, 4), (32, 1)):
        found = TARGET.cost(case, plan(usedCoreNum=cores, baseM=side, baseN=side, baseK=128))
        assert found.limited_by == "scalar"
        assert found.time_ps / 1e6 == pytest.approx(100 * (4 * 0.2 + 2 * 0.2), rel=0.01)


def test_the_950_is_four_times_slower_a_core_in_fp32_than_the_910b():
    new, old = (
        problem(64, 4096, 64, f"{hw}@clock_mhz=1000", dtype="fp32") for hw in ("ascend-950pr", "ascend-910b3")
    )
    cube_us = [
        TARGET.cost(case, plan(usedCoreNum=1, baseM=64, baseN=64)).cells["cube_us"] for case in (new, old)
    ]
    assert cube_us == pytest.approx([65.536 + 0.384, 16.384 + 0.384])


def test_a_row_pitch_one_element_off_halves_the_hbm_rate_of_the_910b():
    even, odd = (core_work(problem(1, 4096, n, "ascend-910b1"), plan(baseM=16)).traffic for n in (8192, 8191))
    assert odd.hbm_ps / even.hbm_ps == pytest.approx(1.41 / 0.71, rel=0.02)


def test_a_warm_l2_helps_only_as_far_as_the_operands_fit():
    def ratio(n):
        cold, warm = (best(problem(1, 4096, n, trans_b=True, l2=l2)).time_ps for l2 in ("cold", "warm"))
        return warm / cold

    assert ratio(4096) < 0.6
    assert ratio(131072) == 1


def test_a_warm_a_saves_its_own_read_from_hbm_and_not_that_of_b():
    def found(m, n):
        cases = (
            problem(m, 2048, n, "ascend-910b3", trans_b=True, l2=l2) for l2 in ("cold", "warm_a", "warm")
        )
        return [best(case) for case in cases]

    cold, warm_a, warm = found(8192, 16)
    assert warm.time_us <= warm_a.time_us < 0.7 * cold.time_us
    assert warm_a.cost.roofline.lower_bound_ps == warm.cost.roofline.lower_bound_ps
    cold, warm_a, warm = found(1, 8192)
    assert warm_a.time_us == pytest.approx(cold.time_us, rel=0.01)
    assert warm_a.cost.roofline.memory_bytes == 2048 * 8192 * 2


def test_cores_that_share_a_miss_each_wait_for_it():
    # hicann/catlass timed one block, and eight blocks on eight cores, at 78.5 and 77.3 us.
    one, eight = (
        core_work(problem(m, 16384, n, "ascend-910b3", "catlass"), plan(usedCoreNum=20, baseM=128))
        for m, n in ((128, 256), (256, 1024))
    )
    assert eight.steady.miss_ps == one.steady.miss_ps > 0
    assert eight.traffic.hbm_ps == pytest.approx(one.traffic.hbm_ps * (256 + 1024) / (128 + 256), rel=0.01)


def test_the_wait_for_a_cold_l2_is_hidden_in_a_first_round_that_hbm_limits():
    def times_us(n):
        cases = (problem(16, 1024, n, f"ascend-910b3@cold_start_us={us}", trans_b=True) for us in (0, 2))
        return [time_us(case, usedCoreNum=20, baseM=16) for case in cases]

    without, with_wait = times_us(21 * 256)
    assert with_wait == without
    without, with_wait = times_us(256)
    assert with_wait > without


@pytest.mark.parametrize(
    ("n", "slow_share"), [(1024, 0), (1024 + 128, 4 / 9), (1024 + 64, 12 / 17), (1025, 204 / 205)]
)
def test_only_the_writes_that_cross_a_line_are_slow(n, slow_share):
    # With 128 columns more, every other row starts inside a line, and four of its five pieces cross one.
    hw = "ascend-910b3@fixpipe_latency_us=0@fixpipe_gb_s=65.536@unaligned_output_slowdown=9"
    block = core_work(problem(128, 64, n, hw), plan(usedCoreNum=20, baseM=128)).last
    assert block.fixpipe_ps == pytest.approx(1e6 * (1 + 8 * slow_share), rel=1e-3)


def test_short_rows_of_c_that_fill_a_line_exactly_are_not_slow():
    # chiangyueh/profiling timed the stock operator at 16.1 us.
    case = problem(73728, 8, 16, "ascend-910b3", "matmul-v3", dtype="fp32", l2="warm")
    found_us = time_us(case, usedCoreNum=20, baseM=128, baseN=16, baseK=16, stepKa=1, stepKb=1)
    assert found_us == pytest.approx(16.1, rel=0.2)


def test_an_edge_block_helps_only_if_every_core_meets_one():
    def steady_width(m, n):
        return core_work(problem(m, 512, n), plan()).walk.mean.width

    assert steady_width(256 * 64, 384) == 192
    assert steady_width(256 * 8, 256 * 19 + 16) == 256


def test_a_tiny_last_piece_does_not_erase_the_block_before_it():
    case, cells = problem(512, 128, 4096, trans_b=True), {"stepKa": 1, "stepKb": 1}
    assert time_us(case, usedCoreNum=31, mTailCnt=6, nTailCnt=4, **cells) > time_us(case, **cells)


def test_a_thin_edge_weakens_the_split_of_every_tile():
    assert core_work(problem(257, 512, 256), plan(mTailCnt=4)).walk.m_pieces == 1
    assert core_work(problem(272, 512, 256), plan(mTailCnt=4)).walk.m_pieces == 4


def test_a_full_load_reads_its_operand_once_a_core():
    case = problem(32, 1024, 65536, trans_b=True)
    streamed, kept = (
        core_work(case, plan(baseM=32, strategy=name)).traffic for name in ("basic", "a_full_load")
    )
    assert (streamed.a_l2_bytes, kept.a_l2_bytes) == (256 * 65536, 32 * 65536)
    assert streamed.b_l2_bytes == kept.b_l2_bytes


def test_padding_of_k_is_shown():
    cost = TARGET.cost(problem(64, 80, 128, dtype="int8"), plan(baseM=64, baseN=128))
    assert cost.cells["padded_k"] == 96
    assert dict(cost.notes)["padding"] == "k pads to 96; the last K step holds 16 of 64"


@pytest.mark.parametrize("template", ["norm", "basic-block"])
def test_outside_mdl_each_transfer_moves_one_base_block(template):
    cells = {"usedCoreNum": 16, "baseM": 32, "baseK": 32, "unit_flag": 0}
    other, mdl = (problem(32, 4096, 4096, "ascend-910b3", template=name) for name in (template, "mdl"))
    assert time_us(other, stepKa=16, stepKb=6, **cells) == time_us(mdl, stepKa=1, stepKb=1, **cells)


@pytest.mark.parametrize(("base_k", "steps", "least", "most"), [(32, 16, 1.14, 1.30), (16, 32, 1.5, 1.7)])
def test_a_short_k_step_costs_what_was_measured(base_k, steps, least, most):
    case, cells = (
        problem(2048, 4096, 3072, "ascend-910b3", "matmul-v3", l2="warm"),
        {"usedCoreNum": 20, "baseM": 128},
    )
    short_us = time_us(case, baseK=base_k, stepKa=steps, stepKb=steps // 2, **cells)
    assert least <= short_us / time_us(case, stepKa=8, **cells) <= most


@pytest.mark.parametrize(
    ("k", "n", "kernel", "is_converted"),
    [
        (4096, 2689, "matmul-v3", True),
        (65536, 256, "matmul-v3", True),
        (4096, 192, "matmul-v3", False),
        (4096, 48, "matmul-v3", False),
        (4096, 2689, "matmul-api", False),
    ],
)
def test_the_stock_operator_first_rewrites_odd_rows_as_nz(k, n, kernel, is_converted):
    cost = TARGET.cost(problem(2048, k, n, "ascend-910b3", kernel), plan(usedCoreNum=20, baseM=128))
    assert ("conversion" in dict(cost.notes)) == is_converted

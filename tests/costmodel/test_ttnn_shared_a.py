"""One A against a batch of B."""

import pytest

import tilesat
from support.ttnn import TARGET, best, plan, problem
from tilesat.hwprofiles.errors import InputError

SHARED = problem(256, 128, 128, batch=4, shared_a=1)


def broken_names(case, config):
    return [breach.split(":")[0] for breach in TARGET.breaches(case, config)]


def test_a_call_of_a_published_log_is_priced_near_its_time():
    """It is in tt-perf-report's bh_8xp150_deepseek_v3_d_p.csv, and took 291 us."""
    cells = {"batch": 32, "b_dtype": "bfp8_b", "out_dtype": "bfp8_b", "fidelity": "HiFi2"}
    config = plan("1d_mcast_in1", (11, 10), 16, (1, 4), subblock=(1, 4))
    shared, own = (
        TARGET.time_ps(problem(3200, 512, 128, "blackhole-p150a", shared_a=flag, **cells), config) / 1e6
        for flag in (1, 0)
    )
    assert shared == pytest.approx(291, rel=0.25)
    assert own > 1.25 * 291


@pytest.mark.parametrize(
    ("config", "names"),
    [
        (plan("1d_mcast_in1", per_core=(2, 4), block=(1, 4)), []),
        (plan("1d_mcast_in1", per_core=(2, 4), block=(2, 2)), []),
        (plan("1d_mcast_in1", per_core=(2, 4), block=(1, 2)), ["replayed A"]),
        (plan("2d"), ["shared A"]),
    ],
)
def test_only_a_1d_config_that_replays_a_in_order_is_legal(config, names):
    assert broken_names(SHARED, config) == names


def test_a_core_keeps_all_its_rows_of_a():
    config = plan("1d_mcast_in1", per_core=(2, 4), block=(1, 4))
    shared, own = (TARGET.cost(case, config) for case in (SHARED, problem(256, 128, 128, batch=4)))
    assert shared.cells["l1_bytes"] - own.cells["l1_bytes"] == (2 * 4 - 2) * 2048
    assert own.roofline.memory_bytes - shared.roofline.memory_bytes == 3 * 256 * 128 * 2


def test_the_answer_is_the_one_kind_that_takes_it_and_is_exported_with_one_a():
    assert best(SHARED).plan_cells["config_kind"] == "1d_mcast_in1"
    solution = tilesat.solve(m=256, k=128, n=128, batch=4, shared_a=1, hw="wormhole-n150")
    assert "[1, 1, 256, 128]" in tilesat.export(solution, "python").content


def test_a_and_b_cannot_both_be_shared():
    with pytest.raises(InputError, match="a B of its own"):
        problem(32, 32, 32, batch=2, shared_a=1, shared_b=1)


def test_a_row_that_was_stored_as_unsupported_is_now_priced():
    row = {"m": 256, "k": 128, "n": 128, "batch": 4, "op": "shared_a", "status": "unsupported"}
    frame = tilesat.batch([row], hw="wormhole-n150")
    assert (frame.status[0], frame.shared_a[0]) == ("optimal", 1)

import pytest

from support.ttnn import TARGET, card_rows, plan, problem, profile
from tilesat.costmodel.problem import Problem

# One cycle is 1000 ps, and every rate is round.
ROUND_CHIP = "@".join(
    [
        "blackhole-p150a@clock_mhz=1000@ttnn_launch_us=1@ttnn_block_cycles=500@ttnn_dram_gbps=62.5",
        "ttnn_subblock_cycles=100@ttnn_reload_cycles=50@ttnn_reload_bytes_per_cycle=32",
        "ttnn_unpack_bytes_per_cycle=128@ttnn_pack_bytes_per_cycle=64@ttnn_link_bytes_per_cycle=64",
        "ttnn_issue_cycles=40@ttnn_read_cycles=500@ttnn_write_cycles=200@ttnn_multicast_cycles=100",
        "ttnn_receiver_cycles=10@ttnn_multicast_bytes_per_cycle=64@ttnn_in0_bytes_per_cycle=32",
        "ttnn_in1_bytes_per_cycle=32@ttnn_write_2d_bytes_per_cycle=32@ttnn_write_bank_penalty=0",
        "ttnn_read_bank_penalty=0@ttnn_queue_exposure=0.5@ttnn_write_lag=0.5@ttnn_load_exposure=0.125",
    ]
)


def time_ps(problem, plan):
    assert TARGET.breaches(problem, plan) == []
    return TARGET.time_ps(problem, plan)


def test_worked_example():
    """4x8x4 tiles on 2x2 cores at HiFi4: one 2x2 block a core, in two K blocks."""
    cost = TARGET.cost(
        problem(128, 256, 128, ROUND_CHIP, fidelity="HiFi4"),
        plan(k_block=4, per_core=(2, 2), subblock=(2, 2)),
    )
    compute = 32 * 64 + 2 * 100 + (4 * 64 + 50)
    sender, noc = 2 * (500 + 100 + 10) + 16 * (40 + 32), 32 * 2048 / 256
    load = sender + noc / 2
    write = 4 * 40 + 200
    cycles = {"compute": compute, "in0 loads": load, "in1 loads": load, "output writes": write}
    assert cost.busy_ps == {name: 1000 * each for name, each in cycles.items()} | {
        "dram": 64 * 2048 * 2,
        "launch": 1_000_000,
    }
    # The first K block of B, then all the compute, which hides the write.
    assert cost.time_ps == 1000 * (1000 + load / 2 + compute + 500 + 2 * load / 8)
    assert cost.limited_by == "compute"


def test_no_timed_config_is_priced_under_its_roofline():
    costs = [TARGET.cost(problem, plan) for row, problem, plan in card_rows() if row["outcome"] == "ok"]
    assert all(cost.time_ps > cost.roofline.lower_bound_ps and cost.utilization < 1 for cost in costs)


def test_the_pricer_agrees_with_pricing_one_by_one():
    config = plan(k_block=2, per_core=(2, 3))
    variations = [{"trans_a": 1}, {"bias": 1}, {"bias": 1, "packer_l1_acc": 0}, {"batch": 3, "dtype": "fp32"}]
    cases = [(timed, its_plan) for _, timed, its_plan in card_rows()[::20]]
    cases += [(problem(256, 256, 256, **cells), config) for cells in variations]
    other = profile("wormhole-n150")
    expected = [
        TARGET.time_ps(Problem(each.matmul, other, "ttnn", each.options), its_plan)
        for each, its_plan in cases
    ]
    assert TARGET.families[0].pricer(cases)(other) == expected


@pytest.mark.parametrize(
    "dearer",
    [{"fidelity": "HiFi4"}, {"packer_l1_acc": 0}, {"trans_a": 1}, {"batch": 2}, {"fp32_dest_acc": 1}],
)
def test_more_work_takes_longer(dearer):
    config = plan(k_block=4, per_core=(8, 8), subblock=(2, 2))
    assert time_ps(problem(2048, 2048, 2048, **dearer), config) > time_ps(problem(2048, 2048, 2048), config)


def test_a_bias_costs_a_pass_over_the_output():
    config = plan(k_block=8, per_core=(8, 8), subblock=(2, 2))
    assert time_ps(problem(2048, 256, 2048, bias=1), config) > time_ps(problem(2048, 256, 2048), config)


def test_narrow_output_blocks_read_a_again():
    tall = problem(102400, 256, 256)
    whole, narrow = (plan("1d_mcast_in1", (13, 10), 8, (25, 8), (5, width)) for width in (8, 2))
    assert time_ps(tall, narrow) > 2 * time_ps(tall, whole)


def test_short_runs_of_a_transposed_b_load_few_banks():
    config = plan("1d_mcast_in0", (12, 10), 2, (4, 3), subblock=(4, 1))
    stored_k_by_n, stored_n_by_k = (problem(128, 3584, 8192, trans_b=flag) for flag in (0, 1))
    assert time_ps(stored_n_by_k, config) > 1.2 * time_ps(stored_k_by_n, config)


@pytest.mark.parametrize(
    ("cells", "gap"),
    [
        ({"dtype": "bfp8_b"}, "bfp8_b"),
        ({"b_dtype": "bfp4_b"}, "bfp4_b"),
        ({"fidelity": "LoFi"}, "LoFi"),
        ({"hw": "wormhole-n150"}, "Wormhole"),
        ({"hw": "blackhole-p100a"}, "7 DRAM banks"),
        ({"bias": 1}, "a bias"),
    ],
)
def test_evidence_names_what_no_sweep_covers(cells, gap):
    assert TARGET.cost(problem(256, 256, 256, fidelity="HiFi4"), plan()).evidence.startswith(
        "card sweeps cover"
    )
    evidence = TARGET.cost(problem(256, 256, 256, **{"fidelity": "HiFi4", **cells}), plan()).evidence
    assert evidence == f"no card sweep covers {gap}"


def test_tensors_that_outgrow_the_card_get_a_warning():
    config = plan(per_core=(512, 512), block=(1, 1))
    assert "DRAM holds" in dict(TARGET.cost(problem(2**17, 2**16, 2**17), config).notes)["warning"]
    assert "warning" not in dict(TARGET.cost(problem(256, 256, 256), plan()).notes)

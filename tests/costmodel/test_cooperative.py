"""The cooperative cost model, against a worked example and the published timings."""

import csv
from dataclasses import replace
from statistics import mean

import pytest

from support.cooperative import TARGET, cached_profile, pins_of, plan_of, problem_of
from tilesat.costmodel.cooperative import geometry
from tilesat.costmodel.cooperative.breakdown import read_loads
from tilesat.costmodel.cooperative.geometry import Endpoint
from tilesat.costmodel.problem import UnsupportedError
from tilesat.hwprofiles.errors import InputError
from tilesat.hwprofiles.loader import MEASUREMENTS_FOLDER

AT_800 = "@clock_mhz=800"
# One cycle is 1 ns, and every rate is a power of two.
ROUND_FIGURES = {
    "clock_mhz": 1000,
    "tile_phase_cycles": 16,
    "block_latency_cycles": 500,
    "reader_bytes_per_cycle": 64,
    "port_bytes_per_cycle": 32,
    "row_bytes_per_cycle": 40,
    "bank_gb_s": 64,
    "card_read_gb_s": 256,
    "card_write_gb_s": 128,
    "stall_share": 0.25,
    "rendezvous_cycles": 2000,
    "multicast_bytes_per_cycle": 32,
    "fanout_bytes_per_cycle": 1024,
    "group_launch_us": 10,
    "member_start_us": 4,
    "member_poll_us": 3,
}


def time_ns(problem, **cells):
    return TARGET.time_ps(problem, plan_of(problem, **cells)) / 1000


def round_problem(**options):
    return problem_of(
        2, 48, 12, profile=cached_profile("blackhole-p150a-140").with_values(ROUND_FIGURES), **options
    )


# Four members of 3 columns each: 288 tile products in 6 blocks.
MEMBER_NS = 6 * 500 + 288 * 4096 / 64
OPERAND_BYTES = 4 * 288 * 2048
FIXED_NS = 24 * 2048 / 128 + 10_000 + 4_000 + 4 * 3_000


def test_a_split_behind_two_ports():
    assert time_ns(round_problem(), members=4) == OPERAND_BYTES / 32 + MEMBER_NS / 4 + FIXED_NS


def test_two_ports_on_one_row_share_it():
    expected_ns = 2 * OPERAND_BYTES / 40 + MEMBER_NS / 4 + FIXED_NS
    assert time_ns(round_problem(), members=4, a_endpoints="b2p0") == expected_ns


def test_three_ports_meet_their_banks_wall():
    cells = {"members": 4, "a_endpoints": "b0p0;b0p0;b0p1;b0p2", "b_endpoints": "b0p0;b0p1;b0p1;b0p2"}
    assert time_ns(round_problem(), **cells) == 2 * OPERAND_BYTES / 64 + MEMBER_NS / 4 + FIXED_NS


def test_sharding_pays_for_the_copies_of_a_and_waits_for_the_last_member():
    cells = {"members": 4, "a_endpoints": "b0p0;b1p0;b2p0;b3p0", "b_endpoints": "b4p1;b5p1;b6p1;b7p1"}
    assert time_ns(round_problem(), **cells) == MEMBER_NS + 3 * 4_000 + 3 * 96 * 2048 / 128 + FIXED_NS


def test_cooperative_reads_a_once_and_pays_for_every_block():
    multicast_ns = 6 * 2000 + 288 * 2048 / 32 + 2 * 288 * 2048 / 1024
    expected_ns = 1.25 * OPERAND_BYTES / 32 + MEMBER_NS / 4 + multicast_ns + FIXED_NS
    assert time_ns(round_problem(), mode="cooperative", members=4, a_endpoints="b6p0") == expected_ns


def test_independent_members_each_do_all_the_work():
    problem = round_problem()
    loads = read_loads(problem, plan_of(problem, mode="independent", members=2))
    assert loads["port"][Endpoint(5, 0)].read_bytes == 2 * OPERAND_BYTES
    assert list(loads["row"]) == [2, 9]


def test_a_batch_is_that_many_launches():
    assert time_ns(round_problem(batch=3), members=4) == 3 * time_ns(round_problem(), members=4)


def test_a_lower_fidelity_helps_only_where_compute_binds():
    assert time_ns(round_problem(fidelity=0)) == time_ns(round_problem())
    spread = {"a_endpoints": "b0p0", "b_endpoints": "b1p0"}
    assert time_ns(problem_of(b_dtype="bfp4_b", fidelity=0), **spread) < time_ns(
        problem_of(b_dtype="bfp4_b"), **spread
    )


def test_ports_and_rows_follow_the_clock_but_banks_and_the_card_do_not():
    slow, fast = (problem_of(hw=hw) for hw in (AT_800, "@clock_mhz=1600"))
    slow_ps, fast_ps = (TARGET.cost(problem, plan_of(problem, members=4)).busy_ps for problem in (slow, fast))
    for wall, ratio in {
        "reader": 2,
        "compute": 2,
        "port": 2,
        "row": 2,
        "bank": 1,
        "card": 1,
        "launch": 1,
    }.items():
        assert slow_ps[wall] == pytest.approx(ratio * fast_ps[wall])


def test_the_published_speedups_are_met_within_6_percent_on_average_and_12_at_worst():
    with (MEASUREMENTS_FOLDER / "cooperative.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["measured_speedup"]]
    errors = []
    for row in rows:
        problem = problem_of(nt=int(row["n"]) // 32, hw=AT_800)
        speedup = time_ns(problem) / time_ns(problem, members=row["members"])
        errors.append(abs(speedup / float(row["measured_speedup"]) - 1))
    assert len(errors) == 7
    assert mean(errors) <= 0.06
    assert max(errors) <= 0.12


@pytest.mark.parametrize(("b_endpoints", "winner"), [("b6p0", "split"), ("b5p0", "cooperative")])
def test_split_beats_cooperative_with_two_banks_and_loses_with_one(b_endpoints, winner):
    problem = problem_of(hw=AT_800)
    times = {
        mode: time_ns(problem, mode=mode, members=4, b_endpoints=b_endpoints)
        for mode in ("split", "cooperative")
    }
    assert min(times, key=times.get) == winner


def test_the_account_names_the_wall_and_stays_above_the_roofline():
    problem = problem_of(hw=AT_800)
    cost = TARGET.cost(problem, plan_of(problem, members=7))
    assert cost.limited_by == "port"
    assert cost.cells["member_columns"] == "21;21;21;21;20;20;20"
    assert sum(cost.busy_ps[term] for term in dict(cost.notes)["sum"].split(" + ")) == cost.time_ps
    assert cost.roofline.lower_bound_ps < cost.time_ps
    narrow = problem_of(nt=8, hw=AT_800)
    assert TARGET.cost(narrow, plan_of(narrow, members=8)).limited_by == "launch"


def test_a_bias_and_a_weight_too_large_for_its_bank_are_owned_up_to():
    problem = problem_of(kt=48, nt=50_000, bias=True)
    cost = TARGET.cost(problem, plan_of(problem))
    assert "bias" in cost.cells["warning"]
    assert f"B needs {48 * 50_000 * 2048} B" in dict(cost.notes)["warning"]


def test_a_card_of_120_cores_has_five_columns_east_of_the_gap():
    problem = problem_of(nt=6, hw="@tensix_columns=12@max_multicast_destinations=5")
    cores = ";".join(f"{x}-2" for x in range(10, 16))
    assert geometry.room_from(problem.chip, 10) == 5
    breaches = TARGET.breaches(problem, plan_of(problem, mode="cooperative", members=6, cores=cores))
    assert [breach.split(":")[0] for breach in breaches] == ["live cores", "rectangle width"]


@pytest.mark.parametrize("matmul", [{"dtype": "fp16"}, {"b_dtype": "int8"}, {"trans_a": True}])
def test_what_the_driver_lacks_is_unsupported(matmul):
    with pytest.raises(UnsupportedError):
        problem_of(**matmul)


@pytest.mark.parametrize(
    "cells", [{"cores": "3"}, {"cores": "3-2;;4-2"}, {"a_endpoints": "b0p3"}, {"b_endpoints": ";"}]
)
def test_a_malformed_list_is_an_input_error(cells):
    with pytest.raises(InputError, match=next(iter(cells))):
        pins_of(**cells)


@pytest.mark.parametrize("override", ["banks=9", "tensix_columns=15", "max_members=65"])
def test_a_card_that_the_geometry_cannot_place_is_refused(override):
    with pytest.raises(InputError, match=override.split("=")[0]):
        cached_profile(f"blackhole-p150a-140@{override}")


def test_the_cost_gives_the_sizes_in_whole_tiles():
    whole = problem_of()
    problem = replace(whole, matmul=replace(whole.matmul, m=1, k=1530, n=4600))
    cells = TARGET.cost(problem, plan_of(problem)).cells
    assert [cells[f"padded_{size}"] for size in "mkn"] == [32, 1536, 4608]

"""The cooperative search on whole cards."""

import pytest

from support.cooperative import SEARCH, TARGET, pins_of, problem_of, solved
from tilesat.costmodel.cooperative.geometry import Endpoint, bounding_size
from tilesat.costmodel.cooperative.plan import Mode, Placement
from tilesat.costmodel.query import Query
from tilesat.solver.cooperative import optimize

AT_800 = "@clock_mhz=800"
SINGLE_PORT = pins_of(placement="single-port")


def test_within_16_percent_gives_two_members_for_gate_up():
    problem = problem_of(hw=AT_800)
    best = SEARCH.best(Query(problem, SINGLE_PORT))
    assert best.plan.members > 2
    assert SEARCH.fewest_cores(best, 0.16)[0].plan.members == 2


def test_attention_keys_get_at_most_two_members():
    assert SEARCH.best(Query(problem_of(nt=8, hw=AT_800), SINGLE_PORT)).plan.members <= 2


def test_the_baseline_is_one_core_with_a_bank_for_each_operand():
    problem = problem_of()
    plan = SEARCH.best(Query(problem, TARGET.baseline(problem))).plan
    assert (plan.members, plan.placement) == (1, Placement.SINGLE_PORT)
    assert plan.a_endpoints != plan.b_endpoints


@pytest.mark.parametrize("hw", ["", AT_800, "@clock_mhz=200"])
@pytest.mark.parametrize("nt", [1, 48, 144])
def test_no_plan_of_one_core_on_port_0_beats_the_baseline(nt, hw):
    problem = problem_of(nt=nt, hw=hw)
    baseline = Query(problem, TARGET.baseline(problem)).stated_plan
    searched = SEARCH.best(Query(problem, pins_of(members=1, placement="single-port")))
    assert TARGET.time_ps(problem, baseline) == searched.time_ps


def test_cooperative_wins_when_everything_is_behind_one_port():
    problem = problem_of(64, hw=f"{AT_800}@max_members=4")
    assert solved(problem, a_endpoints="b0p0", b_endpoints="b0p0").plan.mode == Mode.COOPERATIVE


def test_a_raised_multicast_limit_allows_a_rectangle_of_two_rows():
    assert solved(problem_of(), mode="cooperative", members=8) is None
    plan = solved(problem_of(hw="@max_multicast_destinations=7"), mode="cooperative", members=8).plan
    assert bounding_size(plan.cores) == (4, 2)


def test_the_leader_is_the_member_whose_a_port_is_free():
    cells = {"mode": "cooperative", "a_endpoints": "b1p0;b1p0;b2p0;b1p0", "b_endpoints": "b1p0"}
    assert solved(problem_of(), **cells).plan.leader == 2


def test_seven_banks_leave_the_eighth_unused():
    plan = solved(problem_of(64, 128, 448, "@banks=7", b_dtype="bfp4_b")).plan
    assert max(plan.a_endpoints + plan.b_endpoints) < Endpoint(7, 0)


def test_allowing_collisions_never_costs_and_can_gain():
    hw = f"{AT_800}@card_read_gb_s=502"
    times = []
    for limit in (0, 1, 2, 12):
        problem = problem_of(64, 48, 144, hw, collisions=limit)
        found = solved(problem, members=24)
        assert TARGET.cost(problem, found.plan).cells["row_collisions"] <= limit
        times.append(found.time_ps)
    assert times == sorted(times, reverse=True)
    assert times[-1] < times[0]


@pytest.mark.parametrize("mode", ["split", "cooperative", "independent"])
@pytest.mark.parametrize("tiles", [(2**19, 2**8, 2**8), (1, 2**19 - 1, 2**16), (2**16, 1, 2**19)])
def test_the_largest_sizes_are_proven(tiles, mode):
    assert solved(problem_of(*tiles, dtype="fp32"), mode=mode).gap == 0


def test_the_same_problem_gives_the_same_plan():
    problem = problem_of(64, 128, 448, AT_800, b_dtype="bfp8_b")
    assert solved(problem) == solved(problem)


def undecided_below(monkeypatch, time_ps):
    """Make CP-SAT give up on every model whose ceiling is lower. Returns the list of the ceilings."""
    ceilings, real = [], optimize._minimize

    def minimize(model, least_ps, ceiling_ps, **options):
        ceilings.append(ceiling_ps)
        if ceiling_ps < time_ps:
            return optimize.Attempt(None, least_ps, optimize.SOLVE_WORK_LIMIT)
        return real(model, least_ps, ceiling_ps, **options)

    monkeypatch.setattr(optimize, "_minimize", minimize)
    return ceilings


@pytest.mark.parametrize("share", [1.002, 1.2])
def test_a_work_limit_shows_as_a_gap_around_the_optimum(monkeypatch, share):
    problem = problem_of(nt=4096)
    optimum = solved(problem)
    ceilings = undecided_below(monkeypatch, optimum.time_ps * share)
    limited = solved(problem)
    assert limited.gap > 0
    assert limited.bound_ps <= optimum.time_ps <= limited.time_ps < 2 * optimum.time_ps
    assert len(ceilings) < 60


def test_a_missing_west_bank_changes_which_banks_share_rows():
    cells = {"a_endpoints": "b2p0", "b_endpoints": "b6p0"}
    assert solved(problem_of(hw="@banks=7@missing_bank=1"), **cells) is None
    cells["b_endpoints"] = "b3p0"
    assert solved(problem_of(hw="@banks=7@missing_bank=1"), **cells)
    cells["a_endpoints"] = "b0p0"
    assert solved(problem_of(hw="@banks=7@missing_bank=1"), **cells) is None
    assert solved(problem_of(hw="@banks=7"), **cells)


@pytest.mark.parametrize("missing", range(8))
def test_no_two_ports_of_a_plan_share_a_row_whichever_bank_is_missing(missing):
    problem = problem_of(64, 128, 448, f"@banks=7@missing_bank={missing}")
    plan, live = solved(problem).plan, [bank for bank in range(8) if bank != missing]
    used = {*plan.a_endpoints, *plan.b_endpoints}
    assert len({(live[end.bank] % 4, end.port) for end in used}) == len(used) > 4


def test_ttnn_is_offered_with_its_flag():
    problem = problem_of(1, 128, 448)
    (other,) = (
        each for each in TARGET.what_ifs(problem, solved(problem).plan) if "--kernel ttnn" in each.label
    )
    assert (other.problem.kernel, other.problem.matmul) == ("ttnn", problem.matmul)


@pytest.mark.parametrize(("hw", "is_warned"), [("", False), ("@tensix_columns=12", True), ("@banks=7", True)])
def test_a_card_that_the_stock_driver_refuses_is_warned_of(hw, is_warned):
    cost = solved(problem_of(hw=hw)).cost
    assert any("TT_NUM_L1_BANKS" in text for _, text in cost.notes) == is_warned
    assert ("rebuild" in (cost.cells["warning"] or "")) == is_warned


def test_presolve_settles_a_packing_on_shared_rows():
    problem = problem_of(16, 256, 90, "@clock_mhz=500", collisions=12, fidelity=0, out_dtype="fp32")
    assert solved(problem, members=20).gap == 0


@pytest.mark.parametrize(
    ("cells", "rule", "amounts"),
    [
        ({"mode": "cooperative", "members": 8}, "multicast limit", ("need 7 destinations", "is 4")),
        ({"mode": "cooperative", "members": 5}, "Nt divisibility", ("Nt=144", "remainder of 4")),
        ({"members": 65}, "group size", ("needs 65", "takes 64")),
        ({"members": 2**24}, "columns", ("need 16777216", "is 144")),
        ({"a_endpoints": "b1p0", "b_endpoints": "b5p0"}, "row collisions", ("need 1", "is 0")),
        ({"a_endpoints": "b9p0"}, "banks", ("10 banks", "has 8")),
        ({"placement": "ports", "b_endpoints": "b1p0;b2p0"}, "B in one bank", ("2 banks", "has 1")),
        ({"placement": "single-port", "a_endpoints": "b1p2"}, "port 0", ("need 1", "has 0")),
        ({"members": 2, "leader": 2}, "leader", ("needs 3", "has 2")),
        ({"members": 2, "cores": "1-2;2-2;3-2"}, "core list", ("members=2", "has 3")),
        ({"cores": "8-2"}, "live cores", ("needs 1", "has 0")),
    ],
)
def test_a_pin_that_breaks_a_rule_is_told_the_amounts(cells, rule, amounts):
    problem = problem_of()
    assert solved(problem, **cells) is None
    conflict = SEARCH.conflict(Query(problem, pins_of(**cells)))
    assert conflict.rules == (rule,)
    assert all(amount in conflict.reason for amount in amounts)


def test_an_arena_too_small_for_any_depth_needs_no_pin_to_conflict():
    problem = problem_of(hw="@arena_bytes=4096")
    assert solved(problem) is None
    assert (
        SEARCH.conflict(Query(problem, {})).reason == "L1 arena: depth=1 needs 12288 B; the arena has 4096 B"
    )


def test_padding_a_prime_kt_is_offered_and_gains():
    problem = problem_of(kt=167)
    best = solved(problem)
    (padding,) = (what_if for what_if in TARGET.what_ifs(problem, best.plan) if "padding" in what_if.label)
    assert best.plan.depth == 1
    assert padding.label.startswith("padding k to 5376")
    assert solved(padding.problem).time_ps < best.time_ps

"""Cooperative problems and plans for tests, and an oracle that tries every plan."""

from functools import cache
from itertools import combinations_with_replacement, groupby, product

import numpy as np

from tilesat.costmodel.algebra import all_of, maximum
from tilesat.costmodel.cooperative import geometry
from tilesat.costmodel.cooperative.outline import Footprint, Outline, Usage, row_collisions
from tilesat.costmodel.cooperative.plan import MODES, PLACEMENTS, Mode, Placement, Plan, per_member
from tilesat.costmodel.cooperative.rules import rules
from tilesat.costmodel.cooperative.time import GroupTime, Rates
from tilesat.costmodel.cooperative.traffic import RESOURCES, Stream, loads_by_resource
from tilesat.costmodel.cooperative.work import work_of
from tilesat.costmodel.matmul import Matmul
from tilesat.costmodel.query import Query
from tilesat.costmodel.requirement import Requirement
from tilesat.costmodel.tensix import divisors
from tilesat.hwprofiles.loader import load_profile
from tilesat.solver.registry import search_for

SEARCH = search_for("cooperative")
TARGET = SEARCH.target
PORT_ROWS = [[0, 1, 11], [2, 10, 3]]

cached_profile = cache(load_profile)


def problem_of(mt=1, kt=48, nt=144, hw="", *, profile=None, collisions=0, fidelity=3, **matmul):
    """Sizes are in tiles; `hw` holds overrides of the p150a."""
    return TARGET.problem(
        Matmul(32 * mt, 32 * kt, 32 * nt, **matmul),
        profile or cached_profile(f"blackhole-p150a-140{hw}"),
        "cooperative",
        {"max_row_collisions": collisions, "fidelity": fidelity},
    )


def pins_of(**cells):
    return {
        column.name: column.parse(cells[column.name])
        for column in TARGET.plan_columns
        if column.name in cells
    }


def solved(problem, **cells):
    return SEARCH.best(Query(problem, pins_of(**cells)))


def required(*texts):
    return tuple(map(Requirement.parse, texts))


def plan_of(problem, **cells):
    """By default as in the published sweep: a split behind port 0 of banks 5 and 6, at depth 48."""
    defaults = {"mode": "split", "members": 1, "depth": 48, "placement": "single-port", "leader": 0}
    cells = defaults | {"a_endpoints": "b5p0", "b_endpoints": "b6p0"} | cells
    cells.setdefault("cores", ";".join(map(str, geometry.first_cores(problem.chip, int(cells["members"])))))
    return Plan(**pins_of(**cells))


def small_profile(random, banks, max_members, **values):
    """A card with few banks, some of which share rows, and speeds that let any resource bind."""
    pairs = random.choice([(banks + 1) // 2, min(banks, 2)])
    return cached_profile("blackhole-p150a-140").with_values(
        {
            "banks": banks,
            "port_y": PORT_ROWS[:pairs],
            "max_members": max_members,
            "clock_mhz": random.choice([400, 600, 800, 800, 1000, 1350]),
            "row_bytes_per_cycle": random.choice([50, 60, 75, 110]),
            "card_read_gb_s": random.choice([100, 340]),
            "member_start_us": random.choice([0.1, 4.8]),
            "member_poll_us": random.choice([0, 0.1, 3.5]),
            "reader_bytes_per_cycle": random.choice([56, 200]),
            "tile_phase_cycles": random.choice([4, 17]),
            "stall_share": random.choice([0, 0.15]),
            "rendezvous_cycles": random.choice([10, 1630]),
            "multicast_bytes_per_cycle": random.choice([32, 500]),
            "arena_bytes": random.choice([70_000, 1_351_680]),
        }
        | values
    )


def _lists(chip, shares, pinned):
    """Every endpoint list, up to the order of members with equal shares."""
    if pinned:
        return [per_member(pinned, len(shares))] if len(pinned) in (1, len(shares)) else []
    runs = [
        combinations_with_replacement(geometry.endpoints(chip), len(list(run))) for _, run in groupby(shares)
    ]
    return [sum(parts, ()) for parts in product(*runs)]


def _operand(lists, loads, axis):
    """The usage and streams of all the lists at once, along one axis of an array."""
    shape = (-1, 1) if axis == 0 else (1, -1)
    used, streams = {}, []
    for endpoint in sorted({endpoint for listed in lists for endpoint in listed}):
        uses = np.array([[item == endpoint for item in listed] for listed in lists])
        used[endpoint] = uses.any(axis=1).astype(int).reshape(shape)
        streams.append(Stream(endpoint, (uses @ np.array(loads)).reshape(shape)))
    return Usage(len(loads), used), streams


def group_table(problem, pins, mode, members, texts=()):
    """Every B list of a group, and the least time and then collisions of a legal plan with each (or inf)."""
    chip, work, rates = problem.chip, work_of(problem.matmul), Rates(problem)
    shares = work.member_columns(mode, members)
    leader_matters = mode == Mode.COOPERATIVE
    # Distinct labels give the leader every endpoint, whatever the order of the others.
    a_labels = [-1, *shares[1:]] if leader_matters and "a_endpoints" not in pins else shares
    a_lists, b_lists = (
        _lists(chip, a_labels, pins.get("a_endpoints")),
        _lists(chip, shares, pins.get("b_endpoints")),
    )
    best = np.full(len(b_lists), np.inf)
    if not a_lists or not b_lists:
        return b_lists, best, best
    footprints = [Footprint.placed(chip, members, side, members // side) for side in divisors(members)]
    if "cores" in pins:
        footprints = [Footprint.of(chip, pins["cores"])]
    b_usage, b_streams = _operand(b_lists, [share * work.b_tile_bytes for share in shares], 1)
    fewest = best
    for leader in [pins["leader"]] if "leader" in pins else range(members if leader_matters or texts else 1):
        reads = [
            share * work.a_tile_bytes * (not leader_matters or i == leader) for i, share in enumerate(shares)
        ]
        if leader_matters and "a_endpoints" not in pins and leader < members:
            reads.sort(reverse=True)
        a_usage, a_streams = _operand(a_lists, reads, 0)
        loads = loads_by_resource(chip, a_streams + b_streams)
        busiest = maximum(
            *(rates.transfer_ps(resource, maximum(*loads[resource].values())) for resource in RESOURCES)
        )
        placements = (
            [pins["placement"]] if "placement" in pins else Placement if texts else [Placement.SHARDED]
        )
        depths = [pins["depth"]] if "depth" in pins else divisors(work.inner)
        for depth, placement, footprint in product(
            depths, placements, footprints[: None if leader_matters else 1]
        ):
            fields = {
                "mode": MODES[mode],
                "depth": depth,
                "placement": PLACEMENTS[placement],
                "leader": leader,
            }
            if not all(eval(text, fields | {"members": members, "cores_used": members}) for text in texts):
                continue
            outline = Outline(mode, members, depth, placement, a_usage, b_usage, footprint, leader)
            legal = all_of(rule.holds for rule in rules(problem, outline))
            if not np.any(legal):
                continue
            launch = GroupTime(rates, mode, members, depth).total_ps(busiest, a_usage.bank_count)
            times = np.where(legal, problem.matmul.batch * launch, np.inf)
            least = times.min(axis=0)
            collisions = np.where(times == least, row_collisions(chip, outline.used), np.inf).min(axis=0)
            better = (least < best) | ((least == best) & (collisions < fewest))
            best, fewest = np.where(better, least, best), np.where(better, collisions, fewest)
    return b_lists, best, fewest


def classes_of(problem, pins):
    modes = [pins["mode"]] if "mode" in pins else [Mode.SPLIT, Mode.COOPERATIVE]
    counts = [pins["members"]] if "members" in pins else range(1, problem.chip.max_members + 1)
    columns = work_of(problem.matmul).columns
    return [
        (mode, members)
        for mode, members in product(modes, counts)
        if mode == Mode.INDEPENDENT or members <= columns
        if mode != Mode.COOPERATIVE or columns % members == 0
    ]


def exhaustive_ranking(problem, pins, texts=()):
    """The best (time, members, collisions, mode) of each mode and member count, best first.

    `texts` are requirements, which Python itself evaluates.
    """
    ranking = []
    for mode, members in classes_of(problem, pins):
        _, times, collisions = group_table(problem, pins, mode, members, texts)
        if np.isfinite(times).any():
            time_ps, fewest = min(zip(times, collisions, strict=True))
            ranking.append((int(time_ps), members, int(fewest), mode))
    return sorted(ranking, key=lambda entry: (*entry[:3], -entry[3]))

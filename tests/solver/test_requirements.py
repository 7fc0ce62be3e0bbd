"""A search under requirements, against enumeration that is filtered by the same condition."""

import random
from dataclasses import replace
from itertools import chain

import numpy as np
import pytest

from support import ascend_plans, ttnn
from support.enumeration import columns_of, exhaustive_best
from tilesat.costmodel.query import Query
from tilesat.costmodel.requirement import Requirement
from tilesat.hwprofiles.errors import InputError
from tilesat.solver.engine.space import Space
from tilesat.solver.engine.trace import Formula
from tilesat.solver.registry import search_for

SMALL_ASCEND = "@l0a_bytes=4096@l0b_bytes=4096@l0c_bytes=12288@l1_bytes=16384@streamk_sync_us=0@clock_mhz=100"
# Each is also written for NumPy, so that the oracle does not lean on the parser.
ASCEND_CONDITIONS = {
    "baseM >= 48": lambda p: p.baseM >= 48,
    "baseN % 32 == 0 and baseM in (16, 64)": lambda p: (p.baseN % 32 == 0) & np.isin(p.baseM, (16, 64)),
    "baseM == 2 * baseN": lambda p: p.baseM == 2 * p.baseN,
    "baseK > 40": lambda p: p.baseK > 40,
    "baseK % 16 != 0": lambda p: p.baseK % 16 != 0,
    "stepKa >= 4": lambda p: p.stepKa >= 4,
    "stepKb * baseK == 96": lambda p: p.stepKb * p.baseK == 96,
    "cores_used <= 2": lambda p: p.usedCoreNum <= 2,
    "cores_used == 3": lambda p: p.usedCoreNum == 3,
    "usedCoreNum % 2 == 1 or dbL0C == 2": lambda p: (p.usedCoreNum % 2 == 1) | (p.dbL0C == 2),
    "strategy != 'basic' and not unit_flag": lambda p: (p.strategy != 0) & (p.unit_flag == 0),
    "strategy == 'streamk' and skSingleCoreK % 7 == 0": lambda p: (
        (p.strategy == 3) & (p.skSingleCoreK % 7 == 0)
    ),
    "mTailCnt + nTailCnt == 3": lambda p: p.mTailCnt + p.nTailCnt == 3,
    "baseM > 64": lambda p: p.baseM > 64,
}
TTNN_CONDITIONS = {
    "out_block_w in (4, 7)": lambda p, _: np.isin(p.out_block_w, (4, 7)),
    "per_core_N % 4 == 0": lambda p, _: p.per_core_N % 4 == 0,
    "per_core_M == per_core_N": lambda p, _: p.per_core_M == p.per_core_N,
    "per_core_M > 7": lambda p, _: p.per_core_M > 7,
    "out_block_h == per_core_M and in0_block_w <= 2": lambda p, _: (
        (p.out_block_h == p.per_core_M) & (p.in0_block_w <= 2)
    ),
    "out_subblock_h * out_subblock_w == 6": lambda p, _: p.out_subblock_h * p.out_subblock_w == 6,
    "grid_x * grid_y <= 4": lambda p, _: p.grid_x * p.grid_y <= 4,
    "grid_y == 1 or transpose_mcast": lambda p, _: (p.grid_y == 1) | (p.transpose_mcast == 1),
    "config_kind != '2d' and grid_x == 2": lambda p, _: (p.config_kind != 0) & (p.grid_x == 2),
    "cores_used <= 2": lambda _, cores: cores <= 2,
    "cores_used in (3, 5)": lambda _, cores: np.isin(cores, (3, 5)),
    "out_subblock_w > 8": lambda p, _: p.out_subblock_w > 8,
}


def requiring(problem, *texts, pins=None):
    return Query(problem, pins or {}, tuple(map(Requirement.parse, texts)))


def assert_matches(query, space):
    search, expected = search_for(query.problem.kernel), exhaustive_best(space)
    result = search.best(query)
    if expected is None:
        assert result is None
        assert query.requirements[0].text in search.conflict(query).reason
    else:
        assert (result.time_ps, result.gap) == (expected[1], 0)


@pytest.mark.parametrize("kernel", ["matmul-v3", "matmul-api"])
@pytest.mark.parametrize("text", ASCEND_CONDITIONS)
def test_ascend_optimum_equals_filtered_enumeration(text, kernel):
    rng, target = random.Random(f"{text} {kernel}"), ascend_plans.TARGET
    m, k, n = rng.randint(1, 48), rng.randint(20, 40), rng.randint(1, 48)
    problem = ascend_plans.problem(m, k, n, f"ascend-950pr@cores=3{SMALL_ASCEND}", kernel)
    family, pins, is_v3 = target.families[0], {"output": 0, "l1BufferNum": 2}, kernel == "matmul-v3"
    # A strategy with the cut of its last round, and baseK.
    cuts = [
        (kind, m_cut, n_cut, k)
        for kind in range(3)
        for m_cut, n_cut in ((1, 1), (1, 2), (2, 1), (1, 3), (3, 1))
    ]
    shapes = [(*cut, depth) for cut in (cuts if is_v3 else cuts[:1]) for depth in (16, 32, 48, 64)]
    if is_v3:
        lengths = range(k // 3, 65)
        shapes += [(3, 1, 1, length, depth) for length in lengths for depth in {16, 32, 48, 64, length}]
    domains = {
        "shape": range(len(shapes)),
        **dict.fromkeys(("baseM", "baseN"), (16, 32, 48, 64, 80)),
        **dict.fromkeys(("stepKa",) if is_v3 else ("stepKa", "stepKb"), range(1, 7)),
        "usedCoreNum": (1, 2, 3),
        "dbL0C": (1, 2),
        "unit_flag": (0, 1),
    }

    def formula(values):
        fields = {"stepKb": values["stepKa"], **pins, **values}
        names = ("strategy", "mTailCnt", "nTailCnt", "skSingleCoreK", "baseK")
        fields |= zip(names, columns_of(np.array(shapes), fields.pop("shape")), strict=True)
        plan = family.plan_type(**fields)
        conditions = [rule.holds for rule in target.rules(problem, plan)]
        return Formula([*conditions, ASCEND_CONDITIONS[text](plan)], target.time_ps(problem, plan))

    assert_matches(requiring(problem, text, pins=pins), Space(domains, formula))


@pytest.mark.parametrize("text", TTNN_CONDITIONS)
def test_ttnn_optimum_equals_filtered_enumeration(text):
    rng, target = random.Random(text), ttnn.TARGET
    problem = ttnn.problem(*(32 * rng.randint(2, 6) for _ in "mkn"), "blackhole-p150a@grid=3x2")
    sizes = range(1, 13)
    nestings = np.array(
        [
            (share, block, sub)
            for share in sizes
            for block in sizes
            for sub in sizes
            if not share % block + block % sub
        ]
    )

    def formula(values):
        along = chain(*zip(columns_of(nestings, values["m"]), columns_of(nestings, values["n"]), strict=True))
        grid = values["grid_x"], values["grid_y"]
        plan = target.families[0].plan_type(values["kind"], *grid, values["k"], *along, values["transposed"])
        conditions = [rule.holds for rule in target.rules(problem, plan)]
        conditions.append(TTNN_CONDITIONS[text](plan, target.cores(problem, plan)))
        return Formula(conditions, target.time_ps(problem, plan))

    kt = problem.matmul.k // 32
    domains = {"kind": range(3), "transposed": range(2), "k": [size for size in sizes if kt % size == 0]}
    domains |= {"grid_x": (1, 2, 3), "grid_y": (1, 2)} if "grid" in text else {"grid_x": (3,), "grid_y": (2,)}
    space = Space({**domains, **dict.fromkeys("mn", range(len(nestings)))}, formula)
    assert_matches(requiring(problem, text, "config_kind != 'reuse'"), space)


def test_a_conflict_names_only_the_requirements_that_take_part():
    problem = ascend_plans.problem(4096, 4096, 4096)
    query = requiring(problem, "baseK >= 16", "baseM >= 256 and baseN >= 256", pins={"dbL0C": 2})
    assert ascend_plans.SEARCH.best(query) is None
    conflict = ascend_plans.SEARCH.conflict(query)
    assert (conflict.rules, conflict.pins) == (("L0C",), ("dbL0C",))
    assert conflict.requirements == ("baseM >= 256 and baseN >= 256",)
    assert conflict.reason.endswith("(in conflict with dbL0C=2, require baseM >= 256 and baseN >= 256)")


def test_a_pin_against_a_requirement_is_a_conflict_without_a_rule():
    query = requiring(ascend_plans.problem(512, 512, 512), "baseM in (64, 128)", pins={"baseM": 32})
    reason = ascend_plans.SEARCH.conflict(query).reason
    assert reason == "no legal plan meets baseM=32 together with require baseM in (64, 128)"


def test_a_cap_on_the_cores_launches_no_idle_one():
    query = requiring(ascend_plans.problem(16, 64, 32), "cores_used <= 16", pins={"strategy": 0})
    assert (
        ascend_plans.SEARCH.best(query).plan == ascend_plans.SEARCH.best(replace(query, requirements=())).plan
    )


def test_every_ranked_and_every_lean_plan_meets_the_requirement():
    search, query = ascend_plans.SEARCH, requiring(ascend_plans.problem(512, 1536, 4608), "baseN % 128 == 0")
    results = [*search.ranked(query, 3), *search.fewest_cores(search.best(query), 0.2, 2)]
    assert [result.plan.baseN % 128 for result in results] == [0] * 5


def test_a_conflict_names_the_rule_that_a_required_value_breaks():
    query = requiring(ttnn.problem(32, 4096, 1024), "in0_block_w == 3")
    assert ttnn.SEARCH.conflict(query).rules == ("K block",)


def test_a_required_grid_gives_the_optimum_of_that_grid_at_full_size():
    problem = ttnn.problem(2048, 4096, 14336)
    required = ttnn.SEARCH.best(requiring(problem, "grid_x <= 8 and grid_y <= 8"))
    pinned = ttnn.SEARCH.best(Query(problem, {"grid_x": 8, "grid_y": 8}))
    assert (required.time_ps, required.gap) == (pinned.time_ps, 0)


@pytest.mark.parametrize(
    ("text", "pins"),
    [
        ("strategy == 'streamk'", {"strategy": 3}),
        ("output == 'ub' and strategy == 'basic'", {"output": 1, "strategy": 0}),
        ("unit_flag and strategy == 'deterministic_split_k'", {"unit_flag": 1, "strategy": 4}),
    ],
)
def test_a_required_choice_or_flag_that_the_kernel_lacks_names_the_same_rule_as_its_pin(text, pins):
    problem = ascend_plans.problem(64, 4096, 64, "ascend-910b3", "matmul-v3")
    required, pinned = (
        ascend_plans.SEARCH.conflict(query) for query in (requiring(problem, text), Query(problem, pins))
    )
    assert required.rules == pinned.rules != () and required.requirements == (text,)


def test_a_product_of_fields_that_is_too_large_for_this_matmul_is_refused():
    text = "skSingleCoreK * skSingleCoreK * skSingleCoreK * skSingleCoreK % 2 == 1 or baseM == 16"
    assert ascend_plans.SEARCH.best(requiring(ascend_plans.problem(32, 301, 32), text)).gap == 0
    with pytest.raises(InputError, match="too large a product"):
        ascend_plans.SEARCH.best(requiring(ascend_plans.problem(128, 600_001, 128), text))

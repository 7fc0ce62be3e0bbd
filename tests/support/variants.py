"""Small joint problems, and their answers by brute force over wider domains than the search's own."""

import itertools
import random
from functools import cache

import numpy as np

from support.enumeration import legal_plans
from tilesat.costmodel.algebra import all_of
from tilesat.costmodel.matmul import Matmul
from tilesat.costmodel.query import Query
from tilesat.costmodel.registry import target_for
from tilesat.costmodel.requirement import Requirement
from tilesat.costmodel.ttnn.options import ACTIVATIONS
from tilesat.hwprofiles.loader import load_profile
from tilesat.solver.engine.space import Space
from tilesat.solver.engine.trace import Formula
from tilesat.solver.joint.plans import JointRow

# For each kernel: a small chip, pins, the largest size, and the values of every plan field.
SMALL = {
    "matmul-v3": (
        "ascend-950pr@cores=3",
        {"output": 0, "l1BufferNum": 2, "unit_flag": 1},
        48,
        {
            "strategy": range(4),
            **dict.fromkeys(("baseM", "baseN", "baseK"), (16, 32, 48, 64)),
            "stepKa": (1, 2, 3, 4),
            "dbL0C": (1, 2),
            **dict.fromkeys(("usedCoreNum", "mTailCnt", "nTailCnt", "slices"), (1, 2, 3)),
        },
    ),
    "catlass": (
        "ascend-910b3@cores=2",
        {"output": 0, "l1BufferNum": 2, "strategy": 0, "mTailCnt": 1, "nTailCnt": 1},
        96,
        {
            **dict.fromkeys(("baseM", "baseN", "baseK"), range(16, 129, 16)),
            "stepKa": range(1, 8),
            "dbL0C": (1, 2),
            "unit_flag": (0, 1),
            "usedCoreNum": (1, 2),
            "slices": (1,),
        },
    ),
    "ttnn": (
        "wormhole-n150",
        {"grid_x": 3, "grid_y": 2, "out_subblock_h": 1},
        160,
        {
            "config_kind": range(3),
            "transpose_mcast": (0, 1),
            "in0_block_w": range(1, 6),
            **dict.fromkeys(("out_block_h", "out_block_w", "out_subblock_w"), range(1, 7)),
            **dict.fromkeys(("per_core_M", "per_core_N"), range(1, 9)),
        },
    ),
}
# Each keeps the best plans within the domains above. They name variant fields, free fields, and both at once.
REQUIREMENTS = [
    (kernel, (Requirement.parse(text),))
    for kernel, text in [
        ("matmul-v3", "baseM >= 48 and baseN == 16"),
        ("matmul-v3", "cores_used == 1 or baseK * stepKb == 16"),
        ("catlass", "baseM == 2 * baseN"),
        ("catlass", "baseN * cores_used <= 64"),
        ("ttnn", "out_block_w in (2, 3) and cores_used <= 4"),
        ("ttnn", "per_core_M == out_block_h and per_core_N % 3 == 0"),
    ]
]


def small_problem(kernel, m, k, n):
    # The domains above are those of TT-NN's multicast family, and an activation rules out the Reuse config.
    options = {"fused_activation": ACTIVATIONS.index("relu")} if kernel == "ttnn" else {}
    return target_for(kernel).problem(Matmul(m, k, n), load_profile(SMALL[kernel][0]), kernel, options)


def small_rows(kernel, seed, count=5, requirements=()):
    _, pins, largest, _ = SMALL[kernel]
    draw = random.Random(seed)
    shapes = [[draw.randint(1, largest) for _ in range(3)] for _ in range(count)]
    queries = [Query(small_problem(kernel, *shape), pins, requirements) for shape in shapes]
    return [JointRow(query, draw.randint(1, 9)) for query in queries]


def _plan(problem, values):
    fields = {**SMALL[problem.kernel][1], **values}
    if "slices" in fields:
        fields |= {"skSingleCoreK": -(-problem.matmul.k // fields.pop("slices")), "stepKb": values["stepKa"]}
    return target_for(problem.kernel).families[0].plan_type(**fields)


@cache
def _legal_plans(problem):
    target = target_for(problem.kernel)

    def formula(values):
        plan = _plan(problem, values)
        return Formula([rule.holds for rule in target.rules(problem, plan)], target.time_ps(problem, plan))

    return list(legal_plans(Space(SMALL[problem.kernel][3], formula)))


@cache
def variant_times(problem, requirements=()):
    """The least time under each variant of the small domains; infinite where it has no plan."""
    query, domains = Query(problem, {}, requirements), SMALL[problem.kernel][3]
    shared = [name for name in domains if name in query.target.families[0].variant_fields]
    least = np.full([len(domains[name]) for name in shared], np.inf)
    for values, times in _legal_plans(problem):
        is_met = all_of(query.requirements_met(_plan(problem, values)).values())
        variants = tuple(np.searchsorted(domains[name], values[name]) for name in shared)
        np.minimum.at(least, variants, np.where(is_met, times, np.inf))
    return least.ravel()


def least_totals(costs, most):
    """For 1 to `most` lines of `costs`, the least sum over the columns of the best line's cost."""
    lines = np.unique(costs, axis=0)
    front = []
    while len(lines):
        front.append(lines[0])
        lines = lines[(lines < lines[0]).any(axis=1)]
    return [
        min(np.min(chosen, axis=0).sum() for chosen in itertools.combinations(front, min(count, len(front))))
        for count in range(1, most + 1)
    ]


def fewest_runs(times, max_loss):
    """Of consecutive columns, such that one line is within the loss of the best all along each run."""
    serves, fewest = times <= times.min(axis=0) * (1 + max_loss), [0]
    for end in range(1, times.shape[1] + 1):
        fewest.append(
            1 + min(fewest[start] for start in range(end) if serves[:, start:end].all(axis=1).any())
        )
    return fewest[-1]


def row_costs(rows):
    return np.column_stack(
        [row.weight * variant_times(row.query.problem, row.query.requirements) for row in rows]
    )


def variants_used(kernel, plans):
    family_of = target_for(kernel).family_of
    return {tuple(getattr(plan, name) for name in family_of(plan).variant_fields) for plan in plans}

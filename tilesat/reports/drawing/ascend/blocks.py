"""The time of a matmul for each baseM and baseN, all priced in one call of the cost formula."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tilesat.costmodel.algebra import Value, all_of, ceil_div, round_up
from tilesat.costmodel.ascend.kernels import abilities
from tilesat.costmodel.ascend.plan import FRACTAL, AscendProblem, Output, Plan, Strategy
from tilesat.costmodel.ascend.rules import allows_flag, buffer_rules, rules
from tilesat.costmodel.ascend.tiles import walk_of
from tilesat.costmodel.ascend.time import time_ps

_MOST_SIZES = 32
_LONGEST_SIDE = 512
# If one side of the output is this short, the map shows longer blocks along the other.
_THIN_SIDE = 64

MEANING = (
    "A cell is the predicted time of the fastest legal plan among a few with that block: this plan's "
    "strategy and split, or every core with the last round whole or split along M, N or both (or K, beside "
    "a StreamK plan); one L0C buffer or two; UnitFlag where legal; this plan's baseK and steps, halved until "
    "they fit. Pinning the block in solve may find a faster one."
)


@dataclass(frozen=True)
class BlockTimes:
    base_ms: list[int]
    base_ns: list[int]
    # These have a row for each baseM and a column for each baseN. A time is 0 where no plan tried is legal.
    time_ps: np.ndarray
    # How many buffers of the block L0C has room for: 0, 1 or 2.
    buffers: np.ndarray


def block_times(problem: AscendProblem, plan: Plan) -> BlockTimes:
    matmul = problem.matmul
    base_ms, base_ns = _sizes(matmul.m, matmul.n, plan.baseM), _sizes(matmul.n, matmul.m, plan.baseN)
    base_m, base_n = np.meshgrid(base_ms, base_ns, indexing="ij")
    blocks = replace(plan, baseM=base_m, baseN=base_n)
    buffers = np.sum([_fits(problem, replace(blocks, dbL0C=count))["L0C"] for count in (1, 2)], axis=0)
    room = buffers > 0
    tried = _tried(problem, replace(plan, baseM=base_m[room], baseN=base_n[room]))
    is_legal = all_of(rule.holds for rule in rules(problem, tried))
    never = np.iinfo(np.int64).max
    times = np.full(tried.baseM.shape, never)
    times[is_legal] = time_ps(problem, Plan(**{name: value[is_legal] for name, value in vars(tried).items()}))
    best = np.zeros_like(base_m)
    best[room] = np.where(is_legal.any(axis=0), times.min(axis=0), 0)
    return BlockTimes(base_ms, base_ns, best, buffers)


def _sizes(size: int, other_size: int, own: int) -> list[int]:
    longest = _LONGEST_SIDE * (2 if other_size <= _THIN_SIDE else 1)
    top = max(own, min(round_up(size, FRACTAL), longest))
    step = round_up(ceil_div(top, _MOST_SIZES), FRACTAL)
    return sorted({*range(step, top + 1, step), own})


def _fits(problem: AscendProblem, plan: Plan) -> dict[str, Value]:
    return {rule.name: rule.holds for rule in buffer_rules(problem, plan)}


def _tried(problem: AscendProblem, blocks: Plan) -> Plan:
    """Each field has a row for each way to run a block, and a column for each block."""
    plans = [
        replace(plan, dbL0C=count, unit_flag=int(allows_flag(problem, count)))
        for plan in _distributions(problem, blocks)
        for count in (1, 2)
    ]
    fields = {name: np.empty((len(plans), len(blocks.baseM)), np.int64) for name in vars(blocks)}
    for row, plan in enumerate(plans):
        for name, value in vars(plan).items():
            fields[name][row] = value
    return Plan(**fields)


def _distributions(problem: AscendProblem, blocks: Plan) -> Iterator[Plan]:
    own, cores = _shrunk(problem, blocks), problem.chip.cores
    yield own
    basic = (
        own
        if blocks.strategy == Strategy.BASIC
        else _shrunk(problem, replace(blocks, strategy=Strategy.BASIC.value))
    )
    whole = replace(basic, usedCoreNum=cores, mTailCnt=1, nTailCnt=1)
    yield whole
    pieces = cores // walk_of(problem, whole).last_tiles
    if blocks.is_streamk:
        yield replace(own, usedCoreNum=cores, skSingleCoreK=ceil_div(problem.matmul.k, pieces))
    if abilities(problem).splits_last_round:
        root = np.sqrt(pieces).astype(np.int64)
        for along_m, along_n in ((pieces, 1), (1, pieces), (root, pieces // root)):
            yield replace(whole, mTailCnt=along_m, nTailCnt=along_n)


def _shrunk(problem: AscendProblem, plan: Plan) -> Plan:
    """The plan shrunk to fit: baseK is halved for L0A and L0B, and then the steps, or else baseK, for L1."""
    alignment = abilities(problem).base_k_multiple
    while True:
        fits = _fits(problem, plan)
        in_l0 = fits["L0A"] & fits["L0B"]
        fewer_steps = in_l0 & ~fits["L1"] & (plan.stepKa * plan.stepKb > 1)
        shorter = ~(in_l0 & fits["L1"]) & ~fewer_steps & (plan.baseK > alignment)
        if not np.any(fewer_steps | shorter):
            return replace(plan, output=np.where(fits["UB"], plan.output, Output.DIRECT.value))
        plan = replace(
            plan,
            baseK=np.where(
                shorter, np.maximum(alignment, plan.baseK // (2 * alignment) * alignment), plan.baseK
            ),
            stepKa=np.where(fewer_steps, ceil_div(plan.stepKa, 2), plan.stepKa),
            stepKb=np.where(fewer_steps, ceil_div(plan.stepKb, 2), plan.stepKb),
        )

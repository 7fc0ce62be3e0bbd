"""The configs that tt-metal's tt_transformers gives each weight: the baseline of its presets.

The rules are those of models/tt_transformers/tt/model_config.py @2f2b287, for one chip with no prefetcher.
They follow from sizes alone, so a config of theirs may break a rule of the library.
"""

import math
from collections.abc import Iterable
from typing import Any

from tilesat.costmodel.algebra import ceil_div
from tilesat.costmodel.problem import UnsupportedError
from tilesat.costmodel.tensix import TILE, divisors
from tilesat.costmodel.ttnn.dram_sharded.plan import Plan as DramShardedPlan
from tilesat.costmodel.ttnn.minimal.plan import Plan as MinimalPlan
from tilesat.costmodel.ttnn.multicast.plan import Plan as MulticastPlan
from tilesat.costmodel.ttnn.options import Layout, Op, Role, TtnnProblem, with_options
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.work import Work
from tilesat.hwprofiles.ttnn import TtnnChip

# Decode always runs one row of tiles.
DECODE_ROWS = TILE
# In prefill, QKV and down go to minimal_matmul above this many rows.
SHORT_PREFILL_ROWS = 128

# The side of the stack's usual grid, which is also its longest K block.
_SIDE = 8
USUAL_GRID, _BLACKHOLE_GRID = (_SIDE, _SIDE), (12, 10)
_QKV_CORES = 32
_WIDEST_SUBBLOCK = 4
_WORMHOLE_BANKS, _BLACKHOLE_BANKS = 12, (7, 8)


def is_blackhole(chip: TtnnChip) -> bool:
    """The two architectures differ in their banks. Raises UnsupportedError for a chip that is neither."""
    if chip.banks not in (_WORMHOLE_BANKS, *_BLACKHOLE_BANKS):
        raise UnsupportedError(f"tt_transformers has no rules for a card with {chip.banks} DRAM banks")
    return chip.banks in _BLACKHOLE_BANKS


def call_options(role: int, rows: int) -> dict[str, int]:
    """The op and the layouts with which the stack multiplies so many rows by a weight."""
    activations = Layout.L1_WIDTH_SHARDED if rows <= DECODE_ROWS else Layout.DRAM_INTERLEAVED
    is_minimal = role in (Role.QKV, Role.DOWN) and rows > SHORT_PREFILL_ROWS
    return {
        "op": int(Op.MINIMAL if is_minimal else Op.MATMUL),
        "in0_mem": int(activations),
        "in1_mem": int(Layout.DRAM_WIDTH_SHARDED),
        "out_mem": int(activations),
        "fuse_batch": 0,
    }


def baseline_problem(problem: TtnnProblem) -> TtnnProblem:
    """The row's sizes, types and fidelity, in the stack's own call."""
    return with_options(problem, **call_options(problem.options.preset_role, _rows(problem)))


def baseline_plan(problem: TtnnProblem) -> Any:
    """Raises UnsupportedError where no rule is known."""
    problem = baseline_problem(problem)
    options, work = problem.options, Work.of(problem)
    if not options.preset_role:
        raise UnsupportedError("preset_role does not say which weight this is")
    if work.trans_a or work.trans_b or work.batched_b:
        raise UnsupportedError("tt_transformers has no transposed operand and no batch of weights")
    if _rows(problem) <= DECODE_ROWS:
        return _decode_plan(problem, work)
    if options.preset_role == Role.LM_HEAD:
        raise UnsupportedError(f"tt_transformers runs the LM head on {DECODE_ROWS} rows at a time")
    grid_y = _BLACKHOLE_GRID[1] if is_blackhole(problem.chip) and options.preset_role == Role.QKV else _SIDE
    if options.op == Op.MINIMAL:
        return MinimalPlan(int(Kind.MINIMAL), _SIDE, grid_y, _SIDE, _SIDE, _SIDE, 1, 1)
    return _prefill_plan(problem, work, grid_y)


def head_cores(kt: int) -> int:
    """The cores that hold the LM head's input: the grid loses rows, and then columns, until they divide K."""
    sides = range(_SIDE, 0, -1)
    return next(columns * rows for columns in sides for rows in sides if kt % (columns * rows) == 0)


def _rows(problem: TtnnProblem) -> int:
    return problem.matmul.batch * problem.matmul.m


def _decode_plan(problem: TtnnProblem, work: Work) -> DramShardedPlan:
    cores = _decode_cores(problem, work)
    workers = min(problem.options.preset_workers or 1, problem.chip.ttnn_bank_workers)
    return DramShardedPlan(
        config_kind=int(Kind.DRAM_SHARDED),
        in0_block_w=_largest_divisor(ceil_div(work.kt, cores), _SIDE),
        per_core_M=1,
        per_core_N=ceil_div(work.nt, cores),
        # The library refuses workers that cannot share a bank's columns evenly.
        num_workers_per_dram_bank=1 if work.bank_tiles % workers else workers,
        in0_shard_cores=cores,
    )


def _decode_cores(problem: TtnnProblem, work: Work) -> int:
    """The cores that hold the shards of A."""
    role = problem.options.preset_role
    if role == Role.QKV:
        grid = _BLACKHOLE_GRID if is_blackhole(problem.chip) else USUAL_GRID
        return min(_rectangles(divisors(work.kt), grid), key=lambda cores: abs(cores - _QKV_CORES))
    if role == Role.WO:
        if not problem.options.preset_heads:
            raise UnsupportedError("wo has a core for each attention head, and preset_heads is empty")
        return problem.options.preset_heads
    if role == Role.LM_HEAD:
        return head_cores(work.kt)
    return max(_rectangles(divisors(math.gcd(work.kt, work.nt)), USUAL_GRID))


def _prefill_plan(problem: TtnnProblem, work: Work, grid_y: int) -> MulticastPlan:
    # A Blackhole core takes one bank's columns, of which a P100 has seven.
    per_core_n = ceil_div(work.nt, min(_SIDE, problem.chip.banks))
    per_core_m = ceil_div(work.mt, _SIDE)
    if problem.options.preset_role == Role.QKV:
        k_tiles, subblock_w = 1, 1
    elif work.kt % _SIDE:
        raise UnsupportedError(
            f"the prefill rule is known where {_SIDE} divides K's tiles, not for {work.kt}"
        )
    else:
        k_tiles = _largest_divisor(work.kt // _SIDE, _SIDE)
        subblock_w = _largest_divisor(per_core_n, _WIDEST_SUBBLOCK)
    share = (per_core_m, per_core_n)
    return MulticastPlan(int(Kind.MCAST_2D), _SIDE, grid_y, k_tiles, *share, *share, 1, subblock_w)


def _rectangles(counts: Iterable[int], grid: tuple[int, int]) -> list[int]:
    """Those numbers of cores that fill a rectangle within the grid."""
    columns, rows = grid
    return [count for count in counts if count // _largest_divisor(count, rows) <= columns]


def _largest_divisor(size: int, most: int) -> int:
    return next(divisor for divisor in range(most, 0, -1) if size % divisor == 0)

"""The configs that tt-metal's tt_transformers gives each weight: the baseline of its presets.

The rules are those of models/tt_transformers/tt/model_config.py @2f2b287, for a row of chips with no
prefetcher. They follow from sizes alone, so a config of theirs may break a rule of the library.
"""

import math
from collections.abc import Iterator
from typing import Any

from tilesat.costmodel.algebra import ceil_div
from tilesat.costmodel.problem import UnsupportedError
from tilesat.costmodel.tensix import TILE, divisors
from tilesat.costmodel.ttnn.dram_sharded.plan import Plan as DramShardedPlan
from tilesat.costmodel.ttnn.kernel_config import HIFI2
from tilesat.costmodel.ttnn.layouts import Cores
from tilesat.costmodel.ttnn.minimal.plan import Plan as MinimalPlan
from tilesat.costmodel.ttnn.multicast.plan import Plan as MulticastPlan
from tilesat.costmodel.ttnn.multicast.plan import ShardedPlan
from tilesat.costmodel.ttnn.options import Layout, Op, Role, TtnnProblem, with_options
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.release import BANK_WORKERS, UNSTATED
from tilesat.costmodel.ttnn.work import Work
from tilesat.hwprofiles.ttnn import TtnnChip

# Decode always runs one row of tiles.
DECODE_ROWS = TILE
# In prefill, QKV and down go to minimal_matmul above this many rows.
SHORT_PREFILL_ROWS = 128
# On a ring of so many chips, WO may follow an all-gather in place of preceding a reduce-scatter.
RING_CHIPS = 8

# The side of the stack's usual grid, which is also its longest K block.
_SIDE = 8
USUAL_GRID, _BLACKHOLE_GRID = (_SIDE, _SIDE), (12, 10)
_USUAL_CORES = 32
_WIDEST_SUBBLOCK = 4
# In prefill, the config of a gathered WO is made for this many tiles of N, if its own divide them.
_GATHERED_N_TILES = 32
_KNOWN_BANKS = {"wormhole": (12,), "blackhole": (7, 8)}


def is_blackhole(chip: TtnnChip) -> bool:
    """Raises UnsupportedError for a card that tt_transformers does not know."""
    if chip.banks not in _KNOWN_BANKS.get(chip.architecture, ()):
        raise UnsupportedError(f"tt_transformers has no rules for this card with {chip.banks} DRAM banks")
    return chip.architecture == "blackhole"


def call_options(role: int, m: int, batch: int, is_gathered: bool) -> dict[str, int]:
    """The op and the layouts with which the stack multiplies a batch of m rows by a weight."""
    is_decode = m * batch <= DECODE_ROWS
    activations = Layout.L1_WIDTH_SHARDED if is_decode else Layout.DRAM_INTERLEAVED
    is_minimal = role in (Role.QKV, Role.DOWN) and m * batch > SHORT_PREFILL_ROWS
    has_fuse_flag = is_gathered if is_decode else role in (Role.QKV, Role.WO) and not is_minimal
    is_fused = has_fuse_flag and batch == 1
    return {
        "op": int(Op.MINIMAL if is_minimal else Op.MATMUL),
        "in0_mem": int(activations),
        "in1_mem": int(Layout.DRAM_INTERLEAVED if is_gathered else Layout.DRAM_WIDTH_SHARDED),
        "out_mem": int(activations),
        "fuse_batch": int(is_fused),
    }


def baseline_problem(problem: TtnnProblem) -> TtnnProblem:
    """The row's sizes, types and fidelity, in the stack's own call."""
    options, matmul = problem.options, problem.matmul
    call = call_options(options.preset_role, matmul.m, matmul.batch, bool(options.preset_gathered))
    return with_options(problem, **call)


def baseline_plan(problem: TtnnProblem) -> Any:
    """Raises UnsupportedError where no rule is known."""
    problem = baseline_problem(problem)
    options, work = problem.options, Work.of(problem)
    if not options.preset_role:
        raise UnsupportedError("preset_role does not say which weight this is")
    if work.trans_a or work.trans_b or work.batched_b:
        raise UnsupportedError("tt_transformers has no transposed operand and no batch of weights")
    if is_decode(problem):
        return _gathered_decode_plan(work) if options.preset_gathered else _decode_plan(problem, work)
    if options.preset_role == Role.LM_HEAD:
        raise UnsupportedError(f"tt_transformers runs the LM head on {DECODE_ROWS} rows at a time")
    grid_y = _BLACKHOLE_GRID[1] if is_blackhole(problem.chip) and options.preset_role == Role.QKV else _SIDE
    if options.op == Op.MINIMAL:
        return MinimalPlan(int(Kind.MINIMAL), _SIDE, grid_y, _SIDE, _SIDE, _SIDE, 1, 1)
    # A Blackhole core takes one bank's columns, of which a P100 has seven.
    per_core_n = ceil_div(work.nt, min(_SIDE, problem.chip.banks))
    if options.preset_role == Role.QKV:
        share = (ceil_div(work.mt, _SIDE), per_core_n)
        return MulticastPlan(int(Kind.MCAST_2D), _SIDE, grid_y, 1, *share, *share, 1, 1)
    return _prefill_plan(problem, work, per_core_n)


def has_math_approx(problem: TtnnProblem) -> bool:
    """Whether math_approx_mode is on: in the stack's HiFi2 config with fp32 sums, or if the row says so."""
    options = problem.options
    is_the_stacks = options.preset and options.fp32_dest_acc and options.fidelity == HIFI2
    return bool(options.math_approx or is_the_stacks)


def is_decode(problem: TtnnProblem) -> bool:
    """Whether A has one row of tiles, as the LM head does in prefill too."""
    return problem.matmul.batch * problem.matmul.m <= DECODE_ROWS


def input_cores(problem: TtnnProblem) -> Cores:
    """The cores that hold the shards of A in decode."""
    options, work = problem.options, Work.of(problem)
    if options.preset_role == Role.QKV:
        return usual_cores(problem.chip, work.kt)
    if options.preset_role == Role.LM_HEAD:
        return head_cores(work.kt)
    if options.preset_role != Role.WO:
        return max(_rectangles(math.gcd(work.kt, work.nt), USUAL_GRID))
    if options.preset_gathered:
        return Cores(_SIDE, _SIDE)
    if not options.preset_heads:
        raise UnsupportedError("wo has a core for each attention head, and preset_heads is empty")
    return Cores(options.preset_heads, problem.chip.grid[0])


def usual_cores(chip: TtnnChip, tiles: int) -> Cores:
    """The cores of the residual and of the attention's norm."""
    grid = _BLACKHOLE_GRID if is_blackhole(chip) else USUAL_GRID
    return min(_rectangles(tiles, grid), key=lambda cores: abs(cores.count - _USUAL_CORES))


def head_cores(kt: int) -> Cores:
    """The cores of the LM head's input: the grid loses rows, and then columns, until they divide K."""
    sides = range(_SIDE, 0, -1)
    grids = (Cores(columns * rows, columns) for columns in sides for rows in sides)
    return next(cores for cores in grids if kt % cores.count == 0)


def _decode_plan(problem: TtnnProblem, work: Work) -> DramShardedPlan:
    cores = input_cores(problem).count
    workers = min(problem.options.preset_workers or 1, problem.chip.ttnn_bank_workers)
    if UNSTATED < problem.options.ttnn_release < BANK_WORKERS:
        workers = 1
    return DramShardedPlan(
        config_kind=int(Kind.DRAM_SHARDED),
        in0_block_w=_largest_divisor(ceil_div(work.kt, cores), _SIDE),
        per_core_M=1,
        per_core_N=ceil_div(work.nt, cores),
        # The library refuses workers that cannot share a bank's columns evenly.
        num_workers_per_dram_bank=1 if work.bank_tiles % workers else workers,
        in0_shard_cores=cores,
    )


def _gathered_decode_plan(work: Work) -> ShardedPlan:
    """The matmul within the fused all-gather op, on one row of cores."""
    share = (1, ceil_div(work.nt, _SIDE))
    subblock = (1, _largest_divisor(share[1], _WIDEST_SUBBLOCK))
    return ShardedPlan(int(Kind.MCAST_IN0), _SIDE, 1, work.nt, *share, *share, *subblock, 0, _SIDE)


def _prefill_plan(problem: TtnnProblem, work: Work, per_core_n: int) -> MulticastPlan:
    """The stack does not always make this config for the sizes that one chip multiplies."""
    options, kt = problem.options, work.kt
    if options.preset_role == Role.DOWN:
        kt *= options.preset_chips or 1
    elif options.preset_gathered:
        kt = ceil_div(kt, RING_CHIPS)
        nt = work.nt * RING_CHIPS if _GATHERED_N_TILES % work.nt else _GATHERED_N_TILES
        per_core_n = ceil_div(nt, _SIDE)
    grid_y = _largest_divisor(kt, _SIDE)
    k_block, share = _largest_divisor(kt // grid_y, _SIDE), (ceil_div(work.mt, grid_y), per_core_n)
    subblock_w = _largest_divisor(per_core_n, _WIDEST_SUBBLOCK)
    return MulticastPlan(int(Kind.MCAST_2D), _SIDE, grid_y, k_block, *share, *share, 1, subblock_w)


def _rectangles(tiles: int, grid: tuple[int, int]) -> Iterator[Cores]:
    """For each number of cores that divides the tiles, the widest rectangle within the grid, if any."""
    for count in divisors(tiles):
        if (cores := Cores(count, _largest_divisor(count, grid[0]))).fits(grid):
            yield cores


def _largest_divisor(size: int, most: int) -> int:
    return next(divisor for divisor in range(most, 0, -1) if size % divisor == 0)

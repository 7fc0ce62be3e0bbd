"""The block that a competent tiler picks: the chip's usual one, unless that leaves cores idle."""

import math
from typing import NamedTuple

from tilesat.costmodel.algebra import ceil_div, round_up
from tilesat.costmodel.ascend.dtypes import ACCUMULATOR_BYTES, INPUT_TYPES, OUTPUT_BYTES
from tilesat.costmodel.ascend.groups import product_count, products_by_rows
from tilesat.costmodel.ascend.kernels import abilities
from tilesat.costmodel.ascend.pipes import cuts_rows_aligned, line_crossing_share, unaligned_write_ps
from tilesat.costmodel.ascend.plan import FRACTAL, AscendProblem, Layout

# With more rounds than this, the idle cores of the last one matter little.
_FEW_ROUNDS = 3
# The 910B's stock times for linear layers show balanced rounds up to here.
_FEW_LINEAR_ROUNDS = 8
# For a smaller gain the usual block is kept, because its loads are whole lines and its K steps are long.
_LEAST_GAIN = 0.04
# Half of L0A or L0B must hold at least this much of K, which limits a block's sides.
_LEAST_STEP_BYTES = 64


class Block(NamedTuple):
    height: int
    width: int


def block_count(problem: AscendProblem, block: Block) -> int:
    rows = sum(ceil_div(m, block.height) * count for m, count in products_by_rows(problem).items())
    return int(rows * ceil_div(problem.matmul.n, block.width))


def usual_block(problem: AscendProblem) -> Block:
    """The block that cuts C into as many pieces as the chip's usual block does, but more evenly."""
    chip, matmul = problem.chip, problem.matmul
    m_alignment, n_alignment = _alignments(problem)
    n_alignment = _output_alignment(problem, n_alignment)
    height, width = chip.usual_base_m, chip.usual_base_n
    # The usual size may be too much for a template, or for a chip with smaller buffers.
    while not _fits(problem, Block(height, width)) and max(height, width) > max(m_alignment, n_alignment):
        height, width = (height // 2, width) if height > width else (height, width // 2)
    return Block(
        _side(problem, matmul.m, ceil_div(matmul.m, height), m_alignment),
        _side(problem, matmul.n, ceil_div(matmul.n, width), n_alignment),
    )


def filling_block(problem: AscendProblem) -> Block:
    """Of the grids that give every core the same few blocks, the one with the least work on a core."""
    matmul, cores, usual = problem.matmul, problem.chip.cores, usual_block(problem)
    rounds = ceil_div(block_count(problem, usual), cores)
    has_tail_split = problem.chip.splits_last_round
    is_balanced = is_linear_layer(problem) and not has_tail_split
    if rounds > (_FEW_LINEAR_ROUNDS if is_balanced else _FEW_ROUNDS):
        return usual
    m_alignment, n_alignment = _alignments(problem)
    # Where the last round cannot be split, somewhat larger blocks may save it.
    round_counts = (rounds,) if has_tail_split else (rounds, rounds - 1)
    grids = [
        Block(
            _side(problem, matmul.m, rows, m_alignment), _side(problem, matmul.n, places // rows, alignment)
        )
        for places in (max(1, count * cores // product_count(problem)) for count in round_counts)
        for rows in range(1, min(places, ceil_div(matmul.m, m_alignment)) + 1)
        for alignment in (_output_alignment(problem, n_alignment), n_alignment)
    ]
    fitting = [
        block
        for block in dict.fromkeys(grids)
        if _fits(problem, block) and _loads_whole_lines(problem, block)
    ]
    best = min([usual, *fitting], key=lambda block: _rough_cycles(problem, block))
    gain = _rough_cycles(problem, usual) / _rough_cycles(problem, best) - 1
    return best if has_tail_split or gain >= _LEAST_GAIN else usual


def is_linear_layer(problem: AscendProblem) -> bool:
    """A is plain and B transposed."""
    return problem.matmul.trans_b and not problem.matmul.trans_a


def _alignments(problem: AscendProblem) -> Block:
    """Along an axis that is contiguous in memory, a block starts on half a line of L2, where that fits."""
    chip = problem.chip
    alignments = _alignments_for(problem, max(chip.row_alignment_bytes, chip.l2_line_bytes // 2))
    least = Block(max(alignments), max(alignments))
    return alignments if _fits(problem, least) else _alignments_for(problem, chip.row_alignment_bytes)


def _alignments_for(problem: AscendProblem, aligned_bytes: int) -> Block:
    matmul, kind, least = problem.matmul, INPUT_TYPES[problem.matmul.dtype], abilities(problem).block_multiple
    aligned = round_up(int(aligned_bytes / max(1, kind.data_bytes)), least)
    plain_b = max(kind.strip, least) if problem.options.b_layout == Layout.NZ else aligned
    return Block(aligned if matmul.trans_a else least, least if matmul.trans_b else plain_b)


def _output_alignment(problem: AscendProblem, n_alignment: int) -> int:
    """On a chip that can only write its output directly, blocks must keep the rows aligned."""
    chip = problem.chip
    if chip.fixpipe_reaches_ub:
        return n_alignment
    return math.lcm(n_alignment, chip.row_alignment_bytes // OUTPUT_BYTES[problem.matmul.out_dtype])


def _loads_whole_lines(problem: AscendProblem, block: Block) -> bool:
    """Whether two L1 stages hold a line of L2 for each row that runs along K."""
    chip, matmul = problem.chip, problem.matmul
    rows = block.height * (not matmul.trans_a) + block.width * matmul.trans_b
    return 2 * rows * chip.l2_line_bytes <= chip.l1_bytes


def _side(problem: AscendProblem, size: int, parts: int, alignment: int) -> int:
    kernel = abilities(problem)
    longest = min(round_up(ceil_div(size, parts), alignment), round_up(size, kernel.block_multiple))
    if kernel.takes_edge_blocks:
        return int(longest)
    dividing = [side for side in range(kernel.block_multiple, longest + 1, FRACTAL) if size % side == 0]
    return int(max(dividing, key=lambda side: (side % alignment == 0 or side == size, side), default=longest))


def _fits(problem: AscendProblem, block: Block) -> bool:
    chip, kernel, kind = problem.chip, abilities(problem), INPUT_TYPES[problem.matmul.dtype]
    step_bytes = 2 * max(_LEAST_STEP_BYTES, kind.bytes_of(kernel.base_k_multiple))
    bias_bytes = problem.matmul.bias * block.width * kernel.bias_slots * ACCUMULATOR_BYTES
    return bool(
        block.height * block.width * ACCUMULATOR_BYTES * kernel.l0c_copies <= chip.l0c_bytes
        and block.height * step_bytes <= chip.l0a_bytes
        and block.width * step_bytes <= chip.l0b_bytes
        and bias_bytes <= chip.bias_table_bytes
    )


def _rough_cycles(problem: AscendProblem, block: Block) -> float:
    """The busiest core's cycles for each element of K: its arithmetic, its loads and any slow output."""
    chip, matmul, kind = problem.chip, problem.matmul, INPUT_TYPES[problem.matmul.dtype]
    # A short row takes as long to load as the least one.
    least_row = chip.least_row_bytes / kind.data_bytes
    height = max(block.height, least_row * matmul.trans_a)
    width = max(block.width, least_row * (not matmul.trans_b and problem.options.b_layout == Layout.ND))
    core_bytes_per_cycle = chip.l2_gb_s * 1000 / (chip.clock_mhz * chip.cores)
    cube_cycles = block.height * block.width / kind.macs_per_cycle(chip)
    load_cycles = (height + width) * kind.data_bytes / core_bytes_per_cycle
    rounds = ceil_div(block_count(problem, block), chip.cores)
    return float(rounds * (cube_cycles + load_cycles + _unaligned_output_cycles(problem, block) / matmul.k))


def _unaligned_output_cycles(problem: AscendProblem, block: Block) -> float:
    chip, matmul, out_bytes = problem.chip, problem.matmul, OUTPUT_BYTES[problem.matmul.out_dtype]
    if chip.fixpipe_reaches_ub:
        return 0
    share = line_crossing_share(chip, matmul.n * out_bytes) if cuts_rows_aligned(problem, block.width) else 1
    block_bytes = min(block.height, matmul.m) * block.width * out_bytes
    return float(unaligned_write_ps(chip, block_bytes, share) / chip.cycle_ps)

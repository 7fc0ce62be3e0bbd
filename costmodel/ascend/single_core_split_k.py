"""Single-core split-K, of the 910B's stock operator: its plan and its rules.

Each core owns a rectangle of C, and takes it in bands of `stepM` rows of blocks. For each band and chunk of
K, it holds that piece of A in L1, streams B past it `stepN` blocks a load, and adds every block atomically to
an fp32 workspace. No two cores add to one element. At the end the vector cores cast the workspace.
"""

from dataclasses import dataclass
from functools import lru_cache

from tilesat.costmodel.algebra import Value, ceil_div, maximum, minimum, round_up, tabulate
from tilesat.costmodel.ascend import split_k
from tilesat.costmodel.ascend.plan import FRACTAL, AscendProblem
from tilesat.costmodel.ascend.split_k import BLOCK_SIDE, ChunkPlan
from tilesat.costmodel.rule import Rule, require

LABEL = "single_core_split_k"
STRATEGY = split_k.STRATEGY + 1
# The most steps that a publisher has run and checked with this block.
MOST_K_STEPS, MOST_STEPS_ACROSS = 4, 3
# The rows of a band in the stock operator's usual plan.
_USUAL_BAND_ROWS = 2 * BLOCK_SIDE
# The cost of loading an element, in MACs. This value reproduces the stock tiler's five recorded rectangles.
_LOAD_MACS = 96


@dataclass(frozen=True)
class SingleCorePlan(ChunkPlan):
    @property
    def l1_blocks(self) -> tuple[Value, Value]:
        """A load that is only one block wide has a second buffer."""
        return maximum(2, self.stepM) * self.stepKa, maximum(2, self.stepN) * self.stepKb


@dataclass(frozen=True)
class Rectangles:
    """How C is shared out: one rectangle for each core, with smaller rectangles at the edges."""

    # The vendor's singleCoreM and singleCoreN.
    height: Value
    width: Value
    rows: Value
    columns: Value

    @property
    def count(self) -> Value:
        return self.rows * self.columns


def rectangles_of(problem: AscendProblem, plan: SingleCorePlan) -> Rectangles:
    m, n = round_up(problem.matmul.m, FRACTAL), round_up(problem.matmul.n, FRACTAL)
    height, width = (tabulate(_rectangle_side, plan.usedCoreNum, m, n, axis) for axis in (0, 1))
    return Rectangles(height, width, ceil_div(m, height), ceil_div(n, width))


def _rectangle_side(cores: int, m: int, n: int, axis: int) -> int:
    return _rectangle(m, n, cores)[axis]


@lru_cache(maxsize=4096)
def _rectangle(m: int, n: int, cores: int) -> tuple[int, int]:
    """The rectangle that leaves a core the least work, in MACs and loads.

    The choice uses no constant of the chip, so a stored plan keeps its rectangle after a refit.
    """
    options = []
    # Past one block's height, more rows of rectangles only make them wider.
    for rows in range(1, min(cores, ceil_div(m, BLOCK_SIDE)) + 1):
        height = max(BLOCK_SIDE, round_up(ceil_div(m, rows), FRACTAL))
        width = round_up(ceil_div(n, cores // rows), BLOCK_SIDE)
        used_height, used_width = min(height, m), min(width, n)
        loaded_rows = used_height + ceil_div(used_height, _USUAL_BAND_ROWS) * used_width
        options.append((used_height * used_width + _LOAD_MACS * loaded_rows, height, width))
    return min(options)[1:]


def rules(problem: AscendProblem, plan: SingleCorePlan) -> list[Rule]:
    untested = "no more than {available} are known to compute rightly"
    return [
        split_k.block_rule(problem, plan, f"{LABEL} is modelled only with"),
        Rule("split-K steps", plan.stepKa, MOST_K_STEPS, "a chunk has {needed} K steps; " + untested),
        Rule(
            "steps across",
            maximum(plan.stepM, plan.stepN),
            MOST_STEPS_ACROSS,
            "a load is {needed} blocks across; " + untested,
        ),
        require(
            "wide loads",
            minimum(plan.stepM, plan.stepN) == 1,
            "only one operand is loaded several blocks across, so stepM={stepM} or stepN={stepN} must be 1",
        ),
        *split_k.chunk_rules(problem, plan),
        require(
            "chunks",
            plan.chunk_k < problem.matmul.k,
            "{stepKa} steps of baseK={baseK} cover K, so nothing is split",
        ),
    ]

"""Deterministic split-K, of the 910B's stock operator: its plan and its rules.

K is cut into chunks of `baseK * stepKa`, which the cores take in turn. C is cut into slabs, `stepM` blocks
high or `stepN` blocks wide. For each slab and each of its chunks, a core holds that piece of one operand in
L1, streams the other past it, and adds every block to its own fp32 copy of the slab. The vector cores sum
those copies in a fixed order while the next slab is computed.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from tilesat.costmodel.algebra import Value, all_of, ceil_div, maximum, minimum, where
from tilesat.costmodel.ascend.dtypes import INPUT_TYPES
from tilesat.costmodel.ascend.kernels import abilities
from tilesat.costmodel.ascend.plan import MAX_COUNT, PLAN_COLUMNS, AscendProblem, BlockPlan, Strategy
from tilesat.costmodel.ascend.rules import BIAS_BYTES, block_rules, cores_rule
from tilesat.costmodel.column import count_column
from tilesat.costmodel.rule import Rule, require

LABEL = "deterministic_split_k"
# This kernel's value in the `strategy` column, which follows those of the tiled plans.
STRATEGY = len(Strategy)
# The kernel is compiled for this block, whatever a tiling says.
BLOCK_SIDE, STEP_BYTES = 128, 256
# The most steps, along K and across. With A held and a small m, the kernel has only this many buffers.
MOST_STEPS = 3
# The vector cores sum a slab in pieces of this many floats, and a piece is whole rows.
SUM_PIECE_FLOATS = 12288


@dataclass(frozen=True)
class ChunkPlan(BlockPlan, ABC):
    """The fields of both split-K kernels."""

    stepM: Value
    stepN: Value

    @property
    def chunk_k(self) -> Value:
        """The vendor's singleCoreK."""
        return self.baseK * self.stepKa

    @property
    @abstractmethod
    def l1_blocks(self) -> tuple[Value, Value]:
        """The vendor's depthA1 and depthB1."""


@dataclass(frozen=True)
class SplitKPlan(ChunkPlan):
    @property
    def holds_a(self) -> Value:
        """If L1 holds A, a slab is `stepM` rows of blocks. If L1 holds B, a slab is `stepN` columns."""
        return self.stepN == 1

    @property
    def l1_blocks(self) -> tuple[Value, Value]:
        """L1 has one buffer for the held operand, and two for the streamed operand."""
        return (
            where(self.holds_a, self.stepM, 2) * self.stepKa,
            where(self.holds_a, 2, self.stepN) * self.stepKb,
        )


COLUMNS = (
    *(column for column in PLAN_COLUMNS if column.name in BlockPlan.__annotations__),
    count_column("stepM", "blocks along M in one L1 load of A, in split-K", most=MAX_COUNT),
    count_column("stepN", "blocks along N in one L1 load of B, in split-K", most=MAX_COUNT),
)


def fixed_block(problem: AscendProblem) -> dict[str, int]:
    base_k = int(STEP_BYTES / INPUT_TYPES[problem.matmul.dtype].data_bytes)
    return {"baseM": BLOCK_SIDE, "baseN": BLOCK_SIDE, "baseK": base_k}


def admission_rules(problem: AscendProblem) -> list[Rule]:
    breach = "{strategy} is for matmul-v3 on the 910B and A3, and one product of 16- or 32-bit floats"
    return [require("strategy", abilities(problem).splits_k, breach)]


def buffer_rules(problem: AscendProblem, plan: ChunkPlan) -> list[Rule]:
    a_blocks, b_blocks = plan.l1_blocks
    elements = (a_blocks * plan.baseM + b_blocks * plan.baseN) * plan.baseK
    bias_bytes = plan.baseN * plan.stepN * BIAS_BYTES * problem.matmul.bias
    l1_bytes = INPUT_TYPES[problem.matmul.dtype].bytes_of(elements) + bias_bytes
    return block_rules(problem, plan, l1_bytes, "stepM={stepM} and stepN={stepN}")


def block_rule(problem: AscendProblem, plan: ChunkPlan, why: str) -> Rule:
    block = fixed_block(problem)
    return require(
        "split-K block",
        all_of(getattr(plan, name) == size for name, size in block.items()),
        f"{why} a {'x'.join(map(str, block.values()))} block, not {{baseM}}x{{baseN}}x{{baseK}}",
    )


def chunk_rules(problem: AscendProblem, plan: ChunkPlan) -> list[Rule]:
    """The rules that both split-K kernels have."""
    return [
        *buffer_rules(problem, plan),
        cores_rule(problem, plan),
        require(
            "equal steps",
            plan.stepKa == plan.stepKb,
            "a chunk of K is one load of each operand, so stepKa={stepKa} must equal stepKb={stepKb}",
        ),
        require("UnitFlag and split-K", plan.unit_flag == 0, "{strategy} has no UnitFlag"),
    ]


def rules(problem: AscendProblem, plan: SplitKPlan) -> list[Rule]:
    return [
        block_rule(problem, plan, "the kernel is compiled for"),
        Rule(
            "split-K steps",
            maximum(plan.stepKa, plan.stepKb, plan.stepM, plan.stepN),
            MOST_STEPS,
            "the kernel has buffers for {available} steps, along K and across, not {needed}",
        ),
        Rule(
            "slab rows",
            problem.matmul.n,
            SUM_PIECE_FLOATS,
            "with stepN=1 a slab has rows of {needed} floats; the sum takes whole rows, up to {available}",
            plan.holds_a,
        ),
        *chunk_rules(problem, plan),
        require(
            "held operand",
            minimum(plan.stepM, plan.stepN) == 1,
            "L1 holds one operand and streams the other, so stepM={stepM} or stepN={stepN} must be 1",
        ),
        Rule(
            "chunks",
            plan.usedCoreNum,
            ceil_div(problem.matmul.k, plan.chunk_k),
            "{needed} cores need a chunk each; {stepKa} steps of baseK={baseK} cut K into {available}",
        ),
    ]

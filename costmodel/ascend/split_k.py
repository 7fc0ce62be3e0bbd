"""Deterministic split-K, of the 910B's stock operator: its plan and its rules.

K is cut into chunks of `baseK * stepKa`, which the cores take in turn. C is cut into slabs, `stepM` blocks
high or `stepN` blocks wide. For each slab and each of its chunks, a core holds that piece of one operand in
L1, streams the other past it, and adds every block to its own fp32 copy of the slab. The vector cores sum
those copies in a fixed order while the next slab is computed.
"""

from dataclasses import dataclass

from tilesat.costmodel.algebra import Value, ceil_div, minimum, where
from tilesat.costmodel.ascend.dtypes import INPUT_TYPES
from tilesat.costmodel.ascend.kernels import abilities
from tilesat.costmodel.ascend.plan import MAX_COUNT, PLAN_COLUMNS, AscendProblem, BlockPlan, Strategy
from tilesat.costmodel.ascend.rules import BIAS_BYTES, block_rules, cores_rule, multiple_rule, nz_rules
from tilesat.costmodel.column import count_column
from tilesat.costmodel.rule import Rule, require

LABEL = "deterministic_split_k"
# Its value in the `strategy` column, after those of the tiled plans.
STRATEGY = len(Strategy)


@dataclass(frozen=True)
class SplitKPlan(BlockPlan):
    stepM: Value
    stepN: Value

    @property
    def holds_a(self) -> Value:
        """Then a slab is `stepM` rows of blocks; otherwise `stepN` columns of them, and B is held."""
        return self.stepN == 1

    @property
    def chunk_k(self) -> Value:
        """The vendor's singleCoreK."""
        return self.baseK * self.stepKa

    @property
    def l1_blocks(self) -> tuple[Value, Value]:
        """The vendor's depthA1 and depthB1: the held piece once, and two of the streamed one."""
        return (
            where(self.holds_a, self.stepM, 2) * self.stepKa,
            where(self.holds_a, 2, self.stepN) * self.stepKb,
        )


COLUMNS = (
    *(column for column in PLAN_COLUMNS if column.name in BlockPlan.__annotations__),
    count_column("stepM", "blocks along M of the piece of A that split-K holds in L1", most=MAX_COUNT),
    count_column("stepN", "blocks along N of the piece of B that split-K holds in L1", most=MAX_COUNT),
)


def admission_rules(problem: AscendProblem) -> list[Rule]:
    breach = f"{LABEL} is for matmul-v3 on the 910B and A3, and one product of 16- or 32-bit floats"
    return [require("strategy", abilities(problem).splits_k, breach)]


def buffer_rules(problem: AscendProblem, plan: SplitKPlan) -> list[Rule]:
    a_blocks, b_blocks = plan.l1_blocks
    elements = (a_blocks * plan.baseM + b_blocks * plan.baseN) * plan.baseK
    bias_bytes = plan.baseN * plan.stepN * BIAS_BYTES * problem.matmul.bias
    l1_bytes = INPUT_TYPES[problem.matmul.dtype].bytes_of(elements) + bias_bytes
    return block_rules(problem, plan, l1_bytes, "stepM={stepM} and stepN={stepN}")


def rules(problem: AscendProblem, plan: SplitKPlan) -> list[Rule]:
    kernel = abilities(problem)
    return [
        multiple_rule("baseM", plan.baseM, kernel.block_multiple),
        multiple_rule("baseN", plan.baseN, kernel.block_multiple),
        multiple_rule("baseK", plan.baseK, kernel.base_k_multiple),
        *nz_rules(problem, plan),
        *buffer_rules(problem, plan),
        cores_rule(problem, plan),
        require(
            "equal steps",
            plan.stepKa == plan.stepKb,
            "a chunk of K is one load of each operand, so stepKa={stepKa} must equal stepKb={stepKb}",
        ),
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
        require("UnitFlag and split-K", plan.unit_flag == 0, f"{LABEL} has no UnitFlag"),
    ]

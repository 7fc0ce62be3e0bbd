"""What a plan leans on that no published timing covers."""

from collections.abc import Iterable
from dataclasses import dataclass

from tilesat.costmodel.ascend.dtypes import INPUT_TYPES
from tilesat.costmodel.ascend.kernels import is_950
from tilesat.costmodel.ascend.operands import footprint_of
from tilesat.costmodel.ascend.plan import AscendProblem, BlockPlan, Layout, Plan, Strategy
from tilesat.costmodel.ascend.split_k import SplitKPlan
from tilesat.costmodel.ascend.tiles import Walk
from tilesat.costmodel.ascend.vector import dequantises_on_vector_cores

LIKE_THE_MEASURED = "like the measured plans"
# Few plans in the shipped timings cut rows into shorter segments.
SHORT_ROW_BYTES = 128


@dataclass(frozen=True)
class Coverage:
    """What the shipped measurements span on one family of chips."""

    profiles: tuple[str, ...]
    dtypes: tuple[str, ...]
    # Those timed on several shapes.
    blocks: tuple[tuple[int, int], ...]
    # The bytes along K of their MMADs.
    step_bytes: range
    has_transposed_a: bool


COVERAGE_950 = Coverage(("ascend-950pr",), ("fp16", "bf16", "mxfp4"), ((256, 256),), range(64, 257), False)
COVERAGE_910B = Coverage(
    ("ascend-910b1", "ascend-910b2", "ascend-910b3"),
    ("fp16", "bf16", "fp32"),
    ((128, 256), (256, 128), (64, 256), (16, 128), (32, 128), (64, 128), (112, 128), (128, 128)),
    range(64, 257),
    True,
)
_STRATEGY_WORDS = {
    Strategy.A_FULL_LOAD: "a full load of A",
    Strategy.B_FULL_LOAD: "a full load of B",
    Strategy.STREAMK: "StreamK and its reduction",
}


def evidence(problem: AscendProblem, plan: Plan, walk: Walk) -> str:
    footprint, k = footprint_of(problem), problem.matmul.k
    loaded = ((footprint.a, plan.stepKa, walk.whole.height), (footprint.b, plan.stepKb, walk.whole.width))
    has_short_rows = any(
        operand.kind.bytes_of(min(k, plan.baseK * steps) if operand.k_is_contiguous else side)
        < SHORT_ROW_BYTES
        for operand, steps, side in loaded
        if not operand.is_nz
    )
    gaps = (
        (plan.strategy != Strategy.BASIC, _STRATEGY_WORDS.get(plan.strategy, "")),
        (plan.dbL0C == 2, "two L0C buffers"),
        (plan.l1BufferNum == 4, "four L1 stages"),
        (walk.rounds == 1 and plan.mTailCnt * plan.nTailCnt > 1, "the gain of splitting a single round"),
        (has_short_rows, f"rows under {SHORT_ROW_BYTES} B"),
    )
    return _in_words(problem, plan, gaps)


def split_k_evidence(problem: AscendProblem, plan: SplitKPlan) -> str:
    """Every timing has blocks of 128x128, with one to three steps to a chunk and three across."""
    matmul = problem.matmul
    held = min(plan.baseM * plan.stepM, matmul.m) if plan.holds_a else min(plan.baseN * plan.stepN, matmul.n)
    is_usual = held == min(3 * 128, matmul.m if plan.holds_a else matmul.n) and plan.stepKa <= 3
    return _in_words(problem, plan, [(not is_usual, "split-K with these steps")], ((128, 128),))


def _in_words(
    problem: AscendProblem,
    plan: BlockPlan,
    own_gaps: Iterable[tuple[bool, str]],
    blocks: tuple[tuple[int, int], ...] = (),
) -> str:
    name, matmul, options = problem.profile.shipped_name, problem.matmul, problem.options
    if not name:
        return "unmeasured: no shipped timing is of this chip"
    coverage = COVERAGE_950 if is_950(problem) else COVERAGE_910B
    kind = INPUT_TYPES[matmul.dtype]
    step_bytes = kind.bytes_of(plan.baseK)
    gaps = (
        (
            not _is_among(problem, plan, blocks or coverage.blocks),
            f"a {plan.baseM}x{plan.baseN} block on this chip",
        ),
        (plan.baseK < matmul.k and step_bytes not in coverage.step_bytes, f"K steps of {step_bytes} B"),
        *own_gaps,
        (min(plan.baseM, plan.baseN) < kind.strip, "a block side under 32 B"),
        (matmul.dtype not in coverage.dtypes, matmul.dtype),
        (matmul.trans_a and not coverage.has_transposed_a, "a transposed A"),
        (matmul.batch > 1 and not options.group_rows, "a batch"),
        (options.b_layout == Layout.NZ, "NZ weights (derived from the layout)"),
        (dequantises_on_vector_cores(problem), "dequantisation on the vector cores (derived from one rate)"),
        (options.group_rows, "groups (derived from their blocks)"),
        (name not in coverage.profiles, "this chip (its constants come from its family)"),
    )
    unmeasured = [words for applies, words in gaps if applies]
    return "unmeasured: " + ", ".join(unmeasured) if unmeasured else LIKE_THE_MEASURED


def _is_among(problem: AscendProblem, plan: BlockPlan, blocks: Iterable[tuple[int, int]]) -> bool:
    """Blocks that the matrix clips to the same size are the same block."""

    def clipped(base_m: int, base_n: int) -> tuple[int, int]:
        return min(base_m, problem.matmul.m), min(base_n, problem.matmul.n)

    return any(clipped(*block) == clipped(plan.baseM, plan.baseN) for block in blocks)

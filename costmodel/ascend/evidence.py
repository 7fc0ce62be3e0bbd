"""What a plan leans on that no published timing covers."""

from dataclasses import dataclass

from tilesat.costmodel.ascend.dtypes import INPUT_TYPES
from tilesat.costmodel.ascend.plan import AscendProblem, Plan, Strategy
from tilesat.costmodel.ascend.time import CoreWork

# No plan in the shipped timings loads rows shorter than this.
SHORT_ROW_BYTES = 128
# The bytes along K of their MMADs.
STEP_BYTES = range(64, 257)


@dataclass(frozen=True)
class Coverage:
    """What the shipped measurements span on one family of chips."""

    family: str
    profiles: tuple[str, ...]
    dtypes: tuple[str, ...]
    blocks: tuple[tuple[int, int], ...]


COVERAGE = (
    Coverage("ascend-950", ("ascend-950pr",), ("fp16", "bf16", "mxfp4"), ((256, 256),)),
    Coverage(
        "ascend-910b",
        ("ascend-910b1", "ascend-910b3"),
        ("fp16", "bf16", "fp32"),
        ((128, 256), (256, 128), (64, 256), (32, 320), (16, 128), (32, 128), (64, 128), (112, 128)),
    ),
)
_STRATEGY_WORDS = {
    Strategy.A_FULL_LOAD: "a full load of A",
    Strategy.B_FULL_LOAD: "a full load of B",
    Strategy.STREAMK: "StreamK and its reduction",
}


def evidence(problem: AscendProblem, plan: Plan, work: CoreWork) -> str:
    name, matmul = problem.profile.shipped_name, problem.matmul
    coverage = next((item for item in COVERAGE if name.startswith(item.family)), None)
    if coverage is None:
        return "unmeasured: no shipped timing is of this chip"
    shortest_row = min(
        work.walk.whole.height if matmul.trans_a else min(matmul.k, plan.baseK * plan.stepKa),
        min(matmul.k, plan.baseK * plan.stepKb) if matmul.trans_b else work.walk.whole.width,
    )
    step_bytes = INPUT_TYPES[matmul.dtype].bytes_of(plan.baseK)
    gaps = (
        (plan.strategy != Strategy.BASIC, _STRATEGY_WORDS.get(plan.strategy, "")),
        (not _block_is_covered(problem, plan, coverage), f"a {plan.baseM}x{plan.baseN} block on this chip"),
        (plan.baseK < matmul.k and step_bytes not in STEP_BYTES, f"K steps of {step_bytes} B"),
        (plan.dbL0C == 2, "two L0C buffers"),
        (plan.l1BufferNum == 4, "four L1 stages"),
        (work.walk.rounds == 1 and plan.mTailCnt * plan.nTailCnt > 1, "the gain of splitting a single round"),
        (
            INPUT_TYPES[matmul.dtype].bytes_of(shortest_row) < SHORT_ROW_BYTES,
            f"rows under {SHORT_ROW_BYTES} B",
        ),
        (min(plan.baseM, plan.baseN) < INPUT_TYPES[matmul.dtype].strip, "a block side under 32 B"),
        (matmul.dtype not in coverage.dtypes, matmul.dtype),
        (matmul.trans_a, "a transposed A"),
        (matmul.batch > 1, "a batch"),
        (name not in coverage.profiles, "this chip (its constants come from its family)"),
    )
    unmeasured = [words for applies, words in gaps if applies]
    return "unmeasured: " + ", ".join(unmeasured) if unmeasured else "like the measured plans"


def _block_is_covered(problem: AscendProblem, plan: Plan, coverage: Coverage) -> bool:
    """Blocks that the matrix clips to the same size are the same block."""

    def clipped(base_m: int, base_n: int) -> tuple[int, int]:
        return min(base_m, problem.matmul.m), min(base_n, problem.matmul.n)

    return any(clipped(*block) == clipped(plan.baseM, plan.baseN) for block in coverage.blocks)

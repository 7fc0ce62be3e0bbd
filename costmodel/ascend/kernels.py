"""What each kernel can be told to do, what it then runs, and which of CANN's operators it stands for."""

from dataclasses import dataclass, replace
from functools import lru_cache

from tilesat.costmodel.algebra import round_up
from tilesat.costmodel.ascend.dtypes import INPUT_TYPES
from tilesat.costmodel.ascend.plan import (
    FRACTAL,
    TEMPLATE_LABELS,
    AscendProblem,
    Dequant,
    Layout,
    Plan,
    Strategy,
    Template,
)
from tilesat.costmodel.cells import priced_as

KERNELS = ("matmul-v3", "matmul-api", "catlass", "triton", "cannbot")
MATMUL_V3, MATMUL_API, CATLASS, TRITON, CANNBOT = KERNELS
OTHER_KERNELS = "--kernel matmul-api or catlass"
_MATMUL_V3_TYPES = ("fp16", "bf16", "fp32", "hf32")
_FLOATS = ("fp16", "bf16", "fp32")
MDL_TEMPLATES = (Template.MDL, Template.SPECIAL_MDL)


@dataclass(frozen=True)
class Abilities:
    """What one kernel can do for one problem. The defaults are those of the plainest kernel."""

    # baseK must be a multiple of the first, and baseM and baseN of the second.
    base_k_multiple: int
    block_multiple: int = FRACTAL
    strategies: tuple[Strategy, ...] = (Strategy.BASIC,)
    independent_steps: bool = False
    # If false, each transfer to L1 moves one base block, whatever the steps are.
    loads_many_steps: bool = True
    takes_edge_blocks: bool = True
    most_stages: int = 2
    splits_last_round: bool = False
    # The kernel's scheduler computes the split of the last round, so a plan cannot choose it.
    computes_split: bool = False
    writes_through_ub: bool = False
    stacks_flag_on_two_buffers: bool = False
    # UnitFlag is compiled in. The kernel accepts any dbL0C, but uses one buffer.
    always_flags: bool = False
    # The operator also has the two split-K kernels.
    splits_k: bool = False
    # The vector cores first rewrite an operand as NZ if MTE2 would load its rows slowly.
    converts_odd_rows: bool = False
    # The kernel cuts C into parts whose operands fit L2, and finishes each part before the next.
    tiles_l2: bool = False
    bias_slots: int = 1
    # How many times the kernel allocates each L0C buffer.
    l0c_copies: int = 1
    reserved_l1_bytes: int = 0
    # An operand that stays in L1 is padded to whole base blocks, and not only to whole fractals.
    pads_resident_blocks: bool = False
    # One vector core takes all of a block's rows from UB, where two usually share them.
    has_one_ub_core: bool = False
    # Why the kernel cannot use UnitFlag on this problem, as the end of "unit_flag=1 ...".
    flag_refusal: str = ""
    # The compiler accepts UnitFlag, but builds the same program with and without it.
    ignores_flag: bool = False
    # The user gives one length for a load, BLOCK_K, which the compiler cuts into MMADs.
    chooses_base_k: bool = False
    # The kernel adds a bias as one more product, of a block of ones and the bias. This is that product's K.
    bias_depth: int = 0
    # Offsets within a block are signed integers of this many bits.
    offset_bits: int = 0
    # The words that follow the kernel's name in the message of a broken rule.
    setting: str = ""
    # The part of the problem that the kernel cannot express, as a message.
    lacks: str = ""


def is_950(problem: AscendProblem) -> bool:
    """Whether the core is the 950's and not the 910B's, also under a profile of another name."""
    return problem.chip.architecture == "ascend-950"


def scales_in_fixpipe(problem: AscendProblem) -> bool:
    """Fixpipe itself can scale int32 sums only by column, and only into fp16 or int8."""
    matmul, by_column = problem.matmul, problem.options.dequant == Dequant.CHANNEL
    return matmul.dtype == "int8" and (
        matmul.out_dtype == "int8" or (matmul.out_dtype == "fp16" and by_column)
    )


def dequantises_on_vector_cores(problem: AscendProblem) -> bool:
    matmul = problem.matmul
    return matmul.dtype == "int8" and matmul.out_dtype != "int32" and not scales_in_fixpipe(problem)


@lru_cache(maxsize=256)
def abilities(problem: AscendProblem) -> Abilities:
    kernel = _ABILITIES_OF_KERNEL[problem.kernel](problem)
    if problem.options.group_rows:
        # The rows of the groups are known only on the device, so the host can only deal whole blocks.
        return replace(kernel, strategies=(Strategy.BASIC,), splits_last_round=False)
    return kernel


def as_run(problem: AscendProblem, plan: Plan) -> Plan:
    """The plan without what the kernel ignores. An unaligned baseK costs the same as the next aligned one."""
    kernel = abilities(problem)
    ignored = {} if kernel.loads_many_steps else {"stepKa": 1, "stepKb": 1}
    ignored |= {"dbL0C": 1} if kernel.always_flags else {}
    ignored |= {"unit_flag": 0} if kernel.ignores_flag else {}
    return replace(plan, baseK=round_up(plan.baseK, kernel.base_k_multiple), **ignored)


def _base_k_multiple(problem: AscendProblem) -> int:
    return max(INPUT_TYPES[problem.matmul.dtype].k_alignment, FRACTAL)


def _api_base_k_multiple(problem: AscendProblem) -> int:
    """The Matmul API moves 32-bit types in units of 8, but only with K contiguous in both operands."""
    matmul = problem.matmul
    in_half_fractals = not matmul.trans_a and matmul.trans_b
    return INPUT_TYPES[matmul.dtype].k_alignment if in_half_fractals else _base_k_multiple(problem)


def _matmul_v3(problem: AscendProblem) -> Abilities:
    has_one_ub_core = INPUT_TYPES[problem.matmul.dtype].bits == 16
    if not is_950(problem):
        # The 910B's operator is built on the Matmul API's MDL template, but reserves no L1 for messages.
        # Batches, groups and int8 belong to sister operators, of which only the basic kernel is known.
        is_own = (
            problem.matmul.batch == 1 and not problem.options.group_rows and problem.matmul.dtype != "int8"
        )
        return Abilities(
            base_k_multiple=_api_base_k_multiple(problem),
            independent_steps=True,
            always_flags=True,
            splits_k=is_own,
            converts_odd_rows=is_own,
            tiles_l2=is_own,
            has_one_ub_core=has_one_ub_core,
        )
    return Abilities(
        base_k_multiple=_base_k_multiple(problem),
        strategies=tuple(Strategy),
        most_stages=4,
        splits_last_round=problem.chip.splits_last_round,
        writes_through_ub=problem.chip.fixpipe_reaches_ub,
        stacks_flag_on_two_buffers=True,
        bias_slots=2,
        has_one_ub_core=has_one_ub_core,
    )


def _matmul_api(problem: AscendProblem) -> Abilities:
    template, matmul = problem.options.template, problem.matmul
    drops_flag = priced_as(matmul.dtype) == "mxfp8" and (matmul.trans_a or not matmul.trans_b)
    # IBShare keeps the shared operand in L1.
    full_loads = (Strategy.A_FULL_LOAD, Strategy.B_FULL_LOAD)
    return Abilities(
        base_k_multiple=_api_base_k_multiple(problem),
        strategies=full_loads if template == Template.IBSHARE else (Strategy.BASIC,),
        independent_steps=True,
        loads_many_steps=template in MDL_TEMPLATES,
        takes_edge_blocks=template != Template.BASIC_BLOCK,
        l0c_copies=2 if template == Template.SPECIAL_MDL else 1,
        reserved_l1_bytes=problem.chip.api_reserved_l1_bytes,
        pads_resident_blocks=True,
        flag_refusal=f"is ignored for mxfp8 in {MATMUL_API}, unless A is plain and B transposed" * drops_flag,
        setting=f" with the {TEMPLATE_LABELS[template]} template",
    )


def _catlass(problem: AscendProblem) -> Abilities:
    chip, matmul, kind = problem.chip, problem.matmul, INPUT_TYPES[problem.matmul.dtype]
    # For the 910B, CATLASS does not compile unless every side of a tile is a multiple of 32 B.
    side = FRACTAL if is_950(problem) else kind.strip
    # The kernels that split a round or write through UB take one matrix. The MX kernel splits only fp8.
    is_single = matmul.batch == 1
    return Abilities(
        base_k_multiple=_base_k_multiple(problem),
        block_multiple=max(side, FRACTAL),
        # The stages of A and B may total 8, or 7 with a bias, or 6 with Fixpipe's scales.
        most_stages=2 if matmul.bias or scales_in_fixpipe(problem) else 4,
        splits_last_round=chip.splits_last_round and is_single and matmul.dtype != "mxfp4",
        computes_split=True,
        writes_through_ub=chip.fixpipe_reaches_ub and is_single and not kind.scaled,
        flag_refusal=f"is not allowed for int8 in {CATLASS}" * (matmul.dtype == "int8"),
    )


def _triton(problem: AscendProblem) -> Abilities:
    matmul = problem.matmul
    # The exported `matmul` function has no argument for the result's type.
    is_int8 = (matmul.dtype, matmul.out_dtype) == ("int8", "int32")
    takes_types = is_int8 or matmul.out_dtype == matmul.dtype in _FLOATS
    lacks = _beyond_plain_kernel(
        problem, takes_types, "fp16, bf16 or fp32 into the same type, or int8 into int32"
    )
    if is_int8 and matmul.bias:
        lacks = "the triton kernel adds no bias to int8 products"
    return Abilities(
        base_k_multiple=_base_k_multiple(problem),
        ignores_flag=True,
        chooses_base_k=True,
        # The 910B's compiler cannot start a loop's sums from a bias, and adds one afterwards only on the
        # vector cores.
        bias_depth=FRACTAL,
        bias_slots=0,
        offset_bits=32,
        lacks=lacks,
    )


def _cannbot(problem: AscendProblem) -> Abilities:
    takes_types = {problem.matmul.dtype, problem.matmul.out_dtype} <= set(_FLOATS)
    return Abilities(
        base_k_multiple=_base_k_multiple(problem),
        most_stages=4,
        stacks_flag_on_two_buffers=True,
        bias_slots=2,
        lacks=_beyond_plain_kernel(problem, takes_types, "fp16, bf16 or fp32, into any of them"),
    )


def _beyond_plain_kernel(problem: AscendProblem, takes_types: bool, types: str) -> str:
    """Why a kernel that tilesat exports whole cannot run this problem; empty if it can."""
    matmul, options = problem.matmul, problem.options
    faults = {
        f"multiplies {types}; not {matmul.dtype} into {matmul.out_dtype}": not takes_types,
        "takes A as [m, k], so trans_a must be 0": matmul.trans_a,
        "takes B in the ND layout only": options.b_layout != Layout.ND,
        "has no grouped form, so group_rows must be empty": options.group_rows,
        "has no scales, so dequant must be left out": options.dequant == Dequant.TOKEN,
    }
    return next((f"the {problem.kernel} kernel {fault}" for fault, applies in faults.items() if applies), "")


_ABILITIES_OF_KERNEL = {
    MATMUL_V3: _matmul_v3,
    MATMUL_API: _matmul_api,
    CATLASS: _catlass,
    TRITON: _triton,
    CANNBOT: _cannbot,
}


def beyond_matmul_v3(problem: AscendProblem) -> str:
    """Why MatMulV3 would not run this row, and what would; empty if it would."""
    matmul = problem.matmul
    if problem.options.group_rows:
        return "MatMulV3 has no groups, so this row stands for GroupedMatmul"
    if matmul.dtype not in _MATMUL_V3_TYPES:
        return f"MatMulV3 lacks the quantised type {matmul.dtype}, so this row stands for QuantBatchMatmul"
    if matmul.batch > 1:
        return "MatMulV3 has no batch, so this row stands for BatchMatMulV3"
    if matmul.out_dtype not in (matmul.dtype, "fp32"):
        return (
            f"MatMulV3 writes its input type or fp32, not {matmul.out_dtype} from {matmul.dtype}, "
            "so this row stands for a kernel of your own"
        )
    return ""


def operator_warning(problem: AscendProblem) -> str:
    if problem.kernel != MATMUL_V3 or not (reason := beyond_matmul_v3(problem)):
        return ""
    return (
        f"{reason}, priced by MatMulV3's rules. No {'tiling struct' if is_950(problem) else 'bank'} can "
        f"apply its plan; for one that you can apply, solve with {OTHER_KERNELS}"
    )

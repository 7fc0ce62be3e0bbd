"""The hard rules of an Ascend plan: alignment, the chip's buffers, UnitFlag and the last round."""

from collections.abc import Callable, Mapping

from tilesat.costmodel.algebra import Value, ceil_div, maximum, negate, round_up, where
from tilesat.costmodel.ascend.dtypes import ACCUMULATOR_BYTES, INPUT_TYPES, OUTPUT_BYTES, l0c_bytes
from tilesat.costmodel.ascend.kernel_rules import kernel_rules
from tilesat.costmodel.ascend.kernels import abilities, scales_in_fixpipe
from tilesat.costmodel.ascend.plan import (
    FRACTAL,
    TEMPLATE_LABELS,
    AscendProblem,
    BlockPlan,
    Layout,
    Plan,
    Template,
)
from tilesat.costmodel.ascend.tiles import walk_of
from tilesat.costmodel.cells import priced_as
from tilesat.costmodel.column import Cell
from tilesat.costmodel.rule import Rule, broken, require

# The table format has no type for the bias, so there is room for the widest.
BIAS_BYTES = 4
# Fixpipe's scale for one column, which reaches it through L1.
SCALE_BYTES = 8
STREAMK_SLOT_FLOATS = 65536
STREAMK_UB_ROW_FLOATS = 32
FLAG_TEMPLATES = (Template.NORM, Template.IBSHARE, Template.MDL)
_AMOUNTS = "needs {needed} B; the chip has {available} B"


def rules(problem: AscendProblem, plan: Plan) -> list[Rule]:
    return [
        *_alignment_rules(problem, plan),
        *nz_rules(problem, plan),
        *buffer_rules(problem, plan),
        cores_rule(problem, plan),
        *kernel_rules(problem, plan),
        *_flag_rules(problem, plan.unit_flag, plan.dbL0C),
        *_last_round_rules(problem, plan),
        *_streamk_rules(plan),
    ]


def multiple_rule(field: str, value: Value, multiple: int, applies: Value = True) -> Rule:
    breach = f"{field}={{available}} is not a multiple of {multiple}; the next is {{needed}}"
    return Rule(f"{field} alignment", ceil_div(value, multiple) * multiple, value, breach, applies)


def _alignment_rules(problem: AscendProblem, plan: Plan) -> list[Rule]:
    kernel = abilities(problem)
    is_whole_slice = plan.is_streamk & (plan.baseK == plan.skSingleCoreK)
    may_be_ragged = False if INPUT_TYPES[problem.matmul.dtype].scaled else is_whole_slice
    return [
        multiple_rule("baseM", plan.baseM, kernel.block_multiple),
        multiple_rule("baseN", plan.baseN, kernel.block_multiple),
        multiple_rule("baseK", plan.baseK, kernel.base_k_multiple, negate(may_be_ragged)),
    ]


def nz_rules(problem: AscendProblem, plan: BlockPlan) -> list[Rule]:
    """A load cannot cut the strips of a plain NZ weight, which are 32 B wide."""
    if problem.options.b_layout != Layout.NZ or problem.matmul.trans_b:
        return []
    rule = multiple_rule("baseN", plan.baseN, INPUT_TYPES[problem.matmul.dtype].strip)
    return [rule._replace(name="NZ strips", applies=plan.baseN < problem.matmul.n)]


def cores_rule(problem: AscendProblem, plan: BlockPlan) -> Rule:
    breach = "usedCoreNum needs {needed} cube cores; the chip has {available}"
    return Rule("cores", plan.usedCoreNum, problem.chip.cores, breach)


def _padded_base_k(problem: AscendProblem, plan: BlockPlan) -> Value:
    return round_up(plan.baseK, abilities(problem).base_k_multiple)


def l1_bytes(problem: AscendProblem, plan: Plan) -> Value:
    matmul, kind = problem.matmul, INPUT_TYPES[problem.matmul.dtype]
    padded_m, padded_n = round_up(matmul.m, FRACTAL), round_up(matmul.n, FRACTAL)
    padded_k = round_up(matmul.k, max(FRACTAL, kind.k_alignment))
    kernel = abilities(problem)
    if kernel.pads_resident_blocks:
        padded_m, padded_n = round_up(matmul.m, plan.baseM), round_up(matmul.n, plan.baseN)
        padded_k = round_up(matmul.k, plan.baseK)
    # L1 holds the contiguous axis in strips of 32 B, which are wider than a fractal in types under 16 bits.
    a_strip = kind.strip if matmul.trans_a else 1
    b_strip = 1 if matmul.trans_b else kind.strip
    staged_k = _padded_base_k(problem, plan) * plan.l1BufferNum
    a_elements = where(
        plan.keeps_a,
        round_up(padded_m, a_strip) * padded_k,
        round_up(plan.baseM, a_strip) * staged_k * plan.stepKa,
    )
    b_elements = where(
        plan.keeps_b,
        round_up(padded_n, b_strip) * padded_k,
        round_up(plan.baseN, b_strip) * staged_k * plan.stepKb,
    )
    if matmul.bias and kernel.bias_depth:
        bias_stages = (plan.baseM + plan.baseN) * (kernel.bias_depth * plan.l1BufferNum)
        return kind.stored_bytes_of(a_elements + b_elements + bias_stages)
    # StreamK applies the size of its bias area, in bytes, as an offset in elements.
    bias_rows = plan.l1BufferNum * where(plan.is_streamk, max(1, kind.bits // 8), 1)
    bias_elements = where(plan.keeps_b, padded_n, plan.baseN * bias_rows) if matmul.bias else 0
    scale_bytes = plan.baseN * SCALE_BYTES if scales_in_fixpipe(problem) else 0
    return kind.stored_bytes_of(a_elements + b_elements) + bias_elements * BIAS_BYTES + scale_bytes


def shares_ub_rows(problem: AscendProblem, plan: Plan) -> Value:
    """Whether two vector cores share the rows of a 32-bit result."""
    return plan.is_streamk | (not abilities(problem).has_one_ub_core)


def _ub_block_bytes(problem: AscendProblem, plan: Plan) -> Value:
    out_bytes = OUTPUT_BYTES[problem.matmul.out_dtype]
    return plan.baseM * plan.baseN * where(shares_ub_rows(problem, plan), min(2, out_bytes), out_bytes)


def ub_buffers(problem: AscendProblem, plan: Plan) -> Value:
    """The struct's ubDB: 2 if the block fits UB as fp32, and twice as it is stored."""
    needed = maximum(ACCUMULATOR_BYTES * plan.baseM * plan.baseN, 2 * _ub_block_bytes(problem, plan))
    return where((needed <= problem.chip.ub_bytes) & negate(plan.is_streamk), 2, 1)


def buffer_rules(problem: AscendProblem, plan: Plan) -> list[Rule]:
    l1_words = "{l1BufferNum} stages" + " and Fixpipe's scales" * scales_in_fixpipe(problem)
    return [
        *block_rules(problem, plan, l1_bytes(problem, plan), l1_words),
        Rule(
            "UB",
            ub_buffers(problem, plan) * _ub_block_bytes(problem, plan),
            problem.chip.ub_bytes,
            "output=ub with a {baseM}x{baseN} block " + _AMOUNTS,
            plan.through_ub,
        ),
    ]


def block_rules(problem: AscendProblem, plan: BlockPlan, in_l1_bytes: Value, l1_words: str) -> list[Rule]:
    """The buffers of the cube core. `l1_words` names what else, beside block and steps, fills L1."""
    chip, matmul, kernel = problem.chip, problem.matmul, abilities(problem)
    # L0A and L0B are always two halves.
    row_bytes = 2 * INPUT_TYPES[matmul.dtype].bytes_of(_padded_base_k(problem, plan))
    l0c_note = ", allocated twice by the special-mdl template," * (kernel.l0c_copies == 2)
    l1_note = f" after the {kernel.reserved_l1_bytes} B that the Matmul API reserves (api_reserved_l1_bytes)"
    return [
        Rule("L0A", plan.baseM * row_bytes, chip.l0a_bytes, _l0_breach("baseM")),
        Rule("L0B", plan.baseN * row_bytes, chip.l0b_bytes, _l0_breach("baseN")),
        Rule(
            "L0C",
            l0c_bytes(plan.baseM, plan.baseN, plan.dbL0C * kernel.l0c_copies),
            chip.l0c_bytes,
            "dbL0C={dbL0C} with a {baseM}x{baseN} block" + f"{l0c_note} {_AMOUNTS}",
        ),
        Rule(
            "L1",
            in_l1_bytes,
            chip.l1_bytes - kernel.reserved_l1_bytes,
            "{strategy} with a {baseM}x{baseN}x{baseK} block, steps {stepKa}/{stepKb}, "
            + f"{l1_words} {_AMOUNTS}{l1_note if kernel.reserved_l1_bytes else ''}",
            margin=kernel.reserved_l1_bytes,
        ),
        Rule(
            "bias table",
            plan.baseN * (kernel.bias_slots * ACCUMULATOR_BYTES),
            chip.bias_table_bytes,
            "baseN={baseN} with a bias " + _AMOUNTS,
            matmul.bias,
        ),
    ]


def _l0_breach(field: str) -> Callable[[Mapping[str, Cell]], str]:
    def breach(cells: Mapping[str, Cell]) -> str:
        needed, available = int(str(cells["needed"])), int(str(cells["available"]))
        return (
            f"{field}={cells[field]} with baseK={cells['baseK']} needs {needed} B ({needed // 2} B in each "
            f"of two halves); the chip has {available} B ({available // 2} B a half)"
        )

    return breach


def allows_flag(problem: AscendProblem, l0c_buffers: int) -> bool:
    return not broken(_flag_rules(problem, 1, l0c_buffers))


def _flag_rules(problem: AscendProblem, unit_flag: Value, l0c_buffers: Value) -> list[Rule]:
    options, name, kernel = problem.options, problem.kernel, abilities(problem)
    exclusions = (
        (
            "template",
            options.template in FLAG_TEMPLATES,
            f"needs the norm, ibshare or mdl template, not {TEMPLATE_LABELS[options.template]}",
        ),
        ("l1_to_gm", not options.l1_to_gm, "cannot be used in a kernel that also copies from L1 to GM"),
        ("l0c_accumulate", not options.l0c_accumulate, "cannot be used when several calls add up in L0C"),
        (priced_as(problem.matmul.dtype), not kernel.flag_refusal, kernel.flag_refusal),
        (
            "dbL0C",
            (l0c_buffers == 1) | kernel.stacks_flag_on_two_buffers | kernel.always_flags,
            f"and dbL0C=2 exclude each other in {name}",
        ),
    )
    return [
        require(f"UnitFlag and {subject}", allowed, f"unit_flag=1 {breach}", unit_flag == 1)
        for subject, allowed, breach in exclusions
    ]


def _last_round_rules(problem: AscendProblem, plan: Plan) -> list[Rule]:
    walk, tail_pieces = walk_of(problem, plan), plan.mTailCnt * plan.nTailCnt
    is_cut = plan.is_streamk | (tail_pieces > 1)
    return [
        require(
            "full load of A",
            plan.mTailCnt == 1,
            "a core keeps all of A, so mTailCnt must be 1, not {mTailCnt}",
            plan.keeps_a,
        ),
        require(
            "full load of B",
            plan.nTailCnt == 1,
            "a core keeps all of B, so nTailCnt must be 1, not {nTailCnt}",
            plan.keeps_b,
        ),
        require(
            "partial last round",
            walk.last_tiles < plan.usedCoreNum,
            "{baseM}x{baseN} blocks fill every round of {usedCoreNum} cores, so nothing is left to split",
            is_cut,
        ),
        Rule(
            "last round",
            walk.last_tiles * tail_pieces * walk.k_slices,
            plan.usedCoreNum,
            "the pieces of its {baseM}x{baseN} tiles need {needed} cores; usedCoreNum is {available}",
            is_cut,
        ),
    ]


def _streamk_rules(plan: Plan) -> list[Rule]:
    # Slices are fp32 whatever the types are, and UB takes fp32 in padded rows.
    row_floats = where(plan.through_ub, round_up(plan.baseN, STREAMK_UB_ROW_FLOATS), plan.baseN)
    fixed_fields = (("l1BufferNum", 2), ("dbL0C", 1), ("mTailCnt", 1), ("nTailCnt", 1))
    return [
        *(
            require(
                f"StreamK {field}",
                getattr(plan, field) == value,
                f"streamk runs with {field}={value}, not {{{field}}}",
                plan.is_streamk,
            )
            for field, value in fixed_fields
        ),
        Rule(
            "StreamK workspace",
            plan.baseM * row_floats,
            STREAMK_SLOT_FLOATS,
            "a {baseM}x{baseN} block needs {needed} floats; a slot has {available}",
            plan.is_streamk,
        ),
    ]

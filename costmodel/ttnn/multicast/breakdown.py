"""A 1D or 2D config in words, and what its time rests on."""

import math

from tilesat.costmodel.ttnn.breakdown import Description, padding_note
from tilesat.costmodel.ttnn.evidence import ALL_IN_DRAM, BF16_ON_BLACKHOLE, evidence
from tilesat.costmodel.ttnn.multicast.plan import Plan
from tilesat.costmodel.ttnn.options import TtnnProblem
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.timing import Timing
from tilesat.costmodel.ttnn.work import Work

SWEPT = (
    *BF16_ON_BLACKHOLE,
    *ALL_IN_DRAM,
    *("bf16 B", "bfp8_b B", "bfp4_b B", "LoFi", "HiFi2", "HiFi4", "trans_b", "silu"),
    *("l1_interleaved A", "l1_interleaved B", "l1_interleaved output"),
    *("dram_width_sharded B", "l1_width_sharded output"),
)


def describe(problem: TtnnProblem, work: Work, plan: Plan, timing: Timing) -> Description:
    notes = {
        "cores": _cores_note(problem, work, plan),
        "blocks": _blocks_note(work, plan),
        "padding": _padding_note(problem, work, plan),
    }
    return Description(_evidence(problem, work, plan, timing), notes)


def _evidence(problem: TtnnProblem, work: Work, plan: Plan, timing: Timing) -> str:
    several_blocks = plan.per_core_M * plan.per_core_N > plan.out_block_h * plan.out_block_w
    write_bound = several_blocks and timing.busy_ps["output writes"] > timing.busy_ps["compute"]
    unswept = {
        "transpose_mcast": plan.transpose_mcast,
        "2d in several blocks whose writes outlast compute": plan.is_kind(Kind.MCAST_2D) and write_bound,
        "a core's block past the matrix": plan.per_core_M > work.mt or plan.per_core_N > work.nt,
    }
    return evidence(problem, work, SWEPT, unswept)


def _cores_note(problem: TtnnProblem, work: Work, plan: Plan) -> str:
    shared = {
        Kind.MCAST_2D: "A and B are both multicast",
        Kind.MCAST_IN0: "A is multicast and each core reads its own B",
        Kind.MCAST_IN1: "B is multicast and each core reads its own A",
    }
    return (
        f"{plan.cores(work)} of {math.prod(problem.chip.grid)}, {plan.cores_m(work)} along M by "
        f"{plan.cores_n(work)} along N; {shared[Kind(plan.config_kind)]}"
    )


def _blocks_note(work: Work, plan: Plan) -> str:
    blocks_m, blocks_n = plan.per_core_M // plan.out_block_h, plan.per_core_N // plan.out_block_w
    return (
        f"{blocks_m}x{blocks_n} output blocks a core, each in {work.k_blocks(plan.in0_block_w)} K block(s); "
        f"A is read {blocks_n}x and B {blocks_m}x"
    )


def _padding_note(problem: TtnnProblem, work: Work, plan: Plan) -> str:
    edges = [
        f"the last core along {name} has {tiles % per_core} of {per_core} tiles"
        for name, tiles, per_core in (("M", work.mt, plan.per_core_M), ("N", work.nt, plan.per_core_N))
        if tiles % per_core
    ]
    products = plan.cores(work) * plan.per_core_M * plan.per_core_N * work.kt * work.batch
    return padding_note(problem, products, *edges)

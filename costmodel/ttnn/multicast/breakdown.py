"""A 1D or 2D config in words, and what its time rests on."""

import math

from tilesat.costmodel.tensix import FIDELITIES
from tilesat.costmodel.ttnn.breakdown import Description, padding_note
from tilesat.costmodel.ttnn.multicast.plan import Plan
from tilesat.costmodel.ttnn.options import TtnnProblem
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.timing import Timing
from tilesat.costmodel.ttnn.work import Work

# What the published sweeps span.
SWEPT_DTYPE = "bf16"
SWEPT_FIDELITY = "HiFi4"
SWEPT_BANKS = 8
SWEPT_LEAST_MT = 4


def describe(problem: TtnnProblem, work: Work, plan: Plan, timing: Timing) -> Description:
    notes = {
        "cores": _cores_note(problem, work, plan),
        "blocks": _blocks_note(work, plan),
        "padding": _padding_note(problem, work, plan),
    }
    return Description(_evidence(problem, work, plan, timing), notes)


def _evidence(problem: TtnnProblem, work: Work, plan: Plan, timing: Timing) -> str:
    chip, matmul = problem.chip, problem.matmul
    fidelity = FIDELITIES[problem.options.fidelity]
    dtypes = dict.fromkeys((matmul.dtype, matmul.b_dtype, matmul.out_dtype))
    several_blocks = plan.per_core_M * plan.per_core_N > plan.out_block_h * plan.out_block_w
    busy = timing.busy_ps
    write_bound = busy["output writes"] > max(busy["compute"], busy["in0 loads"], busy["in1 loads"])
    unswept = {
        "Wormhole": not chip.ttnn_swept,
        f"{chip.banks} DRAM banks": chip.ttnn_swept and chip.banks != SWEPT_BANKS,
        **{dtype: dtype != SWEPT_DTYPE for dtype in dtypes},
        fidelity: fidelity != SWEPT_FIDELITY,
        f"m under {SWEPT_LEAST_MT} tiles": work.mt < SWEPT_LEAST_MT,
        "a batch": work.batch > 1,
        "trans_a": matmul.trans_a,
        "a bias": matmul.bias,
        "transpose_mcast": plan.transpose_mcast,
        "2d in several blocks limited by writes": plan.is_kind(Kind.MCAST_2D)
        and several_blocks
        and write_bound,
        "a core's block past the matrix": plan.per_core_M > work.mt or plan.per_core_N > work.nt,
    }
    gaps = [name for name, applies in unswept.items() if applies]
    if gaps:
        return f"no card sweep covers {', '.join(gaps)}"
    return f"card sweeps cover {SWEPT_DTYPE} at {SWEPT_FIDELITY} on Blackhole"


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

"""The full account of one legal plan: its limits, what it rests on, and the plan in words."""

import math

from tilesat.costmodel.algebra import PS_PER_US, ps_per_byte, round_up
from tilesat.costmodel.cost import Buffer, Cost, Roofline
from tilesat.costmodel.tensix import FIDELITIES, TILE, padded_cells
from tilesat.costmodel.ttnn.kernel_config import accuracy_warning
from tilesat.costmodel.ttnn.plan import Kind, Plan, TtnnProblem
from tilesat.costmodel.ttnn.rules import l1_bytes
from tilesat.costmodel.ttnn.time import Timing, timing
from tilesat.costmodel.ttnn.work import Work

# What the published sweeps span.
SWEPT_DTYPE = "bf16"
SWEPT_FIDELITY = "HiFi4"
SWEPT_BANKS = 8
SWEPT_LEAST_MT = 4


def account(problem: TtnnProblem, plan: Plan) -> Cost:
    chip, work = problem.chip, Work.of(problem)
    times = timing(chip, work, plan)
    busy_ps = {
        "compute": times.compute,
        "in0 loads": times.in0,
        "in1 loads": times.in1,
        "output writes": times.write,
        "dram": times.dram,
        "launch": times.launch,
        **({"bias op": times.bias_op} if work.adds_bias_apart else {}),
    }
    roofline = _roofline(problem, work)
    used_bytes = l1_bytes(work, plan)
    return Cost(
        time_ps=times.total,
        roofline=roofline,
        utilization=_peak_ps(problem, work, problem.matmul.macs / TILE**3) / times.total,
        limited_by=max(busy_ps, key=busy_ps.__getitem__),
        evidence=_evidence(problem, work, plan, times),
        busy_ps=busy_ps,
        buffers=(Buffer("L1", used_bytes, work.free_l1_bytes),),
        cells={
            "l1_bytes": used_bytes,
            "device_grid": "{}x{}".format(*chip.grid),
            "dram_banks": chip.banks,
            **padded_cells(problem.matmul),
            "warning": accuracy_warning(problem) or None,
        },
        notes=_notes(problem, work, plan, roofline),
    )


def _peak_ps(problem: TtnnProblem, work: Work, tile_products: float) -> float:
    chip = problem.chip
    cycles = tile_products * work.phases * chip.ttnn_phase_cycles / math.prod(chip.grid)
    return float(cycles * PS_PER_US / chip.clock_mhz)


def _roofline(problem: TtnnProblem, work: Work) -> Roofline:
    chip = problem.chip
    memory_bytes = work.batch * (
        work.mt * work.kt * work.a_tile_bytes
        + work.kt * work.nt * work.b_tile_bytes
        + work.mt * work.nt * work.out_tile_bytes
    )
    # A profile may be given a running rate above the documented peak; the floor must stay a floor.
    peak_gbps = max(chip.ttnn_dram_peak_gbps, chip.ttnn_dram_gbps) * chip.banks
    return Roofline(
        compute_ps=int(_peak_ps(problem, work, work.batch * work.mt * work.kt * work.nt)),
        memory_ps=int(memory_bytes * ps_per_byte(peak_gbps)),
        memory_bytes=memory_bytes,
    )


def _evidence(problem: TtnnProblem, work: Work, plan: Plan, times: Timing) -> str:
    chip, matmul = problem.chip, problem.matmul
    fidelity = FIDELITIES[problem.options.fidelity]
    dtypes = dict.fromkeys((matmul.dtype, matmul.b_dtype, matmul.out_dtype))
    several_blocks = plan.per_core_M * plan.per_core_N > plan.out_block_h * plan.out_block_w
    write_bound = times.write > max(times.compute, times.in0, times.in1)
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


def _notes(problem: TtnnProblem, work: Work, plan: Plan, roofline: Roofline) -> tuple[tuple[str, str], ...]:
    notes = {
        "cores": _cores_note(problem, work, plan),
        "blocks": _blocks_note(work, plan),
        "padding": _padding_note(problem, work, plan),
        "warning": "; ".join(filter(None, [accuracy_warning(problem), _capacity_note(problem, roofline)])),
    }
    return tuple((label, text) for label, text in notes.items() if text)


def _cores_note(problem: TtnnProblem, work: Work, plan: Plan) -> str:
    shared = {
        Kind.MCAST_2D: "A and B are both multicast",
        Kind.MCAST_IN0: "A is multicast and each core reads its own B",
        Kind.MCAST_IN1: "B is multicast and each core reads its own A",
    }
    return (
        f"{work.cores(plan)} of {math.prod(problem.chip.grid)}, {work.cores_m(plan)} along M by "
        f"{work.cores_n(plan)} along N; {shared[Kind(plan.config_kind)]}"
    )


def _blocks_note(work: Work, plan: Plan) -> str:
    blocks_m, blocks_n = plan.per_core_M // plan.out_block_h, plan.per_core_N // plan.out_block_w
    return (
        f"{blocks_m}x{blocks_n} output blocks a core, each in {work.k_blocks(plan)} K block(s); "
        f"A is read {blocks_n}x and B {blocks_m}x"
    )


def _padding_note(problem: TtnnProblem, work: Work, plan: Plan) -> str:
    matmul = problem.matmul
    parts = [
        f"{name} pads from {size} to {round_up(size, TILE)}"
        for name, size in (("m", matmul.m), ("k", matmul.k), ("n", matmul.n))
        if size % TILE
    ]
    parts += [
        f"the last core along {name} has {tiles % per_core} of {per_core} tiles"
        for name, tiles, per_core in (("M", work.mt, plan.per_core_M), ("N", work.nt, plan.per_core_N))
        if tiles % per_core
    ]
    computed_macs = work.cores(plan) * plan.per_core_M * plan.per_core_N * work.kt * work.batch * TILE**3
    return (
        "; ".join([*parts, f"{1 - matmul.macs / computed_macs:.1%} of the work is padding"]) if parts else ""
    )


def _capacity_note(problem: TtnnProblem, roofline: Roofline) -> str:
    dram_bytes = problem.chip.banks * problem.chip.bank_bytes
    if roofline.memory_bytes <= dram_bytes:
        return ""
    return f"the tensors take {roofline.memory_bytes} B; the card's DRAM holds {dram_bytes} B"

"""The cost breakdown of one legal plan, of any family: its busy times, its roofline and its notes."""

import math
from collections.abc import Mapping

from tilesat.costmodel.algebra import PS_PER_US, ps_per_byte, round_up
from tilesat.costmodel.cost import Buffer, Cost, Roofline
from tilesat.costmodel.tensix import TILE, padded_cells
from tilesat.costmodel.ttnn.kernel_config import accuracy_warning
from tilesat.costmodel.ttnn.options import TtnnProblem
from tilesat.costmodel.ttnn.rules import L1Use
from tilesat.costmodel.ttnn.timing import Timing
from tilesat.costmodel.ttnn.work import Work, is_in_l1


def cost_breakdown(
    problem: TtnnProblem, work: Work, timing: Timing, use: L1Use, words: Mapping[str, str]
) -> Cost:
    chip, roofline, warning = problem.chip, _roofline(problem, work), accuracy_warning(problem)
    busy_ps = {name: time_ps for name, time_ps in timing.busy_ps.items() if time_ps}
    tensor_bytes = use.shard_bytes + work.interleaved_l1_bytes
    notes = {
        **words,
        "warning": "; ".join(filter(None, [warning, _capacity_note(problem, roofline)])),
    }
    return Cost(
        time_ps=timing.total_ps,
        roofline=roofline,
        utilization=_peak_ps(problem, work, problem.matmul.macs / TILE**3) / timing.total_ps,
        limited_by=max(busy_ps, key=busy_ps.__getitem__),
        busy_ps=busy_ps,
        buffers=(Buffer("L1", use.buffer_bytes + tensor_bytes, work.l1_capacity_bytes),),
        cells={
            "l1_bytes": use.buffer_bytes,
            "l1_tensor_bytes": tensor_bytes,
            "device_grid": "{}x{}".format(*chip.grid),
            "dram_banks": chip.banks,
            **padded_cells(problem.matmul),
            "warning": warning or None,
        },
        notes=tuple((label, text) for label, text in notes.items() if text),
    )


def padding_note(problem: TtnnProblem, computed_products: int, *own_parts: str) -> str:
    """`computed_products` counts the tile products of all cores; `own_parts` say where the plan pads."""
    matmul = problem.matmul
    sizes = {"m": matmul.m, "k": matmul.k, "n": matmul.n}
    parts = [
        f"{name} pads from {size} to {round_up(size, TILE)}" for name, size in sizes.items() if size % TILE
    ]
    parts += own_parts
    share = 1 - matmul.macs / (computed_products * TILE**3)
    return "; ".join([*parts, f"{share:.1%} of the work is padding"]) if parts else ""


def _peak_ps(problem: TtnnProblem, work: Work, tile_products: float) -> float:
    chip = problem.chip
    cycles = tile_products * work.phases * chip.ttnn_phase_cycles / math.prod(chip.grid)
    return float(cycles * PS_PER_US / chip.clock_mhz)


def _roofline(problem: TtnnProblem, work: Work) -> Roofline:
    chip = problem.chip
    tensors = (
        (work.in0_mem, work.a_matrices * work.mt * work.kt * work.a_tile_bytes),
        (work.in1_mem, (work.batch if work.batched_b else 1) * work.kt * work.nt * work.b_tile_bytes),
        (work.out_mem, work.batch * work.mt * work.nt * work.out_tile_bytes),
    )
    memory_bytes = sum(size_bytes for layout, size_bytes in tensors if not is_in_l1(layout))
    # A profile may be given a running rate above the documented peak; the floor must stay a floor.
    peak_gbps = max(chip.ttnn_dram_peak_gbps, chip.ttnn_dram_gbps) * chip.banks
    return Roofline(
        compute_ps=int(_peak_ps(problem, work, work.batch * work.mt * work.kt * work.nt)),
        memory_ps=int(memory_bytes * ps_per_byte(peak_gbps)),
        memory_bytes=memory_bytes,
    )


def _capacity_note(problem: TtnnProblem, roofline: Roofline) -> str:
    dram_bytes = problem.chip.banks * problem.chip.bank_bytes
    if roofline.memory_bytes <= dram_bytes:
        return ""
    return f"the tensors take {roofline.memory_bytes} B; the card's DRAM holds {dram_bytes} B"

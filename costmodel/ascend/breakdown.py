"""The breakdown of one legal plan: its limits, its two credits, and the plan in words."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from tilesat.costmodel.algebra import PS_PER_US, ps_per_byte, round_up, scale
from tilesat.costmodel.ascend import single_core_time, split_k, split_k_time
from tilesat.costmodel.ascend.dtypes import INPUT_TYPES, ps_of
from tilesat.costmodel.ascend.groups import total_rows
from tilesat.costmodel.ascend.kernels import as_run, operator_warning
from tilesat.costmodel.ascend.operands import footprint_of
from tilesat.costmodel.ascend.pipes import conversion_ps
from tilesat.costmodel.ascend.plan import FRACTAL, AscendProblem, BlockPlan, Plan
from tilesat.costmodel.ascend.rules import buffer_rules
from tilesat.costmodel.ascend.single_core_split_k import SingleCorePlan, rectangles_of
from tilesat.costmodel.ascend.single_core_time import SingleCoreWork
from tilesat.costmodel.ascend.split_k import SplitKPlan
from tilesat.costmodel.ascend.split_k_time import SplitKWork
from tilesat.costmodel.ascend.time import CoreWork, core_work, launch_ps, reduction_ps, total_ps
from tilesat.costmodel.cost import Buffer, Cost, Roofline
from tilesat.costmodel.rule import Rule

PIPES = ("cube", "mte1", "mte2", "fixpipe")
_RESERVED_L1 = "the plan fills the top of L1, which is safe only in a kernel that uses no vector core"
PlanT = TypeVar("PlanT", bound=BlockPlan)


def breakdown(problem: AscendProblem, plan: Plan) -> Cost:
    work, run = core_work(problem, plan), as_run(problem, plan)

    def on_core(pipe: str) -> int:
        return int((work.blocks - 1) * getattr(work.steady, pipe) + getattr(work.last, pipe))

    busy_ps = {
        "cube": on_core("cube_ps"),
        "mte1": on_core("mte1_ps"),
        "mte2": on_core("load_ps") + work.resident_load_ps,
        "fixpipe": on_core("fixpipe_ps"),
        **_memory_ps(work.traffic.l2_ps, work.traffic.hbm_ps, work.traffic.memory_ps),
        "launch": launch_ps(problem),
        **_present(
            handshake=on_core("feed_ps") * (on_core("feed_ps") > max(on_core("cube_ps"), on_core("mte1_ps"))),
            scalar=on_core("scalar_ps"),
            vector=on_core("vector_ps") + conversion_ps(problem, plan.usedCoreNum),
            reduction=reduction_ps(problem, run, work.walk),
        ),
    }
    words = _work_in_words(plan, work)
    return _cost(
        problem, run, lambda each: total_ps(problem, each, work), busy_ps, buffer_rules(problem, plan), words
    )


def _sweeps_busy_ps(
    problem: AscendProblem, work: SplitKWork | SingleCoreWork, sweeps: int, **extras_ps: int
) -> dict[str, int]:
    """The busy time of each pipe and of the memory, for a core that takes `sweeps` chunks of K."""

    def on_core(pipe: str) -> int:
        return int((sweeps - 1) * getattr(work.whole, pipe) + getattr(work.last, pipe))

    written_ps, added_ps = (split_k_time.output_ps(problem, work.whole, adds) for adds in (False, True))
    return {
        "cube": on_core("cube_ps"),
        "mte1": on_core("mte1_ps"),
        "mte2": on_core("streamed_load_ps") + on_core("held_load_ps"),
        "fixpipe": written_ps + (sweeps - 1) * added_ps,
        **_memory_ps(work.l2_ps, work.hbm_ps, work.memory_ps),
        "launch": ps_of(problem.chip.launch_us),
        **_present(scalar=on_core("scalar_ps"), **extras_ps),
    }


def split_k_breakdown(problem: AscendProblem, plan: SplitKPlan) -> Cost:
    work = split_k_time.work_of(problem, plan)
    grid = work.grid
    vector_ps, sum_ps = (
        conversion_ps(problem, plan.usedCoreNum),
        split_k_time.reduction_ps(problem, plan, grid),
    )
    busy_ps = _sweeps_busy_ps(problem, work, grid.rounds, vector=vector_ps, reduction=sum_ps)
    work_words = (
        f"{_counted(grid.chunks, 'chunk')} of K in {_counted(grid.rounds, 'round')}, over "
        f"{_counted(grid.slabs, 'slab')} of C; L1 holds {'A' if plan.holds_a else 'B'}"
    )
    return _cost(
        problem,
        plan,
        lambda each: split_k_time.total_ps(problem, each, work),
        busy_ps,
        split_k.buffer_rules(problem, plan),
        work_words,
    )


def single_core_breakdown(problem: AscendProblem, plan: SingleCorePlan) -> Cost:
    rectangles = rectangles_of(problem, plan)
    work = single_core_time.work_of(problem, plan, rectangles)
    vector_ps = conversion_ps(problem, plan.usedCoreNum) + single_core_time.cast_ps(problem, plan)
    busy_ps = _sweeps_busy_ps(problem, work, work.chunks, vector=vector_ps)
    busy_ps["fixpipe"] += single_core_time.unaligned_rows_ps(problem, rectangles)
    work_words = (
        f"{_counted(rectangles.count, 'rectangle')} of {rectangles.height}x{rectangles.width}, each in "
        f"{_counted(work.bands, 'band')} and {_counted(work.chunks, 'chunk')} of K"
    )
    return _cost(
        problem,
        plan,
        lambda each: single_core_time.total_ps(problem, each, work),
        busy_ps,
        split_k.buffer_rules(problem, plan),
        work_words,
    )


def _present(**times_ps: int) -> dict[str, int]:
    return {name: time_ps for name, time_ps in times_ps.items() if time_ps}


def _memory_ps(l2_ps: int, hbm_ps: int, together_ps: int) -> dict[str, int]:
    """The delay that misses add to hits is shown as L2's time, unless HBM alone sets the time."""
    return {"l2": l2_ps if together_ps == hbm_ps else together_ps, "hbm": hbm_ps}


def _cost(
    problem: AscendProblem,
    plan: PlanT,
    price: Callable[[PlanT], int],
    busy_ps: dict[str, int],
    buffers: list[Rule],
    work_words: str,
) -> Cost:
    """The plan's time plus its two credits is the time that it would take with neither overlap."""
    time_ps, no_flag_ps = price(plan), price(replace(plan, unit_flag=0))
    neither_ps = price(replace(plan, dbL0C=1, unit_flag=0)) if plan.dbL0C == 2 else no_flag_ps
    double_buffer_us, unit_flag_us = (neither_ps - no_flag_ps) / PS_PER_US, (no_flag_ps - time_ps) / PS_PER_US
    roofline = _roofline(problem)
    fills_reserved_l1 = any(rule.margin and not rule.holds for rule in buffers)
    warning = "; ".join(filter(None, [operator_warning(problem), _RESERVED_L1 * fills_reserved_l1])) or None
    return Cost(
        time_ps=time_ps,
        roofline=roofline,
        utilization=roofline.compute_ps / time_ps,
        limited_by=max(busy_ps, key=busy_ps.__getitem__),
        busy_ps=busy_ps,
        buffers=tuple(Buffer(rule.name, rule.needed, rule.available) for rule in buffers if rule.applies),
        cells={
            **{f"{pipe}_us": busy_ps[pipe] / PS_PER_US for pipe in PIPES},
            "db_credit_us": double_buffer_us,
            "unit_flag_credit_us": unit_flag_us,
            **{f"padded_{name}": size for name, size in _padded_sizes(problem).items()},
            "warning": warning,
        },
        notes=(
            ("work", work_words),
            *_padding_notes(problem, plan),
            *_conversion_notes(problem, plan),
            *([("warning", warning)] if warning else []),
            ("credits", f"L0C double buffer {double_buffer_us:.2f} us, UnitFlag {unit_flag_us:.2f} us"),
        ),
    )


def _roofline(problem: AscendProblem) -> Roofline:
    chip, matmul, footprint = problem.chip, problem.matmul, footprint_of(problem)
    macs_per_ps = INPUT_TYPES[matmul.dtype].macs_per_cycle(chip) * chip.cores / chip.cycle_ps
    levels = (
        (footprint.least_hbm_bytes, chip.hbm_gb_s / chip.hbm_sustained_share),
        (footprint.a.size_bytes + footprint.b.size_bytes, chip.l2_gb_s),
    )
    memory_ps, memory_bytes = max((scale(size, ps_per_byte(gb_s)), size) for size, gb_s in levels)
    macs = total_rows(problem) * matmul.k * matmul.n
    return Roofline(max(1, int(macs / macs_per_ps)), memory_ps, memory_bytes)


def _work_in_words(plan: Plan, work: CoreWork) -> str:
    walk = work.walk
    words = f"{_counted(walk.tiles, 'tile')} in {_counted(walk.rounds, 'round')}"
    if walk.blocks_per_tile > 1:
        words += f", {walk.blocks_per_tile} blocks to a tile"
    if walk.k_slices > 1:
        return f"{words}; the last round cuts {walk.last_tiles} of them into {walk.k_slices} K slices each"
    if walk.pieces > 1:
        return f"{words}; the last round cuts {walk.last_tiles} of them {walk.m_pieces}x{walk.n_pieces}"
    return f"{words}; the last round keeps {walk.last_tiles} of {_counted(plan.usedCoreNum, 'core')} busy"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def _padded_sizes(problem: AscendProblem) -> dict[str, int]:
    alignments = {"m": FRACTAL, "k": INPUT_TYPES[problem.matmul.dtype].k_alignment, "n": FRACTAL}
    return {
        name: round_up(getattr(problem.matmul, name), alignment) for name, alignment in alignments.items()
    }


def _padding_notes(problem: AscendProblem, plan: BlockPlan) -> list[tuple[str, str]]:
    matmul, padded = problem.matmul, _padded_sizes(problem)
    parts = [f"{name} pads to {size}" for name, size in padded.items() if size != getattr(matmul, name)]
    if matmul.k > plan.baseK and matmul.k % plan.baseK:
        parts.append(f"the last K step holds {matmul.k % plan.baseK} of {plan.baseK}")
    return [("padding", "; ".join(parts))] if parts else []


def _conversion_notes(problem: AscendProblem, plan: BlockPlan) -> list[tuple[str, str]]:
    time_us = conversion_ps(problem, plan.usedCoreNum) / PS_PER_US
    words = f"{time_us:.2f} us to rewrite as NZ an operand whose rows are unaligned or over 65535 elements"
    return [("conversion", words)] if time_us else []

"""The breakdown of one legal plan: its limits, its two credits, and the plan in words."""

from dataclasses import dataclass, replace

from tilesat.costmodel.algebra import PS_PER_US, ps_per_byte, round_up
from tilesat.costmodel.ascend.dtypes import INPUT_TYPES
from tilesat.costmodel.ascend.evidence import evidence
from tilesat.costmodel.ascend.kernels import as_run
from tilesat.costmodel.ascend.memory import footprint_of
from tilesat.costmodel.ascend.pipes import ps_of
from tilesat.costmodel.ascend.plan import FRACTAL, AscendProblem, Plan
from tilesat.costmodel.ascend.rules import buffer_rules
from tilesat.costmodel.ascend.time import CoreWork, core_work, reduction_ps, total_ps
from tilesat.costmodel.cost import Buffer, Cost, Roofline

PIPES = ("cube", "mte1", "mte2", "fixpipe")


@dataclass(frozen=True)
class Credits:
    """With the plan's time, they add up to its time with one L0C buffer and no UnitFlag."""

    double_buffer_ps: int
    unit_flag_ps: int


def credits_of(problem: AscendProblem, plan: Plan, work: CoreWork, plan_ps: int) -> Credits:
    no_flag_ps = total_ps(problem, replace(plan, unit_flag=0), work)
    neither_ps = (
        total_ps(problem, replace(plan, dbL0C=1, unit_flag=0), work) if plan.dbL0C == 2 else no_flag_ps
    )
    return Credits(neither_ps - no_flag_ps, no_flag_ps - plan_ps)


def breakdown(problem: AscendProblem, plan: Plan) -> Cost:
    work, run = core_work(problem, plan), as_run(problem, plan)
    time_ps = total_ps(problem, run, work)
    busy_ps, saved = _busy_ps(problem, run, work), credits_of(problem, run, work, time_ps)
    roofline = _roofline(problem)
    return Cost(
        time_ps=time_ps,
        roofline=roofline,
        utilization=roofline.compute_ps / time_ps,
        limited_by=max(busy_ps, key=busy_ps.__getitem__),
        evidence=evidence(problem, run, work),
        busy_ps=busy_ps,
        buffers=tuple(
            Buffer(rule.name, rule.needed, rule.available)
            for rule in buffer_rules(problem, plan)
            if rule.applies
        ),
        cells={
            **{f"{pipe}_us": busy_ps[pipe] / PS_PER_US for pipe in PIPES},
            "db_credit_us": saved.double_buffer_ps / PS_PER_US,
            "unit_flag_credit_us": saved.unit_flag_ps / PS_PER_US,
            **{f"padded_{name}": size for name, size in _padded_sizes(problem).items()},
        },
        notes=(
            ("work", _work_in_words(plan, work)),
            *_padding_notes(problem, plan),
            ("credits", _credits_in_words(saved)),
        ),
    )


def _busy_ps(problem: AscendProblem, plan: Plan, work: CoreWork) -> dict[str, int]:
    """The pipes of the busiest core, L2 and HBM, and the fixed costs."""

    def on_core(pipe: str) -> int:
        return int((work.blocks - 1) * getattr(work.steady, pipe) + getattr(work.last, pipe))

    traffic = work.traffic
    hbm_binds = traffic.memory_ps == traffic.hbm_ps
    busy_ps = {
        "cube": on_core("cube_ps"),
        "mte1": on_core("mte1_ps"),
        "mte2": on_core("load_ps") + work.resident_load_ps,
        "fixpipe": on_core("fixpipe_ps"),
        "l2": traffic.l2_ps if hbm_binds else traffic.memory_ps,
        "hbm": traffic.hbm_ps,
        "launch": ps_of(problem.chip.launch_us),
    }
    return {**busy_ps, "reduction": reduction_ps(problem, plan, work.walk)} if plan.is_streamk else busy_ps


def _roofline(problem: AscendProblem) -> Roofline:
    chip, matmul, footprint = problem.chip, problem.matmul, footprint_of(problem)
    macs_per_ps = INPUT_TYPES[matmul.dtype].macs_per_cycle(chip) * chip.cores / chip.cycle_ps
    levels = (
        (footprint.least_hbm_bytes, chip.hbm_gb_s),
        (footprint.a.size_bytes + footprint.b.size_bytes, chip.l2_gb_s),
    )
    memory_ps, memory_bytes = max((int(size * ps_per_byte(gb_s)), size) for size, gb_s in levels)
    return Roofline(max(1, int(matmul.macs / macs_per_ps)), memory_ps, memory_bytes)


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
    grains = {"m": FRACTAL, "k": INPUT_TYPES[problem.matmul.dtype].k_grain, "n": FRACTAL}
    return {name: round_up(getattr(problem.matmul, name), grain) for name, grain in grains.items()}


def _padding_notes(problem: AscendProblem, plan: Plan) -> list[tuple[str, str]]:
    matmul, padded = problem.matmul, _padded_sizes(problem)
    parts = [f"{name} pads to {size}" for name, size in padded.items() if size != getattr(matmul, name)]
    if matmul.k > plan.baseK and matmul.k % plan.baseK:
        parts.append(f"the last K step holds {matmul.k % plan.baseK} of {plan.baseK}")
    return [("padding", "; ".join(parts))] if parts else []


def _credits_in_words(saved: Credits) -> str:
    return (
        f"L0C double buffer {saved.double_buffer_ps / PS_PER_US:.2f} us, "
        f"UnitFlag {saved.unit_flag_ps / PS_PER_US:.2f} us"
    )

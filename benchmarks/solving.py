"""`make bench`: what one shape costs on each target, beside exhaustive search and ZigZag.

A shape's time is the CPU time of its whole table row: the search, the baseline and the breakdown of the plan.
"""

import gc
import importlib.util
import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import click
import numpy as np

from benchmarks.shapes import SETS, shape_set, vendor_shapes
from benchmarks.zigzag_reference import SHAPES as ZIGZAG_SHAPES
from benchmarks.zigzag_reference import zigzag_cpu_seconds
from tests.support import enumeration
from tilesat.batches.solving import Goal, best_of, placed_baseline, solve_query
from tilesat.cli import GC_THRESHOLD
from tilesat.costmodel.matmul import Matmul
from tilesat.costmodel.problem import AnyProblem
from tilesat.costmodel.query import Query
from tilesat.costmodel.registry import target_for
from tilesat.hwprofiles.loader import load_profile
from tilesat.solver.family_search import FamilySearch
from tilesat.solver.registry import search_for


class Setup(NamedTuple):
    hw: str
    kernel: str


SETUPS = (
    Setup("ascend-950pr", "matmul-v3"),
    Setup("ascend-910b3", "matmul-v3"),
    Setup("blackhole-p150a-140", "cooperative"),
    Setup("blackhole-p150a-140", "ttnn"),
)
RANKED_SHAPES = (Matmul(4096, 4096, 4096), Matmul(32, 4096, 14336), Matmul(512, 1536, 4608))
MAX_ENUMERATED_PLANS = 50_000_000
ENUMERATED_SHAPES = 8
ZIGZAG_REPEATS = 3

profile_of = cache(load_profile)


@dataclass(frozen=True)
class Timing:
    cpu_ms: float
    gap: float


def problem_of(setup: Setup, matmul: Matmul) -> AnyProblem:
    return target_for(setup.kernel).problem(matmul, profile_of(setup.hw), setup.kernel, {})


def timed(setup: Setup, matmul: Matmul, top: int | None = None) -> Timing:
    query = Query(problem_of(setup, matmul))
    placed_baseline.cache_clear()
    best_of.cache_clear()
    start = time.process_time()
    outcome = solve_query(query, Goal(top=top))
    cpu_ms = 1000 * (time.process_time() - start)
    if outcome.first is None:
        raise SystemExit(f"{setup}: {matmul}: {outcome.reason}")
    return Timing(cpu_ms, outcome.first.gap)


def mean_ms(timings: Sequence[Timing]) -> float:
    return statistics.mean(timing.cpu_ms for timing in timings)


def summary(label: str, timings: Sequence[Timing]) -> str:
    median, high, worst = np.percentile([timing.cpu_ms for timing in timings], [50, 95, 100])
    proven = statistics.mean(timing.gap == 0 for timing in timings)
    worst_gap = max(timing.gap for timing in timings)
    times = "".join(f"{time_ms:8.1f}" for time_ms in (mean_ms(timings), median, high, worst))
    return f"  {label:12}{times}{proven:8.0%}{worst_gap:11.3%}"


def growth(setup: Setup, count: int) -> str:
    """The same shapes with m, k and n each ten times as large."""
    shapes = [shape for name in SETS if name != "huge" for shape in shape_set(name, count // 2, seed=1)]
    shapes = [shape for shape in shapes if shape.macs < 2**39]
    larger = [replace(shape, m=10 * shape.m, k=10 * shape.k, n=10 * shape.n) for shape in shapes]
    before, after = (mean_ms([timed(setup, shape) for shape in group]) for group in (shapes, larger))
    return f"  ten times each size: {before:.1f} ms becomes {after:.1f} ms ({after / before:.2f}x)"


def ranking(setup: Setup) -> str:
    pairs_ms = [[timed(setup, shape, top).cpu_ms for top in (10, 100)] for shape in RANKED_SHAPES]
    return "  --top 10 and --top 100: " + "; ".join(f"{few:.0f} and {many:.0f} ms" for few, many in pairs_ms)


def against_enumeration(setup: Setup, shapes: Sequence[Matmul]) -> str:
    search = search_for(setup.kernel)
    if not isinstance(search, FamilySearch):
        return "  exhaustive search: not possible, since the assignments of ports are past counting"
    spaces = {
        shape: [model.space() for model in search.models(Query(problem_of(setup, shape)))] for shape in shapes
    }
    sizes = {shape: sum(map(enumeration.size, spaces[shape])) for shape in spaces}
    small = [shape for shape in spaces if sizes[shape] <= MAX_ENUMERATED_PLANS]
    median_plans = statistics.median(sizes.values())
    line = f"  exhaustive search: median space {median_plans:.1e} choices; {len(small)} are small enough"
    if not small:
        return line
    small = small[:: -(-len(small) // ENUMERATED_SHAPES)]
    start = time.process_time()
    optima = [[enumeration.exhaustive_best(space) for space in spaces[shape]] for shape in small]
    exhaustive_ms = 1000 * (time.process_time() - start) / len(small)
    found = [search.best(Query(problem_of(setup, shape))) for shape in small]
    least_ps = [min(best[1] for best in by_family if best) for by_family in optima]
    agreed = sum(bool(ours and ours.time_ps == least) for ours, least in zip(found, least_ps, strict=True))
    ours_ms = mean_ms([timed(setup, shape) for shape in small])
    times = f"{exhaustive_ms:.0f} ms against our {ours_ms:.1f} ms"
    return f"{line}; on {len(small)} of them it takes {times}, and {agreed} optima are equal"


def measure_rows(setup: Setup, sets: dict[str, list[Matmul]]) -> tuple[dict[str, list[Timing]], float | None]:
    """With ZigZag's mean in ms. They take turns, because a shared machine changes its pace within seconds."""
    timings: dict[str, list[Timing]] = {name: [] for name in sets}
    zigzag_s = []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for turn, zigzag_shape in enumerate(turns := ZIGZAG_SHAPES * ZIGZAG_REPEATS):
            if importlib.util.find_spec("zigzag"):
                zigzag_s.append(pool.submit(zigzag_cpu_seconds, zigzag_shape).result())
            for name, shapes in sets.items():
                timings[name] += [timed(setup, shape) for shape in shapes[turn :: len(turns)]]
    return timings, 1000 * statistics.mean(zigzag_s) if zigzag_s else None


def measure_target(setup: Setup, count: int) -> str:
    # As in the `tilesat` command.
    gc.set_threshold(GC_THRESHOLD)
    # The first search pays for importing OR-Tools.
    timed(setup, Matmul(64, 64, 64))
    shapes = {name: shape_set(name, count) for name in SETS}
    recorded = vendor_shapes(with_types=setup.kernel == "matmul-v3")
    timings, zigzag_ms = measure_rows(setup, {**shapes, "vendor": recorded})
    every, vendor = [timing for name in SETS for timing in timings[name]], timings["vendor"]
    lines = [
        f"{setup.hw}, {setup.kernel}: CPU ms a shape, {count} shapes a set",
        f"  {'set':12}{'mean':>8}{'median':>8}{'95th':>8}{'worst':>8}{'proven':>8}{'worst gap':>11}",
        *(summary(name, timings[name]) for name in SETS),
        summary("all", every),
        summary(f"vendor {len(vendor)}", vendor),
        ranking(setup),
        f"  peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB",
        growth(setup, count),
        against_enumeration(setup, [shape for name in SETS for shape in shapes[name]]),
    ]
    if zigzag_ms:
        shares = [f"1/{zigzag_ms / mean_ms(group):.0f}" for group in (every, vendor)]
        lines.append(
            f"  ZigZag: mean {zigzag_ms:.0f} ms; ours is {shares[0]} of that, and {shares[1]} for vendor"
        )
    else:
        lines.append("  ZigZag is left out: it comes with the 'bench' extra")
    return "\n".join(lines)


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """So that each measurement has its own peak memory."""
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        return pool.submit(function, *arguments).result()


@click.command(help=__doc__)
@click.option("--count", default=40, show_default=True, help="Shapes in each set.")
@click.option(
    "--kernel", type=click.Choice(sorted({setup.kernel for setup in SETUPS})), help="Only this one."
)
def main(count: int, kernel: str | None) -> None:
    for setup in (setup for setup in SETUPS if kernel in (None, setup.kernel)):
        print(f"{in_new_process(measure_target, setup, count)}\n", flush=True)


if __name__ == "__main__":
    main()

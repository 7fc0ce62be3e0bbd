"""The library's default for any op and any layouts."""

from contextlib import suppress
from typing import Any

from tilesat.costmodel.problem import Pins, UnsupportedError
from tilesat.costmodel.ttnn.default.core_grid import core_grid_default, core_grid_reuse
from tilesat.costmodel.ttnn.default.interleaved import interleaved_default, is_all_in_dram
from tilesat.costmodel.ttnn.default.sharded import sharded_default, shards_of_a
from tilesat.costmodel.ttnn.minimal.plan import Plan as MinimalPlan
from tilesat.costmodel.ttnn.options import (
    L1_SHARDED,
    Layout,
    Op,
    TtnnProblem,
    with_each_weight_layout,
    with_options,
)
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.costmodel.ttnn.work import Work

Grid = tuple[int, int]


def baseline_problem(problem: TtnnProblem) -> TtnnProblem:
    """The problem as a call without a config has it. Such a caller does not shard B over the banks."""
    problem = with_each_weight_layout(problem)[0]
    if problem.options.in1_mem == Layout.DRAM_WIDTH_SHARDED and problem.options.op != Op.MINIMAL:
        problem = with_options(problem, in1_mem=int(Layout.DRAM_INTERLEAVED))
    return as_run(problem)


def as_run(problem: TtnnProblem, core_grid: Grid | None = None) -> TtnnProblem:
    """The problem with its batch and its bias as the library handles them when it has no config."""
    options = problem.options
    if options.op == Op.MINIMAL:
        return with_options(problem, fuse_batch=0)
    is_a_sharded = options.in0_mem in L1_SHARDED
    fuses_batch = core_grid or is_a_sharded or options.out_mem == Layout.L1_BLOCK_SHARDED
    fuses_bias = (
        core_grid or is_all_in_dram(problem) or (is_a_sharded and options.out_mem == Layout.DRAM_INTERLEAVED)
    )
    return with_options(
        problem,
        fuse_batch=int(bool(fuses_batch and options.shared_b)),
        bias_apart=int(bool(problem.matmul.bias and not fuses_bias)),
    )


def default_plan(problem: TtnnProblem, pins: Pins, core_grid: Grid | None = None) -> Any:
    """The default config for a problem from `as_run`. Only the pins that describe A's shards are used.

    The config may be illegal, since the library checks it only afterwards. Raises UnsupportedError if the
    library has no config.
    """
    if problem.options.op == Op.MINIMAL:
        return _minimal_default(problem)
    if problem.options.in0_mem in L1_SHARDED:
        return sharded_default(problem, shards_of_a(problem, pins), core_grid or problem.chip.grid)
    if core_grid is None:
        return interleaved_default(problem, problem.chip.grid)
    if Work.of(problem).batched_b:
        return core_grid_reuse(problem, core_grid) or interleaved_default(problem, core_grid)
    return core_grid_default(problem, core_grid)


def falls_back(problem: TtnnProblem) -> bool:
    """Whether the default is the MultiCore kernel."""
    if problem.options.in0_mem not in L1_SHARDED and not is_all_in_dram(problem):
        with suppress(UnsupportedError):
            return bool(default_plan(as_run(problem), {}).config_kind == Kind.MULTI_CORE)
    return False


def _minimal_default(problem: TtnnProblem) -> MinimalPlan:
    work = Work.of(problem)
    subblock = (2, 2) if work.fp32_dest_acc else (4, 2) if work.batch * work.mt > work.nt else (2, 4)
    return MinimalPlan(int(Kind.MINIMAL), *problem.chip.grid, 8, 8, 8, *subblock)

"""`tilesat solve`."""

from typing import Any

import click

from tilesat.batches.overwrites import check_overwrites
from tilesat.batches.reading import Workload
from tilesat.batches.solving import Goal
from tilesat.cli import options
from tilesat.cli.console import Console, deliver_results
from tilesat.solution import Solution, checked_model_path, checked_plot_path


@click.command("solve", cls=options.Command)
@options.chip_options
@options.require_option
@options.goal_options
@options.output_options
@click.option("--plot", metavar="FILE", help="Save pictures of the plan in FILE (.png, .svg or .pdf)")
@click.option("--write-model", metavar="FILE.pbtxt", help="Save the whole CP-SAT model, for stock OR-Tools")
@options.column_options()
def command(plot: str | None, write_model: str | None, **flags: Any) -> int:
    """Find and explain the best plan for C[m,n] = A[m,k] B[k,n]. It needs -m, -k, -n and --hw.

    \b
      tilesat solve -m 512 -k 1536 -n 4608 --hw ascend-950pr --pin baseM=128
      tilesat solve -m 512 -k 1536 -n 4608 --hw ascend-950pr --require "baseN % 128 == 0"
      tilesat solve -m 32 -k 1536 -n 4608 --hw blackhole-p150a --within 16
    """
    output = options.output_of(flags)
    plot_path = None if plot is None else checked_plot_path(plot)
    model_path = None if write_model is None else checked_model_path(write_model)
    settings = options.settings_of(flags)
    check_overwrites([output.path, plot_path, model_path], Workload(), settings)
    solution = Solution(settings, Goal.read(flags["top"], flags["within"], flags["search"]))
    status = deliver_results(solution._table, output, lambda _: solution._sections)
    if plot_path and solution.plan is None:
        Console().note(f"There is no plan to draw, so {plot} was not written.")
    elif plot_path:
        Console().note(f"Wrote {solution.plot(plot_path)}.")
    if model_path and solution._query is None:
        Console().note(f"There is no model, so {write_model} was not written.")
    elif model_path:
        Console().note(f"Wrote {solution.write_model(model_path)}.")
    return status

"""`tilesat solve`."""

from typing import Any

import click

from tilesat.batches.settings import search_goal
from tilesat.cli import options
from tilesat.cli.console import Console, deliver_results
from tilesat.reports.drawing.plot import checked_plot_path
from tilesat.solution import Solution
from tilesat.tables.output import Output


@click.command("solve", cls=options.Command)
@options.chip_options
@options.goal_options
@options.output_options
@click.option("--plot", metavar="FILE", help="Save pictures of the plan in FILE (.png, .svg or .pdf)")
@options.column_options()
def command(plot: str | None, **flags: Any) -> int:
    """Find and explain the best plan for C[m,n] = A[m,k] B[k,n]. It needs -m, -k, -n and --hw.

    \b
      tilesat solve -m 512 -k 1536 -n 4608 --hw ascend-950pr --pin baseM=128
      tilesat solve -m 32 -k 1536 -n 4608 --hw blackhole-p150a --within 16
    """
    output = Output.checked(flags["output"], flags["format"])
    if plot is not None:
        checked_plot_path(plot)
    solution = Solution(options.settings_of(flags), search_goal(flags["top"], flags["within"]))
    status = deliver_results(solution._table, output, lambda _: solution._sections)
    if plot is not None and solution.plan is None:
        Console().note(f"There is no plan to draw, so {plot} was not written.")
    elif plot is not None:
        Console().note(f"Wrote {solution.plot(plot)}.")
    return status

"""`tilesat solve`."""

from typing import Any

import click

from tilesat.cli import options
from tilesat.cli.console import deliver_results
from tilesat.running.settings import search_goal
from tilesat.solution import Solution
from tilesat.table.output import Output


@click.command("solve", cls=options.Command)
@options.chip_options
@options.goal_options
@options.output_options
@options.column_options()
def command(**flags: Any) -> int:
    """Find and explain the best plan for C[m,n] = A[m,k] B[k,n]. It needs -m, -k, -n and --hw.

    \b
      tilesat solve -m 512 -k 1536 -n 4608 --hw ascend-950pr --pin baseM=128
      tilesat solve -m 32 -k 1536 -n 4608 --hw blackhole-p150a --within 16
    """
    output = Output.checked(flags["output"], flags["format"])
    solution = Solution(options.settings_of(flags), search_goal(flags["top"], flags["within"]))
    return deliver_results(solution.table, output, lambda _: solution.sections)

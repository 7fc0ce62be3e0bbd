"""`tilesat batch`."""

from typing import Any

import click

from tilesat.batches.rows import batch_table
from tilesat.batches.solving import Goal
from tilesat.cli import options
from tilesat.cli.console import deliver_results
from tilesat.tables.output import Output


@click.command("batch", cls=options.Command, epilog=options.SOURCE_HELP)
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@options.chip_options
@options.require_option
@options.source_options
@options.goal_options
@options.runner_options
@options.output_options
@options.column_options(without=["tokens"])
def command(sources: tuple[str, ...], **flags: Any) -> int:
    """Find the best plan for every row of the sources, on each --hw.

    \b
      tilesat batch minicpm5-1b --hw ascend-950pr --hw blackhole-p150a --tokens 1,32,2048 -o plans.csv
    """
    output = Output.checked(flags["output"], flags["format"])
    goal = Goal.read(flags["top"], flags["within"])
    inputs = options.inputs_of(sources, flags, output, replans=True)
    return deliver_results(batch_table(*inputs, goal), output)

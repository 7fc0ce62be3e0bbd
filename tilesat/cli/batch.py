"""`tilesat batch`."""

from typing import Any

import click

from tilesat.batches.cases import cases_table, read_cases
from tilesat.batches.rows import batch_table
from tilesat.batches.solving import Goal
from tilesat.cli import options
from tilesat.cli.console import deliver_results
from tilesat.tables.comparison import Comparison
from tilesat.tables.comparison_view import comparison_view
from tilesat.tables.sections import Section
from tilesat.tables.table import Table


@click.command("batch", cls=options.Command, epilog=options.SOURCE_HELP)
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@options.chip_options
@options.require_option
@options.source_options
@options.goal_options
@click.option(
    "--vary",
    multiple=True,
    metavar="NAME=V1,V2",
    help="A case for each value of a plan field, an option or tp; repeat it for all combinations",
)
@options.runner_options
@options.output_options
@options.column_options(without=["tokens"])
def command(sources: tuple[str, ...], **flags: Any) -> int:
    """Find the best plan for every row of the sources, on each --hw.

    \b
      tilesat batch minicpm5-1b --hw ascend-950pr --hw blackhole-p150a --tokens 1,32,2048 -o plans.csv
    """
    output = options.output_of(flags)
    goal = Goal.read(flags["top"], flags["within"], flags["search"])
    cases = read_cases(flags["vary"], options.settings_of(flags), options.source_flags_of(flags))
    if not cases:
        inputs = options.inputs_of(sources, flags, output, replans=True)
        return deliver_results(batch_table(*inputs, goal), output)
    workload, _, runner = options.inputs_of(sources, flags)
    table = cases_table(cases, sources, workload, runner, goal)
    if len(cases) == 1 or table.is_empty:
        return deliver_results(table, output)
    comparison = Comparison.of({"": table.rows})

    def view(_: Table) -> list[Section]:
        return comparison_view(comparison)

    return deliver_results(table, output, view, view, lambda _: comparison_view(comparison, with_rows=False))

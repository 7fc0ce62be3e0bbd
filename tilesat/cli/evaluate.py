"""`tilesat evaluate`."""

from typing import Any

import click

from tilesat.batches.rows import evaluate_table
from tilesat.cli import options
from tilesat.cli.console import deliver_results
from tilesat.tables.output import Output


@click.command("evaluate", cls=options.Command)
@click.argument("table")
@click.option(
    "--best", is_flag=True, help="Add each row's best plan, and rank the rows by what it would save"
)
@options.chip_options
@options.require_option
@options.runner_options
@options.output_options
@options.encoding_option
@options.column_options()
def command(table: str, best: bool, **flags: Any) -> int:
    """Check and price the plans in TABLE (a table, a profiler log, or -). The solver fills empty plan cells.

    \b
      tilesat evaluate my-tilings.csv --best
      tilesat evaluate ops_perf_results.csv --best
    """
    output = Output.checked(flags["output"], flags["format"])
    return deliver_results(evaluate_table(*options.inputs_of([table], flags, output), best=best), output)

"""`tilesat compare`."""

from typing import Any

import click

from tilesat.batches.comparing import comparison_of
from tilesat.cli import options
from tilesat.cli.console import deliver, show
from tilesat.tables.comparison_view import comparison_view


@click.command("compare", cls=options.Command)
@click.argument("tables", nargs=-1, required=True, metavar="TABLE...")
@options.chip_options
@options.runner_options
@options.output_options
@options.encoding_option
def command(tables: tuple[str, ...], **flags: Any) -> int:
    """Set the same matmuls side by side: across TABLEs, and across the cases, chips or kernels in them.

    \b
      tilesat compare before.csv after.csv
      tilesat compare two-chips.csv -o comparison.md
    """
    inputs = [options.inputs_of([table], flags) for table in tables]
    _, settings, runner = inputs[0]
    output = options.output_of(flags)
    comparison = comparison_of([workload for workload, *_ in inputs], settings, runner)
    deliver(comparison.table, output, lambda _: comparison_view(comparison))
    if output.path is not None:
        show(comparison_view(comparison, with_rows=False))
    return 1 if any(row["missing"] for row in comparison.table.rows) else 0

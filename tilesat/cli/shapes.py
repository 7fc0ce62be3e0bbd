"""`tilesat shapes`."""

import sys
from typing import Any

import click

from tilesat.batches.batch import shapes_table
from tilesat.cli import options
from tilesat.cli.console import deliver
from tilesat.tables.views import plain_view, shapes_view


@click.command("shapes", cls=options.Command, epilog=options.SOURCE_HELP)
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@options.source_options
@click.option("--hw", multiple=True, metavar="HW", help="The rows' chip, such as a log's card")
@options.output_options
@options.column_options(without=["tokens"])
def command(sources: tuple[str, ...], **flags: Any) -> int:
    """List the matmuls of the sources, with no search: as text on a terminal, and as CSV into a pipe.

    \b
      tilesat shapes minicpm5-1b --tokens 1,2048 --tp 2 --fuse
    """
    output = options.output_of(flags, "text" if sys.stdout.isatty() else "csv")
    workload, settings, runner = options.inputs_of(sources, flags, output)
    return deliver(shapes_table(workload, settings, runner.listener), output, shapes_view, plain_view)

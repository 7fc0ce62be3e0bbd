"""`tilesat report`."""

import sys
from typing import Any

import click

from tilesat.cli import options
from tilesat.cli.console import Console, keeps_old_file, report_unanswered
from tilesat.files import write_text
from tilesat.hwprofiles.errors import InputError
from tilesat.reports.html import checked_page_path, page_text, title_of
from tilesat.reports.rows import report_rows
from tilesat.tables.cells import counted


@click.command("report", cls=options.Command)
@click.argument("tables", metavar="TABLE...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="FILE.html", help="Write the page to FILE.html")
@click.option("--title", metavar="TEXT", help="The page's heading (default: the names of the tables)")
@click.option(
    "--all-pictures", is_flag=True, help="Draw every picture of a large table, however long it takes"
)
@options.chip_options
@options.require_option
@options.source_options
@options.runner_options
@options.column_options(without=["tokens"])
def command(tables: tuple[str, ...], title: str | None, all_pictures: bool, **flags: Any) -> int:
    """Write TABLE as one HTML page that works offline. Whole plans are checked and priced, not solved.

    Rows without a plan are solved first, so a shape list or a model will do, given a chip.

    \b
      tilesat report plans.csv -o plans.html
      tilesat report minicpm5-1b --hw ascend-950pr --tokens 1,2048 -o minicpm5-1b.html
    """
    output = flags["output"]
    if output is None and sys.stdout.isatty():
        raise InputError("the report is a web page: give -o FILE.html")
    path = None if output in (None, "-") else checked_page_path(output)
    rows = report_rows(*options.inputs_of(tables, flags))
    if rows.table.is_empty and keeps_old_file(path):
        return report_unanswered(rows.table) or 1
    write_text(path, [page_text(rows, title or title_of(tables), Console(), all_pictures=all_pictures)])
    if path is not None:
        Console().note(f"Wrote {counted(len(rows.table.rows), 'row')} to {path}.")
    return report_unanswered(rows.table)

"""What a command prints on standard error, and the exit status that it ends with."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import click

from tilesat.batches.run import Item, Listener
from tilesat.files import has_content
from tilesat.tables.cells import counted
from tilesat.tables.output import Output, View
from tilesat.tables.queries import Row, with_name
from tilesat.tables.sections import Section, as_text, printable
from tilesat.tables.table import Table
from tilesat.tables.views import brief_view, result_page, result_view

_MOST_FAULTS_SHOWN = 5
_PROGRESS_STEPS = 200


class Console(Listener):
    def note(self, text: str) -> None:
        click.echo(printable(text), err=True)

    def track(self, items: Iterable[Item], total: int) -> Iterator[Item]:
        with click.progressbar(
            items,
            total,
            label="Solving",
            show_pos=True,
            file=sys.stderr,
            hidden=total < 2 or not sys.stderr.isatty(),
            update_min_steps=max(1, total // _PROGRESS_STEPS),
        ) as bar:
            yield from bar


def keeps_old_file(path: Path | None) -> bool:
    """Whether an empty result would replace a file that has content.

    If so, tells the user that the file is kept.
    """
    if is_kept := has_content(path):
        Console().note(f"There is no result to write, so {path} is left as it was.")
    return is_kept


def deliver(table: Table, output: Output, view: View, page: View | None = None) -> int:
    """Write the table, and return the exit status."""
    if table.is_empty and keeps_old_file(output.path):
        return report_unanswered(table) or 1
    output.write(table, view, page)
    if output.path is not None:
        Console().note(f"Wrote {counted(len(table.rows), 'row')} to {output.path}.")
    return report_unanswered(table)


def report_unanswered(table: Table) -> int:
    faults = [(number, _fault(row)) for number, row in table.unanswered()]
    return report_faults(faults, len(table.rows), "no answer")


def deliver_results(
    table: Table,
    output: Output,
    view: View = result_view,
    page: View = result_page,
    summary: View = brief_view,
) -> int:
    """As `deliver`. When the table goes to a file, a summary is still printed."""
    status = deliver(table, output, view, page)
    if output.path is not None and table.rows:
        show(summary(table))
    return status


def show(sections: Iterable[Section]) -> None:
    click.echo("\n" + "".join(as_text(sections)), err=True, nl=False)


def report_faults(faults: Sequence[tuple[int, str]], total: int | None, lack: str) -> int:
    """Prints the first few faults, and returns the exit status."""
    console = Console()
    for number, text in faults[:_MOST_FAULTS_SHOWN]:
        console.note(text if total == 1 else f"row {number}: {text}")
    if len(faults) > _MOST_FAULTS_SHOWN:
        console.note(f"... and {len(faults) - _MOST_FAULTS_SHOWN} more rows with {lack}.")
    return 1 if faults else 0


def _fault(row: Row) -> str:
    return with_name(row, f"{row['status']}: {row['reason']}")

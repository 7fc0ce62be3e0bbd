"""`tilesat export`."""

import sys
from pathlib import Path
from typing import Any

import click

from tilesat.cli import options
from tilesat.cli.console import Console, keeps_old_file, report_faults
from tilesat.exports.routing import LANGUAGES, export_table, read_language
from tilesat.files import check_writable, replacing
from tilesat.hwprofiles.errors import InputError


@click.command("export", cls=options.Command)
@click.argument("table")
@click.option(
    "--language",
    "--format",
    metavar="LANGUAGE",
    help=f"{', '.join(LANGUAGES)} (default: by -o's suffix, else the kernel's own; json for several)",
)
@click.option("-o", "--output", metavar="FILE", help="Write to FILE")
@options.chip_options
@options.runner_options
@options.encoding_option
@options.column_options()
def command(table: str, language: str | None, **flags: Any) -> int:
    """Write the plans in TABLE as code for their kernel. Each is checked, and filled, as by `evaluate`.

    \b
      tilesat export plans.csv -o tilings.h
    """
    path = None if flags["output"] in (None, "-") else Path(flags["output"])
    chosen = read_language(language, path)
    if path is not None:
        check_writable(path)
    elif chosen == "bin" and sys.stdout.isatty():
        raise InputError("bin is not text: give -o FILE.bin")
    export = export_table(*options.inputs_of([table], flags), chosen)
    content = export.content
    faults = [(number, f"not exported: {reason}") for number, reason in export.refusals.items()]
    if not export.exported and keeps_old_file(path):
        return report_faults(faults, None, "no export") or 1
    with replacing(path) as file:
        file.write(content if isinstance(content, bytes) else content.encode(errors="backslashreplace"))
    if path is not None:
        Console().note(f"Wrote {path}, as {export.language}.")
    return report_faults(faults, None, "no export")

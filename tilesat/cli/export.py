"""`tilesat export`."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from tilesat.cli import options
from tilesat.cli.console import Console, keeps_old_file, report_faults
from tilesat.exports.languages import LANGUAGES, read_language
from tilesat.exports.routing import Export, export_table
from tilesat.files import check_writable, make_folder, replacing
from tilesat.hwprofiles.errors import InputError


@click.command("export", cls=options.Command)
@click.argument("table")
@click.option(
    "--language",
    "--format",
    metavar="LANGUAGE",
    help=f"{', '.join(LANGUAGES)} (default: by -o's suffix, else the kernel's own; json for several)",
)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="Write to FILE; or merge a bank into the folder DIR/, laid out for CANN",
)
@click.option(
    "--fastest", is_flag=True, help="Of each matmul's rows, only the one with the least measured_us"
)
@click.option(
    "--unaligned-k", is_flag=True, help="Put in a bank the entries that are wrong for a neighbouring k"
)
@click.option("--current", is_flag=True, help="Of an `evaluate --best` table, the rows' own plans")
@options.chip_options
@options.require_option
@options.runner_options
@options.encoding_option
@options.column_options()
def command(table: str, language: str | None, fastest: bool, unaligned_k: bool, **flags: Any) -> int:
    """Write the plans in TABLE as code for their kernel. Each is checked, and filled, as by `evaluate`.

    \b
      tilesat export plans.csv -o tilings.h
      tilesat export plans.csv -o bank/
      tilesat export layer.csv --language tt-transformers -o planned.py
      tilesat export top.csv --language timing -o time_them.py
      tilesat export timed.csv --fastest -o configs.py
    """
    path = None if flags["output"] in (None, "-") else Path(flags["output"])
    to_folder = path is not None and (path.is_dir() or flags["output"].endswith(("/", os.sep)))
    chosen = read_language(language, None if to_folder else path)
    if path is None and chosen == "bin" and sys.stdout.isatty():
        raise InputError("bin is not text: give -o FILE.bin")
    if path is not None and not to_folder:
        check_writable(path)
    inputs = options.inputs_of([table], flags)
    export = export_table(
        *inputs,
        chosen,
        fastest=fastest,
        by_suffix=language is None,
        many_files=to_folder,
        unaligned_k=unaligned_k,
        current=flags["current"],
    )
    faults = [(number, f"not exported: {reason}") for number, reason in export.refusals.items()]
    if path is not None and to_folder:
        _write_banks(export, path)
    elif path is not None and export.banks:
        Console().note(next(iter(export.banks.values())).merge_into(path))
    elif not export.exported and keeps_old_file(path):
        return report_faults(faults, None, "no export") or 1
    else:
        _write_file(export, path)
    for note in export.notes:
        Console().note(note)
    return report_faults(faults, None, "no export")


def _write_file(export: Export, path: Path | None) -> None:
    content = export.content
    with replacing(path) as file:
        file.write(content if isinstance(content, bytes) else content.encode(errors="backslashreplace"))
    if path is not None:
        Console().note(f"Wrote {path}, as {export.language}.")


def _write_banks(export: Export, folder: Path) -> None:
    if export.language != "bank":
        raise InputError(f"cannot write {str(folder)!r}: it is a folder, and {export.language} is one file")
    for name, bank in export.banks.items():
        make_folder((folder / name).parent)
        Console().note(bank.merge_into(folder / name))

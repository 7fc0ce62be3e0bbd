"""Where a table goes, and in which format."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from tilesat.files import check_writable, replacing, write_text
from tilesat.hwprofiles.errors import InputError, unknown
from tilesat.tables.sections import Section, as_markdown, as_text
from tilesat.tables.table import ALL_COLUMNS, Table, read_column_names
from tilesat.tables.views import plain_view
from tilesat.tables.writers import as_delimited, as_json, write_parquet, write_xlsx

View: TypeAlias = Callable[[Table], Iterable[Section]]

FORMAT_OF_SUFFIX = {
    ".txt": "text",
    ".csv": "csv",
    ".tsv": "tsv",
    ".json": "json",
    ".md": "markdown",
    ".markdown": "markdown",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
}
_BINARY_WRITERS = {"parquet": write_parquet, "xlsx": write_xlsx}


@dataclass(frozen=True)
class Output:
    # None for standard output.
    path: Path | None
    format: str
    # The columns to write. Empty for the format's own choice.
    columns: tuple[str, ...] = ()

    @classmethod
    def checked(
        cls,
        path: str | os.PathLike[str] | None,
        format: str | None = None,
        default: str = "text",
        columns: object = None,
    ) -> "Output":
        """The output that `-o` and `--format` ask for. Raises InputError now if it cannot be written."""
        file = None if path in (None, "-") else Path(str(path))
        if format is not None:
            format = FORMAT_OF_SUFFIX.get(f".{format.lower()}", format.lower())
            if format not in FORMAT_OF_SUFFIX.values():
                raise unknown("format", format, FORMAT_OF_SUFFIX.values())
        if file is None:
            if format in _BINARY_WRITERS:
                raise InputError(f"{format} is not text: give -o FILE.{format}")
            return cls(None, format or default, read_column_names(columns))
        check_writable(file)
        return cls(file, _format_of(file, format, default), read_column_names(columns))

    @property
    def is_whole(self) -> bool:
        """Whether it holds every column of a table, and can be read again."""
        has_all = self.columns == ALL_COLUMNS or (not self.columns and self.format != "markdown")
        return has_all and self.format != "text"

    def write(self, table: Table, view: View = plain_view, page: View | None = None) -> None:
        """`view` chooses what text shows, and Markdown too unless there is a `page`."""
        if self.columns:
            table, view, page = table.with_columns(self.columns), plain_view, None
        if self.format in _BINARY_WRITERS:
            with replacing(self.path) as file:
                _BINARY_WRITERS[self.format](table, file)
        elif self.format == "json":
            write_text(self.path, as_json(table))
        elif self.format in ("csv", "tsv"):
            write_text(self.path, as_delimited(table, "," if self.format == "csv" else "\t"))
        elif self.format == "markdown":
            write_text(self.path, as_markdown((page or view)(table)))
        else:
            write_text(self.path, as_text(view(table)))


def _format_of(file: Path, given: str | None, default: str) -> str:
    by_suffix = FORMAT_OF_SUFFIX.get(file.suffix.lower())
    if given and by_suffix in _BINARY_WRITERS and given != by_suffix:
        raise InputError(f"--format {given} does not match the name {file.name!r}")
    if chosen := given or by_suffix:
        return chosen
    if file.exists() and not file.is_file():
        return default
    raise InputError(
        f"cannot tell the format of {str(file)!r}: give --format, or end it in {', '.join(FORMAT_OF_SUFFIX)}"
    )

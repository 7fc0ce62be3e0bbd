"""Finds the header of a known format, and runs that format's reader from there."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.headers import WantedColumns, joined, missing_sizes
from tilesat.inputs.limits import MOST_CELLS, MOST_COLUMNS, check_limit
from tilesat.inputs.logs.ascend import AscendLog, AscendOperatorTable
from tilesat.inputs.logs.log_format import LogFormat, read_log
from tilesat.inputs.logs.perf_report import PerfReport
from tilesat.inputs.logs.tenstorrent import OpsPerfLog
from tilesat.inputs.logs.tunableop import TunableOpLog
from tilesat.inputs.sheet import (
    HEADER_SEARCH_ROWS,
    Header,
    Record,
    Sheet,
    cell_text,
    filled_width,
)
from tilesat.inputs.source import Source
from tilesat.inputs.tables import read_table
from tilesat.tables.cells import counted
from tilesat.tables.queries import SIZES, is_empty

_LOG_FORMATS: tuple[type[LogFormat], ...] = (
    AscendLog,
    AscendOperatorTable,
    OpsPerfLog,
    PerfReport,
    TunableOpLog,
)
_SHOWN_CHARACTERS = 70
# Files that are easily given by mistake, by headers that they all have.
_WRONG_FILES = {
    ("model_dim", "inter_dim"): (
        "this list of expert layers has no columns m, k and n; give the model's config.json instead"
    ),
    ("IFMAP Height",): "this table describes convolutions; tilesat needs columns m, k and n",
    ("Input Shapes", "Host Self Duration(us)"): (
        "this is an Ascend profile's operator_details.csv; give the kernel_details.csv beside it"
    ),
    ("OP Type", "Core Type", "Total Time(us)"): (
        "this is an Ascend profile's op_statistic; give the kernel_details.csv or op_summary beside it"
    ),
}


def read_first_table(sheets: Iterable[Sheet], wanted: WantedColumns) -> Source:
    seen: list[Header] = []
    for sheet in sheets:
        previous = Record(0, ())
        for above, record in enumerate(islice(_filled_records(sheet), HEADER_SEARCH_ROWS)):
            header, both = Header(record.cells), None
            is_adjacent = previous.number + 1 == record.number and sheet.separator != " "
            if is_adjacent and not missing_sizes(header, wanted):
                both = joined(previous.cells, record.cells, wanted)
            if result := _read_from(record, both or header, sheet, wanted):
                titles = above - bool(both)
                ignored = [f"ignored {counted(titles, 'line')} above the table"] if titles else []
                result.notes[:0] = [*sheet.notes, *ignored]
                return replace(result, is_plain_table=False) if above else result
            seen.append(header)
            previous = record
    raise InputError(_why_unrecognised(seen, wanted))


def _filled_records(sheet: Sheet) -> Iterator[Record]:
    """The records among which the header is looked for, without their empty ends."""
    cells = 0
    for record in islice(sheet.records, sheet.head_rows):
        cells += len(record.cells)
        check_limit(cells, MOST_CELLS, "cells")
        width = filled_width(record.cells)
        check_limit(width, MOST_COLUMNS, "columns")
        if not all(map(is_empty, record.cells[:width])):
            yield record._replace(cells=record.cells[:width])


def _read_from(first: Record, header: Header, sheet: Sheet, wanted: WantedColumns) -> Source | None:
    if not missing_sizes(header, wanted):
        return read_table(header, sheet, wanted)
    for log_format in _LOG_FORMATS:
        if log_format.recognises(header):
            # Spreadsheets separate with semicolons where the comma is the decimal mark.
            log = log_format(decimal_commas=sheet.separator == ";")
            if log.implied_header:
                return read_log(log, Header(log.implied_header), chain([first], sheet.records))
            return read_log(log, header, sheet.records)
    return None


def _why_unrecognised(seen: list[Header], wanted: WantedColumns) -> str:
    if not seen:
        return "there is nothing in it, or no header near its start"
    for names, message in _WRONG_FILES.items():
        if any(all(map(header.has, names)) for header in seen):
            return message
    nearest = min(seen, key=lambda header: len(missing_sizes(header, wanted)))
    missing = missing_sizes(nearest, wanted)
    if len(missing) < len(SIZES):
        return f"the table has no column {' or '.join(missing)}; its header is {_shown(nearest.cells)}"
    if "\0" in str(seen[0].cells[0]) or "\ufffd" in str(seen[0].cells[0]):
        return "it is not text in this encoding, xlsx or Parquet"
    if any(sum(name.isdigit() for name in header.folded) >= len(SIZES) for header in seen):
        return (
            "no header names the columns m, k and n, and their order (M,N,K or M,K,N) cannot be guessed; "
            f"it begins {_shown(seen[0].cells)}"
        )
    return (
        "not a config.json, a known profiler log, or a table whose header has m, k and n; "
        f"it begins {_shown(seen[0].cells)}"
    )


def _shown(cells: Sequence[object]) -> str:
    line = ",".join(map(cell_text, cells))
    return repr(line if len(line) <= _SHOWN_CHARACTERS else line[:_SHOWN_CHARACTERS] + "...")

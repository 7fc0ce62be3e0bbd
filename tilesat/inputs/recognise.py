"""Finds the header of a known format, and runs that format's reader from there."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, islice

from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.logs.ascend import AscendLog
from tilesat.inputs.logs.log_format import LogFormat, read_log
from tilesat.inputs.logs.tenstorrent import OpsPerfLog, PerfReport
from tilesat.inputs.logs.tunableop import TunableOpLog
from tilesat.inputs.sheet import HEADER_SEARCH_ROWS, Header, Record, Sheet, cell_text
from tilesat.inputs.source import Source
from tilesat.inputs.tables import WantedColumns, missing_sizes, read_table
from tilesat.tables.numbers import counted
from tilesat.tables.queries import SIZES, is_empty

_LOG_FORMATS: tuple[type[LogFormat], ...] = (AscendLog, OpsPerfLog, PerfReport, TunableOpLog)
_SHOWN_CHARACTERS = 70


def read_first_table(sheets: Iterable[Sheet], wanted: WantedColumns) -> Source:
    seen: list[Header] = []
    for sheet in sheets:
        above = 0
        for record in islice(sheet.records, HEADER_SEARCH_ROWS):
            if all(map(is_empty, record.cells)):
                continue
            header = Header(record.cells)
            if result := _read_from(record, header, sheet, wanted):
                notes = [sheet.note, above and f"ignored {counted(above, 'line')} above the table"]
                result.notes[:0] = (note for note in notes if note)
                return replace(result, is_plain_table=False) if above else result
            above += 1
            seen.append(header)
    raise InputError(_why_unrecognised(seen, wanted))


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
        return "there is nothing in it"
    nearest = min(seen, key=lambda header: len(missing_sizes(header, wanted)))
    missing = missing_sizes(nearest, wanted)
    if len(missing) < len(SIZES):
        return f"the table has no column {' or '.join(missing)}; its header is {_shown(nearest.cells)}"
    if any(header.has("model_dim") and header.has("inter_dim") for header in seen):
        return "this list of expert layers has no columns m, k and n; give the model's config.json instead"
    if any(header.has("IFMAP Height") for header in seen):
        return "this table describes convolutions; tilesat needs columns m, k and n"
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

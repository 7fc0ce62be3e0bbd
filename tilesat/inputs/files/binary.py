"""Workbooks and Parquet files."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from itertools import chain
from typing import IO, Any

from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.sheet import Record, Sheet, numbered

_PARQUET_BATCH_ROWS = 4096


def sheets(stream: BufferedReader) -> list[Sheet]:
    """The file's sheets: none, unless it is in one of these formats."""
    first_bytes = stream.peek()
    if first_bytes.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("this is an old .xls or an encrypted workbook; save it as plain .xlsx or CSV")
    if first_bytes.startswith(b"PK\x03\x04"):
        return list(_worksheets(stream))
    return [Sheet(_parquet_records(stream))] if first_bytes.startswith(b"PAR1") else []


@contextmanager
def _reading(kind: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # A damaged file can fail anywhere inside these libraries, with any type.
        cause = " ".join(str(error).split()) or type(error).__name__
        raise InputError(f"not a readable {kind}: {cause}") from error


def _worksheets(stream: IO[bytes]) -> Iterator[Sheet]:
    import openpyxl

    with _reading("xlsx workbook"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They concern styles and extensions, which are not read.
        workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        worksheets = sorted(workbook.worksheets, key=lambda each: each.sheet_state != "visible")
    for worksheet in worksheets:
        others = [
            each.title for each in worksheets if each is not worksheet and each.title.lower() != "totals"
        ]
        note = f"read the sheet {worksheet.title!r}, not {', '.join(map(repr, others))}" if others else ""
        with _reading("xlsx workbook"), worksheet._get_source() as xml:
            has_formulas = b"</f>" in xml.read()
        yield Sheet(_worksheet_records(worksheet), note, is_whole_file=not (others or has_formulas))


def _worksheet_records(worksheet: Any) -> Iterator[Record]:
    with _reading("xlsx workbook"):
        worksheet.reset_dimensions()  # Some writers record a size smaller than the sheet's.
        yield from numbered(worksheet.iter_rows(values_only=True), 1)


def _parquet_records(stream: IO[bytes]) -> Iterator[Record]:
    from pyarrow import parquet

    with _reading("Parquet file"):
        file = parquet.ParquetFile(stream)
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        batches = file.iter_batches(_PARQUET_BATCH_ROWS, columns=names, use_threads=False)
        rows = (row.values() for batch in batches for row in batch.to_pylist())
        yield from numbered(chain([names], rows))

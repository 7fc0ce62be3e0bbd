"""Recognises binary files by their first bytes: xlsx, Parquet and msprof's SQLite database."""

import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from io import BufferedReader, FileIO
from itertools import chain
from pathlib import Path
from typing import Any

from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.files import workbook
from tilesat.inputs.limits import MOST_BYTES, MOST_CHARACTERS, MOST_COLUMNS, check_bytes, check_limit, reading
from tilesat.inputs.sheet import Record, Sheet, numbered

_PARQUET_BATCH_ROWS = 4096
# Files that are easily given by mistake, by their first bytes, and what to do instead.
_WRONG_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "this is an old .xls or an encrypted workbook; save it as plain .xlsx or CSV",
    rb"PK\x03\x04.{26}mimetype": "this is an OpenDocument file; save it as .xlsx or CSV",
    rb"GGUF[\x01-\x09]\0|.{4}\0{4}\{\"|PK\x03\x04.{26}[^/]{1,200}/data\.pkl": (
        "this file holds a model's weights; give the model's config.json"
    ),
    rb"BZh[1-9]1AY&SY|\xfd7zXZ\0|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|.{257}ustar[\0 ][0 ]": (
        f"this is an archive; {workbook.UNPACK_ADVICE}"
    ),
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html[\s>])": (
        "this is an HTML page; give the table that it was made from, or save it as CSV"
    ),
    rb"version https://git-lfs": "this is only a Git LFS pointer; fetch the file with `git lfs pull`",
}

_MSPROF_TABLES = {"COMPUTE_TASK_INFO", "STRING_IDS", "TASK"}
# These columns of COMPUTE_TASK_INFO hold ids of STRING_IDS. Not every release has them all.
_HEADER_OF = {
    "name": "Name",
    "opType": "Type",
    "inputShapes": "Input Shapes",
    "inputDataTypes": "Input Data Types",
    "inputFormats": "Input Formats",
    "outputShapes": "Output Shapes",
    "outputDataTypes": "Output Data Types",
    "outputFormats": "Output Formats",
    "hf32Eligible": "HF32 Eligible",
}
# An operator of a graph has one TASK for each time that the graph ran.
_MSPROF_CALLS = """
    SELECT task.deviceId, (task.endNs - task.startNs) / 1000.0, {texts}
    FROM COMPUTE_TASK_INFO AS info LEFT JOIN TASK AS task USING (globalTaskId)
"""


def sheets(stream: BufferedReader) -> Iterable[Sheet] | None:
    """The file's sheets, if it is in one of these formats."""
    first_bytes = stream.peek()
    for start, advice in _WRONG_FORMATS.items():
        if re.match(start, first_bytes, re.DOTALL):
            raise InputError(advice)
    if first_bytes.startswith((b"PK\x03\x04", b"PAR1")):
        check_bytes(stream, MOST_BYTES, "bytes")
    if first_bytes.startswith(b"PK\x03\x04"):
        return workbook.sheets(stream)
    if first_bytes.startswith(b"SQLite format 3\0"):
        return [Sheet(_msprof_records(stream), [])]
    return [_parquet_sheet(stream)] if first_bytes.startswith(b"PAR1") else None


def _parquet_sheet(stream: BufferedReader) -> Sheet:
    from pyarrow import parquet

    with reading("Parquet file"):
        file = parquet.ParquetFile(stream)
    check_limit(file.metadata.num_columns, MOST_COLUMNS, "columns")
    return Sheet(_parquet_records(file), [], check_rows=partial(check_limit, file.metadata.num_rows))


def _parquet_records(file: Any) -> Iterator[Record]:
    with reading("Parquet file"):
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        batches = file.iter_batches(_PARQUET_BATCH_ROWS, columns=names, use_threads=False)
        rows = (row.values() for batch in batches for row in batch.to_pylist())
        yield from numbered(chain([names], rows))


def _msprof_records(stream: BufferedReader) -> Iterator[Record]:
    """The database of Ascend's msprof, as the kernel_details.csv that could be exported from it."""
    with reading("SQLite database"), closing(_connect(stream)) as database:
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if missing := sorted(_MSPROF_TABLES - tables):
            raise InputError(f"this SQLite database is not msprof's: it has no table {' or '.join(missing)}")
        present = {column[1] for column in database.execute("PRAGMA table_info(COMPUTE_TASK_INFO)")}
        columns = [name for name in _HEADER_OF if name in present]
        texts = ", ".join(f"(SELECT value FROM STRING_IDS WHERE id = info.{name})" for name in columns)
        header = ["Device_id", "Duration(us)", *map(_HEADER_OF.get, columns)]
        yield from numbered(chain([header], database.execute(_MSPROF_CALLS.format(texts=texts))))


def _connect(stream: BufferedReader) -> sqlite3.Connection:
    if isinstance(stream.raw, FileIO) and isinstance(stream.name, str):
        # Immutable, so that no lock or journal is left in the user's folder.
        return sqlite3.connect(f"{Path(stream.name).absolute().as_uri()}?immutable=1", uri=True)
    check_bytes(stream, MOST_CHARACTERS, "bytes from a pipe")
    database = sqlite3.connect(":memory:")
    database.deserialize(stream.read())
    return database

"""Tables and logs in binary files, told apart by their first bytes."""

from collections.abc import Iterable, Iterator
from functools import partial
from io import BufferedReader
from itertools import chain
from typing import Any

from tilesat.inputs.files import database, workbook
from tilesat.inputs.files.damage import reading
from tilesat.inputs.files.foreign import refuse_foreign
from tilesat.inputs.limits import MOST_BYTES, MOST_COLUMNS, check_bytes, check_limit
from tilesat.inputs.sheet import Record, Sheet, numbered

_PARQUET_BATCH_ROWS = 4096


def sheets(stream: BufferedReader) -> Iterable[Sheet] | None:
    """The file's sheets, if it is in one of these formats."""
    first_bytes = stream.peek()
    refuse_foreign(first_bytes)
    if first_bytes.startswith((b"PK\x03\x04", b"PAR1")):
        check_bytes(stream, MOST_BYTES, "bytes")
    if first_bytes.startswith(b"PK\x03\x04"):
        return workbook.sheets(stream)
    if first_bytes.startswith(b"SQLite format 3\0"):
        return [Sheet(database.records(stream), [])]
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

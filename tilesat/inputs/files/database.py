"""The SQLite database of Ascend's msprof, as the kernel_details.csv that could be exported from it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from io import BufferedReader, FileIO
from itertools import chain
from pathlib import Path

from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.files.damage import reading
from tilesat.inputs.limits import MOST_CHARACTERS, check_bytes
from tilesat.inputs.sheet import Record, numbered

_TABLES = {"COMPUTE_TASK_INFO", "STRING_IDS", "TASK"}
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
_CALLS = """
    SELECT task.deviceId, (task.endNs - task.startNs) / 1000.0, {texts}
    FROM COMPUTE_TASK_INFO AS info LEFT JOIN TASK AS task USING (globalTaskId)
"""


def records(stream: BufferedReader) -> Iterator[Record]:
    with reading("SQLite database"), closing(_connect(stream)) as database:
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if missing := sorted(_TABLES - tables):
            raise InputError(f"this SQLite database is not msprof's: it has no table {' or '.join(missing)}")
        present = {column[1] for column in database.execute("PRAGMA table_info(COMPUTE_TASK_INFO)")}
        columns = [name for name in _HEADER_OF if name in present]
        texts = ", ".join(f"(SELECT value FROM STRING_IDS WHERE id = info.{name})" for name in columns)
        header = ["Device_id", "Duration(us)", *map(_HEADER_OF.get, columns)]
        yield from numbered(chain([header], database.execute(_CALLS.format(texts=texts))))


def _connect(stream: BufferedReader) -> sqlite3.Connection:
    if isinstance(stream.raw, FileIO) and isinstance(stream.name, str):
        # Immutable, so that no lock or journal is left in the user's folder.
        return sqlite3.connect(f"{Path(stream.name).absolute().as_uri()}?immutable=1", uri=True)
    check_bytes(stream, MOST_CHARACTERS, "bytes from a pipe")
    database = sqlite3.connect(":memory:")
    database.deserialize(stream.read())
    return database

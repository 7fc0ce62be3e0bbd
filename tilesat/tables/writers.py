"""Writes every column of a table, for other programs."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import IO

from tilesat.costmodel.column import Cell
from tilesat.hwprofiles.errors import InputError
from tilesat.tables.cells import guard
from tilesat.tables.table import Table, cell_type
from tilesat.tables.totals import totals

# What one sheet holds, below its header.
XLSX_LIMITS = {"rows": 2**20 - 1, "columns": 2**14}
# A spreadsheet may split at any of these separators, whichever one the file uses.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_NUMERAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def as_delimited(table: Table, separator: str) -> Iterator[str]:
    yield separator.join(map(_delimited_cell, table.columns)) + "\n"
    for row in table.rows:
        yield separator.join(map(_delimited_cell, map(row.get, table.columns))) + "\n"


def as_json(table: Table) -> Iterator[str]:
    """A list with one object a line."""
    yield "["
    for position, row in enumerate(table.rows):
        yield (",\n" if position else "\n") + json.dumps({name: row.get(name) for name in table.columns})
    yield "\n]\n"


def write_parquet(table: Table, file: IO[bytes]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    types = {int: (int, pa.int64()), float: (float, pa.float64())}
    arrays = []
    for name in table.columns:
        cells = [row.get(name) for row in table.rows]
        convert, arrow_type = types.get(cell_type(name, cells), (_utf8, pa.string()))
        arrays.append(pa.array([None if cell is None else convert(cell) for cell in cells], arrow_type))
    pq.write_table(pa.table(arrays, names=list(table.columns)), file)


def check_fits_xlsx(rows: int, columns: int) -> None:
    for noun, count in {"rows": rows, "columns": columns}.items():
        if count > XLSX_LIMITS[noun]:
            limit = f"an xlsx sheet holds {XLSX_LIMITS[noun]} {noun}"
            raise InputError(f"{limit}, and this table has {count}; write .csv or .parquet instead")


def write_xlsx(table: Table, file: IO[bytes]) -> None:
    check_fits_xlsx(len(table.rows), len(table.columns))
    from tilesat.tables.workbook import write_workbook

    sheets = {"table": table, **({"totals": totals(table)} if "time_us" in table.columns else {})}
    write_workbook(sheets, file)


# Most cells of a large table repeat.
@lru_cache(maxsize=4096, typed=True)
def _delimited_cell(cell: Cell) -> str:
    if not isinstance(cell, str):
        return "" if cell is None else str(cell)
    text = guard(cell)
    if text != cell and _NUMERAL.fullmatch(cell):
        return cell
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _utf8(cell: Cell) -> str:
    return str(cell).encode(errors="backslashreplace").decode()

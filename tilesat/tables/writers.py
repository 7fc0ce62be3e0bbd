"""Writes every column of a table, for other programs."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

from tilesat.costmodel.column import Cell
from tilesat.hwprofiles.errors import InputError
from tilesat.tables.formula_guard import guard
from tilesat.tables.table import Table, cell_type
from tilesat.tables.totals import totals

XLSX_ROW_LIMIT = 2**20 - 1
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_NUMERAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


class _Memo(dict[Cell, str]):
    """Spells each distinct cell of a column once, since most of a large table repeats."""

    def __init__(self, spell: Callable[[Cell], str]) -> None:
        self._spell = spell

    def __missing__(self, cell: Cell) -> str:
        self[cell] = text = self._spell(cell)
        return text


def as_delimited(table: Table, separator: str) -> Iterator[str]:
    yield separator.join(map(_delimited_cell, table.columns)) + "\n"
    memos = [_Memo(_delimited_cell) for _ in table.columns]
    for row in table.rows:
        yield separator.join(map(_Memo.__getitem__, memos, map(row.get, table.columns))) + "\n"


def as_json(table: Table) -> Iterator[str]:
    """A list with one object a line."""
    memos = [_Memo(partial(_json_member, name)) for name in table.columns]
    yield "["
    for position, row in enumerate(table.rows):
        members = ", ".join(map(_Memo.__getitem__, memos, map(row.get, table.columns)))
        yield f"{',' if position else ''}\n{{{members}}}"
    yield "\n]\n"


def write_parquet(table: Table, file: IO[bytes]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    arrays = []
    for name in table.columns:
        cells = [row.get(name) for row in table.rows]
        kind = cell_type(name, cells)
        if kind is int:
            arrays.append(pa.array(cells, pa.int64()))
        elif kind is float:
            arrays.append(pa.array([None if cell is None else float(cell) for cell in cells], pa.float64()))
        else:
            arrays.append(pa.array([None if cell is None else _utf8(cell) for cell in cells], pa.string()))
    pq.write_table(pa.table(arrays, names=list(table.columns)), file)


def write_xlsx(table: Table, file: IO[bytes]) -> None:
    from tilesat.tables.workbook import write_workbook

    if len(table.rows) > XLSX_ROW_LIMIT:
        raise InputError(f"an xlsx sheet holds {XLSX_ROW_LIMIT} rows; write .csv or .parquet instead")
    sheets = {"table": table, **({"totals": totals(table)} if "time_us" in table.columns else {})}
    write_workbook(sheets, file)


def _delimited_cell(cell: Cell) -> str:
    if not isinstance(cell, str):
        return "" if cell is None else str(cell)
    text = guard(cell)
    if text != cell and _NUMERAL.fullmatch(cell):
        return cell
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _json_member(column: str, cell: Cell) -> str:
    return f"{json.dumps(column)}: {json.dumps(cell)}"


def _utf8(cell: Any) -> str:
    return str(cell).encode(errors="backslashreplace").decode()

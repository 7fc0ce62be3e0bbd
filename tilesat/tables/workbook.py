"""Writes tables as the sheets of an xlsx file."""

import io
import re
import shutil
import zipfile
from collections.abc import Mapping
from datetime import datetime
from typing import IO, Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.writer.excel import ExcelWriter

from tilesat.costmodel.column import Cell
from tilesat.tables.sections import printable
from tilesat.tables.table import Table

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# The earliest date that a zip file can hold. With no clock in it, the same table gives the same bytes.
_EPOCH = datetime(1980, 1, 1)


def write_workbook(sheets: Mapping[str, Table], file: IO[bytes]) -> None:
    workbook = Workbook(write_only=True)
    workbook.properties.creator = "tilesat"
    workbook.properties.created = workbook.properties.modified = _EPOCH
    for title, table in sheets.items():
        sheet = workbook.create_sheet(title)
        sheet.freeze_panes = "B2"
        sheet.append([_sheet_cell(sheet, name) for name in table.columns])
        for row in table.rows:
            sheet.append([_sheet_cell(sheet, row.get(name)) for name in table.columns])
    dated = io.BytesIO()
    ExcelWriter(workbook, zipfile.ZipFile(dated, "w", zipfile.ZIP_DEFLATED, compresslevel=1)).save()
    _copy_without_dates(dated, file)


def _sheet_cell(sheet: Any, cell: Cell) -> Any:
    if not isinstance(cell, str):
        return cell
    text = _NOT_IN_XML.sub(lambda match: printable(match[0]), cell)
    if not text.startswith(("=", "#")):
        return text
    # openpyxl would store these as a formula and an error code.
    literal = WriteOnlyCell(sheet, text)
    literal.data_type = "s"
    literal.quotePrefix = True
    return literal


def _copy_without_dates(source: IO[bytes], file: IO[bytes]) -> None:
    with zipfile.ZipFile(source) as dated, zipfile.ZipFile(file, "w") as undated:
        for member in dated.infolist():
            entry = zipfile.ZipInfo(member.filename, _EPOCH.timetuple()[:6])
            entry.compress_type, entry.file_size = zipfile.ZIP_DEFLATED, member.file_size
            with dated.open(member) as reader, undated.open(entry, "w") as writer:
                shutil.copyfileobj(reader, writer)

"""Workbooks as bytes that do not depend on the clock."""

import io
import zipfile

import openpyxl


def workbook(merged=(), **sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for area in merged:
            sheet.merge_cells(area)
    book.save(file)
    return without_dates(file)


def without_dates(file):
    """A saved workbook, less the times at which it and its parts were written."""
    undated = io.BytesIO()
    with zipfile.ZipFile(file) as dated, zipfile.ZipFile(undated, "w") as archive:
        for name in dated.namelist():
            if name != "docProps/core.xml":
                archive.writestr(zipfile.ZipInfo(name), dated.read(name))
    return undated.getvalue()

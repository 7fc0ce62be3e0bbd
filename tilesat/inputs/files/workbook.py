"""The sheets of an xlsx workbook, with merged cells spread out and uncomputed formulas kept as text."""

import re
import warnings
from collections.abc import Iterator
from io import BufferedReader
from typing import Any, NamedTuple
from zipfile import ZipFile

from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.limits import CHUNK, MOST_CHARACTERS, MOST_COLUMNS, check_limit, reading
from tilesat.inputs.sheet import Record, Sheet, has_no_numbers, numbered

UNPACK_ADVICE = "unpack it first: only a single gzipped file is read as it is"
_KIND = "xlsx workbook"
_MERGED = re.compile(rb"""mergeCell ref=["']([A-Z]{1,3}\d{1,7}:[A-Z]{1,3}\d{1,7})""")
_FORMULA_ENDS = (b"</f>", b":f>")
_TOTALS_START = ("hw", "kernel", "tokens", "rows")
_ANNOTATION_PARTS = ("xl/comments", "xl/charts/", "xl/media/", "xl/pivotTables/")


class _Area(NamedTuple):
    first_column: int
    first_row: int
    last_column: int
    last_row: int


def sheets(stream: BufferedReader) -> Iterator[Sheet]:
    with reading(_KIND):
        archive = ZipFile(stream)
        if "[Content_Types].xml" not in archive.namelist():
            raise InputError(f"this zip archive is no xlsx workbook; {UNPACK_ADVICE}")
        parts = archive.infolist()
        check_limit(sum(part.file_size for part in parts), MOST_CHARACTERS, "bytes when unpacked")
        workbook = _load(stream, data_only=True)
        worksheets = sorted(workbook.worksheets, key=lambda sheet: sheet.sheet_state != "visible")
        users_sheets = [each for each in worksheets if not _is_our_totals(each)]
    has_annotations = any(part.filename.startswith(_ANNOTATION_PARTS) for part in parts)
    for worksheet in worksheets:
        others = [each.title for each in users_sheets if each is not worksheet]
        note = f"read the sheet {worksheet.title!r}, not {', '.join(map(repr, others))}"
        with reading(_KIND):
            markup = _Markup(worksheet)
        records = _spread(_records(stream, worksheet, markup.has_formulas), markup.merged)
        is_whole_file = not (others or markup.has_formulas or has_annotations)
        yield Sheet(
            records, [note] if others else [], is_whole_file=is_whole_file, check_rows=markup.check_rows
        )


def _is_our_totals(worksheet: Any) -> bool:
    """Whether this is the sheet of totals that tilesat writes. A user's sheet may have the same name."""
    if worksheet.title != "totals":
        return False
    header = next(worksheet.iter_rows(max_col=len(_TOTALS_START), values_only=True), _TOTALS_START)
    return tuple(header) == _TOTALS_START


def _load(stream: BufferedReader, *, data_only: bool) -> Any:
    import openpyxl

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They concern styles and extensions, which are not read.
        return openpyxl.load_workbook(stream, read_only=True, data_only=data_only)


class _Markup:
    """A sheet's merged cells, formulas and row count. openpyxl's streaming mode does not give them."""

    def __init__(self, worksheet: Any) -> None:
        from openpyxl.utils import range_boundaries

        self.has_formulas, self._rows = False, 0
        self.merged: list[_Area] = []
        unfinished_tag = b""
        with worksheet._get_source() as xml:
            while chunk := xml.read(CHUNK):
                tags, _, unfinished_tag = (unfinished_tag[:CHUNK] + chunk).rpartition(b"<")
                self._rows += tags.count(b"/row>")
                self.has_formulas |= any(end in tags for end in _FORMULA_ENDS)
                self.merged += [_Area(*range_boundaries(area.decode())) for area in _MERGED.findall(tags)]

    def check_rows(self, most: int, what: str) -> None:
        check_limit(self._rows - 1, most, what)


def _records(stream: BufferedReader, worksheet: Any, has_formulas: bool) -> Iterator[Record]:
    with reading(_KIND):
        worksheet.reset_dimensions()  # Some writers record a size smaller than the sheet's.
        if not has_formulas:
            yield from numbered(worksheet.iter_rows(values_only=True), 1)
            return
        as_typed = _load(stream, data_only=False)[worksheet.title]
        as_typed.reset_dimensions()
        rows = zip(worksheet.iter_rows(), as_typed.iter_rows(values_only=True), strict=True)
        yield from numbered((map(_value_or_formula, stored, typed) for stored, typed in rows), 1)


def _value_or_formula(stored: Any, typed: object) -> object:
    """A program that writes formulas stores no values for them. The type "str" marks a stored empty text."""
    if stored.value is not None or stored.data_type == "str":
        return stored.value
    return getattr(typed, "text", typed)


def _spread(records: Iterator[Record], merged: list[_Area]) -> Iterator[Record]:
    """Gives each cell of a merged area the area's value. Titles and headers are left as they are."""
    ahead = sorted(merged, key=lambda area: area.first_row, reverse=True)
    values: dict[_Area, object] = {}
    for record in records:
        cells = list(record.cells)
        values = {area: value for area, value in values.items() if area.last_row >= record.number}
        while ahead and ahead[-1].first_row <= record.number:
            area = ahead.pop()
            if area.first_column <= len(cells) and area.last_column <= MOST_COLUMNS:
                values[area] = cells[area.first_column - 1]
        if values and _may_be_data(cells, values):
            for area, value in values.items():
                cells += [None] * (area.last_column - len(cells))
                width = area.last_column - area.first_column + 1
                cells[area.first_column - 1 : area.last_column] = [value] * width
        yield record._replace(cells=cells)


def _may_be_data(cells: list[object], merged_values: dict[_Area, object]) -> bool:
    """Whether the row is data. An empty row inside a merged area is only spacing."""
    return any(cell is not None for cell in cells) and not has_no_numbers([*cells, *merged_values.values()])

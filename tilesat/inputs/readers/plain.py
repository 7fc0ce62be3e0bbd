"""A table with columns m, k and n. Its rows are never merged, and its cells are not interpreted."""

from collections import Counter
from collections.abc import Sequence

from tilesat.costmodel.cells import parse_int
from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.containers.sheet import Record, Sheet
from tilesat.inputs.readers.columns import WantedColumns, missing_sizes, name_columns
from tilesat.inputs.readers.header import Header, has_no_numbers
from tilesat.inputs.source import ROW_FAULT, Row, Source
from tilesat.tables.numbers import counted
from tilesat.tables.task import SIZES, is_empty

# How R, pandas, databases and people write an empty cell.
_EMPTY_MARKS = frozenset({"na", "n/a", "#n/a", "nan", "<na>", "null", "none", "-", "\\n"})
_FREE_TEXT = frozenset({"name", "reason"})
_RESULT_COLUMNS = ("limited_by", "previous_us", "measured_us", "best_us")
_TOTAL_LABELS = frozenset({"total", "totals", "sum", "grand total", "合计", "总计"})


def read(header: Header, sheet: Sheet, wanted: WantedColumns) -> Source:
    if not sheet.marks_empty_cells and header.has("time_us") and header.has(*_RESULT_COLUMNS):
        raise InputError(
            "the text view of a result leaves columns out; write it with -o FILE.csv and read that"
        )
    columns = name_columns(header, wanted.known)
    renamed = dict(columns.renamed)
    typed = set(wanted.known) - _FREE_TEXT
    rows: list[Row] = []
    skipped: Counter[str] = Counter()
    for record in sheet.records:
        if not record.fault and has_no_numbers(record.cells):
            if all(map(is_empty, record.cells)):
                continue
            # Files joined end to end may each order their columns differently.
            if not missing_sizes(header := Header(record.cells), wanted):
                columns = name_columns(header, wanted.known)
                renamed |= columns.renamed
                skipped["further header"] += 1
                continue
        if _is_comment(record.cells):
            skipped["comment"] += 1
        else:
            rows.append(_row(record, columns.names, typed, sheet.marks_empty_cells))
    if _ends_in_totals(rows):
        rows.pop()
        skipped["total"] += 1
    return Source(rows, _notes(len(rows), skipped, renamed))


def _is_comment(cells: Sequence[object]) -> bool:
    """Prose after `#`, or a code fence. A row whose name begins with `#` has sizes too, and is kept."""
    return bool(cells) and str(cells[0]).lstrip().startswith(("#", "```")) and has_no_numbers(cells[1:])


def _row(record: Record, names: list[str], typed: set[str], marks_empty_cells: bool) -> Row:
    row: Row = dict.fromkeys(names)
    for name, cell in zip(names, record.cells, strict=False):
        if isinstance(cell, str):
            cell = cell.strip()
            if not cell or (name in typed and cell.lower() in _EMPTY_MARKS):
                continue
        row[name] = cell
    if record.fault:
        row[ROW_FAULT] = record.fault
    elif not all(map(is_empty, record.cells[len(names) :])):
        row[ROW_FAULT] = (
            f"line {record.number} has more cells than the header's {len(names)}; "
            "a cell that holds the separator needs quotes"
        )
    elif not marks_empty_cells and not any(record.cells[len(names) - 1 :]):
        row[ROW_FAULT] = f"line {record.number} lacks a cell, and spaces do not show which; use commas"
    return row


def _ends_in_totals(rows: list[Row]) -> bool:
    """Whether the last row is a spreadsheet's line of sums, which must not pass for a shape."""
    if len(rows) < 2 or str(next(iter(rows[-1].values()))).lower().rstrip(":") not in _TOTAL_LABELS:
        return False
    try:
        return all(
            rows[-1].get(size) is None
            or parse_int(rows[-1][size], size) == sum(parse_int(row.get(size), size) for row in rows[:-1])
            for size in SIZES
        )
    except InputError:
        return False


def _notes(used: int, skipped: Counter[str], renamed: dict[str, str]) -> list[str]:
    reasons = ", ".join(counted(count, reason) for reason, count in skipped.items())
    notes = [
        f"used {counted(used, 'row')}, merged 0, skipped {skipped.total()}" + (reasons and f" ({reasons})")
    ]
    if not used:
        notes.append("the table has a header but no rows")
    if renamed:
        notes.append("read the column " + ", ".join(f"{old!r} as {new}" for new, old in renamed.items()))
    return notes

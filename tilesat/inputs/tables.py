"""A table with columns m, k and n. Its rows are never merged, and its cells are parsed later."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.columns import (
    EMPTY_MARKS,
    carried_note,
    explain_spreadsheet_cells,
    refuse_rounded_sizes,
    settle_decimal_marks,
    take_loose_names,
)
from tilesat.inputs.headers import WantedColumns, joined, missing_sizes, name_columns
from tilesat.inputs.limits import MOST_CELLS, MOST_COLUMNS, MOST_ROWS, check_limit
from tilesat.inputs.sheet import Header, Record, Sheet, cell_text, fold, has_no_numbers
from tilesat.inputs.source import ROW_FAULT, Row, Source
from tilesat.inputs.split_numbers import SplitNumbers
from tilesat.inputs.summaries import drop_summaries
from tilesat.inputs.type_columns import take_type_columns
from tilesat.tables.cells import counted
from tilesat.tables.queries import SIZES, is_empty

_FREE_TEXT = frozenset({"name", "reason"})
_RESULT_COLUMNS = ("limited_by", "previous_us", "measured_us", "best_us")
# A horizontal rule, as database shells and tabulate draw it.
_RULE = re.compile(r"[+|: ]*+[-=]{3}[-=+|: ]*+")
_FURTHER_HEADER = "further header"


def read_table(header: Header, sheet: Sheet, wanted: WantedColumns) -> Source:
    if sheet.separator == " " and header.has("time_us") and header.has(*_RESULT_COLUMNS):
        raise InputError(
            "the text view of a result leaves columns out; write it with -o FILE.csv and read that"
        )
    if sheet.check_rows:
        sheet.check_rows(*_row_limit(len(header.cells)))
    records = sheet.records
    first = next(records, Record(0, ()))
    of_two_rows = joined(header.cells, first.cells, wanted) if sheet.separator != " " else None
    table = _Table(of_two_rows or header, wanted, sheet.separator)
    table.read(records if of_two_rows else chain([first], records))
    cautions = table.settle_columns()
    is_plain = sheet.is_whole_file and not of_two_rows and set(+table.skipped) <= {_FURTHER_HEADER}
    return Source(table.rows, [*table.summary(), *cautions], is_plain_table=is_plain)


class _Table:
    def __init__(self, header: Header, wanted: WantedColumns, separator: str | None) -> None:
        self.rows: list[Row] = []
        self.skipped: Counter[str] = Counter()
        self._wanted, self._separator = wanted, separator
        self._typed = set(wanted.known) - _FREE_TEXT
        self._columns: dict[str, None] = {}
        self._renamed: dict[str, str] = {}
        self._other_tables: list[int] = []
        self._take(header)

    def _take(self, header: Header) -> None:
        self._names, renamed = name_columns(header, self._wanted.known)
        self._split_numbers = None
        if self._separator in (",", " "):
            self._split_numbers = SplitNumbers(self._separator, self._names, self._typed)
        self._renamed |= renamed
        self._columns |= dict.fromkeys(self._names)
        check_limit(len(self._columns), MOST_COLUMNS, "columns")

    def read(self, records: Iterable[Record]) -> None:
        is_after_gap = is_in_other_table = is_double_spaced = False
        for at, record in enumerate(records):
            if not record.fault and has_no_numbers(record.cells):
                if all(map(is_empty, record.cells)):
                    is_double_spaced |= at == 0
                    is_after_gap = not is_double_spaced
                    continue
                # Files joined end to end may each order their columns differently.
                if not missing_sizes(header := Header(record.cells), self._wanted):
                    self._end_of_rows()
                    self._take(header)
                    self.skipped[_FURTHER_HEADER] += 1
                    is_after_gap = is_in_other_table = False
                    continue
                if is_after_gap and not is_in_other_table and self._heads_other_table(record.cells):
                    is_in_other_table = True
                    self._other_tables.append(record.number)
            else:
                is_after_gap = False
            if is_in_other_table:
                self.skipped["other line"] += 1
            elif _is_comment(record.cells):
                self.skipped["comment"] += 1
            else:
                self.rows.append(self._row(record))
        self._end_of_rows()

    def _end_of_rows(self) -> None:
        """Rows are compared only with those under the same header."""
        if self._split_numbers:
            self._split_numbers.mark()

    def _heads_other_table(self, cells: Sequence[object]) -> bool:
        """Whether this row heads another table, with a different word in each size's column."""
        words = [fold(cell) for name, cell in zip(self._names, cells, strict=False) if name in SIZES]
        is_prose = _is_comment(cells) or self._separator == " "
        return bool(self.rows) and not is_prose and len({*words} - {"", *EMPTY_MARKS}) == len(SIZES)

    def _row(self, record: Record) -> Row:
        row: Row = dict.fromkeys(self._names)
        for name, cell in zip(self._names, record.cells, strict=False):
            if isinstance(cell, str):
                cell = cell.strip()
                if not cell or (name in self._typed and cell.lower() in EMPTY_MARKS):
                    continue
            row[name] = cell
        if fault := record.fault or self._misalignment(record):
            row[ROW_FAULT] = fault
        elif self._split_numbers:
            self._split_numbers.watch(row, record.cells, record.number)
        return row

    def _misalignment(self, record: Record) -> str:
        width = len(self._names)
        if not all(map(is_empty, record.cells[width:])):
            return (
                f"line {record.number} has more cells than the header's {width}; "
                "a cell that holds the separator needs quotes"
            )
        # Where only spaces set cells apart, an empty one shifts the rest.
        if self._separator == " " and not any(record.cells[width - 1 :]):
            return f"line {record.number} lacks a cell, and spaces do not show which; use commas"
        return ""

    def settle_columns(self) -> list[str]:
        """Makes the decisions that depend on whole columns, and returns their notes."""
        rows, columns, known = self.rows, list(self._columns), self._wanted.known
        numeric = [name for name in columns if name in self._typed or fold(name).startswith("measured")]
        notes = settle_decimal_marks(rows, numeric)
        with_summaries = len(rows)
        notes += drop_summaries(rows, columns)
        self.skipped["total"] = with_summaries - len(rows)
        self._renamed |= take_loose_names(rows, columns, known)
        self._renamed |= take_type_columns(rows, columns, self._wanted)
        notes += explain_spreadsheet_cells(rows, [name for name in columns if name in self._typed])
        refuse_rounded_sizes(rows)
        if any(str(row.get(columns[0])).startswith("#") for row in rows):
            notes.append("a line that begins with # is read as a row where it has sizes")
        return notes + carried_note(columns, (*known, *SIZES))

    def summary(self) -> list[str]:
        reasons = ", ".join(counted(count, reason) for reason, count in (+self.skipped).items())
        used = counted(len(self.rows), "row")
        notes = [f"used {used}, merged 0, skipped {self.skipped.total()}" + (reasons and f" ({reasons})")]
        notes += [f"line {at} begins a table without m, k and n, not read" for at in self._other_tables[:3]]
        if not self.rows:
            notes.append("the table has a header but no rows")
        if self._renamed:
            pairs = (f"{old!r} as {new}" for new, old in self._renamed.items())
            notes.append("read the column " + ", ".join(pairs))
        return notes


def _row_limit(columns: int) -> tuple[int, str]:
    if columns * MOST_ROWS <= MOST_CELLS:
        return MOST_ROWS, "rows"
    return MOST_CELLS // columns, f"rows of {columns} columns"


def _is_comment(cells: Sequence[object]) -> bool:
    """Prose after `#`, a code fence or a rule. A row whose name begins with `#` has sizes, and is kept."""
    first = cell_text(cells[0]) if cells else ""
    return (first.startswith(("#", "```")) or bool(_RULE.fullmatch(first))) and has_no_numbers(cells[1:])

"""A table with columns m, k and n. Its rows are never merged, and its cells are parsed later."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tilesat.costmodel.cells import parse_int
from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.columns import (
    EMPTY_MARKS,
    carried_note,
    explain_spreadsheet_cells,
    settle_decimal_marks,
    take_loose_names,
)
from tilesat.inputs.limits import MOST_CELLS, MOST_COLUMNS, MOST_ROWS, check_limit
from tilesat.inputs.sheet import Header, Record, Sheet, cell_text, fold, has_no_numbers
from tilesat.inputs.source import ROW_FAULT, Row, Source
from tilesat.tables.numbers import counted
from tilesat.tables.queries import SIZES, is_empty

_FREE_TEXT = frozenset({"name", "reason"})
_RESULT_COLUMNS = ("limited_by", "previous_us", "measured_us", "best_us")
_TOTAL_LABELS = frozenset({"total", "totals", "sum", "grand total", "合计", "总计"})
# Other names for a column, the likeliest first. One is used only where the column itself is absent.
_ALIASES = {
    "name": ("layer name", "layer", "op name", "名称"),
    "batch": ("b", "batch count", "batch size", "batches"),
    "dtype": (
        "a dtype",
        "dtype a",
        "in dtype",
        "input dtype",
        "data type",
        "数据类型",
        "q_dtype_a",
        "q_dtype_w",
    ),
    "b_dtype": ("dtype b", "weight dtype", "w dtype", "q_dtype_w"),
    "out_dtype": ("output dtype", "dtype out", "c dtype", "dtype c"),
    "trans_a": ("transpose a", "a transposed"),
    "trans_b": ("transpose b", "b transposed"),
    "bias": ("has bias",),
    "count": ("calls",),
    "measured_us": ("us", "measured (us)"),
}
_SIZE_NAME = re.compile(r"(?:dim|size)?([mkn])(?:dim|size|\(.*\)|\[.*\])?")


class WantedColumns(NamedTuple):
    # Headers are matched against these, and take their spelling.
    known: Collection[str]
    # Flags fill these, so a table may lack them.
    given: Collection[str]


def read_table(header: Header, sheet: Sheet, wanted: WantedColumns) -> Source:
    # Where only spaces set cells apart, an empty one shifts the rest.
    marks_empty_cells = sheet.separator != " "
    if not marks_empty_cells and header.has("time_us") and header.has(*_RESULT_COLUMNS):
        raise InputError(
            "the text view of a result leaves columns out; write it with -o FILE.csv and read that"
        )
    names, renamed = _name_columns(header, wanted.known)
    columns = dict.fromkeys(names)
    if sheet.check_rows:
        sheet.check_rows(*_row_limit(len(names)))
    typed = set(wanted.known) - _FREE_TEXT
    rows: list[Row] = []
    skipped: Counter[str] = Counter()
    for record in sheet.records:
        if not record.fault and has_no_numbers(record.cells):
            if all(map(is_empty, record.cells)):
                continue
            # Files joined end to end may each order their columns differently.
            if not missing_sizes(header := Header(record.cells), wanted):
                names, also_renamed = _name_columns(header, wanted.known)
                renamed |= also_renamed
                columns |= dict.fromkeys(names)
                check_limit(len(columns), MOST_COLUMNS, "columns")
                skipped["further header"] += 1
                continue
        if _is_comment(record.cells):
            skipped["comment"] += 1
        else:
            rows.append(_row(record, names, typed, marks_empty_cells))
    if _ends_in_totals(rows):
        rows.pop()
        skipped["total"] += 1
    cautions = _read_columns(rows, list(columns), wanted.known, renamed)
    is_plain = sheet.is_whole_file and not (skipped["comment"] or skipped["total"])
    return Source(rows, [*_notes(len(rows), skipped, renamed), *cautions], is_plain_table=is_plain)


def _read_columns(
    rows: list[Row], columns: list[str], known: Collection[str], renamed: dict[str, str]
) -> list[str]:
    """Settles what depends on whole columns, adding to `renamed`. Gives the notes."""
    typed = set(known) - _FREE_TEXT
    numeric = [name for name in columns if name in typed or fold(name).startswith("measured")]
    notes = settle_decimal_marks(rows, numeric)
    renamed |= take_loose_names(rows, columns, known)
    notes += explain_spreadsheet_cells(rows, [name for name in columns if name in typed])
    return notes + carried_note(columns, (*known, *SIZES))


def _row_limit(columns: int) -> tuple[int, str]:
    if columns * MOST_ROWS <= MOST_CELLS:
        return MOST_ROWS, "rows"
    return MOST_CELLS // columns, f"rows of {columns} columns"


def _is_comment(cells: Sequence[object]) -> bool:
    """Prose after `#`, or a code fence. A row whose name begins with `#` has sizes too, and is kept."""
    return bool(cells) and str(cells[0]).lstrip().startswith(("#", "```")) and has_no_numbers(cells[1:])


def _row(record: Record, names: list[str], typed: set[str], marks_empty_cells: bool) -> Row:
    row: Row = dict.fromkeys(names)
    for name, cell in zip(names, record.cells, strict=False):
        if isinstance(cell, str):
            cell = cell.strip()
            if not cell or (name in typed and cell.lower() in EMPTY_MARKS):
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
    label = next(iter(rows[-1].values()))
    # The label may be merged over the sizes, and the sums may be formulas.
    sums = {size: cell for size in SIZES if (cell := rows[-1].get(size)) not in (None, label)}
    try:
        return all(
            str(cell).startswith("=")
            or parse_int(cell, size) == sum(parse_int(row.get(size), size) for row in rows[:-1])
            for size, cell in sums.items()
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


def missing_sizes(header: Header, wanted: WantedColumns) -> list[str]:
    """The sizes that neither the header nor a flag gives. A row that names no size at all is no header."""
    absent = [size for size in SIZES if not _positions_of_size(header, size)]
    return absent if len(absent) == len(SIZES) else [size for size in absent if size not in wanted.given]


def _name_columns(header: Header, known_columns: Collection[str]) -> tuple[list[str], dict[str, str]]:
    """A distinct name for each position, and the header's own word for each that was found under an alias."""
    if header.has("grouped_gemm") and header.has("transA"):
        raise InputError(
            "this hipBLASLt log is column-major: list its shapes in a table, with m and n swapped"
        )
    given = [cell_text(cell).lstrip("\ufeff") for cell in header.cells]
    while not given[-1]:
        given.pop()
    check_limit(len(given), MOST_COLUMNS, "columns")
    known = _known_positions(header, given, known_columns)
    taken = {*known_columns, *SIZES, ROW_FAULT}
    names = [known.get(at) or _unused(text or f"column_{at + 1}", taken) for at, text in enumerate(given)]
    return names, {name: given[at] for at, name in known.items() if header.folded[at] != fold(name)}


def _unused(wanted: str, taken: set[str]) -> str:
    name, copies = wanted, 1
    while name in taken:
        copies += 1
        name = f"{wanted}_{copies}"
    taken.add(name)
    return name


def _positions_of_size(header: Header, size: str) -> list[int]:
    exact = [at for at, name in enumerate(header.folded) if name == size]
    matches = map(_SIZE_NAME.fullmatch, header.folded)
    return exact or [at for at, match in enumerate(matches) if match and match[1] == size]


def _known_positions(header: Header, given: list[str], known_columns: Collection[str]) -> dict[int, str]:
    canonical = {fold(name): name for name in sorted(known_columns)}
    claims = [(size, at) for size in SIZES for at in _positions_of_size(header, size)]
    claims += [
        (text if text in known_columns else canonical[folded], at)
        for at, (text, folded) in enumerate(zip(given, header.folded, strict=False))
        if folded in canonical
    ]
    found: dict[str, int] = {}
    for name, at in claims:
        if found.setdefault(name, at) != at:
            raise InputError(f"two columns mean {name}: {given[found[name]]!r} and {given[at]!r}")
    for name, aliases in _ALIASES.items():
        alias_at = header.find(*aliases) if name in known_columns else None
        if alias_at is not None and alias_at not in found.values():
            found.setdefault(name, alias_at)
    return {at: name for name, at in found.items()}

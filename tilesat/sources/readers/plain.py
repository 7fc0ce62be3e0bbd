"""A table with columns m, k and n. One row in is one row out, and its cells are left as they are."""

import re
from collections.abc import Collection, Iterator, Sequence

from hwprofiles.errors import InputError
from tilesat.sources.containers.sheet import Record, is_blank
from tilesat.sources.readers.header import Header, fold
from tilesat.sources.source import ROW_FAULT, Row, Source, counted

SIZES = ("m", "k", "n")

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
        "q_dtype_a",
        "q_dtype_w",
        "数据类型",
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
# How R, pandas and databases write an empty cell.
_EMPTY_MARKS = frozenset({"na", "n/a", "#n/a", "nan", "<na>", "null", "none", "-", "\\n"})
_FREE_TEXT = frozenset({"name", "reason"})


def missing_sizes(header: Header) -> list[str]:
    present = {match[1] for name in header.folded if (match := _SIZE_NAME.fullmatch(name))}
    return [size for size in SIZES if size not in present]


def read(header: Header, records: Iterator[Record], known_columns: Collection[str]) -> Source:
    if header.has("grouped_gemm") and header.has("transA"):
        raise InputError("this hipBLASLt log is column-major: list its shapes with m and n swapped")
    names, renamed = _column_names(header, {*known_columns, *SIZES})
    typed = [name for name in names if name in known_columns and name not in _FREE_TEXT]
    rows: list[Row] = []
    skipped = 0
    for record in records:
        if not record.fault and all(map(is_blank, record.cells)):
            continue
        if _is_comment(record.cells) or header.is_repeated_by(record.cells):
            skipped += 1
        else:
            rows.append(_row(record, names, typed))
    notes = [
        f"used {counted(len(rows), 'row')}, merged none" if rows else "the table has a header but no rows"
    ]
    if skipped:
        notes[0] += f", skipped {skipped} (comments and repeated headers)"
    if renamed:
        notes.append("read the column " + ", ".join(f"{old!r} as {new}" for new, old in renamed.items()))
    return Source(rows, notes)


def _column_names(header: Header, known_columns: Collection[str]) -> tuple[list[str], dict[str, str]]:
    """A distinct name for each column, and the columns that were found under another name."""
    given = ["" if cell is None else str(cell).strip() for cell in header.cells]
    while not given[-1]:
        given.pop()
    known = _known_positions(header, given, known_columns)
    names: list[str] = []
    for position, text in enumerate(given):
        name = base = known.get(position) or text or f"column_{position + 1}"
        copies = 1
        while position not in known and (name in names or name in known_columns or name == ROW_FAULT):
            copies += 1
            name = f"{base}_{copies}"
        names.append(name)
    renamed = {name: given[at] for at, name in known.items() if header.folded[at] != fold(name)}
    return names, renamed


def _known_positions(header: Header, given: list[str], known_columns: Collection[str]) -> dict[int, str]:
    canonical = {fold(name): name for name in sorted(known_columns)}
    found: dict[str, int] = {}
    for position, folded in enumerate(header.folded[: len(given)]):
        name = given[position] if given[position] in known_columns else canonical.get(folded)
        if name and found.setdefault(name, position) != position:
            raise InputError(f"two columns mean {name}: {given[found[name]]!r} and {given[position]!r}")
    for size in SIZES:
        spellings = [
            at for at, name in enumerate(header.folded) if (m := _SIZE_NAME.fullmatch(name)) and m[1] == size
        ]
        if size not in found and len(spellings) > 1:
            raise InputError(f"two columns mean {size}: {given[spellings[0]]!r} and {given[spellings[1]]!r}")
        found.setdefault(size, spellings[0])
    for name, aliases in _ALIASES.items():
        at = header.find(*aliases)
        if name in known_columns and name not in found and at is not None and at not in found.values():
            found[name] = at
    return {position: name for name, position in found.items()}


def _is_comment(cells: Sequence[object]) -> bool:
    """A line of prose after `#`. A row whose name begins with `#` has sizes too, and is kept."""
    if not cells or not str(cells[0]).lstrip().startswith("#"):
        return False
    return not any(str(cell).strip()[:1].isdigit() for cell in cells[1:])


def _row(record: Record, names: list[str], typed: list[str]) -> Row:
    row: Row = dict.fromkeys(names)
    for name, cell in zip(names, record.cells, strict=False):
        row[name] = (cell.strip() or None) if isinstance(cell, str) else cell
    for name in typed:
        if isinstance(text := row[name], str) and text.lower() in _EMPTY_MARKS:
            row[name] = None
    if record.fault:
        row[ROW_FAULT] = record.fault
    elif not all(map(is_blank, record.cells[len(names) :])):
        row[ROW_FAULT] = (
            f"line {record.number} has more cells than the header's {len(names)}; "
            "a cell that holds the separator needs quotes"
        )
    return row

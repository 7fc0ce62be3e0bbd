"""Maps the cells of a table's header to tilesat's column names."""

import re
from collections.abc import Collection, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.limits import MOST_COLUMNS, check_limit
from tilesat.inputs.sheet import Header, cell_text, fold, has_no_numbers
from tilesat.inputs.source import ROW_FAULT
from tilesat.tables.queries import SIZES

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
    "trans_a": ("transpose a", "a transposed", "is trans a", "transpose x1", "trans x1", "adj x1"),
    "trans_b": ("transpose b", "b transposed", "is trans b", "transpose x2", "trans x2", "adj x2"),
    "bias": ("has bias",),
    "count": ("calls",),
    "measured_us": ("us", "measured (us)"),
    **{f"BLOCK_{size}": (f"BLOCK_SIZE_{size}",) for size in "MNK"},
}
_SIZE_NAME = re.compile(r"(?:dim|size)?([mkn])(?:dim|size|\(.*\)|\[.*\])?")


class WantedColumns(NamedTuple):
    # Headers are matched against these, and take their spelling.
    known: Collection[str]
    # Flags fill these, so a table may lack them.
    given: Collection[str]


def missing_sizes(header: Header, wanted: WantedColumns) -> list[str]:
    """The sizes that neither the header nor a flag gives. A row that names no size at all lacks all three."""
    absent = [size for size in SIZES if not _positions_of_size(header, size)]
    return absent if len(absent) == len(SIZES) else [size for size in absent if size not in wanted.given]


def joined(upper: Sequence[object], lower: Sequence[object], wanted: WantedColumns) -> Header | None:
    """Joins a header of two rows, in which merged cells group some columns. None if the rows are not one."""
    if not (upper and lower and has_no_numbers([*upper, *lower])) or cell_text(upper[0]).startswith("#"):
        return None
    pairs = [(cell_text(above), cell_text(below)) for above, below in zip_longest(upper, lower)]
    is_named_above = not missing_sizes(Header(upper), wanted)
    named = Header(upper if is_named_above else lower)
    beside_sizes = {pairs[at][is_named_above] for size in SIZES for at in _positions_of_size(named, size)}
    if is_named_above:
        is_grouped = beside_sizes == {""} and any(below and not above for above, below in pairs[1:])
    else:
        # A title fills only the first cell. A line of other facts has different texts above the sizes.
        is_grouped = len(beside_sizes - {""}) <= 1 and any(above for above, _ in pairs[1:])
    if not is_grouped:
        return None
    names = {fold(name) for name in chain(wanted.known, *_ALIASES.values())}
    cells, group = [], ""
    for above, below in pairs:
        group = above or (group if below else "")
        whole = [name for name in (f"{group} {below}", f"{below} {group}") if fold(name) in names]
        otherwise = f"{group} {below}" if is_named_above else below or above
        cells.append(whole[0] if whole else otherwise)
    return Header(cells)


def name_columns(header: Header, known_columns: Collection[str]) -> tuple[list[str], dict[str, str]]:
    """A distinct name for each column, and the original header of each that was found under an alias."""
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

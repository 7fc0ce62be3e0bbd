"""Short labels that tell a report's rows apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import chain

from tilesat.tables.queries import SIZES, Row, shape_text

_LONGEST_WHOLE_NAME = 32
_LAST_PARTS_KEPT = 2
# A part of a name, with the separators that follow it.
_PART = re.compile(r"[^./: ]+[./: ]*|[./: ]+")
_TIMES, _ELLIPSIS = "\N{MULTIPLICATION SIGN}", "\N{HORIZONTAL ELLIPSIS}"


def short_names(names: Collection[str]) -> dict[str, str]:
    """A long name loses the parts that it shares with every name that begins as it does."""
    # Each prefix of a name gets a number, as in a trie. The empty prefix has 0.
    numbers: dict[tuple[int, str], int] = {}
    beginnings = {name: [0] for name in names}
    for name, own in beginnings.items():
        for part in _PART.findall(name):
            own.append(numbers.setdefault((own[-1], part), len(numbers) + 1))
    sharers = Counter(chain.from_iterable(beginnings.values()))
    return {name: _shortened(name, [sharers[each] for each in own]) for name, own in beginnings.items()}


def _shortened(name: str, sharers: Sequence[int]) -> str:
    """`sharers` has the number of names that share its first 0, 1, 2... parts."""
    if len(name) <= _LONGEST_WHOLE_NAME:
        return name
    parts, kept = _PART.findall(name), list[str]()
    for place, part in enumerate(parts[:-_LAST_PARTS_KEPT]):
        # A number means little without the word before it, as in "layers.12".
        is_numbering = part[0].isdigit() or parts[place + 1][0].isdigit()
        if is_numbering or not sharers[place] == sharers[place + 1] > 1:
            kept.append(part)
        elif kept[-1:] != [_ELLIPSIS]:
            kept.append(_ELLIPSIS)
    return "".join([*kept, *parts[-_LAST_PARTS_KEPT:]]).replace(f".{_ELLIPSIS}", _ELLIPSIS)


def distinguishing_shapes(rows: Sequence[Row]) -> list[str | None]:
    """For the rows of one total: the shape of each that has no name, or shares it with another shape."""
    sizes, shapes = list(map(_sizes_text, rows)), list(map(shape_text, rows))
    of_name: dict[object, set[str]] = defaultdict(set)
    of_sizes: dict[object, set[str]] = defaultdict(set)
    for row, size, shape in zip(rows, sizes, shapes, strict=True):
        of_name[row.get("name")].add(shape)
        of_sizes[row.get("name"), size].add(shape)
    labels: list[str | None] = []
    for row, size, shape in zip(rows, sizes, shapes, strict=True):
        name = row.get("name")
        if not size or (name is not None and len(of_name[name]) == 1):
            labels.append(None)
        else:
            types = shape.partition(", ")[2]
            labels.append(size if len(of_sizes[name, size]) == 1 else f"{size}, {types}")
    return labels


def _sizes_text(row: Row) -> str:
    if any(row.get(name) is None for name in SIZES):
        return ""
    sizes = _TIMES.join(str(row[name]) for name in SIZES)
    return sizes if row.get("batch") in (1, None) else f"{sizes}, batch {row['batch']}"

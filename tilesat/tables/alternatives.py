"""Which rows are alternative plans for one occurrence of a matmul. Cells decide, never the rows' order.

The runners-up of `--top`, a timed default and the ranges of a dispatch table are alternatives. Any other
row is an occurrence of its own, even if it repeats a shape.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cache

from tilesat.costmodel.registry import all_targets
from tilesat.tables.cells import case_of, has_failed, is_default
from tilesat.tables.columns import CHIP_COLUMNS, known_columns, option_names
from tilesat.tables.queries import MATMUL_PARSERS, Cells, is_empty
from tilesat.tables.table import UNANSWERED

LABEL_COLUMNS = ("name", "tokens")


def cell_texts(row: Cells, columns: Sequence[str]) -> tuple[str, ...]:
    return tuple("" if (cell := row.get(name)) is None else str(cell) for name in columns)


def problem_key(row: Cells) -> tuple[str, ...]:
    """The shape, chip, kernel and options of a row that has its defaults spelled out."""
    layout = row.get("in1_mem")
    return (*cell_texts(row, _problem_columns()), "" if layout in _dram_layouts() else str(layout))


def matmul_key(row: Cells) -> tuple[str, ...]:
    """Equal for the rows whose plans can take each other's place."""
    return (*cell_texts(row, LABEL_COLUMNS), *problem_key(row))


def rank_of(row: Cells) -> int | None:
    """None unless the cell could be a place in the list of `--top`."""
    text = str(row.get("rank")).removesuffix(".0")
    return int(text) or None if text.isdecimal() and len(text) < 10 else None


def occurrences(rows: Sequence[Cells], plans: Sequence[Hashable] | None = None) -> list[list[int]]:
    """For each occurrence, the indices of its rows. The first is the one that counts in a total.

    A row that timed the vendor's default is appended to every occurrence of its matmul. `plans` has a key for
    each row's plan, or None; two rows with the same key are never alternatives.
    """
    found: list[list[int]] = []
    lists: dict[Hashable, list[int]] = defaultdict(list)
    defaults: dict[Hashable, list[int]] = defaultdict(list)
    for place, row in enumerate(rows):
        if is_default(row):
            defaults[matmul_key(row)].append(place)
        elif _position(row) is None:
            found.append([place])
        else:
            # A weight's ranges differ in m.
            matmul = matmul_key({**row, "m": None} if _is_range(row) else row)
            lists[matmul, (case_of(row), *cell_texts(row, ("count", "repeat_id")))].append(place)
    for places in lists.values():
        found += _separated(places, rows, plans)
    if defaults:
        matmuls = [matmul_key(rows[places[0]]) for places in found]
        found = [places + defaults.get(matmul, []) for places, matmul in zip(found, matmuls, strict=True)]
        found += [[place] for matmul in defaults.keys() - set(matmuls) for place in defaults[matmul]]
    return sorted(found)


def _separated(
    places: Sequence[int], rows: Sequence[Cells], plans: Sequence[Hashable] | None
) -> Iterator[list[int]]:
    """Splits the rows into occurrences. Each holds a rank only once, so a repeated rank starts another."""
    lists: list[list[int]] = []
    # For each rank and plan, the first list that may still take it.
    next_list: dict[Hashable, int] = defaultdict(int)
    is_repeated = len({_position(rows[place]) for place in places}) < len(places)
    for place in sorted(places, key=lambda at: (_position(rows[at]), is_repeated and _content(rows[at]))):
        marks = [("rank", _position(rows[place])), *([plans[place]] if plans and plans[place] else [])]
        number = max(next_list[mark] for mark in marks)
        next_list.update(dict.fromkeys(marks, number + 1))
        if number == len(lists):
            lists.append([])
        lists[number].append(place)
    return (sorted(each, key=lambda place: _cannot_run(rows[place])) for each in lists)


def _cannot_run(row: Cells) -> bool:
    return not _is_range(row) and (row.get("status") in UNANSWERED or has_failed(row))


def _is_range(row: Cells) -> bool:
    return isinstance(row.get("m_to"), int) and not is_empty(row.get("m_from"))


def _position(row: Cells) -> int | None:
    """The row's order among its alternatives.

    In a dispatch table, the range with the largest m comes first.
    """
    if _is_range(row):
        return -int(row["m_to"])
    return rank_of(row) if "rank" in row else None


def _content(row: Cells) -> tuple[str, ...]:
    """A sort key for rows of equal rank.

    The user's own columns lead, as they best tell two occurrences apart.
    """
    return cell_texts(row, [*sorted(row.keys() - _known_columns()), "measured_us", "time_us", "status"])


@cache
def _dram_layouts() -> frozenset[str]:
    """The values of `in1_mem` that are part of the way to run a matmul, and not of the problem."""
    from tilesat.costmodel.ttnn.options import DRAM_LAYOUTS, LAYOUTS, Layout

    return frozenset(LAYOUTS[layout] for layout in (*DRAM_LAYOUTS, Layout.ANY))


@cache
def _known_columns() -> frozenset[str]:
    return frozenset(known_columns())


@cache
def _problem_columns() -> tuple[str, ...]:
    options = dict.fromkeys(
        name for target in all_targets() for name in option_names(target) if name != "in1_mem"
    )
    return (*CHIP_COLUMNS, *MATMUL_PARSERS, *options)

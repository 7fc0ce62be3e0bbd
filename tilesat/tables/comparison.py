"""The same matmuls side by side, across tables, cases, chips or kernels."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tilesat.costmodel.registry import target_for
from tilesat.hwprofiles.errors import InputError
from tilesat.tables.alternatives import problem_key
from tilesat.tables.cells import changes_text, is_default, read_pairs, speedup_verdict
from tilesat.tables.columns import option_names, plan_names
from tilesat.tables.queries import EXTENTS, MATMUL_PARSERS, Row
from tilesat.tables.table import Table
from tilesat.tables.totals import groups

MATMUL_COLUMNS = ("name", "tokens", *EXTENTS, "count")
RESULT_COLUMNS = ("winner", "speedup", "speedup_verdict", "differences", "missing")
# A case that sets one of these gives the same weights other shapes.
_RESHAPING = {"tp", "ep", "preset", *EXTENTS}


@dataclass(frozen=True)
class Entry:
    """A matmul on one side. Rows that repeat it are one entry, with the sum of their counts."""

    row: Any
    count: int

    @property
    def time_us(self) -> float | None:
        reshard_us = self.row.get("reshard_us")
        extra_us = reshard_us if isinstance(reshard_us, int | float) else 0
        return None if self.row.get("time_us") is None else float(self.row["time_us"] + extra_us)


@dataclass(frozen=True)
class Comparison:
    sides: tuple[str, ...]
    # For each matmul, its entry on each side that has it.
    matmuls: Sequence[Mapping[str, Entry]]

    @classmethod
    def of(cls, tables: Mapping[str, Sequence[Row]]) -> "Comparison":
        """`tables` has each table's rows under its name."""
        sides = _sides(tables)
        if len(sides) < 2:
            raise InputError("compare needs two tables, or a table of several cases, chips or kernels")
        rows = [row for each in sides.values() for row in each]
        by_name = bool(
            set.intersection(*({row.get("name") for row in each} for each in sides.values())) - {None}
        )
        is_reshaped = by_name and any(_RESHAPING & read_pairs(row.get("case")).keys() for row in rows)
        has_tokens = all(any(row.get("tokens") for row in each) for each in sides.values())
        shape = () if is_reshaped else EXTENTS
        key_columns = (*["tokens"] * has_tokens, *["name"] * by_name, *shape)
        matmuls: dict[Hashable, dict[str, Entry]] = defaultdict(dict)
        for side, own in sides.items():
            for key, entry in _entries(own, key_columns).items():
                matmuls[key][side] = entry
        return cls(tuple(sides), list(matmuls.values()))

    @property
    def has_dispatch(self) -> bool:
        return any(entry.row.get("m_to") for entries in self.matmuls for entry in entries.values())

    @cached_property
    def table(self) -> Table:
        columns = (*MATMUL_COLUMNS, *map(time_column, self.sides), *RESULT_COLUMNS)
        return Table(columns, [self._row(entries) for entries in self.matmuls])

    @cached_property
    def totals(self) -> Table:
        """For each token count, over the matmuls that every side has answered, if it has answered any."""
        by_tokens: dict[Any, list[Mapping[str, Entry]]] = defaultdict(list)
        for entries in self.matmuls:
            by_tokens[_tokens(entries)].append(entries)
        columns = ("tokens", "matmuls", "left_out", *map(time_column, self.sides), *RESULT_COLUMNS[:3])
        return Table(columns, [self._total(tokens, matmuls) for tokens, matmuls in by_tokens.items()])

    def _row(self, entries: Mapping[str, Entry]) -> Row:
        first = next(iter(entries.values()))
        times_us = {side: entry.time_us for side, entry in entries.items() if entry.time_us is not None}
        ranked = sorted(times_us, key=times_us.__getitem__)
        count = min(entry.count for entry in entries.values())
        # Cases of tp give a weight other sizes, and no one of them is the row's.
        unlike = [name for name in EXTENTS if len({entry.row.get(name) for entry in entries.values()}) > 1]
        return {
            **{name: None if name in unlike else first.row.get(name) for name in MATMUL_COLUMNS},
            "tokens": _tokens(entries),
            "count": count,
            **_outcome(times_us, list(entries.values())),
            "differences": _differences(entries[ranked[1]].row, entries[ranked[0]].row)
            if ranked[1:]
            else None,
            "missing": "; ".join(filter(None, (_lack(side, entries, count) for side in self.sides))) or None,
        }

    def _total(self, tokens: Any, matmuls: Sequence[Mapping[str, Entry]]) -> Row:
        answered = [{side for side, entry in each.items() if entry.time_us is not None} for each in matmuls]
        sides = [side for side in self.sides if any(side in each for each in answered)]
        common = [
            entries for entries, has in zip(matmuls, answered, strict=True) if has and len(has) == len(sides)
        ]
        counts = [min(each[side].count for side in sides) for each in common]
        totals_us = {
            side: round(
                math.fsum(
                    count * (each[side].time_us or 0) for count, each in zip(counts, common, strict=True)
                ),
                6,
            )
            for side in sides
            if common
        }
        entries = [entry for each in common for entry in each.values()]
        sizes = {"tokens": tokens, "matmuls": len(common), "left_out": len(matmuls) - len(common)}
        return sizes | _outcome(totals_us, entries)


def time_column(side: str) -> str:
    return f"{side} time_us"


def _tokens(entries: Mapping[str, Entry]) -> Any:
    return next((entry.row["tokens"] for entry in entries.values() if entry.row.get("tokens")), None)


def _sides(tables: Mapping[str, Sequence[Row]]) -> dict[str, list[Row]]:
    """The sides to compare, each with the rows that count in its totals.

    A side's name is what sets it apart.
    """
    found: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    for name, rows in tables.items():
        for group in groups(rows):
            parts = (group.case, group.hw, group.kernel, name)
            found[tuple(str(part or "") for part in parts)] += (r for r in group.counted if not is_default(r))
    if len(found) < len(tables) or not all(found.values()):
        raise InputError("compare needs at least one plan in each table")
    telling: list[int] = []
    for at in (3, 0, 1, 2) if len(tables) > 1 else (0, 1, 2):
        before, after = (
            {tuple(key[each] for each in used) for key in found} for used in (telling, [*telling, at])
        )
        telling += [at] * (len(after) > len(before))
    return {
        " ".join(filter(None, (key[at] for at in telling))) or "other": rows for key, rows in found.items()
    }


def _entries(rows: Sequence[Row], key_columns: Sequence[str]) -> dict[Hashable, Entry]:
    """The side's entries by key.

    Rows that share a key but differ in problem or plan are sorted and numbered.
    """
    alike: dict[Hashable, dict[tuple[Any, ...], Entry]] = defaultdict(dict)
    for row in rows:
        entries = alike[tuple(str(row.get(name)) for name in key_columns)]
        content, count = (problem_key(row), row.get("time_us") or 0), row.get("count")
        earlier = entries[content].count if content in entries else 0
        entries[content] = Entry(row, earlier + (count if isinstance(count, int) else 1))
    return {
        (key, place): entries[content]
        for key, entries in alike.items()
        for place, content in enumerate(sorted(entries))
    }


def _outcome(times_us: Mapping[str, float], entries: Sequence[Entry]) -> Row:
    cells: Row = {time_column(side): time_us for side, time_us in times_us.items()}
    if len(times_us) < 2:
        return cells
    winner, runner_up, *_ = sorted(times_us, key=times_us.__getitem__)
    speedup = round(times_us[runner_up] / times_us[winner], 6)
    error = max((entry.row.get("model_error") or 0 for entry in entries), default=0)
    is_tie = times_us[runner_up] == times_us[winner]
    return cells | {
        "winner": "tie" if is_tie else winner,
        "speedup": speedup,
        "speedup_verdict": speedup_verdict(speedup, error),
    }


def _differences(runner_up: Any, winner: Any) -> str | None:
    """The plan fields that differ; None for plans of two targets, which have no fields in common."""
    target = target_for(winner["kernel"])
    own = [*plan_names(target), *option_names(target)] if runner_up["kernel"] in target.kernels else []
    names = (*MATMUL_PARSERS, "hw", "kernel", *own)
    return changes_text(runner_up, {name: winner.get(name) for name in names})


def _lack(side: str, entries: Mapping[str, Entry], count: int) -> str:
    if side not in entries:
        return f"{side} has no such row"
    if entries[side].time_us is None:
        return f"{side} is {entries[side].row['status']}"
    own = entries[side].count
    return f"{side} has it {own} times, of which {count} count" if own != count else ""

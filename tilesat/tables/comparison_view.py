"""A comparison as it is read: who wins, the totals, and then each matmul."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tilesat.tables.cells import FASTER, counted, read_changes, read_pairs, time_text
from tilesat.tables.comparison import Comparison, time_column
from tilesat.tables.grids import Figure, fitted_grid, grid, is_filled, naming_columns, varies
from tilesat.tables.sections import Section
from tilesat.tables.views import PREDICTED, WEIGHTS_ONLY

_LONGEST_HEADER = 15
_MOST_LISTED = 12
_MOST_FIELDS = 5
_KEY = "speedup is the winner's over the runner-up. A ~ marks a lead within the model's error."
_DISPATCH = "Of a dispatch table, only the largest m of each weight is compared."


def comparison_view(comparison: Comparison, *, with_rows: bool = True) -> list[Section]:
    headers, legend = _headers(comparison.sides)
    rows, totals = (_for_reading(each.rows, headers) for each in (comparison.table, comparison.totals))
    times = list(headers.values())
    tokens = ["tokens"] * is_filled(rows, "tokens")
    left_out = ["left_out"] * any(row["left_out"] for row in totals)
    sections = [
        Section(footer=[*verdicts(comparison), *legend]),
        _results_grid(
            "Totals in us (count x time)", totals, [*tokens, "matmuls", *left_out, *times], ["matmuls"]
        ),
    ]
    naming = [*tokens * varies(rows, "tokens"), *naming_columns(rows)]
    if with_rows:
        sizes = [name for name in ("m", "k", "n", "count") if name not in naming and is_filled(rows, name)]
        sections.append(_results_grid("Each matmul in us", rows, [*naming, *sizes, *times], sizes[::-1]))
        decided = [row for row in rows if row["speedup_verdict"] == FASTER and row["differences"]]
        sections += _listed("From the runner-up to the winner", decided, naming, "differences")
    sections += _listed("Not on every side", [row for row in rows if row["missing"]], naming, "missing")
    notes = [_KEY, *[_DISPATCH] * comparison.has_dispatch, *[WEIGHTS_ONLY] * bool(tokens), PREDICTED]
    return [*sections, Section(footer=notes)]


def _results_grid(title: str, rows: Sequence[Any], columns: Sequence[str], spare: Sequence[str]) -> Section:
    """If the speedup column does not fit the screen, its mark moves to the winner's column."""
    section = fitted_grid(title, rows, [*columns, "winner", "speedup"], [*spare, "speedup"])
    if "speedup" in section.header:
        return section
    close = (row["speedup_verdict"] != FASTER and row["winner"] not in (None, "tie") for row in rows)
    marked = [
        row | {"winner": f"~{row['winner']}"} if is_close else row
        for row, is_close in zip(rows, close, strict=True)
    ]
    return grid(title, marked, section.header)


def _headers(sides: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """A short header for each side, and the lines that explain them."""
    pairs = [read_pairs(side) for side in sides]
    if all(len(each) == 1 and " " not in side for each, side in zip(pairs, sides, strict=True)):
        names = {name for each in pairs for name in each}
        if len(names) == 1 and len(sides) > 4:
            name = names.pop()
            values = {side: each[name] for side, each in zip(sides, pairs, strict=True)}
            return values, [f"The columns are values of {name}."]
    if max(map(len, sides)) <= _LONGEST_HEADER:
        return {side: side for side in sides}, []
    letters = {side: chr(ord("A") + at % 26) + "'" * (at // 26) for at, side in enumerate(sides)}
    return letters, [f"{letter}: {side}" for side, letter in letters.items()]


def _for_reading(rows: Sequence[Any], headers: Mapping[str, str]) -> list[Any]:
    shown = []
    for row in rows:
        cells = {
            header: (time_us := row.get(time_column(side))) and Figure(time_text(time_us))
            for side, header in headers.items()
        }
        mark = "~" * (row.get("speedup_verdict") != FASTER)
        changes = [
            f"{name} {old}->{new}" for name, (old, new) in read_changes(row.get("differences")).items()
        ]
        more = [f"and {len(changes) - _MOST_FIELDS} more"] * (len(changes) > _MOST_FIELDS)
        shown.append(
            {"speedup_verdict": None, **row}
            | cells
            | {
                "winner": headers.get(row.get("winner"), row.get("winner")),
                "speedup": row.get("speedup") and Figure(f"{mark}{row['speedup']:.2f}x"),
                "differences": ", ".join([*changes[:_MOST_FIELDS], *more]),
            }
        )
    return shown


def verdicts(comparison: Comparison) -> Iterator[str]:
    rows: Sequence[Any] = comparison.table.rows
    wins = [row["winner"] for row in rows if row.get("speedup_verdict") == FASTER]
    compared = sum(row.get("winner") is not None for row in rows)
    if not compared:
        yield "No matmul has an answer on two sides, so nothing can be compared."
    elif wins:
        tally = ", ".join(f"{side} wins {wins.count(side)}" for side in comparison.sides if side in wins)
        rest = f"; in the other {compared - len(wins)}, the best two" * (compared > len(wins))
        yield f"Of {counted(compared, 'matmul')}, {tally}{rest and rest + ' are too close to call'}."
    else:
        yield "The best two are too close to call in every matmul that can be compared."
    totals: Sequence[Any] = [row for row in comparison.totals.rows if row.get("speedup")]
    if best := max(totals, key=lambda row: row["speedup"], default=None):
        place = f" at {counted(best['tokens'], 'token')}" if best["tokens"] else ""
        subject = "The largest lead in a total" if len(totals) > 1 else "The lead in the total"
        beyond = "beyond" if best["speedup_verdict"] == FASTER else "within"
        if best["winner"] != "tie":
            lead = f"{best['speedup']:.2f}x, for {best['winner']}{place}"
            yield f"{subject} is {lead}: {beyond} the model's error."
        yield from _slowest(best, comparison.sides, place)
    if left_out := sum(int(str(row["left_out"])) for row in comparison.totals.rows):
        yield f"INCOMPLETE: the totals leave out {counted(left_out, 'matmul')} that some side lacks."


def _slowest(total: Any, sides: Sequence[str], place: str) -> Iterator[str]:
    """Names the slowest side.

    In a sweep the best two are neighbours, so their gap understates what the choice is worth.
    """
    times_us = {side: time_us for side in sides if (time_us := total.get(time_column(side)))}
    if len(set(times_us.values())) > 1 and len(times_us) > 2:
        side = max(times_us, key=times_us.__getitem__)
        ratio = times_us[side] / min(times_us.values())
        yield f"The slowest total{place} is that of {side}, which takes {ratio:.2f}x as long as the fastest."


def _listed(title: str, rows: Sequence[Any], naming: Sequence[str], column: str) -> list[Section]:
    more = [f"{len(rows) - _MOST_LISTED} more; --format csv has them all."] * (len(rows) > _MOST_LISTED)
    return [replace(grid(title, rows[:_MOST_LISTED], [*naming, column], more), wrapped=True)] if rows else []

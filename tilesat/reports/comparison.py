"""The page's comparison, for rows of several cases, chips or tables."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from tilesat.batches.reading import Workload
from tilesat.hwprofiles.errors import InputError
from tilesat.tables.alternatives import cell_texts
from tilesat.tables.cells import case_of, counted, read_pairs
from tilesat.tables.comparison import Comparison, time_column
from tilesat.tables.comparison_view import verdicts
from tilesat.tables.queries import shape_text
from tilesat.tables.table import Table

_MOST_LINES = 7
_SAME_MATMUL = ("name", "m", "k", "n", "tokens", "hw", "kernel", "case")


def with_tables_as_cases(workload: Workload) -> Workload:
    """Makes each table a case if several answer the same matmuls, so that they are compared and not added."""
    keys = [
        {cell_texts(row, _SAME_MATMUL) for row in each.rows if "version" in row} for each in workload.sources
    ]
    if sum(map(len, keys)) == len(set().union(*keys)):
        return workload
    stems = ["_".join(each.path.stem.split()) if each.path else "table" for each in workload.sources]
    names = [stem if stems.count(stem) == 1 else f"{stem}_{place}" for place, stem in enumerate(stems, 1)]
    tables = (name for name, each in zip(names, workload.sources, strict=True) for _ in each.rows)
    rows = [
        {**row, "case": f"table={name} {case_of(row) or ''}".strip()}
        for name, row in zip(tables, workload.rows, strict=True)
    ]
    return replace(workload, rows=rows, columns=tuple(dict.fromkeys((*workload.columns, "case"))))


def comparison_data(table: Table) -> dict[str, Any] | None:
    """The data of the comparison, or None if there is only one side or no matmul is on two."""
    with suppress(InputError):
        comparison = Comparison.of({"": [row for row in table.rows if row.get("hw") and row.get("kernel")]})
        runs = [_run(comparison, total) for total in comparison.totals.rows if total.get("winner")]
        if runs:
            about = {"sides": comparison.sides, "verdict": " ".join(verdicts(comparison)), "runs": runs}
            return about | _sweep(comparison.sides)
    return None


def _sweep(sides: tuple[str, ...]) -> dict[str, Any]:
    """The varied field and its values, if the cases differ in just one number."""
    pairs = [read_pairs(side) for side in sides]
    values = [value for each in pairs for value in each.values()]
    names = {name for each in pairs for name in each}
    is_sweep = len(names) == 1 and len(sides) == len(set(values)) > 2 and all(map(str.isdecimal, values))
    return {"varied": names.pop(), "values": values} if is_sweep else {}


def _run(comparison: Comparison, total: Any) -> dict[str, Any]:
    def line(label: str, row: Any, count: int) -> dict[str, Any]:
        times_us = (row.get(time_column(side)) for side in comparison.sides)
        return {"label": label, "timesUs": [time_us and count * time_us for time_us in times_us]}

    rows: list[Any] = [row for row in comparison.table.rows if row["tokens"] == total["tokens"]]
    lines = [
        line(str(row["name"] or shape_text(row)), row, row["count"]) for row in rows if row.get("winner")
    ]
    lines.sort(key=lambda each: -max(filter(None, each["timesUs"])))
    return {
        "label": counted(total["tokens"], "token") if isinstance(total["tokens"], int) else "no token count",
        "lines": [line("Total", total, 1), *lines[:_MOST_LINES]],
        "more": max(0, len(lines) - _MOST_LINES),
    }

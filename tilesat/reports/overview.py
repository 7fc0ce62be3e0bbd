"""What the page holds for every row and every group, to sort, filter and chart."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tilesat.costmodel.query import Result
from tilesat.hwprofiles.chip import TARGET_OF_KERNEL
from tilesat.reports.comparison import comparison_data
from tilesat.reports.labels import distinguishing_shapes, short_names
from tilesat.reports.rows import ReportRows
from tilesat.tables.cells import WITHIN_ERROR, has_failed, speedup_verdict, timing_status
from tilesat.tables.gains import LEAST_GAIN, rows_to_retune
from tilesat.tables.queries import Row
from tilesat.tables.totals import Group, groups

_MOST_NAMED_SHARES = 8
_FLOP_PER_MAC = 2
# Roofline times are whole picoseconds, so a shorter time does not give the peak rate to within 1%.
_SHORTEST_USABLE_PS = 100
_LARGEST_EXACT_IN_JAVASCRIPT = 2**53


def overview(rows: ReportRows, item_numbers: Mapping[str, Sequence[int | None]]) -> dict[str, Any]:
    """The table's cells and what is derived from them, column by column. Users' columns have any name."""
    cells = rows.table.rows
    found = groups(cells)
    short = short_names({str(row["name"]) for row in cells if row.get("name") is not None})
    # These are keyed by each row's id().
    labels = {id(row): short[str(row["name"])] for row in cells if row.get("name") is not None}
    shapes = {
        id(row): shape
        for group in found
        for row, shape in zip(group.rows, distinguishing_shapes(group.rows), strict=True)
    }
    by_row: dict[str, Mapping[int, Any]] = {
        "label": labels,
        "shape": shapes,
        "group": {id(row): number for number, group in enumerate(found) for row in group.rows},
        "share": {key: share for group in found for key, share in _row_shares(group)},
        "retune": {id(row): place for place, row in enumerate(rows_to_retune(found), 1)},
        "isWinner": {id(cells[each.number - 1]): True for each in rows.winners},
        "winnerCount": {id(cells[each.number - 1]): each.count for each in rows.winners},
        "default_us": {id(cells[each.number - 1]): each.default_us for each in rows.winners},
        "failure": {id(row): timing_status(row) for row in cells if has_failed(row)},
    }

    def label_of(row: Row) -> str:
        return " ".join(filter(None, (labels.get(id(row)), shapes[id(row)])))

    return {
        "rowCount": len(cells),
        "cells": [(name, [_plain(row.get(name)) for row in cells]) for name in rows.table.columns],
        "derived": {
            **{name: [values.get(id(row)) for row in cells] for name, values in by_row.items()},
            "plan": [result and _plan(row, result) for row, result in zip(cells, rows.results, strict=True)],
            "isSavingUnsure": list(map(_is_saving_unsure, cells, rows.optima)),
            **item_numbers,
            **_roofline_columns(rows.results),
        },
        "groups": [_group(group, label_of) for group in found],
        "comparison": comparison_data(rows.table),
        "leastGain": LEAST_GAIN,
    }


def _plain(cell: object) -> object:
    """As a value that JSON carries unchanged."""
    if cell is None or type(cell) is str:
        return cell
    if isinstance(cell, int | float) and abs(cell) <= _LARGEST_EXACT_IN_JAVASCRIPT:
        return int(cell) if isinstance(cell, bool) else cell
    return str(cell)


def _rounded(value: float, digits: int = 4) -> float:
    return float(f"{value:.{digits}g}")


def _plan(row: Row, result: Result) -> str | None:
    """A choice such as "streamk" needs no label."""
    cells = ((name, row[name]) for name in result.family.headline_fields if row.get(name) is not None)
    return " ".join(cell if isinstance(cell, str) else f"{name}={cell}" for name, cell in cells) or None


def _weight_us(row: Any) -> float:
    return float(row["count"] * row["time_us"])


def _is_saving_unsure(row: Any, best: Result | None) -> bool:
    if best is None or not row.get("saving_us"):
        return False
    speedup = 1 + row["saving_us"] / (row["count"] * best.time_us)
    return speedup_verdict(speedup, row.get("model_error")) == WITHIN_ERROR


def _row_shares(group: Group) -> Iterable[tuple[int, float]]:
    total_us = group.total("time_us") or 1
    return ((id(row), _rounded(_weight_us(row) / total_us)) for row in group.answered)


def _roofline_columns(results: Sequence[Result | None]) -> dict[str, list[float | None]]:
    points = {result: _roofline_point(result) for result in set(results) if result}
    names = ("flop_per_byte", "tflops", "peak_tflops", "peak_tb_s")
    return {
        name: [points[result][place] if result else None for result in results]
        for place, name in enumerate(names)
    }


def _roofline_point(result: Result) -> tuple[float | None, ...]:
    cost, flop = result.cost, _FLOP_PER_MAC * result.query.problem.matmul.macs
    # One FLOP in a picosecond is one TFLOP/s.
    tflops, moved_bytes = flop / result.time_ps, cost.roofline.memory_bytes
    point = _rounded(flop / max(1, moved_bytes)), _rounded(tflops)
    if min(cost.roofline.compute_ps, cost.roofline.memory_ps) < _SHORTEST_USABLE_PS:
        return *point, None, None
    return *point, _rounded(tflops / cost.utilization, 3), _rounded(moved_bytes / cost.roofline.memory_ps, 3)


def _group(group: Group, label_of: Callable[[Row], str]) -> dict[str, Any]:
    by_name = _shares(group, label_of)
    if len(rest := by_name[_MOST_NAMED_SHARES:]) > 1:
        by_name[_MOST_NAMED_SHARES:] = [(f"{len(rest)} others", _rounded(sum(us for _, us in rest), 6))]
    return {
        **{name: _plain(cell) for name, cell in group.summary().items()},
        "measured_us": group.measured_us,
        "best_us": group.total("best_us"),
        "isStray": group.kernel not in TARGET_OF_KERNEL or isinstance(group.tokens, str),
        "byName": by_name,
        "byLimit": _shares(group, lambda row: str(row["limited_by"])),
    }


def _shares(group: Group, label_of: Callable[[Row], str]) -> list[tuple[str, float]]:
    """Count times time for each label, the largest first."""
    totals_us: dict[str, float] = defaultdict(float)
    for row in group.answered:
        totals_us[label_of(row)] += _weight_us(row)
    return sorted(((label, _rounded(us, 6)) for label, us in totals_us.items()), key=lambda item: -item[1])

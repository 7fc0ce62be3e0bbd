"""What the page holds for every row and every group, to sort, filter and chart."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from tilesat.costmodel.query import Result
from tilesat.reports.rows import ReportRows
from tilesat.tables.queries import Row, shape_text
from tilesat.tables.totals import Group, groups

_TEXTS = ("name", "hw", "kernel", "dtype", "status", "reason", "limited_by", "variant_id")
_NUMBERS = (
    *("m", "k", "n", "batch", "count", "tokens", "rank", "time_us", "measured_us", "previous_us", "error"),
    *("lower_bound_us", "utilization", "speedup", "best_us", "cores_used", "m_from", "m_to"),
)
_MOST_NAMED_SHARES = 8
_FLOP_PER_MAC = 2
# Roofline times are whole picoseconds, so a shorter one does not tell the peak rate to 1%.
_LEAST_TELLING_PS = 100


def overview(rows: ReportRows, detail_numbers: Sequence[int]) -> dict[str, Any]:
    """The rows column by column, without the columns that are empty throughout."""
    cells = rows.table.rows
    found = groups(cells)
    group_of = {id(row): number for number, group in enumerate(found) for row in group.rows}
    totals_us = [group.total("time_us") for group in found]
    counted = {id(row) for group in found for row in group.answered}
    columns: dict[str, Sequence[Any]] = {
        **{name: [None if row.get(name) is None else str(row[name]) for row in cells] for name in _TEXTS},
        **{name: [_number(row.get(name)) for row in cells] for name in _NUMBERS},
        "plan": [_plan(row, fields) for row, fields in zip(cells, rows.headline_fields, strict=True)],
        "group": [group_of[id(row)] for row in cells],
        "share": [
            _rounded(_weight_us(row) / (totals_us[group_of[id(row)]] or 1)) if id(row) in counted else None
            for row in cells
        ],
        "detail": detail_numbers,
        **_roofline_columns(rows.results),
    }
    return {
        "rowCount": len(cells),
        "columns": {
            name: column for name, column in columns.items() if any(cell is not None for cell in column)
        },
        "groups": [_group(group) for group in found],
    }


def _number(cell: object) -> float | None:
    """A malformed row may have text here. Its detail shows that."""
    return cell if isinstance(cell, int | float) and abs(cell) < math.inf else None


def _rounded(value: float, digits: int = 4) -> float:
    return float(f"{value:.{digits}g}")


def _plan(row: Row, fields: Sequence[str]) -> str | None:
    """A choice such as "streamk" needs no label."""
    cells = ((name, row[name]) for name in fields if row.get(name) is not None)
    return " ".join(cell if isinstance(cell, str) else f"{name}={cell}" for name, cell in cells) or None


def _weight_us(row: Any) -> float:
    return float(row["count"] * row["time_us"])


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
    if min(cost.roofline.compute_ps, cost.roofline.memory_ps) < _LEAST_TELLING_PS:
        return *point, None, None
    return *point, _rounded(tflops / cost.utilization, 3), _rounded(moved_bytes / cost.roofline.memory_ps, 3)


def _group(group: Group) -> dict[str, Any]:
    by_name = _shares(group, lambda row: shape_text(row) if row.get("name") is None else str(row["name"]))
    if len(rest := by_name[_MOST_NAMED_SHARES:]) > 1:
        by_name[_MOST_NAMED_SHARES:] = [(f"{len(rest)} others", _rounded(sum(us for _, us in rest), 6))]
    return {
        **group.summary(),
        "measured_us": group.total("measured_us"),
        "byName": by_name,
        "byLimit": _shares(group, lambda row: str(row["limited_by"])),
    }


def _shares(group: Group, label_of: Callable[[Row], str]) -> list[tuple[str, float]]:
    """Count times time for each label, the largest first."""
    totals_us: dict[str, float] = defaultdict(float)
    for row in group.answered:
        totals_us[label_of(row)] += _weight_us(row)
    return sorted(((label, _rounded(us, 6)) for label, us in totals_us.items()), key=lambda item: -item[1])

"""What the page shows for a chosen row."""

import math
import shlex
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from tilesat.costmodel.algebra import PS_PER_US
from tilesat.costmodel.query import Result
from tilesat.reports.drawing.marks import Layer, Picture
from tilesat.reports.drawing.pictures import drawings_of, pictures_of
from tilesat.reports.rows import ReportRows
from tilesat.reports.shelf import Shelf
from tilesat.tables.numbers import cell_text
from tilesat.tables.queries import SIZES, Row, problem_cells

# The slow pictures get the effort that the rows leave over, and never less than the second figure. The unit
# is the pricing of one plan. No clock decides, so a table always gives the same page.
TOTAL_EFFORT, LEAST_PICTURE_EFFORT = 3000, 200
_EFFORT_OF_A_ROW = 0.25


def drawn_in_full(rows: ReportRows) -> set[Result]:
    """The plans that get their slow pictures too: those whose rows take the most time."""
    weights_us: dict[Result, float] = defaultdict(float)
    for row, result in zip(rows.table.rows, rows.results, strict=True):
        if result:
            weights_us[result] += int(row["count"] or 1) * result.time_us
    spent = len(weights_us) + _EFFORT_OF_A_ROW * len(rows.results)
    room, chosen = max(TOTAL_EFFORT - spent, LEAST_PICTURE_EFFORT), set()
    for result in sorted(weights_us, key=weights_us.__getitem__, reverse=True):
        room -= drawings_of(result).slow_effort(result.query.problem, result.plan)
        if room < 0:
            break
        chosen.add(result)
    return chosen


def plot_command(result: Result) -> str:
    """The command that draws this very plan."""
    flags = (
        f"-{name} {cell}" if name in SIZES else f"--{name.replace('_', '-')} {shlex.quote(str(cell))}"
        for name, cell in problem_cells(result.query.problem).items()
        if cell is not None
    )
    pins = (f"--pin {shlex.quote(f'{name}={cell}')}" for name, cell in result.plan_cells.items())
    return f"tilesat solve {' '.join(flags)} {' '.join(pins)} --plot plan.png"


class Details:
    def __init__(self, columns: Sequence[str], in_full: set[Result]) -> None:
        self.shelf = Shelf()
        self._columns, self._in_full = columns, in_full
        self._plans: dict[Result, int] = {}
        # By identity. Holding the layer keeps its id from being used again.
        self._layers: dict[int, tuple[int, Layer]] = {}
        self.plans_short_of_pictures = 0

    def add(self, row: Row, result: Result | None) -> int:
        if result and result not in self._plans:
            self._plans[result] = self.shelf.add(self._account(result))
        cells = [
            cell if cell is None or type(cell) is str else _text(name, cell)
            for name, cell in zip(self._columns, map(row.get, self._columns), strict=True)
        ]
        return self.shelf.add({"cells": cells, "plan": self._plans[result] if result else None})

    def _account(self, result: Result) -> dict[str, Any]:
        cost, in_full = result.cost, result in self._in_full
        left_out = "" if in_full else drawings_of(result).slow_names
        self.plans_short_of_pictures += bool(left_out)
        pictures = pictures_of(result, with_slow=in_full)
        return {
            "fields": list(result.plan_cells),
            "busy": [(name, round(busy_ps / PS_PER_US, 4)) for name, busy_ps in cost.busy_ps.items()],
            "buffers": [(item.name, item.used_bytes, item.available_bytes) for item in cost.buffers],
            "notes": cost.notes,
            "pictures": [self._picture(picture) for picture in pictures],
            "leftOut": left_out,
            "command": plot_command(result),
        }

    def _picture(self, picture: Picture) -> dict[str, Any]:
        return {**vars(picture), "layers": [self._layer(layer) for layer in picture.layers]}

    def _layer(self, layer: Layer) -> int:
        if id(layer) not in self._layers:
            self._layers[id(layer)] = self.shelf.add(layer), layer
        return self._layers[id(layer)][0]


def _text(column: str, cell: Any) -> str:
    return cell_text(column, cell) if type(cell) is float and math.isfinite(cell) else str(cell)

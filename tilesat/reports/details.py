"""What the page shows for a chosen row."""

import shlex
from collections import defaultdict
from typing import Any

from tilesat.costmodel.algebra import PS_PER_US
from tilesat.costmodel.query import Result
from tilesat.exports.rendering import identifiers
from tilesat.reports.code import Code, code_of
from tilesat.reports.drawing.marks import Layer, Picture
from tilesat.reports.drawing.pictures import drawings_of, pictures_of
from tilesat.reports.page_data import PageData
from tilesat.reports.rows import ReportRows
from tilesat.tables.cells import fault_text
from tilesat.tables.columns import option_names
from tilesat.tables.queries import SIZES, Row, problem_cells

# A report has a budget of effort, in units of pricing one plan. The slow pictures get what the rows leave of
# it, but at least LEAST_PICTURE_EFFORT. Effort is counted, not timed, so a table always gives one page.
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


def _own_code(row: Row, result: Result, identifier: str, rows: ReportRows) -> Code:
    if status := rows.failed.status_of({**row, **result.option_cells, **result.plan_cells}):
        return Code(remark=f"Not exported: {fault_text(status)}.")
    return code_of(row, result, identifier)


def _kept_defaults(rows: ReportRows) -> dict[int, Result]:
    """For each default that won, by its row's id(): a plan that it beat, which describes the tensors."""
    results = {result.query: result for result in rows.results if result}
    kept = (each for each in rows.winners if each.keeps_default and each.request.query in results)
    return {
        id(rows.table.rows[each.number - 1]): results[each.request.query]
        for each in kept
        if each.request.query
    }


def _untimed(row: Row) -> Row:
    """The row without its timing, which was of its own plan and not of its best plan."""
    return {**row, "measured_us": None, "timing_status": None}


class Details:
    """Adds each plan, each piece of code and each layer of a picture to the page's data, once."""

    def __init__(self, page_data: PageData, in_full: set[Result]) -> None:
        self._page_data, self._in_full = page_data, in_full
        self._plans: dict[Result, int] = {}
        self._preambles: dict[str, int] = {}
        # By id(). The layer is kept so that its id cannot be reused.
        self._layers: dict[int, tuple[int, Layer]] = {}
        self.plans_short_of_pictures = 0

    def columns(self, rows: ReportRows) -> dict[str, list[int | None]]:
        """Where each row's details are in the page's data, and whether the export refuses its plan."""
        # All plans are stored before all code, because similar items compress better together.
        breakdowns = [self._plan(result) if result else None for result in rows.results]
        codes, best_codes, lacks_code = [], [], []
        cells = rows.table.rows
        kept_defaults = _kept_defaults(rows)
        for row, name, own, best in zip(cells, identifiers(cells), rows.results, rows.optima, strict=True):
            code = _own_code(row, own, name, rows) if own else None
            if beaten := kept_defaults.get(id(row)):
                code = code_of(row, beaten, name, as_default=True)
            codes.append(self._code(code) if code else None)
            lacks_code.append(1 if own and code and not code.text else None)
            is_better = best is not None and (own is None or best.time_ps < own.time_ps)
            best_code = _own_code(_untimed(row), best, name, rows) if best and is_better else None
            best_codes.append(self._code(best_code) if best_code else None)
        return {"breakdownAt": breakdowns, "codeAt": codes, "bestCodeAt": best_codes, "lacksCode": lacks_code}

    def _plan(self, result: Result) -> int:
        if result not in self._plans:
            self._plans[result] = self._page_data.add(self._breakdown(result))
        return self._plans[result]

    def _code(self, code: Code) -> int:
        if code.preamble not in self._preambles:
            self._preambles[code.preamble] = self._page_data.add(code.preamble)
        return self._page_data.add({**code._asdict(), "preamble": self._preambles[code.preamble]})

    def _breakdown(self, result: Result) -> dict[str, Any]:
        cost, in_full = result.cost, result in self._in_full
        left_out = "" if in_full else drawings_of(result).slow_names
        self.plans_short_of_pictures += bool(left_out)
        pictures = pictures_of(result, with_slow=in_full)
        return {
            "fields": list(result.plan_cells),
            "options": option_names(result.query.target),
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
            self._layers[id(layer)] = self._page_data.add(layer), layer
        return self._layers[id(layer)][0]

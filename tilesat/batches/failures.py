"""Remembers the plans of a table that failed on a device, so that they are recognised in any other row."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from tilesat.batches.requests import Request
from tilesat.hwprofiles.errors import InputError
from tilesat.tables.alternatives import LABEL_COLUMNS, cell_texts, problem_key
from tilesat.tables.cells import has_plan_fault, is_default, timing_status
from tilesat.tables.queries import Cells, is_empty, read_columns


class _Failure(NamedTuple):
    status: str
    cells: Cells
    # The row's name and token count, if it states a whole plan.
    labels: tuple[str, ...] | None


class FailedPlans:
    def __init__(self, requests: Iterable[Request] = ()) -> None:
        self._by_problem: dict[Hashable, list[_Failure]] = defaultdict(list)
        for request in requests:
            if has_plan_fault(request.given) and not (is_default(request.given) or request.is_altered):
                with suppress(InputError):
                    self._add(request)

    def __bool__(self) -> bool:
        return bool(self._by_problem)

    def status_of(self, row: Cells) -> str:
        """The status with which the row's plan failed, in this row or another; empty if it never did."""
        if has_plan_fault(row):
            return timing_status(row)
        if not self or is_default(row):
            return ""
        # A row with a measured time counts as failed only if the same plan failed under the same name and
        # tokens.
        is_untimed = is_empty(row.get("measured_us"))
        matches = (
            failure.status
            for failure in self._by_problem.get(problem_key(row), ())
            if (is_untimed or failure.labels == cell_texts(row, LABEL_COLUMNS))
            and all(row.get(name) == cell for name, cell in failure.cells.items())
        )
        return min(matches, default="")

    def _add(self, request: Request) -> None:
        if request.query is None:
            return
        target = request.query.target
        pins = target.without_implied(read_columns(request.given, target.plan_columns))
        query = replace(request.query, pins=pins)
        if query.states_blocks:
            cells = target.pin_cells(pins)
            if (layout := request.cells.get("in1_mem")) not in (None, "any"):
                cells["in1_mem"] = layout
            labels = cell_texts(request.own, LABEL_COLUMNS) if query.stated_plan else None
            failure = _Failure(timing_status(request.given), cells, labels)
            self._by_problem[problem_key(request.cells)].append(failure)

"""Two uses of an `evaluate --best` table: the `--max-loss` check, and the export of its best plans."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tilesat.batches.reading import Workload
from tilesat.batches.settings import Settings
from tilesat.costmodel.registry import all_targets
from tilesat.hwprofiles.errors import InputError
from tilesat.tables.cells import is_default, percent_text, read_changes, read_pairs
from tilesat.tables.columns import TIMING_COLUMNS, alias_names, all_plan_names, columns_in
from tilesat.tables.queries import Cells, with_name
from tilesat.tables.table import Table


def check_states_plans(workload: Workload, settings: Settings) -> None:
    """The solver fills an empty plan with the best one, so `--max-loss` would pass any table of shapes."""
    names = _plan_columns()
    if not settings.pins and all(row.get(name) in (None, "") for row in workload.rows for name in names):
        raise InputError("max_loss: no row states a plan, so none could fail; check the plan columns' names")


def losses_over(table: Table, most_loss: float) -> Iterator[tuple[int, str]]:
    """The number of each row that is slower than its best plan by over that fraction, and why."""
    rows: Any = table.rows
    for number, row in enumerate(rows, 1):
        loss = row["time_us"] / row["best_us"] - 1 if row.get("time_us") and row.get("best_us") else 0
        if loss > most_loss + 1e-9 and not is_default(row):
            excess = (
                f"{percent_text(loss)} slower than its best plan, over the {percent_text(most_loss)} allowed"
            )
            yield number, with_name(row, f"{excess}; change {row.get('changes')}")


def with_best_plans(workload: Workload) -> Workload:
    rows = list(map(_with_best_plan, workload.rows))
    return replace(workload, rows=rows, columns=tuple(dict.fromkeys((*workload.columns, *columns_in(rows)))))


def _plan_columns() -> set[str]:
    return {*all_plan_names(), *(name for target in all_targets() for name in alias_names(target))}


def _with_best_plan(row: Cells) -> Cells:
    best = read_pairs(row.get("best_plan"))
    # A best plan may need another op, or another layout of its weight.
    best |= {name: new for name, (_, new) in read_changes(row.get("changes")).items() if best}
    if all(str(row.get(name)) == cell for name, cell in best.items()) or is_default(row):
        return row
    of_own_plan = {*_plan_columns(), *TIMING_COLUMNS, "measured_us", "measured_plan", "status"}
    kept = {name: cell for name, cell in row.items() if name not in of_own_plan}
    return kept | best | {"previous_us": row.get("measured_us") or row.get("previous_us")}

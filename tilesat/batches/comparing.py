"""Reads the tables of `compare`, and prices their plans with today's model."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tilesat.batches.batch import batch_to_judge
from tilesat.batches.reading import Workload
from tilesat.batches.rows import outcomes_table
from tilesat.batches.run import Runner
from tilesat.batches.settings import Settings
from tilesat.batches.solving import Goal
from tilesat.tables.comparison import Comparison
from tilesat.tables.queries import Row


def comparison_of(workloads: Sequence[Workload], settings: Settings, runner: Runner) -> Comparison:
    names = _names(each.sources[0].path for each in workloads)
    return Comparison.of(
        {name: _priced(each, settings, runner) for name, each in zip(names, workloads, strict=True)}
    )


def _priced(workload: Workload, settings: Settings, runner: Runner) -> list[Row]:
    batch, goal = batch_to_judge(workload, settings, runner.listener), Goal(judge=True, with_baseline=False)
    rows = outcomes_table(batch, runner.solve(batch.queries, goal), goal).rows
    # A table does not hold the requirement that left a row without a plan, so none may be filled in.
    return [
        row | {"status": "infeasible", "time_us": None}
        if request.given.get("status") == "infeasible"
        else row
        for request, row in zip(batch.requests, rows, strict=True)
    ]


def _names(paths: Iterable[Path | None]) -> Iterator[str]:
    """Each file's name without its suffix. Equal names also get their position in the list."""
    stems = [path.stem if path else "table" for path in paths]
    return (stem if stems.count(stem) == 1 else f"{stem} {place}" for place, stem in enumerate(stems, 1))

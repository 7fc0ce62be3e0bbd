"""One row, in a process of its own: open the device, check the result, time the call."""

from __future__ import annotations

import json
import statistics
from argparse import Namespace
from pathlib import Path
from typing import Any

from tilesat.exports.timing.body.job import Job, RowError, Stack

REPORT_FILE = "report.json"
CHECKED_TILE = 16
LONGEST_NOTE = 400
MOCK_NOTE = "The call was accepted. A mock chip computes nothing, so there is no time and no check."


class Report:
    """The row's cells so far. They are saved at each step, for the main process to find after a hang."""

    def __init__(self, scratch: Path) -> None:
        self.path = scratch / REPORT_FILE
        self.cells: dict[str, Any] = {}

    def add(self, **cells: Any) -> None:
        self.cells.update(cells)
        draft = self.path.with_suffix(".draft")
        draft.write_text(json.dumps(self.cells))
        draft.replace(self.path)


def work(job: Job, stack_class: type[Stack], options: Namespace) -> None:
    stack, report = stack_class(options), Report(options.scratch)
    report.add(timed_on=stack.description, timing_note="making the operands")
    try:
        check_and_time(job, stack, report)
    except RowError as error:
        report.add(timing_status=error.args[0], timing_note=error.args[1])
    except Exception as error:  # A vendor's refusal may be of any class.
        report.add(timing_status="refused", timing_note=error_text(error))
    stack.close()


def check_and_time(job: Job, stack: Stack, report: Report) -> None:
    import numpy as np

    options = stack.options
    if job.chip and job.chip != stack.chip:
        raise RowError("skipped", f"The plan is for {job.chip}, and this device is {stack.chip}.")
    # Each row gets different numbers. Otherwise unwritten output could still hold the last row's answer.
    generator = np.random.default_rng(list(job.id.encode()))
    stack.load(job, lambda shape: generator.standard_normal(shape, dtype=np.float32))
    if not options.no_check:
        report.add(timing_note="making the first call")
        result = stack.result()
        report.add(timing_note="computing the reference on the host")
        error, tolerance = worst_tile_error(result, stack.reference()), options.tolerance or job.tolerance
        report.add(check_error=float(f"{error:.3g}"))
        # Written so that NaN fails.
        if not (error <= tolerance or stack.is_mock()):
            raise RowError("wrong", f"A tile is off by {error:.3g} of the result's RMS, over {tolerance:g}.")
    report.add(timing_note="timing the call")
    samples = stack.time()
    if stack.is_mock():
        raise RowError("mock", MOCK_NOTE)
    low, median, high = statistics.quantiles(samples.times_us, n=4, method="inclusive")
    report.add(
        measured_us=round(median, 3),
        measured_spread=round((high - low) / median, 4),
        timing_status="unchecked" if options.no_check else "ok",
        timing_note=samples.note,
        timing_method=samples.method,
    )


def worst_tile_error(result: Any, reference: Any) -> float:
    """The RMS error of the worst tile. In the error of a whole matrix, one unwritten block would not show."""
    import numpy as np

    if result.shape != reference.shape:
        raise RowError("wrong", f"The result's shape is {result.shape}, not {reference.shape}.")
    squares = np.square(result - reference)
    for axis in (-1, -2):
        starts = np.arange(0, squares.shape[axis], CHECKED_TILE)
        sizes = np.diff(starts, append=squares.shape[axis])
        squares = np.add.reduceat(squares, starts, axis=axis) / (sizes if axis == -1 else sizes[:, None])
    return float(np.sqrt(squares.max() / (np.square(reference).mean() or 1.0)))


def error_text(error: Exception) -> str:
    words = str(error).split("backtrace")[0].split()
    return " ".join([f"{type(error).__name__}:", *words])[:LONGEST_NOTE]

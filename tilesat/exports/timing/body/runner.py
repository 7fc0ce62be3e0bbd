"""The main process. It never opens the device, so a plan that hangs or crashes cannot stop it."""

from __future__ import annotations

import argparse
import csv
import json
import math
import os
import shlex
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tilesat.exports.timing.body.job import Job, Stack
from tilesat.exports.timing.body.results import Results
from tilesat.exports.timing.body.worker import LONGEST_NOTE, REPORT_FILE, work

TIMED = ("ok", "unchecked")
# The statuses of a row whose call ran to the end.
COMPLETED = (*TIMED, "mock")
SECONDS_TO_DIE = 30
LOG_LINES_SHOWN = 12


def main(jobs: list[Job], stack: type[Stack]) -> None:
    options = read_options(stack)
    if options.worker:
        work(next(job for job in jobs if job.id == options.worker), stack, options)
        return
    if missing := [name for name in stack.packages if not find_spec(name)]:
        sys.exit(f"{sys.executable} lacks {', '.join(missing)}. Use the Python that runs your models.")
    # A worker must not outlive this process, holding the device.
    for name in ("SIGTERM", "SIGHUP"):
        if signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    try:
        results = Results(options.output, jobs)
        results.save()
        time_all(results, stack, options)
    except KeyboardInterrupt:
        sys.exit("\nStopped. Run the same command again to resume.")
    except (OSError, csv.Error) as error:
        sys.exit(f"Stopped: {error}")
    statuses = Counter(results.of(job)["timing_status"] for job in jobs)
    print(f"Wrote {options.output}: " + ", ".join(f"{count} {name}" for name, count in statuses.items()))
    if statuses.keys() & TIMED:
        print(f"For the winners: tilesat export {shlex.quote(str(options.output))} --fastest -o FILE_OR_DIR")
    sys.exit(0 if statuses.keys() & COMPLETED else 1)


def read_options(stack: type[Stack]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Times each plan, and each matmul's default, on a device.")
    add = parser.add_argument
    add("-o", "--output", type=Path, default="timed.csv", help="the table to write or resume (%(default)s)")
    add("--device", type=int, default=0, help="the device's number (%(default)s)")
    add("--method", choices=stack.methods, default=stack.methods[0], help="how to time (%(default)s)")
    add("--no-check", action="store_true", help="do not compare results with a reference")
    add("--tolerance", type=positive_number, help="the largest check_error that passes (each row's own)")
    add("--timeout", type=positive_number, default=600, help="seconds until a row has hung (%(default)s)")
    add("--reset", type=shlex.split, metavar="COMMAND", help="resets the device after a hang or a crash")
    add("--retry", action="store_true", help="also run the rows that failed before")
    add("--worker", help=argparse.SUPPRESS)
    add("--scratch", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.output.suffix.lower() != ".csv":
        parser.error("the output is CSV: give -o a name that ends in .csv")
    return options


def positive_number(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def time_all(results: Results, stack: type[Stack], options: argparse.Namespace) -> None:
    due = {job.id for job in results.jobs if is_due(results.of(job), stack, options)}
    for number, job in enumerate(results.jobs, 1):
        print(f"[{number}/{len(results.jobs)}] {job.label}: ", end="", flush=True)
        if job.id not in due:
            print(f"{outcome_text(results.of(job))} (saved)")
            continue
        cells = results.by_id[job.id] = run_worker(job, stack, options)
        results.save()
        due.remove(job.id)
        print(outcome_text(cells), flush=True)
        if options.reset and cells["timing_status"] in ("hung", "crashed"):
            subprocess.run(options.reset, check=False)


def is_due(saved: dict[str, Any], stack: type[Stack], options: argparse.Namespace) -> bool:
    status = saved.get("timing_status")
    if status in (None, "skipped"):
        return True
    if saved["timed_on"].startswith("mock") != stack.is_mock():
        # A device's rows replace a mock's, and never the other way round.
        return not stack.is_mock()
    if status == "unchecked":
        return not options.no_check
    return options.retry and status not in COMPLETED


def run_worker(job: Job, stack: type[Stack], options: argparse.Namespace) -> dict[str, Any]:
    """Times one row in a new process. Exits if the device cannot be opened, which is not the row's fault."""
    with TemporaryDirectory(prefix="timing-") as folder:
        log, report = Path(folder, "log"), Path(folder, REPORT_FILE)
        command = [sys.executable, sys.argv[0], *sys.argv[1:], "--worker", job.id, "--scratch", folder]
        environment = {**os.environ, **stack.environment(job, Path(folder))}
        code = run_with_timeout(command, environment, log, options.timeout)
        cells: dict[str, Any] = json.loads(report.read_text()) if report.exists() else {}
        last_lines = log.read_text(errors="replace").strip().splitlines()[-LOG_LINES_SHOWN:]
    ending = f"No answer in {options.timeout:g} s" if code is None else f"The process ended with code {code}"
    if not cells:
        print("not run", flush=True)
        advice = "After a hang it may need a reset (see --reset). Run the same command again to resume."
        sys.exit("\n".join([*last_lines, f"The device could not be opened. {ending}.", advice]))
    if "timing_status" not in cells:
        note = " ".join([f"{ending}, while {cells['timing_note']}.", *last_lines[-1:]])
        cells.update(timing_status="hung" if code is None else "crashed", timing_note=note[:LONGEST_NOTE])
    return cells


def run_with_timeout(
    command: list[str], environment: dict[str, str], log: Path, seconds: float
) -> int | None:
    """The exit code, or None after a hang."""
    with log.open("wb") as file:
        worker = subprocess.Popen(command, env=environment, stdout=file, stderr=file, start_new_session=True)
    try:
        return worker.wait(seconds)
    except subprocess.TimeoutExpired:
        return None
    finally:
        if worker.poll() is None:
            os.killpg(worker.pid, signal.SIGKILL)
            # A process that is stuck in the driver cannot even be killed.
            with suppress(subprocess.TimeoutExpired):
                worker.wait(SECONDS_TO_DIE)


def outcome_text(cells: dict[str, Any]) -> str:
    outcome = f"{cells['measured_us']} us" if cells.get("measured_us") else cells["timing_status"]
    return f"{outcome}. {cells['timing_note']}" if cells.get("timing_note") else str(outcome)

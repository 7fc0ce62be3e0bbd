"""The output table. It is saved in full after every row, so that a later run can resume from it."""

from __future__ import annotations

import csv
import os
import sys
from pathlib import Path
from typing import Any

from tilesat.exports.timing.body.job import Job

RESULT_COLUMNS = (
    "measured_us",
    "measured_spread",
    "check_error",
    "timing_status",
    "timing_note",
    "timing_method",
    "timed_on",
)


class Results:
    def __init__(self, path: Path, jobs: list[Job]) -> None:
        self.path, self.jobs = path, jobs
        self.by_id: dict[str, dict[str, Any]] = {}
        if path.exists() and not path.is_file():
            sys.exit(f"{path} is not a file. Give another -o.")
        if path.exists() and path.stat().st_size:
            self._read()

    def of(self, job: Job) -> dict[str, Any]:
        return self.by_id.get(job.id, {})

    def save(self) -> None:
        names = [*dict.fromkeys(name for job in self.jobs for name in job.cells), *RESULT_COLUMNS]
        draft = self.path.with_name(self.path.name + ".draft")
        with draft.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
            writer = csv.DictWriter(file, [*names, "timing_id"], quoting=csv.QUOTE_ALL, lineterminator="\n")
            writer.writeheader()
            writer.writerows({**job.cells, **self.of(job), "timing_id": job.id} for job in self.jobs)
            file.flush()
            # A device that hangs may take the host with it.
            os.fsync(file.fileno())
        draft.replace(self.path)

    def _read(self) -> None:
        with self.path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
            reader = csv.DictReader(line.replace("\0", "") for line in file)
            if not {"timing_id", *RESULT_COLUMNS} <= set(reader.fieldnames or ()):
                sys.exit(
                    f"{self.path} is not a timing script's table, and is left as it is. Give another -o."
                )
            rows = [row for row in reader if row["timing_status"]]
        self.by_id = {row["timing_id"]: {name: row[name] for name in RESULT_COLUMNS} for row in rows}
        if self.by_id.keys() - {job.id for job in self.jobs}:
            sys.exit(f"{self.path} has timings of other plans, and is left as it is. Give another -o.")

"""Runs commands as a user would, and reads what they print."""

import csv
import io
import json
import shlex
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from tilesat import cli

ASCEND = "ascend-950pr"
BLACKHOLE = "blackhole-p150a"
# Flags that reach each target.
TARGETS = [f"--hw {ASCEND}", f"--hw {BLACKHOLE}", f"--hw {BLACKHOLE} --kernel ttnn"]


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return json.loads(self.out)

    @property
    def csv_rows(self):
        return list(csv.DictReader(io.StringIO(self.out, newline="")))

    def column(self, name):
        return [row[name] for row in self.rows]


def tilesat(command, *more):
    """Run a command line in this process. `more` are words that need no quoting, such as paths."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with redirect_stdout(out), redirect_stderr(err):
        status = cli.run([*shlex.split(command), *map(str, more)])
    return Outcome(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def as_json(command, *more):
    return tilesat(command, *more, "--format", "json")


def start(command, *more, **popen_options):
    """Start a command line as a process of its own."""
    words = [sys.executable, "-m", "tilesat", *shlex.split(command), *map(str, more)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(words, cwd=Path(cli.__file__).parents[2], **{**pipes, **popen_options})


def table_file(folder, *lines, name="table.csv"):
    path = folder / name
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def many_shapes(folder, count):
    """A table of distinct small matmuls."""
    return table_file(folder, "m,k,n", *(f"{32 * (1 + i % 7)},256,{64 * (1 + i // 7)}" for i in range(count)))


def assert_wrong_call(outcome, *words):
    assert (outcome.status, outcome.out) == (2, "")
    errors = [line for line in outcome.err.splitlines() if line.startswith("tilesat: error: ")]
    assert errors == outcome.err.splitlines()[-1:]
    assert all(word in errors[0] for word in words), errors[0]

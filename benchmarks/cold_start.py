"""The CPU time of one `tilesat solve` as a process, over that of a process that only imports CP-SAT."""

import os
import resource
import statistics
import subprocess
import sys
from collections.abc import Sequence

import click

MOST_RATIO = 1.5
CHIPS = ("--hw ascend-950pr", "--hw blackhole-p150a", "--hw blackhole-p150a --kernel ttnn")
IMPORT_ONLY = ("-c", "import ortools.sat.python.cp_model")


def cpu_seconds(arguments: Sequence[str]) -> float:
    """User and system time of a new Python process."""
    # tilesat starts no BLAS threads, and the import must not be charged for any either.
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=environment)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


@click.command(help=__doc__)
@click.option("--runs", default=9, show_default=True, help="Pairs of processes for each target.")
def main(runs: int) -> None:
    ratios = []
    for chip in CHIPS:
        solve = f"-m tilesat solve -m 512 -k 1536 -n 4608 {chip}".split()
        # The first run may have to write Python's bytecode, which an install has done.
        cpu_seconds(solve)
        # In turns, because a shared machine changes its pace within seconds.
        pairs = [(cpu_seconds(solve), cpu_seconds(IMPORT_ONLY)) for _ in range(runs)]
        solve_s, import_s = map(statistics.median, zip(*pairs, strict=True))
        ratios.append(statistics.median(ours / theirs for ours, theirs in pairs))
        print(f"{chip:36} solve {solve_s:.2f} s, import {import_s:.2f} s, ratio {ratios[-1]:.2f}", flush=True)
    if max(ratios) > MOST_RATIO:
        raise SystemExit(f"a ratio is over {MOST_RATIO}")


if __name__ == "__main__":
    main()

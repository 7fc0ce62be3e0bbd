"""How `tilesat batch` scales with rows and with processes: `python -m benchmarks.scaling`."""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from benchmarks.shapes import SETS
from tilesat.costmodel.matmul import Matmul


@dataclass(frozen=True)
class Usage:
    wall_s: float
    cpu_s: float
    peak_mb: float


def distinct_shapes(count: int) -> list[Matmul]:
    draw, found = random.Random(0), dict[Matmul, None]()
    while len(found) < count:
        found[SETS[draw.choice(["projections", "squares", "skinny", "primes"])](draw)] = None
    return list(found)


def write_table(path: Path, shapes: Sequence[Matmul], rows: int) -> Path:
    """Every row has a name and a count of its own, as in a real sweep."""
    with path.open("w", encoding="utf-8") as file:
        file.write("name,m,k,n,trans_b,count\n")
        for number in range(rows):
            shape = shapes[number % len(shapes)]
            file.write(f"op{number},{shape.m},{shape.k},{shape.n},{int(shape.trans_b)},{1 + number % 61}\n")
    return path


def run(*arguments: object) -> Usage:
    """One whole process, with its workers."""
    started = time.perf_counter()
    words = [sys.executable, "-m", "tilesat", *map(str, arguments)]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"this failed: {' '.join(words)}")
    peak_mb = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Usage(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak_mb)


def measured(label: str, *arguments: object) -> Usage:
    usage = run(*arguments)
    click.echo(f"{label:<44}{usage.wall_s:>8.2f}{usage.cpu_s:>8.2f}{usage.peak_mb:>9.0f}")
    return usage


@click.command()
@click.option("--hw", default="ascend-950pr", show_default=True)
@click.option("--kernel", help="Default: the chip's first")
@click.option(
    "--shapes",
    default=1000,
    show_default=True,
    help="Distinct shapes; the largest table has 100 times the rows",
)
def main(hw: str, kernel: str | None, shapes: int) -> None:
    """Time whole runs of the command. The figure for -j 2 needs two idle cores."""
    chip = ["--hw", hw, *(["--kernel", kernel] if kernel else [])]
    matmuls = distinct_shapes(shapes)
    click.echo(f"{'':<44}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}")
    measured("--help", "--help")
    measured("one solve", "solve", "-m", 512, "-k", 1536, "-n", 4608, *chip)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def batch(rows: int, jobs: int) -> Usage:
            table = write_table(folder / "shapes.csv", matmuls, rows)
            label = f"{rows} rows, {shapes} distinct, -j {jobs}"
            return measured(label, "batch", table, *chip, "-j", jobs, "-o", folder / f"{rows}-{jobs}.csv")

        alone, parallel = batch(shapes, 1), batch(shapes, 2)
        tenfold, hundredfold = batch(10 * shapes, 1), batch(100 * shapes, 1)
        same = (folder / f"{shapes}-1.csv").read_bytes() == (folder / f"{shapes}-2.csv").read_bytes()
    click.echo(f"100 times the rows: {hundredfold.cpu_s / alone.cpu_s:.2f} times the CPU time")
    click.echo(
        f"{10 * shapes} to {100 * shapes} rows: {hundredfold.cpu_s / tenfold.cpu_s:.2f} times the CPU time"
    )
    click.echo(
        f"-j 2: {alone.wall_s / parallel.wall_s:.2f} times as fast; {'the same' if same else 'OTHER'} bytes"
    )


if __name__ == "__main__":
    main()

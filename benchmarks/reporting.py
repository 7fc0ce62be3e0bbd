"""Time and size of a large report: `python -m benchmarks.reporting`."""

import argparse
import csv
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import tilesat
from benchmarks.shapes import shape_set
from tilesat.batches.rows import result_cells
from tilesat.costmodel.query import Query, Result
from tilesat.tables.queries import SIZES, Row, problem_cells, read_query

CASES: dict[str, dict[str, Any]] = {
    "matmul-v3": {"hw": "ascend-950pr"},
    "cooperative": {"hw": "blackhole-p150a-140"},
    "cooperative-64": {"hw": "blackhole-p150a-140", "pins": {"members": 64, "mode": "split"}},
    "ttnn": {"hw": "blackhole-p150a-140", "kernel": "ttnn"},
}
SOLVED_SHAPES = 24


def distinct_rows(case: str) -> Iterator[Row]:
    """All different problems, each with a legal plan: a few solved plans, moved to random other sizes."""
    shapes = [
        {name: getattr(each, name) for name in SIZES} for each in shape_set("projections", SOLVED_SHAPES)
    ]
    solved = [
        row for row in (tilesat.solve(**shape, **CASES[case]).row for shape in shapes) if row["time_us"]
    ]
    draw, seen = random.Random(0), set()
    for row, query in cycle([(row, read_query(row)) for row in solved]):
        matmul = query.problem.matmul
        m, k, n = (
            max(1, round(size * draw.choice([1, draw.uniform(0.5, 1.1)])))
            for size in (matmul.m, matmul.k, matmul.n)
        )
        problem = replace(query.problem, matmul=replace(matmul, m=m, k=k, n=n))
        if problem not in seen and not query.target.breaches(problem, query.stated_plan):
            seen.add(problem)
            cells = result_cells(Result.of(Query(problem), query.stated_plan))
            yield {
                **row,
                "name": f"layer{len(seen)}.proj",
                "status": "legal",
                **problem_cells(problem),
                **cells,
            }


def measure(case: str, count: int, folder: Path) -> str:
    table, page = folder / f"{case}.csv", folder / f"{case}.html"
    rows = list(islice(distinct_rows(case), count))
    with table.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    cpu_s, wall_s = _children_cpu_s(), time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "tilesat", "report", table, "-o", page], check=True, capture_output=True
    )
    cpu_s, wall_s = _children_cpu_s() - cpu_s, time.perf_counter() - wall_s
    return (
        f"{case:15} {count} rows: {cpu_s:.1f} CPU s, {wall_s:.1f} s wall, {page.stat().st_size / 1e6:.1f} MB"
    )


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES, help="default: all")
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the tables and pages here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for case in arguments.case or CASES:
            print(measure(case, arguments.rows, folder), flush=True)


if __name__ == "__main__":
    main()

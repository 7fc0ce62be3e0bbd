"""The error of `baseline_us` on published timings of TT-NN calls that had no config.

python -m benchmarks.ttnn_defaults [TABLE]
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean, median

from tilesat.batches.solving import baseline_of
from tilesat.costmodel.ttnn.options import Layout
from tilesat.hwprofiles.loader import MEASUREMENTS_FOLDER
from tilesat.tables.queries import read_query


def errors_by_part(table: Path) -> dict[str, list[float | None]]:
    """None for a row that has no baseline. The fit sees only `check` rows."""
    parts = defaultdict(list)
    with table.open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["config_origin"] == "auto" and row["measured_us"]]
    for row in rows:
        problem = read_query(row).problem
        baseline, options = baseline_of(problem), problem.options
        host_us, measured_us = float(row["host_us"] or 0), float(row["measured_us"])
        error = (baseline.time_us + host_us) / measured_us - 1 if baseline else None
        in_l1 = max(options.in0_mem, options.in1_mem, options.out_mem) >= Layout.L1_INTERLEAVED
        for part in ("all", "a tensor in L1" if in_l1 else "in DRAM"):
            parts[f"{row['use']} rows, {part}"].append(error)
    return parts


def main() -> None:
    table = Path(sys.argv[1]) if sys.argv[1:] else MEASUREMENTS_FOLDER / "ttnn.csv"
    for part, errors in sorted(errors_by_part(table).items()):
        priced = [error for error in errors if error is not None]
        line = f"{part}: {len(priced)} of {len(errors)} priced"
        if sizes := [abs(error) for error in priced]:
            line += f"; mean error {mean(sizes):.1%}, median {median(sizes):.1%}, bias {mean(priced):+.1%}"
        print(line)


if __name__ == "__main__":
    main()

"""Finds rows that are legal alone but cannot be exported together.

Each function returns the reason for each row to leave out, by the row's index.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

from tilesat.costmodel.query import Result
from tilesat.exports import exporter_for, has_exporter
from tilesat.tables.alternatives import rank_of
from tilesat.tables.queries import Cells

Planned: TypeAlias = Mapping[int, tuple[Cells, Result]]


def second_layouts(planned: Planned) -> dict[int, str]:
    """The rows that would need a second copy of a weight, in another DRAM layout.

    A weight keeps the layout of its best plan at the smallest token count.
    """
    weights: dict[Hashable, list[tuple[Any, ...]]] = defaultdict(list)
    for place, (row, result) in planned.items():
        layout, matmul = str(result.option_cells.get("in1_mem")), result.query.problem.matmul
        # A log's names are those of operators, so its rows are not known to share a weight.
        is_weight = row.get("name") is not None and not (row.get("measured_us") or row.get("previous_us"))
        if layout.startswith("dram") and (is_weight or row.get("tokens")):
            weight = (row.get("name"), row.get("hw"), row.get("case"), matmul.k, matmul.n, matmul.b_dtype)
            weights[weight].append((row.get("tokens") or matmul.m, rank_of(row) or 1, layout, place))
    reasons: dict[int, str] = {}
    for uses in weights.values():
        fewest_rows, _, kept, _ = min(uses)
        reasons |= {
            place: f"its weight is {layout} here and {kept} at {fewest_rows} tokens, which would take two "
            "copies; `joint` chooses one layout for all token counts, or give --in1-mem"
            for rows, _, layout, place in uses
            if layout != kept and rows != fewest_rows
        }
    return reasons


def other_files(planned: Planned) -> dict[int, str]:
    """The rows that belong in another Python file.

    A file holds one kernel, and for Triton one chip. It takes the kernel and chip that have the most rows.
    """

    def file_of(row: Cells) -> str:
        kernel = str(row["kernel"])
        if not (has_exporter(kernel) and "python" in exporter_for(kernel).languages):
            return ""
        return f"{kernel} on {row['hw']}" if exporter_for(kernel).is_for_one_chip else kernel

    files = {place: file for place, (row, _) in planned.items() if (file := file_of(row))}
    counts = Counter(files.values())
    kept = min(counts, key=lambda file: (-counts[file], file), default="")
    reason = f"this file is for {kept}; export the row in a table of its own"
    return {place: reason for place, file in files.items() if file != kept}

"""Whole models under the tt-transformers presets: each row, and each with the preset's own config pinned."""

import tilesat
from support.ttnn import TARGET
from tilesat.tables.queries import read_query

RUNS = (
    {"model": "llama-3.1-8b", "preset": "tt-transformers", "tokens": [32, 128, 2048]},
    {"model": "llama-3.1-8b", "preset": "tt-transformers-performance", "tokens": [32, 2048]},
    {"model": "qwen3-32b", "preset": "tt-transformers", "tokens": [32, 2048], "tp": 4},
)
_LABELS = ("name", "count", "tokens")


def stack_rows(chip):
    """A topic and the keywords of `solve`, once for each distinct row."""
    rows = {}
    for run in RUNS:
        flags = {name: value for name, value in run.items() if name != "model"}
        for _, row in tilesat.shapes(run["model"], hw=chip, **flags).astype(object).iterrows():
            cells = row.drop(list(_LABELS)).dropna().to_dict()
            rows[tuple({**cells, "preset": None}.items())] = cells
    for cells in rows.values():
        yield "preset answers", cells
        config = TARGET.baseline_cells(read_query(cells).problem)["baseline_plan"]
        if not config.startswith("none"):
            yield "preset baselines", {**cells, "pins": config}

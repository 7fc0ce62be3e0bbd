"""The cost models against silicon: what `tilesat validate` gives, as a page, a figure and two tables."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from studies.common import short_lists
from studies.common.figures import GREY, PALE, figure
from studies.common.pages import markdown_table, percent, write_page
from studies.common.runner import RESULTS
from studies.common.tables import write_csv
from tilesat.calibration.scores import score
from tilesat.calibration.timings import Prediction, Timing
from tilesat.calibration.validation import (
    DECIMALS,
    chip_name,
    families_table,
    held_out,
    predictions_table,
    summary_table,
)
from tilesat.files import write_text

# The manual shows the same tables, between two of these marks.
DOC = RESULTS.parent / "docs" / "accuracy.md"
DOC_MARK = "<!-- written by `make results` -->"

TITLES = {"ascend": "Ascend", "cooperative": "Cooperative", "ttnn": "TT-NN"}
TIMES = "predictions for shapes left out of the fit, against published measurements"
BAND = 1.1
SHARES = ["mean_error", "worst_error", "pairs_in_order", "first_pick_regret", "best_of_five_regret"]
PUBLISHED = ["published_mean_error", "published_worst_error", "published_pairs_in_order"]

# The parts of TT-NN's timings that the page scores apart.
TTNN_PARTS: dict[str, Callable[[Timing], bool]] = {
    "1D and 2D": lambda timing: "multicast" in timing.case.family.name,
    "DRAM-sharded": lambda timing: timing.case.family.name == "dram_sharded",
    "minimal": lambda timing: timing.case.family.name == "minimal",
    "Reuse": lambda timing: timing.case.family.name == "reuse",
    "Reuse, weight above 0": lambda timing: timing.case.family.name == "reuse" and timing.weight > 0,
    "bfp4 weights": lambda timing: timing.case.problem.matmul.b_dtype == "bfp4_b",
    "Blackhole, weight above 0": lambda timing: "blackhole" in chip_name(timing) and timing.weight > 0,
}


def build(folder: Path) -> None:
    predictions = held_out()
    summary, rows = summary_table(predictions).to_frame(), predictions_table(predictions).to_frame()
    write_csv(folder / "summary.csv", summary)
    write_csv(folder / "families.csv", families_table(predictions).to_frame())
    short_lists.write(folder, predictions)
    parts = ttnn_parts(predictions)
    write_csv(folder / "ttnn_parts.csv", parts)
    # The plans and their sources are in hwprofiles/measurements, under the same names.
    write_csv(folder / "predictions.csv", rows[["hw", "m", "k", "n", *rows.loc[:, :"error"].columns]])
    _draw(folder / "predicted_against_measured.png", rows)
    tables = score_tables(summary, parts)
    write_page(
        folder,
        "Accuracy of the cost models",
        _finding(summary),
        "![Predicted against measured times](predicted_against_measured.png)",
        tables,
        "The method and its limits are in [docs/accuracy.md](../../docs/accuracy.md). "
        "[predictions.csv](predictions.csv) has every row, [families.csv](families.csv) each plan family, "
        "and [summary.csv](summary.csv) and [ttnn_parts.csv](ttnn_parts.csv) these tables.",
    )
    if folder.resolve().is_relative_to(RESULTS.resolve()):
        before, _, after = DOC.read_text(encoding="utf-8").split(DOC_MARK)
        write_text(DOC, [before, DOC_MARK, f"\n\n{tables}\n", DOC_MARK, after])


def ttnn_parts(predictions: Sequence[Prediction]) -> pd.DataFrame:
    ttnn = [each for each in predictions if each.timing.case.target.name == "ttnn"]
    scores = {
        part: score([each for each in ttnn if holds(each.timing)]) for part, holds in TTNN_PARTS.items()
    }
    return pd.DataFrame({"part": part, **asdict(found)} for part, found in scores.items()).round(DECIMALS)


def score_tables(summary: pd.DataFrame, parts: pd.DataFrame) -> str:
    formats = dict.fromkeys([*SHARES, *PUBLISHED], percent)
    ours = summary[["target", "chip", "rows", "shapes", "pairs", "sweeps", *SHARES]]
    vendors = summary.loc[summary.published_mean_error.notna(), ["target", "chip", *PUBLISHED]]
    return "\n".join(
        [
            markdown_table(ours, formats, times=TIMES),
            markdown_table(
                parts[["part", "rows", "shapes", "sweeps", "mean_error", "worst_error", "first_pick_regret"]],
                formats,
                times="the same predictions for TT-NN, in parts",
            ),
            markdown_table(vendors, formats, times="the vendor's published formula, on the same rows"),
        ]
    )


def _finding(summary: pd.DataFrame) -> str:
    # A target's largest section is its main family of chips.
    main = summary.loc[summary.groupby("target").rows.idxmax()]
    parts = [
        f"{percent(row.mean_error)} for {TITLES.get(row.target, row.target)} (`{row.chip}`)"
        for _, row in main.iterrows()
    ]
    return f"On shapes left out of the fit, the mean error against published timings is {', '.join(parts)}."


def _draw(path: Path, rows: pd.DataFrame) -> None:
    timed = rows[rows.measured_us.notna()].assign(device_us=lambda f: f.measured_us - f.host_us.fillna(0))
    targets = list(timed.groupby("target"))
    with figure(
        path,
        "Predicted against measured",
        times="shapes left out of the fit",
        size=(11, 6.4),
        nrows=2,
        ncols=len(targets),
        height_ratios=[2, 1],
        sharex="col",
    ) as axes:
        for (above, below), (target, some) in zip(axes.T, targets, strict=True):
            above.set_title(TITLES.get(str(target), target))
            _draw_target(above, below, some)
        axes[0, 0].set_ylabel("predicted (us)")
        axes[1, 0].set_ylabel("predicted / measured (band: 10%)")


def _draw_target(above: Any, below: Any, rows: pd.DataFrame) -> None:
    ends = np.array([rows.device_us.min() / 1.5, rows.device_us.max() * 1.5])
    above.plot(ends, ends, color=GREY, linewidth=0.8)
    below.axhspan(1 / BAND, BAND, color=PALE, zorder=0)
    series: list[tuple[Any, ...]] = [
        (chip, some.device_us, some.held_out_us, {"s": 6 if len(rows) > 500 else 16, "linewidths": 0})
        for chip, some in rows.groupby(rows.hw.str.partition("@")[0])
    ]
    if rows.published_us.notna().any():
        crosses = {"s": 12, "marker": "x", "color": GREY, "linewidths": 0.6, "zorder": 0.5}
        series.append(("vendor's formula", rows.device_us, rows.published_us, crosses))
    for label, measured_us, predicted_us, style in series:
        above.scatter(measured_us, predicted_us, label=label, alpha=0.8, **style)
        below.scatter(measured_us, predicted_us / measured_us, alpha=0.8, **style)
    above.set(xscale="log", yscale="log", xlim=ends)
    above.legend(loc="upper left")
    below.set(xlabel="measured, less host time (us)", ylim=(0, 2))

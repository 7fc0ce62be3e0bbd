"""The cost models against silicon: what `tilesat validate` gives, as a page, a figure and tables."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from studies import l0c_pairs
from studies.common import short_lists
from studies.common.figures import GREY, PALE, figure
from studies.common.pages import factor, markdown_table, percent, write_page
from studies.common.parts import TITLES, parts_table
from studies.common.runner import RESULTS
from studies.common.tables import write_csv
from tilesat.calibration.validation import families_table, held_out, predictions_table, summary_table
from tilesat.files import write_text

# The manual shows the same tables, between two of these marks.
DOC = RESULTS.parent / "docs" / "accuracy.md"
DOC_MARK = "<!-- written by `make results` -->"

TIMES = "predictions for shapes left out of the fit, against published measurements"
BAND = 1.1
SHARES = ["mean_error", "worst_error", "pairs_in_order", "first_pick_regret", "best_of_five_regret"]
PUBLISHED = ["published_mean_error", "published_worst_error", "published_pairs_in_order"]
PART_SHARES = ["mean_error", "median_error", "worst_error", "pairs_in_order", "first_pick_regret"]
COVERAGES = ["interval_coverage", "interval_coverage_by_shape"]
# The manual shows the intervals of each target, and of the parts where they do worst.
INTERVAL_PARTS = ("Ascend", "910B2", "TT-NN", "Wormhole", "Reuse")


def build(folder: Path) -> None:
    predictions = held_out()
    summary, rows = summary_table(predictions).to_frame(), predictions_table(predictions).to_frame()
    parts, pairs = parts_table(predictions), l0c_pairs.summary(l0c_pairs.pairs_of(predictions))
    write_csv(folder / "summary.csv", summary)
    write_csv(folder / "families.csv", families_table(predictions).to_frame())
    write_csv(folder / "parts.csv", parts)
    write_csv(folder / "pairs.csv", pairs)
    short_lists.write(folder, predictions)
    # The plans and their sources are in hwprofiles/measurements, under the same names.
    write_csv(folder / "predictions.csv", rows[["hw", "m", "k", "n", *rows.loc[:, :"error"].columns]])
    _draw(folder / "predicted_against_measured.png", rows)
    tables = manual_tables(folder)
    write_page(
        folder,
        "Accuracy of the cost models",
        _finding(parts),
        "![Predicted against measured times](predicted_against_measured.png)",
        tables,
        "## By chip",
        *_chip_tables(summary),
        "The method and its limits are in [docs/accuracy.md](../../docs/accuracy.md). "
        "[predictions.csv](predictions.csv) has every row, [families.csv](families.csv) each plan family, "
        "and [parts.csv](parts.csv), [pairs.csv](pairs.csv) and [summary.csv](summary.csv) these tables. "
        "[l0c_pairs](../l0c_pairs/README.md) shows each pair.",
    )
    if folder.resolve().is_relative_to(RESULTS.resolve()):
        before, _, after = DOC.read_text(encoding="utf-8").split(DOC_MARK)
        write_text(DOC, [before, DOC_MARK, f"\n\n{tables}\n", DOC_MARK, after])


def manual_tables(folder: Path) -> str:
    """From the study's CSV files, so that a test can hold the manual against them."""
    parts, pairs = pd.read_csv(folder / "parts.csv"), pd.read_csv(folder / "pairs.csv")
    intervals = parts.loc[parts.part.isin(INTERVAL_PARTS), ["part", *COVERAGES, "interval_ratio"]]
    formats: dict[str, Any] = dict.fromkeys([*PART_SHARES, *COVERAGES, "mean_gain_error"], percent)
    formats |= dict.fromkeys(["interval_ratio", "measured_gain", "predicted_gain"], factor)
    return "\n".join(
        [
            markdown_table(parts[["part", "rows", *PART_SHARES]], formats, times=TIMES),
            markdown_table(pairs, formats, times="median gains of Ascend's two overlaps"),
            markdown_table(intervals, formats, times="measured times inside the 80% interval"),
        ]
    )


def _chip_tables(summary: pd.DataFrame) -> list[str]:
    formats = dict.fromkeys([*SHARES, *PUBLISHED, *COVERAGES], percent) | {"interval_ratio": factor}
    ours = summary[["target", "chip", "rows", "shapes", "pairs", "sweeps", *SHARES]]
    intervals = summary.loc[summary.interval_ratio.notna(), ["target", "chip", *COVERAGES, "interval_ratio"]]
    vendors = summary.loc[summary.published_mean_error.notna(), ["target", "chip", *PUBLISHED]]
    return [
        markdown_table(ours, formats, times=TIMES),
        markdown_table(intervals, formats, times="measured times inside the 80% interval"),
        markdown_table(vendors, formats, times="the vendor's published formula, on the same rows"),
    ]


def _finding(parts: pd.DataFrame) -> str:
    errors = parts.set_index("part").mean_error.map(percent)
    overall = ", ".join(f"{errors[title]} for {title}" for title in TITLES.values())
    return (
        f"On shapes left out of the fit, the mean error against all published timings is {overall}. "
        f"On Ascend it is {errors['basic, usual block']} with the chip's usual block, "
        f"{errors['basic, other blocks']} with other blocks and {errors['split-K']} for split-K."
    )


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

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
from tilesat.calibration.validation import (
    datasets_table,
    families_table,
    held_out,
    predictions_table,
    summary_table,
)
from tilesat.files import write_text

# This study writes a passage into the README and one into the manual, each between two of these marks.
README, DOC = RESULTS.parent / "README.md", RESULTS.parent / "docs" / "accuracy.md"
DOC_MARK = "<!-- written by `make results` -->"

TIMES = "predictions for sources left out of the fit, against published measurements"
BAND = 1.1
LARGE_DATASET_ROWS = 10
SHARES = ["mean_error", "worst_error", "pairs_in_order", "first_pick_regret", "best_of_five_regret"]
PUBLISHED = ["published_mean_error", "published_worst_error", "published_pairs_in_order"]
PART_SHARES = ["mean_error", "median_error", "worst_error", "pairs_in_order", "first_pick_regret"]
COVERAGES = ["interval_coverage", "interval_coverage_by_shape"]
BY_SHAPE = "mean_error_by_shape"
FORMATS: dict[str, Any] = {
    **dict.fromkeys([*PART_SHARES, *COVERAGES, BY_SHAPE, "mean_gain_error"], percent),
    **dict.fromkeys(["interval_ratio", "measured_gain", "predicted_gain"], factor),
}


def build(folder: Path) -> None:
    predictions, by_shape = held_out(hold_out="source"), held_out(hold_out="shape")
    summary, rows = summary_table(predictions).to_frame(), predictions_table(predictions).to_frame()
    parts = parts_table(predictions).assign(**{BY_SHAPE: parts_table(by_shape).mean_error})
    datasets = datasets_table(predictions).to_frame()
    write_csv(folder / "summary.csv", summary)
    write_csv(folder / "families.csv", families_table(predictions).to_frame())
    write_csv(folder / "datasets.csv", datasets)
    write_csv(folder / "parts.csv", parts)
    write_csv(folder / "pairs.csv", l0c_pairs.summary(l0c_pairs.pairs_of(by_shape)))
    short_lists.write(folder, by_shape)
    # The plans and their sources are in hwprofiles/measurements, under the same names.
    write_csv(folder / "predictions.csv", rows[["hw", "m", "k", "n", *rows.loc[:, :"error"].columns]])
    _draw(folder / "predicted_against_measured.png", rows)
    write_page(
        folder,
        "Accuracy of the cost models",
        _finding(datasets),
        "![Predicted against measured times](predicted_against_measured.png)",
        "## By source and dataset",
        markdown_table(datasets[["source", "dataset", "rows", *PART_SHARES]], FORMATS, times=TIMES),
        "## By chip",
        *_chip_tables(summary),
        "The totals, the method and its limits are in [the manual](../../docs/accuracy.md), which shows "
        "[parts.csv](parts.csv) and [pairs.csv](pairs.csv). [predictions.csv](predictions.csv) has each row, "
        "[families.csv](families.csv) each plan family, and [datasets.csv](datasets.csv) and "
        "[summary.csv](summary.csv) these tables. [l0c_pairs](../l0c_pairs/README.md) shows each pair.",
    )
    if folder.resolve().is_relative_to(RESULTS.resolve()):
        for path, passage in generated_passages(folder).items():
            before, _, after = path.read_text(encoding="utf-8").split(DOC_MARK)
            write_text(path, [before, DOC_MARK, f"\n\n{passage}\n", DOC_MARK, after])


def generated_passages(folder: Path) -> dict[Path, str]:
    """The passage for each page. It is made from the study's CSV files, so a test can check the pages."""
    parts, pairs, datasets = (pd.read_csv(folder / f"{name}.csv") for name in ("parts", "pairs", "datasets"))
    targets = parts[parts.part.isin(TITLES.values())]
    intervals = targets.loc[targets.interval_ratio.notna(), ["part", *COVERAGES, "interval_ratio"]]
    tables = [
        markdown_table(parts[["part", "rows", *PART_SHARES, BY_SHAPE]], FORMATS, times=TIMES),
        markdown_table(intervals, FORMATS, times="measured times inside the 80% interval"),
        markdown_table(pairs, FORMATS, times="median gains of Ascend's two overlaps, on shapes left out"),
    ]
    return {README: _headline(targets, datasets), DOC: "\n".join(tables)}


def _headline(targets: pd.DataFrame, datasets: pd.DataFrame) -> str:
    worst = _worst_datasets(datasets)
    rows = [
        [
            row["part"],
            row["rows"],
            "each source" if row["hold_out"] == "source" else "each shape (there is one source)",
            percent(row["mean_error"]),
            percent(worst.mean_error[row["target"]]),
        ]
        for row in targets.to_dict("records")
    ]
    header = ["Target", "Timings", "Left out of the fit", "Mean error", "On the worst dataset"]
    return pd.DataFrame(rows, columns=header).to_markdown(index=False) + "\n"


def _worst_datasets(datasets: pd.DataFrame) -> pd.DataFrame:
    large = datasets[(datasets.dataset != "*") & (datasets.rows >= LARGE_DATASET_ROWS)]
    return large.sort_values("mean_error").groupby("target").last()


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


def _finding(datasets: pd.DataFrame) -> str:
    worst = _worst_datasets(datasets)
    named = ", ".join(
        f"`{worst.dataset[target]}` for {title} ({percent(worst.mean_error[target])})"
        for target, title in TITLES.items()
    )
    return (
        "Each source of published timings is predicted by a fit to the others. The cooperative driver has "
        f"one source, so its shapes are left out. Of the datasets of {LARGE_DATASET_ROWS} rows or more, the "
        f"mean error is largest on {named}."
    )


def _draw(path: Path, rows: pd.DataFrame) -> None:
    timed = rows[rows.measured_us.notna()].assign(device_us=lambda f: f.measured_us - f.host_us.fillna(0))
    targets = list(timed.groupby("target"))
    with figure(
        path,
        "Predicted against measured",
        times="sources left out of the fit",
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

"""The two ways to hide Fixpipe, on silicon: timed plans that differ only in dbL0C, or only in UnitFlag."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import pandas as pd

from studies.common.figures import BLUE, GREY, ORANGE, figure
from studies.common.pages import factor, markdown_table, percent, write_page
from studies.common.tables import write_csv
from tilesat.calibration.scores import grouped
from tilesat.calibration.timings import Prediction
from tilesat.calibration.validation import chip_name, held_out

# Each field, with its value without the overlap and with it.
SWITCHES = {"dbL0C": (1, 2), "unit_flag": (0, 1)}
TITLES = {"dbL0C": "A second L0C buffer", "unit_flag": "UnitFlag"}
COLOURS = {"dbL0C": ORANGE, "unit_flag": BLUE}
# On so few cores the memory system is far from its limit, so the pair shows the core alone.
FEW_CORES = 8
TIMES = "measured, and predicted by fits that never saw the shape"


def build(folder: Path) -> None:
    pairs = pairs_of(held_out(["ascend"]))
    write_csv(folder / "pairs.csv", pairs)
    _draw(folder / "gains.png", pairs)
    gains = dict.fromkeys(("measured_gain", "predicted_gain"), lambda gain: f"{gain:.3f}x")
    formats = gains | {"gain_error": lambda error: f"{error:+.1%}", "mean_gain_error": percent}
    sections = [
        f"## {TITLES[str(field)]}\n\n"
        + markdown_table(rows.drop(columns=["switch", "source_repo"]), formats, times=TIMES)
        for field, rows in pairs.groupby("switch", sort=False)
    ]
    write_page(
        folder,
        "Ascend: what a second L0C buffer and UnitFlag gain on silicon",
        _finding(pairs),
        "A pair is two timings from one published run, whose plans differ in that field alone. A gain is "
        "the time without the overlap over the time with it; the summary gives medians. The split-K kernel "
        "has no UnitFlag and writes out every block after a few K steps, so it shows the second buffer "
        "at its most useful. No pair shows that buffer in the `basic` kernel.",
        "![Predicted against measured gains](gains.png)",
        markdown_table(summary(pairs), formats, times=TIMES),
        *sections,
        f"The timings are from {', '.join(sorted(set(pairs.source_repo)))}; [pairs.csv](pairs.csv) has them.",
    )


def pairs_of(predictions: Sequence[Prediction]) -> pd.DataFrame:
    ascend = [each for each in predictions if each.timing.case.target.name == "ascend"]
    pairs = pd.DataFrame(pair for field in SWITCHES for pair in _pairs(ascend, field))
    return pairs.assign(gain_error=pairs.predicted_gain / pairs.measured_gain - 1)


def _pairs(predictions: Sequence[Prediction], field: str) -> Iterator[dict[str, Any]]:
    off, on = SWITCHES[field]
    # Timings of different runs differ by more than UnitFlag gains.
    by_run = grouped(predictions, lambda timing: (timing.group, timing.case))
    for (run, case), without in by_run.items():
        partner = run, case._replace(plan=replace(case.plan, **{field: on}))
        if getattr(case.plan, field) != off or partner not in by_run:
            continue
        timing, plan, matmul = without[0].timing, case.plan, case.problem.matmul
        arms = {"off": without, "on": by_run[partner]}
        measured = {arm: median(each.timing.measured for each in some) for arm, some in arms.items()}
        predicted = {arm: some[0].predicted for arm, some in arms.items()}
        yield {
            "switch": field,
            "chip": chip_name(timing),
            "matmul": f"{matmul.m}x{matmul.k}x{matmul.n} {matmul.dtype}",
            "plan": _plan_text(case.target.plan_cells(plan)),
            "cores": plan.usedCoreNum,
            **{f"measured_{arm}_us": time_us for arm, time_us in measured.items()},
            **{f"predicted_{arm}_us": time_us for arm, time_us in predicted.items()},
            "measured_gain": measured["off"] / measured["on"],
            "predicted_gain": predicted["off"] / predicted["on"],
            "source_repo": timing.credit["source_repo"],
        }


def _plan_text(cells: Mapping[str, Any]) -> str:
    held = "" if "stepN" not in cells else ", A held" if cells["stepN"] == 1 else ", B held"
    return f"{cells['strategy']} {cells['baseM']}x{cells['baseN']}x{cells['baseK']}{held}"


def _subsets(pairs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    buffers = pairs[pairs.switch == "dbL0C"]
    is_split = buffers.plan.str.contains("split_k")
    return {
        "dbL0C, split-K": buffers[is_split],
        f"dbL0C, split-K on at most {FEW_CORES} cores": buffers[is_split & (buffers.cores <= FEW_CORES)],
        "UnitFlag": pairs[pairs.switch == "unit_flag"],
    }


def summary(pairs: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "pairs_of": name,
            "pairs": len(rows),
            "measured_gain": rows.measured_gain.median(),
            "predicted_gain": rows.predicted_gain.median(),
            "mean_gain_error": rows.gain_error.abs().mean(),
        }
        for name, rows in _subsets(pairs).items()
    )


def _finding(pairs: pd.DataFrame) -> str:
    def compared(rows: pd.DataFrame) -> str:
        return (
            f"a median {factor(rows.measured_gain.median())} measured and "
            f"{factor(rows.predicted_gain.median())} predicted, over {len(rows)} pairs; the worst pair's "
            f"gain is off by {percent(rows.gain_error.abs().max())}"
        )

    subsets = _subsets(pairs)
    return (
        f"In the 910B's split-K kernel, a second L0C buffer gains {compared(subsets['dbL0C, split-K'])}. "
        f"UnitFlag gains {compared(subsets['UnitFlag'])}."
    )


def _draw(path: Path, pairs: pd.DataFrame) -> None:
    title = "The gain of each overlap, pair by pair"
    with figure(path, title, times="measured against predicted", size=(9, 4.4), ncols=2) as panels:
        for axes, (field, rows) in zip(panels, pairs.groupby("switch", sort=False), strict=True):
            highest = max(rows.measured_gain.max(), rows.predicted_gain.max())
            limits = (1 - (highest - 1) / 10, highest + (highest - 1) / 10)
            axes.plot(limits, limits, color=GREY, lw=1)
            axes.scatter(rows.measured_gain, rows.predicted_gain, s=18, color=COLOURS[str(field)])
            axes.set(title=f"{TITLES[str(field)]} ({len(rows)} pairs)", xlim=limits, ylim=limits)
            axes.set(xlabel="measured gain", ylabel="predicted gain, shape held out")

"""The Ascend cost formula against the event simulation, over seeded random plans."""

from itertools import islice, product
from pathlib import Path

import numpy as np
import pandas as pd

from studies.common.figures import PALE, figure, shared_legend
from studies.common.pages import markdown_table, percent, write_page
from studies.common.random_plans import FAMILIES, OVERLAPS, SOLVED, formula_ps, legal_queries, slowest_core_ps
from studies.common.tables import write_csv
from tilesat.costmodel.algebra import PS_PER_US
from tilesat.tables.queries import problem_cells

PLANS_EACH = 40
TOLERANCE = 0.03
TIMES = "formula against simulation; neither is measured"


def build(folder: Path) -> None:
    plans = pd.DataFrame(
        {
            "family": family,
            "overlap": overlap,
            **problem_cells(query.problem),
            **query.target.pin_cells(query.pins),
            "time_us": formula_ps(query) / PS_PER_US,
            "simulated_us": slowest_core_ps(query) / PS_PER_US,
        }
        for family, overlap in product(FAMILIES, OVERLAPS)
        for query in islice(legal_queries(family, overlap), PLANS_EACH)
    )
    plans["difference"] = plans.time_us / plans.simulated_us - 1
    write_csv(folder / "plans.csv", plans)
    _draw(folder / "differences.png", plans)
    formats = {"within_3%": percent} | dict.fromkeys(("mean", "lowest", "highest"), "{:+.1%}".format)
    write_page(
        folder,
        "Ascend: the cost formula against the event simulation",
        _finding(plans),
        "A difference is `formula / simulation - 1`, for the slowest core. The launch cost and the chip-wide "
        "memory limits are switched off, since they would hide differences. "
        "[docs/simulation.md](../../docs/simulation.md) gives the causes.",
        "![The difference for each plan](differences.png)",
        markdown_table(_summary(plans, "family"), formats, times=TIMES),
        "## The evenly cut plans, by overlap",
        markdown_table(_summary(plans[plans.family == "even"], "overlap"), formats, times=TIMES),
    )


def _agreeing(plans: pd.DataFrame) -> float:
    return float((plans.difference.abs() <= TOLERANCE).mean())


def _summary(plans: pd.DataFrame, key: str) -> pd.DataFrame:
    return pd.DataFrame(
        {
            key: name,
            "plans": len(rows),
            "within_3%": _agreeing(rows),
            "mean": rows.difference.mean(),
            "lowest": rows.difference.min(),
            "highest": rows.difference.max(),
        }
        for name, rows in plans.groupby(key, sort=False)
    )


def _finding(plans: pd.DataFrame) -> str:
    even, chosen = plans[plans.family == "even"], plans[plans.family == SOLVED]
    others = plans.drop([*even.index, *chosen.index])

    def spread(rows: pd.DataFrame) -> str:
        lowest, highest = rows.difference.min(), rows.difference.max()
        return f"{percent(_agreeing(rows))} are within {TOLERANCE:.0%} ({lowest:+.1%} to {highest:+.1%})"

    return (
        f"On {len(even)} random plans that cut the work evenly, in all four overlap settings, the formula is "
        f"within {percent(even.difference.abs().max())} of the simulation. Of {len(others)} with ragged "
        f"sizes, unequal steps or other strategies, {spread(others)}. Of {len(chosen)} plans that the solver "
        f"chose, {spread(chosen)}. Neither side is a measurement."
    )


def _draw(path: Path, plans: pd.DataFrame) -> None:
    with figure(path, "Time of the slowest core", times=TIMES) as axes:
        axes.axvspan(-100 * TOLERANCE, 100 * TOLERANCE, color=PALE, lw=0)
        for overlap, shift in zip(OVERLAPS, np.linspace(-0.27, 0.27, len(OVERLAPS)), strict=True):
            rows = plans[plans.overlap == overlap]
            at = rows.family.map(list(FAMILIES).index) + shift
            axes.scatter(100 * rows.difference, at, s=10, alpha=0.7, lw=0, label=overlap)
        axes.set(yticks=range(len(FAMILIES)), yticklabels=list(FAMILIES))
        axes.set(xlabel=f"formula over simulation, %; the band is {TOLERANCE:.0%} either way")
        axes.invert_yaxis()
        shared_legend(axes)

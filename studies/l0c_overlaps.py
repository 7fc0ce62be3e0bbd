"""UnitFlag on the full block, two L0C buffers on half of it, or both: which hides Fixpipe best?"""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from studies.common.figures import GREEN, ORANGE, PALE, SKY, figure
from studies.common.l0c_grid import GRID, SCOPE, SETTINGS, SIZES_K, SIZES_M, arm, times_by_arm
from studies.common.pages import markdown_table, percent, proof_text, write_page
from studies.common.tables import write_csv

FULL, HALF = {"baseM": 256, "baseN": 256}, {"baseM": 256, "baseN": 128}
ARMS = {
    "flag": {**FULL, "dbL0C": 1, "unit_flag": 1},
    "buffers": {**HALF, "dbL0C": 2, "unit_flag": 0},
    "both": {**HALF, "dbL0C": 2, "unit_flag": 1},
    # The control: what the smaller block does with no second buffer.
    "half_flag": {**HALF, "dbL0C": 1, "unit_flag": 1},
}
MARGIN = 0.01
FLAG, BUFFERS, BOTH, TIE = "256x256, UnitFlag", "256x128, two buffers", "256x128, both", "a tie"
COLOURS = {FLAG: SKY, BUFFERS: ORANGE, BOTH: GREEN, TIE: PALE}


def build(folder: Path) -> None:
    plans = pd.concat(arm(name, pins) for name, pins in ARMS.items())
    shapes = _judged(times_by_arm(plans))
    write_csv(folder / "plans.csv", plans)
    write_csv(folder / "winners.csv", shapes)
    _draw(folder / "winners.png", shapes)
    write_page(
        folder,
        "Ascend 950PR: UnitFlag, two L0C buffers, or both",
        _finding(shapes),
        f"A 256x256 block fills L0C, so it can only use UnitFlag. A 256x128 block leaves room for a second "
        f"buffer, but loads half as much again. {SCOPE}",
        f"A win needs a lead of more than {percent(MARGIN)}; the lead is the time saved against the other "
        "block size. Both overlaps together are never slower than two buffers alone, so they count as the "
        "winner only where the flag adds that much. For kernels that cannot use the flag, see "
        "[counting dbL0C in the search](../l0c_search/README.md).",
        "The 256x128 side is derived and simulated, but not measured: the model's timings of this chip are "
        "all of 256x256 blocks. [The pairs](../l0c_pairs/README.md) that differ only in `dbL0C` are of the "
        "910B.",
        f"{_limits(plans)} {proof_text(plans)}",
        "![The winner for each shape](winners.png)",
        markdown_table(_summary(shapes), dict.fromkeys(("median_lead", "largest_lead"), percent)),
        "## Every shape",
        "`half_flag_us` is a control: 256x128 with the flag and one buffer.",
        markdown_table(shapes, {"lead": percent}),
    )


def _judged(times: pd.DataFrame) -> pd.DataFrame:
    def beats(winner: str, loser: str) -> pd.Series:
        return times[f"{winner}_us"] < (1 - MARGIN) * times[f"{loser}_us"]

    conditions = [beats("flag", "both"), ~beats("both", "flag"), beats("both", "buffers")]
    winner = np.select([*conditions, beats("buffers", "flag")], [FLAG, TIE, BOTH, BUFFERS], BOTH)
    half_us = times.buffers_us.where(winner == BUFFERS, times.both_us)
    lead = 1 - np.minimum(half_us, times.flag_us) / np.maximum(half_us, times.flag_us)
    return times.assign(winner=winner, lead=lead)


def _summary(shapes: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "setting": setting,
            "winner": winner,
            "shapes": len(rows),
            "median_lead": rows.lead.median(),
            "largest_lead": rows.lead.max(),
        }
        for (setting, winner), rows in shapes.groupby(["setting", "winner"])
    )


def _finding(shapes: pd.DataFrame) -> str:
    def wins(winner: str) -> str:
        leads = shapes.lead[shapes.winner == winner]
        if len(leads) > 1:
            return f"{len(leads)}, by a median {percent(leads.median())} and up to {percent(leads.max())}"
        return f"1, by {percent(leads.max())}" if len(leads) else "none"

    needs_two = int((shapes.both_us < (1 - MARGIN) * shapes.half_flag_us).sum())
    return (
        f"Of {len(GRID)} cases, 256x256 with UnitFlag is predicted to win {wins(FLAG)}; 256x128 with two "
        f"buffers {wins(BUFFERS)}; and 256x128 with both {wins(BOTH)}. The other "
        f"{(shapes.winner == TIE).sum()} are ties. Once 256x128 has the flag, a second buffer saves it more "
        f"than {percent(MARGIN)} in {needs_two} of the cases."
    )


def _limits(plans: pd.DataFrame) -> str:
    def counts(name: str) -> str:
        limits = plans.limited_by[plans.name == name].value_counts()
        return ", ".join(f"{limit} in {count}" for limit, count in limits.items())

    return f"What limits 256x256 with the flag: {counts('flag')}. And 256x128 with both: {counts('both')}."


def _draw(path: Path, shapes: pd.DataFrame) -> None:
    title = f"The fastest way to hide Fixpipe, and its lead, at n={shapes.n.iloc[0]}"
    with figure(path, title, size=(9, 6.5), nrows=2, ncols=2) as panels:
        for axes, setting in zip(panels.flat, SETTINGS, strict=True):
            rows = shapes[shapes.setting == setting]
            kinds = rows.winner.map(list(COLOURS).index).to_numpy().reshape(len(SIZES_M), len(SIZES_K))
            palette = ListedColormap(list(COLOURS.values()))
            axes.imshow(kinds, cmap=palette, vmin=0, vmax=len(COLOURS) - 1, origin="lower", aspect="auto")
            for row in rows[rows.winner != TIE].to_records(index=False):
                at = SIZES_K.index(row.k), SIZES_M.index(row.m)
                axes.text(*at, percent(row.lead), ha="center", va="center", size=8)
            axes.set(title=setting, xlabel="k", xticks=range(len(SIZES_K)), xticklabels=SIZES_K)
            axes.set(ylabel="m", yticks=range(len(SIZES_M)), yticklabels=SIZES_M)
        keys = [Patch(color=colour, label=name) for name, colour in COLOURS.items()]
        axes.figure.legend(handles=keys, loc="outside lower center", ncols=len(keys))

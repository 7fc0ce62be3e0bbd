"""Which of the two ways to hide Fixpipe wins where, for a real model on the 950PR."""

from pathlib import Path

import pandas as pd

import tilesat
from studies.common.figures import GREY, figure
from studies.common.pages import factor, shown_run, write_page
from tilesat.tables.cells import FASTER
from tilesat.tables.comparison import time_column

FLAG, BUFFERS = "baseN=256 dbL0C=1 unit_flag=1", "baseN=128 dbL0C=2 unit_flag=0"
BATCH = (
    "batch qwen3-32b --hw ascend-950pr --kernel matmul-api --fuse --tokens 32,256,2048,8192 --pin baseM=256 "
    "--vary baseN:dbL0C:unit_flag=256:1:1,128:2:0 -o plans.csv"
)


def build(folder: Path) -> None:
    runs = [shown_run(folder, command) for command in (BATCH, "compare plans.csv")]
    rows = tilesat.compare(folder / "plans.csv")
    rows["lead"] = rows[time_column(BUFFERS)] / rows[time_column(FLAG)]
    title = "Two L0C buffers' time over UnitFlag's, Qwen3-32B on the 950PR"
    with figure(folder / "lead.png", title) as axes:
        for name, own in rows.groupby("name", sort=False):
            axes.plot(own.tokens, own.lead, marker="o", label=name)
        axes.axhline(1, color=GREY, lw=1)
        axes.set_xscale("log", base=2)
        axes.set(xlabel="tokens", ylabel="above 1, UnitFlag is faster")
        axes.set_xticks(rows.tokens.unique(), map(str, rows.tokens.unique()))
        axes.legend()
    write_page(
        folder,
        "Which overlap wins where on the 950PR?",
        " ".join(_finding(int(str(tokens)), own) for tokens, own in rows.groupby("tokens")),
        "A 256x256 block fills L0C, so only UnitFlag can hide its write-out. A 256x128 block leaves room "
        "for a second L0C buffer, but loads more for each product. These commands compare them on Qwen3-32B; "
        "[a wider sweep of shapes](../l0c_overlaps/README.md) asks the same.",
        *runs,
        "![The lead of UnitFlag](lead.png)",
    )


def _finding(tokens: int, rows: pd.DataFrame) -> str:
    decided = rows[rows.speedup_verdict == FASTER]
    wins = [
        f"{label} is predicted to win {len(own)} of {len(rows)} matmuls, by up to {factor(own.speedup.max())}"
        for side, label in ((FLAG, "256x256 with UnitFlag"), (BUFFERS, "256x128 with two buffers"))
        if len(own := decided[decided.winner == side])
    ]
    return f"At {tokens} tokens, {'; '.join(wins) or 'the two are too close to call'}."

"""How many members, and which DRAM ports, for each weight of MiniCPM5-1B on the cooperative driver."""

from pathlib import Path

import pandas as pd

import tilesat
from studies.common.figures import figure
from studies.common.pages import shown_run, write_page
from tilesat.tables.comparison import time_column

MODEL = "batch minicpm5-1b --hw blackhole-p150a --tokens 32"
PLANS = f"{MODEL} --columns name,time_us,mode,members,a_endpoints,b_endpoints"
MEMBERS = range(1, 9)


def build(folder: Path) -> None:
    commands = (PLANS, f"{MODEL} --vary members=1..8 -o sweep.csv", "compare sweep.csv")
    runs = [shown_run(folder, command) for command in commands]
    sweep = tilesat.compare(folder / "sweep.csv").set_index("name")
    times_us = sweep[[time_column(f"members={members}") for members in MEMBERS]]
    with figure(folder / "members.png", "MiniCPM5-1B in decode: time against the member count") as axes:
        for name, row in times_us.drop_duplicates().iterrows():
            axes.plot(MEMBERS, row / row.iloc[0], marker="o", label=name)
        axes.set(xlabel="members", ylabel="time, over that of one member", ylim=(0, None))
        axes.legend()
    write_page(
        folder,
        "How many members, and which ports, for MiniCPM5-1B?",
        _finding(tilesat.batch("minicpm5-1b", hw="blackhole-p150a", tokens=32)),
        "The first command gives each weight's best plan. An endpoint such as `b5p0` is port 0 of DRAM "
        "bank 5, and there is one for each member. The other two show what each count costs. Plans that "
        "spread a weight over several banks go beyond [what was timed](../member_sweep/README.md).",
        *runs,
        "![Time against the member count](members.png)",
    )


def _finding(plans: pd.DataFrame) -> str:
    counts = (
        f"{members} for {', '.join(name.rpartition('.')[2] for name in own.name)}"
        for members, own in plans.groupby("members")
    )
    return f"In decode on a p150a, the best member count is predicted to be {'; '.join(counts)}."

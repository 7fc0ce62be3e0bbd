"""The cooperative driver's published sweep over the number of members, beside the model's."""

import csv
from pathlib import Path

import pandas as pd

from studies.common.figures import BLUE, ORANGE, figure, shared_legend
from studies.common.pages import factor, markdown_table, percent, write_page
from studies.common.tables import solved, write_csv
from tilesat.calibration.measurements import measurement_files
from tilesat.calibration.validation import held_out

MOST_MEMBERS = 8
SHAPE = ("name", "hw", "m", "k", "n", "dtype", "fidelity")
SWEEP_PINS = ("mode", "depth", "placement")
TITLE = "Speedup over one core, by members"
TIMES = "measured beside predicted"


def build(folder: Path) -> None:
    sweep = _sweep()
    write_csv(folder / "sweep.csv", sweep)
    _draw(folder / "sweep.png", sweep)
    timed = sweep[sweep.measured_speedup.notna()]
    shown = ["name", "members", "measured_speedup", "predicted_speedup", "speedup_error"]
    shown += ["held_out_speedup", "held_out_error", "time_us", "limited_by"]
    formats = {name: factor for name in shown if name.endswith("_speedup")}
    formats |= {name: "{:+.1%}".format for name in shown if name.endswith("_error")}
    first = timed.iloc[0]
    write_page(
        folder,
        "Blackhole: the cooperative driver's member sweep",
        _finding(timed),
        f"![{TITLE}](sweep.png)",
        markdown_table(timed[shown], formats, times="predicted, except the measured speedups"),
        f"The shapes are MiniCPM5-1B's at {first.m} tokens, on `{first.hw}`, in `{first['mode']}` mode with "
        "each operand behind one port of its own bank. `predicted_speedup` uses the shipped profile, which "
        "was fitted to these rows among others; `held_out_speedup` comes from a fit that saw no row of that "
        f"shape. The measurements are from {first.source_repo}, `{first.source_path}`. "
        f"[sweep.csv](sweep.csv) has every member count up to {MOST_MEMBERS}.",
    )


def _sweep() -> pd.DataFrame:
    with measurement_files()["cooperative"].open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    unseen = {each.timing.name: 1 / each.predicted for each in held_out(["cooperative"])}
    timed = pd.DataFrame(
        {
            "name": row["name"],
            "members": int(row["members"]),
            "measured_speedup": float(row["measured_speedup"]),
            "held_out_speedup": unseen[row["id"]],
            "source_repo": row["source_repo"],
            "source_path": row["source_path"],
        }
        for row in rows
        if row["speedup_over"]
    )
    references = {row["speedup_over"] for row in rows}
    curves = pd.concat(_curve(row) for row in rows if row["id"] in references)
    sweep = curves.merge(timed, how="left", on=["name", "members"])
    return sweep.assign(
        speedup_error=sweep.predicted_speedup / sweep.measured_speedup - 1,
        held_out_error=sweep.held_out_speedup / sweep.measured_speedup - 1,
    )


def _curve(one_core: dict[str, str]) -> pd.DataFrame:
    shape = {name: one_core[name] for name in SHAPE}
    pins = {name: one_core[name] for name in (*SWEEP_PINS, "a_endpoints", "b_endpoints")}
    curve = pd.concat(solved([shape], {**pins, "members": count}) for count in range(1, MOST_MEMBERS + 1))
    return curve.assign(predicted_speedup=curve.time_us.iloc[0] / curve.time_us)


def _finding(timed: pd.DataFrame) -> str:
    fitted, unseen = timed.speedup_error.abs(), timed.held_out_error.abs()
    peaks = [
        f"for {name}, {rows.members.iloc[rows.measured_speedup.argmax()]} members on the card and "
        f"{rows.members.iloc[rows.predicted_speedup.argmax()]} in the model"
        for name, rows in timed.groupby("name", sort=False)
    ]
    return (
        f"The model gives the {len(timed)} speedups measured on a card within {percent(fitted.mean())} on "
        f"average and {percent(fitted.max())} at worst. With each shape left out of the fit, it is within "
        f"{percent(unseen.mean())} and {percent(unseen.max())}. The fastest timed group is, "
        f"{'; '.join(peaks)}."
    )


def _draw(path: Path, sweep: pd.DataFrame) -> None:
    shapes = sweep.groupby("name", sort=False)
    with figure(path, TITLE, times=TIMES, size=(8, 3.8), ncols=len(shapes), sharey=True) as panels:
        for axes, (name, rows) in zip(panels, shapes, strict=True):
            axes.plot(rows.members, rows.predicted_speedup, color=BLUE, label="predicted")
            axes.plot(rows.members, rows.held_out_speedup, "x", color=BLUE, label="predicted, shape held out")
            axes.plot(rows.members, rows.measured_speedup, "o", color=ORANGE, label="measured", zorder=1)
            first = rows.iloc[0]
            axes.set(title=f"{name}: m={first.m} k={first.k} n={first.n}", xlabel="members")
            axes.grid(axis="y")
        panels[0].set(ylabel="speedup over one core", ylim=(0, None))
        shared_legend(panels[0])

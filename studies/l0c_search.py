"""What a search gains by counting dbL0C, over one that sets it afterwards."""

from pathlib import Path
from typing import Any

import pandas as pd

from studies.common.figures import BLUE, ORANGE, figure, shared_legend
from studies.common.l0c_grid import CHIP, GRID, KEYS, SCOPE, SIZE_N, SIZES_K, arm, times_by_arm
from studies.common.pages import markdown_table, percent, proof_text, write_page
from studies.common.tables import geometric_mean, write_csv
from tilesat.costmodel.ascend.dtypes import ACCUMULATOR_BYTES
from tilesat.hwprofiles.loader import load_profile

FLAGS = {1: "UnitFlag on", 0: "UnitFlag off"}
GAINS = {"block_gain": "searching block sizes at all", "db_gain": "also counting dbL0C in that search"}
MARGIN = 0.01
LARGEST_SHOWN = 10


def build(folder: Path) -> None:
    plans = {flag: _arms(flag) for flag in FLAGS}
    gains = pd.concat((_gains(plans[flag]).assign(unit_flag=flag) for flag in FLAGS), ignore_index=True)
    write_csv(folder / "plans.csv", pd.concat(plans.values()))
    write_csv(folder / "gains.csv", gains)
    _draw(folder / "gains.png", gains)
    write_page(
        folder,
        "Ascend 950PR: counting dbL0C in the search",
        _finding(gains),
        "The usual rule picks the block first and turns the second L0C buffer on if it happens to fit. Three "
        "searches tell the cost of that order from the gain of searching at all:",
        "- `fixed`: the block is 256x256, which leaves no room for a second buffer.\n"
        "- `afterwards`: the best block for one buffer; then a second buffer if it fits, and the other "
        "fields solved again.\n"
        "- `counted`: the block and `dbL0C` are chosen together.",
        "`block_gain` is the share of the time saved from `fixed` to `afterwards`, and `db_gain` that from "
        "`afterwards` to `counted`. Only the second answers the question. `afterwards` uses our cost model; "
        "it is not the vendor's heuristic. MatMulV3 runs with the flag on; the flag is off in kernels that "
        f"cannot use it. The effect of `dbL0C` has never been measured on this chip. {SCOPE}",
        f"Every shape has n={SIZE_N}, which suits 256x256. For what a search gains on a model's shapes, "
        "see [MiniCPM5-1B](../minicpm5_1b/README.md).",
        proof_text(pd.concat(plans.values())),
        "![The two gains for each shape](gains.png)",
        markdown_table(_summary(gains), dict.fromkeys(("mean", "largest"), percent)),
        f"## The {LARGEST_SHOWN} largest gains from counting dbL0C",
        markdown_table(gains.nlargest(LARGEST_SHOWN, "db_gain"), dict.fromkeys(GAINS, percent)),
    )


def _arms(flag: int) -> pd.DataFrame:
    chip: Any = load_profile(CHIP).chips["matmul-v3"]
    blind = arm("afterwards", {"unit_flag": flag, "dbL0C": 1})
    fits_twice = 2 * ACCUMULATOR_BYTES * blind.baseM * blind.baseN <= chip.l0c_bytes
    doubled = [
        arm(
            "afterwards",
            {"unit_flag": flag, "dbL0C": 2, "baseM": m, "baseN": n},
            rows[KEYS].to_dict("records"),
        )
        for (m, n), rows in blind[fits_twice].groupby(["baseM", "baseN"])
    ]
    fixed = arm("fixed", {"unit_flag": flag, "baseM": 256, "baseN": 256})
    afterwards = pd.concat([blind[~fits_twice], *doubled])
    # The better of one search for each value of dbL0C, of which the first is already done.
    either = pd.concat([blind.assign(name="counted"), arm("counted", {"unit_flag": flag, "dbL0C": 2})])
    counted = either.sort_values("time_us", kind="stable").drop_duplicates(KEYS)
    return pd.concat([fixed, afterwards, counted]).sort_values(KEYS, kind="stable")


def _gains(plans: pd.DataFrame) -> pd.DataFrame:
    times = times_by_arm(plans)
    blocks = plans.baseM.astype(str) + "x" + plans.baseN.astype(str)
    return times.assign(
        block_gain=1 - times.afterwards_us / times.fixed_us,
        db_gain=1 - times.counted_us / times.afterwards_us,
        **{f"{name}_block": list(blocks[plans.name == name]) for name in ("afterwards", "counted")},
    )


def _mean(gains: pd.Series) -> float:
    return 1 - geometric_mean(1 - gains)


def _summary(gains: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "unit_flag": flag,
            "gain from": label,
            "mean": _mean(rows[name]),
            "largest": rows[name].max(),
            f"cases above {percent(MARGIN)}": (rows[name] > MARGIN).sum(),
        }
        for flag, rows in gains.groupby("unit_flag", sort=False)
        for name, label in GAINS.items()
    )


def _finding(gains: pd.DataFrame) -> str:
    on, off = (gains[gains.unit_flag == flag] for flag in FLAGS)

    def saving(shares: pd.Series) -> str:
        return f"{percent(_mean(shares))} on average and {percent(shares.max())} at most"

    return (
        "With UnitFlag on, a search that counts `dbL0C` is predicted to save "
        f"{saving(on.db_gain)} over one that sets it afterwards; {(on.db_gain > MARGIN).sum()} of "
        f"{len(GRID)} "
        f"cases gain more than {percent(MARGIN)}. With the flag off it saves {saving(off.db_gain)}. "
        f"Searching block sizes at all is a separate gain over a fixed 256x256: {saving(on.block_gain)} with "
        f"the flag, and {saving(off.block_gain)} without."
    )


def _draw(path: Path, gains: pd.DataFrame) -> None:
    title = "Time saved by each step of the search; a dot is a case"
    with figure(path, title, size=(9, 4), ncols=len(FLAGS), sharey=True) as panels:
        for axes, (flag, heading) in zip(panels, FLAGS.items(), strict=True):
            rows = gains[gains.unit_flag == flag]
            for (name, label), colour, shift in zip(
                GAINS.items(), (ORANGE, BLUE), (-0.15, 0.15), strict=True
            ):
                at = rows.k.map(SIZES_K.index) + shift
                axes.scatter(at, 100 * rows[name], s=14, color=colour, alpha=0.7, lw=0, label=label)
            axes.set(title=heading, xlabel="k", xticks=range(len(SIZES_K)), xticklabels=SIZES_K)
            axes.grid(axis="y")
        panels[0].set(ylabel="predicted gain, %")
        shared_legend(panels[0])

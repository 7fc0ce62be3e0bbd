"""What sharing costs: few kernel variants for Llama-3.1-8B, and one layout a weight for MiniCPM5-1B."""

from pathlib import Path
from typing import Any

import pandas as pd

import tilesat
from studies.common.figures import BLUE, GREY, figure
from studies.common.pages import markdown_table, write_page
from studies.common.tables import answered, write_csv
from tilesat.costmodel.registry import target_for
from tilesat.tables.cells import fine_percent_text

TITLE = "Plans chosen together"
LLAMA, ASCEND, LLAMA_TOKENS = "llama-3.1-8b", "ascend-950pr", "1,8,32,128,512,1024,2048,4096"
MINICPM, BLACKHOLE, MINICPM_TOKENS = "minicpm5-1b", "blackhole-p150a-140", "1,32,2048"
MOST_VARIANTS = 8


def build(folder: Path) -> None:
    shared = answered(
        tilesat.joint(LLAMA, hw=ASCEND, tokens=LLAMA_TOKENS, max_configs=MOST_VARIANTS, curve=True)
    )
    resident = answered(tilesat.joint(MINICPM, hw=BLACKHOLE, tokens=MINICPM_TOKENS))
    curve = pd.DataFrame(shared.attrs["curve"])
    write_csv(folder / "curve.csv", curve)
    write_csv(folder / "variants.csv", shared)
    write_csv(folder / "residency.csv", resident)
    _draw_curve(folder / "curve.png", curve)
    _draw_residency(folder / "residency.png", resident)
    fields = target_for(shared.kernel.iloc[0]).variant_fields
    variants = shared.groupby(["variant_id", *fields]).agg(
        rows=("m", "size"), least_m=("m", "min"), most_m=("m", "max")
    )
    write_page(
        folder,
        TITLE,
        _finding(curve, resident),
        f"## Llama-3.1-8B on {ASCEND}: the total against the number of variants",
        f"[curve.csv](curve.csv) and [variants.csv](variants.csv) are from `tilesat joint {LLAMA} "
        f"--hw {ASCEND} --tokens {LLAMA_TOKENS} --max-configs {MOST_VARIANTS} --curve curve.csv`. "
        "The total is one forward pass at each token count, so the long prompts weigh most. Losses are "
        "against a variant for every row. The greedy choice adds the rows' own best variants one at a time.",
        markdown_table(curve.drop(columns=["hw", "kernel"])),
        "![Loss against the number of variants](curve.png)",
        markdown_table(variants.reset_index()),
        f"## MiniCPM5-1B on {BLACKHOLE}: one layout for each weight",
        f"[residency.csv](residency.csv) is from `tilesat joint {MINICPM} --hw {BLACKHOLE} --tokens "
        f"{MINICPM_TOKENS}`. A weight keeps its members and its banks at every token count.",
        *resident.attrs["notes"],
        markdown_table(_layouts(resident)),
        "![Loss of each row](residency.png)",
    )


def _overall_loss(rows: pd.DataFrame) -> float:
    return float((rows["count"] * rows.time_us).sum() / (rows["count"] * rows.alone_us).sum() - 1)


def _finding(curve: pd.DataFrame, resident: pd.DataFrame) -> str:
    losses = ", ".join(
        f"{fine_percent_text(point.joint_loss)} at N={point.max_configs}"
        for point in curve[curve.max_configs.isin((1, 2, 4, 8))].to_records()
    )
    by_tokens = ", ".join(
        f"{fine_percent_text(_overall_loss(rows))} at {tokens}" for tokens, rows in resident.groupby("tokens")
    )
    proof = f"within {max(curve.gap.max(), 0.0001):.2%} of the best" if curve.gap.any() else "optimal"
    return (
        f"Against each row's own best plan, Llama-3.1-8B on {ASCEND} with N kernel variants is predicted to "
        f"lose {losses}; every point is proven {proof}. With one DRAM layout for each weight, MiniCPM5-1B "
        f"on {BLACKHOLE} is predicted to lose {by_tokens} tokens."
    )


def _layouts(resident: pd.DataFrame) -> pd.DataFrame:
    weights = resident.drop_duplicates("name").set_index("name")
    banks = weights.b_endpoints.str.findall(r"b(\d+)").str.join(" ").rename("bank of each panel")
    losses = resident.pivot(index="name", columns="tokens", values="joint_loss")
    losses.columns = pd.Index([f"tokens_{tokens}_loss" for tokens in losses.columns])
    return weights[["k", "n", "count", "members"]].join(banks).join(losses).reset_index()


def _draw_curve(path: Path, curve: pd.DataFrame) -> None:
    with figure(path, f"Llama-3.1-8B on {ASCEND}: the cost of few variants") as axes:
        axes.plot(curve.max_configs, 100 * curve.greedy_loss, "s--", color=GREY, label="greedy")
        axes.plot(curve.max_configs, 100 * curve.joint_loss, "o-", color=BLUE, label="tilesat joint")
        axes.set(xlabel="kernel variants", ylabel="total above a variant for every row (%)", ylim=(0, None))
        axes.set_xticks(curve.max_configs)
        axes.grid(axis="y")
        axes.legend()


def _draw_residency(path: Path, resident: pd.DataFrame) -> None:
    losses: Any = resident.pivot(index="name", columns="tokens", values="joint_loss").loc[
        resident.name.unique()
    ]
    with figure(path, f"MiniCPM5-1B on {BLACKHOLE}: the cost of one layout for each weight") as axes:
        (100 * losses).plot.barh(ax=axes, width=0.8)
        axes.set(xlabel="time above the row's own best plan (%)", ylabel="")
        axes.invert_yaxis()
        axes.grid(axis="x")

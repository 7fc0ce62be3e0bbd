"""The page for one or more models on one or more chips: totals, plans, and where the time goes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from studies.common.figures import BLUE, GREY, figure, shared_legend
from studies.common.pages import factor, markdown_table, proof_text, write_page
from studies.common.tables import solved, write_csv
from tilesat.costmodel.registry import target_for
from tilesat.tables.cells import WITHIN_ERROR, speedup_verdict

TOKENS = (1, 32, 2048)
CHIPS = ("ascend-950pr", "blackhole-p150a")
TIMES = ["time_us", "baseline_us", "lower_bound_us"]
US_PER_MS = 1000
_BASELINES = {
    "matmul-v3": "a rule that fills the cores, and is priced much like "
    "[the vendor's tiler](../vendor_tilings/README.md)",
    "cooperative": "one core with each operand behind one port",
    "ttnn": "the config that the library picks when given none",
}


def build_model_study(
    folder: Path,
    model: str,
    title: str,
    *,
    chips: Sequence[str] = CHIPS,
    tokens: Sequence[int] = TOKENS,
    kernel: str | None = None,
) -> None:
    plans = solved(model, hw=list(chips), tokens=list(tokens), kernel=kernel)
    totals = totals_of(plans)
    write_csv(folder / "plans.csv", plans)
    write_csv(folder / "totals.csv", totals.rename(columns={"time_us": "total_us"}))
    draw_times(folder / "time.png", title, plans)
    flags = [*(f"--hw {chip}" for chip in chips), f"--tokens {','.join(map(str, tokens))}"]
    flags += [f"--kernel {kernel}"] * bool(kernel)
    write_page(
        folder,
        title,
        _finding(plans, totals),
        f"The rows of [plans.csv](plans.csv) are those of `tilesat batch {model} {' '.join(flags)}`. A total "
        "is the sum of `count` times `time_us` over the weight matmuls of one forward pass; attention itself "
        "and all other operators are left out.",
        *(
            f"**Does not fit:** {warning}."
            for warning in plans.get("memory_warning", pd.Series()).dropna().unique()
        ),
        " ".join(f"The baseline for `{name}` is {_BASELINES[name]}." for name in plans.kernel.unique()),
        *plans.attrs["notes"],
        markdown_table(totals.rename(columns={"time_us": "total_us"})),
        "![Time by matmul](time.png)",
        *(_plans_section(str(chip), rows) for chip, rows in plans.groupby("hw", sort=False)),
    )


def _weighted(plans: pd.DataFrame) -> pd.DataFrame:
    return plans.assign(**{name: plans[name] * plans["count"] for name in TIMES})


def totals_of(plans: pd.DataFrame) -> pd.DataFrame:
    totals = _weighted(plans).groupby(["hw", "kernel", "tokens"], sort=False)[TIMES].sum(skipna=False)
    speedups = totals.baseline_us / totals.time_us
    errors = plans.groupby(["hw", "kernel", "tokens"], sort=False).model_error.max()
    verdicts = [speedup_verdict(*pair) for pair in zip(speedups, errors, strict=True)]
    return totals.assign(speedup=speedups, speedup_verdict=pd.Series(verdicts, totals.index)).reset_index()


def _finding(plans: pd.DataFrame, totals: pd.DataFrame) -> str:
    sentences = []
    for (chip, kernel), rows in totals.groupby(["hw", "kernel"], sort=False):
        times = ", ".join(f"{time_us / US_PER_MS:.2f}" for time_us in rows.time_us)
        remark = " (within the model's error)" * bool((rows.speedup_verdict == WITHIN_ERROR).all())
        sentences.append(
            f"On {chip} (`{kernel}`) the best plans are predicted to take {times} ms at "
            f"{', '.join(map(str, rows.tokens))} tokens: "
            f"{_span(rows.speedup)} as fast as the baseline{remark}, and "
            f"{_span(rows.time_us / rows.lower_bound_us)} the roofline's time."
        )
    return " ".join([*sentences, proof_text(plans)])


def _span(ratios: pd.Series) -> str:
    return " to ".join(dict.fromkeys((factor(ratios.min()), factor(ratios.max()))))


def _plans_section(chip: str, rows: pd.DataFrame) -> str:
    fields = target_for(rows.kernel.iloc[0]).headline_fields
    sizes = ["m", "k", "n", *(["batch"] if rows.batch.max() > 1 else [])]
    shown = [
        "tokens",
        "name",
        *sizes,
        "count",
        "time_us",
        "speedup",
        "speedup_verdict",
        "limited_by",
        *fields,
    ]
    return f"## Plans on {chip}\n\n{markdown_table(rows[shown])}"


def draw_times(path: Path, title: str, plans: pd.DataFrame) -> None:
    panels = _weighted(plans).groupby(["hw", "tokens"], sort=False)
    chips, names = plans.hw.nunique(), list(plans.name.unique())
    size = (10, 0.9 + chips * (1.0 + 0.24 * len(names)))
    layout: dict[str, Any] = {
        "nrows": chips,
        "ncols": plans.tokens.nunique(),
        "sharey": True,
        "squeeze": False,
    }
    with figure(path, f"{title}: time by matmul, all layers", size=size, **layout) as grid:
        for axes, ((chip, tokens), rows) in zip(grid.flat, panels, strict=True):
            times_ms = rows.groupby("name")[TIMES].sum().reindex(names) / US_PER_MS
            at = np.arange(len(names))
            axes.barh(at - 0.2, times_ms.baseline_us, 0.4, color=GREY, label="baseline")
            axes.barh(at + 0.2, times_ms.time_us, 0.4, color=BLUE, label="best plan")
            axes.vlines(times_ms.lower_bound_us, at - 0.4, at + 0.4, color="black", lw=1, label="roofline")
            axes.set(title=f"{chip}\n{tokens} token{'s' * (tokens != 1)}", xlabel="ms")
            axes.set(yticks=at, yticklabels=names, ylim=(len(names) - 0.5, -0.5))
            axes.locator_params(axis="x", nbins=4)
            axes.grid(axis="x")
        shared_legend(grid.flat[0])

"""Our baseline, optimum and lower bound against published times of the Ascend stock operators."""

from pathlib import Path

import pandas as pd

from studies.common.figures import BLUE, GREY, ORANGE, figure, shared_legend
from studies.common.pages import markdown_table, percent, proof_text, write_page
from studies.common.tables import solved, write_csv
from tilesat.hwprofiles.loader import MEASUREMENTS_FOLDER
from tilesat.tables.cells import FASTER

TIMINGS = MEASUREMENTS_FOLDER / "operators" / "ascend.csv"
# The datasets whose operators, layouts and L2 states are on record.
DATASETS = ("aic-", "msop-", "bank-33-stock")
PROBLEM = ["hw", "m", "k", "n", "batch", "dtype", "out_dtype", "trans_a", "trans_b", "bias"]
OPTIONS = ["l2", "b_layout", "dequant", "group_rows"]
FLOATS, W8A8, GROUPS, WITH_QUANTISATION = "floats", "W8A8", "groups", "W8A8, with the quantisation of A"
SHARES = dict.fromkeys(("baseline_error", "median_bias", "faster_not_quicker", "under_lower_bound"), percent)


def timings() -> pd.DataFrame:
    rows = pd.read_csv(TIMINGS, dtype=str, keep_default_na=False)
    rows = rows[rows.dataset.str.startswith(DATASETS)].reset_index(drop=True)
    kind = pd.Series(FLOATS, rows.index).mask(rows.dtype == "int8", W8A8).mask(rows.group_rows != "", GROUPS)
    return rows.assign(kind=kind.mask(rows.dataset == "aic-w8a8", WITH_QUANTISATION))


def compared(rows: pd.DataFrame) -> pd.DataFrame:
    plans = solved(rows[PROBLEM + OPTIONS].to_dict("records"), kernel="matmul-v3")
    return plans.assign(
        name=rows.id.to_numpy(),
        dataset=rows.dataset.to_numpy(),
        kind=rows.kind.to_numpy(),
        stock_us=rows.measured_us.astype(float).to_numpy(),
    )


def scores(plans: pd.DataFrame) -> dict[str, float]:
    errors = plans.baseline_us / plans.stock_us - 1
    faster = plans[plans.speedup_verdict == FASTER]
    return {
        "rows": len(plans),
        "baseline_error": errors.abs().mean(),
        "median_bias": errors.median(),
        "faster": len(faster),
        "faster_not_quicker": (faster.time_us >= faster.stock_us).sum() / max(1, len(faster)),
        "under_lower_bound": (plans.stock_us < plans.lower_bound_us).mean(),
    }


def _summary(plans: pd.DataFrame, by: str) -> pd.DataFrame:
    return pd.DataFrame([{by: name, **scores(some)} for name, some in plans.groupby(by, sort=False)])


def build(folder: Path) -> None:
    plans = compared(timings())
    shown = ["name", "dataset", "kind", "stock_us", "baseline_us", "time_us", "lower_bound_us"]
    write_csv(folder / "times.csv", plans[[*shown, "speedup_verdict"]])
    _draw(folder / "baseline.png", plans)
    floats = scores(plans[plans.kind == FLOATS])
    times = "predicted against measured"
    write_page(
        folder,
        "Ascend: our baseline against the stock operator's measured times",
        f"On {floats['rows']} published times of stock float matmuls on the 910B and A3, `baseline_us` has a "
        f"mean error of {percent(floats['baseline_error'])}. We call {floats['faster']} of our best plans "
        f"`faster`, and {percent(floats['faster_not_quicker'])} of those are predicted no quicker than the "
        f"measured time. {percent(floats['under_lower_bound'])} of the measured times beat `lower_bound_us`.",
        "The operator's tilings are unknown, so an error mixes our model with our baseline's rule. The fit "
        "does not use these times, but they are no independent test: they informed "
        "[the baseline's rule and several constants](../../docs/ascend.md#stock-operator-times). Nobody has "
        "timed our best plans. The `aic-w8a8` times include a second kernel, which we do not price.",
        proof_text(plans),
        "![The baseline over the measured time](baseline.png)",
        "## By kind",
        markdown_table(_summary(plans, "kind"), SHARES, times=times),
        "## By dataset",
        markdown_table(_summary(plans, "dataset"), SHARES, times=times),
        "[times.csv](times.csv) has every row, by its id in "
        "[operators/ascend.csv](../../hwprofiles/measurements/operators/ascend.csv), with its source.",
    )


def _draw(path: Path, plans: pd.DataFrame) -> None:
    with figure(path, "The baseline against the stock operator", times="predicted over measured") as axes:
        for kind, colour in ((FLOATS, BLUE), (W8A8, ORANGE), (GROUPS, GREY)):
            some = plans[plans.kind == kind]
            axes.scatter(some.stock_us, some.baseline_us / some.stock_us, s=8, color=colour, label=kind)
        axes.axhline(1, color=GREY, linewidth=0.8)
        axes.set(xscale="log", xlabel="measured time, us", ylabel="baseline_us / measured time")
        shared_legend(axes)

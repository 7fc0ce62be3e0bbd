"""Our best plans and baseline against the vendor's MatMulV3 tiler, all priced by our model."""

from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd

import tilesat
from studies.common.figures import BLUE, GREY, ORANGE, PALE, figure, shared_legend
from studies.common.pages import factor, markdown_table, percent, proof_text, write_page
from studies.common.tables import answered, geometric_mean, solved, write_csv
from tilesat.tables.cells import FASTER, speedup_verdict

TILINGS = Path(str(files("tilesat.hwprofiles") / "vendor" / "matmul-v3-tilings.csv"))
SHAPE = ["name", "hw", "kernel", "m", "k", "n", "dtype", "out_dtype", "trans_a", "trans_b", "bias"]
WITHIN_ERROR, UNMEASURED, MEASURED = VERDICTS = (
    "within the model's error",
    "larger, on unmeasured effects",
    "larger, like measured plans",
)
LARGEST_SHOWN = 15
NEAR, FAR = 0.05, 0.2
FURTHEST_SHOWN = 5


def build(folder: Path) -> None:
    vendors = answered(tilesat.evaluate(TILINGS))
    plans = _compared(solved(vendors[SHAPE]), vendors)
    write_csv(folder / "plans.csv", plans)
    _draw(folder / "gains.png", plans)
    largest = plans.nlargest(LARGEST_SHOWN, "gain")
    shown = ["name", "vendor_us", "time_us", "gain", "vendor_plan", "plan", "evidence"]
    shares = dict.fromkeys(("median_gain", "largest_gain"), percent) | {"geometric_mean_speedup": factor}
    write_page(
        folder,
        "Ascend 950PR: our plans against the vendor's tiler",
        _finding(plans),
        "Both sides are priced by our model, and our side is that model's optimum, so every flaw in the "
        "model counts in our favour. `gain` is `1 - time_us / vendor_us`. The model's error is its mean over "
        "the published timings of this chip, each predicted by a fit that never saw its source. `evidence` "
        "says what those timings do not cover; there the error is unknown. Take a large gain as a plan worth "
        "timing, not as a result.",
        proof_text(plans),
        "![Predicted gain for each shape](gains.png)",
        "## By the vendor's strategy",
        markdown_table(_summary(plans), shares),
        "## Strategies: the vendor's by row, ours by column",
        markdown_table(
            pd.crosstab(plans.vendor_strategy, plans.strategy).reset_index(),
            times="shapes, by predicted best",
        ),
        f"## The {LARGEST_SHOWN} largest gains",
        markdown_table(largest.assign(plan=_plan_text(largest))[shown], {"gain": percent}),
        *_baseline_section(plans),
        "[plans.csv](plans.csv) has every shape with its `verdict`. The vendor's choices are outputs of the "
        f"tiler in {vendors.source_repo.iloc[0]} and expected values of its unit tests: "
        "[matmul-v3-tilings.csv](../../hwprofiles/vendor/matmul-v3-tilings.csv).",
    )


def _compared(plans: pd.DataFrame, vendors: pd.DataFrame) -> pd.DataFrame:
    gain = 1 - plans.time_us / vendors.time_us
    if (gain < 0).any():
        raise RuntimeError(f"the search missed the vendor's plan for {', '.join(plans.name[gain < 0])}")
    is_small = np.vectorize(speedup_verdict)(vendors.time_us / plans.time_us, plans.model_error) != FASTER
    is_unmeasured = plans.evidence.str.contains("unmeasured") | vendors.evidence.str.contains("unmeasured")
    return plans.assign(
        vendor_strategy=vendors.strategy,
        vendor_plan=_plan_text(vendors),
        vendor_evidence=vendors.evidence,
        vendor_us=vendors.time_us,
        gain=gain,
        verdict=np.select([is_small, is_unmeasured], VERDICTS[:2], MEASURED),
        baseline_over_vendor=plans.baseline_us / vendors.time_us,
    )


def _baseline_section(plans: pd.DataFrame) -> list[str]:
    differences = (plans.baseline_over_vendor - 1).abs()
    furthest = plans.loc[differences.nlargest(FURTHEST_SHOWN).index]
    shown = ["name", "vendor_plan", "vendor_us", "baseline_us", "baseline_over_vendor"]
    return [
        "## Our baseline against the vendor's tiling",
        "Every `speedup` that tilesat prints for Ascend is over [a rule of its own]"
        "(../../docs/export.md#the-baseline), which stands in for this tiler. Their predicted times differ "
        f"by a median {percent(differences.median())}: by at most {NEAR:.0%} on "
        f"{(differences <= NEAR).sum()} shapes, and at most {FAR:.0%} on {(differences <= FAR).sum()}. The "
        "rule was written with these choices in view, so this is no held-out test. Our best plans are a "
        "geometric mean "
        f"{factor(geometric_mean(plans.speedup))} as fast as the baseline, and "
        f"{factor(geometric_mean(plans.vendor_us / plans.time_us))} as fast as the vendor's. The two are "
        "furthest apart here:",
        markdown_table(furthest[shown], {"baseline_over_vendor": factor}),
    ]


def _plan_text(plans: pd.DataFrame) -> list[str]:
    return [
        f"{plan.strategy} {plan.baseM}x{plan.baseN}x{plan.baseK}, {plan.l1BufferNum} stages of "
        f"{plan.stepKa}, "
        f"{plan.usedCoreNum} cores" + ", via UB" * (plan.output == "ub")
        for plan in plans.to_records(index=False)
    ]


def _finding(plans: pd.DataFrame) -> str:
    counts = plans.verdict.value_counts()
    small = counts.get(WITHIN_ERROR, 0)
    return (
        f"On {len(plans)} shapes, our best plan is predicted to take a median "
        f"{percent(plans.gain.median())} less time than the vendor tiler's choice, and never more. "
        f"**{small} of the gains are within the model's own held-out error of "
        f"{percent(plans.model_error.min())} or more, and show nothing.** "
        f"The other {len(plans) - small} reach "
        f"{percent(plans.gain.max())}; in {counts.get(UNMEASURED, 0)} of them, one of the two plans leans on "
        "an effect that no published timing covers. None has been measured."
    )


def _summary(plans: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "vendor_strategy": name,
            "shapes": len(rows),
            **{verdict: (rows.verdict == verdict).sum() for verdict in VERDICTS},
            "median_gain": rows.gain.median(),
            "largest_gain": rows.gain.max(),
            "geometric_mean_speedup": geometric_mean(rows.vendor_us / rows.time_us),
        }
        for name, rows in [*plans.groupby("vendor_strategy"), ("all", plans)]
    )


def _draw(path: Path, plans: pd.DataFrame) -> None:
    with figure(
        path, f"Time saved against the vendor's tiling, {len(plans)} shapes on the 950PR", size=(9, 4.5)
    ) as axes:
        axes.axhspan(0, 100 * plans.model_error.min(), color=PALE, lw=0)
        for verdict, colour in zip(VERDICTS, (GREY, ORANGE, BLUE), strict=True):
            rows = plans[plans.verdict == verdict]
            axes.scatter(
                rows.vendor_us, 100 * rows.gain, s=12, color=colour, label=f"{verdict} ({len(rows)})"
            )
        axes.set(xscale="log", xlabel="predicted time of the vendor's tiling, us", ylabel="predicted gain, %")
        shared_legend(axes)

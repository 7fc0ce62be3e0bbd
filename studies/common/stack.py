"""The page for one model's layer against the one that tt_transformers gives it."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import tilesat
from studies.common.models import US_PER_MS, draw_times, totals_of
from studies.common.pages import factor, markdown_table, percent, proof_text, write_page
from studies.common.tables import answered, write_csv
from tilesat.tables.cells import WITHIN_ERROR
from tilesat.tables.queries import plan_text, read_query

PRESET = "tt-transformers"
TOKENS = (32, 128, 2048)
RELEASE, UNSTATED = "0.81.1", "unstated"


def build_stack_study(folder: Path, model: str, title: str, chips: Sequence[str], tp: int = 1) -> None:
    common: dict[str, Any] = {"hw": list(chips), "tokens": list(TOKENS), "tp": tp, "preset": PRESET}
    layers = {
        UNSTATED: answered(tilesat.joint(model, **common)),
        RELEASE: answered(tilesat.joint(model, ttnn_release=RELEASE, **common)),
    }
    totals = pd.concat(_totals(plans).assign(release=release) for release, plans in layers.items())
    totals = totals[["release", *totals.columns.drop(["release", "kernel"])]]
    write_csv(folder / "plans.csv", layers[UNSTATED])
    write_csv(folder / "plans_for_release.csv", layers[RELEASE])
    write_csv(folder / "totals.csv", totals)
    draw_times(folder / "time.png", title, _with_reshards(layers[UNSTATED]))
    flags = [*(f"--hw {chip}" for chip in chips), f"--preset {PRESET}", *[f"--tp {tp}"] * (tp > 1)]
    write_page(
        folder,
        title,
        " ".join([*_findings(totals), proof_text(pd.concat(layers.values()))]),
        f"The rows of [plans.csv](plans.csv) are those of `tilesat joint {model} {' '.join(flags)} --tokens "
        f"{','.join(map(str, TOKENS))}`. [plans_for_release.csv](plans_for_release.csv) adds `--ttnn-release "
        f"{RELEASE}`, which opens the configs that older libraries get wrong or lack. Either can be "
        "[exported into the stack](../../docs/tt-transformers.md).",
        "A total is of the weight matmuls of one forward pass on one device, and of the conversions beside "
        "them. It leaves out attention, norms and collectives. Both sides have the stack's ops, types and "
        "kernel configs. They differ in configs, in the cores that hold decode's activations, and where it "
        "pays, in a weight's layout. [The manual](../../docs/tt-transformers.md#what-the-preset-assumes) "
        "has the stack's rules.",
        "**No gain here was measured.** Both times come from one cost model, and a search favours the "
        "plans that the model prices too low. A `speedup_verdict` of `within_error` means that the gain is "
        "smaller than the model's error, and so shows nothing.",
        markdown_table(totals),
        "![Time by matmul, with no release stated](time.png)",
        *(
            _plans_section(f"Configs on {chip}, release {release}", rows)
            for release, plans in layers.items()
            for chip, rows in plans.groupby("hw", sort=False)
        ),
    )


def _with_reshards(plans: pd.DataFrame) -> pd.DataFrame:
    return plans.assign(
        time_us=plans.time_us + plans.reshard_us, baseline_us=plans.baseline_us + plans.baseline_reshard_us
    )


def _totals(plans: pd.DataFrame) -> pd.DataFrame:
    errors = plans.groupby("hw", as_index=False).model_error.max()
    return totals_of(_with_reshards(plans)).merge(errors).rename(columns={"time_us": "total_us"})


def _findings(totals: pd.DataFrame) -> Iterator[str]:
    for chip, rows in totals.groupby("hw", sort=False):
        unstated, stated = (
            ", ".join(map(_gain_text, rows[rows.release == release].to_dict("records")))
            for release in (UNSTATED, RELEASE)
        )
        yield (
            f"On {chip}, where the model's error is up to {percent(rows.model_error.max())}, the predicted "
            f"speedup over tt_transformers' own layer is {unstated}. With ttnn {RELEASE} stated, it is "
            f"{stated}."
        )


def _gain_text(total: Mapping[Any, Any]) -> str:
    if pd.isna(total["baseline_us"]):
        return f"unknown at {total['tokens']} tokens, where a config of the stack's breaks a rule"
    ours_ms, theirs_ms = (total[name] / US_PER_MS for name in ("total_us", "baseline_us"))
    remark = ", inside that error" if total["speedup_verdict"] == WITHIN_ERROR else ""
    times = f"{ours_ms:.1f} ms against {theirs_ms:.1f}{remark}"
    return f"{factor(total['speedup'])} at {total['tokens']} tokens ({times})"


def _plans_section(heading: str, rows: pd.DataFrame) -> str:
    """Two lines for each row, so that the configs stand one above the other."""
    lines = []
    for row in rows.astype(object).where(rows.notna(), None).to_dict("records"):
        query = read_query({str(name): cell for name, cell in row.items()})
        shown = {
            name: row[name] for name in ("tokens", "name", "time_us", "reshard_us", "speedup", "in1_mem")
        }
        lines.append(
            {**shown, "by": "tilesat", "config": plan_text(query.target.plan_cells(query.stated_plan))}
        )
        stacks = {"time_us": row["baseline_us"], "reshard_us": row["baseline_reshard_us"]}
        lines.append({**stacks, "by": PRESET, "config": row["baseline_plan"]})
    columns = ["tokens", "name", "by", "time_us", "reshard_us", "speedup", "in1_mem", "config"]
    table = pd.DataFrame(lines, columns=columns).astype({"tokens": "Int64"})
    return f"## {heading}\n\n{markdown_table(table)}"

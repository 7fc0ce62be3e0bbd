"""The page for one model against the configs that tt_transformers gives it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from studies.common.models import US_PER_MS, draw_times, totals_of
from studies.common.pages import factor, markdown_table, percent, proof_text, write_page
from studies.common.tables import solved, write_csv
from tilesat.tables.queries import plan_text, read_query
from tilesat.tables.speedups import WITHIN_ERROR, speedup_verdict

PRESET = "tt-transformers"
TOKENS = (32, 128, 2048)


def build_stack_study(folder: Path, model: str, title: str, chips: Sequence[str], tp: int = 1) -> None:
    plans = solved(model, hw=list(chips), tokens=list(TOKENS), tp=tp, preset=PRESET)
    totals = totals_of(plans).merge(plans.groupby("hw", as_index=False).model_error.max())
    totals["speedup_verdict"] = list(map(speedup_verdict, totals.speedup, totals.model_error))
    totals = totals.rename(columns={"time_us": "total_us"})
    write_csv(folder / "plans.csv", plans)
    write_csv(folder / "totals.csv", totals)
    draw_times(folder / "time.png", title, plans)
    flags = [*(f"--hw {chip}" for chip in chips), f"--preset {PRESET}", *[f"--tp {tp}"] * (tp > 1)]
    write_page(
        folder,
        title,
        _finding(plans, totals),
        f"The rows of [plans.csv](plans.csv) are those of `tilesat batch {model} {' '.join(flags)} --tokens "
        f"{','.join(map(str, TOKENS))}`. A total is of the weight matmuls of one forward pass on one device, "
        "without attention, other operators or any reshard that a new number of shards would need.",
        "Both sides have the same op, types, fidelity and memory layouts, and differ only in the config. In "
        "prefill the stack keeps to 64 or 80 cores, while a plan may use the whole chip. "
        "[The preset's page](../../docs/preset.md) has the stack's rules and what is assumed of them.",
        "**No gain here was measured.** Both times come from one cost model, and a search favours the "
        "plans that the model prices too low. A `speedup_verdict` of `within_error` means that the gain is "
        "smaller than the model's mean error on that chip, and so shows nothing.",
        markdown_table(totals.drop(columns="kernel")),
        "![Time by matmul](time.png)",
        *(_plans_section(str(chip), rows) for chip, rows in plans.groupby("hw", sort=False)),
    )


def _finding(plans: pd.DataFrame, totals: pd.DataFrame) -> str:
    sentences = []
    for chip, rows in totals.groupby("hw", sort=False):
        gains = map(_gain_text, rows.to_dict("records"))
        sentences.append(
            f"On {chip}, where the model's mean error is {percent(rows.model_error.max())}, the predicted "
            f"speedup over tt_transformers' configs is {', '.join(gains)}."
        )
    unshown = int((plans.speedup_verdict == WITHIN_ERROR).sum())
    inside = f"For {unshown} of {len(plans)} rows the gain lies inside the model's error."
    return " ".join([*sentences, inside, proof_text(plans)])


def _gain_text(total: Mapping[Any, Any]) -> str:
    ours_ms, theirs_ms = (total[name] / US_PER_MS for name in ("total_us", "baseline_us"))
    remark = ", inside that error" if total["speedup_verdict"] == WITHIN_ERROR else ""
    times = f"{ours_ms:.1f} ms against {theirs_ms:.1f}{remark}"
    return f"{factor(total['speedup'])} at {total['tokens']} tokens ({times})"


def _plans_section(chip: str, rows: pd.DataFrame) -> str:
    """Two lines for each row, so that the configs stand one above the other."""
    lines = []
    for row in rows.astype(object).where(rows.notna(), None).to_dict("records"):
        query = read_query({str(name): cell for name, cell in row.items()})
        shown = {name: row[name] for name in ("tokens", "name", "time_us", "speedup", "speedup_verdict")}
        plan = plan_text(query.target.plan_cells(query.stated_plan))
        lines.append({**shown, "by": "tilesat", "config": plan})
        lines.append({"time_us": row["baseline_us"], "by": PRESET, "config": row["baseline_plan"]})
    columns = ["tokens", "name", "by", "time_us", "speedup", "speedup_verdict", "config"]
    table = pd.DataFrame(lines, columns=columns).astype({"tokens": "Int64"})
    return f"## Configs on {chip}\n\n{markdown_table(table)}"

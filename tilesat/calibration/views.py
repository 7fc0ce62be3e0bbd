"""Scores and predictions, laid out for a reader."""

from collections.abc import Mapping, Sequence
from typing import Any

from tilesat.calibration.fit import FOLDS
from tilesat.calibration.timings import MOST_HOST_SHARE
from tilesat.tables.sections import Section
from tilesat.tables.table import Table
from tilesat.tables.views import plain_view

SCORE_HEADERS = {
    "mean_error": "mean error",
    "worst_error": "worst",
    "pairs_in_order": "pairs in order",
    "first_pick_regret": "first pick",
    "best_of_five_regret": "best of 5",
}
INTERVAL_HEADERS = {
    "interval_coverage": "timings inside",
    "interval_coverage_by_shape": "by shape",
    "interval_ratio": "high / low",
}
_LEGEND = (
    f"Constants are cross-validated by shape ({FOLDS} folds); cost terms and priors saw every row.",
    f"Errors leave out rows that are over {MOST_HOST_SHARE:.0%} host time.",
    "Pairs are plans of one shape and run that differ by over 5%.",
    "first pick, best of 5: how much slower than the best measured plan, over sweeps of 5 or more plans.",
    "by shape: each shape counts once. high / low: the median. Too few timed shapes give no interval.",
)


def validation_view(table: Table, families: Table) -> list[Section]:
    labels, title = ["target", "chip"], "tilesat, on shapes left out of the fit"
    sections = [score_section(title, table.rows, labels, ["rows", "shapes", *SCORE_HEADERS])]
    if len({row["family"] for row in families.rows}) > len({row["target"] for row in families.rows}):
        sections.append(_families_section(families))
    sections.append(_intervals_section(table, labels))
    if rows := [row for row in table.rows if row["published_mean_error"] is not None]:
        published = [name for name in table.columns if name.startswith("published_")]
        sections.append(score_section("The vendor's published formula, same rows", rows, labels, published))
    return [*sections, Section(footer=_LEGEND)]


def families_view(table: Table) -> list[Section]:
    return [_families_section(table), _intervals_section(table, ["family", "chip"]), Section(footer=_LEGEND)]


def _families_section(table: Table) -> Section:
    return score_section("By plan family", table.rows, ["family", "chip"], ["rows", "shapes", *SCORE_HEADERS])


def _intervals_section(table: Table, labels: Sequence[str]) -> Section:
    title = "80% prediction intervals, on shapes left out of the fit and of the intervals' calibration"
    return score_section(title, table.rows, labels, list(INTERVAL_HEADERS))


def predictions_view(table: Table) -> list[Section]:
    held_out = ("held_out_us", "held_out_low_us", "held_out_high_us")
    return plain_view(table, ("name", "hw", "m", "k", "n", "measured_us", "host_us", *held_out, "error"))


def score_section(
    title: str, rows: Sequence[Mapping[str, Any]], labels: Sequence[str], scores: Sequence[str]
) -> Section:
    headers = SCORE_HEADERS | INTERVAL_HEADERS
    header = [headers.get(name.removeprefix("published_"), name) for name in (*labels, *scores)]
    texts = [[_text(row, name) for name in (*labels, *scores)] for row in rows]
    return Section(title, header, texts, frozenset(range(len(labels), len(header))))


def _text(row: Mapping[str, Any], name: str) -> str:
    if not isinstance(row[name], float):
        return "-" if row[name] is None else str(row[name])
    if name == "interval_ratio":
        return f"{row[name]:.2f}"
    if name.endswith("pairs_in_order"):
        return f"{row[name]:.1%} of {row['pairs']}"
    return f"{row[name]:+.1%}" if name.endswith("regret") else f"{row[name]:.1%}"

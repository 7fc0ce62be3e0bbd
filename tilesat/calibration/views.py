"""Scores and predictions, laid out for a reader."""

from collections.abc import Mapping, Sequence
from typing import Any

from tilesat.calibration.fit import FOLDS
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
_METHODS = {
    "shape": f"Shapes are left out in {FOLDS} folds; cost terms and priors saw every row.",
    "source": "Each source is left out with the priors that were read from it; cost terms saw every row.",
}
_LEGEND = (
    "Pairs are plans of one shape and run that differ by over 5%.",
    "first pick, best of 5: how much slower than the best measured plan, over sweeps of 5 or more plans.",
    "by shape: each shape counts once. high / low: the median. Too few timed shapes give no interval.",
)


def validation_view(table: Table, families: Table) -> list[Section]:
    labels, title = ["target", "chip"], f"tilesat, on {_left_out(table)}"
    sections = [score_section(title, table.rows, labels, ["rows", "shapes", *SCORE_HEADERS])]
    if len({row["family"] for row in families.rows}) > len({row["target"] for row in families.rows}):
        sections.append(_families_section(families))
    sections.append(_intervals_section(table, labels))
    if rows := [row for row in table.rows if row["published_mean_error"] is not None]:
        published = [name for name in table.columns if name.startswith("published_")]
        sections.append(score_section("The vendor's published formula, same rows", rows, labels, published))
    return [*sections, _legend(table)]


def families_view(table: Table) -> list[Section]:
    return [_families_section(table), _intervals_section(table, ["family", "chip"]), _legend(table)]


def datasets_view(table: Table) -> list[Section]:
    scores = ["rows", "shapes", *SCORE_HEADERS, "interval_coverage"]
    return [
        score_section(f"On {_left_out(table)}", table.rows, ["source", "dataset"], scores),
        _legend(table),
    ]


def _left_out(table: Table) -> str:
    by_source = any(row["hold_out"] == "source" for row in table.rows)
    return f"{'sources' if by_source else 'shapes'} left out of the fit"


def _legend(table: Table) -> Section:
    targets = {str(row["target"]): row["hold_out"] for row in table.rows}
    methods = [
        f"{', '.join(names)}: {method}"
        for hold_out, method in _METHODS.items()
        if (names := [target for target in targets if targets[target] == hold_out])
    ]
    return Section(footer=[*methods, *_LEGEND])


def _families_section(table: Table) -> Section:
    return score_section("By plan family", table.rows, ["family", "chip"], ["rows", "shapes", *SCORE_HEADERS])


def _intervals_section(table: Table, labels: Sequence[str]) -> Section:
    title = f"80% prediction intervals, on {_left_out(table)}"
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

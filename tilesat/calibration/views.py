"""What `validate` and `calibrate` show to a reader."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from tilesat.calibration.fit import FOLDS
from tilesat.calibration.knobs import number_of
from tilesat.hwprofiles.profile import Profile
from tilesat.tables.numbers import counted
from tilesat.tables.sections import Section
from tilesat.tables.table import Table
from tilesat.tables.views import plain_view

if TYPE_CHECKING:
    from tilesat.calibration.calibration import Calibration

_SCORE_HEADERS = {
    "mean_error": "mean error",
    "worst_error": "worst",
    "pairs_in_order": "pairs in order",
    "first_pick_regret": "first pick",
    "best_of_five_regret": "best of 5",
}
_PUBLISHED_HEADERS = {
    "published_mean_error": "mean error",
    "published_worst_error": "worst",
    "published_pairs_in_order": "pairs in order",
}
_LEGEND = (
    f"Constants are cross-validated by shape ({FOLDS} folds); cost terms and priors saw every row.",
    "Errors leave out rows with host time. Pairs are plans of one shape and run that differ by over 5%.",
    "first pick, best of 5: how much slower than the best measured plan, over sweeps of 5 or more plans.",
)
_PREDICTION_COLUMNS = ("name", "hw", "m", "k", "n", "measured_us", "host_us", "held_out_us", "error")
_MOST_ROWS_NAMED = 5


def validation_view(table: Table) -> list[Section]:
    ours = [
        [str(row[name]) for name in ("target", "chip", "rows", "shapes")] + _score_texts(row, _SCORE_HEADERS)
        for row in table.rows
    ]
    header = ["target", "chip", "rows", "shapes", *_SCORE_HEADERS.values()]
    sections = [Section("tilesat, on shapes left out of the fit", header, ours, _from(2, header))]
    vendors = [
        [str(row["target"]), str(row["chip"]), *_score_texts(row, _PUBLISHED_HEADERS)]
        for row in table.rows
        if row["published_mean_error"] is not None
    ]
    if vendors:
        header = ["target", "chip", *_PUBLISHED_HEADERS.values()]
        sections.append(
            Section("The vendor's published formula, same rows", header, vendors, _from(2, header))
        )
    return [*sections, Section(footer=_LEGEND)]


def predictions_view(table: Table) -> list[Section]:
    return plain_view(table, _PREDICTION_COLUMNS)


def calibration_view(
    calibration: "Calibration", start: Profile, profile: Profile, left_out: str
) -> list[Section]:
    before, after = calibration.before, calibration.after
    scored = {name: text for name, text in _SCORE_HEADERS.items() if getattr(after, name) is not None}
    header = ["", *scored.values()]
    scores = [
        ["before", *_score_texts(asdict(before), scored)],
        ["after", *_score_texts(asdict(after), scored)],
    ]
    data = f"{after.rows} timings of {counted(after.shapes, 'shape')}"
    title = f"{start.name}: {data}, error on {left_out} left out of the fit"
    sections = [
        Section(title, header, scores, _from(1, header), footer=list(_cautions(calibration, start, left_out)))
    ]
    constants = [
        [key, *(f"{number_of(each, key):.4g}" for each in (start, profile)), start.constants[key].unit]
        for key in calibration.fitted
    ]
    footer = [
        f"The chip as a whole takes {calibration.slowdown:.3f}x as long; every duration and rate follows."
    ]
    if calibration.held:
        footer.append(
            "Not determined by these timings, and otherwise held near their starting values: "
            + ", ".join(calibration.held)
        )
    header = ["constant", "before", "after", "unit"]
    sections.append(Section("Fitted", header, constants, frozenset({1, 2}), footer=footer))
    sections += _named_rows("Outliers, in neither the fit nor the errors", calibration.outliers)
    return sections + _named_rows("Skipped", calibration.skipped)


def _cautions(calibration: "Calibration", start: Profile, left_out: str) -> Iterator[str]:
    if left_out == "plans":
        yield "So few shapes say little about others: time more shapes before using this profile for them."
    if (calibration.after.mean_error or 0) >= (calibration.before.mean_error or 0):
        yield f"The fit is no better than {start.name} on these timings."


def _named_rows(title: str, rows: Sequence[tuple[str, str]]) -> list[Section]:
    if not rows:
        return []
    unnamed = len(rows) - _MOST_ROWS_NAMED
    footer = [f"... and {unnamed} more."] if unnamed > 0 else []
    return [Section(f"{title}: {len(rows)}", rows=rows[:_MOST_ROWS_NAMED], wrapped=True, footer=footer)]


def _score_texts(scores: Mapping[str, Any], names: Iterable[str]) -> list[str]:
    return [_score_text(scores, name) for name in names]


def _score_text(scores: Mapping[str, Any], name: str) -> str:
    if scores[name] is None:
        return "-"
    if name.endswith("pairs_in_order"):
        return f"{scores[name]:.1%} of {scores['pairs']}"
    return f"{scores[name]:+.1%}" if name.endswith("regret") else f"{scores[name]:.1%}"


def _from(first: int, header: Sequence[str]) -> frozenset[int]:
    return frozenset(range(first, len(header)))

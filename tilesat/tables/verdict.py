"""What a table says first: which plans are worth changing, and by how much."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from tilesat.tables.cells import counted, has_failed, percent_text, read_changes, time_text
from tilesat.tables.gains import LEAST_GAIN, Gain, gain_of, gains_of, main_change, rows_to_retune, total_us
from tilesat.tables.grids import Figure, grid, naming_columns, varies
from tilesat.tables.queries import Row
from tilesat.tables.sections import Section
from tilesat.tables.table import UNANSWERED, Table
from tilesat.tables.totals import Group, groups

_MOST_ROWS = 10
_MOST_CHANGES = 4
_MOST_GROUPS_EXPLAINED = 3


def verdict_view(table: Table) -> list[Section]:
    found = groups(table.rows)
    if not any(group.answered for group in found) and not rows_to_retune(found):
        return []
    if "best_us" not in table.columns and any(row["status"] in ("legal", "illegal") for row in table.rows):
        legal = sum(row["status"] == "legal" for row in table.rows)
        line = (
            f"{legal} of {counted(len(table.rows), 'plan')} legal. Add --best to see what is worth changing."
        )
        return [Section(footer=[line])]
    gains = [gains_of(group) for group in found]
    is_retuning = "best_us" in table.columns
    lines = [_headline(found, gains, "their own plans" if is_retuning else "the baseline")]
    gaining = [(group, own) for group, own in zip(found, gains, strict=True) if _worth_changing(own)]
    gaining.sort(key=lambda pair: -_speedup(pair[1]))
    for group, own in gaining[:_MOST_GROUPS_EXPLAINED]:
        lines += _remarks(own, group.place_among(found))
    lines += _timing_remarks(found, gains)
    if is_retuning:
        return [Section(footer=lines), *_changes_section("Retune first", rows_to_retune(found), found)]
    shares: list[tuple[float, Row]] = []
    for own in gains:
        before_us = total_us(own, "before_us")
        shares += [(gain.saving_us / before_us, gain.row) for gain in _worth_changing(own)]
    rows = [row for _, row in sorted(shares, key=lambda pair: -pair[0])]
    return [Section(footer=lines), *_changes_section("Change first", rows, found)]


def _worth_changing(gains: Sequence[Gain]) -> list[Gain]:
    return [gain for gain in gains if gain.is_beyond_error]


def _speedup(gains: Sequence[Gain]) -> float:
    return total_us(gains, "before_us") / total_us(gains, "after_us")


def _headline(found: Sequence[Group], gains: Sequence[Sequence[Gain]], against: str) -> str:
    rows = [row for group in found for row in group.counted]
    illegal = sum(row["status"] == "illegal" for row in rows)
    opening = f"{counted(illegal, 'plan')} must change, being illegal. " if illegal else ""
    compared = [(group, own) for group, own in zip(found, gains, strict=True) if own]
    if not compared:
        return opening.strip() or "No row has a baseline, so there is no gain to tell."
    worth = sum(len(_worth_changing(own)) for own in gains)
    group, most = max(compared, key=lambda pair: _speedup(pair[1]))
    if not worth:
        return opening + _no_gain(most, against, has_other_changes=bool(illegal))
    opening += f"Worth changing: {worth} of {counted(len(rows), 'matmul')}"
    is_all = all(_rest_is_slight(own) for _, own in compared)
    opening += ", for a predicted" if is_all else ". All changes together give a predicted"
    if len(compared) > 1:
        least = min(_speedup(own) for _, own in compared)
        span = f"{least:.2f}x to {_speedup(most):.2f}x over {against}"
        return f"{opening} {span}; most with {group.place_among(found)}."
    times = " to ".join(f"{time_text(total_us(most, side))} us" for side in ("before_us", "after_us"))
    part = f", on the {len(most)} that can be compared" if len(most) < len(rows) else ""
    return f"{opening} {_speedup(most):.2f}x over {against} ({times}{part})."


def _no_gain(most: Sequence[Gain], against: str, *, has_other_changes: bool) -> str:
    """`most` are the gains of the total that gains most."""
    is_dispatch = any(gain.row.get("m_to") for gain in most)
    subject = "Nothing else is worth changing" if has_other_changes else "Nothing is worth changing"
    if is_dispatch:
        subject += " at the largest m"
    if (slowdown := 1 / _speedup(most)) > 1 + LEAST_GAIN:
        return f"{subject}: these plans total at least {slowdown:.2f}x the time of {against}."
    return (
        f"{subject}: no matmul gains more than the model's error over {against}, "
        f"and no total more than a predicted {_speedup(most):.2f}x."
    )


def _rest_is_slight(gains: Sequence[Gain]) -> bool:
    """Whether the matmuls that are worth changing give the total's speedup by themselves."""
    before_us = total_us(gains, "before_us")
    alone = before_us / (before_us - sum(gain.saving_us for gain in _worth_changing(gains)))
    return abs(alone - _speedup(gains)) < LEAST_GAIN / 2


def _remarks(gains: Sequence[Gain], place: str) -> Iterator[str]:
    before_us, opening = total_us(gains, "before_us"), f"With {place}, most" if place else "Most"
    if _speedup(gains) > 1 + LEAST_GAIN and (found := main_change(gains)):
        change, saving_us = found
        alone = before_us / (before_us - saving_us)
        yield f"{opening} of the {_speedup(gains):.2f}x is one change: {change} alone gives {alone:.2f}x."
    if share := _share_of_log(gains):
        yield f"The saving is {percent_text(share)} of all the device time in the log."


def _timing_remarks(found: Sequence[Group], gains: Sequence[Sequence[Gain]]) -> Iterator[str]:
    if unknown := sum(gain.is_from_timing for own in gains for gain in own):
        yield (
            f"For {counted(unknown, 'matmul')} the plan that ran is unknown, so the gain is from a measured "
            "time to a predicted one, and may be the model's error."
        )
    if beaten := sum(_has_faster_timing(rows) for group in found for rows in group.alternatives):
        yield (
            f"For {counted(beaten, 'matmul')} another row was measured faster than the one counted here; "
            "export --fastest goes by the timings."
        )


def _has_faster_timing(alternatives: Sequence[Any]) -> bool:
    first, *others = alternatives
    timed = (row for row in others if not has_failed(row) and not row.get("m_to"))
    times_us = [cell for row in timed if isinstance(cell := row.get("measured_us"), int | float)]
    return isinstance(own_us := first.get("measured_us"), int | float) and any(t < own_us for t in times_us)


def _share_of_log(gains: Sequence[Gain]) -> float | None:
    """The saving as a share of the log's device time.

    Each predicted speedup is applied to the row's logged time, so that no prediction is subtracted from a
    measurement.
    """
    logs_us = {gain.row.get("log_total_us") for gain in gains}
    if len(logs_us) != 1 or not isinstance(log_us := logs_us.pop(), int | float) or not log_us:
        return None
    saving_us = 0.0
    for gain in gains:
        logged_us = gain.row.get("measured_us") or gain.row.get("previous_us")
        if isinstance(logged_us, int | float):
            # After a search the speedup is over the baseline, which the logged plan may already beat.
            after_us = max(logged_us / gain.speedup, 0 if gain.row.get("best_us") else gain.after_us)
            saving_us += gain.row["count"] * max(0, logged_us - after_us)
    return float(saving_us / log_us)


def _changes_section(title: str, rows: Sequence[Any], found: Sequence[Group]) -> list[Section]:
    if not rows:
        return []
    shown = [row | _gain_cells(row) for row in rows[:_MOST_ROWS]]
    places = [name for name in ("case", "hw", "tokens") if varies([group.rows[0] for group in found], name)]
    footer = ["saving_us is for all occurrences."]
    if any(str(row.get("speedup")).startswith("~") for row in shown):
        footer[0] += f" A ~ marks a gain of over {LEAST_GAIN:.0%} that lies within the model's error."
    if any(row.get("measured_plan") for row in shown):
        footer.append("Where a row states no block sizes, its measured_us stands in for time_us.")
    if len(rows) > len(shown):
        footer.append(f"{len(rows) - len(shown)} more rows would gain; --format csv has them all.")
    section = grid(title, shown, [*places, *naming_columns(shown), "saving_us", "speedup", "changes"], footer)
    return [replace(section, wrapped=True)]


def _gain_cells(row: Any) -> Row:
    changes = [f"{name} {old}->{new}" for name, (old, new) in read_changes(row.get("changes")).items()]
    if len(changes) > _MOST_CHANGES + 1:
        changes[_MOST_CHANGES:] = [f"and {len(changes) - _MOST_CHANGES} more"]
    cells: Row = {"changes": ", ".join(changes)}
    if row["status"] in UNANSWERED or (gain := gain_of(row)) is None:
        return cells | {"speedup": row["status"]}
    return cells | {
        "saving_us": gain.saving_us,
        "speedup": Figure(f"{'~' * (not gain.is_beyond_error)}{gain.speedup:.2f}x"),
    }

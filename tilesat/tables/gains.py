"""What a table's recommended plans save, and how much of that a single change would."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tilesat.costmodel.algebra import PS_PER_US
from tilesat.hwprofiles.errors import InputError
from tilesat.tables.cells import ABSENT, FASTER, read_changes, speedup_verdict
from tilesat.tables.queries import Cells, Row, read_query
from tilesat.tables.totals import Group

LEAST_GAIN = 0.01
# Only so many rows, those that save most, are priced again for each of their changes.
_MOST_EXPLAINED_ROWS = 40


@dataclass(frozen=True)
class Gain:
    """Times are for one occurrence."""

    row: Any
    before_us: float
    after_us: float

    @property
    def saving_us(self) -> float:
        return float(self.row["count"] * (self.before_us - self.after_us))

    @property
    def speedup(self) -> float:
        return self.before_us / self.after_us

    @property
    def is_beyond_error(self) -> bool:
        speedup = self.speedup
        # A timing within the best plan's interval may differ from its prediction by the model's error alone.
        if self.is_from_timing and self.before_us <= (self.row.get("time_high_us") or 0):
            speedup = min(speedup, (self.row.get("baseline_us") or 0) / self.after_us)
        return speedup_verdict(speedup, self.row.get("model_error") or LEAST_GAIN) == FASTER

    @property
    def is_from_timing(self) -> bool:
        """Whether `before_us` is a measured time, because the plan that ran is unknown."""
        return bool(self.row.get("measured_plan") and self.row.get("best_us") and self.row.get("saving_us"))


def gain_of(row: Any) -> Gain | None:
    """The gain from the row's own plan to its best plan, or else from the baseline to the row's plan."""
    if row.get("time_us") is None:
        return None
    if row.get("best_us"):
        return Gain(row, row["best_us"] + (row.get("saving_us") or 0) / row["count"], row["best_us"])
    if not row.get("baseline_us"):
        return None
    before_us, after_us = (_number(row.get(name)) for name in ("baseline_reshard_us", "reshard_us"))
    return Gain(row, row["baseline_us"] + before_us, row["time_us"] + after_us)


def gains_of(group: Group) -> list[Gain]:
    """The largest saving first."""
    return sorted(filter(None, map(gain_of, group.counted)), key=lambda gain: -gain.saving_us)


def total_us(gains: Sequence[Gain], side: str) -> float:
    return math.fsum(gain.row["count"] * getattr(gain, side) for gain in gains)


def main_change(gains: Sequence[Gain]) -> tuple[str, float] | None:
    """The one field, if any, whose change gives over half of the saving: in words, and what it saves."""
    savings_us: dict[str, float] = defaultdict(float)
    values: dict[str, dict[str, None]] = defaultdict(dict)
    for gain in gains[:_MOST_EXPLAINED_ROWS]:
        changes = read_changes(gain.row.get("changes"))
        if gain.saving_us <= 0 or gain.row.get("measured_plan"):
            continue
        olds = {name: None if old == ABSENT else old for name, (old, _) in changes.items()}
        # With `--best`, the row's cells are the old plan. After a search they are the new one, so undo the
        # changes.
        before = gain.row if gain.row.get("best_us") else gain.row | olds
        for name, (old, new) in changes.items():
            alone_us = _time_us(before | {name: new})
            if alone_us is not None and alone_us < gain.before_us / (1 + LEAST_GAIN):
                savings_us[name] += gain.row["count"] * (gain.before_us - alone_us)
                values[name][f"{old}->{new}"] = None
    name = max(savings_us, key=savings_us.__getitem__, default="")
    if not name or savings_us[name] <= math.fsum(gain.saving_us for gain in gains) / 2:
        return None
    steps = list(values[name])
    return f"{name} {' or '.join(steps)}" if len(steps) <= 2 else name, savings_us[name]


def rows_to_retune(found: Sequence[Group]) -> list[Row]:
    """Illegal plans, and then the others by what their best plans would save."""
    # Every range of a dispatch table runs, though only one is in the total.
    running = (group.rows if any(row.get("m_to") for row in group.rows) else group.counted for group in found)
    rows: list[Any] = [row for each in running for row in each if _is_worth_retuning(row)]
    return sorted(rows, key=lambda row: (row["status"] != "illegal", -(row.get("saving_us") or 0)))


def _is_worth_retuning(row: Any) -> bool:
    if row["status"] == "illegal":
        return bool(row.get("best_plan"))
    return bool(row.get("saving_us")) and row["saving_us"] >= LEAST_GAIN * row["count"] * row["best_us"]


def _time_us(cells: Cells) -> float | None:
    """None unless the cells state a whole plan that is legal."""
    with suppress(InputError):
        query = read_query(cells)
        if (plan := query.stated_plan) is not None and not query.breaches(plan):
            return float(query.target.time_ps(query.problem, plan) / PS_PER_US)
    return None


def _number(cell: object) -> float:
    return cell if isinstance(cell, int | float) else 0

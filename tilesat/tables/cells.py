"""What the cells of an answered row mean, and how they are shown to a reader."""

import math
import re

from tilesat.costmodel.column import Cell
from tilesat.tables.queries import Cells, is_empty

WITHIN_ERROR, FASTER, SLOWER = "within_error", "faster", "slower"

# The `measured_plan` of a row that timed the vendor's own choice.
DEFAULT_PLAN = "default"
WRONG_RESULT, UNCHECKED = "wrong", "unchecked"
# The statuses that show a fault of the plan, and not of the device or the script.
PLAN_FAULTS = (WRONG_RESULT, "hung", "crashed", "refused")
_MEASUREMENTS = ("", "ok", UNCHECKED)

# In place of the value of a field that one of the plans lacks.
ABSENT = "none"
_CHANGE = re.compile(r"(\w+) (\S+?)->(\S+?)(?:, |$)")
_CASE = re.compile(r"\w+=\S+( \w+=\S+)*")

# Quotes before the trigger count too, so that text which already looks guarded survives the round trip.
_NEEDS_GUARD = re.compile(r"'*[=+\-@\t\r]")


# Figures, rounded for reading.


def time_text(time_us: float) -> str:
    """Two decimals, or more for a time so short that it would lose its third digit."""
    decimals = 2 if time_us == 0 else max(2, 2 - math.floor(math.log10(abs(time_us))))
    return f"{time_us:.{decimals}f}"


def range_text(low_us: float, high_us: float) -> str:
    """Each end has three significant digits, or as many as stand before the decimal point."""
    decimals = max(0, 2 - math.floor(math.log10(low_us)))
    return f"{low_us:.{decimals}f}-{high_us:.{decimals}f}"


def percent_text(fraction: float) -> str:
    return "<0.1%" if 0 < fraction < 0.001 else f"{fraction:.1%}"


def fine_percent_text(fraction: float) -> str:
    """For losses, which are often far below 1%."""
    return "<0.01%" if 0 < fraction < 0.0001 else f"{fraction:.2%}"


def cell_text(column: str, cell: Cell) -> str:
    if cell is None or isinstance(cell, str):
        return cell or ""
    if column.endswith("_us"):
        return time_text(cell)
    if column in ("gap", "utilization", "model_error"):
        return percent_text(cell)
    if column.endswith("_loss"):
        return fine_percent_text(cell)
    if column == "error":
        return f"{cell:+.1%}"
    return f"{cell:.2f}x" if column == "speedup" else str(cell)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


# `speedup_verdict`: whether a predicted speedup is more than the cost model's error could explain.


def speedup_verdict(speedup: float | None, model_error: float | None) -> str | None:
    if speedup is None or model_error is None or math.isnan(speedup):
        return None
    if speedup > 1 + model_error:
        return FASTER
    return SLOWER if speedup < 1 / (1 + model_error) else WITHIN_ERROR


def error_remark(speedup: float, model_error: float | None) -> str:
    """Words to put after a speedup that lies within the model's error; otherwise empty."""
    if model_error is None or speedup_verdict(speedup, model_error) != WITHIN_ERROR:
        return ""
    return f", within the model's error of {percent_text(model_error)}"


# The cells that the timing script fills.


def timing_status(row: Cells) -> str:
    """Empty for a row that the script has not run."""
    cell = row.get("timing_status")
    return "" if is_empty(cell) else str(cell).strip().lower()


def has_failed(row: Cells) -> bool:
    """Whether the timing failed. If so, `measured_us` is not a measurement of the row's plan."""
    return timing_status(row) not in _MEASUREMENTS


def has_plan_fault(row: Cells) -> bool:
    return "timing_status" in row and timing_status(row) in PLAN_FAULTS


def fault_text(status: str) -> str:
    """Why a plan with one of `PLAN_FAULTS` is not exported."""
    events = {WRONG_RESULT: "its result was wrong", "refused": "it was refused"}
    return f"{events.get(status, f'it {status}')} on the device"


def is_default(row: Cells) -> bool:
    return row.get("measured_plan") == DEFAULT_PLAN


def default_text(row: Cells) -> str:
    """What a row of the vendor's default shows in place of a plan, since the plan that ran is unknown."""
    if isinstance(measured_us := row.get("measured_us"), int | float):
        return f"the default: {time_text(measured_us)} us measured"
    return f"the default: {timing_status(row) or 'not timed'}"


# `changes`, such as "in0_block_w 1->8, per_core_N 4->2", and `case`, such as "tp=4".


def changes_text(before: Cells, after: Cells) -> str | None:
    """Lists each cell that `after` fills and that differs from `before`."""
    changed = (name for name, cell in after.items() if cell is not None and cell != before.get(name))
    olds = {name: ABSENT if before.get(name) is None else before[name] for name in changed}
    return ", ".join(f"{name} {old}->{after[name]}" for name, old in olds.items()) or None


def read_changes(cell: object) -> dict[str, tuple[str, str]]:
    """Each field's value before and after."""
    return {name: (old, new) for name, old, new in _CHANGE.findall(str(cell or ""))}


def case_of(row: Cells) -> str | None:
    """None unless `--vary` could have written it, since users have columns of that name too."""
    cell = row.get("case")
    return cell if isinstance(cell, str) and _CASE.fullmatch(cell) else None


def read_pairs(text: object) -> dict[str, str]:
    """The NAME=VALUE pairs of a `case` cell, or of a plan in one cell."""
    return dict(pair.split("=", 1) for pair in str(text or "").split() if "=" in pair)


# A leading quote keeps a spreadsheet from running a CSV cell as a formula.


def guard(text: str) -> str:
    return "'" + text if _NEEDS_GUARD.match(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _NEEDS_GUARD.match(text) else text

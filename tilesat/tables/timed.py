"""What the columns that the timing script adds say of a row."""

from tilesat.tables.numbers import time_text
from tilesat.tables.queries import Cells, is_empty

# The `measured_plan` of a row that timed the vendor's own choice.
DEFAULT_PLAN = "default"
WRONG_RESULT, UNCHECKED = "wrong", "unchecked"
# The statuses that show a fault of the plan, and not of the device or the script.
PLAN_FAULTS = (WRONG_RESULT, "hung", "crashed", "refused")
_MEASUREMENTS = ("", "ok", UNCHECKED)


def timing_status(row: Cells) -> str:
    """Empty for a row that the script has not run."""
    cell = row.get("timing_status")
    return "" if is_empty(cell) else str(cell).strip().lower()


def has_failed(row: Cells) -> bool:
    """If so, whatever its `measured_us` holds is no measurement of its plan on a device."""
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
    """In place of an answer: whatever plan the solver has filled in is not the one that was timed."""
    if isinstance(measured_us := row.get("measured_us"), int | float):
        return f"the default: {time_text(measured_us)} us measured"
    return f"the default: {timing_status(row) or 'not timed'}"

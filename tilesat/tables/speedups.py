"""Whether a predicted speedup is more than the cost model's error could explain."""

import math

from tilesat.tables.numbers import percent_text

WITHIN_ERROR, FASTER, SLOWER = "within_error", "faster", "slower"


def speedup_verdict(speedup: float | None, model_error: float | None) -> str | None:
    if speedup is None or model_error is None or math.isnan(speedup):
        return None
    if speedup > 1 + model_error:
        return FASTER
    return SLOWER if speedup < 1 / (1 + model_error) else WITHIN_ERROR


def error_remark(speedup: float, model_error: float | None) -> str:
    """What follows a speedup in a sentence; empty unless it shows nothing."""
    if model_error is None or speedup_verdict(speedup, model_error) != WITHIN_ERROR:
        return ""
    return f", within the model's error of {percent_text(model_error)}"

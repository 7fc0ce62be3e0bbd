"""Figures, rounded for reading."""

import math

from tilesat.costmodel.column import Cell


def time_text(time_us: float) -> str:
    """Two decimals, or more for a time so short that it would lose its third digit."""
    decimals = 2 if time_us == 0 else max(2, 2 - math.floor(math.log10(abs(time_us))))
    return f"{time_us:.{decimals}f}"


def range_text(low_us: float, high_us: float) -> str:
    """Three digits of each, or all before the point."""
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

"""A study's searches and CSV files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import tilesat
from tilesat.files import write_text

# The fields held fixed in a row's search, joined by ";", or FREE. The tests repeat such searches.
PINNED, FREE = "pinned", "none"


def solved(source: Any, pins: Mapping[str, Any] | None = None, **flags: Any) -> pd.DataFrame:
    """`tilesat.batch`, with a column for the pins. Raises if a row has no plan, which would spoil a total."""
    frame = tilesat.batch(source, pins=pins, **flags)
    return answered(frame.assign(**{PINNED: ";".join(pins or ()) or FREE}))


def answered(frame: pd.DataFrame) -> pd.DataFrame:
    reasons = frame.reason[frame.time_us.isna()]
    if len(reasons):
        raise RuntimeError(f"{len(reasons)} rows have no plan; the first: {reasons.iloc[0]}")
    return frame


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    """Without empty columns, and without digits that differ from one platform to the next."""
    filled = frame.dropna(axis="columns", how="all")
    write_text(path, [filled.to_csv(index=False, lineterminator="\n", float_format=_number_text)])


def geometric_mean(ratios: Any) -> float:
    return float(np.exp(np.log(np.asarray(ratios, float)).mean()))


def _number_text(number: Any) -> str:
    return f"{number:.6f}".rstrip("0").rstrip(".")

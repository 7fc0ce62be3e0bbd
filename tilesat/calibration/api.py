"""`validate` and `calibrate` as functions."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from tilesat.batches.overwrites import check_overwrites
from tilesat.batches.reading import SourceFlags, read_workload
from tilesat.batches.run import Listener
from tilesat.batches.settings import PinsLike, Settings, listed
from tilesat.calibration.calibration import Calibration, calibrate_profile, profile_path
from tilesat.calibration.own_timings import read_own_timings
from tilesat.calibration.validation import (
    datasets_table,
    families_table,
    held_out,
    predictions_table,
    summary_table,
)
from tilesat.files import check_writable
from tilesat.inputs.read import SourceLike

if TYPE_CHECKING:
    import pandas as pd


def validate(
    target: str | Iterable[str] | None = None,
    *,
    hold_out: str = "shape",
    rows: bool = False,
    families: bool = False,
    datasets: bool = False,
) -> "pd.DataFrame":
    """The cost models' accuracy on each `shape` or `source` left out of the fit.

    The table has a row for each chip, or else for each measurement, plan family or dataset.
    """
    asked = {predictions_table: rows, families_table: families, datasets_table: datasets}
    table = next(filter(asked.get, asked), summary_table)
    return table(held_out(listed(target), hold_out)).to_frame()


def calibrate(
    table: SourceLike,
    *,
    hw: str | os.PathLike[str] | None = None,
    output: str | os.PathLike[str] | None = None,
    kernel: str | None = None,
    pins: PinsLike = None,
    encoding: str | None = None,
    **columns: object,
) -> Calibration:
    """Fit a profile to the table's `measured_us`, and write it to `output` if that is given."""
    if output is not None:
        check_writable(profile_path(output))
    settings = Settings.read(hw, kernel, pins, columns)
    listener = Listener()
    workload = read_workload([table], listener, settings, SourceFlags(encoding))
    check_overwrites([output], workload, settings, refits=True)
    calibration = calibrate_profile(read_own_timings(workload, settings))
    if output is not None:
        calibration.save(output)
    return replace(calibration, notes=tuple(listener.notes))

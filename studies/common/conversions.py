"""Fits the times of TT-NN's layout conversions: `python -m studies.common.conversions`.

It prints the constants for hwprofiles/data/parts/ttnn-*.toml, and the error on timings left out of the fit.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from tilesat.calibration.parameters import significant
from tilesat.costmodel.algebra import PS_PER_US
from tilesat.costmodel.ttnn.layouts import moving_ps
from tilesat.costmodel.ttnn.options import Layout
from tilesat.hwprofiles.loader import MEASUREMENTS_FOLDER, load_profile
from tilesat.hwprofiles.ttnn import TtnnChip

CHIPS = {"blackhole": "blackhole-p150a", "wormhole": "wormhole-n150"}
# Rough starting values. The fit stays near one only if no timing depends on that constant.
FIRST_GUESSES = {
    "ttnn_convert_start_cycles": 1000,
    "ttnn_convert_core_bytes_per_cycle": 64,
    "ttnn_reshard_bytes_per_cycle": 1000,
    "ttnn_convert_l1_bytes_per_cycle": 300,
    "ttnn_convert_dram_bytes_per_cycle": 20,
}
_GUESS_WEIGHT = 0.1
_SHAPE_FOLDS = 10


def timings(architecture: str) -> pd.DataFrame:
    """The timed conversions of tiled tensors. Matmuls take no other layout."""
    rows = pd.read_csv(MEASUREMENTS_FOLDER / "conversions" / "ttnn.csv")
    return rows[(rows.arch == architecture) & (rows.layout == "tile")]


def shipped_chip(architecture: str) -> Any:
    return load_profile(CHIPS[architecture]).chips["ttnn"]


def time_ratios(chip: TtnnChip, rows: pd.DataFrame) -> Any:
    """Predicted over measured."""
    times_ps = [
        moving_ps(chip, (Layout[source.upper()], Layout[destination.upper()]), size, size // cores)
        for source, destination, size, cores in zip(
            rows.in_mem, rows.out_mem, rows.bytes, rows.cores, strict=True
        )
    ]
    return np.array(times_ps) / PS_PER_US / rows.median_us.to_numpy()


def fitted(chip: TtnnChip, rows: pd.DataFrame) -> TtnnChip:
    def scaled(logs: Any) -> TtnnChip:
        values = np.exp(logs) * list(FIRST_GUESSES.values())
        return chip.model_copy(update=dict(zip(FIRST_GUESSES, values.tolist(), strict=True)))

    def residuals(logs: Any) -> Any:
        return [*np.log(time_ratios(scaled(logs), rows)), *(_GUESS_WEIGHT * logs)]

    # Times are whole picoseconds, so the steps of the Jacobian must not be tiny.
    return scaled(
        least_squares(lambda x: residuals(x - 1), np.ones(len(FIRST_GUESSES)), diff_step=0.01).x - 1
    )


def held_out_errors(chip: TtnnChip, rows: pd.DataFrame, folds: pd.Series) -> pd.Series:
    errors = pd.Series(np.nan, rows.index)
    for fold in folds.unique():
        left_out = folds == fold
        errors[left_out] = abs(time_ratios(fitted(chip, rows[~left_out]), rows[left_out]) - 1)
    return errors


def error_table(architecture: str) -> pd.DataFrame:
    chip, rows = shipped_chip(architecture), timings(architecture)
    shape_folds = rows.groupby(["rows", "cols"]).ngroup() % _SHAPE_FOLDS
    errors = pd.DataFrame(
        {
            "fitted": abs(time_ratios(chip, rows) - 1),
            "shapes left out": held_out_errors(chip, rows, shape_folds),
            "log left out": held_out_errors(chip, rows, rows.source_file),
        }
    )
    routes = (rows.in_mem + " " + rows.out_mem).str.extract(r"(\w+_interleaved)")[0].fillna("reshard")
    both = pd.concat([errors.assign(route=routes), errors.assign(route="all")]).groupby("route")
    return both.mean().assign(timings=both.size())


def main() -> None:
    for architecture in CHIPS:
        chip = fitted(shipped_chip(architecture), timings(architecture))
        constants = (f"{name} = {significant(getattr(chip, name))}" for name in FIRST_GUESSES)
        print(architecture, *constants, error_table(architecture).round(3), sep="\n", end="\n\n")


if __name__ == "__main__":
    main()

"""The subsets of each target's timings that are scored separately."""

from collections.abc import Callable, Sequence

import pandas as pd

from tilesat.calibration.scores import grouped
from tilesat.calibration.timings import Prediction, Timing
from tilesat.calibration.validation import DECIMALS, chip_name, scores_of

TITLES = {"ascend": "Ascend", "ttnn": "TT-NN", "cooperative": "Cooperative"}


def _is_basic(timing: Timing) -> bool:
    return timing.case.family.name == "tiled"


def _has_usual_block(timing: Timing) -> bool:
    """Whether the block has the chip's usual size, either way round."""
    chip, plan = timing.case.problem.chip, timing.case.plan
    return {plan.baseM, plan.baseN} == {chip.usual_base_m, chip.usual_base_n}


PARTS: dict[str, dict[str, Callable[[Timing], bool]]] = {
    "ascend": {
        "basic, usual block": lambda timing: _is_basic(timing) and _has_usual_block(timing),
        "basic, other blocks": lambda timing: _is_basic(timing) and not _has_usual_block(timing),
        "split-K": lambda timing: not _is_basic(timing),
        "910B2": lambda timing: chip_name(timing) == "ascend-910b2",
        "950PR": lambda timing: chip_name(timing) == "ascend-950pr",
    },
    "ttnn": {
        "1D and 2D": lambda timing: "multicast" in timing.case.family.name,
        "DRAM-sharded": lambda timing: timing.case.family.name == "dram_sharded",
        "minimal": lambda timing: timing.case.family.name == "minimal",
        "Reuse": lambda timing: timing.case.family.name == "reuse",
        "bfp4 weights": lambda timing: timing.case.problem.matmul.b_dtype == "bfp4_b",
        "Wormhole": lambda timing: "wormhole" in chip_name(timing),
        "Blackhole": lambda timing: "blackhole" in chip_name(timing),
    },
    "cooperative": {},
}


def parts_table(predictions: Sequence[Prediction]) -> pd.DataFrame:
    """For each target among the predictions: a row for all of them, under its title, and then its parts."""
    by_target, rows = grouped(predictions, lambda timing: timing.case.target.name), []
    for target in filter(by_target.__contains__, TITLES):
        for part, holds in {TITLES[target]: lambda _: True, **PARTS[target]}.items():
            some = [each for each in by_target[target] if holds(each.timing)]
            rows.append({"target": target, "part": part, **scores_of(some)})
    return pd.DataFrame(rows).round(DECIMALS)

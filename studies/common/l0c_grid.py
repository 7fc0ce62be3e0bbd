"""The grid of shapes on which the two studies of L0C compare their plans."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import pandas as pd

from studies.common.tables import solved

CHIP = "ascend-950pr"
# A wider output lengthens Fixpipe; fp32 inputs slow the cube so much that loads no longer count.
SETTINGS = {
    "bf16, L2 cold": {"dtype": "bf16", "out_dtype": "bf16", "l2": "cold"},
    "bf16, L2 warm": {"dtype": "bf16", "out_dtype": "bf16", "l2": "warm"},
    "bf16 to fp32, L2 warm": {"dtype": "bf16", "out_dtype": "fp32", "l2": "warm"},
    "fp32, L2 cold": {"dtype": "fp32", "out_dtype": "fp32", "l2": "cold"},
}
# From half a round of 256x256 blocks to sixteen, with one ragged size.
SIZES_M = (256, 512, 1024, 3000, 8192)
SIZES_K = (32, 64, 128, 256, 1024, 4096)
SIZE_N = 4096
KEYS = ["setting", "m", "k", "n"]
GRID = [dict(zip(KEYS, case, strict=True)) for case in product(SETTINGS, SIZES_M, SIZES_K, [SIZE_N])]
SCOPE = (
    f"The cases are {len(SIZES_M) * len(SIZES_K)} shapes with B transposed on `{CHIP}`, each in "
    f"{len(SETTINGS)} settings. The kernel is `matmul-v3` and the strategy `basic`; the solver picks every "
    "field that is not named, so each side is at its best. [plans.csv](plans.csv) has the plans."
)


def arm(name: str, pins: Mapping[str, Any], cases: Sequence[Mapping[Any, Any]] = GRID) -> pd.DataFrame:
    """One arm of a comparison: the best plan for each case under these pins."""
    rows = [{**case, **SETTINGS[case["setting"]]} for case in cases]
    plans = solved(rows, {"strategy": "basic", **pins}, hw=CHIP, trans_b=1)
    return plans.assign(name=name).drop(columns=["evidence", "buffers"])


def times_by_arm(plans: pd.DataFrame) -> pd.DataFrame:
    """A row for each case, sorted, and a column `<arm>_us` for each arm."""
    times = plans.pivot(index=KEYS, columns="name", values="time_us")[plans.name.unique()]
    return times.add_suffix("_us").rename_axis(columns=None).reset_index()

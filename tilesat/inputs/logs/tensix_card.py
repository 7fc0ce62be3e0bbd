"""Infers the card that a Tenstorrent log ran on, from its architecture and its number of worker cores."""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any

from tilesat.costmodel.cells import parse_int
from tilesat.hwprofiles.profile import Profile
from tilesat.inputs.logs.log_format import LogFormat
from tilesat.inputs.source import ROW_WORKERS, Row

# For each architecture, its usual card and the columns and rows of its largest grid.
_CARDS = {"blackhole": ("blackhole-p150a", 13, 10), "wormhole": ("wormhole-n150", 8, 8)}
_FEWEST_BLACKHOLE_WORKERS = 100
_MOST_SHIPPED_BLACKHOLE_WORKERS = 110


def card_cells(log: LogFormat, arch: str, workers: int | None, plan: Row, card: str | None = None) -> Row:
    """The row's `hw` and, under ROW_WORKERS, its logged cores. `card` replaces the usual card."""
    architecture = arch.lower().removesuffix("_b0")
    if architecture not in _CARDS:
        if arch:
            log.note(f"the architecture {arch[:40]!r} is not known: --hw names the card")
        return {"hw": None, **({ROW_WORKERS: ("", workers)} if workers and not arch else {})}
    hw, most_columns, most_rows = _CARDS[architecture]
    # Only the old firmware offers a wider grid. A log that counts no workers may show one in a config.
    least_workers = workers or parse_int(plan.get("grid_x") or 1, "grid_x") * most_rows
    if architecture == "blackhole" and least_workers > _MOST_SHIPPED_BLACKHOLE_WORKERS:
        hw += "-140"
    hw, cells = card or hw, Row()
    if workers:
        columns, rows = _device_grid(workers, most_columns, most_rows, plan)
        cells[ROW_WORKERS] = (architecture, workers)
        hw += f"@grid={columns}x{rows}"
        if architecture == "blackhole" and columns * rows < _FEWEST_BLACKHOLE_WORKERS:
            # No real card is this small. The cooperative driver ignores `grid`, so limit its cores too.
            hw += f"@tensix_columns={columns}@tensix_rows={rows}"
    log.note(f"the log shows the architecture, not the card: hw is {hw} unless --hw names another")
    return {"hw": hw, **cells}


def within_logged_workers(profile: Profile, row: Mapping[str, Any]) -> str:
    """The chip's name, with a smaller grid if the row was logged with fewer workers on its architecture."""
    architecture, workers = row.get(ROW_WORKERS) or ("", math.inf)
    chip: Any = profile.chips.get("ttnn")
    is_same_design = chip and architecture in ("", chip.architecture)
    if not is_same_design or "@grid=" in profile.name or math.prod(chip.grid) <= workers:
        return profile.name
    columns, rows = _device_grid(int(workers), chip.grid[0], chip.grid[1], row)
    return f"{profile.name}@grid={columns}x{rows}"


def _device_grid(workers: int, most_columns: int, most_rows: int, plan: Mapping[str, Any]) -> tuple[int, int]:
    """The largest grid of at most `workers` cores. Ties go to one that holds the plan, then the squarest."""
    planned = [parse_int(plan.get(name) or 1, name) for name in ("grid_x", "grid_y")]
    grids = product(range(1, most_columns + 1), range(1, most_rows + 1))
    return max(
        (grid for grid in grids if math.prod(grid) <= workers),
        key=lambda grid: (math.prod(grid), grid[0] >= planned[0] and grid[1] >= planned[1], min(grid), grid),
    )

"""Seeded calls with no program config, beside the config that tilesat says the library picks."""

from real_ttnn.problems import BANKS, BLOCK, HEIGHT, WIDTH, default_cells
from real_ttnn.trials import UNCHECKED_RULES, Trial, facts_of
from support.ttnn import TARGET
from tilesat.costmodel.algebra import ceil_div
from tilesat.costmodel.problem import UnsupportedError
from tilesat.costmodel.ttnn.default.baseline import as_run, default_plan
from tilesat.costmodel.ttnn.default.sharded import shards_of_a
from tilesat.costmodel.ttnn.layouts import Shards
from tilesat.costmodel.ttnn.options import L1_SHARDED, Layout
from tilesat.costmodel.ttnn.work import Work
from tilesat.exports.ttnn import unconfigured_call
from tilesat.exports.ttnn_tensors import placed_tensors
from tilesat.exports.ttnn_values import Call, as_python
from tilesat.tables.queries import read_query


def seeded_default_trial(rng, chip):
    """At least one tensor is in L1. A fifth of the calls name a core grid, as rows of a log may."""
    cells = {**default_cells(rng), "hw": chip, "kernel": "ttnn"}
    case, core_grid = read_query(cells).problem, None
    if rng.random() < 0.2 and cells["in1_mem"] != BANKS:
        core_grid = tuple(rng.choice([side, rng.randint(1, side)]) for side in case.chip.grid)
        cells |= dict(zip(("grid_x", "grid_y"), core_grid, strict=True))
    elif rng.random() < 0.5:
        cells |= _shard_pins(rng, cells["in0_mem"], as_run(case))
    return default_trial(cells, core_grid)


def default_trial(cells, core_grid=None):
    query = read_query(cells)
    case = as_run(query.problem, core_grid)
    try:
        plan = default_plan(case, query.pins, core_grid)
        breaches = TARGET.breaches(case, plan)
    except UnsupportedError as error:
        breaches = [f"no default: {error}"]
    call = unconfigured_call(case, placed_tensors(case, _shards(case, query.pins)))
    if core_grid:
        call["kwargs"]["core_grid"] = Call("CoreGrid", dict(zip("xy", core_grid, strict=True)))
    # A fault that only a card would show leaves the library's choice to compare.
    is_compared = all(breach.split(":")[0] in UNCHECKED_RULES for breach in breaches)
    return Trial(
        "configs for a core grid" if core_grid else "default configs in L1",
        cells,
        f"import ttnn\nPLANS = [{as_python(call)}]",
        breaches=breaches,
        facts=facts_of(case, plan) if is_compared else {},
    )


def _shard_pins(rng, layout, case):
    """A on fewer cores than could hold it."""
    work, (columns, rows) = Work.of(case), case.chip.grid

    def cores(tiles, most):
        return ceil_div(tiles, ceil_div(tiles, rng.randint(1, most)))

    if layout == BLOCK:
        is_transposed = rng.random() < 0.3
        along_k, along_m = (rows, columns) if is_transposed else (columns, rows)
        along_m = cores(work.mt, along_m)
        return {
            "in0_shard_cores": along_m * cores(work.kt, along_k),
            "per_core_M": ceil_div(work.mt, along_m),
            "transpose_mcast": int(is_transposed),
        }
    if layout not in (WIDTH, HEIGHT) or work.batched_b:
        return {}
    row_length = rng.choice([columns, rng.randint(1, columns)])
    tiles = work.kt if layout == WIDTH else work.mt
    return {"grid_x": row_length, "in0_shard_cores": cores(tiles, row_length * rows)}


def _shards(case, pins):
    if case.options.in0_mem not in L1_SHARDED:
        return {}
    work, a = Work.of(case), shards_of_a(case, pins)
    if work.in1_mem != Layout.L1_HEIGHT_SHARDED:
        return {"a": a}
    return {"a": a, "b": Shards(a.cores, a.row_length, ceil_div(a.height, work.mt) * work.kt, work.nt)}

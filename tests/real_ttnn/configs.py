"""Seeded configs, as table cells. They lean towards the edges of the rules."""

import math

from tilesat.costmodel.algebra import ceil_div
from tilesat.costmodel.tensix import divisors
from tilesat.costmodel.ttnn.options import Layout
from tilesat.costmodel.ttnn.work import Work, is_l1_sharded

# The kinds that are tried in each scenario of problems.py.
KINDS = {
    "in DRAM": ("2d", "1d_mcast_in0", "1d_mcast_in1"),
    "in L1": ("2d", "1d_mcast_in0", "1d_mcast_in1"),
    "shared A": (*["1d_mcast_in1"] * 6, "2d", "1d_mcast_in0", "reuse"),
    "width shards": ("1d_mcast_in0",),
    "height shards": ("1d_mcast_in1",),
    "block shards": ("2d",),
    "sharded weights": ("2d",),
    "decode": ("dram_sharded",),
    "reuse": ("reuse",),
    "minimal": ("minimal",),
}


def config_cells(rng, scenario, problem):
    """A config that is likely to be legal; a third of the time, with one size moved a little."""
    kind, work = rng.choice(KINDS[scenario]), Work.of(problem)
    grid = [rng.choice([side, rng.randint(1, side)]) for side in problem.chip.grid]
    build = {"dram_sharded": _dram_sharded, "reuse": _reuse, "minimal": _minimal}.get(kind, _multicast)
    cells = build(rng, work, kind, *grid)
    if rng.random() < 1 / 3:
        name = rng.choice([name for name in cells if name != "transpose_mcast"])
        cells[name] = max(1, rng.choice([cells[name] - 1, cells[name] + 1, cells[name] * 2]))
    return {"config_kind": kind, **cells}


def _divisor(rng, size, most=math.inf):
    return rng.choice([divisor for divisor in divisors(size) if divisor <= most])


def _subblock(rng, work, height, width):
    rows = rng.choice([1, _divisor(rng, height, work.register_tiles)])
    return {"out_subblock_h": rows, "out_subblock_w": _divisor(rng, width, work.register_tiles // rows)}


def _multicast(rng, work, kind, columns, rows):
    transposed = kind == "2d" and rng.random() < 0.2
    cores_m, cores_n = {
        "2d": (columns, rows) if transposed else (rows, columns),
        "1d_mcast_in0": (1, columns * rows),
        "1d_mcast_in1": (columns * rows, 1),
    }[kind]
    per_core_m, per_core_n = (
        ceil_div(tiles, cores) + (rng.randint(1, 4) if rng.random() < 0.15 else 0)
        for tiles, cores in ((work.mt, cores_m), (work.nt, cores_n))
    )
    height, width = (rng.choice([share, _divisor(rng, share, 32)]) for share in (per_core_m, per_core_n))
    cells = {"grid_x": columns, "grid_y": rows, "transpose_mcast": int(transposed)}
    cells |= {"per_core_M": per_core_m, "per_core_N": per_core_n, "out_block_h": height, "out_block_w": width}
    k_tiles = work.kt
    if is_l1_sharded(work.in0_mem):
        if work.in0_mem != Layout.L1_HEIGHT_SHARDED:
            k_tiles = ceil_div(work.kt, rng.randint(1, cores_n))
        cells["in0_shard_cores"] = ceil_div(work.mt, per_core_m) * ceil_div(work.kt, k_tiles)
        if work.in0_mem != Layout.L1_WIDTH_SHARDED and rng.random() < 0.3:
            cells["in0_shard_cores"] += rng.randint(1, 4 * columns)
    longest = math.gcd(work.kt, k_tiles)
    cells["in0_block_w"] = rng.choice([longest, _divisor(rng, longest), _divisor(rng, longest)])
    return cells | _subblock(rng, work, height, width)


def _dram_sharded(rng, work, kind, columns, rows):
    return {
        "in0_block_w": _divisor(rng, work.kt),
        "per_core_M": 1,
        "per_core_N": rng.choice([ceil_div(work.nt, columns * rows), rng.randint(1, work.nt)]),
        "num_workers_per_dram_bank": rng.choice([1, _divisor(rng, work.bank_tiles, 3)]),
        "in0_shard_cores": rng.choice([_divisor(rng, work.kt, columns * rows), min(work.kt, 128)]),
    }


def _reuse(rng, work, kind, columns, rows):
    per_core_m = rng.choice([_divisor(rng, work.mt), work.mt * _divisor(rng, work.batch, 8)])
    cells = {"grid_x": columns, "grid_y": rows, "per_core_M": per_core_m, "per_core_N": work.nt}
    cells["in0_block_w"] = rng.choice([work.kt, _divisor(rng, work.kt)])
    return cells | _subblock(rng, work, min(per_core_m, work.mt), work.nt)


def _minimal(rng, work, kind, columns, rows):
    height, k_tiles, width = (rng.randint(1, 14) for _ in range(3))
    cells = {"grid_x": columns, "grid_y": rows}
    cells |= {"M_block_size": height, "K_block_size": k_tiles, "N_block_size": width}
    return cells | _subblock(rng, work, height, width)

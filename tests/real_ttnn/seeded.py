"""Seeded problems and configs, as table cells. They lean towards the edges of the rules."""

from tilesat.costmodel.algebra import ceil_div
from tilesat.costmodel.tensix import FIDELITIES, TILE, divisors
from tilesat.costmodel.ttnn.work import Work

DTYPES = ("bf16", "bf16", "bf16", "bfp8_b", "bfp4_b", "fp32")


def size(rng):
    tiles = rng.choice(
        [1, rng.randint(1, 8), rng.randint(1, 64), rng.randint(1, 256), 2 ** rng.randint(1, 8)]
    )
    return TILE * tiles - rng.choice([0, 0, rng.randint(0, TILE - 1)])


def problem_cells(rng):
    cells = {name: size(rng) for name in "mkn"}
    cells |= {name: rng.choice(DTYPES) for name in ("dtype", "b_dtype", "out_dtype")}
    cells |= {name: int(rng.random() < 0.25) for name in ("trans_a", "trans_b", "bias")}
    if rng.random() < 0.3:
        cells |= {"batch": rng.choice([2, 3, 8]), "m": min(cells["m"], 1024)}
        cells |= rng.choice([{}, {"fuse_batch": 1}, {"shared_b": 1}])
    if rng.random() < 0.5:
        cells["fidelity"] = rng.choice(FIDELITIES)
        cells |= {name: rng.randint(0, 1) for name in ("fp32_dest_acc", "packer_l1_acc")}
    return cells


def config_cells(rng, problem):
    """A config that is likely to be legal; a third of the time, with one size moved a little."""
    cells = _multicast_cells(rng, problem)
    if rng.random() < 1 / 3:
        name = rng.choice([name for name in cells if name not in ("config_kind", "transpose_mcast")])
        cells[name] = max(1, rng.choice([cells[name] - 1, cells[name] + 1, cells[name] * 2]))
    return cells


def _multicast_cells(rng, problem):
    work, kind = Work.of(problem), rng.choice(["2d", "1d_mcast_in0", "1d_mcast_in1"])
    columns, rows = (rng.choice([side, rng.randint(1, side)]) for side in problem.chip.grid)
    transposed = kind == "2d" and rng.random() < 0.3
    cores_m, cores_n = {
        "2d": (columns, rows) if transposed else (rows, columns),
        "1d_mcast_in0": (1, columns * rows),
        "1d_mcast_in1": (columns * rows, 1),
    }[kind]
    per_core_m, height, subblock_h = _nested_sizes(rng, work.mt, cores_m, work.register_tiles)
    per_core_n, width, subblock_w = _nested_sizes(rng, work.nt, cores_n, work.register_tiles // subblock_h)
    return {
        "config_kind": kind,
        "grid_x": columns,
        "grid_y": rows,
        "in0_block_w": rng.choice(divisors(work.kt)),
        "per_core_M": per_core_m,
        "per_core_N": per_core_n,
        "out_block_h": height,
        "out_block_w": width,
        "out_subblock_h": subblock_h,
        "out_subblock_w": subblock_w,
        "transpose_mcast": int(transposed),
    }


def _nested_sizes(rng, tiles, cores, longest_subblock):
    """A core's share of an axis, a block that divides it, and a subblock that divides that."""
    share = ceil_div(tiles, cores) + rng.choice([0, 0, 0, rng.randint(1, 4)])
    block = rng.choice([divisor for divisor in divisors(share) if divisor <= 32])
    return share, block, rng.choice([divisor for divisor in divisors(block) if divisor <= longest_subblock])

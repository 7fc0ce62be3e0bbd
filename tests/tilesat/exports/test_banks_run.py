"""Seeded banks, read as the 910B's kernel reads them. Nothing here uses the rules or the exporter's sums."""

import json
import random
from collections import Counter
from itertools import pairwise

import pytest

import tilesat

L1_BYTES = 512 * 1024
BASIC, SINGLE_CORE_SPLIT_K, DETERMINISTIC_SPLIT_K = 0, 2, 3


def steps_outside_their_load(k, tiling):
    """The loop fetches once for each run of the smaller step, and reads the whole run from that fetch."""
    steps = range(len(range(0, k, tiling["baseK"])))
    load_steps, outside = (tiling["stepKa"], tiling["stepKb"]), []
    for first in steps[:: min(load_steps)]:
        for length in load_steps:
            in_l1 = steps[first - first % length :][:length]
            outside += [step for step in steps[first : first + min(load_steps)] if step not in in_l1]
    return outside


def overlapping_slabs(m, n, tiling):
    """A core has two slots in the workspace, which its slabs take in turn, and the next core's follow."""
    height, width = tiling["singleCoreM"], tiling["singleCoreN"]
    slabs = [
        (min(height, m - top), min(width, n - left))
        for top in range(0, m, height)
        for left in range(0, n, width)
    ]
    floats = max(rows * (columns if width == n else columns + -columns % 64) for rows, columns in slabs)
    starts = [slot * height * width for slot in range(2 * tiling["usedCoreNum"])]
    return [start for start, following in pairwise(starts) if start + floats > following]


def check_rectangles(row, key, tiling):
    """With one rectangle of C each, the cores cover the largest call that has this key."""
    down = len(range(0, key["m"], tiling["singleCoreM"]))
    across = len(range(0, key["n"], tiling["singleCoreN"]))
    assert down * across <= tiling["usedCoreNum"], row
    assert tiling["l2MTileCnt"] * tiling["l2MTileBlock"] == down, row
    assert tiling["l2NTileCnt"] * tiling["l2NTileBlock"] == across, row
    assert tiling["singleCoreM"] % 16 == tiling["singleCoreN"] % 16 == 0, row
    assert tiling["singleCoreK"] < row["k"], row


def check(row, entry):
    """The kind of the entry, once it has passed."""
    tiling, element_bytes = entry["knowledge"], 4 if row["dtype"] == "fp32" else 2
    assert steps_outside_their_load(row["k"], tiling) == [], row
    blocks = tiling["depthA1"] * tiling["baseM"] + tiling["depthB1"] * tiling["baseN"]
    assert blocks * tiling["baseK"] * element_bytes + row["bias"] * tiling["baseN"] * 4 <= L1_BYTES, row
    if tiling["tilingEnable"] == BASIC:
        # The largest k of the key.
        assert tiling["singleCoreK"] == row["k"] == entry["info_dict"]["k"], row
        return "equal steps" if tiling["stepKa"] == tiling["stepKb"] else "unequal steps"
    assert (tiling["baseM"], tiling["baseN"], tiling["baseK"] * element_bytes) == (128, 128, 256), row
    assert (
        tiling["singleCoreK"] == tiling["baseK"] * tiling["stepKa"] == tiling["baseK"] * tiling["stepKb"]
    ), row
    for depth, across, along in (("depthA1", "stepM", "stepKa"), ("depthB1", "stepN", "stepKb")):
        assert tiling[depth] / (tiling[across] * tiling[along]) in (1, 2), row
    if tiling["tilingEnable"] == SINGLE_CORE_SPLIT_K:
        check_rectangles(row, entry["info_dict"], tiling)
        return "single-core split-K"
    assert tiling["tilingEnable"] == DETERMINISTIC_SPLIT_K, row
    assert overlapping_slabs(row["m"], row["n"], tiling) == [], row
    return "split-K, unaligned n" if row["n"] % 16 else "split-K"


def seeded_shape(rng, is_long):
    def size(bits):
        return rng.choice([rng.randint(1, 2 ** rng.randint(4, bits)), 2 ** rng.randint(4, bits)])

    k = rng.randint(8192, 131072) if is_long else 16 * rng.randint(1, 900)
    shape = {
        "m": size(10 if is_long else 13),
        "k": k - k % rng.choice([1, 16]),
        "n": size(10 if is_long else 13),
    }
    shape |= {name: int(rng.random() < 0.3) for name in ("trans_a", "trans_b", "bias")}
    chip = {"hw": rng.choice(["ascend-910b1", "ascend-910b3", "ascend-910b4"]), "kernel": "matmul-v3"}
    return shape | chip | {"dtype": rng.choice(["fp16", "bf16", "fp32"])}


def seeded_plan(rng, row, is_long):
    """Many are illegal, in the ways that the checks above would see."""
    plan = {"usedCoreNum": rng.randint(2, 20), "dbL0C": 1, "l1BufferNum": 2, "unit_flag": int(not is_long)}
    if is_long:
        held, step = rng.choice(["stepM", "stepN"]), rng.randint(1, 4)
        plan |= {"strategy": "deterministic_split_k", "baseM": rng.choice([64, 128, 128, 128]), "baseN": 128}
        plan |= {"baseK": 64 if row["dtype"] == "fp32" else 128, "stepKa": step, "stepKb": step}
        return plan | {"stepM": 1, "stepN": 1, held: rng.randint(1, 4)}
    plan |= {"strategy": "basic", "mTailCnt": 1, "nTailCnt": 1, "output": "direct", "skSingleCoreK": row["k"]}
    plan |= {name: rng.choice([16, 32, 48, 64, 128]) for name in ("baseM", "baseN", "baseK")}
    return plan | {name: rng.choice([1, 2, 3, 4, 8, 10, 19]) for name in ("stepKa", "stepKb")}


def checked_banks(count, *, solved):
    rng, kinds = random.Random(0), Counter()
    while kinds.total() < count:
        is_long = rng.random() < 0.5
        row = seeded_shape(rng, is_long)
        bank = tilesat.export([row if solved else row | seeded_plan(rng, row, is_long)], "bank").content
        kinds.update(check(row, json.loads(line)) for line in bank.splitlines())
    return kinds


def test_500_banks_of_any_plans_that_the_export_accepts():
    kinds = checked_banks(500, solved=False)
    assert min(kinds[kind] for kind in ("unequal steps", "split-K", "split-K, unaligned n")) >= 50


def test_banks_of_single_core_split_k_plans():
    rng, kinds = random.Random(0), Counter()
    strategy = {"strategy": "single_core_split_k"}
    for number in range(200):
        row = seeded_shape(rng, is_long=rng.random() < 0.5) | strategy
        # The first few are left to the search.
        plan = seeded_plan(rng, row, is_long=True) | strategy if number >= 10 else {}
        bank = tilesat.export([row | plan], "bank").content
        kinds.update(check(row, json.loads(line)) for line in bank.splitlines())
    assert set(kinds) == {"single-core split-K"} and kinds.total() >= 50


def test_banks_of_the_best_plans():
    assert len(checked_banks(20, solved=True)) >= 3


def test_the_walk_finds_the_steps_that_straddle_two_loads():
    assert steps_outside_their_load(3584, {"baseK": 64, "stepKa": 19, "stepKb": 10}) == [19, 38, 39]


@pytest.mark.parametrize(("width", "overlaps"), [(32, True), (64, False)])
def test_a_slab_that_is_narrower_than_its_padded_rows_is_seen(width, overlaps):
    tiling = {"singleCoreM": 384, "singleCoreN": width, "usedCoreNum": 20}
    assert bool(overlapping_slabs(1000, 24, tiling)) == overlaps

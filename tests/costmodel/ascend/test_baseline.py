import csv
import random
import statistics
from contextlib import suppress
from importlib.resources import files

import pytest

from support.ascend_plans import measured_rows
from tilesat.batches.solving import baseline_of, best_of
from tilesat.costmodel.ascend.baseline_block import Block, block_count
from tilesat.costmodel.ascend.dtypes import INPUT_TYPES
from tilesat.costmodel.ascend.plan import TEMPLATE_LABELS
from tilesat.costmodel.problem import UnsupportedError
from tilesat.hwprofiles.loader import load_profile
from tilesat.tables.queries import read_query

VENDOR_FILE = files("tilesat.hwprofiles") / "vendor" / "matmul-v3-tilings.csv"
PROFILES = {name: load_profile(name) for name in ("ascend-910b3", "ascend-910c", "ascend-950pr")}


def baseline(chip="ascend-910b3", **cells):
    return baseline_of(read_query({"kernel": "matmul-v3", **cells}, load_profile(chip)).problem)


def test_it_is_priced_like_the_vendor_tilers_choices():
    differences = []
    for row in csv.DictReader(VENDOR_FILE.read_text(encoding="utf-8").splitlines()):
        query = read_query(row, PROFILES[row["hw"]])
        vendor_ps = query.target.time_ps(query.problem, query.stated_plan)
        differences.append(abs(baseline_of(query.problem).time_ps / vendor_ps - 1))
    assert len(differences) == 306 and statistics.median(differences) <= 0.05
    assert sum(difference <= 0.2 for difference in differences) >= 0.95 * len(differences)


def test_it_is_priced_like_the_910bs_stock_operator_was_timed():
    rows = [row for name, row in measured_rows("operators/ascend.csv").items() if name.startswith("stock-")]
    ratios = [baseline(**{**row, "chip": row["hw"]}).time_us / float(row["measured_us"]) for row in rows]
    assert statistics.median(ratios) == pytest.approx(1, abs=0.05)
    assert sum(abs(ratio - 1) <= 0.2 for ratio in ratios) >= 65


def test_it_keeps_the_910bs_output_rows_aligned():
    assert baseline(m=21504, k=176, n=640, trans_b=1).plan.baseN == 256


def seeded_queries(count):
    rng = random.Random(0)

    def size():
        return rng.choice([int(2 ** rng.uniform(0, 15)), 16 * int(2 ** rng.uniform(0, 10))])

    for _ in range(count):
        row = {"m": size(), "k": size(), "n": size(), "dtype": rng.choice(list(INPUT_TYPES))}
        row |= {flag: rng.random() < 0.4 for flag in ("trans_a", "trans_b", "bias")}
        row["kernel"] = rng.choice(["matmul-v3", "matmul-api", "catlass"])
        row["b_layout"] = rng.choice(["nd", "nz"])
        if row["kernel"] == "matmul-api":
            row["template"] = rng.choice(TEMPLATE_LABELS)
        row |= rng.choice([{}, {}, {"batch": 5}, {"group_rows": f"{row['m']};0;{rng.randint(1, row['m'])}"}])
        with suppress(UnsupportedError):
            yield read_query(row, rng.choice(list(PROFILES.values())))


def test_it_states_a_whole_legal_plan_wherever_there_is_one():
    for query in seeded_queries(500):
        assert query.pinning(query.target.baseline(query.problem)).stated_plan
        assert baseline_of(query.problem) or best_of(query) is None, query.problem


@pytest.mark.parametrize("chip", PROFILES)
@pytest.mark.parametrize(("m", "n"), [(1, 5120), (32, 6144), (300, 3000), (1024, 1024)])
def test_it_fills_the_cores(chip, m, n):
    found = baseline(chip, m=m, k=2048, n=n, trans_b=1)
    problem = found.query.problem
    blocks = block_count(problem, Block(found.plan.baseM, found.plan.baseN))
    assert found.cores >= 0.85 * problem.chip.cores and -blocks % problem.chip.cores <= 4


def test_a_large_matmul_gets_the_plan_that_the_vendor_recommends():
    plan = baseline(m=8192, k=8192, n=8192).plan
    assert (plan.baseM, plan.baseN, plan.baseK, plan.stepKa, plan.stepKb) == (128, 256, 64, 8, 4)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({}, ("basic", 256, 256, 1, 1)),
        ({"chip": "ascend-910b1", "kernel": "matmul-api"}, ("basic", 128, 256, 1, 1)),
        # Sixteen usual blocks would leave half of the cores idle, and CATLASS has no StreamK.
        ({"m": 100}, ("streamk", 112, 256, 1, 1)),
        ({"m": 100, "kernel": "catlass"}, ("basic", 112, 128, 2, 0)),
        (
            {"m": 100, "n": 8, "chip": "ascend-910b3", "kernel": "catlass", "dtype": "int8"},
            ("basic", 32, 32, 2, 0),
        ),
        ({"m": 480, "k": 64, "kernel": "matmul-api", "template": "basic-block"}, ("basic", 240, 256, 1, 0)),
        ({"kernel": "matmul-api", "template": "special-mdl"}, ("basic", 256, 128, 1, 0)),
    ],
)
def test_it_takes_the_block_and_the_overlaps_that_the_kernel_allows(cells, expected):
    found = baseline(**{"chip": "ascend-950pr", "m": 4096, "k": 4096, "n": 4096, **cells}).plan_cells
    assert tuple(found[name] for name in ("strategy", "baseM", "baseN", "dbL0C", "unit_flag")) == expected


@pytest.mark.parametrize(
    ("chip", "strategy"), [("ascend-910b3", "deterministic_split_k"), ("ascend-950pr", "streamk")]
)
def test_a_long_k_with_a_tiny_output_is_split(chip, strategy):
    assert baseline(chip, m=32, k=102400, n=16).plan_cells["strategy"] == strategy


@pytest.mark.parametrize("override", ["l0c_bytes=32768", "l1_bytes=65536", "l0b_bytes=8192", "cores=1"])
@pytest.mark.parametrize("shape", [{"m": 4096, "k": 4096, "n": 4096}, {"m": 32, "k": 65536, "n": 32}])
def test_it_shrinks_to_a_smaller_chip(override, shape):
    assert baseline(f"ascend-910b3@{override}", **shape)


@pytest.mark.parametrize(
    ("cells", "strategy"),
    [
        ({"m": 1, "k": 8192, "n": 256}, "deterministic_split_k"),
        ({"m": 1, "k": 7168, "n": 256}, "basic"),
        ({"m": 1, "k": 8192, "n": 256, "trans_b": 1}, "basic"),
        ({"m": 64, "k": 6144, "n": 64, "trans_b": 1}, "deterministic_split_k"),
        ({"m": 2048, "k": 27392, "n": 2048}, "single_core_split_k"),
        ({"m": 2048, "k": 27392, "n": 256}, "deterministic_split_k"),
        ({"m": 2048, "k": 27264, "n": 2048}, "basic"),
        ({"m": 2048, "k": 27392, "n": 2048, "dtype": "fp32"}, "basic"),
    ],
)
def test_it_splits_k_where_the_910bs_stock_tiler_does(cells, strategy):
    assert baseline(**cells).plan_cells["strategy"] == strategy


def test_it_cuts_a_plain_b_at_half_lines_of_l2():
    assert baseline(m=32768, k=1536, n=384).plan.baseN == 256

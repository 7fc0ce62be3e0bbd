"""The pictures of the TT-NN families show the cores that their plans use."""

from functools import cache

import pytest

from support.ttnn import best, problem
from tilesat.reports.drawing import palette
from tilesat.reports.drawing.marks import WIDTH, Box, Lines, Text
from tilesat.reports.drawing.pictures import pictures_of

WIDE = {"in0_mem": "l1_width_sharded", "out_mem": "l1_width_sharded"}
CASES = {
    "dram_sharded": (
        {"m": 32, "k": 2048, "n": 3072, "in1_mem": "any", **WIDE},
        {"config_kind": "dram_sharded", "num_workers_per_dram_bank": 3, "in0_shard_cores": 16},
    ),
    "idle banks": (
        {"m": 1, "k": 64, "n": 64, "hw": "wormhole-n150", "in1_mem": "dram_width_sharded", **WIDE},
        {},
    ),
    "width": ({"m": 32, "k": 2048, "n": 256, **WIDE}, {"in0_shard_cores": 32}),
    "block": (
        {"m": 512, "k": 1024, "n": 512, "in0_mem": "l1_block_sharded"},
        {"per_core_M": 4, "in0_shard_cores": 16, "transpose_mcast": 1},
    ),
    "height": (
        {"m": 4096, "k": 64, "n": 64, "in0_mem": "l1_height_sharded"},
        {"config_kind": "1d_mcast_in1"},
    ),
    "reuse": (
        {"m": 64, "k": 64, "n": 64, "batch": 300},
        {"config_kind": "reuse", "per_core_M": 2, "grid_x": 11, "grid_y": 10},
    ),
    "minimal": ({"m": 2048, "k": 512, "n": 1024, "op": "minimal"}, {}),
}


@cache
def drawn(name):
    cells, pins = CASES[name]
    result = best(problem(**cells), **pins)
    (picture,) = pictures_of(result)
    return result, picture


def labels(name):
    return [mark.text for mark in drawn(name)[1].layers[1] if isinstance(mark, Text)]


@pytest.mark.parametrize("name", CASES)
def test_every_mark_lies_in_the_picture(name):
    result, picture = drawn(name)
    marks = [mark for layer in picture.layers for mark in layer]
    points = [(mark.x, mark.y) for mark in marks if isinstance(mark, Text)]
    points += [(mark.x + mark.width, mark.y + mark.height) for mark in marks if isinstance(mark, Box)]
    for lines in (mark for mark in marks if isinstance(mark, Lines)):
        points += zip(lines.ends[::2], lines.ends[1::2], strict=True)
    assert all(0 <= x <= WIDTH and 0 <= y <= picture.height for x, y in points)
    assert f"on {result.cores} of" in picture.title


@pytest.mark.parametrize("name", ["dram_sharded", "idle banks"])
def test_each_worker_stands_beside_a_bank(name):
    result, picture = drawn(name)
    assert (
        sum(isinstance(mark, Box) and mark.fill == palette.BLUE for mark in picture.layers[1]) == result.cores
    )


@pytest.mark.parametrize("name", ["dram_sharded", "width", "block"])
def test_each_shard_of_a_is_marked(name):
    assert sum(label in ("A", "AB") for label in labels(name)) == CASES[name][1]["in0_shard_cores"]


def test_the_cores_of_reuse_have_every_block_between_them():
    assert (sum(map(int, labels("reuse"))), len(labels("reuse"))) == (300, 110)


def test_the_caption_says_where_the_tensors_lie():
    assert "each holds its own A. A is height-sharded in L1." in drawn("height")[1].caption

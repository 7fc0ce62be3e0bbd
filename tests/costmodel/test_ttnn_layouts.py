"""The rules of sharded layouts and of the other config classes. Every verdict and size is the library's own,
or follows from its kernels."""

import pytest

import tilesat
from support.ttnn import TARGET, profile
from tilesat.costmodel.problem import UnsupportedError
from tilesat.tables.queries import read_query

WIDTH, HEIGHT, BLOCK = "l1_width_sharded", "l1_height_sharded", "l1_block_sharded"
BANKS, L1 = "dram_width_sharded", "l1_interleaved"
ALL_FIXES = {"ttnn_release": "0.81.1"}
ONE_TILE_SUBBLOCK = {"out_subblock_h": 1, "out_subblock_w": 1}


def shape(mt, kt, nt):
    return {"m": 32 * mt, "k": 32 * kt, "n": 32 * nt, "b_dtype": "bfp8_b"}


def multicast(kind, grid, k_block, per_core, block=None):
    names = ("grid_x", "grid_y", "in0_block_w", "per_core_M", "per_core_N", "out_block_h", "out_block_w")
    sizes = dict(zip(names, (*grid, k_block, *per_core, *(block or per_core)), strict=True))
    return {"config_kind": kind, "transpose_mcast": 0, **sizes, **ONE_TILE_SUBBLOCK}


# Each of these is legal.
TWO_D = shape(4, 16, 16) | multicast("2d", (4, 2), 2, (2, 4))
WIDE = (
    shape(1, 16, 16) | multicast("1d_mcast_in0", (8, 1), 2, (1, 2)) | {"in0_mem": WIDTH, "in0_shard_cores": 4}
)
TALL = (
    shape(8, 4, 2) | multicast("1d_mcast_in1", (4, 1), 4, (2, 2)) | {"in0_mem": HEIGHT, "in0_shard_cores": 4}
)
BLOCKS = TWO_D | {"in0_mem": BLOCK, "in0_shard_cores": 4}
DECODE = shape(1, 16, 136) | {
    **{"in0_mem": WIDTH, "in1_mem": BANKS, "out_mem": WIDTH, "config_kind": "dram_sharded"},
    **{
        "in0_block_w": 2,
        "per_core_M": 1,
        "per_core_N": 4,
        "num_workers_per_dram_bank": 1,
        "in0_shard_cores": 4,
    },
}
REUSE = shape(4, 4, 2) | {
    **{"batch": 4, "config_kind": "reuse", "grid_x": 4, "grid_y": 2, "in0_block_w": 2},
    **{"per_core_M": 2, "per_core_N": 2, **ONE_TILE_SUBBLOCK},
}
MINIMAL = shape(8, 16, 16) | {
    **{"config_kind": "minimal", "grid_x": 4, "grid_y": 2, **ONE_TILE_SUBBLOCK},
    **{"M_block_size": 3, "K_block_size": 5, "N_block_size": 7},
}
TWO_WORKERS = DECODE | {"n": 32 * 48, "in0_block_w": 1, "num_workers_per_dram_bank": 2}


def query_of(cells):
    return read_query({"kernel": "ttnn", **cells}, profile(cells.get("hw", "blackhole-p150a-140")))


def broken_names(cells):
    query = query_of(cells)
    return [breach.split(":")[0] for breach in query.breaches(query.stated_plan)]


@pytest.mark.parametrize(
    ("rule", "cells"),
    [
        ("layouts", WIDE | {"in1_mem": BANKS}),
        ("kind for in1_mem", WIDE | {"in0_mem": L1, "in0_shard_cores": None, "in1_mem": BANKS}),
        ("kind for out_mem", TWO_D | {"out_mem": HEIGHT, "per_core_N": 16, "out_block_w": 16}),
        ("shard height", WIDE | {"per_core_M": 2, "out_block_h": 2}),
        ("shard width", WIDE | {"in0_block_w": 8}),
        ("shard grid", WIDE | {"in0_shard_cores": 16, "in0_block_w": 1}),
        ("shard rows", TALL | {"in0_shard_cores": 41}),
        ("shard count", TALL | {"in0_shard_cores": 3}),
        ("shard count", BLOCKS | {"in0_shard_cores": 5}),
        ("shard rectangle", BLOCKS | {"in0_shard_cores": 32, "in0_block_w": 1}),
        ("height shards in 2d", TWO_D | {"in0_mem": HEIGHT, "in0_shard_cores": 2}),
        ("output width", TALL | {"out_mem": HEIGHT, "per_core_N": 3, "out_block_w": 3}),
        ("output block", TWO_D | {"out_mem": BLOCK, "out_block_w": 2} | ALL_FIXES),
        ("one output block", TWO_D | {"out_mem": BLOCK, "out_block_h": 1}),
        ("output subblock", TWO_D | {"out_mem": BLOCK, "out_subblock_h": 2}),
        ("sharded batch", BLOCKS | {"batch": 2, "shared_b": 1}),
        ("upright B", TWO_D | {"in1_mem": BANKS, "transpose_mcast": 1, "grid_y": 4}),
        ("whole width", TWO_D | {"in1_mem": BANKS, "out_block_w": 2}),
        (
            "bank width",
            TWO_D | {"in1_mem": BANKS, "per_core_N": 1, "out_block_w": 1, "n": 32 * 9, "grid_x": 9},
        ),
        ("row blocks in 1d", TALL | {"out_block_h": 1}),
        ("K block across shards", DECODE | {"in0_block_w": 8}),
        ("workers and release", TWO_WORKERS | {"ttnn_release": "0.77.0"}),
        ("workers and release", TWO_WORKERS | {"n": 32 * 2400, "per_core_N": 20}),
        ("sharded batch of B", TWO_D | {"in1_mem": BANKS, "batch": 2}),
        ("whole height", TWO_D | {"in1_mem": WIDTH, "in0_block_w": 16, "out_block_h": 1}),
        ("whole K", TWO_D | {"in1_mem": WIDTH}),
        ("bias before activation", TWO_D | {"batch": 2, "bias": 1, "fused_activation": "silu"}),
        ("one row", DECODE | {"m": 33}),
        ("in1_mem", DECODE | {"in1_mem": "dram_interleaved"}),
        ("shard count", DECODE | {"k": 32 * 14}),
        ("empty shards", DECODE | {"in0_shard_cores": 9}),
        ("shard width", DECODE | {"k": 32 * 12}),
        ("output cores", DECODE | {"per_core_N": 1}),
        ("worker width", DECODE | {"num_workers_per_dram_bank": 2}),
        ("workers", TWO_WORKERS | {"hw": "wormhole-n150"}),
        ("free cores", TWO_WORKERS | {"k": 32 * 122, "in0_shard_cores": 122}),
        ("idle worker", TWO_WORKERS | {"n": 32 * 15, "per_core_N": 5}),
        ("own B", REUSE | {"shared_b": 1}),
        ("whole N", REUSE | {"per_core_N": 1}),
        ("whole blocks", REUSE | {"per_core_M": 12}),
        ("subblock in a product", REUSE | {"per_core_M": 8, "out_subblock_h": 8}),
        ("split products", REUSE | {"grid_y": 1}),
        ("shard width", REUSE | {"in0_mem": HEIGHT}),
        ("shard height", REUSE | {"in1_mem": HEIGHT}),
        (
            "L1 for the bias",
            REUSE
            | {
                "batch": 3000,
                "per_core_M": 4,
                "n": 256,
                "per_core_N": 8,
                "bias": 1,
                "out_mem": L1,
                "out_dtype": "bfp8_b",
            },
        ),
        ("one B", MINIMAL | {"batch": 2}),
        ("no transpose", MINIMAL | {"trans_b": 1}),
        ("small grid", MINIMAL | {"grid_y": 1}),
        ("op", TWO_D | {"op": "minimal"}),
    ],
)
def test_each_rule_refuses_alone(rule, cells):
    assert broken_names(cells) == [rule]


@pytest.mark.parametrize(
    "cells",
    [
        TALL | {"in0_shard_cores": 40},
        BLOCKS | {"in0_shard_cores": 3},
        *(TWO_WORKERS | {"n": 32 * 15, "per_core_N": width} for width in (1, 4)),
    ],
)
def test_the_legal_neighbours_of_refused_configs(cells):
    assert broken_names(cells) == []


@pytest.mark.parametrize(
    ("cells", "buffer_bytes", "tensor_bytes"),
    [
        (TWO_D | {"in1_mem": BANKS}, 50176, 0),
        (TWO_D | {"in0_mem": L1, "out_mem": L1}, 50176, 2 * 2048),
        (BLOCKS | {"out_mem": BLOCK}, 33792, (16 + 8) * 2048),
        (BLOCKS | {"out_mem": BLOCK, "out_block_h": 1} | ALL_FIXES, 8192 + 17408 + 8192, (16 + 8) * 2048),
        (WIDE | {"k": 32 * 14}, 20992, 4 * 2048),
        (TALL, 8704 + 8192, 8 * 2048),
        (TALL | {"in0_block_w": 2}, 8704 + 8192 + 8 * 2048, 8 * 2048),
        (DECODE, 156032, 8 * 2048),
        (DECODE | {"in0_block_w": 8} | ALL_FIXES, 513536 + 8 * 2048, 8 * 2048),
        (TWO_WORKERS | {"k": 32 * 121, "in0_shard_cores": 121} | ALL_FIXES, 4096 + 9792 + 6144, 5 * 2048),
        (REUSE, 33280, 0),
        (REUSE | {"grid_y": 1, **ALL_FIXES}, 33280, 0),
        (
            REUSE | {"per_core_M": 4, "in0_block_w": 4, "in0_mem": HEIGHT, "in1_mem": HEIGHT},
            16384,
            32768 + 8704,
        ),
        (MINIMAL, 61440 + 76160 + 86016 + 43008, 0),
    ],
)
def test_buffers_and_tensors_fill_l1_to_the_byte(cells, buffer_bytes, tensor_bytes):
    query = query_of(cells)
    cost = TARGET.cost(query.problem, query.stated_plan)
    assert (cost.cells["l1_bytes"], cost.cells["l1_tensor_bytes"]) == (buffer_bytes, tensor_bytes)
    spare_bytes = 1_461_120 - buffer_bytes - tensor_bytes
    assert broken_names(cells | {"l1_reserved": spare_bytes}) == []
    assert broken_names(cells | {"l1_reserved": spare_bytes + 1}) == ["L1"]


def test_a_transposed_shard_is_unsupported():
    with pytest.raises(UnsupportedError, match="trans_b"):
        query_of(TWO_D | {"in1_mem": BANKS, "trans_b": 1})


def solved(**cells):
    (row,) = tilesat.solve(hw="blackhole-p150a-140", kernel="ttnn", **cells).rows
    return row


def test_the_minimal_kind_implies_its_op():
    assert solved(**shape(8, 8, 8), pins={"config_kind": "minimal"})["op"] == "minimal"


def test_a_row_names_the_layout_that_was_chosen_for_its_weight():
    row = solved(**shape(1, 128, 448), in0_mem=WIDTH, in1_mem="any", out_mem=WIDTH)
    assert (row["config_kind"], row["in1_mem"]) == ("dram_sharded", BANKS)


def test_shards_that_a_row_leaves_open_are_filled_in():
    row = {name: cell for name, cell in WIDE.items() if name != "in0_shard_cores"}
    judged = tilesat.evaluate([row], hw="blackhole-p150a-140", kernel="ttnn")
    assert (judged["status"][0], judged["in0_shard_cores"][0]) == ("legal", 8)


def test_only_the_family_that_is_meant_says_why_there_is_no_plan():
    reason = solved(**shape(2, 2, 2), batch=2, op="minimal")["reason"]
    assert reason == "one B: minimal folds a batch into M, so it needs shared_b=1"


@pytest.mark.parametrize("layout", [L1, BLOCK])
def test_tensors_that_no_config_could_hold_are_named_as_the_cause(layout):
    # Two tensors of 256 x 256 tiles on 130 cores.
    assert solved(**shape(256, 256, 256), in0_mem=layout, out_mem=layout)["reason"] == (
        f"tensors in L1: even spread over the whole chip, they take {2 * 505 * 2048} B of each core; "
        "a core has 1461120 B"
    )


def test_padding_n_for_a_second_worker_is_suggested():
    query = query_of(DECODE | ALL_FIXES)
    assert [each.label for each in TARGET.what_ifs(query.problem, query.stated_plan)] == ["padding n to 4608"]

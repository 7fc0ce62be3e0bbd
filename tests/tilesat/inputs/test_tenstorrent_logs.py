import math

import pytest

import tilesat
from support.sources import SAMPLES, csv_rows, read, said, sizes
from tilesat.hwprofiles.errors import InputError
from tilesat.hwprofiles.loader import load_profile

OPS_PERF = csv_rows(SAMPLES / "tt_ops_perf_two_devices.csv")
MATMUL_2D = OPS_PERF[1]


def with_attributes(*replacements):
    attributes = MATMUL_2D["ATTRIBUTES"]
    for old, new in replacements:
        assert old in attributes
        attributes = attributes.replace(old, new)
    return MATMUL_2D | {"ATTRIBUTES": attributes}


def with_sizes(row, **cells):
    return row | {f"{name}_PAD[LOGICAL]": f"{size}[{size}]" for name, size in cells.items()}


def test_a_program_config_becomes_plan_and_option_columns():
    configured, minimal, default = read(OPS_PERF).rows
    assert (
        configured.items()
        >= {
            **{"hw": "blackhole-p150a@grid=11x10", "kernel": "ttnn", "in1_mem": "dram_interleaved"},
            **{"fidelity": "HiFi2", "fp32_dest_acc": 0, "packer_l1_acc": 1},
            **{"config_kind": "2d", "grid_x": 9, "grid_y": 8, "in0_block_w": 4, "transpose_mcast": 0},
            **{"per_core_M": 2, "per_core_N": 16, "out_block_h": 2, "out_block_w": 16},
            **{"out_subblock_h": 2, "out_subblock_w": 4},
        }.items()
    )
    assert (minimal["config_kind"], default["config_kind"]) == ("minimal", "default")


@pytest.mark.parametrize(
    ("replacements", "cells"),
    [
        (
            [("CastProgram", "Cast1DProgram"), ("transpose_mcast=0", "mcast_in0=1")],
            {"config_kind": "1d_mcast_in0"},
        ),
        (
            [("CastProgram", "Cast1DProgram"), ("transpose_mcast=0", "mcast_in0=false")],
            {"config_kind": "1d_mcast_in1"},
        ),
        ([("CastProgram", "CastDRAMShardedProgram")], {"config_kind": "dram_sharded"}),
        ([("transpose_mcast=0", "transpose_mcast=true")], {"transpose_mcast": 1}),
        ([("x=9", "x=" + "9" * 5000)], {"grid_x": None}),
        ([("(x=9;y=8)", "11-10")], {"grid_x": 11, "grid_y": 10}),
        ([("out_block_h=2;out_block_w=16;", ""), ("per_core_M=2", "per_core_M=4")], {"out_block_h": 4}),
        ([("fp32_dest_acc_en=0", "fp32_dest_acc_en=1")], {"fp32_dest_acc": 1}),
    ],
)
def test_other_program_configs_are_rows_of_their_own(replacements, cells):
    _, other = read([MATMUL_2D, with_attributes(*replacements)]).rows
    assert other.items() >= cells.items()


def test_a_batch_that_shares_its_weight_is_marked_as_fused():
    (row,) = read([with_sizes(MATMUL_2D, INPUT_0_Z=4, OUTPUT_0_Z=4)]).rows
    assert (row["m"], row["batch"], row["fuse_batch"]) == (512, 4, 1)


@pytest.mark.parametrize(("m", "folded"), [(512, 2048), (1, 128)])
def test_minimal_matmul_is_marked_and_folds_its_batch_into_m(m, folded):
    batched = with_sizes(MATMUL_2D, INPUT_0_Z=4, OUTPUT_0_Z=4, INPUT_0_Y=m, OUTPUT_0_Y=m)
    report = {"OP Code": f"MinimalMatmulOp b={{4}} x {m} x 64 x 32", "Device Time": "5"}
    for log in (batched | {"OP CODE": "MinimalMatmulOp", "ATTRIBUTES": ""}, report):
        (row,) = read([log]).rows
        assert (row["op"], row["m"], row["batch"]) == ("minimal", folded, 1)


def device_grid(arch, workers, log=MATMUL_2D | {"ATTRIBUTES": ""}):
    (row,) = read([log | {"DEVICE ARCH": arch, "AVAILABLE WORKER CORE COUNT": workers}]).rows
    return load_profile(row["hw"]).chips["ttnn"].grid


@pytest.mark.parametrize(("arch", "most"), [("blackhole", 130), ("wormhole_b0", 64)])
def test_the_grid_never_has_more_cores_than_the_logged_device(arch, most):
    for workers in range(1, 150, 3):
        assert 0.8 * min(workers, most) <= math.prod(device_grid(arch, workers)) <= min(workers, most)


def test_the_grids_of_known_devices_and_one_that_holds_the_logged_plan():
    known = {20: (5, 4), 64: (8, 8), 110: (11, 10), 120: (12, 10), 130: (13, 10)}
    assert {workers: device_grid("blackhole", workers) for workers in known} == known
    assert device_grid("wormhole_b0", 56.0) == (8, 7)
    assert device_grid("blackhole", 20, with_attributes(("(x=9;y=8)", "(x=10;y=2)"))) == (10, 2)


def test_a_small_device_also_bounds_the_cooperative_driver():
    log = SAMPLES / "tt_ops_perf_20_cores.csv"
    for members, status in ((20, "optimal"), (21, "infeasible")):
        plans = tilesat.batch(log, n=4096, kernel="cooperative", pins={"members": members})
        assert list(plans.status) == [status]


@pytest.mark.parametrize("command", [tilesat.shapes, tilesat.batch])
@pytest.mark.parametrize(
    ("hw", "named"),
    [
        ("blackhole-p150a-140", "blackhole-p150a-140@grid=11x10"),
        ("blackhole-p100a", "blackhole-p100a"),
        ("blackhole-p150a-140@grid=13x10", "blackhole-p150a-140@grid=13x10"),
    ],
)
def test_hw_names_the_card_and_the_log_still_bounds_its_grid(command, hw, named):
    frame = command([MATMUL_2D], hw=hw)
    assert list(frame.hw) == [named]
    assert not any(name.startswith("__") for name in frame.columns)


def test_a_log_that_is_moved_to_another_design_gets_all_its_cores_and_no_timing():
    log = MATMUL_2D | {"DEVICE ARCH": "wormhole_b0", "AVAILABLE WORKER CORE COUNT": "56"}
    frame = tilesat.shapes([log], hw=["wormhole-n300", "blackhole-p150a", "ascend-910b3"])
    assert list(frame.hw) == ["wormhole-n300@grid=8x7", "blackhole-p150a", "ascend-910b3"]
    assert list(frame.measured_us.notna()) == [True, False, False]
    assert list(frame.kernel.notna()) == [True, True, False]


def test_shapes_does_not_put_the_rows_of_several_chips_on_one():
    rows = [{"m": 32, "k": 32, "n": 32, "hw": hw} for hw in ("wormhole-n150", "ascend-910b3")]
    with pytest.raises(InputError, match="several chips"):
        tilesat.shapes(rows, hw="blackhole-p150a")


def test_a_row_that_names_no_architecture_ran_on_the_card_of_the_others():
    untimed = with_sizes(MATMUL_2D, INPUT_0_Y=32, OUTPUT_0_Y=32) | {"DEVICE ARCH": ""}
    assert {row["hw"] for row in read([untimed, MATMUL_2D]).rows} == {"blackhole-p150a@grid=11x10"}


def test_an_unknown_architecture_is_pointed_out():
    assert "'grayskull' is not known" in said(read([MATMUL_2D | {"DEVICE ARCH": "grayskull"}]))


def test_a_stated_transpose_is_held_against_the_shapes():
    stated = with_attributes(("'transpose_b': 'false'", "'transpose_b': 'true'"))
    source = read(
        [with_sizes(stated, INPUT_1_Y=4608, INPUT_1_X=1536), stated, with_sizes(stated, INPUT_1_Y=64)]
    )
    assert sizes(source) == [(512, 1536, 4608)] * 2
    assert [row["trans_b"] for row in source.rows] == [1, 0]
    assert "do not agree (line 3)" in said(source)


def test_old_ops_perf_columns_and_a_bias():
    new = with_sizes(MATMUL_2D | {"OP CODE": "Matmul"}, INPUT_2_Y=32, INPUT_2_X=4608)
    old = {
        name.split("_PAD")[0]: cell.split("[")[0] if "_PAD" in name else cell for name, cell in new.items()
    }
    assert read([old]).rows == read([new]).rows
    assert read([old]).rows[0]["bias"] == 1


def test_a_sparse_matmul_is_a_batch_of_its_active_experts():
    sparse = with_sizes(MATMUL_2D, OUTPUT_0_Z=64, INPUT_2_Y=1, INPUT_2_X=4608) | {"OP CODE": "SparseMatmul"}
    source = read([sparse | {"ATTRIBUTES": "{'nnz': '6'; " + sparse["ATTRIBUTES"][1:]}, sparse])
    assert [(row["batch"], row["bias"], "config_kind" in row) for row in source.rows] == [(6, 0, False)]
    assert "how many experts are active (line 2)" in said(source)
    with pytest.raises(InputError, match="how many experts are active"):
        read([{"OP Code": "SparseMatmul active=?/64 x 32 x 64 x 96", "Device Time": "5"}])


def test_a_signpost_is_no_matmul_whatever_it_is_called():
    assert "skipped 1 row: not a matmul" in said(read([OPS_PERF[0] | {"OP CODE": "Matmul"}, MATMUL_2D]))

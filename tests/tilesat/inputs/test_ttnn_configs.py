"""Every config that a Tenstorrent log states becomes its row's plan, and no op is taken for another."""

import pytest

import tilesat
from support.sources import SAMPLES, csv_rows, read

SAMPLE = SAMPLES / "tt_ops_perf_configs.csv"
DRAM_SHARDED, OLD_DRAM_SHARDED, TWO_D, WIDTH_SHARDED, REUSE, MINIMAL, DEFAULT_MINIMAL, RING = csv_rows(SAMPLE)
RAN = [
    "config_kind=dram_sharded in0_block_w=4 per_core_M=1 per_core_N=2 num_workers_per_dram_bank=2",
    "config_kind=dram_sharded in0_block_w=2 per_core_N=3 num_workers_per_dram_bank=1",
    "config_kind=2d per_core_N=12 in1_mem=dram_width_sharded fused_activation=silu shared_b=1 fuse_batch=0",
    "config_kind=1d_mcast_in0 grid_x=8 grid_y=4 in0_block_w=2 in0_mem=l1_width_sharded",
    "config_kind=reuse grid_x=11 grid_y=10 per_core_M=4 out_subblock_h=2 out_subblock_w=2 shared_b=0",
    "config_kind=minimal grid_y=6 M_block_size=2 K_block_size=4 out_subblock_w=3 fused_activation=gelu",
    "config_kind=minimal grid_x=11 grid_y=10 M_block_size=8 out_subblock_h=2 out_subblock_w=2",
]


def changed(log, old, new):
    assert old in log["ATTRIBUTES"]
    return log | {"ATTRIBUTES": log["ATTRIBUTES"].replace(old, new)}


def test_evaluate_prices_the_config_that_ran():
    frame = tilesat.evaluate(SAMPLE, best=True)
    for (_, row), ran in zip(frame.iterrows(), RAN, strict=False):
        cells = dict(pair.split("=") for pair in ran.split())
        assert {name: str(row[name]) for name in cells} == cells
        assert row.status == "legal"
        assert row.error == pytest.approx(row.time_us / row.measured_us - 1)
        assert row.best_us <= row.time_us
    assert list(frame.status[len(RAN) :]) == ["unsupported"]


@pytest.mark.parametrize(
    ("log", "op"),
    [
        (RING, "gather_in0"),
        (
            changed(WIDTH_SHARDED, "'global_cb': 'std::nullopt'", "'global_cb': 'GlobalCB(size=8)'"),
            "prefetched",
        ),
        (changed(DRAM_SHARDED, "CastDRAMSharded", "CastBatchedDRAMSharded"), "batched_dram_sharded"),
        (changed(TWO_D, "tile_shape={32; 32}", "tile_shape={16; 32}"), "tiny_tiles"),
        (changed(TWO_D, "{'global_cb'", "{'nnz': '2'; 'global_cb'") | {"OP CODE": "SparseMatmul"}, "sparse"),
    ],
)
def test_an_op_that_is_not_modelled_is_unsupported_by_name_in_every_command(log, op):
    for frame in (
        tilesat.evaluate([log], best=True),
        tilesat.batch([log]),
        tilesat.batch(tilesat.batch([log])),
    ):
        assert frame.status[0] == "unsupported"
        assert f"op {op} is" in frame.reason[0]


def test_one_a_against_a_batch_of_b_is_priced():
    frame = tilesat.batch([REUSE | {"INPUT_0_W_PAD[LOGICAL]": "1[1]", "INPUT_0_Z_PAD[LOGICAL]": "1[1]"}])
    assert (frame.status[0], frame.shared_a[0], frame.config_kind[0]) == ("optimal", 1, "1d_mcast_in1")


@pytest.mark.parametrize(
    "printed",
    [
        "BasicUnaryWithParam<float>(op_type=UnaryOpType::RELU",
        "BasicUnaryWithParam<float; int; unsigned int>(op_type=UnaryOpType::RELU",
        "ttnn::operations::unary::UnaryWithParam(op_type=RELU",
    ],
)
def test_an_activation_is_read_whatever_class_holds_it(printed):
    (row,) = read([changed(TWO_D, "UnaryWithParam(op_type=UnaryOpType::SILU", printed)]).rows
    assert row["fused_activation"] == "relu"


def test_an_unknown_activation_is_not_dropped():
    assert "sigmoid" in tilesat.batch([changed(TWO_D, "SILU", "SIGMOID")]).reason[0]


def test_an_activation_that_ran_as_a_second_op_is_no_part_of_the_matmul():
    separate = "'user_fused_activation': 'UnaryWithParam(op_type=UnaryOpType::RELU;params={})'"
    (row,) = read([changed(DRAM_SHARDED, "'user_fused_activation': 'std::nullopt'", separate)]).rows
    assert "fused_activation" not in row


def test_a_config_of_another_class_is_not_taken_for_the_one_timed():
    frame = tilesat.evaluate([changed(REUSE, "MultiCoreReuseProgram", "FutureProgram")])
    assert frame.measured_plan[0] == "unknown"


def unconfigured(log, core_grid="std::nullopt", **cells):
    attributes = f"{{'program_config': 'std::nullopt'; 'user_core_coord': '{core_grid}'}}"
    return log | {"ATTRIBUTES": attributes, "INPUT_1_MEMORY": "DEV_0_DRAM_INTERLEAVED", **cells}


@pytest.mark.parametrize("memory", ["DEV_0_DRAM_INTERLEAVED", "DEV_0_L1_INTERLEAVED"])
@pytest.mark.parametrize("architecture", ["blackhole", ""])
def test_a_call_with_no_config_is_priced_as_the_default_on_the_card_given(memory, architecture):
    log = unconfigured(TWO_D, INPUT_0_MEMORY=memory) | {"DEVICE ARCH": architecture}
    row = tilesat.evaluate([log], hw="wormhole-n150", best=True).iloc[0]
    assert (row.status, row.grid_x, row.time_us) == ("legal", 8, row.baseline_us)
    if architecture == "blackhole":
        assert row.previous_us > 0 and row[["measured_us", "error"]].isna().all()
    else:
        assert row.error == pytest.approx(row.time_us / row.measured_us - 1)
    assert tilesat.batch([log], hw="wormhole-n150").time_us[0] < row.time_us


@pytest.mark.parametrize("printed", ["(x=4;y=2)", "4-2"])
def test_a_core_grid_changes_the_default(printed):
    row = tilesat.evaluate([unconfigured(TWO_D, printed)]).iloc[0]
    assert (row.grid_x, row.grid_y, row.in0_block_w, row.fuse_batch) == (4, 2, 4, 1)


def test_the_default_for_a_sharded_a_runs_on_the_cores_that_the_log_counts():
    row = tilesat.evaluate([unconfigured(WIDTH_SHARDED) | {"CORE COUNT": "16"}]).iloc[0]
    assert (row.config_kind, row.in0_shard_cores, row.in0_block_w) == ("1d_mcast_in0", 16, row.k // 32 // 16)


def test_a_call_that_the_library_would_now_refuse_keeps_its_row():
    frame = tilesat.evaluate([unconfigured(WIDTH_SHARDED, INPUT_1_MEMORY="DEV_0_DRAM_WIDTH_SHARDED")])
    assert (frame.status[0], frame.measured_plan[0]) == ("legal", "unknown")


def test_a_report_gives_the_layouts_that_it_implies():
    cells = {"OP Code": "Matmul 32 x 2048 x 2048", "Device Time": "20", "Inner Dim Block Size": "4.0"}
    logs = [
        cells | {"DRAM Sharded": "True", "Input 0 Memory": "DEV_0_L1_WIDTH_SHARDED"},
        cells | {"DRAM Sharded": "False", "Input 0 Memory": "DEV_1_L1_INTERLEAVED"},
    ]
    sharded, in_l1 = read(logs).rows
    assert (sharded["config_kind"], sharded["in0_block_w"]) == ("dram_sharded", 4)
    assert (sharded["in1_mem"], in_l1["in0_mem"]) == ("dram_width_sharded", "l1_interleaved")

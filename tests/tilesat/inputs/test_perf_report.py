"""What tt-perf-report leaves out of its columns is read from its rates, or said to be unknown."""

import pytest

import tilesat
from support.sources import read, said

BF16 = dict.fromkeys(("Input 0 Datatype", "Input 1 Datatype", "Output Datatype"), "BFLOAT16")
A, B, OUT = 160 * 384 * 2, 384 * 96 * 2, 160 * 96 * 2


def report(dram_bytes, sizes="b={48} x 160 x 384 x 96", flops=48 * A * 96, peak_gbps=512, **cells):
    """A row of a call that took 125 us."""
    gbps = dram_bytes / 125e3
    return {
        **{"OP Code": f"MatmulDeviceOperation {sizes}", "Device Time": "125.0", "FLOPs": flops / 125e6},
        **{"DRAM": gbps or None, "DRAM %": 100 * gbps / peak_gbps or None, **BF16},
        "Input 0 Memory": "DEV_0_DRAM_INTERLEAVED",
        **{name.replace("_", " "): cell for name, cell in cells.items()},
    }


def found(row):
    names = ("shared_a", "shared_b", "fuse_batch", "in1_mem", "out_mem", "trans_b")
    return {name: row[name] for name in names if row.get(name)}


@pytest.mark.parametrize(
    ("dram_bytes", "cells"),
    [
        (48 * (A + B + OUT), {}),
        (48 * (A + OUT) + B, {"shared_b": 1, "fuse_batch": 1}),
        (48 * (B + OUT) + A, {"shared_a": 1}),
        (48 * (A + B), {"out_mem": "l1_interleaved"}),
        (48 * A + B, {"shared_b": 1, "fuse_batch": 1, "out_mem": "l1_interleaved"}),
    ],
)
def test_the_dram_rate_shows_what_is_shared_and_what_is_in_l1(dram_bytes, cells):
    source = read([report(dram_bytes)])
    assert found(source.rows[0]) == cells
    assert "does not show" not in said(source)


def test_calls_that_differ_only_in_sharing_are_not_merged_and_one_b_never_gets_reuse():
    frame = tilesat.batch([report(48 * (A + OUT) + B), report(48 * (A + B + OUT))], hw="wormhole-n150")
    assert list(frame.shared_b) == [1, 0]
    assert frame.config_kind[0] != "reuse"


def test_a_sharded_a_has_a_fused_batch_and_an_output_like_itself():
    (row,) = read([report(B, Input_0_Memory="DEV_0_L1_HEIGHT_SHARDED")]).rows
    assert found(row) == {"shared_b": 1, "fuse_batch": 1, "out_mem": "l1_height_sharded"}


@pytest.mark.parametrize(
    "row",
    [
        report(48 * (A + OUT)),
        report(0, Input_0_Memory="DEV_0_L1_INTERLEAVED"),
        report(12345),
        report(48 * (A + OUT) + B, DRAM="n/a"),
        report(48 * (A + OUT) + B, DRAM="59"),
    ],
    ids=["B in L1", "all in L1", "no call fits", "no rate", "rounded"],
)
def test_sharing_that_does_not_show_is_named(row):
    assert "whether the products of b={48} x 160 x 384 x 96 share" in said(read([row]))


def test_a_batch_that_is_not_printed_shows_in_the_flops():
    (row,) = read([report(48 * (A + OUT) + B, sizes="160 x 384 x 96")]).rows
    assert (row["batch"], row["shared_b"]) == (48, 1)


def test_a_transposed_b_is_not_taken_for_a_square_one():
    (row,) = read([report(A + B + OUT, sizes="160 x 384 x 384", flops=A * 384)]).rows
    assert (row["n"], row["trans_b"]) == (96, 1)


@pytest.mark.parametrize(
    ("peak_gbps", "cores", "hw"),
    [
        (512, "110", "blackhole-p150a@grid=11x10"),
        (512, "130.0", "blackhole-p150a-140@grid=13x10"),
        (448, "110", "blackhole-p100a@grid=11x10"),
        (288, "56", "wormhole-n150@grid=8x7"),
        (288, None, None),
    ],
)
def test_the_peak_rate_and_the_available_cores_give_the_card(peak_gbps, cores, hw):
    in_l1 = report(0, Input_0_Memory="DEV_0_L1_INTERLEAVED", Available_Cores=cores)
    rows = read([in_l1, report(48 * (A + B + OUT), peak_gbps=peak_gbps, Available_Cores=cores)]).rows
    assert [row.get("hw") for row in rows] == [hw, hw]


@pytest.mark.parametrize("rate", [{}, {"DRAM": None}], ids=["known card", "unknown card"])
def test_no_plan_has_more_cores_than_were_available(rate):
    row = report(
        3 * 2048 * 2048 * 2, sizes="2048 x 2048 x 2048", flops=2 * 2048**3, Available_Cores="48", **rate
    )
    plan = tilesat.batch([row], hw="blackhole-p150a-140").iloc[0]
    assert 24 < plan.grid_x * plan.grid_y <= 48

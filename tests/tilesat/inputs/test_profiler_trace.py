import json

import pytest

from support.sources import said, sizes
from tilesat.hwprofiles.errors import InputError


def event(name, *dims, ts=0, dur=10, tid=1, pid=1, dtype="c10::Half", strides=None):
    arguments = {"Input Dims": dims, "Input type": [dtype] * len(dims), "Input Strides": strides}
    return {
        "ph": "X",
        "name": f"aten::{name}",
        "pid": pid,
        "tid": tid,
        "ts": ts,
        "dur": dur,
        "args": arguments,
    }


def trace(*events):
    return json.dumps({"schemaVersion": 1, "traceEvents": events, "traceName": "a"})


MM = event("mm", [8, 64], [64, 32])


@pytest.mark.parametrize(
    ("call", "cells"),
    [
        (MM, {"m": 8, "k": 64, "n": 32, "batch": 1, "dtype": "fp16", "trans_b": None, "measured_us": None}),
        (event("mm", [8, 64], [64, 32], strides=[[1, 8], [32, 1]]), {"trans_a": 1, "trans_b": 0}),
        (event("addmm", [32], [8, 64], [64, 32], [], []), {"m": 8, "n": 32, "bias": 1}),
        (event("addmm", [8, 32], [8, 64], [64, 32]), {"bias": 0}),
        (event("baddbmm", [1], [4, 8, 64], [4, 64, 32]), {"m": 8, "batch": 4, "bias": 0}),
        (event("bmm", [4, 8, 64], [4, 64, 32], strides=[[512, 64, 1], [0, 32, 1]]), {"m": 32, "batch": 1}),
        (event("bmm", [4, 8, 64], [4, 64, 32], strides=[[512, 64, 1], [2048, 32, 1]]), {"m": 8, "batch": 4}),
        (event("_int_mm", [8, 64], [64, 32], dtype="signed char"), {"dtype": "int8"}),
        (
            event("_scaled_mm", [8, 64], [64, 32], [], [], [32], dtype="c10::Float8_e4m3fn"),
            {"dtype": "fp8", "bias": 1},
        ),
        (event("_grouped_mm", [30, 64], [4, 64, 32], [4]), {"m": 8, "k": 64, "n": 32, "batch": 4}),
    ],
)
def test_operators(call, cells, saved):
    (row,) = saved(trace(call)).rows
    assert row.items() >= cells.items()


def test_a_bare_list_of_events_in_any_encoding(saved):
    assert sizes(
        saved(json.dumps([{"ph": "M", "name": "进程"}, MM], ensure_ascii=False).encode("utf-16"))
    ) == [(8, 64, 32)]


def test_a_bare_list_whose_first_event_begins_with_its_arguments(saved):
    assert sizes(saved(json.dumps([MM], sort_keys=True))) == [(8, 64, 32)]


def test_an_operator_inside_another_is_counted_once(saved):
    bmm = ([4, 8, 64], [4, 64, 32])
    source = saved(
        trace(
            event("bmm", *bmm, dtype="float", dur=100),
            event("mm", [1, 2], [2, 3], ts=5, tid=2),
            event("bmm", *bmm, dtype="c10::BFloat16", ts=10, dur=80),
            event("addmm_", [8, 32], [8, 64], [64, 32], ts=20),
            event("bmm", *bmm, dtype="c10::BFloat16", ts=200),
        )
    )
    assert [(row["batch"], row["dtype"], row["count"]) for row in source.rows] == [
        (4, "bf16", 2),
        (1, "fp16", 1),
    ]


def on_npu(name, dims, **times):
    types = ";\r\n".join(["c10::BFloat16"] * (dims.count(";") + 1))
    return event(name, **times) | {"args": {"Input Dims": dims.replace(";", ";\r\n"), "Input type": types}}


@pytest.mark.parametrize("order", [1, -1], ids=["by start", "by end"])
@pytest.mark.parametrize(
    "inner",
    [
        [],
        [on_npu("addmm", "32;8,64;64,32;;", ts=1, dur=5)],
        [on_npu("linear", "2,4,64;32,64;32", ts=1, dur=8), on_npu("addmm", "32;8,64;64,32;;", ts=1, dur=5)],
    ],
)
def test_a_linear_layer_of_torch_npu_counts_once_with_its_weight_transposed(inner, order, saved):
    (row,) = saved(trace(*[on_npu("linear", "2,4,64;32,64;32"), *inner][::order])).rows
    cells = {"m": 8, "k": 64, "n": 32, "batch": 1, "dtype": "bf16", "trans_b": 1, "bias": 1, "count": 1}
    assert row.items() >= cells.items()


def test_a_matmul_that_torch_npu_runs_itself_is_read(saved):
    source = saved(trace(on_npu("matmul", "2,3,8,64;2,1,64,32"), on_npu("mm", "8,64;64,32", ts=20)))
    assert [(row["m"], row["batch"], row["trans_b"]) for row in source.rows] == [(24, 2, None), (8, 1, None)]


def test_count_is_for_one_process(saved):
    (row,) = saved(trace(MM, MM, MM | {"pid": 2})).rows
    assert row["count"] == 2


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (MM | {"args": {}}, "record_shapes=True"),
        (event("linear", [8, 64], [32, 64]), "kernel_details.csv"),
        (event("mm", [8, 64], [60, 32]), "do not agree"),
        (event("mm", [8, "x"], 5), "do not agree"),
        (event("mm", [0, 64], [64, 32]), "a size is zero"),
        (event("addmv", [8], [8, 64], [64]), "aten::addmv is a kind of matmul that is not read"),
    ],
)
def test_a_trace_without_a_matmul_says_why(call, reason, saved):
    with pytest.raises(InputError, match=f"no matmul could be read from this PyTorch trace.*{reason}"):
        saved(trace(call))


def test_a_trace_that_is_cut_short_gives_what_it_has_and_says_so(saved):
    source = saved(trace(*[MM] * 100)[:-100])
    assert source.rows[0]["count"] == 99
    assert "event 100 is cut short" in said(source)
    assert "cut short" not in said(saved(trace(MM)))
    with pytest.raises(InputError, match="not valid JSON"):
        saved(trace(MM)[:60])


@pytest.mark.parametrize("damage", ["9" * 5000, "[" * 100_000, "tru"], ids=["number", "nesting", "word"])
def test_a_damaged_event_is_pointed_out(damage, saved):
    source = saved(trace(MM, MM | {"ts": "here"}).replace('"here"', damage))
    assert (source.rows[0]["count"], "event 2 is cut short, is not valid JSON" in said(source)) == (1, True)


def test_events_may_straddle_what_is_read_at_a_time_and_traces_may_be_joined(saved, monkeypatch):
    for characters in (60, 61, 97, 1000):
        monkeypatch.setattr("tilesat.inputs.logs.profiler_trace.CHUNK", characters)
        assert saved(trace(*[MM] * 20)).rows[0]["count"] == 20
    assert saved(trace(MM, MM) + "\n" + trace(MM)).rows[0]["count"] == 3

import json
import sys
from types import SimpleNamespace

import pytest

import tilesat
from support.ttnn import plan, problem
from tilesat.costmodel.query import Query, Result
from tilesat.exports.exporter import ExportRow
from tilesat.exports.ttnn import TtnnExporter

EXPORTER = TtnnExporter()
SIZES = {
    "compute_with_storage_grid_size": (8, 5),
    "in0_block_w": 2,
    "per_core_M": 8,
    "per_core_N": 12,
    "out_block_h": 4,
    "out_block_w": 6,
    "out_subblock_h": 1,
    "out_subblock_w": 3,
}


def row(kind, transposed=0, **cells):
    config = plan(kind, (8, 5), 2, (8, 12), (4, 6), (1, 3), transposed)
    return ExportRow("up", "mm_up", Result.of(Query(problem(256, 256, 384, **cells)), config))


@pytest.fixture
def run(monkeypatch):
    """Runs an export against a stand-in whose constructors give back their arguments."""
    library = SimpleNamespace(
        MatmulMultiCoreReuseMultiCastProgramConfig=lambda **arguments: ("2d", arguments),
        MatmulMultiCoreReuseMultiCast1DProgramConfig=lambda **arguments: ("1d", arguments),
        WormholeComputeKernelConfig=dict,
        MathFidelity=SimpleNamespace(HiFi2="HiFi2", HiFi4="HiFi4"),
        bfloat16="bf16",
        bfloat8_b="bfp8_b",
        DRAM_MEMORY_CONFIG="dram",
        matmul="matmul",
        linear="linear",
    )
    monkeypatch.setitem(sys.modules, "ttnn", library)

    def run(row, name="mm_up"):
        names = {}
        exec(EXPORTER.preamble("python") + EXPORTER.render(row, "python"), names)
        return names[name]

    return run


def test_a_program_config_comes_with_its_kernel_config(run):
    assert run(row("2d", transposed=1, trans_b=1)) == {
        "program_config": (
            "2d",
            {**SIZES, "fuse_batch": True, "fused_activation": None, "transpose_mcast": True},
        ),
        "compute_kernel_config": {
            "math_fidelity": "HiFi2",
            "math_approx_mode": False,
            "fp32_dest_acc_en": False,
            "packer_l1_acc": True,
        },
        "dtype": "bf16",
        "memory_config": "dram",
        "transpose_a": False,
        "transpose_b": True,
    }


@pytest.mark.parametrize(("kind", "mcast_in0"), [("1d_mcast_in0", True), ("1d_mcast_in1", False)])
def test_a_batch_with_its_own_weights_is_not_fused(run, kind, mcast_in0):
    arguments = run(row(kind, batch=4, out_dtype="bfp8_b", fidelity="HiFi4", fp32_dest_acc=1))
    expected = {**SIZES, "fuse_batch": False, "fused_activation": None, "mcast_in0": mcast_in0}
    assert (arguments["program_config"], arguments["dtype"]) == (("1d", expected), "bfp8_b")
    assert arguments["compute_kernel_config"]["fp32_dest_acc_en"] is True


def test_a_bias_is_pointed_to_linear():
    assert "ttnn.linear(a, b, bias=bias, **mm_up)" in EXPORTER.render(row("2d", bias=1), "python")


def test_plans_lists_the_call_with_its_tensors(run):
    case = row("2d", batch=4, shared_b=1, trans_b=1, bias=1, b_dtype="bfp8_b")
    (entry,) = run(case, "PLANS")
    assert entry == {
        **{"name": "up", "op": "linear", "kwargs": run(case), "bias_keyword": "bias"},
        **{"a_shape": [1, 4, 256, 256], "a_dtype": "bf16", "a_memory": "dram"},
        **{"b_shape": [1, 1, 384, 256], "b_dtype": "bfp8_b", "b_memory": "dram"},
        **{"bias_shape": [1, 384], "bias_dtype": "bf16", "bias_memory": "dram"},
    }


@pytest.mark.parametrize(("hw", "is_warned"), [("wormhole-n150", True), ("blackhole-p150a", False)])
def test_hifi4_with_fp32_accumulation_is_warned_of_on_wormhole(hw, is_warned):
    case = row("2d", hw=hw, fidelity="HiFi4", fp32_dest_acc=1)
    assert ("# Warning: on Wormhole" in EXPORTER.render(case, "python")) == is_warned
    assert ("warning" in EXPORTER.render(case, "json")) == is_warned


def test_json_has_both_configs():
    piece = json.loads(json.dumps(EXPORTER.render(row("2d"), "json")))
    assert piece["program_config"]["compute_with_storage_grid_size"] == [8, 5]
    assert piece["compute_kernel_config"]["math_fidelity"] == "HiFi2"


def exported(**cells):
    solution = tilesat.solve(hw="blackhole-p150a", kernel="ttnn", **cells)
    return json.loads(tilesat.export(solution, "json").content)[0]


def shards_of(memory):
    """The buffer type, each range of cores by its corners, and the shape in elements."""
    spec = memory["shard_spec"]
    corners = [
        [each[end][axis] for end in ("start", "end") for axis in "xy"] for each in spec["grid"]["ranges"]
    ]
    return memory["buffer_type"], corners, spec["shape"]


def test_a_dram_sharded_call_states_every_shard():
    layouts = {"in0_mem": "l1_width_sharded", "in1_mem": "any", "out_mem": "l1_width_sharded"}
    pins = {"config_kind": "dram_sharded", "in0_shard_cores": 32}
    piece = exported(m=32, k=4096, n=4120, bias=1, fused_activation="silu", pins=pins, **layouts)
    assert shards_of(piece["a_memory"]) == ("L1", [[0, 0, 10, 1], [0, 2, 9, 2]], [32, 128])
    assert shards_of(piece["b_memory"]) == ("DRAM", [[0, 0, 7, 0]], [4096, 544])
    assert shards_of(piece["bias_memory"]) == ("DRAM", [[0, 0, 7, 0]], [32, 544])
    assert piece["memory_config"] == "L1_WIDTH_SHARDED_MEMORY_CONFIG"
    assert piece["program_config"]["fused_activation"]["op_type"] == "SILU"


def test_block_shards_follow_a_transposed_grid():
    pins = {"transpose_mcast": 1, "per_core_M": 2, "in0_shard_cores": 8}
    memory = exported(m=256, k=256, n=256, in0_mem="l1_block_sharded", pins=pins)["a_memory"]
    assert shards_of(memory) == ("L1", [[0, 0, 3, 1]], [64, 128])
    assert memory["shard_spec"]["orientation"] == "COL_MAJOR"


def test_minimal_is_another_call():
    piece = exported(m=256, k=256, n=256, bias=1, op="minimal", pins={"out_subblock_h": 1})
    assert (piece["op"], piece["bias_keyword"]) == ("experimental.minimal_matmul", "bias_tensor")
    assert (piece["config"]["class"], piece["config"]["subblock_h"]) == ("MinimalMatmulConfig", 1)
    assert "program_config" not in piece

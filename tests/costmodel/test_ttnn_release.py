"""Unless a release is stated, a TT-NN plan is right on every ttnn from 0.68 on."""

import math
import sys
from pathlib import Path
from unittest.mock import MagicMock

import pytest

import tilesat
from support.commands import as_json
from support.commands import tilesat as command
from support.ttnn import problem
from tilesat.inputs.logs import ttnn_attributes

BUILT_IN = sorted(path.stem for path in (Path(tilesat.__file__).parent / "inputs/models/builtin").iterdir())
CARD = {"hw": "blackhole-p150a", "kernel": "ttnn"}
PREFILL = {**CARD, "m": 128, "k": 4096, "n": 4096, "b_dtype": "bfp8_b", "in1_mem": "dram_width_sharded"}
NARROW_SHARE = {"config_kind": "2d", "per_core_N": 12}
DECODE = {**PREFILL, "m": 32, "in0_mem": "l1_width_sharded", "out_mem": "l1_width_sharded"}
TWO_WORKERS = {"num_workers_per_dram_bank": 2}


def test_what_tenstorrents_simulator_got_wrong_is_illegal_and_the_rest_stays_legal():
    """The table has verdicts of ttsim 1.10.0 (tenstorrent/ttsim) on the kernels of ttnn 0.81.1."""
    rows = tilesat.evaluate(Path(__file__).parents[1] / "data" / "ttnn-simulated.csv")
    is_right = rows.simulated == "right"
    assert list(rows.status[~is_right]) == ["illegal"] * 17
    assert (rows.status[is_right] == "legal").mean() >= 0.98


@pytest.mark.parametrize("preset", ["tt-transformers", "tt-transformers-performance"])
def test_no_answer_for_a_built_in_model_needs_a_late_release(preset):
    narrow, checked = [], 0
    for model in BUILT_IN:
        try:
            rows = tilesat.batch(model, hw="blackhole-p150a", preset=preset, tokens=[32, 128, 2048])
        except tilesat.InputError:
            continue  # The stack does not run this model.
        for row in rows.to_dict("records"):
            checked += 1
            if row["config_kind"] == "2d" and row["in1_mem"] == "dram_width_sharded":
                narrow += [row] * int(row["per_core_N"] < math.ceil(row["n"] / 32 / 8))
            if row["config_kind"] == "dram_sharded":
                narrow += [row] * int(row["in0_block_w"] > row["k"] / 32 / row["in0_shard_cores"])
    assert checked > 50
    assert narrow == []


@pytest.mark.parametrize(
    ("release", "status"),
    [(None, "infeasible"), ("0.80.0", "infeasible"), ("0.81", "infeasible"), ("v0.81.1", "optimal")],
)
def test_a_share_below_a_bank_needs_the_release_that_mended_it(release, status):
    assert tilesat.solve(**PREFILL, pins=NARROW_SHARE, ttnn_release=release).status == status


@pytest.mark.parametrize("cell", [0.8, "0.9", "0.81.1rc2", "latest", "0.67.4"])
def test_a_release_that_could_be_misread_is_refused(cell):
    with pytest.raises(tilesat.InputError, match="ttnn_release"):
        tilesat.solve(**PREFILL, ttnn_release=cell)


def run_on(version, solution, monkeypatch):
    library = MagicMock(__version__=version)
    monkeypatch.setitem(sys.modules, "ttnn", library)
    exec(tilesat.export(solution, "python").content, {})
    return library


@pytest.mark.parametrize("version", ["0.80.0", "0.81.1rc3", "0.9.0", None])
def test_the_export_for_a_stated_release_raises_on_an_older_ttnn(version, monkeypatch):
    solution = tilesat.solve(**PREFILL, pins=NARROW_SHARE, ttnn_release="0.81.1")
    with pytest.raises(RuntimeError, match=r"for ttnn 0\.81\.1 or later"):
        run_on(version, solution, monkeypatch)


@pytest.mark.parametrize("version", ["0.81.1", "0.81.1+g1234", "0.100.0", "0.82.0.dev7"])
def test_the_export_for_a_stated_release_runs_on_it_and_later(version, monkeypatch):
    library = run_on(version, tilesat.solve(**PREFILL, pins=NARROW_SHARE, ttnn_release="0.81.1"), monkeypatch)
    assert library.MatmulMultiCoreReuseMultiCastProgramConfig.call_args.kwargs["per_core_N"] == 12


@pytest.mark.parametrize(("version", "workers"), [("0.68.0", None), ("0.77.0", None), ("0.78.0", 2)])
def test_an_export_gives_workers_only_to_a_ttnn_that_has_them(version, workers, monkeypatch):
    library = run_on(version, tilesat.solve(**DECODE, pins=TWO_WORKERS), monkeypatch)
    (call,) = library.MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig.call_args_list
    assert call.kwargs.get("num_workers_per_dram_bank") == workers


def test_a_stated_release_without_workers_gets_none():
    assert tilesat.solve(**DECODE, ttnn_release="0.77.0").num_workers_per_dram_bank == 1


def test_the_constants_of_0_2_0_keep_their_meaning(tmp_path):
    path = tmp_path / "card.toml"
    stored = 'format_version = 1\nextends = "blackhole-p150a"\nttnn_split_bank_faulty = false\n'
    for is_faulty, release in (("true", ()), ("false", (0, 81, 1))):
        path.write_text(f"{stored}ttnn_split_reuse_faulty = {{ value = {is_faulty} }}\n")
        assert tilesat.solve(m=64, k=64, n=64, hw=path, kernel="ttnn").ttnn_release == (
            ".".join(map(str, release)) or None
        )
    assert problem(64, 64, 64, "wormhole-n150@ttnn_split_reuse_faulty=0").options.ttnn_release == (0, 81, 1)
    assert problem(64, 64, 64, "wormhole-n150@ttnn_split_bank_faulty=1").options.ttnn_release == ()


@pytest.mark.parametrize(("hw", "fp32_dest_acc"), [("wormhole-n150", 0), ("blackhole-p150a", 1)])
def test_no_default_completes_hifi4_with_fp32_sums_on_wormhole(hw, fp32_dest_acc):
    assert problem(64, 64, 64, hw, fidelity="HiFi4", out_dtype="fp32").options.fp32_dest_acc == fp32_dest_acc


@pytest.mark.parametrize(
    ("parameters", "name", "approximate"),
    [("params={1}", "gelu_approx", 1), ("param={1.0}", "gelu_approx", 1), ("params={0}", "gelu", 0)],
)
def test_a_logged_gelu_and_kernel_config_come_back_as_they_were(parameters, name, approximate):
    logged = (
        f"fused_activation=UnaryWithParam(op_type=UnaryOpType::GELU;{parameters});"
        "math_approx_mode=1;throttle_level=ThrottleLevel::LEVEL_3)"
    )
    cells = ttnn_attributes.fused_activation(logged) | ttnn_attributes.compute_config(logged, "HiFi2")
    assert cells["fused_activation"] == name
    code = tilesat.export(tilesat.solve(**CARD, m=64, k=64, n=64, **cells), "python").content
    assert f"UnaryOpType.GELU, {approximate}.0)" in code
    assert "math_approx_mode=True" in code
    assert "throttle_level=ttnn.ThrottleLevel.LEVEL_3" in code


def test_a_cooperative_export_says_which_bank_it_takes_to_be_missing():
    for hw, is_said in (("blackhole-p100a@missing_bank=2", True), ("blackhole-p150a", False)):
        content = tilesat.export(tilesat.solve(m=32, k=256, n=256, hw=hw), "json").content
        assert ("DRAM bank 2 is the one" in content) == is_said


def test_a_total_says_what_stating_the_release_would_gain():
    flags = "batch llama-3.1-8b --hw blackhole-p150a --preset tt-transformers --tokens 2048"
    rows, stated = as_json(flags).rows, as_json(f"{flags} --ttnn-release 0.81.1").rows
    assert [row["later_release_us"] or row["time_us"] for row in rows] == [row["time_us"] for row in stated]
    assert "--ttnn-release 0.81.1 takes" in command(flags).out


def test_an_export_never_gives_one_weight_two_layouts():
    weight = {**CARD, "name": "up", "k": 4096, "n": 4096}
    rows = [
        weight | {"m": 2048, "tokens": 2048},
        weight | {"m": 32, "tokens": 32, "in1_mem": "dram_width_sharded"},
    ]
    (reason,) = tilesat.export(tilesat.batch(rows), "python").refusals.values()
    assert reason.startswith("its weight is dram_interleaved here and dram_width_sharded at 32 tokens")

"""The timing script, run on the stand-ins in support/devices. No time here is a measurement."""

import ast
import csv
import json
import os
import shlex
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import tilesat as api
from support.commands import as_json, assert_wrong_call, table_file, tilesat
from tilesat.exports.timing.body.results import RESULT_COLUMNS
from tilesat.exports.timing.body.worker import worst_tile_error
from tilesat.tables.columns import TIMING_COLUMNS

DEVICES = Path(__file__).parents[2] / "support" / "devices"
TTNN = {"hw": "blackhole-p150a", "kernel": "ttnn", "config_kind": "2d", "per_core_M": 1, "per_core_N": 1}
BANK = {"hw": "ascend-910b3", "kernel": "matmul-v3", "strategy": "basic", "baseN": 32, "baseK": 32}
# The cells of each stack's rows, and the field by which its stand-in tells plans apart, with five values.
STACKS = {
    "ttnn": (TTNN, "in0_block_w", (1, 2, 3, 4, 6)),
    "bank": (BANK, "baseM", (16, 32, 48, 64, 80)),
    "triton": (BANK | {"kernel": "triton"}, "baseM", (48, 64)),
    "cannbot": (BANK | {"hw": "ascend-950pr", "kernel": "cannbot"}, "baseM", (48, 64)),
}


class Bench:
    def __init__(self, folder, stack, plans=5, **cells):
        common, field, keys = STACKS[stack]
        self.keys = [str(key) for key in keys[:plans]]
        shape = {"name": "up", "m": 80, "k": 384, "n": 64}
        rows = [{**shape, **common, field: key, "rank": at, **cells} for at, key in enumerate(self.keys, 1)]
        self.script, self.output, self.log = folder / "time_them.py", folder / "timed.csv", folder / "log"
        export = api.export(rows, "timing")
        assert not export.refusals
        self.script.write_text(export.content, encoding="ascii")

    def run(self, *behaviours, flags=(), variables=(), **settings):
        """`behaviours` are those of the plans, in order."""
        self.log.unlink(missing_ok=True)
        environment = {
            **os.environ,
            **dict(variables),
            "PYTHONPATH": str(DEVICES),
            "OPENBLAS_NUM_THREADS": "1",
            "STAND_IN": json.dumps({**dict(zip(self.keys, behaviours, strict=False)), **settings}),
            "STAND_IN_LOG": str(self.log),
        }
        command = [sys.executable, self.script, "-o", self.output, *flags]
        run = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert "Traceback" not in run.stderr or "could not be opened" in run.stderr
        return run

    @property
    def events(self):
        return self.log.read_text().split() if self.log.exists() else []

    def column(self, name):
        with self.output.open(newline="", encoding="utf-8") as file:
            return [row[name] for row in csv.DictReader(file)]

    @property
    def times_us(self):
        """0 where there is none."""
        return [float(cell or 0) for cell in self.column("measured_us")]


def near(times_us):
    return pytest.approx(times_us, rel=0.002)


@pytest.fixture(scope="module", params=["ttnn", "bank"])
def troubled(request, tmp_path_factory):
    """A run in which only one plan, and the default, get a time."""
    bench = Bench(tmp_path_factory.mktemp(request.param), request.param)
    assert bench.run("refuse", "wrong", "hang", "crash", 20.0, default=30.0).returncode == 0
    return bench


def test_a_plan_that_fails_costs_only_its_row(troubled):
    assert troubled.column("timing_status") == ["refused", "wrong", "hung", "crashed", "ok", "ok"]
    assert troubled.times_us == near([0, 0, 0, 0, 20.0, 30.0])
    refused, wrong, hung, crashed, *_ = troubled.column("timing_note")
    assert refused == "RuntimeError: the config does not fit"
    assert "A tile is off" in wrong
    assert hung == "No answer in 600 s, while making the first call."
    assert "code -9" in crashed
    assert all("median of" in cell for cell in troubled.column("timing_method")[4:])


def test_a_finished_run_is_not_repeated(troubled):
    before = troubled.output.read_bytes()
    assert troubled.run().returncode == 0
    assert (troubled.events, troubled.output.read_bytes()) == ([], before)


def test_evaluate_takes_only_a_plans_own_time_for_its_error(troubled):
    outcome = as_json("evaluate", troubled.output)
    assert "not read" not in outcome.err
    assert [error is not None for error in outcome.column("error")] == [False] * 4 + [True, False]
    assert outcome.column("measured_plan") == [None] * 5 + ["default"]


def test_the_winner_is_exported(troubled):
    (winner,) = as_json("export --fastest", troubled.output).rows
    assert (winner["rank"], winner["measured_us"]) == (5, near(20.0))


@pytest.mark.parametrize("stack", ["ttnn", "bank"])
def test_a_run_that_was_stopped_resumes_and_retries_on_request(tmp_path, stack):
    bench = Bench(tmp_path, stack, plans=3)
    stopped = bench.run(10.0, "refuse", "interrupt")
    assert (stopped.returncode, "resume" in stopped.stderr) == (1, True)
    assert bench.column("timing_status") == ["ok", "refused", "", ""]
    bench.run(99.0, 99.0, 12.0, default=14.0)
    assert (bench.events, bench.times_us) == ([bench.keys[2], "default"], near([10.0, 0, 12.0, 14.0]))
    bench.run(99.0, 11.0, flags=["--retry"])
    assert (bench.events, bench.times_us) == ([bench.keys[1]], near([10.0, 11.0, 12.0, 14.0]))


def test_a_device_that_stays_hung_spoils_no_later_row(tmp_path):
    bench = Bench(tmp_path, "ttnn", plans=1)
    stuck = bench.run("hang", needs_reset=True)
    assert (stuck.returncode, "the device does not answer" in stuck.stderr) == (1, True)
    assert bench.column("timing_status") == ["hung", ""]
    reset = shlex.join(["sh", "-c", 'echo reset >> "$STAND_IN_LOG"'])
    bench.run("hang", needs_reset=True, flags=["--retry", "--reset", reset])
    assert bench.column("timing_status") == ["hung", "ok"]


@pytest.mark.parametrize(
    ("stack", "cells"),
    [("ttnn", {"fused_activation": "silu"}), ("bank", {"b_layout": "nz", "dtype": "fp16"})],
)
def test_the_reference_follows_transposes_bias_and_options(tmp_path, stack, cells):
    bench = Bench(tmp_path, stack, plans=1, trans_a=1, trans_b=1, bias=1, **cells)
    bench.run()
    assert max(map(float, bench.column("check_error"))) < 0.001


def test_rows_that_were_not_checked_say_so_until_they_are(tmp_path):
    bench = Bench(tmp_path, "ttnn", plans=1)
    bench.run("wrong", flags=["--no-check", "--method", "host_pipelined"])
    assert bench.column("timing_status") == ["unchecked"] * 2
    # Without a trace, the stand-in's host is the limit.
    assert bench.times_us == near([80.0, 80.0])
    bench.run("wrong")
    assert bench.column("timing_status") == ["wrong", "ok"]


def test_a_mock_chip_gives_no_time_and_a_device_replaces_its_rows(tmp_path):
    bench, mock = Bench(tmp_path, "ttnn", plans=1), {"TT_METAL_MOCK_CLUSTER_DESC_PATH": "chip.yaml"}
    bench.run("refuse", variables=mock)
    assert (bench.column("timing_status"), bench.times_us) == (["refused", "mock"], [0, 0])
    assert all(cell.startswith("mock blackhole") for cell in bench.column("timed_on"))
    bench.run()
    bench.run(variables=mock)
    assert (bench.events, bench.column("timing_status")) == ([], ["ok", "ok"])


@pytest.mark.parametrize(("stack", "chip"), [("ttnn", "WORMHOLE_B0"), ("bank", "Ascend910B4")])
def test_plans_for_another_chip_are_not_run(tmp_path, stack, chip):
    bench = Bench(tmp_path, stack, plans=1)
    assert bench.run(chip=chip).returncode == 1
    assert (bench.events, bench.column("timing_status")) == ([], ["skipped"] * 2)


@pytest.mark.parametrize(("stack", "chip"), [("triton", "Ascend910B3"), ("cannbot", "Ascend950PR_9589")])
def test_a_whole_kernel_is_timed_and_its_winner_exported(tmp_path, stack, chip):
    bench = Bench(tmp_path, stack, plans=2, dtype="fp16", trans_b=1, bias=1, batch=2)
    bench.run(40.0, 30.0, chip=chip)
    assert bench.times_us == [40, 30, 50]
    (winner,) = json.loads(api.export(bench.output, "json", fastest=True).content)
    assert (winner["measured_us"], winner.get("BLOCK_M") or winner["baseM"]) == (30, 64)
    assert api.evaluate(bench.output).error.notna().sum() == 2


@pytest.mark.parametrize(("version", "status"), [("0.80.0", "skipped"), ("0.81.1", "ok")])
def test_plans_for_a_later_ttnn_are_not_run(tmp_path, version, status):
    bench = Bench(tmp_path, "ttnn", plans=1, ttnn_release="0.81.1")
    bench.run(version=version)
    assert bench.column("timing_status") == [status] * 2


def test_a_bank_that_cann_ignored_gives_no_time(tmp_path):
    bench = Bench(tmp_path, "bank", plans=4)
    bench.run("other operator", "other cores", "own tiling", "no log", default="other operator")
    assert bench.column("timing_status") == ["ignored"] * 4 + ["ok"]
    assert bench.times_us[:4] == [0] * 4
    *_, own_tiling, no_log, default = bench.column("timing_note")
    assert "took no entry" in own_tiling and "--no-check" in no_log
    assert default == "The time is of MatMulV2."


def test_the_cast_of_a_bias_is_no_part_of_the_time(tmp_path):
    bench = Bench(tmp_path, "bank", plans=1, bias=1)
    bench.run(20.0, no_profiler=True)
    assert bench.column("timing_status") == ["skipped"] * 2
    bench.run(20.0, default=30.0)
    assert bench.times_us == near([20.0, 30.0]) and "also runs Cast" in bench.column("timing_note")[0]


@pytest.mark.parametrize("bias", [0, 1])
def test_an_fp32_output_of_16_bit_inputs_is_asked_for(tmp_path, bias):
    bench = Bench(tmp_path, "bank", plans=1, dtype="fp16", out_dtype="fp32", bias=bias)
    bench.run()
    # Rounding to fp16 would leave 2e-4.
    assert max(map(float, bench.column("check_error"))) < 1e-5


def test_events_stand_in_for_a_missing_profiler_and_a_warm_row_reuses_its_operands(tmp_path):
    bench = Bench(tmp_path, "bank", plans=2, l2="warm")
    bench.run(40.0, "own tiling", default=60.0, no_profiler=True)
    assert bench.times_us == near([20.0, 0, 30.0])
    assert bench.column("timing_method")[0].startswith("device_events")
    assert bench.column("timing_status") == ["ok", "ignored", "ok"]


def test_a_row_with_only_a_warm_still_rotates_its_weights(tmp_path):
    bench = Bench(tmp_path, "bank", plans=1, l2="warm_a")
    bench.run(40.0, default=60.0)
    assert bench.times_us == near([40.0, 60.0])
    assert bench.column("timing_method")[0].endswith("L2 warm_a")


def test_a_python_without_the_vendors_packages_is_named_as_the_cause(troubled):
    run = subprocess.run(
        [sys.executable, "-IS", troubled.script], capture_output=True, text=True, cwd=troubled.script.parent
    )
    assert (run.returncode, "lacks numpy, t" in run.stderr, "Traceback" in run.stderr) == (1, True, False)


def test_another_table_is_never_overwritten(tmp_path, troubled):
    bench = Bench(tmp_path, "ttnn", plans=1, k=768)
    for content in (b"m,k,n\n1,2,3\n", b"\xff\0", troubled.output.read_bytes()):
        bench.output.write_bytes(content)
        run = bench.run()
        assert (run.returncode, "left as it is" in run.stderr, bench.output.read_bytes()) == (
            1,
            True,
            content,
        )


def test_users_text_stays_text(tmp_path):
    name = "=1+1;'''\"\"\"\\\n\x1b[2J上 exit(3)"
    bench = Bench(tmp_path, "ttnn", plans=1, name=name, **{"@note": "-x"})
    assert "\x1b" not in bench.run().stdout
    assert bench.column("name") == [f"'{name}"] * 2
    assert as_json("shapes", bench.output).column("name") == [name] * 2


def test_the_script_stands_alone_on_an_old_python(troubled):
    module = ast.parse(troubled.script.read_text(), feature_version=(3, 8))
    imports = [node for node in ast.walk(module) if isinstance(node, ast.Import | ast.ImportFrom)]
    packages = {(getattr(node, "module", None) or node.names[0].name).split(".")[0] for node in imports}
    assert packages - sys.stdlib_module_names in ({"numpy", "ttnn"}, {"numpy", "torch", "torch_npu"})
    names = Counter(getattr(node, "name", None) or node.targets[0].id for node in _definitions(module))
    assert max(names.values()) == 1
    assert {*RESULT_COLUMNS, "timing_id"} == {*TIMING_COLUMNS, "measured_us"}


def _definitions(module):
    return [node for node in module.body if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Assign)]


def test_one_unwritten_edge_of_a_large_result_is_seen():
    reference = np.ones((1, 2, 1025, 513), np.float32)
    result = reference.copy()
    result[0, 1, -1, -1] = 0
    assert worst_tile_error(result, reference) == 1
    result[0, 0, 0, 0] = np.nan
    assert not worst_tile_error(result, reference) <= 1


def test_rows_that_no_script_can_time_are_refused_with_the_reason(tmp_path):
    header, api_row = "m,k,n,hw,kernel,out_dtype", "64,64,64,ascend-910b3,matmul-api,"
    rows = [api_row, "64,64,64,ascend-910b3,matmul-v3,fp32", "64,64,64,ascend-910b3,matmul-v3,"]
    export = api.export(table_file(tmp_path, header, *rows, "64,64,64,blackhole-p150a,ttnn,"), "timing")
    assert export.exported == 2
    for number, words in {1: "matmul-v3 on the 910B", 4: "one kernel"}.items():
        assert words in export.refusals[number]
    outcome = tilesat("export --language timing", table_file(tmp_path, header, api_row))
    assert_wrong_call(outcome, "no plan to time", "rebuild")

"""Runs the timing script to its end on a mock chip, with a plan of every family."""

import csv
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import tilesat
from tilesat.costmodel.registry import target_for
from tilesat.tables.queries import read_query

LIBRARY = Path(__file__).parent / "library"
CHIP = "blackhole-p150a-140"
DECODE = {"m": 32, "k": 1024, "n": 2048, "in0_mem": "l1_width_sharded", "out_mem": "l1_width_sharded"}
MATMULS = [
    {"m": 250, "k": 500, "n": 1000, "config_kind": "2d", "trans_b": 1, "bias": 1, "fused_activation": "silu"},
    {**DECODE, "config_kind": "1d_mcast_in0", "b_dtype": "bfp4_b"},
    {
        **DECODE,
        "config_kind": "dram_sharded",
        "in1_mem": "dram_width_sharded",
        "b_dtype": "bfp8_b",
        "bias": 1,
    },
    {"m": 128, "k": 64, "n": 128, "batch": 16, "config_kind": "reuse", "dtype": "fp32"},
    {"m": 512, "k": 256, "n": 512, "config_kind": "minimal", "bias": 1, "fused_activation": "gelu"},
    {"m": 64, "k": 32, "n": 64, "config_kind": "multi_core", "in0_mem": "l1_interleaved"},
]


def timed_rows(python, plans, folder):
    script, output = folder / "time_them.py", folder / "timed.csv"
    script.write_text(tilesat.export(plans, "timing").content)
    install = "import mock_chip; mock_chip.install_stand_in_compiler()"
    subprocess.run([python, "-B", "-c", install], cwd=LIBRARY, check=True)
    variables = {
        "TT_METAL_MOCK_CLUSTER_DESC_PATH": str(LIBRARY / "chips" / f"{CHIP}.yaml"),
        "TT_METAL_INSPECTOR": "0",
        "TT_METAL_INSPECTOR_RPC": "0",
        "TT_METAL_SHM_TRACKING_DISABLED": "1",
    }
    subprocess.run([python, script, "-o", output], env=os.environ | variables, cwd=folder, check=True)
    with output.open(newline="") as file:
        return list(csv.DictReader(file))


def main(python):
    plans = tilesat.evaluate(MATMULS, hw=CHIP, kernel="ttnn")
    with TemporaryDirectory() as folder:
        rows = timed_rows(Path(python).absolute(), plans, Path(folder))
    target = target_for("ttnn")
    ran = [row for row in rows if row["timing_status"] == "mock" and not row["measured_us"]]
    families = {target.family_of(read_query(row).stated_plan) for row in ran if not row["measured_plan"]}
    missing = [family.name for family in target.families if family not in families]
    print(f"timing script: {len(ran)} of {len(rows)} rows ran; families without a plan: {missing or 'none'}")
    return 1 if missing or len(ran) < len(rows) else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))

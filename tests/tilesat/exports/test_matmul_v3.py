import csv
import json
import random
import struct
from importlib.resources import files

import pytest

import tilesat
from support.compiling import run_cpp
from tilesat.costmodel.query import Query, Result
from tilesat.exports.exporter import ExportRow
from tilesat.exports.matmul_v3 import MatmulV3Exporter
from tilesat.solver.registry import search_for
from tilesat.tables.queries import read_query

VENDOR_FILE = files("tilesat.hwprofiles") / "vendor" / "matmul-v3-tilings.csv"
VENDOR_ROWS = list(csv.DictReader(VENDOR_FILE.read_text(encoding="utf-8").splitlines()))
STATED = (
    "usedCoreNum m n k mL1 nL1 kL1 baseM baseN baseK skSingleCoreK mTailCnt nTailCnt mmadParam l1BufferNum"
)
CUBE = {"m": 4096, "k": 4096, "n": 4096, "trans_b": 1, "hw": "ascend-950pr", "strategy": "basic"}
CUBE |= {"usedCoreNum": 32, "baseM": 256, "baseN": 256, "baseK": 64, "stepKa": 4, "l1BufferNum": 2}
CUBE |= {"unit_flag": 1, "output": "direct"}
# From the vendor's compiled host code.
CUBE_WORDS = "32 4096 4096 4096 256 256 256 256 256 64 4096 1 1 1 1 0 0 16843264 0 256 1 4096 0"


def exported(*rows):
    return json.loads(tilesat.export(list(rows), "json").content)


def test_every_vendor_tiling_is_legal():
    queries = [read_query(row) for row in VENDOR_ROWS]
    assert len(queries) == 306
    assert not [
        breach for query in queries for breach in query.target.breaches(query.problem, query.stated_plan)
    ]


def test_every_vendor_tiling_comes_back_with_its_struct_and_key():
    for row in VENDOR_ROWS:
        query = read_query(row)
        fields = MatmulV3Exporter().render(ExportRow("", "mm", Result.of(query, query.stated_plan)), "json")
        names = [*STATED.split(), "l2CacheDisable", "tiling_key", "workspace_bytes"]
        names += ["ubDB"] * (row["output"] == "ub")
        expected = {name: int(row[name]) for name in names if row[name]} | {"l0cDB": int(row["dbL0C"])}
        assert {name: fields[name] for name in expected} == expected, row["name"]


@pytest.mark.parametrize("strategy", ["basic", "a_full_load", "b_full_load", "streamk"])
def test_the_optimum_is_never_priced_above_the_vendors_tiling(strategy):
    """The `vendor_tilings` study checks every row."""
    for row in random.Random(0).sample([row for row in VENDOR_ROWS if row["strategy"] == strategy], 3):
        query = read_query(row)
        best = search_for(query.problem.kernel).best(Query(query.problem))
        assert best.time_ps <= query.target.time_ps(query.problem, query.stated_plan), row["name"]


def test_the_bytes_are_the_vendors():
    packed = tilesat.export([CUBE], "bin").content
    assert struct.unpack("<23I", packed) == tuple(map(int, CUBE_WORDS.split()))
    (fields,) = exported(CUBE)
    assert (fields["bytes_hex"], fields["tiling_key"]) == (packed.hex(), 66)
    assert "no switch" in fields["apply"]


def test_the_c_struct_compiles_to_the_same_bytes(tmp_path):
    row = {**CUBE, "name": "cube"}
    main = "fwrite(&mm_cube_m4096, sizeof mm_cube_m4096, 1, stdout);"
    assert run_cpp(tmp_path, tilesat.export([row], "c").content, main) == tilesat.export([row], "bin").content


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"batch": 2}, "no batch"),
        ({"dtype": "int8"}, "quantised type int8"),
        ({"dtype": "mxfp4"}, "quantised type mxfp4"),
        ({"out_dtype": "fp16"}, "not fp16 from bf16"),
        ({"unit_flag": 0}, "unit_flag=0"),
    ],
)
def test_what_the_struct_cannot_say_costs_that_row_only(change, cause):
    refused, kept = exported({**CUBE, **change}, CUBE)
    assert cause in refused["reason"]
    assert "tiling_key" not in refused
    assert kept["tiling_key"] == 66


def test_long_fp32_slices_take_the_chunked_streamk_kernel():
    row = {"m": 32, "k": 65536, "n": 64, "dtype": "fp32", "hw": "ascend-950pr", "strategy": "streamk"}
    (fields,) = exported({**row, "baseM": 32, "baseN": 64, "skSingleCoreK": 2048, "output": "direct"})
    assert (fields["tiling_key"], fields["schedule_mode"]) == (2 + (7 << 12), 1)

"""Cooperative plans as C and JSON."""

import json
import shutil
import subprocess

import pytest

import tilesat
from support.cooperative import plan_of, problem_of
from tilesat.costmodel.query import Query, Result
from tilesat.exports.cooperative import CooperativeExporter
from tilesat.exports.exporter import ExportRow

EXPORTER = CooperativeExporter()


def row_of(identifier="mm", nt=45, **cells):
    problem = problem_of(nt=nt, b_dtype="bfp8_b")
    return ExportRow("", identifier, Result.of(Query(problem), plan_of(problem, **cells)))


def request_of(**cells):
    return EXPORTER.render(row_of(**cells), "json")["request"]


@pytest.mark.parametrize(("hw", "is_warned"), [("blackhole-p150a-140", False), ("blackhole-p100a", True)])
def test_a_card_that_the_stock_driver_refuses_is_warned_of(hw, is_warned):
    solution = tilesat.solve(m=32, k=256, n=256, hw=hw)
    (entry,) = json.loads(str(tilesat.export(solution, language="json")))
    lines = str(tilesat.export(solution, language="c")).splitlines()
    comments = " ".join(line.removeprefix("// ") for line in lines if line.startswith("//"))
    for text in (entry.get("warning", ""), comments):
        assert ("rebuild its kernels" in text, "TT_NUM_DRAM_BANKS to 7" in text) == (is_warned, is_warned)


def test_a_rotation_becomes_a_port_set():
    request = request_of(members=4, placement="ports", a_endpoints="b5p2;b5p0;b5p1;b5p2")
    assert request["activation_shard_count"] == request["weight_shard_count"] == 0
    assert [(end["port"], end["x"], end["y"]) for end in request["activation_ports"]["endpoints"]] == [
        (2, 9, 3),
        (0, 9, 2),
        (1, 9, 10),
    ]
    assert (request["weight_ports"]["bank"], request["weight_ports"]["port_count"]) == (6, 1)


def test_ports_out_of_turn_become_shards_of_one_copy():
    request = request_of(members=3, placement="ports", a_endpoints="b5p0;b5p0;b5p1")
    assert request["activation_ports"]["port_count"] == 0
    assert [(shard["endpoint"]["port"], shard["offset"]) for shard in request["activation_shards"]] == [
        (0, 0),
        (0, 0),
        (1, 0),
    ]


def test_ragged_panels_follow_each_other_within_their_banks():
    request = request_of(members=4, placement="sharded", b_endpoints="b0p0;b1p0;b1p1;b0p0")
    column_bytes = 48 * 1088
    assert [shard["offset"] / column_bytes for shard in request["weight_shards"]] == [0, 0, 11, 12]


@pytest.mark.parametrize(
    "compiler", [("gcc", "-xc", "-std=c99", "-pedantic"), ("g++", "-xc++", "-std=c++20")]
)
def test_the_c_compiles_and_holds_the_plan(tmp_path, compiler):
    if not shutil.which(compiler[0]):
        pytest.skip(f"{compiler[0]} is not installed")
    rows = [
        row_of("unused"),
        row_of("shared", 144, mode="cooperative", members=4, cores="3-2;4-2;3-3;4-3", leader=1),
        row_of("wide", 144, members=64, placement="sharded", b_endpoints=";".join(["b0p0", "b1p0"] * 32)),
    ]
    main = """
        #include <stdio.h>
        int main(void) {
            tilesat_coop_core leader = shared.cores[shared.leader];
            printf("%d %u %d-%d ", shared.request.mode, shared.request.prefetch_tiles, leader.x, leader.y);
            printf("%u %d", wide.member_count, wide.request.weight_shards[63].endpoint.bank);
            return 0;
        }
    """
    source, program = tmp_path / "plans.c", tmp_path / "plans"
    source.write_text(EXPORTER.preamble("c") + "".join(EXPORTER.render(row, "c") for row in rows) + main)
    subprocess.run([*compiler, "-Wall", "-Werror", source, "-o", program], check=True)
    assert subprocess.run([program], capture_output=True, text=True, check=True).stdout == "0 48 4-2 64 1"

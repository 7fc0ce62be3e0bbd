import csv
import json
from pathlib import Path

import pytest

import tilesat
from support import commands
from support.commands import assert_wrong_call, table_file

ON_910B3 = {"hw": "ascend-910b3", "kernel": "matmul-v3"}
FLAGS = "--hw ascend-910b3 --kernel matmul-v3"
BANK_FILE = "Ascend910B3/unified_bank/Ascend910B3_20_AiCore_MatMulV3_runtime_kb.json"
PLAN = {"strategy": "basic", "usedCoreNum": 20, "baseM": 128, "baseN": 256, "baseK": 64, "stepKa": 8}
PLAN |= {"stepKb": 4, "dbL0C": 1}
USUAL = {"m": 512, "k": 1024, "n": 2560, "dtype": "fp16", **ON_910B3, **PLAN}
SPLIT_K = {
    "strategy": "deterministic_split_k",
    "stepM": 3,
    "usedCoreNum": 20,
    "stepKa": 3,
    "dbL0C": 2,
    **ON_910B3,
}
# Entries that ran on a 910B3 and passed a check of their output.
RECORDED_FILE = Path(__file__).parents[2] / "data" / "ascend-bank-entries.csv"
RECORDED = list(csv.DictReader(RECORDED_FILE.read_text(encoding="utf-8").splitlines()))


def entries(*rows):
    export = tilesat.export(list(rows), unaligned_k=True)
    assert (export.language, export.refusals) == ("bank", {})
    return [json.loads(line) for line in export.content.splitlines()]


def entry(**changes):
    (only,) = entries(USUAL | changes)
    return only


def test_the_worked_example_has_the_vendors_id():
    found = entry(m=3200, k=20490, n=6400, trans_a=1)
    assert (found["id"], found["op"], found["version"]) == (1254529286, "MatMulV3", 0)
    assert list(found) == ["id", "info_dict", "knowledge", "op", "version"]
    assert (len(found["info_dict"]), len(found["knowledge"])) == (34, 23)
    assert (found["info_dict"]["k"], found["knowledge"]["singleCoreK"]) == (20496, 20490)
    assert [found["info_dict"][f"{size}_align_flag"] for size in "mkn"] == [True, False, True]


@pytest.mark.parametrize("strategy", ["basic", "deterministic_split_k"])
def test_entries_that_ran_on_a_device_come_back(strategy):
    stated = ["m", "k", "n", "dtype", "trans_a", "trans_b", *PLAN]
    stated += ["stepM", "stepN"] * (strategy != "basic")
    rows = [row for row in RECORDED if row["strategy"] == strategy]
    table = [ON_910B3 | {name: row[name] for name in stated} for row in rows]
    assert len(rows) >= 13
    for row, found in zip(rows, json.loads(tilesat.export(table, "json").content), strict=True):
        knowledge = found["knowledge"]
        expected = {name: int(row[name]) for name in knowledge if name in row}
        expected |= {f"singleCore{axis.upper()}": int(row[f"single_core_{axis}"]) for axis in "mnk"}
        assert len(expected) == 17 and expected.items() <= knowledge.items()
        assert knowledge["tilingEnable"] == (0 if strategy == "basic" else 3)
        # Split-K ignores its L2 tiles, so the recorded ones are arbitrary.
        if strategy == "basic":
            assert "{l2MTileBlock}x{l2NTileBlock}".format(**knowledge) == row["l2_tile_blocks"]


def test_the_key_tells_apart_what_cann_does_and_nothing_else():
    differing = [{}, {"m": 500}, {"trans_b": 1}, {"trans_a": 1}, {"out_dtype": "fp32"}, {"b_layout": "nz"}]
    differing += [{"bias": 1, "stepKa": 4}, {"dtype": "fp32", "baseK": 32}]
    assert len({entry(**changes)["id"] for changes in differing}) == len(differing)
    assert entry(dtype="bf16") == entry() and entry(m=500) == entry(m=511)
    assert entry(dtype="fp32", baseK=32, k=1001)["info_dict"]["k"] == 1008
    assert entry(dtype="fp32", baseK=32, k=1000)["info_dict"]["k_align_flag"] is True


@pytest.mark.parametrize(("m", "k", "n"), [(16384, 16384, 16384), (4100, 5120, 38000), (300, 2**17, 9000)])
def test_a_matmul_that_outgrows_l2_is_cut_into_tiles_that_cover_it_exactly(m, k, n):
    knowledge = entry(m=m, k=k, n=n)["knowledge"]
    assert knowledge["l2MTileCnt"] * knowledge["l2NTileCnt"] > 1
    for axis, size in (("M", m), ("N", n)):
        count, side = knowledge[f"l2{axis}TileCnt"], knowledge[f"l2{axis}TileBlock"] * PLAN[f"base{axis}"]
        assert (count - 1) * side < size <= count * side


def test_rows_with_one_key_share_the_plan_that_is_fastest_over_them_all():
    slow = USUAL | {"m": 500, "usedCoreNum": 2}
    rows = [slow, USUAL | {"m": 510}, USUAL | {"m": 510, "dtype": "bf16"}]
    (shared,) = entries(*rows)
    assert shared["knowledge"]["usedCoreNum"] == 20
    assert any(note.endswith("not the plan of row 1.") for note in tilesat.export(rows).notes)


def test_a_long_k_with_a_tiny_output_is_exported_as_split_k():
    (found,) = entries({"m": 32, "k": 102400, "n": 16, **ON_910B3})
    knowledge = found["knowledge"]
    assert knowledge["tilingEnable"] == 3
    assert knowledge["singleCoreK"] == knowledge["baseK"] * knowledge["stepKa"] < 102400


def test_a_ranking_gives_its_best_plan():
    ranking = tilesat.batch([{"m": 256, "k": 512, "n": 512}], top=3, **ON_910B3)
    assert tilesat.export(ranking).content == tilesat.export(ranking[:1]).content


def test_an_entry_never_holds_the_k_of_another_row():
    export = tilesat.export([USUAL | {"k": 1001}, USUAL, USUAL | {"k": 1002}], unaligned_k=True)
    assert list(export.refusals) == [1, 3] and "differ in k" in export.refusals[1]
    assert len(export.content.splitlines()) == export.exported == 1


@pytest.mark.parametrize("changes", [{"k": 4100}, {"k": 4100, "dtype": "fp32", "baseK": 32}])
def test_an_entry_that_is_wrong_for_a_neighbouring_k_is_left_out_unless_asked_for(changes):
    export = tilesat.export([USUAL | changes, USUAL])
    assert export.content == tilesat.export([USUAL]).content and "--unaligned-k" in export.refusals[1]
    asked = tilesat.export([USUAL | changes], unaligned_k=True)
    assert asked.exported == 1 and any("exact k of row 1" in note for note in asked.notes)
    assert json.loads(tilesat.export([USUAL | changes], "json").content)[0]["only_for_k"] == 4100


def test_a_split_k_entry_is_the_same_for_every_call_of_its_key():
    rows = [SPLIT_K | {"m": m, "k": k, "n": n} for m, k, n in [(993, 32753, 17), (1007, 32767, 31)]]
    first, last = (tilesat.export([row]) for row in rows)
    assert first.exported == 1 and first.content == last.content


@pytest.mark.parametrize(("n", "width"), [(24, 64), (32, 32), (130, 192), (144, 144)])
def test_a_slab_is_n_wide_or_as_wide_as_its_padded_rows(n, width):
    (found,) = entries(SPLIT_K | {"m": 1000, "k": 32768, "n": n})
    assert found["knowledge"]["singleCoreN"] == width


def test_a_vector_has_the_key_that_cann_asks_for():
    assert entry(n=1) == entry(n=1, trans_b=1) and entry(n=1)["info_dict"]["trans_b_flag"]
    assert entry(m=1, trans_a=1) == entry(m=1) and not entry(m=1)["info_dict"]["trans_a_flag"]
    assert entry(n=2) != entry(n=2, trans_b=1) and entry(m=2, trans_a=1) != entry(m=2)
    assert len(entries(USUAL | {"n": 1}, USUAL | {"n": 8, "trans_b": 1})) == 1


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"batch": 2}, "BatchMatMulV3"),
        ({"group_rows": "512"}, "no groups"),
        ({"dtype": "int8"}, "quantised type int8"),
        ({"out_dtype": "bf16"}, "not bf16 from fp16"),
        ({"hw": "ascend-910b2"}, "a bank is for one chip"),
        ({"hw": "ascend-950pr", "stepKa": 4}, "not as bank"),
        ({"kernel": "catlass", "stepKa": 4}, "not as bank"),
    ],
)
def test_what_a_bank_cannot_express_costs_that_row(changes, words):
    export = tilesat.export([USUAL, USUAL | changes], "bank")
    assert list(export.refusals) == [2] and words in export.refusals[2]
    assert export.files == {BANK_FILE: tilesat.export([USUAL]).content}


@pytest.mark.parametrize(
    ("flags", "operator"),
    [("--dtype int8 --out-dtype bf16", "QuantBatchMatmul"), ("--batch 2", "BatchMatMulV3"), ("", "")],
)
def test_a_row_that_no_bank_can_apply_says_so_when_it_is_solved(table, flags, operator):
    outcome = commands.as_json(f"batch {FLAGS} {flags}", table)
    for text in (outcome.err, outcome.rows[0]["warning"] or ""):
        assert operator in text and ("No bank can apply" in text) == bool(operator)
    assert not commands.as_json(f"batch --hw ascend-910b3 --kernel catlass {flags}", table).rows[0]["warning"]


@pytest.fixture
def table(tmp_path):
    return table_file(tmp_path, "m,k,n", "256,256,256")


def test_standard_output_has_only_the_bank_and_the_notes_say_how_to_use_it(table):
    outcome = commands.tilesat(f"export {FLAGS}", table)
    assert (outcome.status, json.loads(outcome.out)["op"]) == (0, "MatMulV3")
    assert all(words in outcome.err for words in (BANK_FILE, "TUNE_BANK_PATH", "MatMulV2", "profile"))
    assert "Predicted, over a tiler that fills the cores: 1." in outcome.err


def test_a_json_file_is_a_bank_unless_json_is_asked_for(table, tmp_path):
    path = tmp_path / "out.json"
    commands.tilesat(f"export {FLAGS}", table, "-o", path)
    assert json.loads(path.read_text())["op"] == "MatMulV3"
    commands.tilesat(f"export {FLAGS} --language json", table, "-o", path)
    assert json.loads(path.read_text())[0]["bank_file"] == BANK_FILE


def test_a_folder_gets_a_file_for_each_chip(tmp_path):
    rows = (f"256,256,256,{chip},matmul-v3" for chip in ("ascend-910b3", "Ascend910_9382"))
    table = table_file(tmp_path, "m,k,n,hw,kernel", *rows)
    assert commands.tilesat("export", table, "-o", f"{tmp_path}/bank/").status == 0
    written = {path.relative_to(tmp_path / "bank").as_posix() for path in tmp_path.rglob("*.json")}
    a3_file = "Ascend910_9382/unified_bank/Ascend910_9382_24_AiCore_MatMulV3_runtime_kb.json"
    assert written == {BANK_FILE, a3_file}


def test_wrong_calls_name_their_cause(table, tmp_path):
    assert_wrong_call(commands.tilesat(f"export {FLAGS} --language c", table), "bank or json")
    assert_wrong_call(commands.tilesat("export --hw ascend-950pr --language bank", table), "not as bank")
    assert_wrong_call(commands.tilesat("export --hw ascend-950pr", table, "-o", tmp_path), "folder")
    assert_wrong_call(commands.tilesat(f"export {FLAGS}", table, "-o", f"{table}/bank/"), "cannot write")
    assert_wrong_call(commands.tilesat("export --hw ascend-910b3@soc_version=../x", table), "soc_version")

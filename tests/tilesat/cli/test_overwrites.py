"""No command destroys an input, or replaces a good file with an empty result."""

import json
import shutil
from pathlib import Path

import openpyxl
import pytest
from openpyxl.comments import Comment

import tilesat as library
from support.commands import ASCEND, assert_wrong_call, table_file, tilesat
from support.synthetic import planned_rows, slower_us, with_times
from tilesat.batches import run
from tilesat.inputs.locate import locate

HW = "--hw wormhole-n150"
SOLVE = "solve -m 32 -k 64 -n 64"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("t.csv", "noext"):
        table_file(tmp_path, "m,k,n,owner", "32,64,64,ann", name=name)
    table_file(tmp_path, "Layer shapes, from Ann", "m,k,n", "32,64,64", name="titled.csv")
    table_file(tmp_path, "m,k,n", "32,64,64", "1,2,3,4", name="ragged.csv")
    table_file(tmp_path, "m,k,n,status", "32,64,64,tuned in May", name="own.csv")
    table_file(tmp_path, "m,k,n", "0,64,64", name="bad.csv")
    table_file(tmp_path, "m,k,n", name="none.csv")
    table_file(tmp_path, "m,k,n,in0_block_w", "32,64,64,1", name="tuned.csv")
    table_file(tmp_path, "m,k,n,in0_block_w,measured_us,version", "32,64,64,1,9,0.1.0", name="timed.csv")
    blocks = "m,k,n,hw,kernel,dtype,baseM,baseN,baseK"
    on_npu = "64,64,64,ascend-910b3,matmul-v3,bf16,32,32,32"
    table_file(tmp_path, blocks, on_npu, name="mine.csv")
    table_file(tmp_path, f"{blocks},measured_us", f"{on_npu},9", name="npu.csv")
    table_file(tmp_path, f"{blocks},timing_status,version", f"{on_npu},hung,0.2.0", name="hung.csv")
    ranked = (f"{on_npu},0.2.0,1,", f"{on_npu},0.2.0,2,ask Ann")
    table_file(tmp_path, f"{blocks},version,rank,remark", *ranked, name="top.csv")
    table_file(tmp_path, "m,k,n,rank", "32,64,64,16", name="lora.csv")
    table_file(tmp_path, "m,k,n,hw", "32,64,64,card.toml", name="on_card.csv")
    table_file(tmp_path, 'extends = "wormhole-n150"', name="base.toml")
    table_file(tmp_path, 'extends = "base.toml"', name="card.toml")
    table_file(tmp_path, 'extends = "wormhole-n150"  # the one in rack 4', name="noted.toml")
    Path("model").mkdir()
    shutil.copy(locate("minicpm5-1b"), "model/config.json")
    Path("link.json").symlink_to("model/config.json")
    Path("hard.csv").hardlink_to("titled.csv")
    for name in ("link.svg", "link.pbtxt"):
        Path(name).symlink_to("card.toml")
    book = openpyxl.Workbook()
    book.active.append(["m", "k", "n"])
    book.active.append([32, 64, 64])
    book.create_sheet("budget").append(["precious"])
    book.save("book.xlsx")
    book["budget"].title = "totals"
    book.save("summed.xlsx")
    del book["totals"]
    book.active["A2"].comment = Comment("ask Ann", "Bo")
    book.save("commented.xlsx")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        f"batch book.xlsx {HW} -o book.xlsx",
        f"batch summed.xlsx {HW} -o summed.xlsx",
        f"batch commented.xlsx {HW} -o commented.xlsx",
        f"batch tuned.csv {HW} -o tuned.csv",
        f"batch timed.csv {HW} -o timed.csv",
        f"joint timed.csv {HW} -o timed.csv",
        *(
            f"evaluate {name} {flag} -o {name}"
            for name in ("npu.csv", "mine.csv", "hung.csv")
            for flag in (HW, "--pin baseM=64")
        ),
        *(f"evaluate npu.csv {flag} -o npu.csv" for flag in ("--hw ascend-910b1", "--kernel catlass")),
        "shapes npu.csv -m 7 -o npu.csv",
        "shapes npu.csv --dtype fp16 -o npu.csv",
        "batch hung.csv -o hung.csv",
        "batch top.csv -o top.csv",
        f"batch lora.csv {HW} --top 2 -o lora.csv",
        f"batch model {HW} -o model/config.json",
        "shapes model/config.json -o link.json",
        f"evaluate titled.csv {HW} -o hard.csv",
        f"batch t.csv titled.csv {HW} -o model/../titled.csv",
        f"batch ragged.csv {HW} -o ragged.csv",
        f"batch own.csv {HW} -o own.csv",
        f"batch t.csv {HW} --format text -o t.csv",
        f"export t.csv {HW} -o t.csv",
        f"report noext {HW} -o noext",
        f"joint t.csv {HW} --max-configs 1 --curve t.csv",
        f"joint t.csv {HW} --dispatch 1-64 -o t.csv",
        f"batch t.csv {HW} --cache new.db --format csv -o new.db",
        "batch on_card.csv --format csv -o base.toml",
        "calibrate t.csv --hw card.toml -o base.toml",
        "calibrate t.csv --hw noted.toml -o noted.toml",
        "hw card.toml@clock_mhz=900 --format csv -o card.toml",
        f"{SOLVE} --hw card.toml --plot link.svg",
        f"{SOLVE} --hw card.toml --write-model link.pbtxt",
        f"{SOLVE} {HW} --write-model one.txt -o one.txt",
    ],
)
def test_an_output_that_would_destroy_something_is_refused_before_any_solving(command, monkeypatch):
    monkeypatch.setattr(run, "solve_query", lambda *asked: pytest.fail("solving began"))
    before = contents()
    outcome = tilesat(command)
    assert_wrong_call(outcome)
    assert "will not write" in outcome.err or "different files" in outcome.err
    assert contents() == before


def test_the_functions_refuse_too():
    before = contents()
    with pytest.raises(library.InputError, match="will not write"):
        library.report("noext", "noext", hw="wormhole-n150")
    with pytest.raises(library.InputError, match="will not write"):
        library.calibrate("t.csv", hw="card.toml", output="base.toml")
    with pytest.raises(library.InputError, match="will not write"):
        library.solve(m=32, k=64, n=64, hw="card.toml").plot("link.svg")
    assert contents() == before


@pytest.mark.parametrize("name", ["t.csv", "t.json", "t.xlsx", "t.parquet", "t.md"])
def test_a_plain_table_is_refreshed_in_place(name):
    tilesat(f"shapes t.csv -o {name}")
    flags = f"{name} {HW} --columns all -o {name}"
    assert [tilesat(f"{command} {flags}").status for command in ("batch", "evaluate")] == [0, 0]
    (row,) = json.loads(tilesat(f"evaluate {name} --format json").out)
    assert (row["owner"], row["status"]) == ("ann", "legal") and row["in0_block_w"]


def test_a_markdown_page_with_the_user_s_notes_is_not_replaced():
    tilesat(f"batch t.csv {HW} --columns all -o page.md")
    Path("page.md").write_text(Path("page.md").read_text() + "\nAsk Ann about row 2.\n")
    assert_wrong_call(tilesat("batch page.md --columns all -o page.md"), "will not write")


@pytest.mark.parametrize("flags", ["", "--best --hw ascend-910b3 --pin baseM=32 --pin unit_flag=1 --l2 warm"])
def test_a_timed_table_is_refreshed_in_place_by_flags_that_contradict_nothing(flags):
    assert tilesat(f"evaluate npu.csv {flags} -o npu.csv").status == 0
    (row,) = json.loads(tilesat("evaluate npu.csv --format json").out)
    assert (row["baseM"], row["measured_us"]) == (32, 9) and row["error"]


def test_calibrate_refits_a_profile_in_place(tmp_path):
    rows = planned_rows("blackhole-p150a", "ttnn")[:12]
    Path("timed.json").write_text(json.dumps(with_times(rows, slower_us(rows, "blackhole-p150a"))))
    path = table_file(tmp_path, 'extends = "blackhole-p150a"', 'description = "card #2"', name="mine.toml")
    assert tilesat("calibrate timed.json --hw mine.toml -o mine.toml").status == 0
    library.calibrate("timed.json", hw="mine.toml", output="mine.toml")
    assert "fitted" in path.read_text() and tilesat(f"{SOLVE} --hw mine.toml").status == 0


@pytest.mark.parametrize("source", ["bad.csv", "none.csv"])
@pytest.mark.parametrize(
    ("command", "name"),
    [("export", "keep.py"), ("batch", "keep.csv"), ("joint", "keep.csv"), ("report", "keep.html")],
)
def test_an_empty_result_leaves_the_old_file(command, name, source):
    Path(name).write_text("good")
    outcome = tilesat(f"{command} {source} {HW} -o {name}")
    assert (outcome.status, Path(name).read_text()) == (1, "good") and "left as it was" in outcome.err


def test_the_reasons_are_written_where_no_file_is_lost_and_a_verdict_is_a_result():
    assert tilesat(f"batch bad.csv {HW} -o new.csv").status == 1 and "invalid" in Path("new.csv").read_text()
    tilesat(f"evaluate t.csv --hw {ASCEND} --pin baseM=17 -o new.csv")
    assert "illegal" in Path("new.csv").read_text()

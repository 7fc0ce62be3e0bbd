import bz2
import gzip
import io
import json
import lzma
import subprocess
import sys
import tarfile
import zipfile

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.sources import read, said, sizes
from support.workbooks import workbook
from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.read import read_source
from tilesat.inputs.source import ROW_FAULT, ModelOptions
from tilesat.tables.cells import guard, unguard

CLEAN = "name,m,k,n\n注意力,1,4096,1024\nup,32,1536,4608\n"
NAMES, SIZES = ["注意力", "up"], [(1, 4096, 1024), (32, 1536, 4608)]
FRAME = pd.read_csv(io.StringIO(CLEAN))


def zipped(member):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(member), CLEAN)
    return file.getvalue()


SAVED_FORMS = {
    **{f"separator {each!r}": CLEAN.replace(",", each) for each in ("\t", ";", "|", " , ", "   ", "\uff0c")},
    **{
        each: CLEAN.encode(each)
        for each in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gbk")
    },
    **{f"line end {each!r}": CLEAN.replace("\n", each) for each in ("\r\n", "\r", "\n\n", ",,\n,,,\n")},
    **{f"json {each}": FRAME.to_json(orient=each) for each in ("records", "columns", "split", "table")},
    "json lines": FRAME.to_json(orient="records", lines=True),
    "json of lists": json.dumps(FRAME.to_dict("list")),
    "json by name": FRAME.set_index("name").to_json(orient="index"),
    "json grid": json.dumps([list(FRAME.columns), *FRAME.to_numpy().tolist()]),
    "parquet": FRAME.to_parquet(),
    "parquet with an index": FRAME.set_index("name").to_parquet(),
    "xlsx": workbook(about=[["Shapes"]], shapes=[["Title"], [], list(FRAME), *FRAME.to_numpy().tolist()]),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "many empty lines": "\n" * 300 + CLEAN,
    "a long line of spaces": " " * 20_000 + "\n" + CLEAN,
    "empty columns to the sheet's edge": CLEAN.replace("\n", "," * 16_380 + "\n"),
    "markdown after empty lines": "\n" * 300 + "name|m|k|n\n-|-|-|-\n" + CLEAN[11:].replace(",", "|"),
    "title": 'sep=,\nShapes of "my model, v2\n\n' + CLEAN,
    "comments": "```csv\n# " + CLEAN + "# the end\n```\n",
    "other order and case": 'Layer Name, N, M, K (depth),\n注意力,"1,024",1.0,"4,096"\nup,4608,32,1536',
    "joined files": "name,m,k,n\n注意力,1,4096,1024\n\ufeffname,M,N,K\nup,32,4608,1536\n",
    "line of sums": CLEAN + "Total,33,5632,5632\n",
    "sums and means in German": CLEAN + "Gesamtergebnis,33,5632,5632\nMittelwert,16.5,2816,2816\n",
    "sums first": CLEAN.replace("n\n", "n\nTotal général,33,5632,5632\n", 1),
    "subtotals": CLEAN.replace("up", "attn Total,1,4096,1024\nup") + "小计,32,1536,4608\nSum:,33,5632,5632\n",
    "sums beside an index": "id,name,m,k,n\n1,注意力,1,4096,1024\n2,up,32,1536,4608\n,Total,33,5632,5632\n",
    "another table below": CLEAN + "\nname,cores,l1,us\nup,8,512,40\n",
    "ruled": "name | m | k | n\n-----+---+---+--\n注意力 | 1 | 4096 | 1024\nup | 32 | 1536 | 4608\n",
    "header of two rows": CLEAN.replace("name,m,k,n", "name,Shape,,\n,m,k,n"),
    "markdown": (
        "# Shapes\n\n| name | m | k | n |\n|:--|--:|--:|--:|\n| 注意力 | 1 | 4096 | 1024 |\n\n"
        "name | n | k | m\n---|---|---|---\n`up` | 4608 | 1536 | 32\n\n"
        "| hw | total_us |\n|---|---|\n| a | 5 |\n"
    ),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_table_reads_the_same_however_it_was_saved(form, saved):
    source = saved(SAVED_FORMS[form])
    assert ([row["name"] for row in source.rows], sizes(source)) == (NAMES, SIZES)
    assert not any(ROW_FAULT in row for row in source.rows)


@pytest.mark.parametrize("form", ["gbk", "xlsx", "parquet", "json records"])
def test_standard_input_takes_any_format(form, monkeypatch):
    content = SAVED_FORMS[form]
    monkeypatch.setattr(
        sys,
        "stdin",
        io.TextIOWrapper(io.BytesIO(content if isinstance(content, bytes) else content.encode())),
    )
    assert sizes(read("-")) == SIZES


def test_the_encoding_is_found_after_a_long_ascii_start(saved):
    content = "name,m,k,n\n" + "plain,1,2,3\n" * 10_000 + "输出层,1,2,3\n"
    assert saved(content.encode("gbk")).rows[-1]["name"] == "输出层"


def test_western_accents_are_not_taken_for_gbk(saved):
    assert saved("name,m,k,n\nGröße décodeur,1,2,3\n".encode("cp1252")).rows[0]["name"] == "Größe décodeur"


@pytest.mark.parametrize("name", ["q\u2192k", "\u0394t", "W\u2081", "слой", "tête"])
def test_short_utf_8_is_never_taken_for_another_encoding(name, saved):
    source = saved(f"name,m,k,n\n{name},1,2,3\n")
    assert source.rows[0]["name"] == name
    assert "--encoding" not in said(source)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "gbk"])
def test_the_head_may_end_inside_a_character(encoding, saved, monkeypatch):
    for head_bytes in range(80, 100, 4):
        monkeypatch.setattr("tilesat.inputs.files.text._HEAD_BYTES", head_bytes)
        rows = saved(("name,m,k,n\n" + "注意力输出层,1,2,3\n" * 20).encode(encoding)).rows
        assert {row["name"] for row in rows} == {"注意力输出层"}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le"])
@pytest.mark.parametrize("separator", ",;\t")
def test_text_that_is_nothing_like_prose_is_still_read(encoding, separator, saved):
    for rows in (1, 2, 5):
        table = ("name,m,k,n\r\n" + "é,512,4096,1024\r\n" * rows).replace(",", separator)
        assert [row["name"] for row in saved(table.encode(encoding)).rows] == ["é"] * rows


def test_a_guessed_encoding_is_named_and_can_be_set(tmp_path, monkeypatch):
    path = tmp_path / "table"
    path.write_bytes("name,m,k,n\ntête,1,2,3\n".encode("cp1252"))
    assert "--encoding" in said(read(path))
    stated = read_source(path, ModelOptions(), ["name"], encoding="cp1252")
    assert (stated.rows[0]["name"], "--encoding" in said(stated)) == ("tête", False)
    for encoding in ("utf-9", "hex", "utf-16"):
        with pytest.raises(InputError, match=r"unknown encoding|BOM"):
            read_source(path, ModelOptions(), ["name"], encoding=encoding)
    monkeypatch.setattr("tilesat.inputs.files.text._HEAD_BYTES", 8)
    assert "some names are not valid utf-8" in said(read(path))


def test_frames_and_lists_give_plain_cells():
    frame = FRAME.assign(
        batch=[None, 2.0], count=pd.array([pd.NA, 3], dtype="Int64"), cores=[["3-2", "4-2"], None]
    )
    first, second = read(frame).rows
    assert (first["batch"], first["count"], first["cores"]) == (None, None, "3-2;4-2")
    assert type(second["count"]) is int
    assert sizes(read(row for row in FRAME.to_dict("records"))) == SIZES


def test_aliases_yield_to_the_real_column_and_the_rest_is_carried(saved):
    source = saved("Layer,name,B,M,N,K,outdtype,BASEM,My Note,My Note,,x\nl,q,4,1,2,3,fp32,n/a,NA,b,c,d\n")
    assert source.rows == [
        {"Layer": "l", "name": "q", "batch": "4", "m": "1", "n": "2", "k": "3", "out_dtype": "fp32"}
        | {"baseM": None, "My Note": "NA", "My Note_2": "b", "column_11": "c", "x": "d"}
    ]
    assert "'B' as batch" in said(source)


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        ("m,k,n,\n1,2,3\n1,4,096,3\n7,8,9\n", "line 3 has more cells"),
        ('m,k,n\n1,2,3\n"4,5,6\n7,8,9\n', "line 3 has a quote that is never closed"),
        ("name m k n batch\na 1 2 3 1\n4 5 6 1\nc 7 8 9 1\n", "line 3 lacks a cell"),
        ("m,k,n\n1,2,3\n" + "4" * 200_000 + ",5,6\n7,8,9\n", "line 3 has a cell that is too long"),
        ('[{"m":1,"k":2,"n":3}, 5, {"m":7,"k":8,"n":9}]', "item 2 is not an object"),
        ('{"m":1,"k":2,"n":3}\n{"m":4,\n{"m":7,"k":8,"n":9}', "item 2 is not an object"),
    ],
    ids=lambda value: value[:20],
)
def test_a_malformed_row_is_kept_and_costs_only_itself(content, fault, saved):
    rows = saved(content).rows
    assert [ROW_FAULT in row for row in rows] == [False, True, False]
    assert fault in rows[1][ROW_FAULT]
    assert str(rows[2]["n"]) == "9"


def test_a_summary_after_markdown_results_repeats_no_shape(saved):
    page = "|m|k|n|time_us|\n|-|-|-|-|\n|1|2|3|4|\n\n|m|k|n|saving_us|\n|-|-|-|-|\n|1|2|3|1|\n"
    assert sizes(saved(page)) == [(1, 2, 3)]


@pytest.mark.parametrize(
    ("header", "merged"),
    [
        ([["name", "Shape", None, None, "transpose"], [None, *"MKNAB"]], ["A1:A2", "B1:D1", "E1:F1"]),
        ([["name", *"MKN", "transpose"], [None] * 4 + [*"AB"]], ["A1:A2", "B1:B2", "E1:F1"]),
    ],
)
def test_merged_headers_name_their_columns(header, merged, saved):
    source = saved(workbook(merged=merged, shapes=[*header, ["up", 2, 3, 4, 0, 1]]))
    assert source.rows == [{"name": "up", "m": 2, "k": 3, "n": 4, "trans_a": 0, "trans_b": 1}]
    assert not source.is_plain_table


@pytest.mark.parametrize("above", ["count", "model,llama,by,me,dtype", "# a,,,,dtype"])
def test_other_lines_above_the_header_name_no_column(above, saved):
    assert list(saved(f"{above}\n,m,k,n\n0,1,2,3\n").rows[0]) == ["column_1", "m", "k", "n"]


@pytest.mark.parametrize(
    ("last", "note"),
    [
        (",3,6,9", "its sizes are the sums of the others"),
        ("Total,3,6,8", "'Total' is read as a matmul"),
        ("#old,1,2,3", "begins with # is read as a row"),
    ],
)
def test_a_doubtful_row_is_kept_and_pointed_out(last, note, saved):
    source = saved(f"name,m,k,n\na,1,2,3\nb,2,4,6\n{last}\n")
    assert (len(source.rows), note in said(source)) == (3, True)


def test_rows_that_only_resemble_sums_need_no_note(saved):
    for rows in ("a,1,1,1\nb,2,2,2\nc,3,3,3", "a,1,2,3\nattn.sum,1,2,3\nmean head,1,2,4.096e3"):
        assert saved(f"name,m,k,n\n{rows}\n").notes[0].endswith("used 3 rows, merged 0, skipped 0")
        assert len(saved(f"name,m,k,n\n{rows}\n").notes) == 1


def test_a_row_of_words_in_a_double_spaced_file_costs_only_itself(saved):
    assert len(saved("m,k,n\n\n1,2,3\n\nx,y,z\n\n4,5,6\n").rows) == 3


def test_a_size_that_has_lost_digits_costs_its_row(saved):
    rounded, whole = saved("m,k,n\n1,2,1.28E+05\n1,2,1.28256E+05\n").rows
    assert "1.28E+05, which a spreadsheet may have rounded" in rounded[ROW_FAULT]
    assert ROW_FAULT not in whole


def test_unquoted_thousands_do_not_shift_the_sizes(saved):
    assert "has 4,096, which may be one number" in saved("m,k,n,count\n512,4,096,64\n").rows[0][ROW_FAULT]
    assert ROW_FAULT not in saved("m,k,n,id\n512,64,128,007\n").rows[0]


@pytest.mark.parametrize(
    ("lines", "is_split"),
    [
        ("32,4096,14,336\n32,4096,4096", True),
        ("32,4096,14,336,\n32,4096,4096,", True),
        ("32,5,120,4096\n32,4096,4096", True),
        ("1,536,4096,4096\n32,4096,4096", True),
        ("32,4096,128,256\n32,4096,4096", True),
        ("32,4096,14,336\n32,4096,4096\n32,4096,4096,2", True),
        ("32,4096,14,336\n32,4096,4096,2", False),
        ("64,128,256,2\n32,4096,4096", False),
        ("32,4096,128,256\n32,4096,4096\n32,4096,4096,2", False),
    ],
)
def test_a_cell_more_than_the_other_rows_shows_a_split_number(lines, is_split, saved):
    first, *others = saved(f"m,k,n,count\n{lines}\n").rows
    assert ("may be one number" in first.get(ROW_FAULT, "")) == is_split
    assert not any(ROW_FAULT in row for row in others)


@pytest.mark.parametrize("order", [1, -1])
def test_one_number_that_is_plainly_split_shows_the_others(order, saved):
    lines = ["32,4096,14,336", "32,4096,128,256", "32,4096,11,008"][::order]
    rows = saved("\n".join(["m,k,n,count", *lines, ""])).rows
    assert [ROW_FAULT in row for row in rows] == [True, False, True]


def test_names_stay_text(saved):
    rows = saved('name,m,k,n\n\'=SUM(A1),1,2,3\n#1,1,2,3\n"two\nlines",1,2,3\nNA,1,2,3\ntotal,1,2,3\n').rows
    assert [row["name"] for row in rows] == ["=SUM(A1)", "#1", "two\nlines", "NA", "total"]
    assert saved("|name|m|k|n|\n|-|-|-|-|\n|a\\|b\\_c &lt;i&gt;|1|2|3|").rows[0]["name"] == "a|b_c <i>"


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.text("'=+-@\t\ra", max_size=5))
def test_the_formula_guard_loses_nothing(text):
    assert unguard(guard(text)) == text
    assert not guard(text).startswith(tuple("=+-@\t\r"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "nothing in it"),
        ("512,1536,4608\n", "order .* cannot be guessed"),
        ("chip, bf16\nm  k  n  time_us  limited_by\n1  2  3  4.5  launch\n", "text view"),
        ("name,m,n\nq,1,2\n", "no column k"),
        ("m,M,k,n\n1,2,3,4\n", "two columns mean m"),
        ("token,model_dim,inter_dim,expert,topk\n1,2,3,4,5\n", "expert layers"),
        ("Name,Input Shapes,Call Stack,Host Self Duration(us)\naten::mm,,,4\n", "kernel_details.csv"),
        ("OP Type,Core Type,Count,Total Time(us)\nMatMul,AI_CORE,1,4\n", "kernel_details.csv"),
        (b"SQLite format 3\0 cut short", "not a readable SQLite"),
        (b"\x08\x07\x12\x7f cut short", "not a readable ONNX"),
        ("transA,transB,grouped_gemm,batch_count,m,n,k\nT,N,0,1,1,2,3\n", "column-major"),
        ('{"model_type": "llama",', "not valid JSON"),
        ('// shapes\n[{"m": 1}]', "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        (b"PK\x03\x04 cut short", "not a readable xlsx"),
        (zipped("kernel_details.csv"), "zip archive is no xlsx workbook; unpack it"),
        (zipped("mimetype"), "OpenDocument"),
        (zipped("model/data.pkl"), "a model's weights"),
        (b"GGUF\x03" + bytes(30), "a model's weights"),
        (b"\x10" + bytes(7) + b'{"a": {}}', "a model's weights"),
        (bz2.compress(CLEAN.encode()), "an archive; unpack it"),
        (lzma.compress(CLEAN.encode()), "an archive; unpack it"),
        (gzip.compress(tarfile.TarInfo("a").tobuf() + CLEAN.encode(), mtime=0), "an archive; unpack it"),
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("<!DOCTYPE html>\n<script>\nm,k,n\n", "an HTML page"),
        ('{"peft_type": "LORA"}', "base model"),
        ('{"_class_name": "FluxPipeline"}', "its transformer folder"),
        (b"PAR1 cut short", "not a readable Parquet"),
        (b"\xd0\xcf\x11\xe0", r"old \.xls"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cannot be read"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_an_unreadable_file_gets_one_line_that_names_the_cause(content, message, saved):
    with pytest.raises(InputError, match=rf"^\S*table: [^\n]*{message}[^\n]*$"):
        saved(content)


def test_notes_tell_of_no_rows_unread_sheets_and_idle_options(saved):
    assert saved("M,N,K\n").rows == []
    assert "no rows" in said(saved("M,N,K\n"))
    table = [["m", "k", "n"], [1, 2, 3]]
    assert said(saved(workbook(first=table, second=table, totals=[]))).count("'first', not 'second'\n") == 1
    assert "do not change the sizes" in said(read(FRAME, tp=2))
    assert "do not change the sizes" not in said(read(FRAME))


def test_types_that_only_the_file_name_gives_are_pointed_out(tmp_path):
    (tmp_path / "a8w8_untuned_gemm.csv").write_text("M,N,K\n1,2,3\n")
    assert "its name says a8w8" in said(read(tmp_path / "a8w8_untuned_gemm.csv"))


def test_only_a_file_that_its_rows_hold_in_full_is_a_plain_table(saved, tmp_path):
    table, page = [["m", "k", "n"], [1, 2, 3]], "|m|k|n|\n|-|-|-|\n|1|2|3|\n"
    rows = '[{"m": 1, "k": 2, "n": 3}]'
    plain = [CLEAN, page, rows, f'{{"rows": {rows}}}', SAVED_FORMS["parquet"], workbook(a=table, totals=[])]
    assert all(saved(content).is_plain_table for content in plain)
    with_more = [
        *(SAVED_FORMS[form] for form in ("title", "line of sums", "markdown", "json table")),
        *(CLEAN + "# the end\n", page + "\nNotes", "GemmTunableOp_Half_TN,tn_8_4_2\n"),
        *(workbook(a=table, b=table), workbook(a=[*table, [1, 2, "=C2*2"]])),
    ]
    assert not any(saved(content).is_plain_table for content in with_more)
    assert (saved(CLEAN).path, read(FRAME).path) == (tmp_path / "table", None)


def test_a_table_may_lack_a_size_that_a_flag_gives():
    assert read_source([{"K": 2, "N": 3}], ModelOptions(), "mkn", ["m"]).rows == [{"k": 2, "n": 3}]
    with pytest.raises(InputError, match="no column k;"):
        read_source([{"N": 3}], ModelOptions(), "mkn", ["m"])


def test_csv_and_models_do_not_load_pandas(tmp_path):
    (tmp_path / "shapes.csv").write_text(CLEAN, encoding="utf-8")
    script = (
        "import sys; from tilesat.inputs.read import ModelOptions, read_source\n"
        "for source in (sys.argv[1], 'deepseek-v3'): read_source(source, ModelOptions(), ())\n"
        "sys.exit('pandas' in sys.modules)"
    )
    assert (
        subprocess.run([sys.executable, "-c", script, tmp_path / "shapes.csv"], check=False).returncode == 0
    )

import datetime
import io
import re
import zipfile

import pytest

import tilesat
from support.sources import COLUMNS, said, sizes
from support.workbooks import workbook
from tilesat.costmodel.cells import parse_dtype, parse_float
from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.read import read_source
from tilesat.inputs.source import ModelOptions


def times_us(source):
    return [parse_float(row["measured_us"], "") for row in source.rows]


def timed(*times, header="measured_us"):
    return f"m;k;n;{header}\n" + "".join(f"1;2;3;{time}\n" for time in times)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.234", "2.468,5", "5,5"], [1234, 2468.5, 5.5]),
        (["26,125", "1443,9"], [26.125, 1443.9]),
        (["1,234", "5.5"], [1234, 5.5]),
        (["1.234", "5.5"], [1.234, 5.5]),
        (["1.234", "1.048.576"], [1234, 1048576]),
        (["1.234", "7"], [1.234, 7]),
    ],
)
def test_a_column_decides_its_decimal_mark(cells, values, saved):
    assert times_us(saved(timed(*cells))) == values


def test_a_column_of_times_that_shows_no_mark_follows_the_other_times():
    row = {"m": "4,096", "k": "2.048", "n": "3", "measured_us": "26,125", "time_us": "0,5"}
    source = read_source([row], ModelOptions(), (*COLUMNS, "time_us"))
    assert (times_us(source), sizes(source)) == ([26.125], [(4096, 2048, 3)])


def test_a_column_with_both_marks_is_pointed_out(saved):
    assert "decimal points and decimal commas" in said(saved(timed("1.234", "5,5", "5.5")))


def test_usual_names_are_read_and_times_change_their_unit(saved):
    source = saved("m,k,n,Precision,bs,b_type,measured_ms\n1,2,3,int8,8,fp16,0.25\n1,2,3,w8a8,N/A,,-\n")
    assert [(r["dtype"], r["batch"], r["b_dtype"], r["measured_us"]) for r in source.rows] == [
        ("int8", 8, "fp16", 250),
        ("w8a8", None, None, None),
    ]
    assert "'measured_ms' as measured_us" in said(source)
    assert "carried" not in said(source)
    assert times_us(saved(timed("1,250", "0,5", header="measured (ms)"))) == [1250, 500]


def test_one_note_lists_what_was_only_carried(saved):
    source = saved("m,k,n,owner,precision,cuont,batch,bs\n1,2,3,me,0.93,8,2,4\n")
    assert source.notes[-1].endswith(
        "only carried along, not read: 'cuont' (did you mean count?), 'owner', 'precision', 'bs'"
    )
    assert (source.rows[0]["precision"], source.rows[0]["batch"]) == ("0.93", "2")


@pytest.mark.parametrize(
    ("header", "cells", "types"),
    [
        ("InputDtypes,OutputDtype", "float16;int8,float32", ("fp16", "int8", "fp32")),
        ("input_dtypes", "\"('float16', 'int8', 'int32')\"", ("fp16", "int8", None)),
        ("dtype", "fp16 x int8", ("fp16", "int8", None)),
        (
            "yDtype,x2Dtype,biasDtype,x1Dtype",
            "DT_FLOAT,DT_INT8,DT_INT32,DT_FLOAT16",
            ("fp16", "int8", "fp32"),
        ),
        ("in1_dtype,in0_dtype", "int8,fp16", ("fp16", "int8", None)),
        ("Input 1 Type,Input 2 Type", "fp16,int8", ("fp16", "int8", None)),
        ("lhs,rhs,acc", "f16,i8,f32", ("fp16", "int8", None)),
        ("AType,BType,CType", "half,int8,float", ("fp16", "int8", "fp32")),
        ("dtpye,compute_type", "half,float", ("fp16", None, None)),
        ("dtype,was", "fp16,int8", ("fp16", None, None)),
    ],
)
def test_a_column_of_types_is_read_whatever_it_is_called(header, cells, types, saved):
    (row,) = saved(f"m,k,n,{header}\n1,2,3,{cells}\n").rows
    found = (row.get(name) for name in ("dtype", "b_dtype", "out_dtype"))
    assert tuple(cell and parse_dtype(cell, "") for cell in found) == types


def test_a_misspelt_type_costs_its_row_and_is_not_the_default(saved):
    rows = saved("m,k,n,x1Dtype\n1,2,3,half\n1,2,3,hlaf\n1,2,3,N/A\n").rows
    assert [row["dtype"] for row in rows] == ["half", "hlaf", None]


def test_columns_of_types_that_name_no_operand_are_refused(saved):
    with pytest.raises(InputError, match="'first' and 'second' hold types"):
        saved("m,k,n,first,second\n1,2,3,fp16,int8\n")


def test_a_last_line_that_is_cut_short_is_pointed_out(saved):
    table = "name,m,k,n,dtype,count\nx,512,1024,2048,int8,4\ny,512,1024,20"
    assert "may be cut short: its last line has 4 of 6 cells and ends in '20'" in said(saved(table))
    for ending in ("48\n", "48,int8,4", "48,,\n# the end"):
        assert "cut short" not in said(saved(table + ending))


def test_a_merged_cell_counts_in_every_row_and_column_that_it_covers(saved):
    rows = [
        ["My shapes"],
        ["name", "dtype", "m", "k", "n"],
        ["x", "int8", 512, None, 64],
        [],
        ["y", None, 1, 2, 3],
        ["z", None, 4, 5, 6],
        ["Total", None, None, None, 73],
    ]
    source = saved(workbook(merged=["A1:E1", "B3:B5", "C3:D3", "A7:D7"], shapes=rows))
    assert sizes(source) == [(512, 512, 64), (1, 2, 3), (4, 5, 6)]
    assert [row["dtype"] for row in source.rows] == ["int8", "int8", None]


def test_a_formula_without_a_value_spoils_its_row_only_where_it_is_read(tmp_path):
    rows = [
        ["name", "m", "k", "n", "batch", "count", "flops"],
        ["a", 1, 2, 3, "=4*8"],
        ["b", 1, 2, 3, None, "=2*12"],
        ["c", 1, 2, 3, 2, 2, "=B4*C4*D4"],
        ["Total", "=SUM(B2:B4)"],
    ]
    (tmp_path / "book.xlsx").write_bytes(workbook(shapes=rows))
    first, second, third = tilesat.shapes(tmp_path / "book.xlsx")["reason"].fillna("")
    assert ("formula '=4*8'" in first, "formula '=2*12'" in second, third) == (True, True, "")


def test_the_stored_value_of_a_formula_is_read_even_if_it_is_empty(saved):
    written = zipfile.ZipFile(io.BytesIO(workbook(a=[["m", "k", "n", "batch"], [1, 2, "=B2*2", '=""']])))
    computed = io.BytesIO()
    with zipfile.ZipFile(computed, "w") as archive:
        for part in written.infolist():
            xml = written.read(part).replace(b'<c r="D2"', b'<c r="D2" t="str"')
            archive.writestr(part, re.sub(rb"B2\*2</f><v ?/>|B2\*2</f><v></v>", b"B2*2</f><v>4</v>", xml))
    assert saved(computed.getvalue()).rows == [{"m": 1, "k": 2, "n": 4, "batch": None}]


@pytest.mark.parametrize("cell", [datetime.datetime(2026, 1, 2), "2-Jan", "Jan-02", "1/2/2026", "01. Feb"])
def test_a_core_that_became_a_date_is_named_as_one(cell, tmp_path):
    path = tmp_path / "plans.xlsx"
    path.write_bytes(workbook(plans=[["m", "k", "n", "cores"], [32, 64, 32, cell]]))
    (reason,) = tilesat.evaluate(path, hw="blackhole-p150a")["reason"]
    assert "the date" in reason
    assert "makes a date of text such as 1-2" in said(read_source(path, ModelOptions(), ["cores"]))

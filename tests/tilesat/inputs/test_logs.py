import csv
import gzip
import io
import random
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from support.sources import SAMPLES, as_expected, csv_rows, read, said, sizes
from tilesat.hwprofiles.errors import InputError

SAMPLE_FILES = {path.stem: path for path in sorted(SAMPLES.glob("*.*")) if ".expected" not in path.name}
del SAMPLE_FILES["README"]
CSV_SAMPLES = [name for name, path in SAMPLE_FILES.items() if path.suffix == ".csv"]
OPS_PERF = csv_rows(SAMPLES / "tt_ops_perf_two_devices.csv")
MATMUL_2D = OPS_PERF[1]


def expected(name):
    return csv_rows(SAMPLES / f"{name}.expected.csv")


@pytest.mark.parametrize("name", SAMPLE_FILES)
def test_each_sample_gives_its_expected_file(name, tmp_path):
    (tmp_path / "packed").write_bytes(gzip.compress(SAMPLE_FILES[name].read_bytes(), mtime=0))
    for path in (SAMPLE_FILES[name], tmp_path / "packed"):
        rows = [as_expected(row) for row in read(path).rows]
        assert [{column: row[column] for column in expected(name)[0]} for row in rows] == expected(name)


@pytest.mark.parametrize("name", CSV_SAMPLES)
def test_a_sample_saved_again_by_a_spreadsheet_reads_the_same(name, tmp_path):
    with (SAMPLES / f"{name}.csv").open(newline="", encoding="utf-8") as file:
        records = list(csv.reader(file))
    with (tmp_path / "log").open("w", newline="", encoding="utf-16") as file:
        csv.writer(file, delimiter=";").writerows([["My run"], [], *records])
    assert read(tmp_path / "log").rows == read(SAMPLES / f"{name}.csv").rows


@pytest.mark.parametrize("name", ["ascend_kernel_details", "tt_ops_perf_two_devices", "tt_perf_report_1_4"])
def test_a_log_that_pandas_has_loaded_reads_the_same(name):
    assert read(pd.read_csv(SAMPLES / f"{name}.csv")).rows == read(SAMPLES / f"{name}.csv").rows


@pytest.mark.parametrize(
    ("name", "times_us", "account"),
    [
        ("ascend_op_summary_nz", [10] * 6, "used 7 rows for 6 matmuls, merged 1"),
        ("tt_ops_perf_two_devices", [90, 20, 60], "used 8 rows for 3 matmuls, merged 5"),
        ("tt_perf_report_1_4", [90, 20, 60], "skipped 2 rows: not a matmul"),
        ("tunableop_results", [20, 10, 20, 30, 10, None], "skipped 3 rows: a Validator line"),
    ],
)
def test_times_are_in_microseconds_and_rows_are_accounted_for(name, times_us, account):
    source = read(SAMPLES / f"{name}.csv")
    assert [row["measured_us"] for row in source.rows] == times_us
    assert account in said(source)


@pytest.mark.parametrize("name", SAMPLE_FILES)
def test_a_damaged_sample_gives_rows_or_one_line(name, tmp_path):
    original, chance = SAMPLE_FILES[name].read_bytes(), random.Random(name)
    outcomes = []
    for _ in range(25):
        at = chance.randrange(len(original))
        damage = chance.choice([b'"', b",", b";", b"\n", b"\0", b"\xff", b"-", b"9" * 5000])
        (tmp_path / "log").write_bytes(original[:at] + damage + original[at + chance.choice([0, 1, 500]) :])
        try:
            outcomes.append(len(read(tmp_path / "log").rows))
        except InputError as error:
            assert "\n" not in str(error)
    assert len(outcomes) > 5 or name not in CSV_SAMPLES


def ascend(operation, inputs, output, **cells):
    return {
        "Type": operation,
        "Duration(us)": "10",
        "Input Shapes": f'"{inputs}"',
        "Input Data Types": "FLOAT16;FLOAT16",
        "Input Formats": "ND;ND",
        "Output Shapes": f'"{output}"',
        "Output Data Types": "FLOAT16",
        "Output Formats": "ND",
    } | {name.replace("_", " "): cell for name, cell in cells.items()}


NZ_WEIGHT = {"Input_Formats": "ND;FRACTAL_NZ"}
ALL_NZ = {"Input_Formats": "FRACTAL_NZ;FRACTAL_NZ", "Output_Formats": "FRACTAL_NZ"}


@pytest.mark.parametrize(
    ("row", "shape"),
    [
        (ascend("MatMul", "64,8;32,64", "8,32"), (8, 64, 32, 1, 1, 1)),
        (ascend("MatMulV3", "64,64;64,64", "64,64"), (64, 64, 64, 1, None, None)),
        (ascend("BatchMatMulV2", "2,4,8,64;64,32", "2,4,8,32"), (64, 64, 32, 1, 0, 0)),
        (ascend("BatchMatMulV2", "4,8,64;1,32,64", "4,8,32"), (32, 64, 32, 1, 0, 1)),
        (ascend("BatchMatMulV2", "2,4,8,64;2,1,64,32", "2,4,8,32"), (32, 64, 32, 2, 0, 0)),
        (ascend("BatchMatMulV2", "4,8,64;2,4,16,16", "4,8,32", **NZ_WEIGHT), (32, 64, 32, 1, 0, 0)),
        (ascend("GroupedMatmul", "600,256;600,96;;;;;;8", "8,256,96"), (256, 75, 96, 8, 1, 0)),
        (ascend("BatchMatMul", "4,8,64;4,2,4,16,16", "4,8,32", **NZ_WEIGHT), (8, 64, 32, 4, 0, 0)),
        (ascend("BatchMatMul", "2,3,8,64;2,3,64,16", "2,3,8,16"), (8, 64, 16, 6, 0, 0)),
        (ascend("MatMul", "4,3,16,16;2,4,16,16", "2,3,16,16", **ALL_NZ), (48, 64, 32, 1, 0, 0)),
        (ascend("MatMul", "1,896;56,608,16,16", "1,9728", **NZ_WEIGHT), (1, 896, 9728, 1, 0, 1)),
        (
            ascend("QuantBatchMatmulV3", "136,7168;66,448,16,32", "136,2112", **NZ_WEIGHT),
            (136, 7168, 2112, 1, 0, 0),
        ),
        (ascend("TransposeBatchMatMul", "4,32,512;32,512,128", "4,32,128"), (4, 512, 128, 32, 0, 0)),
        (
            ascend("GroupedMatmul", "770,2048;16,2048,1536;;;;;;16", "770,1536", **NZ_WEIGHT),
            (49, 2048, 1536, 16, 0, 0),
        ),
        (ascend("GroupedMatmul", "8,2048;64,48,128,16,32", "8,1536", **NZ_WEIGHT), (1, 2048, 1536, 8, 0, 0)),
        (
            ascend("GroupedMatmulSwigluQuant", "64,7168;16,7168,4096;16,4096;64;16", "64,2048;64"),
            (4, 7168, 4096, 16, 0, 0),
        ),
    ],
)
def test_ascend_layouts(row, shape):
    (found,) = read([row]).rows
    assert tuple(found[name] for name in ("m", "k", "n", "batch", "trans_a", "trans_b")) == shape


def test_a_batch_with_one_b_is_not_merged_with_one_that_has_a_b_each():
    shapes = ("4,8,64;64,32", "4,8,64;4,64,32", "8,64;4,64,32")
    source = read([ascend("BatchMatMulV2", each, "4,8,32") for each in shapes])
    assert [(row["m"], row["batch"], row["count"]) for row in source.rows] == [(32, 1, 1), (8, 4, 2)]
    assert "one A serves a batch of B" in said(source)


SQUARE = ascend("MatMulV3", "8,64;64,64", "8,64")
STORED_NK, STORED_KN = (ascend("MatMulV3", f"8,64;{b}", "8,32") for b in ("32,64", "64,32"))


@pytest.mark.parametrize(
    ("others", "trans_b", "words"),
    [
        ([STORED_NK], 1, "follows the log's other weights"),
        ([STORED_KN], 0, "follows the log's other weights"),
        ([STORED_KN, STORED_NK, STORED_NK], 1, "follows most"),
        ([STORED_NK, *[ascend("BatchMatMul", "4,8,64;4,64,32", "4,8,32")] * 2], 1, "other weights"),
        ([STORED_NK, *[ascend("MatMul", "8,64;2,4,16,16", "8,32", **NZ_WEIGHT)] * 2], 1, "other weights"),
        ([ascend("MatMulV3", "64,8;64,32", "8,32")], None, "the default is taken"),
    ],
)
def test_a_square_weight_is_stored_like_the_weights_of_its_kind(others, trans_b, words):
    source = read([SQUARE, *others])
    assert source.rows[0]["trans_b"] == trans_b
    assert words in said(source)


def test_ascend_types_and_bias():
    floats = {"Input_Data_Types": "FLOAT;FLOAT;FLOAT", "Output_Data_Types": "FLOAT"}
    quantized = {"Input_Data_Types": "INT8;INT8;FLOAT;FLOAT", "Output_Data_Types": "DT_BF16"}
    rows = [
        ascend("MatMul", "8,64;64,32;32", "8,32", **floats),
        ascend("MatMul", "8,64;64,32;", "8,32", **floats, HF32_Eligible="YES"),
        ascend("QuantBatchMatmulV3", "8,64;64,32;32;8", "8,32", **quantized),
        ascend("MatMul", "8,64;64,32", "8,32", Input_Data_Types="INT8;DT_INT4"),
    ]
    assert [(r["dtype"], r["b_dtype"], r["out_dtype"], r["bias"]) for r in read(rows).rows] == [
        ("fp32", None, None, 1),
        ("hf32", None, "fp32", 0),
        ("int8", None, "bf16", 0),
        ("int8", "int4", "fp16", 0),
    ]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (ascend("MatMul", "8,64;60,32", "8,32"), "do not agree (line 2)"),
        (ascend("MatMul", "8,64;2,4,16,16", "8,64", **NZ_WEIGHT), "do not agree"),
        (ascend("MatmulReduceScatter", "8,64;64,32", "3,32"), "do not agree"),
        (ascend("MatMul", "N/A", "N/A"), "no shapes were recorded"),
        (ascend("MatMul", "-1,64;64,32", "-1,32"), "dynamic"),
        (ascend("MatMul", "0,64;64,32", "0,32"), "skipped 1 row"),
        (
            ascend("AlltoAllvGroupedMatMul", "8,64;64,32", "8,32"),
            "AlltoAllvGroupedMatMul is a kind of matmul that is not read",
        ),
    ],
)
def test_an_ascend_row_that_cannot_be_trusted_is_skipped_with_its_reason(row, reason):
    source = read([ascend("MatMul", "1,2;2,3", "1,3"), row])
    assert sizes(source) == [(1, 2, 3)]
    assert reason in said(source)
    with pytest.raises(InputError, match="no matmul could be read"):
        read([row])


@pytest.mark.parametrize(
    ("operation", "inputs", "bias"),
    [
        ("QuantBatchMatmulV3", "8,64;64,32;32;;32;8", 1),
        ("QuantBatchMatmulV4", "8,64;64,32;;8;32;;", 0),
        ("QuantBatchMatmulV4", "8,64;64,32;32;8;32;;", 1),
        ("WeightQuantBatchMatmulV2", "8,64;64,32;32;32", 0),
        ("WeightQuantBatchMatmulV2", "8,64;64,32;32;;;;32", 1),
        ("GemmV2", "8,64;64,32;1;1;8,32", 0),
        ("GemmV3", "8,64;64,32;8,32", 0),
        ("GemmV3", "8,64;64,32;32", 1),
    ],
)
def test_each_ascend_operator_has_its_own_place_for_a_bias(operation, inputs, bias):
    (row,) = read([ascend(operation, inputs, "8,32")]).rows
    assert (row["m"], row["k"], row["n"], row["bias"]) == (8, 64, 32, bias)


@pytest.mark.parametrize(
    ("operation", "inputs", "types", "dequant"),
    [
        ("QuantBatchMatmulV3", "8,64;64,32;32;;;8", "FLOAT;;;FLOAT", "token"),
        ("QuantBatchMatmulV3", "8,64;64,32;32;8", "FLOAT;FLOAT", "token"),
        ("QuantBatchMatmulV3", "8,64;64,32;32;;32;", "FLOAT;;FLOAT;", None),
        ("QuantBatchMatmulV3", "8,64;64,32;32;32", "FLOAT;INT32", None),
        ("QuantBatchMatmulV3", "8,64;64,32;1", "FLOAT", None),
        ("QuantBatchMatmulV4", "8,64;64,32;;8;32", ";FLOAT;FLOAT", "token"),
        ("QuantBatchMatmulV4", "8,64;64,32;;1;32", ";FLOAT;FLOAT", None),
        ("GroupedMatmul", "8,64;8,64,32;;8,32;;;;8;8", ";FLOAT;;;;INT64;FLOAT", "token"),
        ("GroupedMatmul", "8,64;8,64,32;;8,32;;;;8", ";FLOAT;;;;INT64", None),
    ],
)
def test_a_scale_for_each_row_is_read_as_dequant(operation, inputs, types, dequant):
    (row,) = read([ascend(operation, inputs, "8,32", Input_Data_Types=f"INT8;INT8;{types}")]).rows
    assert row.get("dequant") == dequant


def test_a_grouped_matmul_shares_exactly_its_rows():
    (row,) = read([ascend("GroupedMatmul", "10,64;4,64,32", "10,32")]).rows
    assert (row["m"], row["batch"], row["group_rows"]) == (3, 4, "3;3;2;2")


def test_an_nz_weight_is_a_row_of_its_own():
    source = read(
        [ascend("MatMul", "8,64;64,32", "8,32"), ascend("MatMul", "8,64;2,4,16,16", "8,32", **NZ_WEIGHT)]
    )
    assert [row.get("b_layout") for row in source.rows] == [None, "nz"]


def test_a_time_with_communication_is_said_and_never_merged_with_one_without():
    plain = ascend("MatMul", "8,64;64,32", "8,32")
    source = read([plain, ascend("MatmulAllReduce", "2,4,64;64,32", "2,4,32") | {"Duration(us)": "400"}])
    assert sizes(source) == [(8, 64, 32)] * 2
    assert [(row.get("collective"), row["measured_us"]) for row in source.rows] == [
        (None, 10),
        ("all_reduce", 400),
    ]
    assert "includes that communication" in said(source)


def untyped(inputs, output, core="AI_CORE", **cells):
    row = ascend("", inputs, output, Accelerator_Core=core, **cells)
    return {name: cell for name, cell in row.items() if name != "Type"}


def test_a_table_of_one_operator_is_read_by_its_tensors():
    source = read(
        [
            untyped("64,128;4,128,32", "64,32"),
            untyped("4,8,64;4,64,32", "8,4,32"),
            untyped("8,64;64,32;32", "8,32", Input_Data_Types="INT8;INT8;FLOAT"),
            untyped("64,64;64,64", "64,64", core="AI_VECTOR_CORE"),
            untyped("8,128,128;8,128,128;8,128,128", "8,128,128", core="MIX_AIC"),
        ]
    )
    assert [(r["m"], r["batch"], r["bias"]) for r in source.rows] == [(16, 4, 0), (8, 4, 0), (8, 1, 0)]
    assert "skipped 2 rows: not a matmul" in said(source)


def test_the_database_gives_times_and_devices_and_is_left_untouched(tmp_path):
    path = tmp_path / "my profile #1?.db"
    path.write_bytes(SAMPLE_FILES["ascend_msprof"].read_bytes())
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "INSERT INTO TASK VALUES (0, 10000, 0, 0), (0, 20000, 1, 0);"
            "ALTER TABLE COMPUTE_TASK_INFO ADD hf32Eligible DEFAULT 99;"
            "INSERT INTO STRING_IDS VALUES (99, 'YES'); PRAGMA journal_mode = WAL"
        )
    (row,) = read(path).rows
    assert (row["count"], row["measured_us"], row["dtype"]) == (3, 30, "hf32")
    assert list(tmp_path.iterdir()) == [path]
    with closing(sqlite3.connect(path)) as database:
        database.execute("DROP TABLE TASK")
    with pytest.raises(InputError, match="not msprof's: it has no table TASK"):
        read(path)


def test_repeats_give_the_median_time_and_the_count_of_one_device():
    calls = [("0", "500"), ("1", "10"), ("1", "12"), ("0", "11"), ("0", "N/A")]
    rows = [ascend("MatMul", "1,2;2,3", "1,3") | {"Device_id": d, "Duration(us)": time} for d, time in calls]
    (merged,) = read(rows).rows
    assert (merged["count"], merged["measured_us"]) == (3, 11.5)


def test_times_as_spreadsheets_write_them(tmp_path):
    frame = pd.DataFrame([ascend("MatMul", "1,2;2,3", "1,3") | {"Duration(us)": 12.345}])
    frame.to_csv(tmp_path / "log", sep=";", decimal=",", index=False)
    assert read(tmp_path / "log").rows[0]["measured_us"] == 12.345
    for grouped in ("90,000", "90.000"):
        assert read([MATMUL_2D | {"DEVICE KERNEL DURATION [ns]": grouped}]).rows[0]["measured_us"] == 90


def test_joined_logs_may_differ_in_their_columns(tmp_path):
    names = ["ascend_kernel_details", "ascend_op_summary_nz"]
    second = pd.read_csv(SAMPLES / f"{names[1]}.csv").iloc[:, ::-1].to_csv(index=False)
    (tmp_path / "log").write_text((SAMPLES / f"{names[0]}.csv").read_text() + second)
    assert [as_expected(row) for row in read(tmp_path / "log").rows] == expected(names[0]) + expected(
        names[1]
    )


def test_untuned_and_scaled_tunableop_lines(monkeypatch):
    lines = (
        "GemmTunableOp_float_NT,nt_32000_64_8192\n"
        "ScaledGemmTunableOp_Float8_e4m3fnuz_Float8_e5m2_BFloat16_TN,tn_256_16_512_ld_512_512_256_rw_0_bias_None\n"
        "GemmAndBiasTunableOp_tf32_TN,tn_8_4_2_ld_2_2_8\n"
        "GemmTunableOp_Half_TN,tn_8_4\n"
    )
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(lines.encode())))
    source = read("-")
    assert sizes(source) == [(64, 8192, 32000), (16, 512, 256), (4, 2, 8)]
    assert [(r["dtype"], r["out_dtype"], r["trans_a"], r["bias"]) for r in source.rows] == [
        ("fp32", None, 1, 0),
        ("fp8_e5m2", "bf16", 0, 0),
        ("tf32", None, 0, 1),
    ]
    assert "(line 4)" in said(source)

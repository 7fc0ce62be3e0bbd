import csv
import json
import stat

import openpyxl
import pandas as pd
import pytest

from support.commands import BLACKHOLE, as_json, assert_wrong_call, table_file, tilesat
from tilesat.batches import run
from tilesat.files import replacing
from tilesat.hwprofiles.errors import InputError
from tilesat.tables.cells import time_text
from tilesat.tables.output import Output
from tilesat.tables.table import Table
from tilesat.tables.writers import as_delimited

BATCH = f"batch --hw {BLACKHOLE}"
NAMES = ["=1+1", "#N/A", "-x", 'a,"b";c\nd', "\x1b[2J[bold]x", "<img src=x>|*y*", "注意力", "007"]


@pytest.fixture
def named(tmp_path):
    path = tmp_path / "named.json"
    path.write_text(json.dumps([{"name": name, "m": 32, "k": 64, "n": 64} for name in NAMES]))
    return path


@pytest.fixture
def partly_bad(tmp_path):
    return table_file(
        tmp_path, "m,k,n,count,tokens", "32,64,64,3,1", "x,64,64,1,1", "32,64,128,2,1", "32,64,64,1,8"
    )


@pytest.mark.parametrize("suffix", ["csv", "json", "parquet"])
def test_any_name_survives_a_round_trip(named, tmp_path, suffix):
    tilesat(f"{BATCH} -o", tmp_path / f"out.{suffix}", named)
    assert as_json("shapes", tmp_path / f"out.{suffix}").column("name") == NAMES


def test_a_formula_stays_text_in_a_spreadsheet(named, tmp_path):
    tilesat(f"{BATCH} -o", tmp_path / "out.xlsx", named)
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").worksheets[0]["A"][1:]
    assert {cell.data_type for cell in cells} == {"s"}
    assert [cell.value for cell in cells] == [name.replace("\x1b", "\\x1b") for name in NAMES]
    assert tilesat(f"{BATCH} --format csv", named).csv_rows[0]["name"] == "'=1+1"


def test_a_negative_number_that_is_carried_through_is_not_taken_for_a_formula(tmp_path):
    table = table_file(tmp_path, "m,k,n,offset", "1,1,1,-0.5")
    assert tilesat("shapes", table).csv_rows[0]["offset"] == "-0.5"


def test_names_cannot_act_on_a_terminal_or_a_page(named):
    text, markdown = tilesat(BATCH, named).out, tilesat(f"{BATCH} --format markdown", named).out
    assert "\x1b" not in text + markdown and "\\x1b[2J[bold]x" in text
    assert "| &lt;img src=x&gt;\\|\\*y\\* " in markdown
    assert len({line.replace("\\|", "").count("|") for line in markdown.splitlines() if "|" in line}) == 1


def test_markdown_writes_an_arrow_as_it_is_and_still_opens_no_tag(tmp_path):
    table = table_file(tmp_path, "name,m,k,n", "<!--a->b-->,512,1536,4608")
    command = "batch --hw blackhole-p150a --format markdown --columns name,changes"
    markdown = tilesat(command, table).out
    assert "| &lt;!--a->b--> " in markdown and "members 1->" in markdown and "<" not in markdown


def test_wide_characters_keep_the_columns_aligned(named):
    lines = tilesat(BATCH, named).out.splitlines()
    wide, narrow = (next(line for line in lines if line.startswith(name)) for name in ("注意力", "007"))
    assert wide.index(" 32 ") + len("注意力") == narrow.index(" 32 ")


def test_totals_are_weighted_and_say_when_they_lack_a_row(partly_bad, tmp_path):
    times = as_json(BATCH, partly_bad).column("time_us")
    total = 3 * times[0] + 2 * times[2]
    for format in ("text", "markdown"):
        text = tilesat(f"{BATCH} --format {format}", partly_bad).out
        assert f"{total:.2f} us, INCOMPLETE: it lacks 1 of 3 rows" in text and text.count("INCOMPLETE") == 1
        assert "invalid" in text and "m must be" in text
    tilesat(f"{BATCH} -o", tmp_path / "out.xlsx", partly_bad)
    rows, totals = pd.read_excel(tmp_path / "out.xlsx", sheet_name=None).values()
    assert len(rows) == 4 and list(totals.rows_without_answer) == [1, 0]
    assert list(totals.total_us) == pytest.approx([total, times[3]])


def test_totals_count_only_the_best_of_each_ranking(tmp_path):
    table = table_file(tmp_path, "m,k,n,rank", "32,256,256,16", "32,256,256,16")
    total = f"Total (predicted): {sum(as_json(BATCH, table).column('time_us')):.2f} us"
    tilesat(f"{BATCH} --top 3 -o", tmp_path / "top.csv", table)
    assert total in tilesat(f"{BATCH} --top 3", table).out
    assert total in tilesat("evaluate", tmp_path / "top.csv").out
    assert total in tilesat(f"evaluate --hw {BLACKHOLE}", table).out


def test_parquet_keeps_types_and_a_malformed_cell(partly_bad, tmp_path):
    tilesat(f"{BATCH} -o", tmp_path / "out.parquet", partly_bad)
    frame = pd.read_parquet(tmp_path / "out.parquet")
    assert list(frame.m) == ["32", "x", "32", "32"] and frame.k.dtype == "int64"
    assert list(frame.time_us.isna()) == [False, True, False, False]


@pytest.mark.parametrize(
    ("rows", "columns", "words"), [(2**20, 1, "1048575 rows"), (1, 2**14 + 1, "16384 columns")]
)
def test_a_table_too_large_for_a_sheet_is_refused_and_the_old_file_stays(tmp_path, rows, columns, words):
    path = tmp_path / "out.xlsx"
    path.write_text("old")
    with pytest.raises(InputError, match=f"holds {words}.*write .csv"):
        Output.checked(path).write(Table(tuple(map(str, range(columns))), [{}] * rows))
    assert path.read_text() == "old"


def test_equal_numbers_of_different_types_keep_their_own_spelling():
    table = Table(("x",), [{"x": 1}, {"x": 1.0}])
    assert "".join(as_delimited(table, ",")) == "x\n1\n1.0\n"


def test_a_short_time_is_never_shown_as_zero():
    assert [time_text(time_us) for time_us in (0.000123456, 0.5, 1234.567)] == [
        "0.000123",
        "0.500",
        "1234.57",
    ]


@pytest.mark.parametrize(
    ("name", "words"), [("absent/out.csv", ["cannot write"]), (".", ["folder"]), ("out.dat", ["--format"])]
)
def test_an_unwritable_output_is_reported_before_any_solving(partly_bad, tmp_path, monkeypatch, name, words):
    monkeypatch.setattr(run, "solve_query", lambda *asked: pytest.fail("solving began"))
    assert_wrong_call(tilesat(f"{BATCH} -o", tmp_path / name, partly_bad), *words)


def test_format_overrides_a_suffix_unless_that_would_spoil_a_binary_file(partly_bad, tmp_path):
    tilesat(f"{BATCH} --format csv -o", tmp_path / "out.dat", partly_bad)
    assert len(list(csv.DictReader((tmp_path / "out.dat").read_text().splitlines()))) == 4
    assert_wrong_call(
        tilesat(f"{BATCH} --format csv -o", tmp_path / "out.xlsx", partly_bad), "does not match"
    )


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = table_file(tmp_path, "old")
    with pytest.raises(InputError, match="No space"), replacing(path) as file:
        file.write(b"half")
        raise OSError(28, "No space left on device")
    assert path.read_text() == "old\n" and list(tmp_path.iterdir()) == [path]


def test_replacing_a_file_keeps_its_links_and_permissions(tmp_path):
    path, link = table_file(tmp_path, "old"), tmp_path / "link.csv"
    path.chmod(0o640)
    link.symlink_to(path)
    Output.checked(link).write(Table(("m",), [{"m": 1}]))
    assert link.is_symlink() and path.read_text() == "m\n1\n" and stat.S_IMODE(path.stat().st_mode) == 0o640

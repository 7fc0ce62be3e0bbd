"""`--encoding`, from the file to the output."""

import pytest

import tilesat as library
from support.commands import assert_wrong_call, tilesat
from support.reports import Report

# These bytes are valid in other encodings too, so only the flag can tell.
NAME, ENCODING = "Проекция", "cp1251"
HW = "--hw wormhole-n150"


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "shapes.csv"
    path.write_text(f"name,m,k,n\n{NAME},32,64,64\n", encoding=ENCODING)
    return path


@pytest.mark.parametrize(
    "command", ["shapes", f"batch {HW}", f"evaluate {HW}", f"joint {HW}", f"export {HW}"]
)
def test_it_gives_the_right_names_and_silences_the_note(table, command):
    guessed, told = tilesat(command, table), tilesat(command, table, "--encoding", ENCODING)
    assert NAME not in guessed.out and "--encoding" in guessed.err
    assert (told.status, NAME in told.out, "--encoding" in told.err) == (0, True, False)


def test_it_reaches_the_report_and_the_functions(table):
    assert Report(tilesat(f"report {HW} --encoding {ENCODING}", table).out).columns["name"] == [NAME]
    assert list(library.batch(table, hw="wormhole-n150", encoding=ENCODING).name) == [NAME]


def test_an_unknown_one_is_a_wrong_call(table):
    assert_wrong_call(tilesat("shapes --encoding utf-9", table), "unknown encoding 'utf-9'")

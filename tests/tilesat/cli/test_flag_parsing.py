import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.commands import ASCEND, BLACKHOLE, as_json, assert_wrong_call, table_file, tilesat
from tilesat.batches.settings import Settings
from tilesat.costmodel.registry import all_targets
from tilesat.hwprofiles.errors import InputError
from tilesat.tables.columns import plan_names

SOLVE = "solve -m 64 -k 256 -n 256 --hw"
FIELDS = [name for target in all_targets() for name in plan_names(target)]
PIECES = [*FIELDS, *"=;,- .e\n\0\u00b2\u0663", "0", "16", "9" * 5000, "b5p0", "3-2", "nan"]


@pytest.mark.parametrize("text", ["baseM=32 baseN=64", "baseM=32,baseN=64", "BASEM = 32,  basen=64"])
def test_one_pin_flag_may_hold_several_fields(text):
    (row,) = as_json(f"{SOLVE} {ASCEND} --pin", text).rows
    assert (row["baseM"], row["baseN"]) == (32, 64)


def test_a_best_plan_cell_is_a_pin(tmp_path):
    (row,) = as_json(f"evaluate --best --hw {BLACKHOLE}", table_file(tmp_path, "m,k,n", "64,256,256")).rows
    assert as_json(f"{SOLVE} {BLACKHOLE} --pin", row["best_plan"]).column("time_us") == [row["best_us"]]


def test_a_flag_may_be_spelled_as_its_column(tmp_path):
    table = table_file(tmp_path, "m,k,n", "64,256,256")
    (row,) = as_json(f"batch --hw {ASCEND} --out_dtype fp32 --trans_b", table).rows
    assert (row["out_dtype"], row["trans_b"]) == ("fp32", 1)


@pytest.mark.parametrize(("flag", "limit"), [("--top", "1 to 1000,"), ("-j", "1 to 1024,")])
@pytest.mark.parametrize("value", [0, 5000])
def test_a_count_out_of_range_is_told_its_own_limit(flag, limit, value):
    assert_wrong_call(tilesat(f"batch minicpm5-1b --hw {ASCEND} {flag} {value}"), limit)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from(FIELDS), st.lists(st.sampled_from(PIECES), max_size=5))
def test_any_pin_is_read_or_refused_as_input(field, pieces):
    try:
        read = Settings.read(pins=f"{field}={''.join(pieces)}")
        read.check_against(all_targets())
    except InputError:
        return
    assert field in read.pins

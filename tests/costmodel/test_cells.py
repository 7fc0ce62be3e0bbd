import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilesat.costmodel.cells import DTYPES, OTHER_DTYPES, parse_dtype, parse_flag, parse_float, parse_int
from tilesat.hwprofiles.errors import InputError


@pytest.mark.parametrize(
    "cell",
    [
        *(4096, 4096.0, np.int64(4096), np.float32(4096), " 4096 ", "+4096", "4096.0", "4096.000", "4096,0"),
        *("4,096", "4,096.00", "4.096,00", "4 096", "4\u202f096", "4'096", "4_096", "4.096e3", "4.096E+03"),
        "\uff14\uff10\uff19\uff16",
    ],
)
def test_spellings_of_a_whole_number(cell):
    assert parse_int(cell, "m") == 4096


@pytest.mark.parametrize(
    "cell",
    [
        True,
        None,
        "",
        "abc",
        "4096.5",
        "40,96",
        "4,09,6",
        "1 2",
        "4k",
        "2\u00b2",
        "inf",
        "nan",
        "1e999",
        "0x10",
    ],
)
def test_what_is_not_a_whole_number(cell):
    with pytest.raises(InputError, match=r"^m "):
        parse_int(cell, "m")


def test_long_numbers_are_exact_or_refused():
    assert parse_int(str(2**53 + 1) + ".0", "m") == 2**53 + 1
    assert parse_int("1.048.576", "m") == parse_int("1,048,576", "m") == 2**20
    with pytest.raises(InputError, match="far too large"):
        parse_int("9" * 5000, "m")


def test_a_mark_that_may_group_thousands_is_not_guessed_at():
    with pytest.raises(InputError, match="ambiguous"):
        parse_int("128.000", "n")
    with pytest.raises(InputError, match=r"write 1234 or 1\.234"):
        parse_float("1,234", "measured_us")


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("1.234", 1.234),
        ("12,5", 12.5),
        ("0,125", 0.125),
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        (1e-7, 1e-7),
    ],
)
def test_spellings_of_a_fraction(cell, value):
    assert parse_float(cell, "measured_us") == value


def test_spellings_of_a_flag():
    assert all(parse_flag(cell, "bias") for cell in (1, 1.0, True, np.True_, "TRUE", " yes", "Y", "T", "on"))
    assert not any(parse_flag(cell, "bias") for cell in (0, 0.0, False, "False", "no", "N", "F", "off"))
    with pytest.raises(InputError, match="bias must be 0 or 1"):
        parse_flag("2", "bias")


@pytest.mark.parametrize(
    ("dtype", "spellings"),
    [
        ("bf16", "BF16 bfloat16 torch.bfloat16 DT_BF16 ttnn.bfloat16 DataType::BFLOAT16 ACL_BF16 bf16_r"),
        ("fp16", "half Half FLOAT16 DT_FLOAT16 f16 np.float16"),
        ("fp32", "float FLOAT DT_FLOAT torch.float32 f32"),
        ("fp8", "torch.float8_e4m3fn fp8_e4m3 e4m3 float8"),
        ("fp8_e5m2", "FLOAT8_E5M2 DT_FLOAT8_E5M2 FLOAT8E5M2 e5m2"),
        ("fp8_e4m3fnuz", "torch.float8_e4m3fnuz"),
        ("mxfp8_e5m2", "MXFP8-E5M2"),
        ("bfp8_b", "BFLOAT8_B ttnn.bfloat8_b bfp8"),
        ("bfp4_b", "BFLOAT4_B"),
        ("int4", "DT_INT4"),
    ],
)
def test_spellings_of_a_type(dtype, spellings):
    assert {parse_dtype(spelling, "dtype") for spelling in spellings.split()} == {dtype}


def test_each_type_is_its_own_spelling():
    assert all(parse_dtype(name, "dtype") == name for name in DTYPES + OTHER_DTYPES)


def test_an_unknown_type_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean 'bf16'"):
        parse_dtype("bf61", "dtype")


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.text("0123456789.,e+- _'", max_size=12) | st.text(max_size=8))
def test_any_text_gives_a_value_or_one_line(text):
    for parse in (parse_int, parse_float, parse_flag, parse_dtype):
        try:
            parse(text, "cell")
        except InputError as error:
            assert "\n" not in str(error)
    with contextlib.suppress(InputError):
        assert float(parse_int(text, "cell")) == parse_float(text, "cell")

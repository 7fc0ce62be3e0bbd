"""Reads one cell or flag, however people usually spell it."""

import math
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

from tilesat.hwprofiles.errors import InputError, unknown

_PLAIN_DTYPES = ("fp16", "bf16", "fp32", "hf32", "int8", "int32", "fp8", "mxfp8", "mxfp4", "bfp8_b", "bfp4_b")
# fp8 and mxfp8 are E4M3. These cost the same, but give their bits other meanings, so code must name them.
FP8_FORMATS = {"fp8_e5m2": "fp8", "fp8_e4m3fnuz": "fp8", "fp8_e5m2fnuz": "fp8", "mxfp8_e5m2": "mxfp8"}
DTYPES = (*_PLAIN_DTYPES, *FP8_FORMATS)
# Real types that no target has: a row that uses one is unsupported, not malformed.
OTHER_DTYPES = (
    *("int4", "uint4", "uint8", "int16", "uint16", "uint32", "int64"),
    *("fp4", "nvfp4", "fp6", "hif8", "tf32", "fp64", "complex64", "complex128"),
)

# Other spellings, without case, library prefix or punctuation.
_DTYPE_SPELLINGS = {
    "fp16": "float16 f16 f16r half",
    "bf16": "bfloat16 bf16r bfloat",
    "fp32": "float32 f32 f32r float single",
    "fp64": "float64 f64 f64r double",
    "hf32": "hfloat32",
    "tf32": "tfloat32 tensorfloat32",
    "int8": "i8 s8 i8r qint8",
    "uint8": "u8",
    "int32": "i32 s32 i32r",
    "int4": "i4 s4",
    "hif8": "hifloat8",
    "fp4": "float4 float4e2m1 float4e2m1fn float4e2m1fnx2 fp4e2m1",
    "mxfp8": "mxfloat8 mxfp8e4m3",
    "mxfp4": "mxfloat4 mxfp4e2m1",
    "bfp8_b": "bfloat8b bfp8 bf8b",
    "bfp4_b": "bfloat4b bfp4 bf4b",
}
_PREFIX = re.compile(r"^(?:.*(?:\.|::)|(?:dt|acl|ge)_)")
_PUNCTUATION = re.compile(r"[\s_-]")
_FP8_FORMAT = re.compile(r"(?:float8|fp8|f8)?(e4m3|e5m2)(?:fn)?(uz)?|float8|f8")
_DTYPE_OF = {name.replace("_", ""): name for name in DTYPES + OTHER_DTYPES} | {
    spelling: name for name, spellings in _DTYPE_SPELLINGS.items() for spelling in spellings.split()
}

_FLAGS = dict.fromkeys(("1", "1.0", "1,0", "true", "t", "yes", "y", "on", "是", "wahr", "vrai"), True)
_FLAGS |= dict.fromkeys(("0", "0.0", "0,0", "false", "f", "no", "n", "off", "否", "falsch", "faux"), False)

_PLAIN = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}([,. _'\u2019])[0-9]{3}(?:\1[0-9]{3})*(?!\1)([.,][0-9]+)?")
# The one mark in 4.096 or 4,096 may group thousands or begin a fraction.
_ONE_MARK = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_FRACTION = re.compile(r"[+-]?[0-9]*([.,])[0-9]+(?:[eE][+-]?[0-9]+)?")
_MAX_DIGITS = 64


def parse_float(cell: object, column: str) -> float:
    text = _number_text(cell)
    if _ONE_MARK.fullmatch(text) and "," in text:
        as_thousands, as_fraction = text.replace(",", ""), text.replace(",", ".")
        raise InputError(f"{column} {text!r} is ambiguous: write {as_thousands} or {as_fraction}")
    number = float(text if _PLAIN.fullmatch(text) else _without_grouping(text, column, "a number"))
    if not math.isfinite(number):
        raise InputError(f"{column} must be a number, not {text!r}")
    return number


def parse_int(cell: object, column: str) -> int:
    text = _number_text(cell)
    if text.isascii() and text.isdigit() and len(text) <= _MAX_DIGITS:
        return int(text)
    if isinstance(cell, str) and _ONE_MARK.fullmatch(text) and "." in text:
        raise InputError(
            f"{column} {text!r} is ambiguous: write a whole number without a point, such as 4096"
        )
    plain = isinstance(cell, float) and _PLAIN.fullmatch(text)
    number = Decimal(text if plain else _without_grouping(text, column, "a whole number"))
    if number != number.to_integral_value():
        raise InputError(f"{column} must be a whole number, not {text!r}")
    if number.adjusted() >= _MAX_DIGITS:
        raise InputError(f"{column} is far too large: {number:.3g}")
    return int(number)


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that these cells show to be decimal: 5,5 and 1.048.576 show a comma, and 1.234 shows none."""
    marks = set()
    for text in cells:
        if text.isdigit() or _ONE_MARK.fullmatch(text):
            continue
        if fraction := _FRACTION.fullmatch(text):
            marks.add(fraction[1])
        elif grouped := _GROUPED.fullmatch(text):
            marks.add(grouped[2][0] if grouped[2] else {".": ",", ",": "."}.get(grouped[1], ""))
    return marks - {""}


def with_decimal_mark(text: str, mark: str) -> str:
    """A cell that could be read two ways, such as 1.234, as a plain number. Any other is left as it is."""
    if not _ONE_MARK.fullmatch(text):
        return text
    return text.replace(mark, ".") if mark in text else re.sub("[.,]", "", text)


def parse_flag(cell: object, column: str) -> bool:
    flag = _FLAGS.get(str(cell).strip().lower())
    if flag is None:
        raise InputError(f"{column} must be 0 or 1 (or true or false, yes or no), not {cell!r}")
    return flag


def parse_dtype(cell: object, column: str) -> str:
    """One of DTYPES or OTHER_DTYPES."""
    text = str(cell).strip()
    folded = _PUNCTUATION.sub("", _PREFIX.sub("", text.lower()))
    if folded in _DTYPE_OF:
        return _DTYPE_OF[folded]
    if fp8 := _FP8_FORMAT.fullmatch(folded):
        name = f"fp8_{fp8[1]}{'fnuz' if fp8[2] else ''}"
        return name if name in FP8_FORMATS else "fp8"
    raise unknown(column, text, _PLAIN_DTYPES)


def priced_as(dtype: str) -> str:
    """The type without its 8-bit format."""
    return FP8_FORMATS.get(dtype, dtype)


def _number_text(cell: object) -> str:
    text = str(cell).strip()
    if text.isascii():
        return text
    # Full-width digits and narrow spaces are folded, but not superscripts: a power must not become digits.
    folded = (
        char if unicodedata.category(char) == "No" else unicodedata.normalize("NFKC", char) for char in text
    )
    return "".join(folded).replace("\u2212", "-")


def _without_grouping(text: str, column: str, expected: str) -> str:
    grouped = _GROUPED.fullmatch(text)
    plain = (text.replace(grouped[1], "") if grouped else text).replace(",", ".")
    if not _PLAIN.fullmatch(plain):
        kind = "the formula " if text.startswith("=") else ""
        raise InputError(f"{column} must be {expected}, not {kind}{text!r}")
    return plain

"""Reads one cell or flag, however people usually spell it."""

import math

from hwprofiles.errors import InputError, unknown

DTYPES = ("fp16", "bf16", "fp32", "hf32", "int8", "int32", "fp8", "mxfp8", "mxfp4", "bfp8_b", "bfp4_b")


def parse_float(cell: object, column: str) -> float:
    try:
        number = float(str(cell))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{column} must be a number, not {cell!r}")
    return number


def parse_int(cell: object, column: str) -> int:
    number = parse_float(cell, column)
    if not number.is_integer():
        raise InputError(f"{column} must be a whole number, not {cell!r}")
    return int(number)


def parse_flag(cell: object, column: str) -> bool:
    text = str(cell).strip().lower()
    if text not in ("0", "1", "false", "true"):
        raise InputError(f"{column} must be 0 or 1, not {cell!r}")
    return text in ("1", "true")


def parse_dtype(cell: object, column: str) -> str:
    text = str(cell).strip().lower()
    if text not in DTYPES:
        raise unknown(column, str(cell), DTYPES)
    return text

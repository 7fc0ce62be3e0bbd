"""Files that are easily given by mistake, told by their first bytes."""

import re

from tilesat.hwprofiles.errors import InputError

_UNPACK = "unpack it first: only a single gzipped file is read as it is"
_ADVICE = {
    rb"\xd0\xcf\x11\xe0": "this is an old .xls or an encrypted workbook; save it as plain .xlsx or CSV",
    rb"PK\x03\x04.{26}mimetype": "this is an OpenDocument file; save it as .xlsx or CSV",
    rb"GGUF[\x01-\x09]\0|.{4}\0{4}\{\"|PK\x03\x04.{26}[^/]{1,200}/data\.pkl": (
        "this file holds a model's weights; give the model's config.json"
    ),
    rb"BZh[1-9]1AY&SY|\xfd7zXZ\0|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|.{257}ustar[\0 ][0 ]": (
        f"this is an archive; {_UNPACK}"
    ),
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html[\s>])": (
        "this is an HTML page; give the table that it was made from, or save it as CSV"
    ),
    rb"version https://git-lfs": "this is only a Git LFS pointer; fetch the file with `git lfs pull`",
}


def refuse_foreign(first_bytes: bytes) -> None:
    for start, advice in _ADVICE.items():
        if re.match(start, first_bytes, re.DOTALL):
            raise InputError(advice)


def not_a_workbook() -> InputError:
    return InputError(f"this zip archive is no xlsx workbook; {_UNPACK}")

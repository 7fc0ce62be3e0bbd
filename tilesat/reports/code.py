"""One row's plan as the code that `tilesat export` writes for it."""

import json
from functools import cache
from typing import NamedTuple

from tilesat.costmodel.query import Result
from tilesat.exports import exporter_for
from tilesat.exports.bank import BankRow, Banks
from tilesat.exports.exporter import Language, RefusedError, comment
from tilesat.exports.rendering import rendered
from tilesat.tables.cells import time_text
from tilesat.tables.queries import Cells, matmul_text, with_name

# What can be pasted into a program comes first. Every exporter offers the last.
_PREFERRED: tuple[Language, ...] = ("python", "cpp", "c", "bank", "json")


class Code(NamedTuple):
    language: str = ""
    # What a source file needs once, before its rows.
    preamble: str = ""
    # Empty if the plan cannot be exported.
    text: str = ""
    # How to use it, or why there is none.
    remark: str = ""


def code_of(row: Cells, result: Result, identifier: str, *, as_default: bool = False) -> Code:
    problem = result.query.problem
    try:
        offered = exporter_for(problem.kernel).languages_for(problem)
        language = next(each for each in _PREFERRED if each in offered)
        piece = rendered(row, result, identifier, language, as_default=as_default)
    except RefusedError as error:
        return Code(remark=f"Not exported: {error}.")
    if piece is None or (as_default and language == "bank"):
        return Code(remark="The default needs no code: leave this matmul out of what you export.")
    if language == "bank":
        banks = Banks([BankRow(1, result, 1)], many_files=False)
        if banks.refusals:
            return Code(remark=f"Not exported: {banks.refusals[1]}.")
        notes = banks.notes(is_timed=bool(row.get("measured_us")))
        return Code(language, "", "".join(file.text for file in banks.files.values()), " ".join(notes))
    if language == "json":
        return Code(language, "", json.dumps(piece, indent=2) + "\n")
    which = "as it runs by default" if as_default else f"{time_text(result.time_us)} us predicted"
    heading = with_name(row, f"{matmul_text(row)}, {which}")
    return Code(language, _preamble(problem.kernel, language), f"{comment(heading, language)}\n{piece!s}")


@cache
def _preamble(kernel: str, language: Language) -> str:
    return exporter_for(kernel).preamble(language)

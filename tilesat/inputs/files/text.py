"""Text files: JSON, Markdown tables and delimited values."""

import csv
import html
import io
import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, groupby, tee
from typing import IO, Any

from charset_normalizer import from_bytes

from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.limits import CHUNK, MOST_CELLS, MOST_LINE_CHARACTERS, MOST_ROWS, check_limit, check_text
from tilesat.inputs.sheet import EMPTY_SEARCH_ROWS, Header, Record, Sheet, has_no_numbers
from tilesat.tables.cells import unguard

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "gb18030", "cp1252", "latin_1"]
# charset-normalizer's score: a short table of odd names passes 1, and UTF-16 taken for UTF-8 passes 3.
_MOST_CHAOS = 2
# Every Markdown page that tilesat writes ends with a line that begins like this.
_SHORT_PAGE_MARK = "Times are predicted by a cost model"
_HEAD_BYTES = 1 << 20
_SEPARATORS = (",", "\t", ";", "|", "\uff0c", " ")
# Comments and a code fence are let through, so that the parser can say what is wrong with them.
_JSON_START = re.compile(
    r"""(\s*+(//|```).*+\n)*+\s*+(\{\s*+(["'}/]|$)|\[\s*+([\[{\]"]|\d++\s*+(,\s*+\d|\]\s*+$)|$))"""
)
_MARKDOWN_RULE = re.compile(r"\s*+\|?\s*+:?-++:?\s*+(\|\s*+:?-++:?\s*+)++\|?\s*+")
_MARKDOWN_CELL = re.compile(r"((?:\\.|[^|])*)\|")
_MARKDOWN_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])|(&#?\w+;)|<br ?/?>")
_MARKDOWN_EMPHASIS = re.compile(r"(\*\*|`)([^*`\\]+)\1")


def decoded(stream: IO[bytes], encoding: str | None) -> io.TextIOWrapper:
    try:
        return io.TextIOWrapper(stream, encoding or _encoding_of_head(stream), errors="replace", newline="")
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}; try utf-8, utf-16, gbk or cp1252") from None


def _encoding_of_head(stream: IO[bytes]) -> str:
    head, rest_of_line = stream.read(_HEAD_BYTES), stream.readline(_HEAD_BYTES)
    stream.seek(0)
    # Zeros complete the line end of a wide encoding. A table is not prose, so no language is looked for.
    head += rest_of_line + bytes(-len(rest_of_line) % 4)
    fits = from_bytes(head, cp_isolation=_ENCODINGS, threshold=_MOST_CHAOS, language_threshold=1)
    if not fits:
        raise InputError("it is not text, xlsx or Parquet; if it is text, name its --encoding")
    return min(fits, key=lambda fit: (fit.encoding != "utf_8", fit)).encoding


def from_start(text: IO[str]) -> IO[str]:
    """The text, rewound to just after its byte order mark."""
    text.seek(0)
    if text.read(1) != "\ufeff":
        text.seek(0)
    return text


def _chunks(text: IO[str]) -> Iterator[str]:
    return iter(partial(text.read, CHUNK), "")


def _lines(text: IO[str]) -> Iterator[str]:
    for line in iter(partial(from_start(text).readline, MOST_LINE_CHARACTERS + 1), ""):
        check_limit(len(line), MOST_LINE_CHARACTERS, "characters in one line")
        yield line


def _check_lines_ahead(text: IO[str], most: int, what: str) -> None:
    position = text.tell()
    check_text(_chunks(text), "\n\r", most, what)
    text.seek(position)


def looks_like_json(head: str) -> bool:
    return bool(_JSON_START.match(head))


def parse_json(text: IO[str]) -> Any:
    """One JSON value, or a list of them if the file has one a line."""
    check_text(_chunks(from_start(text)), ",\n", MOST_CELLS, "values or lines")
    check_text(_chunks(from_start(text)), "{[", MOST_ROWS + 1, "objects or lists")
    content = from_start(text).read()
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        lines = [line for line in re.split("[\r\n]+", content, maxsplit=MOST_ROWS) if line.strip()]
        if isinstance(_json_or_none(lines[0]), dict):
            return [_json_or_none(line) for line in lines]
        raise InputError(f"not valid JSON: {error}") from error


def _json_or_none(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def sheets(text: IO[str]) -> Iterator[Sheet]:
    """Each way to read a text file as a table. Each rewinds the file, so only the latest may be consumed."""
    head = from_start(text).read(CHUNK).splitlines()[:EMPTY_SEARCH_ROWS]
    if any(map(_MARKDOWN_RULE.fullmatch, head)):
        check_text(_chunks(from_start(text)), "\n\r", MOST_ROWS, "lines")
        check_text(_chunks(from_start(text)), "|", MOST_CELLS, "cells")
        yield from _markdown_sheets(list(_lines(text)))
    for separator in _SEPARATORS:
        notes: list[str] = []
        records = _delimited_records(_lines(text), separator, notes)
        yield Sheet(
            records, notes, separator, head_rows=len(head), check_rows=partial(_check_lines_ahead, text)
        )


def _markdown_sheets(lines: list[str]) -> Iterator[Sheet]:
    blocks = groupby(enumerate(lines, 1), key=lambda numbered: "|" in numbered[1])
    tables = [table for _, block in blocks if (table := list(_markdown_records(list(block))))]
    # A page may list its shapes in several tables. tilesat's own pages end in summaries without k or time_us.
    of_shapes = [table for table in tables if Header(table[0].cells).has("k")]
    of_results = [table for table in of_shapes if Header(table[0].cells).has("time_us")]
    is_ours = any(line.startswith(_SHORT_PAGE_MARK) for line in lines)
    if is_ours and not any(Header(table[0].cells).has("version") for table in tables):
        raise InputError("this page leaves out columns that its plans depend on; write it with --columns all")
    is_one_table = len(tables) == 1 and sum(bool(line.strip()) for line in lines) == len(tables[0]) + 1
    for records in (chain(*(of_results or of_shapes)), *tables):
        yield Sheet(iter(records), [], is_whole_file=is_one_table)


def _markdown_records(block: list[tuple[int, str]]) -> Iterator[Record]:
    """The table in a block of numbered lines. Its header is the line above the first rule."""
    rules = {at for at, (_, line) in enumerate(block) if at and _MARKDOWN_RULE.fullmatch(line)}
    for at in range(min(rules) - 1, len(block)) if rules else ():
        if at not in rules:
            number, line = block[at]
            cells = _MARKDOWN_CELL.findall(line.strip().removeprefix("|") + "|")
            yield Record(number, [_markdown_text(cell.strip()) for cell in cells])


def _markdown_text(cell: str) -> str:
    if emphasised := _MARKDOWN_EMPHASIS.fullmatch(cell):
        return emphasised[2]
    return _MARKDOWN_ESCAPE.sub(lambda match: match[1] or html.unescape(match[2] or "\n"), cell)


def _delimited_records(lines: Iterator[str], separator: str, notes: list[str]) -> Iterator[Record]:
    """The records of delimited text. A quote that is never closed spoils only its own line."""
    number, width = 1, 0
    while True:
        lines, after_line = tee(lines)
        if (line := next(after_line, None)) is None:
            return
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            cells, fault, line_count = next(reader), "", reader.line_num
        except csv.Error:
            cells, fault = _salvage(line, separator, number)
            lines, line_count = after_line, 1
        if "'" in line or line_count > 1:
            cells = [unguard(cell) if cell[:1] == "'" else cell for cell in cells]
        if len(cells) < width and not line.endswith(("\n", "\r")) and not has_no_numbers(cells):
            notes.append(
                f"the file may be cut short: its last line has {len(cells)} of {width} cells "
                f"and ends in {cells[-1][-20:]!r}"
            )
        yield Record(number, cells, fault)
        number, width = number + line_count, len(cells) or width


def _salvage(line: str, separator: str, number: int) -> tuple[list[str], str]:
    """The cells of a line that breaks the quoting rules, and a fault unless it is as mild as `"a" ,b`."""
    try:
        cells = next(csv.reader([line.rstrip("\r\n")], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [], f"line {number} has a cell that is too long"
    return cells, f"line {number} has a quote that is never closed" if line.count('"') % 2 else ""

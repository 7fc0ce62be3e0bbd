"""Text files: their encoding, JSON, Markdown tables and delimited values."""

import codecs
import csv
import html
import json
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.containers.sheet import HEADER_SEARCH_ROWS, Record, Sheet
from tilesat.tables.formula_guard import unguard

_WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_LEGACY_ENCODINGS = ["gb18030", "cp1252"]
_SAMPLE_BYTES = 1 << 16
_SEPARATORS = (",", "\t", ";", "|", "\uff0c", " ")
# Comments and a code fence are let through, so that the parser can say what is wrong with them.
_JSON_START = re.compile(
    r"""(\s*(//|```).*\n)*\s*(\{\s*(["'}/]|$)|\[\s*([\[{\]"]|\d+\s*(,\s*\d|\]\s*$)|$))"""
)
_MARKDOWN_RULE = re.compile(r"\s*\|?\s*:?-+:?\s*(\|\s*:?-+:?\s*)+\|?\s*")
_MARKDOWN_CELL = re.compile(r"((?:\\.|[^|])*)\|")
_MARKDOWN_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])|(&#?\w+;)|<br ?/?>")
_MARKDOWN_EMPHASIS = re.compile(r"(\*\*|`)([^*`\\]+)\1")


def detect_encoding(stream: IO[bytes]) -> str:
    """The encoding, judged from the first stretch of the file that is not plain ASCII."""
    sample = stream.read(_SAMPLE_BYTES)
    # Digits and separators leave a wide encoding full of zero bytes.
    is_wide = sample.count(0) > len(sample) // 8
    stream.seek(0)
    while not is_wide and (sample := stream.read(_SAMPLE_BYTES) + stream.readline(_SAMPLE_BYTES)):
        if not sample.isascii():
            break
    stream.seek(0)
    # On a short sample, the detector may take valid UTF-8 for GBK.
    if not is_wide and (
        sample.startswith(codecs.BOM_UTF8) or sample.decode(errors="ignore").encode() == sample
    ):
        return "utf-8-sig"
    from charset_normalizer import from_bytes

    candidates = _WIDE_ENCODINGS if is_wide else _LEGACY_ENCODINGS
    match = from_bytes(sample, cp_isolation=candidates, threshold=1.0).best()
    return match.encoding if match else "utf-8-sig"


def looks_like_json(text: IO[str]) -> bool:
    start = text.read(_SAMPLE_BYTES)
    text.seek(0)
    return bool(_JSON_START.match(start))


def parse_json(text: IO[str]) -> Any:
    """One JSON value, or a list of them if the file has one a line."""
    content = text.read()
    try:
        try:
            return json.loads(content)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
            lines = [line for line in re.split("[\r\n]", content) if line.strip()]
            if not isinstance(_json_or_none(lines[0]), dict):
                raise
            return [_json_or_none(line) for line in lines]
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON: {error}") from error


def _json_or_none(line: str) -> Any:
    try:
        return json.loads(line)
    except ValueError:
        return None


def sheets(text: IO[str]) -> Iterator[Sheet]:
    """The readings of a text file. Each starts the file again, so only the latest may be consumed."""
    if any(_MARKDOWN_RULE.fullmatch(line) for line in islice(text, HEADER_SEARCH_ROWS)):
        text.seek(0)
        yield from _markdown_sheets(list(text))
    for separator in _SEPARATORS:
        text.seek(0)
        yield Sheet(_delimited_records(text, separator), separator=separator)


def _markdown_sheets(lines: list[str]) -> Iterator[Sheet]:
    rules = [index for index, line in enumerate(lines) if index and _MARKDOWN_RULE.fullmatch(line)]
    tables = [table for rule in rules if (table := list(_markdown_records(lines, rule)))]
    # A page may list its shapes in several tables. Our own end in summaries, which lack k or time_us.
    of_shapes = _with_column("k", tables)
    for records in (chain(*(_with_column("time_us", of_shapes) or of_shapes)), *tables):
        yield Sheet(iter(records))


def _with_column(name: str, tables: list[list[Record]]) -> list[list[Record]]:
    return [table for table in tables if name in (str(cell).lower() for cell in table[0].cells)]


def _markdown_records(lines: list[str], rule: int) -> Iterator[Record]:
    for index in range(rule - 1, len(lines)):
        line = lines[index].strip()
        if "|" not in line:
            return
        if index != rule:
            cells = _MARKDOWN_CELL.findall(line.removeprefix("|") + "|")
            yield Record(index + 1, [_markdown_text(cell.strip()) for cell in cells])


def _markdown_text(cell: str) -> str:
    if emphasised := _MARKDOWN_EMPHASIS.fullmatch(cell):
        return emphasised[2]
    return _MARKDOWN_ESCAPE.sub(lambda match: match[1] or html.unescape(match[2] or "\n"), cell)


class _Lines:
    """A file's lines, of which those in the current record can be put back."""

    def __init__(self, text: IO[str]) -> None:
        self._text = text
        self._put_back: deque[str] = deque()
        self.current: list[str] = []

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        line = self._put_back.popleft() if self._put_back else next(self._text)
        self.current.append(line)
        return line

    def keep_only_first(self) -> None:
        self._put_back.extendleft(reversed(self.current[1:]))
        del self.current[1:]


def _delimited_records(text: IO[str], separator: str) -> Iterator[Record]:
    """A quote that is never closed costs its own line, not all those after it."""
    lines = _Lines(text)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    while True:
        lines.current.clear()
        try:
            cells, fault = next(reader), ""
        except StopIteration:
            return
        except csv.Error:
            lines.keep_only_first()
            cells, fault = _salvage(lines.current[0], separator, number)
        if "'" in lines.current[0] or len(lines.current) > 1:
            cells = [unguard(cell) if cell[:1] == "'" else cell for cell in cells]
        yield Record(number, cells, fault)
        number += len(lines.current)


def _salvage(line: str, separator: str, number: int) -> tuple[list[str], str]:
    """The cells of a line that breaks the quoting rules, and a fault unless it is as mild as `"a" ,b`."""
    try:
        cells = next(csv.reader([line.rstrip("\r\n")], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [], f"line {number} has a cell that is too long"
    return cells, f"line {number} has a quote that is never closed" if line.count('"') % 2 else ""

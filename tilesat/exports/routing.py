"""Checks each row of a table as `evaluate` does, and hands it to its kernel's exporter."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast, get_args

from tilesat.batches.batch import batch_to_judge
from tilesat.batches.reading import Workload
from tilesat.batches.requests import Request
from tilesat.batches.rows import outcomes_table
from tilesat.batches.run import Runner
from tilesat.batches.settings import Settings
from tilesat.batches.solving import Goal
from tilesat.costmodel.problem import AnyProblem
from tilesat.costmodel.query import Result
from tilesat.exports import exporter_for, has_exporter
from tilesat.exports.bank import BankRow, Banks
from tilesat.exports.exporter import ExportRow, Language, Piece, RefusedError, comment, identifier
from tilesat.exports.ranges import RangeTable
from tilesat.hwprofiles.errors import InputError, unknown
from tilesat.tables.columns import RANGE_COLUMNS
from tilesat.tables.numbers import time_text
from tilesat.tables.queries import Cells, matmul_text
from tilesat.version import __version__

LANGUAGES: tuple[Language, ...] = get_args(Language)
_OTHER_NAMES = {"py": "python", "c++": "cpp", "cc": "cpp", "cxx": "cpp", "hpp": "cpp", "bytes": "bin"}
_JSON_HEADING = ("name", "m", "k", "n", "batch", "hw", "kernel", "status", "reason", "time_us")


@dataclass(frozen=True)
class Export:
    """What `tilesat.export` returns."""

    language: Language
    # Bytes for "bin", text otherwise.
    content: str | bytes
    # The reason for each row that was left out, by its number, counted from 1.
    refusals: Mapping[int, str]
    # How many rows it holds.
    exported: int = field(default=0, compare=False)
    # For "bank": the text of each chip's file, by its path under TUNE_BANK_PATH. `content` is the first.
    files: Mapping[str, str] = field(default_factory=dict, compare=False)
    # What to know before using it.
    notes: tuple[str, ...] = field(default=(), compare=False)

    def __str__(self) -> str:
        return self.content if isinstance(self.content, str) else self.content.hex()


@dataclass(frozen=True)
class _Entry:
    row: Cells
    piece: Piece | None = None
    refusal: str = ""


@dataclass(frozen=True)
class _Offer:
    """The languages of one kernel on one chip."""

    kernel: str
    languages: tuple[Language, ...]

    @classmethod
    def of(cls, kernel: str, problem: AnyProblem | None = None) -> "_Offer":
        exporter = exporter_for(kernel)
        return cls(kernel, exporter.languages_for(problem) if problem else exporter.languages)

    def form_of(self, language: Language) -> Language | None:
        acceptable: list[Language] = ["cpp", "c"] if language == "cpp" else [language]
        return next((item for item in acceptable if item in self.languages), None)

    def refusal(self, language: Language) -> str:
        return f"{self.kernel} is exported as {' or '.join(self.languages)} on this chip, not as {language}"


def read_language(name: str | None, path: Path | None = None) -> Language | None:
    """The language of that name, or else the one that the file's suffix stands for, if any."""
    if name is None:
        suffix = path.suffix.lower()[1:] if path else ""
        # A header may be either; kernels that write C are also offered under C++.
        name = "cpp" if suffix == "h" else _OTHER_NAMES.get(suffix, suffix)
        return name if name in LANGUAGES else None
    language = _OTHER_NAMES.get(name.lower(), name.lower())
    if language not in LANGUAGES:
        raise unknown("language", name, LANGUAGES)
    return language


def export_table(
    workload: Workload,
    settings: Settings,
    runner: Runner,
    language: Language | None,
    *,
    by_suffix: bool = False,
    many_files: bool = False,
) -> Export:
    """`by_suffix` says that only a file's name gave the language; `many_files`, that there is a folder."""
    batch, goal = batch_to_judge(workload, settings, runner.listener), Goal(judge=True, with_baseline=False)
    is_dispatch = set(RANGE_COLUMNS) <= set(workload.columns)
    offers = _offers(batch.requests)
    language = (language or "cpp") if is_dispatch else _checked_language(language, offers, by_suffix)
    outcomes = runner.solve(batch.queries, goal)
    rows = outcomes_table(batch, outcomes, goal).rows
    results = [outcomes[request.query].first if request.query else None for request in batch.requests]
    if is_dispatch:
        # Flags move the rows to other problems, for which no loss was checked.
        for row, given in zip(rows, workload.rows if settings == Settings() else (), strict=False):
            row["checked_m"] = given.get("checked_m")
        table = RangeTable(rows, results)
        return Export(language, table.text(language), table.refusals, len(rows) - len(table.refusals))
    entries = [_entry(*item, language) for item in zip(rows, results, identifiers(rows), strict=True)]
    refusals = {number: entry.refusal for number, entry in enumerate(entries, 1) if entry.piece is None}
    if language == "bank":
        return _bank_export(rows, results, refusals, many_files)
    return Export(language, _content(entries, language), refusals, len(rows) - len(refusals))


def _bank_export(
    rows: Sequence[Cells], results: Sequence[Result | None], refusals: dict[int, str], many_files: bool
) -> Export:
    expressible = [
        BankRow(number, result, row["count"])
        for number, (row, result) in enumerate(zip(rows, results, strict=True), 1)
        if result and number not in refusals
    ]
    banks = Banks(expressible, many_files=many_files)
    refusals, files = dict(sorted((refusals | banks.refusals).items())), banks.files
    first = next(iter(files.values()), "")
    return Export("bank", first, refusals, len(rows) - len(refusals), files, tuple(banks.notes()))


def _content(entries: Sequence[_Entry], language: Language) -> str | bytes:
    if language == "bin":
        return b"".join(cast(bytes, entry.piece or b"") for entry in entries)
    if language == "json":
        return json.dumps(list(map(_json_object, entries)), indent=2) + "\n"
    return "\n\n".join(_source_blocks(entries, language)) + "\n"


def _offers(requests: Sequence[Request]) -> list[_Offer]:
    """A row that states no valid problem has a say only if no row does."""
    placed = [each for each in requests if each.target and has_exporter(str(each.cells["kernel"]))]
    offers = [_Offer.of(each.query.problem.kernel, each.query.problem) for each in placed if each.query]
    return list(dict.fromkeys(offers or (_Offer.of(str(each.cells["kernel"])) for each in placed)))


def _checked_language(language: Language | None, offers: Sequence[_Offer], by_suffix: bool) -> Language:
    defaults = {offer.languages[0] for offer in offers}
    # A bank's file ends in .json too.
    if language is None or (by_suffix and language == "json" and defaults == {"bank"}):
        return defaults.pop() if len(defaults) == 1 else "json"
    if offers and not any(offer.form_of(language) for offer in offers):
        raise InputError(offers[0].refusal(language))
    return language


def identifiers(rows: Sequence[Cells]) -> Iterator[str]:
    """A different one for each row."""
    taken: set[str] = set()
    for number, row in enumerate(rows, 1):
        sizes = f"m{row.get('m')} k{row.get('k')} n{row.get('n')}"
        name = identifier(f"{row['name']} m{row.get('m')}" if row.get("name") is not None else sizes)
        while name in taken:
            name += f"_row{number}"
        taken.add(name)
        yield name


def _entry(row: Cells, result: Result | None, name: str, language: Language) -> _Entry:
    if result is None:
        return _Entry(row, refusal=row["reason"])
    try:
        return _Entry(row, rendered(row, result, name, language))
    except RefusedError as error:
        return _Entry({**row, "status": "unsupported", "reason": str(error)}, refusal=str(error))


def rendered(row: Cells, result: Result, name: str, language: Language) -> Piece:
    """One row's plan under the identifier `name`. Raises RefusedError."""
    kernel = result.query.problem.kernel
    exporter, offer = exporter_for(kernel), _Offer.of(kernel, result.query.problem)
    if (offered := offer.form_of(language)) is None:
        raise RefusedError(offer.refusal(language))
    if result.family.name not in exporter.families:
        raise RefusedError(f"there is no export for {result.family.name} plans on {kernel}")
    return exporter.render(ExportRow(_name(row), name, result), offered)


def _name(row: Cells) -> str:
    return "" if row.get("name") is None else str(row["name"])


def _json_object(entry: _Entry) -> dict[str, Any]:
    heading = {name: entry.row.get(name) for name in _JSON_HEADING}
    if "rank" in entry.row:
        heading["rank"] = entry.row["rank"]
    if entry.piece is None:
        return {**heading, "time_us": None}
    return {**heading, **cast(Mapping[str, Any], entry.piece)}


def _source_blocks(entries: Sequence[_Entry], language: Language) -> Iterator[str]:
    yield comment(f"Written by tilesat {__version__}. Times are predicted, not measured.", language)
    kernels = dict.fromkeys(entry.row["kernel"] for entry in entries if entry.piece is not None)
    preambles = [
        exporter_for(kernel).preamble(_Offer.of(kernel).form_of(language) or language) for kernel in kernels
    ]
    yield from (text.strip("\n") for text in dict.fromkeys(preambles) if text)
    for number, entry in enumerate(entries, 1):
        row = entry.row
        heading = f"{_name(row) or f'Row {number}'}: {matmul_text(row)}"
        if entry.piece is None:
            yield f"{comment(heading, language)}\n{comment(f'Not exported: {entry.refusal}', language)}"
        else:
            heading += f", {time_text(row['time_us'])} us predicted"
            if row.get("rank") is not None:
                heading += f", rank {row['rank']}"
            yield comment(heading, language) + "\n" + str(entry.piece).strip("\n")

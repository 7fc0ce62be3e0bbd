"""Renders each row with its kernel's exporter, and joins the pieces into one file."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from tilesat.costmodel.query import Result
from tilesat.exports import exporter_for
from tilesat.exports.exporter import ExportRow, Language, Piece, RefusedError, comment, identifier
from tilesat.exports.languages import KernelLanguages
from tilesat.exports.selection import Choice
from tilesat.tables.alternatives import rank_of
from tilesat.tables.cells import DEFAULT_PLAN, time_text
from tilesat.tables.columns import RANGE_COLUMNS
from tilesat.tables.queries import Cells, matmul_text
from tilesat.version import __version__

_JSON_HEADING = ("name", "m", "k", "n", "batch", "hw", "kernel", "status", "reason", "time_us")


@dataclass(frozen=True)
class ChosenRow:
    """A row on its way into an export, with its checked plan and then its code."""

    choice: Choice
    row: Cells
    # None for a row that is left out.
    result: Result | None
    piece: Piece | None = None
    refusal: str = ""

    def refused(self, reason: str) -> "ChosenRow":
        return ChosenRow(
            self.choice, {**self.row, "status": "unsupported", "reason": reason}, None, refusal=reason
        )


def file_content(entries: Sequence[ChosenRow], language: Language) -> str | bytes:
    if language == "bin":
        return b"".join(cast(bytes, entry.piece or b"") for entry in entries)
    if language == "json":
        return json.dumps(list(map(_json_object, entries)), indent=2) + "\n"
    return "\n\n".join(_source_blocks(entries, language)) + "\n"


def identifiers(rows: Sequence[Cells]) -> list[str]:
    """A unique identifier for each row. Among a matmul's plans, the best rank gets the plain name."""
    names: dict[int, str] = {}
    taken: set[str] = set()
    for number, row in sorted(enumerate(rows, 1), key=lambda pair: rank_of(pair[1]) or 1):
        sizes = f"m{row.get('m')} k{row.get('k')} n{row.get('n')}"
        name = identifier(f"{row['name']} m{row.get('m')}" if row.get("name") is not None else sizes)
        while name in taken:
            name += f"_row{number}"
        taken.add(name)
        names[number] = name
    return [names[number] for number in sorted(names)]


def with_piece(entry: ChosenRow, name: str, language: Language) -> ChosenRow:
    if entry.result is None:
        return entry
    try:
        piece = rendered(entry.row, entry.result, name, language, as_default=entry.choice.keeps_default)
        return replace(entry, piece=piece)
    except RefusedError as error:
        return entry.refused(str(error))


def rendered(
    row: Cells, result: Result, name: str, language: Language, *, as_default: bool = False
) -> Piece | None:
    """One row's plan under the identifier `name`. Raises RefusedError."""
    kernel = result.query.problem.kernel
    exporter, offer = exporter_for(kernel), KernelLanguages.of(kernel, result.query.problem)
    if (offered := offer.form_of(language)) is None:
        raise RefusedError(offer.refusal(language))
    if result.family.name not in exporter.families:
        raise RefusedError(f"there is no export for {result.family.name} plans on {kernel}")
    render = exporter.render_default if as_default else exporter.render
    first, last = (row.get(column) for column in RANGE_COLUMNS)
    m_range = range(first, last + 1) if isinstance(first, int) and isinstance(last, int) else range(0)
    return render(ExportRow(_name(row), name, result, m_range), offered)


def _name(row: Cells) -> str:
    return "" if row.get("name") is None else str(row["name"])


def _json_object(entry: ChosenRow) -> dict[str, Any]:
    heading = {name: entry.row.get(name) for name in _JSON_HEADING}
    if warning := entry.row.get("memory_warning"):
        heading["memory_warning"] = warning
    if "rank" in entry.row:
        heading["rank"] = entry.row["rank"]
    if entry.result is None:
        return {**heading, "time_us": None}
    if entry.choice.measured_us:
        heading["measured_us"] = entry.choice.measured_us
    if entry.choice.keeps_default:
        heading |= {"time_us": None, "rank": None, "measured_plan": DEFAULT_PLAN}
    return {**heading, **cast(Mapping[str, Any], entry.piece or {})}


def _source_blocks(entries: Sequence[ChosenRow], language: Language) -> Iterator[str]:
    is_timed = any(entry.choice.measured_us for entry in entries)
    origin = "Measured times are the table's." if is_timed else "Times are predicted, not measured."
    yield comment(f"Written by tilesat {__version__}. {origin}", language)
    kernels = dict.fromkeys(entry.row["kernel"] for entry in entries if entry.piece is not None)
    preambles = [
        exporter_for(kernel).preamble(KernelLanguages.of(kernel).form_of(language) or language)
        for kernel in kernels
    ]
    yield from (text.strip("\n") for text in dict.fromkeys(preambles) if text)
    for entry in entries:
        row, choice = entry.row, entry.choice
        heading = f"{_name(row) or f'Row {choice.number}'}: {matmul_text(row)}"
        if entry.result is None:
            yield f"{comment(heading, language)}\n{comment(f'Not exported: {entry.refusal}', language)}"
            continue
        if warning := row.get("memory_warning"):
            yield comment(f"DOES NOT FIT: {warning}", language)
        if choice.measured_us:
            heading += f", {time_text(choice.measured_us)} us measured"
        if choice.keeps_default:
            heading += " with the default, which no plan beat"
        else:
            heading += f", {time_text(row['time_us'])} us predicted"
            heading += "" if row.get("rank") is None else f", rank {row['rank']}"
        yield f"{comment(heading, language)}\n{entry.piece or ''!s}".rstrip("\n")

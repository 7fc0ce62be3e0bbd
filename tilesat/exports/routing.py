"""Checks each row of a table as `evaluate` does, and hands it to its kernel's exporter."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast, get_args

from tilesat.batches.batch import Batch, batch_to_judge
from tilesat.batches.best_plans import with_best_plans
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
from tilesat.exports.bank_file import BankFile
from tilesat.exports.clashes import other_files, second_layouts
from tilesat.exports.exporter import ExportRow, Language, Piece, RefusedError, comment, identifier
from tilesat.exports.layer.export import layer_module
from tilesat.exports.ranges import RangeTable
from tilesat.exports.selection import Choice, every_plan, fastest_plans
from tilesat.exports.timing.jobs import TimingJobs
from tilesat.hwprofiles.errors import InputError, unknown
from tilesat.tables.alternatives import occurrences, rank_of
from tilesat.tables.cells import DEFAULT_PLAN, fault_text, has_plan_fault, time_text
from tilesat.tables.columns import RANGE_COLUMNS
from tilesat.tables.folders import folder_remover, without_folders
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
    # For "bank": each chip's entries, by its file's path under TUNE_BANK_PATH. `content` has the first's.
    banks: Mapping[str, BankFile] = field(default_factory=dict, compare=False, repr=False)
    # What to know before using it.
    notes: tuple[str, ...] = field(default=(), compare=False)

    @property
    def files(self) -> Mapping[str, str]:
        """The text of each of `banks`."""
        return {path: bank.text for path, bank in self.banks.items()}

    def __str__(self) -> str:
        return self.content if isinstance(self.content, str) else self.content.hex()


@dataclass(frozen=True)
class _Entry:
    choice: Choice
    row: Cells
    # None for a row that is left out.
    result: Result | None
    piece: Piece | None = None
    refusal: str = ""

    def refused(self, reason: str) -> "_Entry":
        return _Entry(
            self.choice, {**self.row, "status": "unsupported", "reason": reason}, None, refusal=reason
        )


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
    language = _OTHER_NAMES.get(name.lower(), name.lower().replace("_", "-"))
    if language not in LANGUAGES:
        raise unknown("language", name, LANGUAGES)
    return language


def export_table(
    workload: Workload,
    settings: Settings,
    runner: Runner,
    language: Language | None,
    *,
    fastest: bool = False,
    by_suffix: bool = False,
    many_files: bool = False,
    unaligned_k: bool = False,
    current: bool = False,
) -> Export:
    """`by_suffix` says that only a file's name gave the language; `many_files`, that there is a folder."""
    is_dispatch = set(RANGE_COLUMNS) <= set(workload.columns) and language != "timing"
    if fastest and is_dispatch:
        raise InputError("--fastest has nothing to choose from in a dispatch table: a range has one plan")
    if fastest and "measured_us" not in workload.columns:
        raise InputError(
            "--fastest needs a measured_us column; `export --language timing` gives a script for it"
        )
    if "best_plan" in workload.columns and not (current or fastest):
        workload = with_best_plans(workload)
        runner.listener.note("These are the table's best plans; --current gives the rows' own.")
    batch = batch_to_judge(workload, settings, runner.listener)
    if language == "tt-transformers":
        text, refusals, notes = layer_module(batch.requests, fastest=fastest)
        return Export(language, text, refusals, len(batch.requests) - len(refusals), notes=notes)
    kernels = {request.query.problem.kernel for request in batch.requests if request.query}
    own_dispatch = bool(kernels) and all(
        has_exporter(each) and exporter_for(each).dispatches for each in kernels
    )
    if is_dispatch:
        language = language or ("python" if own_dispatch else "cpp")
    elif language != "timing":
        language = _checked_language(language, _offers(batch.requests), by_suffix)
    assert language
    requests = batch.requests
    selection = fastest_plans(requests) if fastest else every_plan(requests)
    entries = _judged(batch, selection.choices, runner)
    # A plan that failed may only be timed again.
    if language != "timing":
        entries = [_unless_failed(entry, batch) for entry in entries]
    for warning in dict.fromkeys(entry.row.get("memory_warning") for entry in entries):
        if warning:
            runner.listener.note(f"Some plans cannot run as they are: {warning}.")
    # The timing script writes a table, whose `hw` must load again.
    if language != "timing":
        entries = _without_folders(entries)
    if is_dispatch:
        ranges = _dispatch_export(entries, language, is_as_given=settings == Settings())
        if not (own_dispatch and language == "python"):
            return ranges
        entries = _refused(
            entries, {at: ranges.refusals.get(each.choice.number) for at, each in enumerate(entries)}
        )
    if language == "timing":
        return _timing_export(entries)
    planned = {place: (entry.row, entry.result) for place, entry in enumerate(entries) if entry.result}
    entries = _refused(entries, second_layouts(planned))
    if language == "python":
        entries = _refused(entries, other_files(planned))
    names = identifiers([entry.row for entry in entries])
    entries = [_with_piece(entry, name, language) for entry, name in zip(entries, names, strict=True)]
    if language == "bank":
        return _bank_export(entries, requests, selection.notes, many_files, unaligned_k)
    refusals = _refusals(entries)
    content = _content(entries, language)
    return Export(language, content, refusals, len(entries) - len(refusals), notes=tuple(selection.notes))


def _judged(batch: Batch, choices: Sequence[Choice], runner: Runner) -> list[_Entry]:
    goal = Goal(judge=True, with_baseline=False)
    chosen = replace(batch, requests=[choice.request for choice in choices])
    outcomes = runner.solve(chosen.queries, goal)
    entries = []
    for choice, row in zip(choices, outcomes_table(chosen, outcomes, goal).rows, strict=True):
        result = outcomes[choice.request.query].first if choice.request.query else None
        entry = _Entry(choice, row, result, refusal="" if result else str(row["reason"]))
        refusal = choice.refusal or (result and _stored_refusal(choice.request.given, result))
        entries.append(entry.refused(refusal) if refusal else entry)
    return entries


def _refused(entries: Sequence[_Entry], reasons: Mapping[int, str | None]) -> list[_Entry]:
    """`reasons` is by place."""
    return [
        entry.refused(reason) if entry.result and (reason := reasons.get(place)) else entry
        for place, entry in enumerate(entries)
    ]


def _unless_failed(entry: _Entry, batch: Batch) -> _Entry:
    status = entry.result and not entry.choice.keeps_default and batch.failed.status_of(entry.row)
    return entry.refused(fault_text(status)) if status else entry


def _without_folders(entries: Sequence[_Entry]) -> list[_Entry]:
    """An export is shared, so it calls a profile's file by its name alone."""
    remover = folder_remover(entry.row.get("hw") for entry in entries)

    def shared(entry: _Entry) -> _Entry:
        texts = {name: str(entry.row[name]) for name in ("hw", "reason") if entry.row.get(name)}
        row = {**entry.row, **{name: without_folders(text, remover) for name, text in texts.items()}}
        return replace(entry, row=row, refusal=without_folders(entry.refusal, remover))

    return list(map(shared, entries))


def _stored_refusal(given: Cells, result: Result) -> str:
    """A table does not hold the requirement or the limit on variants that left a row without a plan."""
    if given.get("status") != "infeasible" or result.query.stated_plan is not None:
        return ""
    return f"the table found no plan ({given.get('reason')}); to solve it afresh, empty its status"


def _refusals(entries: Sequence[_Entry]) -> dict[int, str]:
    return {entry.choice.number: entry.refusal for entry in entries if entry.result is None}


def _dispatch_export(entries: Sequence[_Entry], language: Language, *, is_as_given: bool) -> Export:
    rows = [{**entry.row, "variant_id": entry.choice.request.given.get("variant_id")} for entry in entries]
    # Flags move the rows to other problems, for which no loss was checked.
    for row, entry in zip(rows, entries if is_as_given else (), strict=False):
        row["checked_m"] = entry.choice.request.given.get("checked_m")
    table = RangeTable(rows, [entry.result for entry in entries])
    text = table.text(language)
    refusals = {entries[place - 1].choice.number: reason for place, reason in table.refusals.items()}
    return Export(language, text, refusals, len(rows) - len(refusals))


def _timing_export(entries: Sequence[_Entry]) -> Export:
    jobs, refusals = TimingJobs(), _refusals(entries)
    # A script is for one kernel, so the one that has the most rows goes first.
    kernels = Counter(str(entry.row.get("kernel")) for entry in entries if entry.result)
    order = {kernel: (-count, kernel) for kernel, count in kernels.items()}
    for entry in sorted(entries, key=lambda entry: order.get(str(entry.row.get("kernel")), (0, ""))):
        try:
            if entry.result:
                jobs.add(entry.choice, entry.row, entry.result)
        except RefusedError as error:
            refusals[entry.choice.number] = str(error)
    if len(refusals) == len(entries):
        raise InputError(f"there is no plan to time: {next(iter(refusals.values()), 'the table has none')}")
    exported = len(entries) - len(refusals)
    return Export("timing", jobs.script(), dict(sorted(refusals.items())), exported, notes=(jobs.advice(),))


def _bank_export(
    entries: Sequence[_Entry],
    requests: Sequence[Request],
    notes: Sequence[str],
    many_files: bool,
    unaligned_k: bool,
) -> Export:
    answered = [(entry, entry.result) for entry in entries if entry.result]
    plans = [(entry, result) for entry, result in answered if not entry.choice.keeps_default]
    counted = {first for first, *_ in occurrences([entry.row for entry, _ in plans])}
    planned = [
        BankRow(entry.choice.number, result, entry.choice.count * (place in counted), rank_of(entry.row) or 1)
        for place, (entry, result) in enumerate(plans)
    ]
    banks = Banks(planned, many_files=many_files, unaligned_k=unaligned_k)
    refusals = dict(sorted((_refusals(entries) | banks.refusals).items()))
    for entry, result in answered:
        if entry.choice.keeps_default:
            banks.withdraw(result)
    for request in requests:
        if request.query and request.times_its_plan and has_plan_fault(request.own):
            banks.withdraw_failed(request.query)
    first = next((file.text for file in banks.files.values()), "")
    notes = (*notes, *banks.notes(is_timed=any(entry.choice.measured_us for entry in entries)))
    return Export("bank", first, refusals, len(entries) - len(refusals), banks.files, notes)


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


def identifiers(rows: Sequence[Cells]) -> list[str]:
    """A different one for each row. Of a matmul's plans, that of the best rank has the plain name."""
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


def _with_piece(entry: _Entry, name: str, language: Language) -> _Entry:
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
    exporter, offer = exporter_for(kernel), _Offer.of(kernel, result.query.problem)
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


def _json_object(entry: _Entry) -> dict[str, Any]:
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


def _source_blocks(entries: Sequence[_Entry], language: Language) -> Iterator[str]:
    is_timed = any(entry.choice.measured_us for entry in entries)
    origin = "Measured times are the table's." if is_timed else "Times are predicted, not measured."
    yield comment(f"Written by tilesat {__version__}. {origin}", language)
    kernels = dict.fromkeys(entry.row["kernel"] for entry in entries if entry.piece is not None)
    preambles = [
        exporter_for(kernel).preamble(_Offer.of(kernel).form_of(language) or language) for kernel in kernels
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

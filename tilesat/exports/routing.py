"""`export`: checks the rows of a table, and routes them to the writer of the chosen language."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from tilesat.batches.batch import Batch, batch_to_judge
from tilesat.batches.best_plans import with_best_plans
from tilesat.batches.reading import Workload
from tilesat.batches.requests import Request
from tilesat.batches.rows import outcomes_table
from tilesat.batches.run import Runner
from tilesat.batches.settings import Settings
from tilesat.batches.solving import Goal
from tilesat.costmodel.query import Result
from tilesat.exports import exporter_for, has_exporter
from tilesat.exports.bank import BankRow, Banks
from tilesat.exports.bank_file import BankFile
from tilesat.exports.clashes import other_files, second_layouts
from tilesat.exports.exporter import Language, RefusedError
from tilesat.exports.languages import checked_language, languages_of
from tilesat.exports.layer.export import layer_module
from tilesat.exports.ranges import RangeTable
from tilesat.exports.rendering import ChosenRow, file_content, identifiers, with_piece
from tilesat.exports.selection import Choice, every_plan, fastest_plans
from tilesat.exports.timing.jobs import TimingJobs
from tilesat.hwprofiles.errors import InputError
from tilesat.tables.alternatives import occurrences, rank_of
from tilesat.tables.cells import fault_text, has_plan_fault
from tilesat.tables.columns import RANGE_COLUMNS
from tilesat.tables.folders import folder_remover, without_folders
from tilesat.tables.queries import Cells


@dataclass(frozen=True)
class Export:
    """What `tilesat.export` returns."""

    language: Language
    # Bytes for "bin", text otherwise.
    content: str | bytes
    # The reason for each row that was left out, by its number, counted from 1.
    refusals: Mapping[int, str]
    # The number of rows that were exported.
    exported: int = field(default=0, compare=False)
    # For "bank": each chip's file, by its path under TUNE_BANK_PATH. `content` is the first file's text.
    banks: Mapping[str, BankFile] = field(default_factory=dict, compare=False, repr=False)
    # What the user should know before using the export.
    notes: tuple[str, ...] = field(default=(), compare=False)

    @property
    def files(self) -> Mapping[str, str]:
        """The text of each of `banks`."""
        return {path: bank.text for path, bank in self.banks.items()}

    def __str__(self) -> str:
        return self.content if isinstance(self.content, str) else self.content.hex()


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
    """Checks each row as `evaluate` does, and exports the plans that pass.

    `by_suffix` means that the language came from a file's name. `many_files` means that the output is a
    folder, which can hold a bank for each chip.
    """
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
        language = checked_language(language, languages_of(batch.requests), by_suffix)
    assert language
    requests = batch.requests
    selection = fastest_plans(requests) if fastest else every_plan(requests)
    entries = _checked_rows(batch, selection.choices, runner)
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
    entries = [with_piece(entry, name, language) for entry, name in zip(entries, names, strict=True)]
    if language == "bank":
        return _bank_export(entries, requests, selection.notes, many_files, unaligned_k)
    refusals = _refusals(entries)
    content = file_content(entries, language)
    return Export(language, content, refusals, len(entries) - len(refusals), notes=tuple(selection.notes))


def _checked_rows(batch: Batch, choices: Sequence[Choice], runner: Runner) -> list[ChosenRow]:
    goal = Goal(judge=True, with_baseline=False)
    chosen = replace(batch, requests=[choice.request for choice in choices])
    outcomes = runner.solve(chosen.queries, goal)
    entries = []
    for choice, row in zip(choices, outcomes_table(chosen, outcomes, goal).rows, strict=True):
        result = outcomes[choice.request.query].first if choice.request.query else None
        entry = ChosenRow(choice, row, result, refusal="" if result else str(row["reason"]))
        refusal = choice.refusal or (result and _stored_refusal(choice.request.given, result))
        entries.append(entry.refused(refusal) if refusal else entry)
    return entries


def _refused(entries: Sequence[ChosenRow], reasons: Mapping[int, str | None]) -> list[ChosenRow]:
    """The entries, with those refused whose index has a reason."""
    return [
        entry.refused(reason) if entry.result and (reason := reasons.get(place)) else entry
        for place, entry in enumerate(entries)
    ]


def _unless_failed(entry: ChosenRow, batch: Batch) -> ChosenRow:
    status = entry.result and not entry.choice.keeps_default and batch.failed.status_of(entry.row)
    return entry.refused(fault_text(status)) if status else entry


def _without_folders(entries: Sequence[ChosenRow]) -> list[ChosenRow]:
    """Removes the folders from profiles' paths, because an export may be shared with others."""
    remover = folder_remover(entry.row.get("hw") for entry in entries)

    def shared(entry: ChosenRow) -> ChosenRow:
        texts = {name: str(entry.row[name]) for name in ("hw", "reason") if entry.row.get(name)}
        row = {**entry.row, **{name: without_folders(text, remover) for name, text in texts.items()}}
        return replace(entry, row=row, refusal=without_folders(entry.refusal, remover))

    return list(map(shared, entries))


def _stored_refusal(given: Cells, result: Result) -> str:
    """Refuses a row stored as infeasible. Solving it again would ignore the limit that made it so."""
    if given.get("status") != "infeasible" or result.query.stated_plan is not None:
        return ""
    return f"the table found no plan ({given.get('reason')}); to solve it afresh, empty its status"


def _refusals(entries: Sequence[ChosenRow]) -> dict[int, str]:
    return {entry.choice.number: entry.refusal for entry in entries if entry.result is None}


def _dispatch_export(entries: Sequence[ChosenRow], language: Language, *, is_as_given: bool) -> Export:
    rows = [{**entry.row, "variant_id": entry.choice.request.given.get("variant_id")} for entry in entries]
    # If flags changed the rows' problems, the stored checked_m no longer holds.
    for row, entry in zip(rows, entries if is_as_given else (), strict=False):
        row["checked_m"] = entry.choice.request.given.get("checked_m")
    table = RangeTable(rows, [entry.result for entry in entries])
    text = table.text(language)
    refusals = {entries[place - 1].choice.number: reason for place, reason in table.refusals.items()}
    return Export(language, text, refusals, len(rows) - len(refusals))


def _timing_export(entries: Sequence[ChosenRow]) -> Export:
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
    entries: Sequence[ChosenRow],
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

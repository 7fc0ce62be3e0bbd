"""Chooses which rows of a table to export: every plan, or each matmul's fastest measured plan."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from tilesat.batches.requests import Request
from tilesat.tables.alternatives import matmul_key, occurrences, rank_of
from tilesat.tables.cells import (
    UNCHECKED,
    counted,
    has_failed,
    has_plan_fault,
    is_default,
    time_text,
    timing_status,
)


@dataclass(frozen=True)
class Choice:
    # The row's number in the table, from 1.
    number: int
    request: Request
    # How often the plan runs. A winner stands for every occurrence of its matmul.
    count: int
    # True if the vendor's default won. `request` is then the first plan, which describes the tensors.
    keeps_default: bool = False
    # The time that won, with `--fastest`.
    measured_us: float | None = None
    # The measured time of the matmul's default, if there is one.
    default_us: float | None = None
    refusal: str = ""


@dataclass(frozen=True)
class Selection:
    choices: list[Choice]
    notes: list[str] = field(default_factory=list)


def every_plan(requests: Sequence[Request]) -> Selection:
    """Every row except those that time a default, which have no plan."""
    return Selection([row for row in _numbered(requests) if not is_default(row.request.given)])


def fastest_plans(requests: Sequence[Request]) -> Selection:
    """The fastest row of each matmul. A row that cannot be read is kept, so that it is reported."""
    by_matmul: dict[object, list[Choice]] = {}
    for row in _numbered(requests):
        by_matmul.setdefault(matmul_key(row.request.row) if row.request.query else row.number, []).append(row)
    choices = [_fastest(rows) if rows[0].request.query else rows[0] for rows in by_matmul.values()]
    return Selection(choices, list(_notes(choices, requests)))


def _numbered(requests: Sequence[Request]) -> list[Choice]:
    return [Choice(number, each, each.own["count"]) for number, each in enumerate(requests, 1)]


def _fastest(rows: Sequence[Choice]) -> Choice:
    requests = [row.request for row in rows]
    failed = {_what_ran(each) for each in requests if has_plan_fault(each.own)}
    timed = [
        row for row in rows if row.request.own.get("measured_us") and _what_ran(row.request) not in failed
    ]
    if not timed:
        statuses = Counter(timing_status(each.own) or "not timed" for each in requests)
        tally = ", ".join(f"{count} {status}" for status, count in sorted(statuses.items()))
        return replace(rows[0], refusal=f"no row of this matmul has a measured_us ({tally})")
    best = min(timed, key=lambda row: (row.request.own["measured_us"], _precedence(row.request)))
    if not (best.request.times_its_plan or is_default(best.request.given)):
        refusal = "it is the fastest of its matmul, but does not state its plan: keep what you ran"
        return replace(best, refusal=refusal)
    defaults = [row.request for row in timed if is_default(row.request.given)]
    best = replace(
        best,
        count=sum(rows[first].count for first, *_ in occurrences([each.row for each in requests])),
        measured_us=best.request.own["measured_us"],
        default_us=min((each.own["measured_us"] for each in defaults), default=None),
    )
    if best.request.times_its_plan:
        return best
    plans = (each for each in requests if each.times_its_plan)
    return replace(best, request=min(plans, key=_precedence, default=best.request), keeps_default=True)


def _precedence(request: Request) -> tuple[bool, bool, float, str]:
    """Breaks ties: first what runs today, then the better rank. The order of the rows never decides."""
    cells = sorted((name, str(cell)) for name, cell in request.cells.items())
    return request.times_its_plan, not is_default(request.given), rank_of(request.own) or math.inf, str(cells)


def _what_ran(request: Request) -> object:
    return request.query if request.times_its_plan else is_default(request.given)


def _notes(choices: Sequence[Choice], requests: Sequence[Request]) -> Iterator[str]:
    winners = [choice for choice in choices if choice.measured_us]
    yield from _gain_notes(winners)
    if kept := sum(choice.keeps_default for choice in winners):
        yield f"The default was the fastest, and is kept, for {kept} of {counted(len(winners), 'matmul')}."
    if unchecked := sum(timing_status(requests[each.number - 1].given) == UNCHECKED for each in winners):
        yield f"The result was never checked for {unchecked} of {counted(len(winners), 'winner')}."
    untimed = [each for each in requests if each.query and not each.own.get("measured_us")]
    if winners and untimed:
        failed = sum(has_failed(each.given) for each in untimed)
        yield f"Not compared: {counted(len(untimed), 'row')} without a time, of which {failed} failed."


def _gain_notes(winners: Sequence[Choice]) -> Iterator[str]:
    """The measured gain over the defaults for each chip and token count, since those are separate runs."""
    runs: dict[str, list[tuple[float, float]]] = {}
    for each in winners:
        if each.measured_us and each.default_us:
            count, tokens = each.count, each.request.own.get("tokens")
            run = f"{each.request.cells['hw']}" + (f", {counted(tokens, 'token')}" if tokens else "")
            runs.setdefault(run, []).append((count * each.measured_us, count * each.default_us))
    for run, times_us in runs.items():
        fastest_us, default_us = map(math.fsum, zip(*times_us, strict=True))
        yield (
            f"Measured on {run}: {time_text(fastest_us)} us, against {time_text(default_us)} us with the "
            f"defaults ({default_us / fastest_us:.2f}x), as count x time over "
            f"{counted(len(times_us), 'matmul')}."
        )

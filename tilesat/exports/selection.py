"""Which rows of a table an export holds, once some of them have been timed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from tilesat.batches.requests import Request
from tilesat.costmodel.ttnn.options import DRAM_LAYOUTS, Layout, with_options
from tilesat.tables.numbers import counted, time_text
from tilesat.tables.timed import UNCHECKED, WRONG_RESULT, has_failed, is_default, timing_status


@dataclass(frozen=True)
class Choice:
    # The row's place in the table, from 1.
    number: int
    request: Request
    # The matmul is to run with no plan of ours. `request` is then its first row, which gives the tensors.
    keeps_default: bool = False
    # The time that won, with `--fastest`.
    measured_us: float | None = None
    # That of the matmul's default, if it has one.
    default_us: float | None = None
    refusal: str = ""


@dataclass(frozen=True)
class Selection:
    choices: list[Choice]
    notes: list[str] = field(default_factory=list)


def matmul_of(request: Request) -> object:
    """Equal for rows that are ways to run one matmul. How a weight lies in DRAM is part of the way."""
    assert request.query
    problem = request.query.problem
    if problem.kernel == "ttnn" and problem.options.in1_mem in DRAM_LAYOUTS:
        problem = with_options(problem, in1_mem=int(Layout.ANY))
    return request.own.get("name"), request.own.get("tokens"), problem.profile.name, problem


def every_plan(requests: Sequence[Request], *, to_time: bool) -> Selection:
    """A default's row has no plan. One that gave a wrong result may only be timed again."""
    choices = []
    for number, request in enumerate(requests, 1):
        is_wrong = timing_status(request.given) == WRONG_RESULT and request.times_its_plan and not to_time
        if not is_default(request.given):
            refusal = "its result was wrong on the device" if is_wrong else ""
            choices.append(Choice(number, request, refusal=refusal))
    return Selection(choices)


def fastest_plans(requests: Sequence[Request]) -> Selection:
    """One for each matmul. A row that cannot be read is passed on, to be reported."""
    by_matmul: dict[object, list[Choice]] = {}
    for number, request in enumerate(requests, 1):
        by_matmul.setdefault(matmul_of(request) if request.query else number, []).append(
            Choice(number, request)
        )
    choices = [_fastest(rows) if rows[0].request.query else rows[0] for rows in by_matmul.values()]
    return Selection(choices, list(_notes(choices, requests)))


def _fastest(rows: Sequence[Choice]) -> Choice:
    requests = [row.request for row in rows]
    wrong = {_what_ran(each) for each in requests if timing_status(each.given) == WRONG_RESULT}
    timed = [
        row for row in rows if row.request.own.get("measured_us") and _what_ran(row.request) not in wrong
    ]
    if not timed:
        statuses = Counter(timing_status(each.given) or "not timed" for each in requests)
        tally = ", ".join(f"{count} {status}" for status, count in statuses.items())
        return Choice(
            rows[0].number, requests[0], refusal=f"no row of this matmul has a measured_us ({tally})"
        )
    # A tie is no reason to leave what runs today.
    best = min(timed, key=lambda row: (row.request.own["measured_us"], row.request.times_its_plan))
    measured_us = best.request.own["measured_us"]
    defaults = [row.request for row in timed if is_default(row.request.given)]
    default_us = min((each.own["measured_us"] for each in defaults), default=None)
    if best.request.times_its_plan:
        return replace(best, measured_us=measured_us, default_us=default_us)
    if not is_default(best.request.given):
        refusal = "it is the fastest of its matmul, but does not state its plan: keep what you ran"
        return Choice(best.number, best.request, refusal=refusal)
    plans = [each for each in requests if each.times_its_plan] or [best.request]
    first = next((each for each in plans if each.own.get("rank") == 1), plans[0])
    return Choice(best.number, first, keeps_default=True, measured_us=measured_us, default_us=default_us)


def _what_ran(request: Request) -> object:
    return request.query if request.times_its_plan else None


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
    """One for each chip and token count, since those are separate runs."""
    runs: dict[str, list[tuple[float, float]]] = {}
    for each in winners:
        if each.measured_us and each.default_us:
            count, tokens = each.request.own["count"], each.request.own.get("tokens")
            run = f"{each.request.cells['hw']}" + (f", {counted(tokens, 'token')}" if tokens else "")
            runs.setdefault(run, []).append((count * each.measured_us, count * each.default_us))
    for run, times_us in runs.items():
        fastest_us, default_us = map(sum, zip(*times_us, strict=True))
        yield (
            f"Measured on {run}: {time_text(fastest_us)} us, against {time_text(default_us)} us with the "
            f"defaults ({default_us / fastest_us:.2f}x), as count x time over "
            f"{counted(len(times_us), 'matmul')}."
        )

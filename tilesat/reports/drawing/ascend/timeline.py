"""The pipes of one core in the event simulation, with and without each overlap."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from tilesat.costmodel.algebra import PS_PER_US, ceil_div
from tilesat.costmodel.ascend.plan import AscendProblem, Plan
from tilesat.costmodel.ascend.rules import rules
from tilesat.costmodel.ascend.schedule import passes_of
from tilesat.costmodel.ascend.simulation import Event, Pipe, Timeline, simulate
from tilesat.costmodel.cost import Cost
from tilesat.costmodel.rule import broken
from tilesat.reports.drawing import palette
from tilesat.reports.drawing.marks import Box, Lines, Mark, Picture, Text, frame, legend, us_text
from tilesat.tables.cells import counted

# A longer K repeats the same steady state, too finely to be seen.
MOST_STEPS = 256
_MOST_STEPS_FOR_THREE_BLOCKS = 32
# By dbL0C and unit_flag. The last is drawn only for a plan that has it.
_SETTINGS = {(1, 0): "Neither", (2, 0): "Two L0C buffers", (1, 1): "UnitFlag", (2, 1): "Both"}
_COLORS = {
    Pipe.MTE2: palette.SLATE,
    Pipe.MTE1: palette.SKY,
    Pipe.MMAD: palette.BLUE,
    Pipe.FIXPIPE: palette.ORANGE,
}
_WAITING = "#f3c4ca"
_TOP, _LANE, _BAND = 24, 14, 70
_LEAST_SEPARATE_WIDTH = 4


@dataclass(frozen=True)
class Run:
    name: str
    is_the_plan: bool
    # The first rule that this setting breaks, if any.
    breaks: str
    timeline: Timeline


@dataclass(frozen=True)
class _Window:
    """A stretch of time and its place in the picture."""

    left: int
    width: int
    from_ps: int
    to_ps: int

    def x(self, time_ps: int) -> float:
        tenths = 10 * self.width * (time_ps - self.from_ps) // (self.to_ps - self.from_ps)
        return (10 * self.left + min(10 * self.width, max(0, tenths))) / 10


def runs_of(problem: AscendProblem, plan: Plan) -> list[Run]:
    """The first blocks of core 0 under each setting, starting with neither overlap."""
    short_problem, short_plan = _shortened(problem, plan)
    blocks = _blocks_drawn(_steps(problem, plan))
    runs = []
    for (buffers, flag), name in _SETTINGS.items():
        is_the_plan = (buffers, flag) == (plan.dbL0C, plan.unit_flag)
        if is_the_plan or (buffers, flag) != (2, 1):
            setting = {"dbL0C": buffers, "unit_flag": flag}
            breaches = [] if is_the_plan else broken(rules(problem, replace(plan, **setting)))
            timeline = simulate(short_problem, replace(short_plan, **setting), most_blocks=blocks)
            runs.append(Run(name, is_the_plan, breaches[0].name if breaches else "", timeline))
    return runs


def draw(problem: AscendProblem, plan: Plan, cost: Cost) -> Picture:
    runs = runs_of(problem, plan)
    plain = runs[0].timeline
    blocks = 1 + plain.events[-1].block
    whole = _Window(200, 490, 0, max(run.timeline.end_ps for run in runs))
    close = _close_up(plain, whole.to_ps)
    bottom = _TOP + _BAND * len(runs) - 10
    close_title = "Close-up: from block 1 to block 2" if blocks > 1 else "Close-up: the drain"
    marks: list[Mark] = [
        Text(whole.left, 8, f"Core 0, {_extent(plain, blocks)}", palette.MUTED, bold=True),
        Text(close.left, 8, close_title, palette.MUTED, bold=True),
        *_axis(whole, bottom),
        *_axis(close, bottom),
    ]
    for place, run in enumerate(runs):
        top = _TOP + _BAND * place
        marks += [*_labels(run, plain, blocks, top), *_lanes(run, plain, whole, top)]
        marks += _lanes(run, plain, close, top)
    left, right = whole.x(close.from_ps), whole.x(close.to_ps)
    marks.append(Lines(frame(left, _TOP - 4, right - left, bottom - _TOP + 4), palette.MUTED, dashed=True))
    keys = ("GM to L1", "L1 to L0", "cube", "L0C to output")
    entries = [
        *zip(_COLORS.values(), keys, strict=True),
        (_WAITING, "waits for a unit"),
        (palette.PALE_TEAL, "time hidden"),
    ]
    marks += legend(whole.left, bottom + 36, entries)
    return Picture("Pipeline timeline (simulated)", _caption(problem, plan), bottom + 46, [marks])


def steps_simulated(problem: AscendProblem, plan: Plan) -> int:
    """An upper bound on the K steps that drawing this plan simulates."""
    steps = min(_steps(problem, plan), MOST_STEPS)
    return steps * _blocks_drawn(steps) * (len(_SETTINGS) - ((plan.dbL0C, plan.unit_flag) != (2, 1)))


def _blocks_drawn(steps: int) -> int:
    return 3 if steps <= _MOST_STEPS_FOR_THREE_BLOCKS else 2


def _steps(problem: AscendProblem, plan: Plan) -> int:
    """The K steps of the longest block that may be drawn."""
    return max(ceil_div(each.depth, plan.baseK) for each in islice(passes_of(problem, plan, 0), 3))


def _shortened(problem: AscendProblem, plan: Plan) -> tuple[AscendProblem, Plan]:
    if _steps(problem, plan) <= MOST_STEPS:
        return problem, plan
    slices = ceil_div(problem.matmul.k, plan.skSingleCoreK) if plan.is_streamk else 1
    slice_k = min(ceil_div(problem.matmul.k, slices), ceil_div(MOST_STEPS, slices) * plan.baseK)
    matmul = replace(problem.matmul, k=min(problem.matmul.k, slice_k * slices))
    return replace(problem, matmul=matmul), replace(plan, skSingleCoreK=slice_k)


def _caption(problem: AscendProblem, plan: Plan) -> str:
    caption = (
        "This plan's blocks with only dbL0C and unit_flag changed. What is hidden here is for the blocks "
        "drawn, on one core, with no launch and every load from L2; the bar of the overlaps has the "
        "formula's figure for the whole matmul."
    )
    if (short_k := _shortened(problem, plan)[0].matmul.k) < problem.matmul.k:
        caption += f" K is cut from {problem.matmul.k} to {short_k} for the picture."
    if plan.is_streamk:
        caption += " StreamK's sum of the slices is not drawn."
    return caption


def _extent(timeline: Timeline, blocks: int) -> str:
    if not timeline.is_complete:
        return f"its first {counted(blocks, 'block')}"
    return "its only block" if blocks == 1 else f"all of its {blocks} blocks"


def _close_up(plain: Timeline, end_ps: int) -> _Window:
    """Around the first block's read-out."""
    first = {event.pipe: event for event in plain.events if event.block == 0}
    output, mmad = first[Pipe.FIXPIPE], first[Pipe.MMAD]
    margin_ps = max(2 * (mmad.end_ps - mmad.start_ps), (output.end_ps - output.start_ps) // 2)
    return _Window(720, 236, max(0, output.start_ps - margin_ps), min(end_ps, output.end_ps + margin_ps))


def _labels(run: Run, plain: Timeline, blocks: int, top: int) -> Iterator[Mark]:
    if run.is_the_plan:
        yield Box(0, top - 2, 142, 4 * _LANE + 3, palette.PALE_BLUE, radius=5)
    yield Text(8, top + 10, run.name, palette.MUTED if run.breaks else palette.INK, size=12, bold=True)
    saved_ps = plain.end_ps - run.timeline.end_ps
    if run.timeline is plain:
        yield Text(8, top + 27, f"ends at {us_text(plain.end_ps)}", palette.MUTED)
    elif saved_ps > 0:
        saved = us_text(saved_ps)
        words = f"would hide {saved} here" if run.breaks else f"hides {saved} in {counted(blocks, 'block')}"
        yield Text(8, top + 27, words, palette.TEAL, size=10)
    else:
        yield Text(8, top + 27, "hides nothing here", palette.MUTED)
    if run.is_the_plan:
        yield Text(8, top + 44, "this plan", palette.BLUE, bold=True)
    elif run.breaks:
        cause = "needs UnitFlag" if run.breaks == "UnitFlag" else run.breaks.removeprefix("UnitFlag and ")
        yield Text(8, top + 44, f"illegal: {cause}", palette.RED, size=10)
    for lane, pipe in enumerate(_COLORS):
        yield Text(194, top + lane * _LANE + 6, pipe.value, palette.MUTED, "end", 10)


def _lanes(run: Run, plain: Timeline, window: _Window, top: int) -> Iterator[Mark]:
    yield Box(window.left, top - 1, window.width, 4 * _LANE + 1, palette.PANEL)
    ends = window.x(run.timeline.end_ps), window.x(plain.end_ps)
    if ends[1] > ends[0]:
        yield Box(ends[0], top - 1, round(ends[1] - ends[0], 1), 4 * _LANE + 1, palette.PALE_TEAL)
    shown = [
        each for each in run.timeline.events if window.from_ps < each.end_ps and each.start_ps < window.to_ps
    ]
    for lane, pipe in enumerate(_COLORS):
        for left, right, color in _spans((each for each in shown if each.pipe is pipe), window):
            gap = 0.8 if right - left >= _LEAST_SEPARATE_WIDTH else 0
            yield Box(left, top + lane * _LANE, round(max(0.6, right - left - gap), 1), _LANE - 2, color)


def _spans(events: Iterable[Event], window: _Window) -> list[tuple[float, float, str]]:
    """One pipe's instructions. A wait is drawn before the work, and slivers that touch are joined."""
    spans: list[tuple[float, float, str]] = []
    for event in events:
        left, right, color = window.x(event.start_ps), window.x(event.end_ps), _COLORS[event.pipe]
        if event.stalled_ps and (working := window.x(event.start_ps + event.stalled_ps)) > left:
            spans.append((left, working, _WAITING))
            left = working
        if (
            spans
            and spans[-1][2] == color
            and right - spans[-1][1] < _LEAST_SEPARATE_WIDTH
            and left - spans[-1][1] < 0.5
        ):
            left = spans.pop()[0]
        spans.append((left, right, color))
    return spans


def _axis(window: _Window, y: int) -> Iterator[Mark]:
    rough_ps = (window.to_ps - window.from_ps) * 55 / window.width
    power = 10 ** math.floor(math.log10(max(1, rough_ps)))
    step_ps = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough_ps)
    ends: list[float] = [window.left, y, window.left + window.width, y]
    for time_ps in range(ceil_div(window.from_ps, step_ps) * step_ps, window.to_ps + 1, step_ps):
        x = window.x(time_ps)
        if x < window.left + window.width - 34:
            ends += [x, y, x, y + 4]
            yield Text(x, y + 13, f"{time_ps / PS_PER_US:g}", palette.MUTED, "middle", 10)
    yield Lines(ends, palette.SLATE)
    yield Text(window.left + window.width, y + 13, "µs", palette.MUTED, "end", 10)

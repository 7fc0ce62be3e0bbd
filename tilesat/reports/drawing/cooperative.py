"""A cooperative plan on the chip's grid, with the load on each port, NoC row and bank."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

from tilesat.costmodel.cooperative import geometry
from tilesat.costmodel.cooperative.breakdown import Load, read_loads
from tilesat.costmodel.cooperative.geometry import Core, Endpoint
from tilesat.costmodel.cooperative.plan import MODES, CooperativeProblem, Mode, Plan, per_member
from tilesat.costmodel.cooperative.traffic import a_readers
from tilesat.costmodel.cost import Cost
from tilesat.hwprofiles.cooperative import CooperativeChip
from tilesat.reports.drawing import palette
from tilesat.reports.drawing.marks import Box, Layer, Lines, Mark, Picture, Text, bytes_text, frame, us_text
from tilesat.tables.cells import counted

_LEFT, _TOP, _GRID_WIDTH, _ROW = 26, 38, 612, 30
# Where the bars of the west ports, the east ports and the rows start.
_BAR_LEFTS, _BAR_WIDTH = (654, 758, 862), 96
_BANK_WIDTH = 116
_BANKS_A_LINE = 8


class _Floorplan:
    """Where things are, for one chip."""

    def __init__(self, chip: CooperativeChip) -> None:
        self.chip = chip
        self.ports = {
            end: Core(geometry.endpoint_x(chip, end), geometry.endpoint_row(chip, end))
            for end in geometry.endpoints(chip)
        }
        self.columns = 1 + max(*chip.tensix_x, *chip.dram_x)
        self.rows = 1 + max(*geometry.live_ys(chip), *(place.y for place in self.ports.values()))
        self.pitch = _GRID_WIDTH // self.columns
        self.banks_top = _TOP + self.rows * _ROW + 34
        self.height = self.bank_corner(chip.banks - 1)[1] + 30
        self.backdrop: Layer = [*self._grid(), *self._tracks()]

    def corner(self, place: Core) -> tuple[int, int]:
        return _LEFT + place.x * self.pitch, _TOP + place.y * _ROW

    def tile(self, place: Core, fill: str, stroke: str = "", tip: str = "") -> Box:
        return Box(*self.corner(place), self.pitch - 3, _ROW - 3, fill, stroke, 4, tip)

    def label(self, place: Core, down: int, text: str, color: str, *, bold: bool = False) -> Text:
        x, y = self.corner(place)
        return Text(x + (self.pitch - 3) / 2, y + down, text, color, "middle", 9, bold)

    def port_corner(self, end: Endpoint) -> tuple[int, int]:
        return _BAR_LEFTS[end.bank >= geometry.west_banks(self.chip)], _TOP + self.ports[end].y * _ROW

    def bank_corner(self, bank: int) -> tuple[int, int]:
        line, place = divmod(bank, _BANKS_A_LINE)
        return _LEFT + place * _BANK_WIDTH, self.banks_top + 44 * line

    def _grid(self) -> Iterator[Mark]:
        yield Text(_LEFT, 8, "Cores and DRAM ports, by NoC x and y", palette.MUTED, bold=True)
        for x in range(self.columns):
            yield self.label(Core(x, 0), -10, str(x), palette.MUTED)
        for y in range(self.rows):
            yield Text(_LEFT - 8, _TOP + y * _ROW + 14, str(y), palette.MUTED, "end", 9)
        for y in geometry.live_ys(self.chip):
            yield from (self.tile(Core(x, y), palette.IDLE) for x in geometry.live_xs(self.chip))
        for end, place in self.ports.items():
            yield self.tile(place, palette.WHITE, palette.RULE)
            yield self.label(place, 14, str(end), palette.SLATE)

    def _tracks(self) -> Iterator[Mark]:
        yield Text(_BAR_LEFTS[0], 8, "Bytes read, and share of the time busy", palette.MUTED, bold=True)
        for left, name in zip(_BAR_LEFTS, ("west port", "east port", "NoC row"), strict=True):
            yield Text(left, _TOP - 10, name, palette.MUTED, size=10)
        rows = {(_BAR_LEFTS[2], _TOP + place.y * _ROW) for place in self.ports.values()}
        banks = [self.bank_corner(bank) for bank in range(self.chip.banks)]
        for x, y in (*map(self.port_corner, self.ports), *sorted(rows), *banks):
            yield Box(x, y + 16, _BAR_WIDTH, 7, palette.IDLE, radius=2)
        for bank, (x, y) in enumerate(banks):
            yield Text(x, y - 8, f"bank {bank}", _bank_color(bank), size=10, bold=True)


_floor_of = lru_cache(maxsize=16)(_Floorplan)


def draw(problem: CooperativeProblem, plan: Plan, cost: Cost) -> Picture:
    floor = _floor_of(problem.chip)
    a_ends, b_ends = (per_member(ends, plan.members) for ends in (plan.a_endpoints, plan.b_endpoints))
    a_used = {a_ends[member] for member in a_readers(plan.mode, plan.members, plan.leader)}
    layers = [
        floor.backdrop,
        _members(floor, plan.cores, b_ends),
        _leader(floor, plan) if plan.mode == Mode.COOPERATIVE else (),
        _ports(floor, frozenset(a_used), frozenset(b_ends)),
        list(_loads(floor, read_loads(problem, plan), cost.time_ps)),
    ]
    title = f"{counted(plan.members, 'member')}, {MODES[plan.mode]} mode (predicted loads)"
    return Picture(title, _caption(plan), floor.height, layers)


def _caption(plan: Plan) -> str:
    sharing = (
        f"The leader, at {plan.cores[plan.leader]}, reads A and multicasts it to the dashed rectangle."
        if plan.mode == Mode.COOPERATIVE
        else "This mode has no leader: every member reads A itself."
    )
    return (
        f"A member shows its number and the port of its B, in that bank's colour. {sharing} A bar is "
        "the share of the plan's time for which a port, row or bank is busy with reads. A red NoC row is a "
        "collision: both of its ports are in use."
    )


def _bank_color(bank: int) -> str:
    return palette.SERIES[bank % len(palette.SERIES)]


@lru_cache(maxsize=1024)
def _members(floor: _Floorplan, cores: tuple[Core, ...], b_ends: tuple[Endpoint, ...]) -> Layer:
    members = enumerate(zip(cores, b_ends, strict=True))
    return [mark for number, (core, end) in members for mark in _member(floor, number, core, end)]


@lru_cache(maxsize=8192)
def _member(floor: _Floorplan, number: int, core: Core, end: Endpoint) -> Layer:
    return (
        floor.tile(core, _bank_color(end.bank)),
        floor.label(core, 8, str(number), palette.WHITE, bold=True),
        floor.label(core, 19, str(end), palette.WHITE),
    )


def _leader(floor: _Floorplan, plan: Plan) -> Layer:
    width, height = geometry.bounding_size(plan.cores)
    left, top = floor.corner(min(plan.cores))
    leader = plan.cores[plan.leader]
    x, y = floor.corner(leader)
    return (
        Lines(frame(left - 2, top - 2, width * floor.pitch + 1, height * _ROW + 1), palette.INK, 1.5, True),
        Box(x, y, floor.pitch - 3, 13, palette.INK, radius=3),
        floor.label(leader, 7, "leader", palette.WHITE),
    )


@lru_cache(maxsize=1024)
def _ports(floor: _Floorplan, a_ends: frozenset[Endpoint], b_ends: frozenset[Endpoint]) -> Layer:
    marks: list[Mark] = []
    for end in sorted(a_ends | b_ends):
        place, color = floor.ports[end], _bank_color(end.bank)
        operands = "+".join(name for name, ends in (("A", a_ends), ("B", b_ends)) if end in ends)
        marks += [
            floor.tile(place, palette.WHITE),
            Lines(frame(*floor.corner(place), floor.pitch - 3, _ROW - 3), color, 2),
            floor.label(place, 8, operands, color, bold=True),
            floor.label(place, 19, str(end), color),
        ]
    return marks


def _loads(floor: _Floorplan, loads: Mapping[str, Mapping], time_ps: int) -> Iterator[Mark]:
    rows = [floor.ports[end].y for end in loads["port"]]
    for end, load in loads["port"].items():
        yield from _bar(*floor.port_corner(end), load, time_ps, _bank_color(end.bank))
    for y, load in loads["row"].items():
        color = palette.RED if rows.count(y) > 1 else palette.MUTED
        yield from _bar(_BAR_LEFTS[2], _TOP + y * _ROW, load, time_ps, color)
    for bank, load in loads["bank"].items():
        yield from _bar(*floor.bank_corner(bank), load, time_ps, _bank_color(bank))


def _bar(x: int, y: int, load: Load, time_ps: int, color: str) -> tuple[Mark, Mark]:
    width, text, tip = _amounts(load.read_bytes, load.busy_ps, time_ps)
    return Box(x, y + 16, width, 7, color, "", 2, tip), Text(x, y + 8, text, size=10)


# Most loads of a plan are equal.
@lru_cache(maxsize=64)
def _amounts(read_bytes: int, busy_ps: int, time_ps: int) -> tuple[int, str, str]:
    share = busy_ps / time_ps
    width = max(1, round(_BAR_WIDTH * min(1, share)))
    return width, f"{bytes_text(read_bytes)} · {share:.0%}", f"busy for {us_text(busy_ps)}"

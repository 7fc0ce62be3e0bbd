"""The card's cores, and what they pass to one another."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

from tilesat.costmodel.algebra import ceil_div
from tilesat.costmodel.ttnn.options import Layout, TtnnProblem
from tilesat.reports.drawing import palette
from tilesat.reports.drawing.marks import Box, Layer, Lines, Mark, Text, arrow, legend

Core: TypeAlias = tuple[int, int]
# The entries of a legend, as colour and label.
Keys: TypeAlias = tuple[tuple[str, str], ...]

LEFT, TOP, GRID_WIDTH, GRID_HEIGHT = 22, 38, 429, 320
HEIGHT = TOP + GRID_HEIGHT + 26
SENDS = {"A": palette.ORANGE, "B": palette.TEAL, "AB": palette.VIOLET}
SENDER_KEYS: Keys = (
    *((color, f"sends {' and '.join(name)}") for name, color in SENDS.items()),
    (palette.SKY, "receives"),
)
_WIDEST_PITCH = 40


@dataclass(frozen=True)
class CoreGrid:
    columns: int
    rows: int
    # The room that it may take.
    width: int = GRID_WIDTH

    @property
    def pitch(self) -> int:
        return min(_WIDEST_PITCH, self.width // self.columns, GRID_HEIGHT // self.rows)

    def title(self, kind: str, cores: int) -> str:
        return f"{kind} on {cores} of {self.columns * self.rows} cores"

    def core(self, x: int, y: int, fill: str) -> Box:
        pitch = self.pitch
        return Box(LEFT + x * pitch, TOP + y * pitch, pitch - 4, pitch - 4, fill, radius=4)

    def centre(self, x: int, y: int) -> tuple[int, int]:
        pitch = self.pitch
        return LEFT + x * pitch + pitch // 2 - 2, TOP + y * pitch + pitch // 2 - 2

    def labelled(self, x: int, y: int, fill: str, label: str) -> tuple[Mark, Mark]:
        size = min(11, self.pitch // 2)
        return self.core(x, y, fill), Text(*self.centre(x, y), label, palette.WHITE, "middle", size, True)

    def senders(self, **senders: Iterable[Core]) -> Iterator[Mark]:
        """Takes the cores that send `A` and those that send `B`."""
        sent: dict[Core, str] = {}
        for operand in sorted(senders):
            for core in senders[operand]:
                sent[core] = sent.get(core, "") + operand
        for core, operands in sent.items():
            yield from self.labelled(*core, SENDS[operands], operands)

    def multicast(self, start: Core, end: Core) -> list[float]:
        """The strokes of one arrow through a row or a column of cores."""
        if start == end:
            return []
        (x, y), (to_x, to_y), past = self.centre(*start), self.centre(*end), self.pitch // 3
        return arrow(x, y, to_x + past, y) if y == to_y else arrow(x, y, x, to_y + past)

    def hops(self, start: Core, end: Core) -> list[float]:
        """The same, with an arrow from each core to the next."""
        reach, ends = self.pitch // 5, []
        for core in rectangle(end[0] - start[0] + 1, end[1] - start[1] + 1)[:-1]:
            x, y = self.centre(start[0] + core[0], start[1] + core[1])
            if start[1] == end[1]:
                ends += arrow(x + reach, y, x + self.pitch - reach, y)
            else:
                ends += arrow(x, y + reach, x, y + self.pitch - reach)
        return ends


def row_by_row(cores: int, row_length: int) -> list[Core]:
    return [(index % row_length, index // row_length) for index in range(cores)]


def rectangle(columns: int, rows: int) -> list[Core]:
    return row_by_row(columns * rows, columns)


@lru_cache(maxsize=64)
def backdrop(grid: CoreGrid, keys: Keys) -> Layer:
    columns, rows = range(grid.columns), range(grid.rows)
    return [
        Text(LEFT, 8, "Cores, by logical x and y", palette.MUTED, bold=True),
        *(Text(grid.centre(x, 0)[0], TOP - 10, str(x), palette.MUTED, "middle", 9) for x in columns),
        *(Text(LEFT - 8, grid.centre(0, y)[1], str(y), palette.MUTED, "end", 9) for y in rows),
        *(grid.core(x, y, palette.IDLE) for y in rows for x in columns),
        *legend(LEFT, HEIGHT - 12, keys),
    ]


@lru_cache(maxsize=1024)
def rows_and_columns(
    grid: CoreGrid, columns: int, rows: int, across: str, *, shards: int = 1, by_hops: bool = False
) -> Layer:
    """A 2D multicast: the operand `across` is sent along each row, and the other down each column.

    The first `shards` cores along A's direction send A. They may lie beyond the cores that compute.
    """
    down, path = "B" if across == "A" else "A", grid.hops if by_hops else grid.multicast
    first_columns, first_rows = (shards, 1) if across == "A" else (1, shards)
    last_x, last_y = max(columns, first_columns) - 1, max(rows, first_rows) - 1
    senders = {across: rectangle(first_columns, rows), down: rectangle(columns, first_rows)}
    sending = {*senders["A"], *senders["B"]}
    return [
        *(grid.core(*core, palette.SKY) for core in rectangle(columns, rows) if core not in sending),
        Lines([end for y in range(rows) for end in path((0, y), (last_x, y))], SENDS[across], 1.5),
        Lines([end for x in range(columns) for end in path((x, 0), (x, last_y))], SENDS[down], 1.5),
        *grid.senders(**senders),
    ]


@lru_cache(maxsize=1024)
def broadcast(grid: CoreGrid, row_length: int, cores: int, operand: str, senders: int = 1) -> Layer:
    """The cores fill the config's grid row by row, and the first `senders` send to all."""
    reached = max(cores, senders)
    rows = ceil_div(reached, row_length)
    ends: list[float] = [*grid.centre(0, 0), *grid.centre(0, rows - 1)]
    for row in range(rows):
        ends += grid.multicast((0, row), (min(row_length, reached - row * row_length) - 1, row))
    return [
        *(grid.core(*core, palette.SKY) for core in row_by_row(cores, row_length)[senders:]),
        Lines(ends, SENDS[operand], 1.5),
        *grid.senders(**{operand: row_by_row(senders, row_length)}),
    ]


def layouts_text(problem: TtnnProblem) -> str:
    """A sentence on the tensors that are not interleaved in DRAM, if there are any."""
    options = problem.options
    tensors = {"A": options.in0_mem, "B": options.in1_mem, "the output": options.out_mem}
    places = []
    for name, layout in tensors.items():
        if layout != Layout.DRAM_INTERLEAVED:
            memory, _, manner = Layout(layout).name.partition("_")
            places.append(f"{name} is {manner.lower().replace('_', '-')} in {memory}")
    text = "; ".join(places)
    return text and f"{text[0].upper()}{text[1:]}."

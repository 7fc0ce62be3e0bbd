"""The CSV that tt-perf-report makes of a Tenstorrent log.

The report prints one batch size for each product, and the memory layout of A alone. Much of the rest follows
from its rates: `DRAM` is the bytes in DRAM divided by the time, and `FLOPs` is the work divided by the time.
"""

import math
import re
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from itertools import product
from typing import ClassVar, NamedTuple, cast

from tilesat.costmodel.tensix import TILE
from tilesat.inputs.logs.log_format import LogCells, LogFormat, SkipRowError, logged_dtype
from tilesat.inputs.logs.tensix_card import card_cells
from tilesat.inputs.logs.tenstorrent import (
    NO_ACTIVE_COUNT,
    check_operation,
    is_sparse,
    memory_layout,
    operation_cells,
    whole_number,
)
from tilesat.inputs.logs.ttnn_attributes import fidelity
from tilesat.inputs.sheet import Header
from tilesat.inputs.source import Row

_SIZE = r"(\d{1,18})"
_SIZES = re.compile(
    rf"(?:(?:b|active)=\{{?{_SIZE}(?:/\d+)?\}}? x )?{_SIZE} x {_SIZE} x {_SIZE}(?: \(.*\))?", re.IGNORECASE
)
_TYPES = {"dtype": "Input 0 Datatype", "b_dtype": "Input 1 Datatype", "out_dtype": "Output Datatype"}
_SETTINGS = ("OP Code", "Math Fidelity", "DRAM Sharded", "Input 0 Memory", "Inner Dim Block Size")
_FIGURES = ("Device Time", "DRAM", "DRAM %", "FLOPs", "Available Cores")
_UNIT = re.compile(r"\s*([u\u00b5\u03bc]s|GB/s|TFLOPs|%)$")
_BITS = re.compile(r"\d{1,2}")
# The architecture, and the card if it is not the usual one, by the GB/s that the report takes for 100%.
_CARDS = {288: ("wormhole", None), 448: ("blackhole", "blackhole-p100a"), 512: ("blackhole", None)}
_MOST_WORMHOLE_WORKERS = 64
# A row holds its count of workers under this key, until the card is known.
_WORKERS = "workers"
# The relative tolerance for figures that the report has not rounded.
_EXACT = 1e-6
_MOST_EXPONENT = 30


class _Figure(NamedTuple):
    value: float
    # How far off it may be, as a fraction, had it been rounded to its last digit.
    error: float

    def times(self, other: "_Figure", factor: float) -> "_Figure":
        return _Figure(self.value * other.value * factor, self.error + other.error)

    def may_be(self, value: float) -> bool:
        return math.isclose(self.value, value, rel_tol=self.error + _EXACT)


class _Reading(NamedTuple):
    """One call that the report would print as this row."""

    n: int
    # The column of the input that the whole batch shares, if any.
    shared: str | None
    is_b_in_dram: bool
    is_output_in_dram: bool


class PerfReport(LogFormat):
    # The report has already merged the devices: its Device column only says whose row it kept.
    title = "tt-perf-report table"
    columns: ClassVar = {name: (name,) for name in (*_SETTINGS, *_TYPES.values(), *_FIGURES)}
    time_headers = ("Device Time",)

    def __init__(self, decimal_commas: bool) -> None:
        super().__init__(decimal_commas)
        self._peaks_gbps: set[int] = set()

    @staticmethod
    def recognises(header: Header) -> bool:
        return header.has("OP Code") and header.has("Device Time")

    def time_us(self, text: str) -> float:
        return super().time_us(_UNIT.sub("", text))

    def matmul(self, cells: LogCells) -> Row:
        self.note(
            "the report pads sizes to whole tiles, and lacks complete program configs: "
            "prefer the ops_perf log that it was made from"
        )
        code, _, rest = " ".join(cells["OP Code"].split()).partition(" ")
        check_operation(code, is_signpost=rest.endswith("(signpost)"))
        sizes = _SIZES.fullmatch(rest)
        if is_sparse(code) and not re.match(r"active=\d", rest):
            raise SkipRowError(NO_ACTIVE_COUNT)
        if sizes is None:
            raise SkipRowError("its OP Code does not end in M x K x N")
        batch, m, k, n = map(int, sizes.groups("1"))
        if not batch * m * k * n:
            raise SkipRowError("a size is zero or negative")
        if sizes[1] is None:
            batch = self._unprinted_batch(cells, m * k * n)
        row = operation_cells(self, code, m, k, n, batch)
        row |= {name: logged_dtype(cells[header]) for name, header in _TYPES.items()}
        row |= {"fidelity": fidelity(cells["Math Fidelity"]), **self._card(cells)}
        if cells["DRAM Sharded"].lower() in ("true", "1"):
            return row | _dram_sharded(cells)
        row["in0_mem"] = memory_layout(cells["Input 0 Memory"])
        return row if is_sparse(code) else row | self._tensors(cells, row, (batch, m, k, n))

    def _figure(self, text: str) -> _Figure | None:
        try:
            number = Decimal(self.with_decimal_point(_UNIT.sub("", text)))
        except InvalidOperation:
            return None
        if not number.is_finite() or number <= 0 or abs(number.adjusted()) > _MOST_EXPONENT:
            return None
        return _Figure(float(number), 0.5 * 10.0 ** int(number.as_tuple().exponent) / float(number))

    def _total(self, cells: LogCells, rate: str, per_us: float) -> _Figure | None:
        figure, time_us = self._figure(cells[rate]), self._figure(cells["Device Time"])
        return figure.times(time_us, per_us) if figure and time_us else None

    def _unprinted_batch(self, cells: LogCells, multiply_adds: int) -> int:
        """Early versions print no batch, but count it in `FLOPs`."""
        batch = self._total(cells, "FLOPs", 1e6 / (2 * multiply_adds))
        if batch and batch.value * batch.error < 0.5 and batch.may_be(round(batch.value)):
            return max(round(batch.value), 1)
        self.note("early versions print no batch; where FLOPs does not show one either, it is taken as 1")
        return 1

    def _card(self, cells: LogCells) -> Row:
        rate, share = self._figure(cells["DRAM"]), self._figure(cells["DRAM %"])
        if rate and share:
            peak = _Figure(100 * rate.value / share.value, rate.error + share.error)
            self._peaks_gbps.update(filter(peak.may_be, _CARDS))
        workers = whole_number(cells["Available Cores"])
        return {_WORKERS: workers} if workers else {}

    def settle(self, rows: list[Row]) -> None:
        """Only rows with a tensor in DRAM show the card. Versions that count no workers assume a Wormhole."""
        arch, card = _CARDS[min(self._peaks_gbps)] if len(self._peaks_gbps) == 1 else ("", None)
        for row in rows:
            if workers := cast(int, row.pop(_WORKERS, 0)):
                if workers > _MOST_WORMHOLE_WORKERS:
                    arch = "blackhole"
                if not arch:
                    self.note(
                        "the report does not show the card: "
                        f"--hw names it, and its grid is cut to {workers} cores"
                    )
                row |= card_cells(self, arch, workers, {}, card)

    def _tensors(self, cells: LogCells, row: Row, sizes: tuple[int, int, int, int]) -> Row:
        """Which input is shared, and where B and the output lie."""
        batch, m, k, n = sizes
        is_folded = row["batch"] != batch
        ways = ("shared_b",) if is_folded else (None,) if batch == 1 else (None, "shared_b", "shared_a")
        readings = self._readings(cells, sizes, ways, is_a_in_dram=not str(row["in0_mem"]).startswith("l1"))
        reading = readings[0] if readings else _Reading(n, ways[0], True, True)
        if len(readings) != 1:
            self._note_doubt(readings, f"{f'b={{{batch}}} x ' * (batch > 1)}{m} x {k} x {n}", len(ways) > 1)
        found: Row = {"n": reading.n, "trans_b": 1} if reading.n != n else {}
        if not reading.is_b_in_dram:
            found["in1_mem"] = "l1_interleaved"
        if not reading.is_output_in_dram:
            is_a_sharded = re.fullmatch(r"l1_\w+_sharded", str(row["in0_mem"]))
            found["out_mem"] = row["in0_mem"] if is_a_sharded else "l1_interleaved"
        if found.keys() & {"in1_mem", "out_mem"}:
            self.note(
                "the report gives no layout for B or the output in L1: "
                "the output follows A, and B is interleaved"
            )
        if len(ways) > 1:
            found["shared_b"] = 0
        if reading.shared == "shared_b" and not is_folded:
            # Whatever the call did, a config may fuse the batch, and with a sharded tensor it must.
            found |= {"shared_b": 1, "fuse_batch": 1}
        return found | ({"shared_a": 1} if reading.shared == "shared_a" else {})

    def _readings(
        self,
        cells: LogCells,
        sizes: tuple[int, int, int, int],
        ways: tuple[str | None, ...],
        *,
        is_a_in_dram: bool,
    ) -> list[_Reading]:
        """The readings whose tensors in DRAM add up to the reported size, the likeliest first."""
        dram_bytes = self._total(cells, "DRAM", 1e3)
        if dram_bytes is None and not is_a_in_dram and self._figure(cells["FLOPs"]):
            # The report leaves the rate out if no tensor is in DRAM.
            dram_bytes = _Figure(0, 0)
        bits = [_BITS.search(cells[header]) for header in _TYPES.values()]
        if dram_bytes is None or not all(bits):
            return []
        element_bytes = [int(each[0]) / 8 for each in bits if each]
        candidates = dict(_candidates(sizes, ways, element_bytes, is_a_in_dram, dram_bytes.value))
        for figure in (dram_bytes._replace(error=0), dram_bytes):
            if readings := [reading for reading, size in candidates.items() if figure.may_be(size)]:
                return [each for each in readings if each.n == sizes[-1]] or readings
        return []

    def _note_doubt(self, readings: list[_Reading], matmul: str, is_batched: bool) -> None:
        if is_batched and len({reading.shared for reading in readings}) != 1:
            taken = "one B" if readings and readings[0].shared else "a B each"
            self.note(
                f"it does not show whether the products of {matmul} share an input: they are given {taken}, "
                "and a plan may be illegal if that is wrong; the column shared_b or --shared-b corrects it"
            )
        if len({(reading.is_b_in_dram, reading.is_output_in_dram) for reading in readings}) != 1:
            self.note(
                "where DRAM does not show which tensors are in L1, B and then the output are put in DRAM"
            )


def _candidates(
    sizes: tuple[int, int, int, int],
    ways: tuple[str | None, ...],
    element_bytes: list[float],
    is_a_in_dram: bool,
    dram_bytes: float,
) -> Iterator[tuple[_Reading, float]]:
    """Each reading, with the bytes that the report would count for it."""
    (batch, m, k, n), (a_each, b_each, out_each) = sizes, element_bytes
    for is_b_in_dram, is_output_in_dram, shared in product((True, False), (True, False), ways):
        a_bytes = is_a_in_dram * (1 if shared == "shared_a" else batch) * m * k * a_each
        column_bytes = is_b_in_dram * (1 if shared == "shared_b" else batch) * k * b_each
        column_bytes += is_output_in_dram * batch * m * out_each
        widths = [n]
        # For N the report prints B's last axis, which is K if B is transposed.
        if n == k and is_b_in_dram and is_output_in_dram and column_bytes and dram_bytes > a_bytes:
            widths.append(max(round((dram_bytes - a_bytes) / column_bytes / TILE), 1) * TILE)
        for width in widths:
            yield _Reading(width, shared, is_b_in_dram, is_output_in_dram), a_bytes + width * column_bytes


def _dram_sharded(cells: LogCells) -> Row:
    """The cells of a DRAM-sharded call, whose config implies all three layouts."""
    return {
        "in0_mem": memory_layout(cells["Input 0 Memory"]) or "l1_width_sharded",
        "in1_mem": "dram_width_sharded",
        "out_mem": "l1_width_sharded",
        "config_kind": "dram_sharded",
        "in0_block_w": whole_number(cells["Inner Dim Block Size"]),
    }

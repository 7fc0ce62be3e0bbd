"""What profiler logs share: rows stream past, equal matmuls are merged, and every row is accounted for."""

import re
import statistics
from abc import ABC, abstractmethod
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, TypeAlias

from tilesat.costmodel.cells import parse_dtype, parse_float
from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.containers.sheet import Record
from tilesat.inputs.readers.header import Header, has_no_numbers
from tilesat.inputs.source import Row, Source
from tilesat.tables.numbers import counted
from tilesat.tables.task import is_empty

# The cells that make two calls the same matmul, as hashable pairs.
Shape: TypeAlias = tuple[tuple[str, object], ...]

NOT_A_MATMUL = "not a matmul"
# A log repeats a few matmuls many times, so readers remember this many parsed ones.
REMEMBERED_SHAPES = 4096
_OWN_OUTPUT_DTYPES = ("fp16", "bf16", "fp32")
_GROUPED_DIGITS = re.compile(r"^[1-9]\d{0,2}([.,]\d{3})+$")
_LINES_SHOWN = 3
_REASONS_SHOWN = 12


class SkipRowError(Exception):
    """This row of a log gives no matmul. The message is the reason, shared by all rows of its kind."""


class Call(NamedTuple):
    name: str
    shape: Shape
    time_us: float | None
    device: str = ""


class LogFormat(ABC):
    title: ClassVar[str]
    has_header: ClassVar[bool] = True

    def __init__(self, header: Header, decimal_commas: bool) -> None:
        self._decimal_commas = decimal_commas
        # Assumptions that some row needed, in order of first need.
        self.notes: dict[str, None] = {}
        self.use_header(header)

    @staticmethod
    @abstractmethod
    def recognises(header: Header) -> bool: ...

    @abstractmethod
    def use_header(self, header: Header) -> None:
        """Find the columns for the rows that follow."""

    @abstractmethod
    def call(self, cells: Sequence[object]) -> Call:
        """The matmul in one row. Raises SkipRowError."""

    def note(self, text: str) -> None:
        self.notes[text] = None

    def time_us(self, text: str, units_per_us: float = 1, *, whole: bool = False) -> float | None:
        """A logged time, if it is a positive number. With `whole`, a mark before three digits groups them."""
        if whole and _GROUPED_DIGITS.match(text):
            text = re.sub("[.,]", "", text)
        elif self._decimal_commas and "." not in text:
            text = text.replace(",", ".")
        try:
            time = parse_float(text, "the time")
        except InputError:
            if any(char.isdigit() for char in text):
                self.note("some times are not plain numbers with a decimal point, and are left out")
            return None
        return time / units_per_us if time > 0 else None


def shape_of(**cells: object) -> Shape:
    for size in ("m", "k", "n", "batch"):
        if not cells[size]:
            raise SkipRowError("a size is zero")
    # Types that are the default anyway stay empty, so that --dtype changes them all.
    if cells["b_dtype"] == cells["dtype"]:
        cells["b_dtype"] = None
        if cells["out_dtype"] == cells["dtype"] and cells["dtype"] in _OWN_OUTPUT_DTYPES:
            cells["out_dtype"] = None
    return tuple(cells.items())


def logged_dtype(text: str) -> str | None:
    """A type under our name for it. One that we do not know is kept, so that its row says so."""
    if text.upper() in ("", "N/A", "NAN"):
        return None
    try:
        return parse_dtype(text, "dtype")
    except InputError:
        return text


def other_operation(operation: str) -> SkipRowError:
    if "matmul" in operation.lower():
        return SkipRowError(f"{operation[:60]} is a kind of matmul that is not read")
    return SkipRowError(NOT_A_MATMUL)


@dataclass(slots=True)
class _Merged:
    name: str
    calls_by_device: Counter[str] = field(default_factory=Counter)
    times_us: "array[float]" = field(default_factory=lambda: array("d"))

    def row(self, shape: Shape) -> Row:
        return {
            "name": self.name,
            **dict(shape),
            "count": max(self.calls_by_device.values()),
            "measured_us": round(statistics.median(self.times_us), 6) if self.times_us else None,
        }


class _Skipped:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._lines: dict[str, list[int]] = {}

    def add(self, reason: str, line: int) -> None:
        if reason not in self.counts and len(self.counts) >= _REASONS_SHOWN:
            reason = "other reasons"
        self.counts[reason] += 1
        if self.counts[reason] <= _LINES_SHOWN:
            self._lines.setdefault(reason, []).append(line)

    def describe(self) -> list[str]:
        return [
            f"skipped {counted(count, 'row')}: {reason}{self._where(reason)}"
            for reason, count in self.counts.most_common()
        ]

    def _where(self, reason: str) -> str:
        if reason == NOT_A_MATMUL:
            return ""
        more = ", ..." if self.counts[reason] > _LINES_SHOWN else ""
        return f" (line {', '.join(map(str, self._lines[reason]))}{more})"


def read_log(log: LogFormat, records: Iterable[Record]) -> Source:
    merged: dict[Shape, _Merged] = {}
    skipped = _Skipped()
    for record in records:
        try:
            if record.fault:
                raise SkipRowError("it cannot be split into cells")
            if has_no_numbers(record.cells):
                if all(map(is_empty, record.cells)):
                    continue
                # Logs joined end to end may each have their own columns.
                if log.has_header and log.recognises(header := Header(record.cells)):
                    log.use_header(header)
                    raise SkipRowError("a further header")
            call = log.call(record.cells)
        except SkipRowError as skip:
            skipped.add(str(skip), record.number)
            continue
        entry = merged.get(call.shape) or merged.setdefault(call.shape, _Merged(call.name))
        entry.calls_by_device[call.device] += 1
        if call.time_us is not None:
            entry.times_us.append(call.time_us)
    if not merged:
        raise InputError("; ".join([f"no matmul could be read from this {log.title}", *skipped.describe()]))
    notes = [*_summary(log.title, list(merged.values()), skipped), *log.notes]
    return Source([entry.row(shape) for shape, entry in merged.items()], notes)


def _summary(title: str, merged: list[_Merged], skipped: _Skipped) -> list[str]:
    used = sum(entry.calls_by_device.total() for entry in merged)
    repeats = used - len(merged)
    why_merged = " as repeats (measured_us is the median)" if repeats else ""
    notes = [
        f"{title}: used {counted(used, 'row')} for {counted(len(merged), 'matmul')}, "
        f"merged {repeats}{why_merged}, skipped {skipped.counts.total()}",
        *skipped.describe(),
    ]
    devices = {device for entry in merged for device in entry.calls_by_device}
    if len(devices) > 1:
        notes.append(f"the log covers {len(devices)} devices: count is for one device")
    return notes

"""What all log readers share: rows are streamed, equal matmuls are merged, and skipped rows are counted."""

import statistics
from abc import ABC, abstractmethod
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from operator import itemgetter
from typing import Any, ClassVar, TypeAlias, cast

from tilesat.costmodel.algebra import ceil_div
from tilesat.costmodel.cells import parse_dtype, parse_float
from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.limits import MOST_LOGGED_MATMULS, check_limit
from tilesat.inputs.sheet import Header, Record, cell_text, has_no_numbers
from tilesat.inputs.source import Row, Source
from tilesat.tables.cells import counted
from tilesat.tables.queries import EXTENTS, is_empty

# One row of a log, by the keys of its format's `columns`. A missing cell is "".
LogCells: TypeAlias = Mapping[str, str]
# The cells that make two calls the same matmul, as hashable pairs.
Shape: TypeAlias = tuple[tuple[str, object], ...]

NOT_A_MATMUL = "not a matmul"
# A log repeats a few matmuls many times, so this many parsed ones are remembered.
_REMEMBERED_SHAPES = 4096
_OWN_OUTPUT_DTYPES = ("fp16", "bf16", "fp32")
_LINES_SHOWN = 3
_REASONS_SHOWN = 12


class SkipRowError(InputError):
    """This row of a log gives no matmul. The message is the reason, shared by all rows of its kind."""


class LogFormat(ABC):
    title: ClassVar[str]
    # What notes call a row, and its position.
    row_name: ClassVar[str] = "row"
    place_name: ClassVar[str] = "line"
    # The columns that say which matmul a row is, each with the headers that it may have.
    columns: ClassVar[Mapping[str, Sequence[str]]]
    # The headers of what may differ between calls of one matmul.
    name_headers: ClassVar[Sequence[str]] = ()
    time_headers: ClassVar[Sequence[str]] = ()
    device_headers: ClassVar[Sequence[str]] = ()
    # For a format whose files have no header.
    implied_header: ClassVar[Sequence[str]] = ()

    def __init__(self, decimal_commas: bool) -> None:
        self._decimal_commas = decimal_commas
        # Assumptions that some row needed, in order of first need.
        self.notes: dict[str, None] = {}

    @staticmethod
    def recognises(header: Header) -> bool:
        return False

    @abstractmethod
    def matmul(self, cells: LogCells) -> Row:
        """The matmul in one row, with the `name` of its operation. Raises SkipRowError."""

    def settle(self, rows: list[Row]) -> None:  # noqa: B027 (most formats have nothing to settle)
        """Fills in what only the whole log shows."""

    def note(self, text: str) -> None:
        self.notes[text] = None

    def even_split(self, rows: int, experts: int) -> Row:
        """The m and batch of a grouped matmul."""
        self.note(
            "a grouped matmul does not record how its rows are shared: an even split over the experts is "
            "assumed, and the rows may be a buffer's size rather than the tokens routed"
        )
        reached = min(experts, rows)
        return {"m": ceil_div(rows, max(reached, 1)), "batch": reached}

    def with_decimal_point(self, text: str) -> str:
        return text.replace(",", ".") if self._decimal_commas and "." not in text else text

    def time_us(self, text: str) -> float:
        """A logged time, or 0 if there is none."""
        try:
            return parse_float(self.with_decimal_point(text), "")
        except InputError:
            if any(char.isdigit() for char in text):
                self.note("some times are not plain numbers with a decimal point, and are left out")
            return 0


@lru_cache(_REMEMBERED_SHAPES)
def logged_dtype(text: str) -> str | None:
    """tilesat's name for a type. An unknown type is kept as it is, so that its row can report it."""
    if text.upper() in ("", "N/A", "NAN"):
        return None
    try:
        return parse_dtype(text, "dtype")
    except InputError:
        return text


def other_operation(operation: str, *, is_matmul: bool = False) -> SkipRowError:
    if is_matmul or "matmul" in operation.lower() or "gemm" in operation.lower():
        return SkipRowError(f"{' '.join(operation[:60].split())} is a kind of matmul that is not read")
    return SkipRowError(NOT_A_MATMUL)


@dataclass(slots=True)
class _Merged:
    name: str
    calls_by_device: Counter[str] = field(default_factory=Counter)
    times_us: "array[float]" = field(default_factory=lambda: array("d"))

    def row(self, shape: Shape) -> Row:
        return {
            "name": self.name or None,
            **dict(shape),
            "count": max(self.calls_by_device.values()),
            "measured_us": round(statistics.median(self.times_us), 6) if self.times_us else None,
        }


class _Skipped:
    def __init__(self, log: LogFormat) -> None:
        self._log = log
        self.counts: Counter[str] = Counter()
        self._lines: dict[str, list[str]] = {}

    def add(self, reason: str, line: int) -> None:
        if reason not in self.counts and len(self.counts) >= _REASONS_SHOWN:
            reason = "other reasons"
        self.counts[reason] += 1
        lines = self._lines.setdefault(reason, [])
        if len(lines) <= _LINES_SHOWN:
            lines.append(str(line) if len(lines) < _LINES_SHOWN else "...")

    def describe(self) -> Iterable[str]:
        for reason, count in self.counts.most_common():
            where = (
                ""
                if reason == NOT_A_MATMUL
                else f" ({self._log.place_name} {', '.join(self._lines[reason])})"
            )
            yield f"skipped {counted(count, self._log.row_name)}: {reason}{where}"


def read_log(log: LogFormat, header: Header, records: Iterable[Record]) -> Source:
    merged: dict[Shape, _Merged] = {}
    skipped = _Skipped(log)
    read_call, all_times_us = _call_reader(log, header), Counter[str]()
    for record in records:
        try:
            if record.fault:
                raise SkipRowError("it cannot be split into cells")
            if has_no_numbers(record.cells):
                if all(map(is_empty, record.cells)):
                    continue
                # Logs joined end to end may each have their own columns.
                if not log.implied_header and log.recognises(header := Header(record.cells)):
                    read_call = _call_reader(log, header)
                    raise SkipRowError("a further header")
            name, shape, time_us, device = read_call(record.cells, all_times_us)
        except InputError as skip:
            skipped.add(str(skip), record.number)
            continue
        if (entry := merged.get(shape)) is None:
            entry = merged[shape] = _Merged(name)
            check_limit(len(merged), MOST_LOGGED_MATMULS, "different matmuls")
        entry.calls_by_device[device] += 1
        if time_us > 0:
            entry.times_us.append(time_us)
    if not merged:
        raise InputError("; ".join([f"no matmul could be read from this {log.title}", *skipped.describe()]))
    rows = [entry.row(shape) for shape, entry in merged.items()]
    log.settle(rows)
    _name_apart(rows)
    # A log that holds only matmuls is probably filtered, so its sum is not the time of a whole run.
    if skipped.counts[NOT_A_MATMUL] and (total_us := max(all_times_us.values(), default=0)):
        rows = [{**row, "log_total_us": round(total_us, 6)} for row in rows]
    return Source(rows, [*_summary(log, list(merged.values()), skipped), *log.notes])


def _name_apart(rows: Sequence[Row]) -> None:
    """Makes names unique. Rows that share an operator's name get their shape, and if needed a number."""
    repeated, seen = Counter(row["name"] for row in rows), Counter[str]()
    for row in rows:
        if row["name"] and repeated[row["name"]] > 1:
            sizes = [row[size] for size in ("batch", "m", "k", "n") if size != "batch" or row[size] != 1]
            name = f"{str(row['name']).removesuffix('DeviceOperation')} {'x'.join(map(str, sizes))}"
            seen[name] += 1
            row["name"] = name if seen[name] == 1 else f"{name} #{seen[name]}"


def _call_reader(
    log: LogFormat, header: Header
) -> Callable[[Sequence[object], Any], tuple[str, Shape, float, str]]:
    """A function that returns the name, shape, time and device of a row under this header.

    That function also adds the row's time to its device's total, whether or not the row is a matmul.
    """
    # Rows are padded with empty cells, the last of which stands for any column that the header lacks.
    padding = [None] * (len(header.cells) + 1)

    def getter(*columns: Sequence[str]) -> Callable[[Sequence[object]], Sequence[object]]:
        return itemgetter(*(header.find(*names) if header.has(*names) else -1 for names in columns))

    matmul_cells = getter(*log.columns.values())
    call_cells = getter(log.name_headers, log.time_headers, log.device_headers)

    @lru_cache(_REMEMBERED_SHAPES)
    def named_shape(*cells: object) -> tuple[str, Shape]:
        row = log.matmul(dict(zip(log.columns, map(cell_text, cells), strict=True)))
        return str(row.pop("name")), shape_of(row)

    def read_call(cells: Sequence[object], all_times_us: Any) -> tuple[str, Shape, float, str]:
        padded = [*cells, *padding]
        name, time, device = map(cell_text, call_cells(padded))
        time_us = log.time_us(time) if time else 0
        all_times_us[device] += max(time_us, 0)
        operation, shape = named_shape(*matmul_cells(padded))
        return name or operation, shape, time_us, device

    return read_call


def shape_of(row: Row) -> Shape:
    if any(cast(int, row[size]) < 1 for size in EXTENTS):
        raise SkipRowError("a size is zero or negative")
    # Types that are the default anyway stay empty, so that --dtype changes them all.
    if row["b_dtype"] == row["dtype"]:
        row["b_dtype"] = None
        if row["out_dtype"] == row["dtype"] and row["dtype"] in _OWN_OUTPUT_DTYPES:
            row["out_dtype"] = None
    return tuple(row.items())


def _summary(log: LogFormat, merged: list[_Merged], skipped: _Skipped) -> list[str]:
    used = sum(entry.calls_by_device.total() for entry in merged)
    repeats = used - len(merged)
    why_merged = " as repeats" if repeats else ""
    if repeats and log.time_headers:
        why_merged += " (measured_us is the median)"
    notes = [
        f"{log.title}: used {counted(used, log.row_name)} for {counted(len(merged), 'matmul')}, "
        f"merged {repeats}{why_merged}, skipped {skipped.counts.total()}",
        *skipped.describe(),
    ]
    devices = {device for entry in merged for device in entry.calls_by_device}
    if len(devices) > 1:
        notes.append(f"the log covers {len(devices)} devices: count is for one device")
    return notes

"""The JSON trace of PyTorch's profiler, read as it streams past."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any, ClassVar, NamedTuple

from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.limits import CHUNK, MOST_LINE_CHARACTERS
from tilesat.inputs.logs.batch_sizes import broadcast_sizes, stacked
from tilesat.inputs.logs.log_format import (
    LogCells,
    LogFormat,
    SkipRowError,
    logged_dtype,
    other_operation,
    read_log,
)
from tilesat.inputs.sheet import Header, Record
from tilesat.inputs.source import Row, Source

# The list of events is under this key, or is the whole file.
_BEFORE_EVENTS = re.compile(
    r'"traceEvents"\s*:\s*\[|^\s*+\[(?=\s*+\{(?:[^{}]|\{[^{}]*+\})*?"ph"\s*:\s*"[A-Za-z]")'
)
_SIZE_LIST = re.compile(r"\d{1,18}(\s*,\s*\d{1,18})*")
_VALUE_START = re.compile(r"[^\s,]")
_ARGUMENTS = ("Input Dims", "Input type", "Input Strides")
_MOST_EVENT_CHARACTERS = 4 * MOST_LINE_CHARACTERS


class _Inputs(NamedTuple):
    """The positions of an operator's arguments. B follows A."""

    a: int
    bias: int | None = None


# The operators that run a matmul.
_OPERATORS = {
    **dict.fromkeys(("mm", "bmm", "_int_mm", "_grouped_mm"), _Inputs(0)),
    **dict.fromkeys(("addmm", "addmm_", "_addmm_activation", "baddbmm", "baddbmm_"), _Inputs(1, bias=0)),
    "_scaled_mm": _Inputs(0, bias=4),
}
# These call one of the operators above, except on torch_npu, which may run them directly.
_CALLERS = {"linear": _Inputs(0, bias=2), "matmul": _Inputs(0)}
_ONLY_A_CALLER = "aten::einsum"
_C_TYPES = {"signed char": "int8", "unsigned char": "uint8", "int": "int32", "long int": "int64"}


class _Call(NamedTuple):
    number: int
    name: str
    pid: str
    # The values of _ARGUMENTS.
    arguments: list[object]
    start: float
    end: float
    # Whether it is a linear layer or runs inside one. Such a weight is stored transposed.
    is_linear: bool
    # Whether it is an operator that runs a matmul, if no other runs inside it.
    may_run: bool

    @property
    def is_caller(self) -> bool:
        return self.name.removeprefix("aten::") in _CALLERS

    @property
    def record(self) -> Record:
        if not self.may_run:
            return Record(self.number, [_ONLY_A_CALLER, 0])
        return Record(
            self.number, [self.name, self.pid, int(self.is_linear), *map(json.dumps, self.arguments)]
        )

    def holds(self, other: "_Call") -> bool:
        if self.is_caller and other.name != self.name and other.name != "aten::linear":
            return self.start <= other.start < self.end
        return self.start < other.start and other.end <= self.end


def is_trace(head: str) -> bool:
    return bool(_BEFORE_EVENTS.search(head))


def read_trace(text: IO[str]) -> Source:
    log = _Trace(decimal_commas=False)
    log.note("a trace times an operator on the host, not its kernel: measured_us is left empty")
    return read_log(log, Header(log.implied_header), _records(_events(text, log)))


class _Trace(LogFormat):
    title = "PyTorch trace"
    row_name = place_name = "event"
    implied_header = ("name", "pid", "linear", *_ARGUMENTS)
    columns: ClassVar = {name: (name,) for name in ("name", "linear", *_ARGUMENTS)}
    device_headers = ("pid",)

    def matmul(self, cells: LogCells) -> Row:
        operator = cells["name"].removeprefix("aten::")
        if cells["name"] == _ONLY_A_CALLER:
            raise SkipRowError("it only calls another operator; on Ascend, read kernel_details.csv")
        if (inputs := _OPERATORS.get(operator) or _CALLERS.get(operator)) is None:
            raise other_operation(cells["name"], is_matmul=bool(re.search(r"(mm|mv|_linear)_?$", operator)))
        dims, dtypes, strides = (json.loads(cells[name]) for name in _ARGUMENTS)
        if not dims:
            raise SkipRowError("no shapes were recorded (profile with record_shapes=True)")
        a, b = _sizes_at(dims, inputs.a), _sizes_at(dims, inputs.a + 1)
        b, b_strides = b[::-1] if operator == "linear" else b, _sizes_at(strides, inputs.a + 1)
        sizes = self._sizes(a, b, b_strides, operator)
        if not b_strides and cells["linear"] != "1":
            self.note("it has no strides, so only the weights of linear layers are known to be transposed")
        bias = [] if inputs.bias is None else _sizes_at(dims, inputs.bias)
        return {
            "name": cells["name"],
            **sizes,
            "dtype": _dtype_at(dtypes, inputs.a),
            "b_dtype": _dtype_at(dtypes, inputs.a + 1),
            "out_dtype": None,
            "trans_a": _is_transposed(_sizes_at(strides, inputs.a)),
            "trans_b": _is_transposed(b_strides) if b_strides else int(cells["linear"]) or None,
            "bias": int(bias[-1:] == b[-1:] and math.prod(bias[:-1]) == 1),
        }

    def _sizes(self, a: list[int], b: list[int], b_strides: list[int], operator: str) -> Row:
        if operator in _CALLERS:
            return broadcast_sizes(a, b)
        if len(a) >= 2 and a[-1:] == b[-2:-1]:
            if a[:-2] == b[:-2]:
                # A B that was expanded to a batch has a stride of 0.
                b_matrices = math.prod(size for size, step in zip(b[:-2], b_strides, strict=False) if step)
                batch = stacked(a[-2], math.prod(a[:-2]), b_matrices if b_strides else 0)
                return {"m": a[-2], "k": a[-1], "n": b[-1]} | batch
            if operator == "_grouped_mm" and (len(a), len(b)) == (2, 3):
                return {**self.even_split(a[0], b[0]), "k": a[1], "n": b[2]}
        raise SkipRowError("the shapes of its inputs do not agree")


def _item(values: object, position: int) -> object:
    """torch_npu writes a list as one text."""
    if isinstance(values, str):
        values = [item.strip() for item in values.split(";")]
    return values[position] if isinstance(values, list) and position < len(values) else None


def _sizes_at(lists: object, position: int) -> list[int]:
    sizes = _item(lists, position)
    if isinstance(sizes, str) and _SIZE_LIST.fullmatch(sizes):
        return [int(size) for size in sizes.split(",")]
    return sizes if isinstance(sizes, list) and all(type(size) is int for size in sizes) else []


def _dtype_at(dtypes: object, position: int) -> str | None:
    name = str(_item(dtypes, position) or "")
    return logged_dtype(_C_TYPES.get(name, name))


def _is_transposed(strides: list[int]) -> int | None:
    return int(strides[-2] == 1 and strides[-1] != 1) if len(strides) >= 2 else None


def _records(events: Iterable[dict[str, Any]]) -> Iterator[Record]:
    """A record for each event, except where one matmul operator runs inside another on the same thread."""
    latest: dict[str, _Call] = {}
    for number, event in enumerate(events, 1):
        name = str(event.get("name")).strip()
        if not name.startswith("aten::"):
            yield Record(number, ["other", 0])
        elif (operator := name.removeprefix("aten::")) not in _OPERATORS and operator not in _CALLERS:
            yield Record(number, [name, 0])
        else:
            call, thread = _call(number, name, event), f"{event.get('pid')} {event.get('tid')}"
            earlier = latest.get(thread)
            # Events may be in the order of their starts or of their ends.
            if earlier and (earlier.holds(call) or call.holds(earlier)):
                outer, inner = (earlier, call) if earlier.holds(call) else (call, earlier)
                # Autocast calls the same operator again, with the types that run. A bmm may loop over addmm_.
                call = inner if outer.is_caller or outer.name == inner.name else outer
                call = call._replace(is_linear=outer.is_linear or inner.is_linear)
                if outer.is_caller:
                    yield outer._replace(may_run=False).record
            elif earlier:
                yield earlier.record
            latest[thread] = call
    yield from (call.record for call in latest.values())


def _call(number: int, name: str, event: dict[str, Any]) -> _Call:
    arguments = event["args"] if isinstance(event.get("args"), dict) else {}
    # Early releases spell it "Input dims".
    arguments.setdefault("Input Dims", arguments.get("Input dims"))
    try:
        start, end = float(event["ts"]), float(event["ts"]) + float(event["dur"])
    except (KeyError, TypeError, ValueError, OverflowError):
        start = end = math.nan
    is_timed_on_npu = isinstance(arguments["Input Dims"], str) and not math.isnan(end)
    return _Call(
        *(number, name, str(event.get("pid")), [arguments.get(key) for key in _ARGUMENTS], start, end),
        is_linear=name == "aten::linear",
        may_run=is_timed_on_npu or name.removeprefix("aten::") in _OPERATORS,
    )


def _events(text: IO[str], log: LogFormat) -> Iterator[dict[str, Any]]:
    """Decodes one event at a time from a window of the text. Traces may be joined end to end."""
    # Kernel names are not always escaped.
    decoder = json.JSONDecoder(strict=False)
    window, count = text.read(CHUNK), 0
    while start := _BEFORE_EVENTS.search(window):
        at = start.end()
        while not window.startswith("]", at := _next_value(window, at)):
            try:
                event, at = decoder.raw_decode(window, at)
            except (ValueError, RecursionError):
                more = text.read(CHUNK)
                if not more or len(window) - at > _MOST_EVENT_CHARACTERS:
                    log.note(_damage(count))
                    return
                window, at = window[at:] + more, 0
                continue
            count += 1
            yield event if isinstance(event, dict) else {}
        window = window[at:] + text.read(CHUNK)


def _next_value(window: str, at: int) -> int:
    start = _VALUE_START.search(window, at)
    return start.start() if start else len(window)


def _damage(events_read: int) -> str:
    fault = f"is cut short, is not valid JSON, or is over the limit of {_MOST_EVENT_CHARACTERS:,} characters"
    if not events_read:
        raise InputError(f"the first event of this PyTorch trace {fault}")
    return f"event {events_read + 1} {fault}: any later matmuls are missing"

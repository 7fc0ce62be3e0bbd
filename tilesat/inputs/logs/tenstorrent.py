"""Tenstorrent's ops_perf_results*.csv, old and new."""

import re
from itertools import product
from typing import ClassVar, NamedTuple

from tilesat.costmodel.algebra import ceil_div
from tilesat.costmodel.cells import parse_int
from tilesat.costmodel.tensix import TILE
from tilesat.costmodel.ttnn.plan import DEFAULT_KIND
from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.logs.log_format import LogCells, LogFormat, SkipRowError, logged_dtype, other_operation
from tilesat.inputs.logs.tensix_card import card_cells
from tilesat.inputs.logs.ttnn_attributes import (
    compute_config,
    core_grid,
    fused_activation,
    has_no_config,
    program_config,
    setting,
    unmodelled_op,
)
from tilesat.inputs.sheet import Header
from tilesat.inputs.source import ROW_WORKERS, Row

_MATMUL_CODE = re.compile(r"(?:\w+::)*(?:Minimal|Sparse)?Matmul(?:DeviceOperation|Op)?", re.IGNORECASE)
_TENSORS = ("INPUT_0", "INPUT_1", "INPUT_2", "OUTPUT_0")
_FIELDS = ("W", "Z", "Y", "X", "DATATYPE", "MEMORY")
_TENSOR_COLUMNS = [f"{tensor}_{field}" for tensor in _TENSORS for field in _FIELDS]
_SETTINGS = (
    "OP CODE",
    "OP TYPE",
    "ATTRIBUTES",
    "MATH FIDELITY",
    "CORE COUNT",
    "DEVICE ARCH",
    "AVAILABLE WORKER CORE COUNT",
)
_PADDED_AND_LOGICAL = re.compile(r"\d+\s*\[\s*(\d+)\s*\]")
_DEVICE_PREFIX = re.compile(r"^dev_\d+_")
_GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+")
_NS_PER_US = 1000
NO_ACTIVE_COUNT = "a sparse matmul that does not say how many experts are active"


class _Tensor(NamedTuple):
    batch: int
    rows: int
    columns: int
    dtype: str | None
    memory: str | None

    def oriented(self, transposed: int) -> tuple[int, int]:
        return (self.columns, self.rows) if transposed else (self.rows, self.columns)


class OpsPerfLog(LogFormat):
    title = "Tenstorrent ops_perf log"
    columns: ClassVar = {name: (f"{name}_PAD[LOGICAL]", name) for name in (*_SETTINGS, *_TENSOR_COLUMNS)}
    time_headers = ("DEVICE KERNEL DURATION [ns]",)
    device_headers = ("DEVICE ID",)

    @staticmethod
    def recognises(header: Header) -> bool:
        return header.has("OP CODE") and header.has("INPUT_0_Y_PAD[LOGICAL]", "INPUT_0_Y")

    def time_us(self, text: str) -> float:
        # Nanoseconds are whole, so a mark before three digits groups them.
        digits = re.sub("[.,]", "", text) if _GROUPED_DIGITS.fullmatch(text) else text
        return super().time_us(digits) / _NS_PER_US

    def matmul(self, cells: LogCells) -> Row:
        check_operation(cells["OP CODE"], is_signpost=cells["OP TYPE"].lower() == "signpost")
        a, b, bias, output = (_tensor(*(cells[f"{name}_{field}"] for field in _FIELDS)) for name in _TENSORS)
        if a is None or b is None or output is None:
            raise SkipRowError("the sizes of an input or the output are missing")
        if "[" not in cells["INPUT_0_Y"]:
            self.note("the old columns hold one size for each axis, which may be padded to whole tiles")
        attributes = cells["ATTRIBUTES"]
        trans_a, trans_b = _transposes(a, b, output, attributes)
        (m, k), n = a.oriented(trans_a), b.oriented(trans_b)[1]
        plan = program_config(attributes)
        if is_sparse(cells["OP CODE"]):
            if (active := setting(attributes, "nnz")) is None:
                raise SkipRowError(NO_ACTIVE_COUNT)
            # Its third input says which experts are active, and its config is not one of ttnn.matmul.
            output, bias, plan = output._replace(batch=active), None, {}
        row = {
            **operation_cells(self, cells["OP CODE"], m, k, n, output.batch),
            "dtype": a.dtype,
            "b_dtype": b.dtype,
            "out_dtype": output.dtype,
            "trans_a": trans_a,
            "trans_b": trans_b,
            "bias": int(bias is not None and bias.rows <= TILE and _same_tiles(bias.columns, n)),
            **card_cells(
                self, cells["DEVICE ARCH"], whole_number(cells["AVAILABLE WORKER CORE COUNT"]), plan
            ),
            **compute_config(attributes, cells["MATH FIDELITY"]),
            "in0_mem": a.memory,
            "in1_mem": b.memory,
            "out_mem": output.memory,
            **fused_activation(attributes),
        }
        if op := unmodelled_op(attributes):
            return row | {"op": op}
        if a.batch == 1 < b.batch and "op" not in row:
            row["shared_a"] = 1
        if plan and (a.memory or "").endswith("sharded"):
            self.note("the log does not say how many cores hold A's shards: in0_shard_cores is left open")
        if row["batch"] != 1 and b.batch == 1:
            row |= {"shared_b": 1, "fuse_batch": setting(attributes, "fuse_batch") or 0}
        return row | (plan or self._unstated_plan(row, cells))

    def settle(self, rows: list[Row]) -> None:
        """A row that the device did not time names no architecture, but ran on the same card as the rest."""
        cards = {(row["hw"], row.get(ROW_WORKERS)) for row in rows if row["hw"]}
        if len(cards) == 1:
            ((hw, workers),) = cards
            for row in rows:
                row |= {"hw": hw, **({ROW_WORKERS: workers} if workers else {})}

    def _unstated_plan(self, row: Row, cells: LogCells) -> Row:
        """The plan cells of a call with no config. The library's choice is worked out later, for the card."""
        attributes = cells["ATTRIBUTES"]
        if row.get("op") == "sparse":
            return {}
        if not has_no_config(attributes, is_minimal=row.get("op") == "minimal"):
            self.note("some matmuls state no program config that is modelled: their plan columns are empty")
            return {}
        self.note("where a matmul ran with no config, its plan is the one that ttnn 0.81.1 picks")
        plan = {"config_kind": DEFAULT_KIND, **core_grid(attributes)}
        # With a sharded A, the default runs on A's cores.
        if str(row["in0_mem"]).endswith("sharded") and (cores := whole_number(cells["CORE COUNT"])):
            plan["in0_shard_cores"] = cores
        return plan


def check_operation(code: str, *, is_signpost: bool) -> None:
    """A signpost's code is free text, and may be anything."""
    if is_signpost or not _MATMUL_CODE.fullmatch(code):
        raise other_operation("" if is_signpost else code)


def whole_number(text: str) -> int | None:
    """None for a cell that holds no count."""
    try:
        return max(parse_int(text, ""), 0) or None
    except InputError:
        return None


def is_sparse(code: str) -> bool:
    return "sparse" in code.lower()


def operation_cells(log: LogFormat, code: str, m: int, k: int, n: int, batch: int) -> Row:
    row: Row = {"name": code, "m": m, "k": k, "n": n, "batch": batch, "kernel": "ttnn"}
    if is_sparse(code):
        log.note(
            "a sparse matmul is listed as a batch of its active experts; --op matmul plans it as a dense one"
        )
        return row | {"op": "sparse"}
    if "minimal" not in code.lower():
        return row
    if batch > 1:
        log.note("minimal_matmul has one weight for a whole batch: m is the batch's rows, in whole tiles")
        row |= {"m": batch * ceil_div(m, TILE) * TILE, "batch": 1}
    return row | {"op": "minimal"}


def _tensor(w: str, z: str, y: str, x: str, dtype: str, memory: str) -> _Tensor | None:
    if not y or not x:
        return None
    return _Tensor(
        _size(w or "1") * _size(z or "1"), _size(y), _size(x), logged_dtype(dtype), memory_layout(memory)
    )


def memory_layout(memory: str) -> str | None:
    return None if memory.lower() in ("", "nan", "unknown") else _DEVICE_PREFIX.sub("", memory.lower())


def _size(text: str) -> int:
    both = _PADDED_AND_LOGICAL.fullmatch(text)
    return parse_int(both[1] if both else text, "a size")


def _same_tiles(size: int, other: int) -> bool:
    return ceil_div(size, TILE) == ceil_div(other, TILE)


def _transposes(a: _Tensor, b: _Tensor, output: _Tensor, attributes: str) -> tuple[int, int]:
    """The stated flags, unless the shapes show that an earlier operation has done the transposing."""
    stated_a, stated_b = (setting(attributes, name) or 0 for name in ("transpose_a", "transpose_b"))
    for trans_a, trans_b in product((stated_a, 0), (stated_b, 0)):
        (m, k), (b_rows, n) = a.oriented(trans_a), b.oriented(trans_b)
        if _same_tiles(k, b_rows) and _same_tiles(m, output.rows) and _same_tiles(n, output.columns):
            return trans_a, trans_b
    raise SkipRowError("the shapes of its inputs and output do not agree")

"""Tenstorrent's ops_perf_results*.csv, old and new, and the CSV that tt-perf-report makes of one."""

import math
import re
from itertools import product
from typing import ClassVar, NamedTuple

from tilesat.costmodel.algebra import ceil_div
from tilesat.costmodel.cells import parse_int
from tilesat.costmodel.tensix import TILE
from tilesat.costmodel.ttnn.plan import DEFAULT_KIND
from tilesat.inputs.logs.log_format import LogCells, LogFormat, SkipRowError, logged_dtype, other_operation
from tilesat.inputs.logs.ttnn_attributes import (
    compute_config,
    core_grid,
    fidelity,
    fused_activation,
    has_no_config,
    program_config,
    setting,
    unmodelled_op,
)
from tilesat.inputs.sheet import Header
from tilesat.inputs.source import Row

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
_WHOLE_NUMBER = re.compile(r"([1-9]\d{0,8})([.,]0*)?")
_NS_PER_US = 1000
_NO_ACTIVE_COUNT = "a sparse matmul that does not say how many experts are active"
# For each architecture, its usual card and the columns and rows of its largest grid.
_CARDS = {"blackhole": ("blackhole-p150a", 13, 10), "wormhole": ("wormhole-n150", 8, 8)}
_FEWEST_BLACKHOLE_WORKERS = 100
_MOST_SHIPPED_BLACKHOLE_WORKERS = 110

_SIZE = r"(\d{1,18})"
_REPORT_SIZES = re.compile(
    rf"(?:(?:b|active)=\{{?{_SIZE}(?:/\d+)?\}}? x )?{_SIZE} x {_SIZE} x {_SIZE}(?: \(.*\))?", re.IGNORECASE
)
_REPORT_TYPES = {"dtype": "Input 0 Datatype", "b_dtype": "Input 1 Datatype", "out_dtype": "Output Datatype"}
_REPORT_SETTINGS = ("OP Code", "Math Fidelity", "DRAM Sharded", "Input 0 Memory", "Inner Dim Block Size")
_TIME_UNIT = re.compile(r"[u\u00b5\u03bc]s$")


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
        _check_operation(cells["OP CODE"], is_signpost=cells["OP TYPE"].lower() == "signpost")
        a, b, bias, output = (_tensor(*(cells[f"{name}_{field}"] for field in _FIELDS)) for name in _TENSORS)
        if a is None or b is None or output is None:
            raise SkipRowError("the sizes of an input or the output are missing")
        if "[" not in cells["INPUT_0_Y"]:
            self.note("the old columns hold one size for each axis, which may be padded to whole tiles")
        attributes = cells["ATTRIBUTES"]
        trans_a, trans_b = _transposes(a, b, output, attributes)
        (m, k), n = a.oriented(trans_a), b.oriented(trans_b)[1]
        plan = program_config(attributes)
        if _is_sparse(cells["OP CODE"]):
            if (active := setting(attributes, "nnz")) is None:
                raise SkipRowError(_NO_ACTIVE_COUNT)
            # Its third input says which experts are active, and its config is not one of ttnn.matmul.
            output, bias, plan = output._replace(batch=active), None, {}
        row = {
            **_operation_cells(self, cells["OP CODE"], m, k, n, output.batch),
            "dtype": a.dtype,
            "b_dtype": b.dtype,
            "out_dtype": output.dtype,
            "trans_a": trans_a,
            "trans_b": trans_b,
            "bias": int(bias is not None and bias.rows <= TILE and _same_tiles(bias.columns, n)),
            "hw": self._hw(cells["DEVICE ARCH"], cells["AVAILABLE WORKER CORE COUNT"], plan),
            **compute_config(attributes, cells["MATH FIDELITY"]),
            "in0_mem": a.memory,
            "in1_mem": b.memory,
            "out_mem": output.memory,
            **fused_activation(attributes),
        }
        if op := unmodelled_op(attributes):
            return row | {"op": op}
        if a.batch < b.batch and "op" not in row:
            self.note("where one A serves a batch of B, --op matmul plans it with an A for each product")
            return row | {"op": "shared_a"}
        if plan and (a.memory or "").endswith("sharded"):
            self.note("the log does not say how many cores hold A's shards: in0_shard_cores is left open")
        if row["batch"] != 1 and b.batch == 1:
            row |= {"shared_b": 1, "fuse_batch": setting(attributes, "fuse_batch") or 0}
        return row | (plan or self._unstated_plan(row, cells))

    def _unstated_plan(self, row: Row, cells: LogCells) -> Row:
        """The library's choice depends on the card, so it is worked out only once that is known."""
        attributes = cells["ATTRIBUTES"]
        if row.get("op") == "sparse":
            return {}
        if not has_no_config(attributes, is_minimal=row.get("op") == "minimal"):
            self.note("some matmuls state no program config that is modelled: their plan columns are empty")
            return {}
        self.note("where a matmul ran with no config, its plan is the one that ttnn 0.81.1 picks")
        plan = {"config_kind": DEFAULT_KIND, **core_grid(attributes)}
        # With a sharded A, the default runs on A's cores.
        if str(row["in0_mem"]).endswith("sharded") and (
            cores := _WHOLE_NUMBER.fullmatch(cells["CORE COUNT"])
        ):
            plan["in0_shard_cores"] = int(cores[1])
        return plan

    def _hw(self, arch: str, workers: str, plan: Row) -> str | None:
        if (card := _CARDS.get(arch.lower().removesuffix("_b0"))) is None:
            if arch:
                self.note(f"the architecture {arch[:40]!r} is not known: --hw names the card")
            return None
        hw, most_columns, most_rows = card
        cores = _WHOLE_NUMBER.fullmatch(workers)
        # Only the old firmware offers a wider grid. A log that counts no workers may show one in a config.
        least_cores = int(cores[1]) if cores else parse_int(plan.get("grid_x") or 1, "grid_x") * most_rows
        if arch.lower() == "blackhole" and least_cores > _MOST_SHIPPED_BLACKHOLE_WORKERS:
            hw += "-140"
        if cores:
            columns, rows = _device_grid(int(cores[1]), most_columns, most_rows, plan)
            hw += f"@grid={columns}x{rows}"
            if arch.lower() == "blackhole" and columns * rows < _FEWEST_BLACKHOLE_WORKERS:
                # No whole card is so small, and the cooperative driver is not bound by TT-NN's grid.
                hw += f"@tensix_columns={columns}@tensix_rows={rows}"
        self.note(f"the log names the architecture, not the card: hw is {hw} unless --hw says otherwise")
        return hw


class PerfReport(LogFormat):
    # The report has already merged the devices: its Device column only says whose row it kept.
    title = "tt-perf-report table"
    columns: ClassVar = {name: (name,) for name in (*_REPORT_SETTINGS, *_REPORT_TYPES.values())}
    time_headers = ("Device Time",)

    @staticmethod
    def recognises(header: Header) -> bool:
        return header.has("OP Code") and header.has("Device Time")

    def time_us(self, text: str) -> float:
        return super().time_us(_TIME_UNIT.sub("", text))

    def matmul(self, cells: LogCells) -> Row:
        self.note(
            "its sizes are padded to whole tiles, it has no transposes or whole program configs, "
            "and early versions drop the batch: prefer the ops_perf log that it was made from"
        )
        code, _, rest = " ".join(cells["OP Code"].split()).partition(" ")
        _check_operation(code, is_signpost=rest.endswith("(signpost)"))
        sizes = _REPORT_SIZES.fullmatch(rest)
        if _is_sparse(code) and not re.match(r"active=\d", rest):
            raise SkipRowError(_NO_ACTIVE_COUNT)
        if sizes is None:
            raise SkipRowError("its OP Code does not end in M x K x N")
        batch, m, k, n = map(int, sizes.groups("1"))
        return {
            **_operation_cells(self, code, m, k, n, batch),
            **{name: logged_dtype(cells[header]) for name, header in _REPORT_TYPES.items()},
            "fidelity": fidelity(cells["Math Fidelity"]),
            **self._layouts(cells),
        }

    def _layouts(self, cells: LogCells) -> Row:
        """The report gives A's memory alone. The DRAM-sharded config implies the rest."""
        in0_mem = _layout(cells["Input 0 Memory"])
        if cells["DRAM Sharded"].lower() not in ("true", "1"):
            if in0_mem not in (None, "dram_interleaved"):
                self.note("it gives only A's memory: B and the output are taken as interleaved in DRAM")
            return {"in0_mem": in0_mem}
        k_block = _WHOLE_NUMBER.fullmatch(cells["Inner Dim Block Size"])
        return {
            "in0_mem": in0_mem or "l1_width_sharded",
            "in1_mem": "dram_width_sharded",
            "out_mem": "l1_width_sharded",
            "config_kind": "dram_sharded",
            "in0_block_w": int(k_block[1]) if k_block else None,
        }


def _check_operation(code: str, *, is_signpost: bool) -> None:
    """A signpost's code is free text, and may be anything."""
    if is_signpost or not _MATMUL_CODE.fullmatch(code):
        raise other_operation("" if is_signpost else code)


def _is_sparse(code: str) -> bool:
    return "sparse" in code.lower()


def _operation_cells(log: LogFormat, code: str, m: int, k: int, n: int, batch: int) -> Row:
    row: Row = {"name": code, "m": m, "k": k, "n": n, "batch": batch, "kernel": "ttnn"}
    if _is_sparse(code):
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


def _device_grid(workers: int, most_columns: int, most_rows: int, plan: Row) -> tuple[int, int]:
    """The fullest grid of at most `workers` cores. Of equals, one that holds the plan, then the squarest."""
    planned = [parse_int(plan.get(name) or 1, name) for name in ("grid_x", "grid_y")]
    grids = product(range(1, most_columns + 1), range(1, most_rows + 1))
    return max(
        (grid for grid in grids if math.prod(grid) <= workers),
        key=lambda grid: (math.prod(grid), grid[0] >= planned[0] and grid[1] >= planned[1], min(grid), grid),
    )


def _tensor(w: str, z: str, y: str, x: str, dtype: str, memory: str) -> _Tensor | None:
    if not y or not x:
        return None
    return _Tensor(
        _size(w or "1") * _size(z or "1"), _size(y), _size(x), logged_dtype(dtype), _layout(memory)
    )


def _layout(memory: str) -> str | None:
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

"""The Ascend profiler's kernel_details.csv and op_summary*.csv, and tables of one operator."""

import math
import re
from collections import Counter, defaultdict
from itertools import product, zip_longest
from typing import Any, ClassVar, NamedTuple, TypeAlias, cast

from tilesat.costmodel.cells import priced_as
from tilesat.inputs.logs.batch_sizes import even_groups, stacked
from tilesat.inputs.logs.log_format import (
    NOT_A_MATMUL,
    LogCells,
    LogFormat,
    SkipRowError,
    logged_dtype,
    other_operation,
)
from tilesat.inputs.sheet import Header
from tilesat.inputs.source import Row

# The numbers of rows and of columns that a matrix may have: a fractal layout rounds both up.
_Matrix: TypeAlias = tuple[range, range]

_COLUMNS_OF = {
    side: [f"{side} {what}" for what in ("Shapes", "Data Types", "Formats")] for side in ("Input", "Output")
}
_TENSOR_COLUMNS = (*_COLUMNS_OF["Input"], *_COLUMNS_OF["Output"])
# The fused operators whose time includes an exchange between devices.
_COLLECTIVES = {
    "matmulallreduce": "all_reduce",
    "matmulreducescatter": "reduce_scatter",
    "allgathermatmul": "all_gather",
}
_KINDS = (
    *("matmul", "batchmatmul", "transposebatchmatmul", "gemm", "quantbatchmatmul", "weightquantbatchmatmul"),
    *("groupedmatmul", "groupedmatmulswigluquant", *_COLLECTIVES),
)
_OPERATION = re.compile(rf"({'|'.join(_KINDS)})(v\d|nd|common)?")
_NO_SHAPES = "no shapes were recorded (profile at level 1 or above)"
_NZ_ROWS = 16
_NZ_COLUMNS = (8, 16, 32, 64)
_FIRST_TOKEN_SCALE_SLOT = 3
_QUANT_BIAS_SLOT = 4
_WEIGHT_QUANT_BIAS_SLOT = 6


class _Tensor(NamedTuple):
    dims: tuple[int, ...]
    dtype: str | None
    layout: str

    @property
    def is_fractal(self) -> bool:
        # The label alone is not enough: a grouped matmul may give an NZ weight's unblocked sizes.
        labelled = "NZ" in self.layout.upper() and len(self.dims) >= 4
        return labelled and self.dims[-2] == _NZ_ROWS and self.dims[-1] in _NZ_COLUMNS

    @property
    def batch_dims(self) -> tuple[int, ...]:
        return self.dims[:-4] if self.is_fractal else self.dims[:-2]

    @property
    def matrix(self) -> _Matrix:
        if len(self.dims) < 2:
            raise SkipRowError("an operand or the output is not a matrix")
        if self.is_fractal:
            across, down, height, width = self.dims[-4:]
            return _rounding_to(down * height, height), _rounding_to(across * width, width)
        return _rounding_to(self.dims[-2]), _rounding_to(self.dims[-1])


class AscendLog(LogFormat):
    title = "Ascend profile"
    columns = {"type": ("OP Type", "Type")} | {name: (name,) for name in ("HF32 Eligible", *_TENSOR_COLUMNS)}
    name_headers = ("Op Name", "Name")
    time_headers: ClassVar[tuple[str, ...]] = ("Task Duration(us)", "Duration(us)")
    device_headers = ("Device_id",)

    @staticmethod
    def recognises(header: Header) -> bool:
        return header.has("OP Type", "Type") and header.has("Input Shapes", "Accelerator Core", "Task Type")

    def matmul(self, cells: LogCells) -> Row:
        operation = _OPERATION.fullmatch(cells["type"].lower())
        if operation is None:
            raise SkipRowError(_NO_SHAPES) if cells["type"] == "N/A" else other_operation(cells["type"])
        inputs, outputs = _tensors(cells, "Input"), _tensors(cells, "Output")
        if len(inputs) < 2 or not outputs:
            raise SkipRowError("it lists fewer than two inputs, or no output")
        a, b, output = inputs[0], inputs[1], outputs[0]
        sizes = self._sizes(operation[1], a, b, output)
        in_hf32 = cells["HF32 Eligible"].upper() in ("YES", "TRUE") and a.dtype == b.dtype == "fp32"
        return {
            "name": cells["type"],
            **sizes,
            "dtype": "hf32" if in_hf32 else a.dtype,
            "b_dtype": "hf32" if in_hf32 else b.dtype,
            "out_dtype": output.dtype,
            "bias": int(_has_bias(operation[0], inputs)),
            **({"b_layout": "nz"} if "NZ" in b.layout.upper() else {}),
            **({"dequant": "token"} if _has_token_scale(operation[0], inputs) else {}),
            **({"collective": _COLLECTIVES[operation[1]]} if operation[1] in _COLLECTIVES else {}),
        }

    def settle(self, rows: list[Row]) -> None:
        """Fills in the transposes of square operands, assuming that a program stores its weights alike."""
        stored: dict[object, Counter[object]] = defaultdict(Counter)
        for row in rows:
            if row["trans_b"] is not None:
                for kind in _weight_kinds(row):
                    stored[kind][row["trans_b"]] += cast(int, row["count"])
        for row in rows:
            alike = (stored[kind] for kind in _weight_kinds(row) if kind in stored)
            if row["trans_b"] is None and (others := next(alike, None)):
                row["trans_b"] = max(sorted(others, key=str), key=others.__getitem__)
                which = "the log's other weights" if len(others) == 1 else "most of the log's weights"
                self.note(f"a square B does not show whether it is transposed: it follows {which}")
            if row["trans_a"] is None or row["trans_b"] is None:
                self.note(
                    "a square operand does not show whether it is transposed: the default is taken for it"
                )

    def _sizes(self, kind: str, a: _Tensor, b: _Tensor, output: _Tensor) -> dict[str, Any]:
        if kind == "transposebatchmatmul":
            return _product(*_batch_first(a, b, output))
        if kind in _COLLECTIVES:
            self.note("where `collective` is filled, measured_us includes that communication")
            return _product(*_with_all_rows(a, b, output))
        if not kind.startswith("grouped"):
            return self._batched(a, b, output)
        if len(a.dims) == len(b.dims) == 2 and len(output.dims) == 3:
            return self._weight_gradient(a, b, output)
        if len(b.batch_dims) != 1 or len(output.dims) != 2:
            raise SkipRowError("a grouped matmul whose weight is not one stack of experts")
        if kind.endswith("swigluquant"):
            output = output._replace(dims=(output.dims[0], 2 * output.dims[1]))
        sizes = _product(a, b, output)
        split: dict[str, Any] = self.even_split(sizes["m"], b.batch_dims[0])
        return sizes | split | even_groups(sizes["m"], split["batch"])

    def _batched(self, a: _Tensor, b: _Tensor, output: _Tensor) -> dict[str, Any]:
        sizes = _product(a, b, output)
        sizes |= stacked(sizes["m"], sizes["batch"], math.prod(b.batch_dims))
        if sizes["batch"] < math.prod(output.batch_dims):
            self.note("products that share a B are listed as one, with all their rows in m")
        elif math.prod(a.batch_dims) < sizes["batch"]:
            self.note("where one A serves a batch of B, each product is priced with an A of its own")
        return sizes

    def _weight_gradient(self, a: _Tensor, b: _Tensor, output: _Tensor) -> dict[str, Any]:
        """A grouped weight gradient: the experts divide K between them, and each has its own output."""
        sizes = _product(a, b, output)
        split = self.even_split(sizes["k"], sizes["batch"])
        return sizes | {"k": split["m"], "batch": split["batch"], "trans_a": 1, "trans_b": 0}


class AscendOperatorTable(AscendLog):
    """A table of one operator's timings, in which no column names the operator."""

    title = "Ascend per-operator table"
    columns: ClassVar = {**AscendLog.columns, "core": ("Accelerator Core", "Task Type")}
    time_headers = ("Average Duration(us)", "Profiling Average Duration(us)", *AscendLog.time_headers)

    @staticmethod
    def recognises(header: Header) -> bool:
        return all(map(header.has, ("Input Shapes", "Input Data Types", "Output Shapes")))

    def matmul(self, cells: LogCells) -> Row:
        inputs, outputs = _tensors(cells, "Input"), _tensors(cells, "Output")
        # Attention also runs on the cube, with a key and a value of one shape.
        is_attention = len(inputs) > 2 and len(inputs[1].dims) > 1 and inputs[1].dims == inputs[2].dims
        if len(inputs) < 2 or is_attention or re.search("VECTOR|AIV|CPU", cells["core"].upper()):
            raise SkipRowError(NOT_A_MATMUL)
        row = super().matmul({**cells, "type": _likely_kind(inputs[0], inputs[1], outputs[0])})
        self.note("no column names the operator: a row whose shapes fit a matmul is taken for one")
        return row | {"name": ""}


def _weight_kinds(row: Row) -> list[object]:
    """Keys that group the row's weight with similar ones, the most specific first. A batched B has none."""
    is_grouped = "group_rows" in row
    if row["trans_a"] or (row["batch"] != 1 and not is_grouped):
        return []
    storage = is_grouped, row.get("b_layout"), row["b_dtype"] or row["dtype"]
    return [storage, storage[:2]]


def _likely_kind(a: _Tensor, b: _Tensor, output: _Tensor) -> str:
    if b.batch_dims and not output.batch_dims:
        return "groupedmatmul"
    if len(output.dims) == 3 and output.dims[:1] != b.batch_dims == output.dims[1:2]:
        return "transposebatchmatmul"
    if (b_dtype := priced_as(b.dtype or "")) in ("int8", "int4", "fp8"):
        return "quantbatchmatmul" if priced_as(a.dtype or "") == b_dtype else "weightquantbatchmatmul"
    return "batchmatmul"


def _with_all_rows(a: _Tensor, b: _Tensor, output: _Tensor) -> tuple[_Tensor, _Tensor, _Tensor]:
    """The tensors with all their rows. Before a gather, A is one device's share. After a scatter, C is."""
    fewer, rows = sorted(math.prod(each.dims[:-1]) for each in (a, output))
    if min(len(a.dims), len(output.dims)) < 2 or rows % fewer:
        raise SkipRowError("the shapes of its inputs and output do not agree")
    return a._replace(dims=(rows, a.dims[-1])), b, output._replace(dims=(rows, output.dims[-1]))


def _batch_first(a: _Tensor, b: _Tensor, output: _Tensor) -> tuple[_Tensor, _Tensor, _Tensor]:
    """A TransposeBatchMatMul's output is M,B,N, and its A is B,M,K or M,B,K."""
    if len(a.dims) != 3 or len(output.dims) != 3 or b.batch_dims != output.dims[1:2]:
        raise SkipRowError("a TransposeBatchMatMul whose output is not M,B,N")
    m, batch, n = output.dims
    if a.dims[:2] == (m, batch):
        a = a._replace(dims=(batch, m, a.dims[2]))
    return a, b, output._replace(dims=(batch, m, n))


def _product(a: _Tensor, b: _Tensor, output: _Tensor) -> dict[str, Any]:
    """The sizes and transposes that make the shapes agree. A transpose is None where both ways do."""
    fits = []
    of_a, of_b, (rows, columns) = a.matrix, b.matrix, output.matrix
    for trans_a, trans_b in product((0, 1), repeat=2):
        if (
            (m := _common(rows, of_a[trans_a]))
            and (n := _common(columns, of_b[1 - trans_b]))
            and (k := _common(of_a[1 - trans_a], of_b[trans_b]))
        ):
            fits.append({"m": m, "k": k, "n": n, "trans_a": trans_a, "trans_b": trans_b})
    if not fits:
        raise SkipRowError("the shapes of its inputs and output do not agree")
    unknown = {flag: None for flag in ("trans_a", "trans_b") if len({fit[flag] for fit in fits}) > 1}
    return {**fits[0], **unknown, "batch": math.prod(output.batch_dims)}


def _rounding_to(size: int, alignment: int = 1) -> range:
    return range(size - alignment + 1, size + 1)


def _common(sizes: range, others: range) -> int | None:
    """The largest size that is in both."""
    largest = min(sizes[-1], others[-1])
    return largest if largest in sizes and largest in others else None


def _has_bias(operation: str, inputs: list[_Tensor]) -> bool:
    if operation.startswith("groupedmatmulswigluquant"):
        return False
    if operation.startswith("gemm"):
        # The last input is added to the product. A whole matrix is no bias.
        return len(inputs) > 2 and inputs[-1].dims != (1,) and len(inputs[-1].dims) == 1
    if operation.startswith("weightquant"):
        return len(inputs) > _WEIGHT_QUANT_BIAS_SLOT and bool(inputs[_WEIGHT_QUANT_BIAS_SLOT].dims)
    if operation.startswith("quantbatchmatmul") and operation < "quantbatchmatmulv4":
        # Scales come first, and unused inputs may be left out: in a short list only int32 marks a bias.
        in_its_slot = len(inputs) > _QUANT_BIAS_SLOT + 1 and bool(inputs[_QUANT_BIAS_SLOT].dims)
        return in_its_slot or any(each.dims and each.dtype == "int32" for each in inputs[2:])
    return len(inputs) > 2 and bool(inputs[2].dims)


def _has_token_scale(operation: str, inputs: list[_Tensor]) -> bool:
    """Whether an int8 A comes with a float for each of its rows. Most operators list it last."""
    if inputs[0].dtype != "int8" or len(inputs) <= _FIRST_TOKEN_SCALE_SLOT:
        return False
    in_first_slot = operation >= "quantbatchmatmulv4" and operation.startswith("quantbatchmatmul")
    in_first_slot |= operation.startswith("groupedmatmulswigluquant")
    scale, a = inputs[_FIRST_TOKEN_SCALE_SLOT if in_first_slot else -1], inputs[0]
    row_counts = (math.prod(a.dims[:-1]), a.dims[-2])
    return scale.dtype == "fp32" and bool(scale.dims) and math.prod(scale.dims) in row_counts


def _tensors(cells: LogCells, side: str) -> list[_Tensor]:
    shapes, dtypes, layouts = [cells[name].strip('" ') for name in _COLUMNS_OF[side]]
    if shapes.upper() in ("", "N/A"):
        raise SkipRowError(_NO_SHAPES)
    slots = zip_longest(shapes.split(";"), dtypes.split(";"), layouts.split(";"), fillvalue="")
    return [_Tensor(_dims(dims), logged_dtype(dtype.strip()), layout) for dims, dtype, layout in slots]


def _dims(text: str) -> tuple[int, ...]:
    try:
        dims = tuple(map(int, text.split(","))) if text.strip() else ()
    except ValueError:
        raise SkipRowError("its shapes are not lists of whole numbers") from None
    if min(dims, default=0) < 0:
        raise SkipRowError("its shapes are dynamic (a size is negative)")
    # An unused input may be listed as a tensor of no elements.
    return () if 0 in dims else dims

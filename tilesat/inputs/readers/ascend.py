"""The Ascend profiler's kernel_details.csv and op_summary*.csv."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.readers.header import Header, text_at
from tilesat.inputs.readers.log import (
    REMEMBERED_SHAPES,
    Call,
    LogFormat,
    Shape,
    SkipRowError,
    logged_dtype,
    other_operation,
    shape_of,
)
from tilesat.inputs.readers.operands import Extent, Matrix, Product, infer_product

_TENSOR_COLUMNS = tuple(
    f"{side} {what}" for side in ("Input", "Output") for what in ("Shapes", "Data Types", "Formats")
)
_OPERATION = re.compile(
    r"(matmul|batchmatmul|transposebatchmatmul|quantbatchmatmul|groupedmatmul|groupedmatmulswigluquant)(v\d)?"
)
_NO_SHAPES = "no shapes were recorded (profile at level 1 or above)"
_NZ_ROWS = 16
_NZ_COLUMNS = (8, 16, 32, 64)
_QUANT_BIAS_SLOT = 4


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
    def matrix(self) -> Matrix:
        if len(self.dims) < 2:
            raise SkipRowError("an operand or the output is not a matrix")
        if self.is_fractal:
            across, down, height, width = self.dims[-4:]
            return Matrix(Extent(down * height, height), Extent(across * width, width))
        return Matrix(Extent(self.dims[-2]), Extent(self.dims[-1]))


class AscendLog(LogFormat):
    title = "Ascend profile"

    def use_header(self, header: Header) -> None:
        if not (header.has("Input Shapes") and header.has("Output Shapes")):
            raise InputError(f"in this {self.title}, {_NO_SHAPES}")
        self._operation = header.find("OP Type", "Type")
        self._name = header.find("Op Name", "Name")
        self._duration = header.find("Task Duration(us)", "Duration(us)")
        self._device = header.find("Device_id")
        self._shape_columns = [header.find(name) for name in ("HF32 Eligible", *_TENSOR_COLUMNS)]
        self._remembered_shape = lru_cache(REMEMBERED_SHAPES)(self._shape)

    @staticmethod
    def recognises(header: Header) -> bool:
        return header.has("OP Type", "Type") and header.has("Input Shapes", "Accelerator Core", "Task Type")

    def call(self, cells: Sequence[object]) -> Call:
        operation, name = text_at(cells, self._operation), text_at(cells, self._name)
        kind = _OPERATION.fullmatch(operation.lower())
        if kind is None:
            untyped = operation == "N/A" and "matmul" in name.lower()
            raise SkipRowError(_NO_SHAPES) if untyped else other_operation(operation)
        shape = self._remembered_shape(kind[1], *(text_at(cells, at) for at in self._shape_columns))
        time_us = self.time_us(text_at(cells, self._duration))
        return Call(name or operation, shape, time_us, text_at(cells, self._device))

    def _shape(self, kind: str, hf32: str, *tensor_cells: str) -> Shape:
        inputs, outputs = _tensors(*tensor_cells[:3]), _tensors(*tensor_cells[3:])
        if len(inputs) < 2 or not outputs:
            raise SkipRowError("it lists fewer than two inputs, or no output")
        a, b, output = inputs[0], inputs[1], outputs[0]
        batch, product = self._product(kind, a, b, output)
        if product.trans_a is None or product.trans_b is None:
            self.note("a square operand does not show whether it is transposed: the default is taken for it")
        in_hf32 = hf32.upper() in ("YES", "TRUE") and a.dtype == b.dtype == "fp32"
        return shape_of(
            m=product.m,
            k=product.k,
            n=product.n,
            batch=batch,
            dtype="hf32" if in_hf32 else a.dtype,
            b_dtype="hf32" if in_hf32 else b.dtype,
            out_dtype=output.dtype,
            trans_a=product.trans_a,
            trans_b=product.trans_b,
            bias=int(_has_bias(kind, inputs)),
        )

    def _product(self, kind: str, a: _Tensor, b: _Tensor, output: _Tensor) -> tuple[int, Product]:
        if kind.startswith("grouped"):
            return self._grouped(a, b, output, halves_output=kind.endswith("swigluquant"))
        if kind == "transposebatchmatmul":
            return _transposed_batch(a, b, output)
        return math.prod(output.batch_dims), infer_product(a.matrix, b.matrix, output.matrix)

    def _grouped(
        self, a: _Tensor, b: _Tensor, output: _Tensor, *, halves_output: bool
    ) -> tuple[int, Product]:
        if len(b.batch_dims) != 1 or output.batch_dims:
            raise SkipRowError("a grouped matmul whose weight is not one stack of experts")
        result = output.matrix
        if halves_output:
            result = result._replace(columns=Extent(2 * result.columns.size))
        product = infer_product(a.matrix, b.matrix, result)
        reached = min(b.batch_dims[0], product.m)
        self.note(
            "a grouped matmul does not record how its rows are shared: an even split over the experts is "
            "assumed, and the rows may be a buffer's size rather than the tokens routed"
        )
        return reached, product._replace(m=-(-product.m // reached))


def _transposed_batch(a: _Tensor, b: _Tensor, output: _Tensor) -> tuple[int, Product]:
    """The output is M,B,N. A is B,M,K or M,B,K."""
    if len(a.dims) != 3 or len(output.dims) != 3 or b.batch_dims != output.dims[1:2]:
        raise SkipRowError("a TransposeBatchMatMul whose output is not M,B,N")
    m, batch, n = output.dims
    if a.dims[:2] == (m, batch):
        a = a._replace(dims=(batch, m, a.dims[2]))
    return batch, infer_product(a.matrix, b.matrix, Matrix(Extent(m), Extent(n)))


def _has_bias(kind: str, inputs: list[_Tensor]) -> bool:
    if kind == "groupedmatmulswigluquant":
        return False
    if kind == "quantbatchmatmul":
        # Scales come first, and unused inputs may be left out: in a short list only int32 marks a bias.
        in_its_slot = len(inputs) > _QUANT_BIAS_SLOT + 1 and bool(inputs[_QUANT_BIAS_SLOT].dims)
        return in_its_slot or any(each.dims and each.dtype == "int32" for each in inputs[2:])
    return len(inputs) > 2 and bool(inputs[2].dims)


def _tensors(shapes: str, dtypes: str, layouts: str) -> list[_Tensor]:
    shapes = shapes.strip('" ')
    if shapes.upper() in ("", "N/A"):
        raise SkipRowError(_NO_SHAPES)
    slots = zip_longest(shapes.split(";"), dtypes.split(";"), layouts.split(";"), fillvalue="")
    return [_Tensor(_dims(dims), logged_dtype(dtype.strip('" ')), layout) for dims, dtype, layout in slots]


def _dims(text: str) -> tuple[int, ...]:
    try:
        dims = tuple(int(size) for size in text.split(",")) if text.strip() else ()
    except ValueError:
        raise SkipRowError("its shapes are not lists of whole numbers") from None
    if any(size < 0 for size in dims):
        raise SkipRowError("its shapes are dynamic (a size is negative)")
    # An unused input may be listed as a tensor of no elements.
    return () if 0 in dims else dims

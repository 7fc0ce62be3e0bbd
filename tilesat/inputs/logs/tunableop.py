"""PyTorch TunableOp's files, tuned and untuned.

They record BLAS calls, which are column-major: BLAS's first operand is our B, and its m is our n.
"""

import re
from typing import ClassVar

from tilesat.inputs.logs.log_format import LogCells, LogFormat, SkipRowError, logged_dtype
from tilesat.inputs.sheet import Header, cell_text
from tilesat.inputs.source import Row
from tilesat.tables.queries import EXTENTS

_OPERATION = re.compile(
    r"(Gemm|GemmAndBias|GemmStridedBatched|ScaledGemm)TunableOp_(.+)_[NT]{2}", re.IGNORECASE
)
_PARAMETERS = re.compile(
    r"(?P<trans_b>[nt])(?P<trans_a>[nt])_(?P<n>\d{1,18})_(?P<m>\d{1,18})_(?P<k>\d{1,18})"
    r"(?:_B_(?P<batch>\d{1,18}))?(?:_[a-z].*)?",
    re.IGNORECASE,
)
# A type's own name may hold underscores, as Float8_e4m3fn does.
_TYPE_NAME = re.compile(r"Float[48]_e\dm\d[a-z]*(?:_x2)?|[^_]+", re.IGNORECASE)
_SCALED_BIAS = re.compile(r"_bias_(?!None)", re.IGNORECASE)
_COMPLEX = {"c10::complex<float>": "complex64", "c10::complex<double>": "complex128"}
_US_PER_MS = 1000


class TunableOpLog(LogFormat):
    title = "TunableOp file"
    implied_header = ("operation", "parameters", "solution", "time")
    columns: ClassVar = {"operation": ("operation",), "parameters": ("parameters",)}
    time_headers = ("time",)

    @staticmethod
    def recognises(header: Header) -> bool:
        first = cell_text(header.cells[0])
        return len(header.cells) > 1 and (first.lower() == "validator" or bool(_OPERATION.fullmatch(first)))

    def time_us(self, text: str) -> float:
        return super().time_us(text) * _US_PER_MS

    def matmul(self, cells: LogCells) -> Row:
        self.note("it records no call counts: count is the number of lines with that shape")
        name, parameters = cells["operation"], cells["parameters"]
        if name.lower() == "validator":
            raise SkipRowError("a Validator line")
        operation, sizes = _OPERATION.fullmatch(name), _PARAMETERS.fullmatch(parameters)
        if operation is None:
            raise SkipRowError("not a GEMM operation")
        if sizes is None:
            raise SkipRowError("its parameters are not like tn_4096_64_1024")
        dtypes = [logged_dtype(_COMPLEX.get(each, each)) for each in _TYPE_NAME.findall(operation[2])]
        if len(dtypes) not in (1, 3):
            raise SkipRowError("its operation names neither one type nor three")
        b_dtype, dtype, out_dtype = dtypes if len(dtypes) == 3 else (dtypes[0], dtypes[0], None)
        return {
            "name": name,
            **{size: int(sizes[size] or 1) for size in EXTENTS},
            "dtype": dtype,
            "b_dtype": b_dtype,
            "out_dtype": out_dtype,
            **{flag: int(sizes[flag].lower() == "t") for flag in ("trans_a", "trans_b")},
            "bias": int(operation[1].lower() == "gemmandbias" or bool(_SCALED_BIAS.search(parameters))),
        }

"""PyTorch TunableOp's files, tuned and untuned.

They record BLAS calls, which are column-major: BLAS's first operand is our B, and its m is our n.
"""

import re
from collections.abc import Sequence

from tilesat.inputs.readers.header import Header, text_at
from tilesat.inputs.readers.log import Call, LogFormat, SkipRowError, logged_dtype, shape_of

_OPERATION = re.compile(
    r"(Gemm|GemmAndBias|GemmStridedBatched|ScaledGemm)TunableOp_(.+)_[NT]{2}", re.IGNORECASE
)
_SIZE = r"(\d{1,18})"
_PARAMETERS = re.compile(rf"([nt])([nt])_{_SIZE}_{_SIZE}_{_SIZE}(?:_B_{_SIZE})?(?:_[a-z].*)?", re.IGNORECASE)
# A type's own name may hold underscores, as Float8_e4m3fn does.
_TYPE_NAME = re.compile(r"Float[48]_e\dm\d[a-z]*(?:_x2)?|[^_]+", re.IGNORECASE)
_SCALED_BIAS = re.compile(r"_bias_(?!None)", re.IGNORECASE)
_COMPLEX = {"c10::complex<float>": "complex64", "c10::complex<double>": "complex128"}
_MS_PER_US = 0.001


class TunableOpLog(LogFormat):
    title = "TunableOp file"
    has_header = False

    def use_header(self, header: Header) -> None:
        self.note("it records no call counts: count is the number of lines with that shape")

    @staticmethod
    def recognises(header: Header) -> bool:
        first = text_at(header.cells, 0)
        return len(header.cells) > 1 and (first.lower() == "validator" or bool(_OPERATION.fullmatch(first)))

    def call(self, cells: Sequence[object]) -> Call:
        name, parameters = text_at(cells, 0), text_at(cells, 1)
        if name.lower() == "validator":
            raise SkipRowError("a Validator line")
        operation, sizes = _OPERATION.fullmatch(name), _PARAMETERS.fullmatch(parameters)
        if operation is None:
            raise SkipRowError("not a GEMM operation")
        if sizes is None:
            raise SkipRowError("its parameters are not like tn_4096_64_1024")
        trans_b, trans_a, n, m, k, batch = sizes.groups("1")
        dtypes = [logged_dtype(_COMPLEX.get(each, each)) for each in _TYPE_NAME.findall(operation[2])]
        if len(dtypes) not in (1, 3):
            raise SkipRowError("its operation names neither one type nor three")
        b_dtype, dtype, out_dtype = dtypes if len(dtypes) == 3 else (dtypes[0], dtypes[0], None)
        shape = shape_of(
            m=int(m),
            k=int(k),
            n=int(n),
            batch=int(batch),
            dtype=dtype,
            b_dtype=b_dtype,
            out_dtype=out_dtype,
            trans_a=int(trans_a.lower() == "t"),
            trans_b=int(trans_b.lower() == "t"),
            bias=int(operation[1].lower() == "gemmandbias" or bool(_SCALED_BIAS.search(parameters))),
        )
        return Call(name, shape, self.time_us(text_at(cells, 3), _MS_PER_US))

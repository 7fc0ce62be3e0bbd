"""The CSV that tt-perf-report makes of an ops_perf log."""

import re
from collections.abc import Sequence

from tilesat.inputs.readers import ttnn_attributes
from tilesat.inputs.readers.header import Header, text_at
from tilesat.inputs.readers.log import (
    NOT_A_MATMUL,
    Call,
    LogFormat,
    SkipRowError,
    logged_dtype,
    other_operation,
    shape_of,
)

_SIZE = r"(\d{1,18})"
_SIZES = re.compile(rf"(?:b=\{{?{_SIZE}\}}? x )?{_SIZE} x {_SIZE} x {_SIZE}(?: \(.*\))?", re.IGNORECASE)
_TIME_UNIT = re.compile(r"\s*[u\u00b5\u03bc]s$")


class PerfReport(LogFormat):
    title = "tt-perf-report table"

    def use_header(self, header: Header) -> None:
        self._code, self._time = header.find("OP Code"), header.find("Device Time")
        self._fidelity = header.find("Math Fidelity")
        self._dtypes = [header.find(f"{tensor} Datatype") for tensor in ("Input 0", "Input 1", "Output")]
        self.note(
            "its sizes are padded to whole tiles, it has no transposes or whole program configs, "
            "and early versions drop the batch: prefer the ops_perf log that it was made from"
        )

    @staticmethod
    def recognises(header: Header) -> bool:
        return header.has("OP Code") and header.has("Device Time")

    def call(self, cells: Sequence[object]) -> Call:
        code, _, rest = " ".join(text_at(cells, self._code).split()).partition(" ")
        if rest.endswith("(signpost)"):
            raise SkipRowError(NOT_A_MATMUL)
        if not ttnn_attributes.MATMUL_CODE.fullmatch(code):
            raise other_operation(code)
        sizes = _SIZES.fullmatch(rest)
        if sizes is None:
            raise SkipRowError("its OP Code does not end in M x K x N")
        batch, m, k, n = map(int, sizes.groups("1"))
        dtype, b_dtype, out_dtype = (logged_dtype(text_at(cells, at)) for at in self._dtypes)
        shape = shape_of(
            m=m,
            k=k,
            n=n,
            batch=batch,
            dtype=dtype,
            b_dtype=b_dtype,
            out_dtype=out_dtype,
            kernel="ttnn",
            fidelity=ttnn_attributes.fidelity(text_at(cells, self._fidelity)),
        )
        # The report has already merged the devices: its Device column only says whose row it kept.
        return Call(code, shape, self.time_us(_TIME_UNIT.sub("", text_at(cells, self._time))))

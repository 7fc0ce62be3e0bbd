"""Plans as code for their kernel. A new kernel's exporter is added here."""

import pkgutil
from functools import cache

from tilesat.exports.exporter import Exporter, RefusedError

_EXPORTER_OF_KERNEL = {
    "matmul-v3": "tilesat.exports.matmul_v3:MatmulV3Exporter",
    "matmul-api": "tilesat.exports.matmul_api:MatmulApiExporter",
    "catlass": "tilesat.exports.catlass:CatlassExporter",
    "triton": "tilesat.exports.kernels.whole:TritonExporter",
    "cannbot": "tilesat.exports.kernels.whole:CannbotExporter",
    "cooperative": "tilesat.exports.cooperative:CooperativeExporter",
    "ttnn": "tilesat.exports.ttnn:TtnnExporter",
}


def has_exporter(kernel: str) -> bool:
    return kernel in _EXPORTER_OF_KERNEL


@cache
def exporter_for(kernel: str) -> Exporter:
    if not has_exporter(kernel):
        raise RefusedError(f"there is no export for the {kernel} kernel")
    exporter: Exporter = pkgutil.resolve_name(_EXPORTER_OF_KERNEL[kernel])()
    return exporter

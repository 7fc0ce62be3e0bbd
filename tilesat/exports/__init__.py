"""Plans as code for their kernel. A new kernel's exporter is added here."""

import pkgutil
from functools import cache

from tilesat.exports.exporter import Exporter

_EXPORTER_OF_KERNEL = {
    "matmul-v3": "tilesat.exports.matmul_v3:MatmulV3Exporter",
    "matmul-api": "tilesat.exports.matmul_api:MatmulApiExporter",
    "catlass": "tilesat.exports.catlass:CatlassExporter",
    "cooperative": "tilesat.exports.cooperative:CooperativeExporter",
    "ttnn": "tilesat.exports.ttnn:TtnnExporter",
}


@cache
def exporter_for(kernel: str) -> Exporter:
    exporter: Exporter = pkgutil.resolve_name(_EXPORTER_OF_KERNEL[kernel])()
    return exporter

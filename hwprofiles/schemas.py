"""Which schema validates a profile's constants for each kernel."""

import pkgutil

from tilesat.hwprofiles.chip import Chip
from tilesat.hwprofiles.errors import unknown

_SCHEMA_OF_KERNEL = {
    "matmul-v3": "tilesat.hwprofiles.ascend:AscendChip",
    "matmul-api": "tilesat.hwprofiles.ascend:AscendChip",
    "catlass": "tilesat.hwprofiles.ascend:AscendChip",
    "triton": "tilesat.hwprofiles.ascend:AscendChip",
    "cannbot": "tilesat.hwprofiles.ascend:AscendChip",
    "cooperative": "tilesat.hwprofiles.cooperative:CooperativeChip",
    "ttnn": "tilesat.hwprofiles.ttnn:TtnnChip",
}


def schema_of(kernel: str) -> type[Chip]:
    if kernel not in _SCHEMA_OF_KERNEL:
        raise unknown("kernel", kernel, _SCHEMA_OF_KERNEL)
    schema: type[Chip] = pkgutil.resolve_name(_SCHEMA_OF_KERNEL[kernel])
    return schema

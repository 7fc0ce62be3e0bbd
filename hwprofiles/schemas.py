"""Which schema validates a profile's constants for each kernel."""

import pkgutil

from hwprofiles.chip import Chip
from hwprofiles.errors import unknown

_SCHEMA_OF_KERNEL = {
    "matmul-v3": "hwprofiles.ascend:AscendChip",
    "matmul-api": "hwprofiles.ascend:AscendChip",
    "catlass": "hwprofiles.ascend:AscendChip",
    "cooperative": "hwprofiles.cooperative:CooperativeChip",
    "ttnn": "hwprofiles.ttnn:TtnnChip",
}


def schema_of(kernel: str) -> type[Chip]:
    if kernel not in _SCHEMA_OF_KERNEL:
        raise unknown("kernel", kernel, _SCHEMA_OF_KERNEL)
    schema: type[Chip] = pkgutil.resolve_name(_SCHEMA_OF_KERNEL[kernel])
    return schema

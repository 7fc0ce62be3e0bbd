"""The geometry that both Tenstorrent targets share."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from tilesat.hwprofiles.chip import Chip


def _columns_by_rows(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"\s*(\d+)\s*[xX]\s*(\d+)\s*", value)
    if not match:
        raise ValueError("write it as COLUMNSxROWS, such as 11x10")
    return match.groups()


Side = Annotated[int, Field(ge=1, le=32)]
Grid = Annotated[tuple[Side, Side], BeforeValidator(_columns_by_rows)]


class TensixChip(Chip):
    """A Tenstorrent card."""

    # Empty for a card of neither.
    architecture: Literal["wormhole", "blackhole", ""] = ""
    # Every live core. The cooperative driver may use them all.
    tensix_columns: Side
    tensix_rows: Side
    # The columns and rows that TT-NN leaves to a matmul after taking its dispatch cores.
    grid: Grid
    banks: Annotated[int, Field(ge=1, le=16)]
    bank_bytes: Annotated[int, Field(ge=1, le=2**44)]

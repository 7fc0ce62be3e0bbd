"""The base of every chip schema, and the provenance that each constant carries."""

import pkgutil
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from tilesat.hwprofiles.errors import unknown

Basis = Literal["documented", "measured", "fitted", "inferred", "user"]
ModelError = Annotated[float, Field(ge=0, le=10)] | None

TARGET_OF_KERNEL = {
    **dict.fromkeys(("matmul-v3", "matmul-api", "catlass", "triton", "cannbot"), "ascend"),
    "cooperative": "cooperative",
    "ttnn": "ttnn",
}
# By name, so that a schema is imported only when a profile needs it.
_SCHEMA_OF_TARGET = {
    "ascend": "tilesat.hwprofiles.ascend:AscendChip",
    "cooperative": "tilesat.hwprofiles.cooperative:CooperativeChip",
    "ttnn": "tilesat.hwprofiles.ttnn:TtnnChip",
}


class Chip(BaseModel):
    """The constants that one target reads from a profile; a subclass states each one's type and range."""

    # A validator takes milliseconds to build, so each is built on first use.
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    clock_mhz: Annotated[float, Field(ge=10, le=100_000)]
    model_error: ModelError = None

    @property
    def stated_error(self) -> float | None:
        """A mean error that the profile states, in place of the one that the timings give."""
        return self.model_error


def target_name(kernel: str) -> str:
    if kernel not in TARGET_OF_KERNEL:
        raise unknown("kernel", kernel, TARGET_OF_KERNEL)
    return TARGET_OF_KERNEL[kernel]


def schema_of(kernel: str) -> type[Chip]:
    """The class that validates a profile's constants for the kernel."""
    schema: type[Chip] = pkgutil.resolve_name(_SCHEMA_OF_TARGET[target_name(kernel)])
    return schema


class Constant(BaseModel):
    """One figure of a profile, and where it comes from."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    value: Any
    unit: str
    basis: Basis
    source: str
    # Set on constants that a fit may move: the standard deviation of log(value) before any timing is seen.
    spread: Annotated[float, Field(gt=0, le=10)] | None = None
    # The sources of scored timings that the value was read from, and a documented, physical or round value
    # that stands in while `validate` leaves one of them out.
    read_from: tuple[str, ...] = ()
    untuned: Any = None
    # The data file that defines the constant; chips that share the file share its fitted value.
    origin: str = ""

"""The base of every chip schema, and the provenance that each constant carries."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Basis = Literal["documented", "measured", "fitted", "inferred", "user"]
ModelError = Annotated[float, Field(ge=0, le=10)] | None


class Chip(BaseModel):
    """The constants that one target reads from a profile; a subclass states each one's type and range."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    clock_mhz: Annotated[float, Field(ge=10, le=100_000)]
    model_error: ModelError = None

    @property
    def stated_error(self) -> float | None:
        """A mean error that the profile states, in place of the one that the timings give."""
        return self.model_error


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

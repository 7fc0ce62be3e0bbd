"""How far a target's predictions were from timings that the fit had not seen, in the form that is stored."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

# One thing that is true of a plan, such as `dtype=bf16`; `costmodel/traits.py` names them.
Trait = Annotated[str, Field(pattern="=")]

# The key under which a calibrated profile holds an error model for each target.
ERROR_MODELS_KEY = "intervals"


class ErrorModel(BaseModel):
    """What a row's evidence, interval and `model_error` need. `make fit` and `calibrate` write it."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    source: str
    shapes: Annotated[int, Field(ge=0)]
    # In log time, for a plan of well-timed traits whose factors are 1. None if too few shapes were timed.
    half_width: Annotated[float, Field(ge=0, le=10)] | None = None
    # What a minor trait that was never timed adds to the squared width, as a multiple of a well-timed plan's.
    minor_variance: Annotated[float, Field(ge=0, le=100)] = 2.0
    # The largest speedup that was published, where any was.
    largest_speedup: Annotated[float, Field(gt=0)] | None = None
    # In a user's profile: the `timing_digest` of the constants that the errors were measured with.
    timing_digest: str = ""
    # If too few shapes were timed to generalise from: those shapes, as MxKxN.
    only_shapes: tuple[str, ...] = ()
    # By `Profile.design`: the mean of abs(predicted / measured - 1).
    mean_errors: dict[str, Annotated[float, Field(ge=0, le=100)]] = {}
    # How much larger the errors are with each trait. Empty where one width does as well.
    factors: dict[Trait, Annotated[float, Field(ge=0.01, le=100)]] = {}
    # By `Profile.design`: on how many shapes each trait was timed.
    timed_shapes: dict[str, dict[Trait, Annotated[int, Field(ge=0)]]]

    def as_table(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)

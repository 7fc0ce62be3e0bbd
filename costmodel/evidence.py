"""How well the timings cover a plan: which of its traits were never timed, and its likely error."""

from typing import NamedTuple

from tilesat.costmodel.interval import Interval, coverage_of, interval_from, major_widening
from tilesat.costmodel.query import Result
from tilesat.costmodel.traits import Traits, without_family
from tilesat.hwprofiles.error_model import ErrorModel

LIKE_THE_MEASURED = "like the measured plans"
UNMEASURED = "unmeasured: "
# A trait that was timed on fewer shapes is named.
ENOUGH_SHAPES = 3


class Evidence(NamedTuple):
    words: str
    interval: Interval
    # The mean error that a speedup is judged by. None where nothing like the chip was ever timed.
    model_error: float | None


def evidence_of(result: Result, speedup: float | None = None) -> Evidence:
    """`speedup` is the gain that is claimed for the plan."""
    coverage = coverage_of(result)
    model, traits = coverage.model, coverage.traits
    model_error = result.query.problem.chip.stated_error
    if model_error is None and (mean_error := model.mean_errors.get(traits.design)):
        model_error = round(mean_error * major_widening(model, traits), 3)
    return Evidence(_in_words(model, traits, speedup), interval_from(coverage, result), model_error)


def is_extrapolation(words: object) -> bool:
    """Whether an `evidence` cell names something that was never timed."""
    return str(words).startswith(UNMEASURED)


def _in_words(model: ErrorModel, traits: Traits, speedup: float | None) -> str:
    timed = model.timed_shapes.get(traits.design)
    if not timed:
        return f"{UNMEASURED}no chip of this design was ever timed"
    # An untimed family's fields are untimed too, and need no mention.
    named = traits.all if f"family={traits.family}" in timed else traits.of_any_family
    counts = {trait: timed.get(trait, 0) for trait in named}
    never = [_trait_words(trait) for trait, count in counts.items() if not count]
    if speedup and model.largest_speedup and speedup > model.largest_speedup:
        never.insert(0, f"a speedup above {model.largest_speedup:.2f}x, the best measured")
    seldom = [without_family(trait) for trait, count in counts.items() if 0 < count < ENOUGH_SHAPES]
    parts = {UNMEASURED: never, f"timed on under {ENOUGH_SHAPES} shapes: ": seldom}
    words = [label + ", ".join(dict.fromkeys(names)) for label, names in parts.items() if names]
    return "; ".join(words) or LIKE_THE_MEASURED


def _trait_words(trait: str) -> str:
    if trait.startswith("kernel="):
        return f"{trait} (this kernel was never timed on a chip of this design)"
    return without_family(trait)

"""How well predictions match measurements: in size, in order, and in the plan that they would pick."""

import itertools
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from tilesat.calibration.timings import Prediction, Shape, Timing

# Two timings closer than this may swap places from run to run.
DISTINCT_RATIO = 1.05
SHORT_LIST = 5


@dataclass(frozen=True)
class Score:
    """Errors, shares and regrets are fractions, and None where no row bears on them."""

    rows: int
    shapes: int
    # The number of rows that were scored: all but the references of speedups.
    error_rows: int
    mean_error: float | None
    median_error: float | None
    worst_error: float | None
    pairs: int
    pairs_in_order: float | None
    sweeps: int
    first_pick_regret: float | None
    best_of_five_regret: float | None


@dataclass(frozen=True)
class IntervalScore:
    """How well the intervals hold, over the predictions that have one."""

    # The share of timings inside their intervals; and the same with each shape counted once.
    interval_coverage: float | None = None
    interval_coverage_by_shape: float | None = None
    # The median of high over low.
    interval_ratio: float | None = None


def interval_score(predictions: Sequence[Prediction]) -> IntervalScore:
    inside: dict[Shape, list[bool]] = {}
    ratios = []
    for each in predictions:
        if each.interval_us:
            (low_us, high_us), timing = each.interval_us, each.timing
            inside.setdefault(timing.shape, []).append(low_us <= timing.measured - timing.host_us <= high_us)
            ratios.append(high_us / low_us)
    if not ratios:
        return IntervalScore()
    return IntervalScore(
        interval_coverage=sum(map(sum, inside.values())) / len(ratios),
        interval_coverage_by_shape=statistics.fmean(map(statistics.fmean, inside.values())),
        interval_ratio=statistics.median(ratios),
    )


def score(predictions: Sequence[Prediction]) -> Score:
    errors = [abs(each.error) for each in predictions if each.timing.shows_error]
    runs = grouped(predictions, lambda timing: (timing.group, timing.shape)).values()
    orders = [in_order for run in runs for in_order in _orders(run)]
    sweeps = [ranked for run in runs if len(ranked := _measured_by_predicted_rank(run)) >= SHORT_LIST]
    return Score(
        rows=len({each.timing.name for each in predictions}),
        shapes=len({each.timing.shape for each in predictions}),
        error_rows=len(errors),
        mean_error=statistics.fmean(errors) if errors else None,
        median_error=statistics.median(errors) if errors else None,
        worst_error=max(errors, default=None),
        pairs=len(orders),
        pairs_in_order=statistics.fmean(orders) if orders else None,
        sweeps=len(sweeps),
        first_pick_regret=_regret(sweeps, 1),
        best_of_five_regret=_regret(sweeps, SHORT_LIST),
    )


def grouped(predictions: Iterable[Prediction], key: Callable[[Timing], Any]) -> dict[Any, list[Prediction]]:
    groups: dict[Any, list[Prediction]] = {}
    for each in predictions:
        groups.setdefault(key(each.timing), []).append(each)
    return groups


def _orders(run: Sequence[Prediction]) -> list[bool]:
    """For each pair that really differs, whether the faster is predicted faster. A tie is wrong."""
    fastest_first = sorted(run, key=lambda each: each.timing.measured)
    return [
        faster.predicted < slower.predicted
        for faster, slower in itertools.combinations(fastest_first, 2)
        if slower.timing.measured > DISTINCT_RATIO * faster.timing.measured
    ]


def _measured_by_predicted_rank(run: Sequence[Prediction]) -> list[float]:
    """Each distinct plan's median timing. Among plans predicted equal, the slowest comes first."""
    plans = [
        (same[0].predicted, statistics.median(each.timing.measured for each in same))
        for same in grouped(run, lambda timing: timing.case).values()
    ]
    return [measured for _, measured in sorted(plans, key=lambda plan: (plan[0], -plan[1]))]


def _regret(sweeps: Sequence[Sequence[float]], picks: int) -> float | None:
    """How much slower the best of the first `picks` is than the sweep's best: a geometric mean."""
    if not sweeps:
        return None
    return statistics.geometric_mean(min(ranked[:picks]) / min(ranked) for ranked in sweeps) - 1

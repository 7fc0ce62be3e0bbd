"""Is `--top 5` a good list of plans to time? Compares it with lists that favour dissimilar plans.

Each list is chosen from the plans of a published sweep, by predictions that never saw the sweep's shape.
"""

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from studies.common.pages import markdown_table, percent
from studies.common.runner import RESULTS
from studies.common.tables import geometric_mean, write_csv
from tilesat.calibration.scores import SHORT_LIST, grouped
from tilesat.calibration.timings import Prediction
from tilesat.files import write_text

DOC = RESULTS.parent / "docs" / "timing.md"
DOC_MARK = "<!-- written by `make results` -->"
TITLES = {"ascend": "Ascend", "ttnn": "TT-NN"}
# A wholly dissimilar plan may be predicted slower by this fraction: about the models' mean error.
NOVELTY_WORTH = 0.06
# Plans whose block sizes differ by this many doublings in total count as 63% dissimilar.
UNLIKE_OCTAVES = 2


class Timed(NamedTuple):
    predicted_us: float
    low_us: float
    measured_us: float
    # The values of its family's `distinct_fields`. The first is the kind, and the others are sizes.
    fields: tuple[int, ...]


def fields_apart(one: Timed, other: Timed) -> float:
    if one.fields[0] != other.fields[0]:
        return math.inf
    return sum(ours != theirs for ours, theirs in zip(one.fields, other.fields, strict=True))


def unlikeness(one: Timed, other: Timed) -> float:
    if one.fields[0] != other.fields[0]:
        return 1
    sizes = zip(one.fields[1:], other.fields[1:], strict=True)
    return 1 - math.exp(-sum(abs(math.log2(ours / theirs)) for ours, theirs in sizes) / UNLIKE_OCTAVES)


def by_time(plan: Timed, chosen: Sequence[Timed]) -> tuple[float, ...]:
    return (plan.predicted_us,)


def two_fields_apart(plan: Timed, chosen: Sequence[Timed]) -> tuple[float, ...]:
    return any(fields_apart(plan, each) < 2 for each in chosen), plan.predicted_us


def by_time_and_novelty(plan: Timed, chosen: Sequence[Timed]) -> tuple[float, ...]:
    novelty = min((unlikeness(plan, each) for each in chosen), default=0)
    return (plan.predicted_us * (1 - NOVELTY_WORTH * novelty),)


def by_low_end(plan: Timed, chosen: Sequence[Timed]) -> tuple[float, ...]:
    return (plan.low_us,)


# A list takes next the plan with the least key, given those that it has.
Order = Callable[[Timed, Sequence[Timed]], tuple[float, ...]]
LISTS: dict[str, tuple[Order, int]] = {
    "First plan": (by_time, 1),
    "--top 5": (by_time, SHORT_LIST),
    "Two fields apart": (two_fields_apart, SHORT_LIST),
    "Unlike plans favoured": (by_time_and_novelty, SHORT_LIST),
    "By time_low_us": (by_low_end, SHORT_LIST),
}


def short_list(plans: Sequence[Timed], order: Order, length: int) -> list[Timed]:
    """As with `--top`, no two are the same in every field. A tie takes the plan that measured slower."""
    chosen: list[Timed] = []
    while plans and len(chosen) < length:
        chosen.append(min(plans, key=lambda plan: (order(plan, chosen), -plan.measured_us)))
        plans = [plan for plan in plans if plan.fields != chosen[-1].fields]
    return chosen


def regrets(predictions: Sequence[Prediction]) -> pd.DataFrame:
    """For each sweep that is longer than a list: how much slower each list's best is than the sweep's."""
    rows = []
    runs = grouped(predictions, lambda timing: (timing.case.target.name, timing.group, *timing.shape))
    for key, run in runs.items():
        if key[0] in TITLES and len(plans := list(_plans(run))) > SHORT_LIST:
            best_us = min(plan.measured_us for plan in plans)
            row = dict(zip(("target", "group", "m", "k", "n"), key, strict=True), plans=len(plans))
            for name, (order, length) in LISTS.items():
                row[name] = min(plan.measured_us for plan in short_list(plans, order, length)) / best_us - 1
            rows.append(row)
    return pd.DataFrame(rows).round(4)


def _plans(run: Sequence[Prediction]) -> Iterator[Timed]:
    for case, same in grouped(run, lambda timing: timing.case).items():
        first, fields = same[0], tuple(getattr(case.plan, name) for name in case.family.distinct_fields)
        low_us = first.interval_us[0] if first.interval_us else first.predicted
        yield Timed(first.predicted, low_us, statistics.median(each.timing.measured for each in same), fields)


def mean_regrets(sweeps: pd.DataFrame) -> dict[str, float]:
    return {name: geometric_mean(1 + sweeps[name]) - 1 for name in LISTS}


def regret_table(sweeps: pd.DataFrame) -> str:
    columns = {
        f"{TITLES[str(target)]}, {len(some)} sweeps": [
            f"{percent(mean)} ({percent(some[name].max())})" for name, mean in mean_regrets(some).items()
        ]
        for target, some in sweeps.groupby("target")
    }
    times = "how much slower a list's best measured than its sweep's: geometric mean (worst)"
    return markdown_table(pd.DataFrame({"List": list(LISTS), **columns}), times=times)


def write(folder: Path, predictions: Sequence[Prediction]) -> None:
    """Each sweep's regrets. The manual shows their means, between two marks."""
    sweeps = regrets(predictions)
    write_csv(folder / "short_lists.csv", sweeps)
    if folder.resolve().is_relative_to(RESULTS.resolve()):
        before, _, after = DOC.read_text(encoding="utf-8").split(DOC_MARK)
        write_text(DOC, [before, DOC_MARK, f"\n\n{regret_table(sweeps)}\n", DOC_MARK, after])

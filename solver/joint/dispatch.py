"""A dispatch table: the fewest spans of m, one variant each, that stay within a loss at each checked m.

Greedily making each span as long as possible gives the fewest spans, because any part of a valid span is
valid too. That greedy pass supplies the proof and the candidate variants. CP-SAT then moves the boundaries
to minimise the loss.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import groupby, pairwise

import numpy as np
from ortools.sat.python import cp_model

from tilesat.costmodel.query import Query, Result
from tilesat.solver.engine.boxes import Indices, Times
from tilesat.solver.engine.cpsat import new_solver, solve
from tilesat.solver.family_search import FamilySearch
from tilesat.solver.joint.plans import Dispatch, Span
from tilesat.solver.joint.variant_tree import Costing, VariantTree
from tilesat.solver.joint.variants import Variants, row_times

MOST_TRACED_ROWS = 512
# The best variants of this many evenly spread values of m are the first candidates. Each span adds a few.
MOST_OWN_VARIANTS, MOST_ADDED = 64, 4
# The work limit for one span, in boxes bounded, and the boxes that one sweep splits on each level.
SPAN_WORK, SWEEP_WIDTH = 3_000_000, 16_384
COVER_WORK_LIMIT = 2.0
# Losses become integers for CP-SAT, with the greatest at this many units.
LOSS_UNITS = 100_000


def fewest_spans(
    search: FamilySearch, query: Query, first_m: int, optima: Mapping[int, Result], max_loss: float
) -> Dispatch:
    """If a span's variant proves illegal at an unchecked m, that m is checked too and the table is redone."""
    planner = _Planner(search, query, optima, max_loss)
    while True:
        table = planner.table(first_m)
        illegal = [m for span in table.spans if (m := planner.last_illegal_m(span))]
        if not illegal:
            return table
        for m in illegal:
            found = search.best(query.at_m(m))
            if found is None:
                return Dispatch((), 0, f"at m={m}, {search.conflict(query.at_m(m)).reason}")
            planner.optima[m] = found
            if planner.variants.number_of(found) is None:
                planner = _Planner(search, query, planner.optima, max_loss)


@dataclass(frozen=True)
class _InTime:
    """A filter for variants that keep every row below its ceiling. The most time to spare comes first."""

    ceilings: Times

    def merit(self, costs: Times) -> Times:
        spare = 1 - costs / self.ceilings
        return np.where((spare > 0).all(axis=1), spare.sum(axis=1), 0)

    def passed(self, costs: Times) -> Indices:
        merit = self.merit(costs)
        return np.argsort(-merit, kind="stable")[: np.count_nonzero(merit)]


class _Planner:
    def __init__(
        self, search: FamilySearch, query: Query, optima: Mapping[int, Result], max_loss: float
    ) -> None:
        self._search, self._query, self._max_loss = search, query, max_loss
        self.optima = dict(optima)
        self.variants = Variants(search, [query.at_m(m) for m in sorted(optima)])
        sampled = sorted(optima)[:: len(optima) // MOST_OWN_VARIANTS + 1]
        self._candidates = self.variants.used_by(optima[m] for m in sampled)
        self._row = lru_cache(MOST_TRACED_ROWS)(lambda m: self.variants.row(query.at_m(m)))
        # When the table is redone with one more checked m, most searches repeat.
        self._serving = cache(self._search_serving)
        self.last_illegal_m = cache(self._search_illegal_m)

    def table(self, first_m: int) -> Dispatch:
        checked = sorted(self.optima)
        longest: list[int] = []
        least_spans = 1
        while len(longest) < len(checked):
            best, length, is_proven = self._longest_span(checked[len(longest) :])
            self._candidates = list(dict.fromkeys((*self._candidates, *best)))
            longest += [self._candidates.index(best[0])] * length
            least_spans += is_proven
        losses = np.column_stack([self._losses(np.array(self._candidates), m) for m in checked])
        indices, spans = cover(losses, np.array(longest)), []
        for index, positions in groupby(range(len(checked)), indices.__getitem__):
            inside = list(positions)
            found = self.variants.best(self._query.at_m(checked[inside[-1]]), self._candidates[index])
            loss = max(0.0, float(losses[index, inside].max()))
            spans.append(Span(first_m, checked[inside[-1]], found, tuple(checked[at] for at in inside), loss))
            first_m = spans[-1].last_m + 1
        return Dispatch(tuple(spans), least_spans)

    def _cutoff(self, m: int) -> float:
        """The time limit at m. The extra half picosecond admits a time that is exactly at the limit."""
        return int(self.optima[m].time_ps * (1 + self._max_loss)) + 0.5

    def _losses(self, variants: Indices, m: int) -> Times:
        """Each variant's loss at m, or infinity if it is above the limit."""
        times = row_times(self._row(m), variants, self._cutoff(m))
        return np.where(times < self._cutoff(m), times / self.optima[m].time_ps - 1, np.inf)

    def _longest_span(self, checked: list[int]) -> tuple[list[int], int, bool]:
        """The best variants for a span from `checked[0]`, its length, and whether that is proven longest.

        To keep the tree search small, it sees only the span's two ends, and each m in between at which a
        variant that it proposed has failed.
        """
        own = self.variants.used_by([self.optima[checked[0]]])
        best, length = self._furthest(np.array([*self._candidates, *own]), checked)
        obstacles: list[int] = []
        work_limit = self.variants.work.done + SPAN_WORK
        while length < len(checked) and self.variants.work.done <= work_limit:
            found = self._serving((checked[length], *obstacles, checked[0]))
            if found is None or len(found) == 0:
                return best, length, found is not None
            survivors, reached = self._furthest(found, checked)
            if reached > length:
                best, length = survivors, reached
            else:
                obstacles.append(checked[reached])
        return best, length, False

    def _furthest(self, variants: Indices, checked: list[int]) -> tuple[list[int], int]:
        """The longest prefix of `checked` that a variant serves: the best such variants, and its length."""
        summed, length = np.zeros(len(variants)), 0
        for m in checked:
            losses = self._losses(variants, m)
            if not (serves := np.isfinite(losses)).any():
                break
            variants, summed, length = variants[serves], (summed + losses)[serves], length + 1
        return variants[np.argsort(summed, kind="stable")[:MOST_ADDED]].tolist(), length

    def _search_serving(self, values_of_m: tuple[int, ...]) -> Indices | None:
        """Some variants that serve all these m, or an empty array. None if the work limit came first."""
        sought = _InTime(np.array([self._cutoff(m) for m in values_of_m]))
        rows = [self._row(m) for m in values_of_m]
        tree = VariantTree(self.variants, Costing(rows, np.ones(len(rows)), np.zeros(len(rows))))
        work_limit = self.variants.work.done + SPAN_WORK
        while self.variants.work.done <= work_limit:
            found, _ = tree.sweep(sought, SWEEP_WIDTH)
            if len(found) > 0 or len(tree.best_bounds(sought)) == 0:
                return found
        return None

    def _search_illegal_m(self, span: Span) -> int | None:
        """A plan usually stays legal for the next smaller m, so few values need a search."""
        plan = span.found.plan
        for m in sorted(set(range(span.first_m, span.last_m)) - set(span.checked), reverse=True):
            # The span's query has the variant among its pins.
            query = span.found.query.at_m(m)
            if query.breaches(plan):
                found = self._search.best(query)
                if found is None:
                    return m
                plan = found.plan
        return None


def cover(losses: Times, start: Indices) -> Indices:
    """A variant for each m, with the fewest changes of variant and then the least loss.

    `losses[variant, m]` is infinite where the variant cannot serve. `start` is a valid choice, which is
    returned if CP-SAT finds none within its work limit.
    """
    allowed = np.isfinite(losses)
    # Adjacent m that have the same choices, the same best choice and the same start are decided together.
    traits = np.vstack([allowed, losses.argmin(axis=0), start])
    edges = [0, *(np.flatnonzero(np.diff(traits).any(axis=0)) + 1).tolist(), len(start)]
    excess = np.where(allowed, losses - losses.min(axis=0), 0)
    units = np.rint(excess / max(excess.max(), np.finfo(float).eps) * LOSS_UNITS).astype(np.int64)

    model = cp_model.CpModel()
    stretches: list[dict[int, cp_model.IntVar]] = []
    run_starts, loss_terms = [], []
    for first, end in pairwise(edges):
        serves = {index: model.new_bool_var("") for index in np.flatnonzero(allowed[:, first]).tolist()}
        model.add_exactly_one(serves.values())
        for index, variable in serves.items():
            starts_run = model.new_bool_var("")
            model.add(starts_run >= variable - (stretches[-1].get(index, 0) if stretches else 0))
            model.add_hint(variable, bool(index == start[first]))
            model.add_hint(
                starts_run, bool(index == start[first] and (not first or index != start[first - 1]))
            )
            run_starts.append(starts_run)
            loss_terms.append(int(units[index, first:end].sum()) * variable)
        stretches.append(serves)
    model.add(sum(run_starts) <= np.count_nonzero(np.diff(start)) + 1)
    model.minimize((LOSS_UNITS * len(start) + 1) * sum(run_starts) + sum(loss_terms))

    solver = new_solver(COVER_WORK_LIMIT)
    # The model is a path through a network, whose linear relaxation is exact.
    solver.parameters.linearization_level = 2
    if not solve(solver, model):
        return start
    chosen = [next(index for index in serves if solver.value(serves[index])) for serves in stretches]
    return np.repeat(chosen, np.diff(edges))

"""A dispatch table: the fewest spans of m, one variant each, that stay within a loss at each checked m.

Making each span as long as any variant can is optimal, since a part of a span is a span. Those searches
supply the proof and the candidates, among which CP-SAT places the boundaries for the least loss.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from tilesat.costmodel.query import Query, Result
from tilesat.costmodel.rule import broken
from tilesat.solver.engine.box_bounds import Indices
from tilesat.solver.joint.family import Family
from tilesat.solver.joint.plans import Dispatch, Span
from tilesat.solver.joint.reach import Reach
from tilesat.solver.joint.row_bounds import RowBounds

if TYPE_CHECKING:
    from tilesat.solver.family_search import FamilySearch

MOST_TRACED_ROWS = 512
# The best variants of this many rows, evenly spread, are candidates from the start.
MOST_OWN_VARIANTS = 64


def fewest_spans(
    search: "FamilySearch", query: Query, first_m: int, optima: Mapping[int, Result], max_loss: float
) -> Dispatch:
    """An m at which a span's variant turns out to be illegal joins the checked ones."""
    planner = _Planner(search, query, optima, max_loss)
    while True:
        table = planner.table(first_m)
        illegal = [m for span in table.spans if (m := planner.last_illegal_m(span))]
        if not illegal:
            return table
        for m in illegal:
            found = search.best(planner.query_at(m))
            if found is None:
                conflict = search.conflict(planner.query_at(m))
                return Dispatch((), 0, f"at m={m}, {conflict.reason}")
            planner.optima[m] = found


class _Planner:
    def __init__(
        self, search: "FamilySearch", query: Query, optima: Mapping[int, Result], max_loss: float
    ) -> None:
        self._search, self._query, self._max_loss = search, query, max_loss
        self.optima = dict(optima)
        self._family = Family(search, [self.query_at(m) for m in sorted(optima)])
        self._row = lru_cache(MOST_TRACED_ROWS)(self._traced_row)
        sampled = sorted(optima)[:: len(optima) // MOST_OWN_VARIANTS + 1]
        self._candidates = self._family.variants_of([optima[m].plan for m in sampled])
        # For the first m of a search, the m that it could not reach, and whether it proved that none can.
        self._stops: dict[int, tuple[int, bool]] = {}
        self._legal_spans: set[tuple[int, int, object]] = set()

    def query_at(self, m: int) -> Query:
        return self._query.at_m(m)

    def table(self, first_m: int) -> Dispatch:
        from tilesat.solver.joint.cover import cover

        checked = sorted(self.optima)
        # Half a picosecond keeps a time that is exactly at the limit on the right side of it.
        cutoffs = [int(self.optima[m].time_ps * (1 + self._max_loss)) + 0.5 for m in checked]
        runs = list(self._longest_runs(checked, cutoffs))
        losses = np.empty((len(self._candidates), len(checked)))
        for at, (m, cutoff) in enumerate(zip(checked, cutoffs, strict=True)):
            times = self._row(m).times(self._candidates, cutoff)
            losses[:, at] = np.where(times < cutoff, times / self.optima[m].time_ps - 1, np.inf)
        start = np.repeat([line for line, _, _ in runs], [length for _, length, _ in runs])
        lines, spans = cover(losses, start), []
        for line, positions in groupby(range(len(checked)), lines.__getitem__):
            inside = list(positions)
            last = self.query_at(checked[inside[-1]])
            found = self._family.best(last, self._candidates[line])
            loss = max(0.0, float(losses[line, inside].max()))
            spans.append(Span(first_m, checked[inside[-1]], found, tuple(checked[at] for at in inside), loss))
            first_m = spans[-1].last_m + 1
        return Dispatch(tuple(spans), 1 + sum(is_proven for _, _, is_proven in runs[:-1]))

    def last_illegal_m(self, span: Span) -> int | None:
        """A plan usually stays legal for the next smaller m, so few values need a search."""
        target, plan = self._search.target, span.found.plan
        if (key := (span.first_m, span.last_m, plan)) in self._legal_spans:
            return None
        pins = {**self._query.pins, **{name: getattr(plan, name) for name in target.variant_fields}}
        for m in sorted(set(range(span.first_m, span.last_m)) - set(span.checked), reverse=True):
            problem = self.query_at(m).problem
            if broken(target.rules(problem, plan)):
                found = self._search.best(Query(problem, pins))
                if found is None:
                    return m
                plan = found.plan
        self._legal_spans.add(key)
        return None

    def _traced_row(self, m: int) -> RowBounds:
        return self._family.row(self.query_at(m))

    def _longest_runs(self, checked: list[int], cutoffs: list[float]) -> Iterator[tuple[int, int, bool]]:
        """Each run's line among the candidates, its length, and whether it is proven that none is longer."""
        start = 0
        while start < len(checked):
            first = checked[start]
            reach = Reach(self._family, lambda at: self._row(checked[at]), cutoffs, start)
            reach.offer(np.vstack([self._candidates, self._family.variants_of([self.optima[first].plan])]))
            stop, is_proven = self._stops.get(first, (0, False))
            if reach.end < len(checked) and checked[reach.end] != stop:
                is_proven = reach.search()
                if reach.end < len(checked):
                    self._stops[first] = (checked[reach.end], is_proven)
            yield self._admit(reach.witnesses), reach.end - start, is_proven
            start = reach.end

    def _admit(self, witnesses: Indices) -> int:
        """Make them candidates, and return the line of the first."""
        lines = list(dict.fromkeys(map(tuple, (*self._candidates.tolist(), *witnesses.tolist()))))
        self._candidates = np.array(lines, dtype=np.intp)
        return lines.index(tuple(witnesses[0].tolist()))

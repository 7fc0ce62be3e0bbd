"""A stored matrix, the rows that multiply by it, and its best layouts when capacity is no concern."""

import heapq
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tilesat.costmodel.cooperative.geometry import Endpoint
from tilesat.costmodel.cooperative.plan import Mode, Plan
from tilesat.costmodel.cooperative.work import work_of
from tilesat.costmodel.query import Query, Result
from tilesat.solver.cooperative.bounds import Bounds
from tilesat.solver.cooperative.group import B, groups_of, pinned_endpoints
from tilesat.solver.joint.plans import JointRow
from tilesat.solver.search import Search


@dataclass(frozen=True)
class Layout:
    """A plan for each row of a weight. All have the same members, each with its panel in the same bank."""

    plans: tuple[Plan, ...]
    total_ps: float

    @property
    def members(self) -> int:
        return self.plans[0].members


def total_ps(layouts: Sequence[Layout]) -> float:
    return math.fsum(layout.total_ps for layout in layouts)


class Weight:
    def __init__(self, search: Search, rows: Sequence[JointRow]) -> None:
        self._search, self.rows = search, rows
        # Exclude independent mode, whose members have no split of the columns to share between rows.
        independent = tuple(
            (Mode.INDEPENDENT, size + 1) for size in range(rows[0].query.problem.chip.max_members)
        )
        self.queries = [replace(row.query, excluded=independent) for row in rows]
        self.groups = [[group for group in groups_of(query) if group.is_legal] for query in self.queries]
        self.work = work_of(rows[0].query.problem.matmul)
        # The bytes of one column of tiles, over all the layers' copies.
        self.column_bytes = self.work.b_column_bytes * max(row.copies for row in rows)
        self.is_pinned = any(map(pinned_endpoints, self.queries))
        self.layouts: list[Layout] = []
        self._alone: dict[int, list[Result]] = {}

    @cached_property
    def row_bounds_ps(self) -> dict[int, list[int]]:
        """For each member count that every row can take, a bound on each row's time."""
        by_row: list[dict[int, int]] = []
        for query, groups in zip(self.queries, self.groups, strict=True):
            slowest_first = sorted(Bounds(groups).further_regions(), key=lambda region: -region.bound_ps)
            batch = query.problem.matmul.batch
            by_row.append({region.group.members: batch * int(region.bound_ps) for region in slowest_first})
        common = sorted(set(by_row[0]).intersection(*by_row))
        return {members: [bounds[members] for bounds in by_row] for members in common}

    def placement(self, members: int) -> int:
        """The widest placement that every row allows with this many members."""
        return min(max(group.placement for group in row if group.members == members) for row in self.groups)

    def bound_ps(self, members: int) -> float:
        return self._weighted(self.row_bounds_ps[members])

    @property
    def best(self) -> Layout | None:
        return min(self.layouts, key=lambda layout: (layout.total_ps, layout.members), default=None)

    def bytes_by_bank(self, layout: Layout) -> Counter[int]:
        plan = layout.plans[0]
        held: Counter[int] = Counter()
        for endpoint, columns in zip(
            plan.b_endpoints, self.work.member_columns(plan.mode, plan.members), strict=True
        ):
            held[endpoint.bank] += columns * self.column_bytes
        return held

    def explore(self) -> None:
        """Solve rows alone at each member count that might be best, and try their layouts on the others."""
        queue = sorted((self.bound_ps(members), members) for members in self.row_bounds_ps)
        while queue and (self.best is None or queue[0] < (self.best.total_ps, self.best.members)):
            _, members = heapq.heappop(queue)
            if members not in self._alone:
                answers = [self._solve(query, members=members) for query in self.queries]
                self._alone[members] = [found for found in answers if found]
                self.row_bounds_ps[members] = [found.bound_ps for found in self._alone[members]]
                heapq.heappush(queue, (self.bound_ps(members), members))
                continue
            for b_endpoints in dict.fromkeys(found.plan.b_endpoints for found in self._alone[members]):
                layout = self.try_layout(b_endpoints)
                if layout and layout.total_ps <= self.bound_ps(members):
                    break

    def try_layout(self, b_endpoints: tuple[Endpoint, ...]) -> Layout | None:
        """Every row's best plan with B read through these endpoints, or through the row's own if pinned."""
        members, plans = len(b_endpoints), []
        alone = self._alone.get(members)
        for index, query in enumerate(self.queries):
            if alone and _banks(alone[index].plan.b_endpoints) == _banks(b_endpoints):
                found: Result | None = alone[index]
            else:
                found = self._solve(query, members=members, **{B: b_endpoints})
            if found is None or _banks(found.plan.b_endpoints) != _banks(b_endpoints):
                return None
            plans.append(found.plan)
        return self.add(plans)

    def add(self, plans: Sequence[Plan]) -> Layout:
        """Check and price the plans without the solver, and keep them as a layout."""
        answers = [self._search.checked(row.query, plan) for row, plan in zip(self.rows, plans, strict=True)]
        self.layouts.append(Layout(tuple(plans), self._weighted([found.time_ps for found in answers])))
        return self.layouts[-1]

    def tie_broken(self, plans: Sequence[Plan]) -> list[Plan]:
        """The same groups and endpoints, with the other fields as the tie-break gives them."""
        kept = ("mode", "members", "a_endpoints", B)
        answers = [
            self._solve(query, **{name: getattr(plan, name) for name in kept})
            for query, plan in zip(self.queries, plans, strict=True)
        ]
        return [found.plan if found else plan for found, plan in zip(answers, plans, strict=True)]

    def _solve(self, query: Query, **pins: Any) -> Result | None:
        return self._search.best(query.pinning({**pins, **query.pins}))

    def _weighted(self, times_ps: Sequence[int]) -> float:
        return math.fsum(row.weight * time_ps for row, time_ps in zip(self.rows, times_ps, strict=True))


def _banks(endpoints: Sequence[Endpoint]) -> list[int]:
    return [endpoint.bank for endpoint in endpoints]

"""One DRAM layout for each stored weight, where TT-NN rows leave it open with `in1_mem=any`.

This is branch and bound over the weights. Leaving a weight open relaxes the problem, since each of its rows
then takes the layout that suits it. If the relaxed answer's rows can agree on a layout, it is the optimum.
"""

import heapq
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from tilesat.costmodel.query import Query, Result
from tilesat.costmodel.ttnn.options import LAYOUTS, Layout, with_options
from tilesat.solver.family_search import FamilySearch
from tilesat.solver.joint.budget import EQUAL_WITHIN, share_variants
from tilesat.solver.joint.plans import CurvePoint, JointPlans, JointRow, with_each_layout

# A layout for each open weight, or Layout.ANY.
Choice: TypeAlias = tuple[int, ...]

# Each choice is a search for variants, which takes up to a few seconds.
MOST_CHOICES = 24


def share_layouts(search: FamilySearch, rows: Sequence[JointRow], most_variants: int | None) -> JointPlans:
    choices = _Choices(search, rows)
    if reason := choices.refusal():
        return JointPlans((), math.inf, math.inf, reason)
    return choices.unlimited() if most_variants is None else choices.limited(most_variants)


def _laid_out(query: Query, layout: int) -> Query:
    return replace(query, problem=with_options(query.problem, in1_mem=int(layout)))


class _Choices:
    def __init__(self, search: FamilySearch, rows: Sequence[JointRow]) -> None:
        self._search, self._rows = search, rows
        self._alone: dict[Query, Result | None] = {row.query: row.alone for row in rows if row.alone}
        self._solved: dict[Choice, JointPlans] = {}
        stored: dict[Any, list[int]] = {}
        for position, row in enumerate(rows):
            matmul = row.query.problem.matmul
            stored.setdefault((row.matrix_key, matmul.k, matmul.n, matmul.b_dtype), []).append(position)
        # Weights with equal rows, such as gate and up, are best off with equal layouts, and count as one.
        alike: dict[Any, list[int]] = {}
        for positions in stored.values():
            if any(len(with_each_layout(rows[at].query)) > 1 for at in positions):
                alike.setdefault(tuple((rows[at].query, rows[at].weight) for at in positions), []).extend(
                    positions
                )
        # The positions of each open weight's rows, and the layouts with which they all have a plan.
        self._weights = list(alike.values())
        self._layouts = [self._common_layouts(positions) for positions in self._weights]

    def refusal(self) -> str:
        for positions, layouts in zip(self._weights, self._layouts, strict=True):
            if not layouts:
                return (
                    f"layout: no one in1_mem gives every row of {self._rows[positions[0]].matrix_key} a plan"
                )
        return ""

    def unlimited(self) -> JointPlans:
        """The best layouts and plans with no limit on the variants. Each weight is then independent."""
        choice = self._best_apart()
        answer = share_variants(self._search, self._rows_under(choice), None)
        bound_ps = answer.bound_ps
        for positions, layouts, chosen in zip(self._weights, self._layouts, choice, strict=True):
            bounds = {layout: self._total(positions, layout, "bound_ps") for layout in layouts}
            bound_ps -= bounds[chosen] - min(bounds.values())
        return self._answer(choice, answer.plans, answer.total_ps, bound_ps)

    def limited(self, most: int) -> JointPlans:
        root = tuple(layouts[0] if len(layouts) == 1 else int(Layout.ANY) for layouts in self._layouts)
        free, curve = self.unlimited(), []
        for count in range(1, most + 1):
            choice, point = self._best_for(count, root, most)
            curve.append(point)
            if point.total_ps <= free.total_ps * (1 + EQUAL_WITHIN):
                break
        if point.plans is None:
            reason = next((each.reason for each in self._solved.values() if each.reason), "")
            return JointPlans((), math.inf, math.inf, reason, curve=tuple(curve))
        bound_ps = point.bound_ps if count == most else min(point.bound_ps, free.bound_ps)
        return replace(self._answer(choice, point.plans(), point.total_ps, bound_ps), curve=tuple(curve))

    def _best_for(self, count: int, root: Choice, most: int) -> tuple[Choice, CurvePoint]:
        """Best-first search over the layouts for `count` variants. All counts share the cached searches."""
        best_choice = self._best_apart()
        best = self._point(best_choice, count, most)
        greedy_ps, closed_ps, frontier = best.greedy_ps, math.inf, [(0.0, root)]
        while frontier and frontier[0][0] < best.total_ps * (1 - EQUAL_WITHIN):
            bound_ps, choice = heapq.heappop(frontier)
            if choice not in self._solved and len(self._solved) >= MOST_CHOICES:
                closed_ps = min(closed_ps, bound_ps)
                continue
            point = self._point(choice, count, most)
            bound_ps = max(bound_ps, point.bound_ps)
            agreed = self._agreed(choice, point.plans()) if point.plans else None
            if agreed and Layout.ANY in agreed:
                at = agreed.index(Layout.ANY)
                for layout in self._layouts[at]:
                    heapq.heappush(frontier, (bound_ps, (*choice[:at], layout, *choice[at + 1 :])))
                continue
            closed_ps = min(closed_ps, bound_ps)
            if agreed and point.total_ps < best.total_ps:
                best_choice, best = agreed, point
        is_proven = closed_ps >= best.total_ps * (1 - EQUAL_WITHIN)
        return best_choice, replace(
            best, bound_ps=best.total_ps if is_proven else closed_ps, greedy_ps=greedy_ps
        )

    def _point(self, choice: Choice, count: int, most: int) -> CurvePoint:
        if choice not in self._solved:
            self._solved[choice] = share_variants(self._search, self._rows_under(choice), most)
        # A curve ends where more variants gain nothing.
        return replace(self._solved[choice].curve[:count][-1], variants=count)

    def _agreed(self, choice: Choice, plans: Sequence[Any]) -> Choice:
        """For each weight, a layout that slows none of its rows' plans, or Layout.ANY if there is none."""
        relaxed = self._rows_under(choice)

        def suits(position: int, layout: int) -> bool:
            query, plan = relaxed[position].query, plans[position]
            settled, time_ps = _laid_out(query, layout), query.target.time_ps
            return not settled.breaches(plan) and time_ps(settled.problem, plan) <= time_ps(
                query.problem, plan
            )

        return tuple(
            next((each for each in layouts if all(suits(at, each) for at in positions)), int(Layout.ANY))
            if chosen == Layout.ANY
            else chosen
            for positions, layouts, chosen in zip(self._weights, self._layouts, choice, strict=True)
        )

    def _best_apart(self) -> Choice:
        return tuple(
            min(layouts, key=lambda layout: self._total(positions, layout, "time_ps"))
            for positions, layouts in zip(self._weights, self._layouts, strict=True)
        )

    def _common_layouts(self, positions: Sequence[int]) -> list[int]:
        """The layouts in which all these rows have a plan. A row that states a layout allows no other."""
        offers = [
            [
                each.problem.options.in1_mem
                for each in with_each_layout(self._rows[at].query)
                if self._best(each)
            ]
            for at in positions
        ]
        return [layout for layout in offers[0] if all(layout in offer for offer in offers)]

    def _total(self, positions: Sequence[int], layout: int, figure: str) -> float:
        rows = [self._rows[at] for at in positions]
        return math.fsum(
            row.weight * getattr(self._best(_laid_out(row.query, layout)), figure) for row in rows
        )

    def _best(self, query: Query) -> Result | None:
        if query not in self._alone:
            self._alone[query] = self._search.best(query)
        return self._alone[query]

    def _rows_under(self, choice: Choice) -> list[JointRow]:
        rows = list(self._rows)
        for positions, layout in zip(self._weights, choice, strict=True):
            for at in positions if layout != Layout.ANY else ():
                query = _laid_out(rows[at].query, layout)
                rows[at] = replace(rows[at], query=query, alone=self._best(query))
        return rows

    def _answer(self, choice: Choice, plans: Sequence[Any], total_ps: float, bound_ps: float) -> JointPlans:
        names: dict[int, dict[str, None]] = {}
        for positions, layout in zip(self._weights, choice, strict=True):
            names.setdefault(layout, {}).update(dict.fromkeys(self._rows[at].matrix_key for at in positions))
        notes = tuple(
            f"stored as {LAYOUTS[layout]}: {', '.join(stored)}." for layout, stored in names.items()
        )
        queries = tuple(row.query for row in self._rows_under(choice))
        return JointPlans(tuple(plans), total_ps, bound_ps, notes=notes, queries=queries)

"""At most N variants for all rows. Each N starts from the last, so the total never rises with N."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tilesat.costmodel.query import Result
from tilesat.solver.engine.errors import SearchError
from tilesat.solver.joint.chooser import Chooser, Selection
from tilesat.solver.joint.family import Family
from tilesat.solver.joint.heuristics import greedy
from tilesat.solver.joint.plans import CurvePoint, JointPlans, JointRow
from tilesat.solver.joint.pricing import TOLERANCE, total
from tilesat.solver.joint.tree import Costing, Tree

if TYPE_CHECKING:
    from tilesat.solver.family_search import FamilySearch

# Boxes that N=1 may bound. A larger N adds an N-th of that: it has less to gain, and inherits the tree.
FIRST_WORK = 20_000_000
# Between these numbers of distinct rows, the work grows in proportion.
FEW_ROWS, MANY_ROWS = 40, 160
# The search starts from this many of the rows' own variants, those of the heaviest rows first.
MOST_SEEDS = 128
# In a count of rows without a plan, any bound above this proves that there is one.
SOME_ROW = 1e-6
MOST_ROWS_NAMED = 3
# A total and a bound this close, as a fraction, differ only by rounding.
EQUAL_WITHIN = 10 * TOLERANCE


def work_limit(count: int, rows: int) -> int:
    """For all N up to `count` together. It does not depend on the N asked for, or runs would differ."""
    shares = sum(1 / each for each in range(1, count + 1))
    return int(FIRST_WORK * shares * min(max(rows, FEW_ROWS), MANY_ROWS) / FEW_ROWS)


def share_variants(search: "FamilySearch", rows: Sequence[JointRow], most: int | None) -> JointPlans:
    keys = [row.query for row in rows]
    weights = dict.fromkeys(keys, 0.0)
    for key, row in zip(keys, rows, strict=True):
        weights[key] += row.weight
    distinct = dict(zip(keys, rows, strict=True))
    sharing = _Sharing(search, [replace(distinct[key], weight=weight) for key, weight in weights.items()])
    answer = sharing.free() if most is None else sharing.limited(most)
    plan_of = dict(zip(distinct, answer.plans, strict=False))
    return replace(answer, plans=tuple(plan_of[key] for key in keys) if answer.plans else ())


def _alone(search: "FamilySearch", row: JointRow) -> Result:
    found = row.alone or search.best(row.query)
    if found is None:
        raise SearchError("a row has no plan even alone")
    return found


class _Sharing:
    def __init__(self, search: "FamilySearch", rows: Sequence[JointRow]) -> None:
        self._search = search
        self._queries = [row.query for row in rows]
        self._alone = [_alone(search, row) for row in rows]
        self._weights = np.array([row.weight for row in rows], dtype=np.float64)
        self._floors = self._weights * [found.bound_ps for found in self._alone]
        # The last choice that tried to leave no row without a plan; its total counts the rows left.
        self._nearest = Selection([], len(rows), 0)

    def free(self, curve: Sequence[CurvePoint] = ()) -> JointPlans:
        return self._answer(self._alone, math.fsum(self._floors), curve)

    def limited(self, most: int) -> JointPlans:
        family, tree = self._family, self._tree
        own_count = len(family.variants_of([found.plan for found in self._alone]))
        own_costs, free_total = tree.pool_costs, self.free().total_ps
        curve: list[CurvePoint] = []
        selection: Selection | None = None
        for count in range(1, min(most, own_count) + 1):
            greedy_total = total(own_costs, greedy(own_costs, count))
            # Where a row's own search ended unproven, fewer variants may already have beaten it.
            if count == own_count and not (selection and selection.total < free_total * (1 - TOLERANCE)):
                curve.append(CurvePoint(count, free_total, self.free().bound_ps, greedy_total))
                return self.free(curve)
            start = selection.lines if selection else self._serving(count)
            if start is None:
                curve.append(CurvePoint(count, math.inf, self._bound_unserved, greedy_total))
                continue
            if greedy_total < total(tree.pool_costs, greedy(tree.pool_costs, count, start)):
                start = greedy(own_costs, count)
            chooser = Chooser(tree, family.work, self._floors, count, start)
            selection = chooser.choose(work_limit(count, len(self._queries)))
            curve.append(CurvePoint(count, selection.total, selection.bound, greedy_total))
            if most >= own_count and math.isclose(selection.total, free_total, rel_tol=TOLERANCE):
                return self.free(curve)
        if selection is None:
            return JointPlans((), math.inf, math.inf, self._refusal(most), curve=tuple(curve))
        return self._answer(self._plans(selection.lines), selection.bound, curve)

    @cached_property
    def _family(self) -> Family:
        return Family(self._search, self._queries)

    @cached_property
    def _tree(self) -> Tree:
        rows = [self._family.row(query) for query in self._queries]
        tree = Tree(self._family, Costing(rows, self._weights, self._floors))
        heaviest_first = [self._alone[row].plan for row in np.argsort(-self._floors, kind="stable")]
        tree.admit(self._family.variants_of(heaviest_first)[:MOST_SEEDS])
        return tree

    @cached_property
    def _rules_tree(self) -> Tree:
        """Here a choice's total is the number of rows that it leaves without a plan."""
        rows = [self._family.row(query, rules_only=True) for query in self._queries]
        tree = Tree(self._family, Costing(rows, np.ones(len(rows)), np.zeros(len(rows)), unserved=1.0))
        tree.admit(self._family.variants_of([found.plan for found in self._alone]))
        return tree

    def _serving(self, count: int) -> list[int] | None:
        """Some `count` variants that leave no row without a plan."""
        lines = greedy(self._tree.pool_costs, count)
        if total(self._tree.pool_costs, lines) < math.inf:
            return lines
        chooser = Chooser(self._rules_tree, self._family.work, np.zeros(len(self._queries)), count, ())
        self._nearest = chooser.choose(work_limit(count, len(self._queries)), enough=SOME_ROW)
        if self._nearest.total > 0:
            return None
        return self._tree.admit(self._rules_tree.pool[self._nearest.lines])

    @property
    def _bound_unserved(self) -> float:
        return math.inf if self._nearest.bound > SOME_ROW else self.free().bound_ps

    def _refusal(self, most: int) -> str:
        variants = "one variant" if most == 1 else f"{most} variants"
        if self._bound_unserved < math.inf:
            raise SearchError(f"the work limit ended the search for {variants} to serve every row")
        unserved = np.flatnonzero(self._rules_tree.pool_costs[self._nearest.lines].min(axis=0))
        matmuls = [self._queries[row].problem.matmul for row in unserved]
        named = [f"m={each.m} k={each.k} n={each.n}" for each in matmuls[:MOST_ROWS_NAMED]]
        more, costs = " and more" * (len(matmuls) > len(named)), self._rules_tree.pool_costs
        enough = next(
            count for count in range(most, len(costs) + 1) if not total(costs, greedy(costs, count))
        )
        return (
            f"variants: the rules let no {variants} serve every row; the nearest choice found leaves out "
            f"{', '.join(named)}{more}; {enough} variants are enough"
        )

    def _plans(self, lines: Sequence[int]) -> list[Result]:
        variants, costs = self._tree.pool[list(lines)], self._tree.pool_costs[list(lines)]
        return [
            self._family.best(query, variants[line])
            for query, line in zip(self._queries, costs.argmin(axis=0), strict=True)
        ]

    def _answer(self, found: Sequence[Result], bound_ps: float, curve: Sequence[CurvePoint]) -> JointPlans:
        total_ps = math.fsum(self._weights * [each.time_ps for each in found])
        if total_ps < bound_ps * (1 - EQUAL_WITHIN):
            raise SearchError("the plans, priced without the solver, beat its bound; please report this")
        if total_ps <= bound_ps * (1 + EQUAL_WITHIN):
            bound_ps = total_ps
        return JointPlans(tuple(each.plan for each in found), total_ps, bound_ps, curve=tuple(curve))

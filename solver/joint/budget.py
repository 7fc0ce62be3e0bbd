"""Chooses at most N variants for all rows. Each N starts from the answer for N - 1, so totals never rise."""

import itertools
import math
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from tilesat.costmodel.query import Query, Result
from tilesat.solver.engine.errors import SearchError
from tilesat.solver.family_search import FamilySearch
from tilesat.solver.joint.plans import CurvePoint, JointPlans, JointRow
from tilesat.solver.joint.select_variants import TOLERANCE, greedy, total
from tilesat.solver.joint.variant_pool import Selection, VariantPool
from tilesat.solver.joint.variant_tree import Costing
from tilesat.solver.joint.variants import Variants

# The work limit for N=1, in boxes bounded. Each larger N adds 1/N of it, since it inherits the tree.
FIRST_WORK = 20_000_000
# Between these numbers of distinct rows, the work limit grows in proportion to the rows.
FEW_ROWS, MANY_ROWS = 40, 160
# The search starts from this many of the rows' own variants, those of the heaviest rows first.
MOST_SEEDS = 128
# Bounds are computed this far past each row's ceiling, so they still prune if it rises a little.
CUTOFF_ALLOWANCE = 1.003
# When the total counts rows without a plan, a bound above this proves that some row has none.
SOME_ROW = 1e-6
MOST_ROWS_NAMED = 3
# A total and a bound this close, as a fraction, differ only by rounding.
EQUAL_WITHIN = 10 * TOLERANCE


def share_variants(search: FamilySearch, rows: Sequence[JointRow], most: int | None) -> JointPlans:
    """The plans of least weighted total that use at most `most` variants, or any number if it is None."""
    weights = dict.fromkeys((row.query for row in rows), 0.0)
    for row in rows:
        weights[row.query] += row.weight
    known = {row.query: row.alone for row in rows}
    alone = [found for query in weights if (found := known[query] or search.best(query))]
    if len(alone) < len(weights):
        raise SearchError("a row has no plan even alone")
    budget = _Budget(search, weights, alone, [row.query for row in rows])
    return budget.unlimited() if most is None else budget.limited(most)


class _Budget:
    def __init__(
        self,
        search: FamilySearch,
        weights: Mapping[Query, float],
        alone: Sequence[Result],
        asked: Sequence[Query],
    ) -> None:
        """`asked` has each row's query. `weights` has each distinct query once, with its summed weight."""
        self._search, self._queries, self._alone, self._asked = search, list(weights), alone, asked
        self._weights = np.array(list(weights.values()))
        self._least_costs = self._weights * [found.bound_ps for found in alone]

    def unlimited(self, curve: Sequence[CurvePoint] = ()) -> JointPlans:
        return self._answer(self._alone, math.fsum(self._least_costs), curve)

    def limited(self, most: int) -> JointPlans:
        rows = [self._variants.row(query) for query in self._queries]
        own = self._variants.used_by(self._alone[at] for at in np.argsort(-self._least_costs, kind="stable"))
        costing = Costing(rows, self._weights, self._least_costs, allowance=CUTOFF_ALLOWANCE)
        pool = VariantPool(self._variants, costing, own[:MOST_SEEDS])
        own_costs, free = pool.costs, self.unlimited()
        curve: list[CurvePoint] = []
        best: Selection | None = None
        for count in range(1, min(most, len(own)) + 1):
            greedy_total = total(own_costs, greedy(own_costs, count))
            # Where a row's own search ended unproven, fewer variants may already have beaten it.
            if count == len(own) and not (best and best.total < free.total_ps * (1 - TOLERANCE)):
                last = CurvePoint(count, free.total_ps, free.bound_ps, greedy_total, lambda: free.plans)
                return self.unlimited([*curve, last])
            start = greedy(pool.costs, count, best.indices if best else ())
            if greedy_total < total(pool.costs, start):
                start = greedy(own_costs, count)
            if total(pool.costs, start) == math.inf:
                nearest = self._rules_pool.best(count, (), self._work_limit(count), enough=SOME_ROW)
                if nearest.total > 0:
                    bound_ps = math.inf if nearest.bound > SOME_ROW else free.bound_ps
                    curve.append(CurvePoint(count, math.inf, bound_ps, greedy_total))
                    continue
                start = pool.admit([self._rules_pool.variants[index] for index in nearest.indices])
            best = pool.best(count, start, self._work_limit(count))
            variants = [pool.variants[best.indices[at]] for at in pool.costs[best.indices].argmin(axis=0)]
            plans = partial(self._plans_under, variants)
            curve.append(CurvePoint(count, best.total, best.bound, greedy_total, plans))
            if most >= len(own) and math.isclose(best.total, free.total_ps, rel_tol=TOLERANCE):
                return self.unlimited(curve)
        if best is None:
            return JointPlans((), math.inf, math.inf, self._refusal(most, nearest), curve=tuple(curve))
        return self._answer(self._best_under(variants), best.bound, curve)

    def _best_under(self, variants: Sequence[int]) -> list[Result]:
        return list(map(self._variants.best, self._queries, variants))

    def _plans_under(self, variants: Sequence[int]) -> tuple[Any, ...]:
        return self._of_each_row(self._best_under(variants))

    def _of_each_row(self, found: Sequence[Result]) -> tuple[Any, ...]:
        plan_of = {query: result.plan for query, result in zip(self._queries, found, strict=True)}
        return tuple(plan_of[query] for query in self._asked)

    @cached_property
    def _variants(self) -> Variants:
        return Variants(self._search, self._queries)

    @cached_property
    def _rules_pool(self) -> VariantPool:
        """A pool that ignores time: a choice's total is the number of rows that it leaves without a plan."""
        rows = [self._variants.row(query, rules_only=True) for query in self._queries]
        costing = Costing(rows, np.ones(len(rows)), np.zeros(len(rows)), unserved=1.0)
        return VariantPool(self._variants, costing, self._variants.used_by(self._alone))

    def _work_limit(self, count: int) -> int:
        """The work allowed for all N up to `count`. It ignores the N asked for, so runs share one curve."""
        shares = sum(1 / each for each in range(1, count + 1))
        return int(FIRST_WORK * shares * min(max(len(self._queries), FEW_ROWS), MANY_ROWS) / FEW_ROWS)

    def _refusal(self, most: int, nearest: Selection) -> str:
        variants, costs = "one variant" if most == 1 else f"{most} variants", self._rules_pool.costs
        if nearest.bound <= SOME_ROW:
            raise SearchError(f"the work limit ended the search for {variants} to serve every row")
        matmuls = [
            self._queries[at].problem.matmul for at in np.flatnonzero(costs[nearest.indices].min(axis=0))
        ]
        named = [f"m={each.m} k={each.k} n={each.n}" for each in matmuls[:MOST_ROWS_NAMED]]
        more = " and more" * (len(matmuls) > len(named))
        enough = next(count for count in itertools.count(most) if not total(costs, greedy(costs, count)))
        return (
            f"variants: the rules let no {variants} serve every row; the nearest choice found leaves out "
            f"{', '.join(named)}{more}; {enough} variants are enough"
        )

    def _answer(self, found: Sequence[Result], bound_ps: float, curve: Sequence[CurvePoint]) -> JointPlans:
        total_ps = math.fsum(self._weights * [each.time_ps for each in found])
        if total_ps < bound_ps * (1 - EQUAL_WITHIN):
            raise SearchError("the plans, priced without the solver, beat its bound; please report this")
        if total_ps <= bound_ps * (1 + EQUAL_WITHIN):
            bound_ps = total_ps
        return JointPlans(self._of_each_row(found), total_ps, bound_ps, curve=tuple(curve))

"""Ranking with shared bounds, against its definition: exclude each answer and solve again."""

from dataclasses import asdict

import pytest

from support import ascend_plans, ttnn
from tilesat.costmodel.query import Query
from tilesat.costmodel.requirement import Requirement
from tilesat.solver.registry import search_for
from tilesat.solver.search import Search

SMALL = ascend_plans.problem(40, 96, 40)
QUERIES = {
    "many ties": Query(ascend_plans.problem(32, 4096, 14336)),
    "fewer classes than asked": Query(SMALL, {"strategy": 0}),
    "one class": Query(SMALL, {"strategy": 0, "baseM": 16, "baseN": 32}),
    "one plan": Query(SMALL, asdict(ascend_plans.plan())),
    "no plan": Query(SMALL, {"baseM": 17}),
    "a requirement": Query(ascend_plans.problem(512, 512, 512), {}, (Requirement.parse("baseM < baseN"),)),
    "ttnn": Query(ttnn.problem(256, 1024, 640)),
    "ttnn with a pinned share": Query(ttnn.problem(64, 64, 256), {"per_core_N": 4}),
}


@pytest.mark.parametrize("name", QUERIES)
def test_the_order_is_that_of_solving_again_and_again(name):
    query = QUERIES[name]
    search = search_for(query.problem.kernel)
    assert search.ranked(query, 12) == Search.ranked(search, query, 12)

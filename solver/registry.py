"""Each target's search."""

from functools import cache

from tilesat.costmodel.registry import target_for
from tilesat.solver.cooperative.search import CooperativeSearch
from tilesat.solver.family_search import FamilySearch
from tilesat.solver.search import Search

# Targets whose plan is more than a handful of integers.
_OWN_SEARCHES: dict[str, type[Search]] = {"cooperative": CooperativeSearch}


@cache
def search_for(kernel: str) -> Search:
    target = target_for(kernel)
    return _OWN_SEARCHES.get(target.name, FamilySearch)(target)

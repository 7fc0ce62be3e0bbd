"""Each target's search, imported on first use."""

import pkgutil
from functools import cache

from tilesat.costmodel.registry import target_for
from tilesat.solver.search import Search

_FAMILY_SEARCH = "tilesat.solver.family_search:FamilySearch"
# Targets whose plan is more than a handful of integers.
_OWN_SEARCHES = {"cooperative": "tilesat.solver.cooperative.search:CooperativeSearch"}


@cache
def search_for(kernel: str) -> Search:
    target = target_for(kernel)
    search: Search = pkgutil.resolve_name(_OWN_SEARCHES.get(target.name, _FAMILY_SEARCH))(target)
    return search

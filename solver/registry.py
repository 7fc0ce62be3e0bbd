"""The targets that tilesat knows. A new one is added here."""

import pkgutil
from functools import cache

from hwprofiles.errors import unknown
from solver.search import Search

_SEARCHES = (
    "solver.ascend:AscendSearch",
    "solver.cooperative:CooperativeSearch",
    "solver.ttnn:TtnnSearch",
)


@cache
def searches() -> tuple[Search, ...]:
    found = []
    for name in _SEARCHES:
        try:
            found.append(pkgutil.resolve_name(name)())
        except (ImportError, AttributeError):  # TEMPORARY until all three have landed
            continue
    return tuple(found)


def search_for(kernel: str) -> Search:
    by_kernel = {name: search for search in searches() for name in search.target.kernels}
    if kernel not in by_kernel:
        raise unknown("kernel", kernel, by_kernel)
    return by_kernel[kernel]

"""The targets that tilesat knows. A new one is added here."""

from tilesat.hwprofiles.errors import unknown
from tilesat.solver.ascend.space import AscendSearch
from tilesat.solver.cooperative import CooperativeSearch
from tilesat.solver.search import Search
from tilesat.solver.ttnn.space import TtnnSearch

_SEARCHES = (AscendSearch(), CooperativeSearch(), TtnnSearch())
_SEARCH_OF_KERNEL = {kernel: search for search in _SEARCHES for kernel in search.target.kernels}


def searches() -> tuple[Search, ...]:
    return _SEARCHES


def search_for(kernel: str) -> Search:
    if kernel not in _SEARCH_OF_KERNEL:
        raise unknown("kernel", kernel, _SEARCH_OF_KERNEL)
    return _SEARCH_OF_KERNEL[kernel]

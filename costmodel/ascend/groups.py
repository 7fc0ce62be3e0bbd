"""Grouped matmul: products that share k, n and one tiling, each with its own rows and weights."""

from collections import Counter
from dataclasses import replace
from functools import lru_cache

from tilesat.costmodel.algebra import ceil_div, shape_term
from tilesat.costmodel.ascend.plan import AscendProblem
from tilesat.costmodel.matmul import Matmul
from tilesat.hwprofiles.errors import InputError


def with_groups(matmul: Matmul, group_rows: tuple[int, ...]) -> Matmul:
    """The matmul with the number of groups as its batch."""
    if not group_rows:
        return matmul
    if matmul.m != max(group_rows) or matmul.batch not in (1, len(group_rows)):
        raise InputError(
            f"with these group_rows m must be their largest, {max(group_rows)}, and batch their number, "
            f"{len(group_rows)}; the row has m={matmul.m} and batch={matmul.batch}"
        )
    return replace(matmul, batch=len(group_rows))


def rows_of_groups(problem: AscendProblem) -> tuple[int, ...]:
    """The rows of each group that is not empty. At another m, as in a sweep, they keep their proportions."""
    group_rows = problem.options.group_rows
    largest = max(group_rows, default=1)
    return tuple(ceil_div(rows * problem.matmul.m, largest) for rows in group_rows if rows)


@lru_cache(maxsize=256)
def products_by_rows(problem: AscendProblem) -> Counter[int]:
    """How many products have each number of rows. An empty group does nothing and reads no weights."""
    return Counter(rows_of_groups(problem) or {problem.matmul.m: problem.matmul.batch})


@shape_term
def product_count(problem: AscendProblem) -> int:
    return products_by_rows(problem).total()


@shape_term
def total_rows(problem: AscendProblem) -> int:
    return sum(rows * count for rows, count in products_by_rows(problem).items())

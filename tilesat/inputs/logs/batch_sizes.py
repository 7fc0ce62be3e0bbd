"""The m, batch and group_rows cells of batched and grouped products."""

import math
from collections.abc import Sequence
from itertools import zip_longest

from tilesat.costmodel.ascend.plan import MAX_COUNT
from tilesat.inputs.logs.log_format import SkipRowError
from tilesat.inputs.source import Row


def stacked(m: int, products: int, b_matrices: int) -> Row:
    """Products that share a B become one product with more rows, so that B is read once."""
    if not b_matrices or products % b_matrices:
        return {"m": m, "batch": products}
    return {"m": m * products // b_matrices, "batch": b_matrices}


def broadcast_sizes(a: Sequence[int], b: Sequence[int]) -> Row:
    """The sizes of the product of tensors with these shapes, under NumPy's rules."""
    a, b = [1, *a] if len(a) == 1 else a, [*b, 1] if len(b) == 1 else b
    batch_axes = list(zip_longest(reversed(a[:-2]), reversed(b[:-2]), fillvalue=1))
    if not (a and b) or a[-1] != b[-2] or any(1 not in pair and pair[0] != pair[1] for pair in batch_axes):
        raise SkipRowError("the shapes of its inputs do not agree")
    products = math.prod(other if own == 1 else own for own, other in batch_axes)
    return {"m": a[-2], "k": a[-1], "n": b[-1]} | stacked(a[-2], products, math.prod(b[:-2]))


def even_groups(rows: int, groups: int) -> Row:
    """An even split as a `group_rows` cell. With too many groups for a cell, the row stays a plain batch."""
    share, longer = divmod(rows, groups)
    counts = (share + (group < longer) for group in range(groups))
    return {"group_rows": ";".join(map(str, counts))} if groups <= MAX_COUNT else {}

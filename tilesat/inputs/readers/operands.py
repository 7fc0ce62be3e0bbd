"""Works out a matmul's sizes and transposes from the stored shapes of its tensors."""

from typing import NamedTuple

from tilesat.inputs.readers.log import SkipRowError


class Extent(NamedTuple):
    """A size that may have been rounded up to a multiple of `grain`."""

    size: int
    grain: int = 1

    def meet(self, other: "Extent") -> "Extent | None":
        """The more exact of the two, if both can stand for the same true size."""
        if max(self.size - self.grain, other.size - other.grain) >= min(self.size, other.size):
            return None
        return min(self, other, key=lambda extent: (extent.grain, extent.size))


class Matrix(NamedTuple):
    rows: Extent
    columns: Extent

    def oriented(self, transposed: int) -> "Matrix":
        return Matrix(self.columns, self.rows) if transposed else self


class Product(NamedTuple):
    m: int
    k: int
    n: int
    # None where the operand is square, so that its shape cannot tell.
    trans_a: int | None
    trans_b: int | None


def infer_product(a: Matrix, b: Matrix, output: Matrix) -> Product:
    fits = []
    for trans_a, trans_b in ((0, 0), (0, 1), (1, 0), (1, 1)):
        left, right = a.oriented(trans_a), b.oriented(trans_b)
        m, k, n = (
            output.rows.meet(left.rows),
            left.columns.meet(right.rows),
            output.columns.meet(right.columns),
        )
        if m and k and n:
            fits.append(Product(m.size, k.size, n.size, trans_a, trans_b))
    if not fits:
        raise SkipRowError("the shapes of its inputs and output do not agree")
    return fits[0]._replace(
        trans_a=fits[0].trans_a if len({fit.trans_a for fit in fits}) == 1 else None,
        trans_b=fits[0].trans_b if len({fit.trans_b for fit in fits}) == 1 else None,
    )

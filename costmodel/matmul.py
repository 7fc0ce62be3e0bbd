"""The product to be tiled."""

from dataclasses import dataclass

from tilesat.costmodel.algebra import round_up
from tilesat.costmodel.column import MAX_SIZE
from tilesat.hwprofiles.errors import InputError

MAX_PADDED_MACS = 2**50
# The largest alignment of any target, so that one size limit serves them all.
PADDING = 32


@dataclass(frozen=True)
class Matmul:
    """`batch` times C[m,n] = A[m,k] B[k,n]. `trans_a` stores A as [k,m]; `trans_b` stores B as [n,k]."""

    m: int
    k: int
    n: int
    batch: int = 1
    dtype: str = "bf16"
    # Empty until a target fills in its default.
    b_dtype: str = ""
    out_dtype: str = ""
    trans_a: bool = False
    trans_b: bool = False
    bias: bool = False

    def __post_init__(self) -> None:
        for name in ("m", "k", "n", "batch"):
            size = getattr(self, name)
            if not 1 <= size <= MAX_SIZE:
                raise InputError(f"{name} must be from 1 to {MAX_SIZE} (2^24), not {size}")
        padded_macs = self.batch
        for size in (self.m, self.k, self.n):
            padded_macs *= round_up(size, PADDING)
        if padded_macs > MAX_PADDED_MACS:
            raise InputError(
                f"batch*m*k*n, with sizes padded to {PADDING}, is {padded_macs:.3g}; "
                f"the limit is {MAX_PADDED_MACS:.3g} (2^50)"
            )

    @property
    def macs(self) -> int:
        """Multiply-accumulates without padding."""
        return self.batch * self.m * self.k * self.n

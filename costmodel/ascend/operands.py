"""A, B and C as they lie in memory. No plan changes anything here."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

from tilesat.costmodel.algebra import Value, round_up, shape_term, where
from tilesat.costmodel.ascend.dtypes import DATA_BLOCK_BYTES, INPUT_TYPES, OUTPUT_BYTES, InputType
from tilesat.costmodel.ascend.groups import product_count, total_rows
from tilesat.costmodel.ascend.kernels import abilities
from tilesat.costmodel.ascend.plan import FRACTAL, AscendProblem, L2State, Layout
from tilesat.hwprofiles.ascend import AscendChip

MIB = 2**20
# MTE2 takes a row's length as a 16-bit count.
LONGEST_ROW = 65535
# The stock operator loads rows up to this length as they are, if they are whole data blocks.
SHORT_PITCH_BYTES = 256


@dataclass(frozen=True)
class Operand:
    """A or B as the cube cores load it: `rows` rows of `row_length` elements, batch included."""

    kind: InputType
    rows: int
    row_length: int
    k_is_contiguous: bool
    # The operand is an untransposed B, so its rows run along N.
    is_plain_b: bool = False
    # The operand is stored in L1's own layout, so a load moves whole strips and not rows.
    is_nz: Value = False
    # No part of the operand is in L2 when the matmul starts.
    is_cold: bool = True

    @property
    def pitch_bytes(self) -> int:
        return self.kind.bytes_of(self.row_length)

    @property
    def size_bytes(self) -> int:
        return math.ceil(self.rows * self.row_length * self.kind.stored_bytes)

    @property
    def strided_rows(self) -> Value:
        """The rows that a load must fetch one by one."""
        return where(self.is_nz, 0, self.rows)

    def as_nz(self, products: int = 1, *, only_if: Value = True) -> "Operand":
        """The operand in the NZ layout, padded to whole fractals."""
        return replace(
            self,
            rows=where(only_if, products * round_up(self.rows // products, FRACTAL), self.rows),
            row_length=where(only_if, round_up(self.row_length, self.kind.strip), self.row_length),
            is_nz=self.is_nz | only_if,
        )


@dataclass(frozen=True)
class Footprint:
    """What the matmul occupies, and how much of that L2 holds."""

    a: Operand
    b: Operand
    c_bytes: int
    # The share of the output, and of a warm operand, that L2 cannot keep.
    spilled_share: float
    # The size of the operands that the vector cores first rewrite as NZ.
    converted_bytes: int

    def first_miss_share(self, operand: Operand) -> float:
        """The share of an operand's first read that HBM serves."""
        return 1.0 if operand.is_cold else self.spilled_share

    @property
    def first_miss_bytes(self) -> float:
        return sum(each.size_bytes * self.first_miss_share(each) for each in (self.a, self.b))

    @property
    def least_hbm_bytes(self) -> int:
        return int(self.first_miss_bytes + self.c_bytes * self.spilled_share)


@shape_term
def spilled_share(chip: AscendChip, size_bytes: float) -> float:
    """The share of some data that leaves L2 before its next read: a half, for data as large as L2."""
    start = chip.l2_spill_start
    excess = size_bytes / (chip.l2_mib * MIB) - start
    return 0.0 if excess <= 0 else excess / max(excess, 2 * (1 - start))


@shape_term
def _needs_conversion(problem: AscendProblem, operand: Operand) -> bool:
    chip, pitch = problem.chip, operand.pitch_bytes
    is_direct = pitch % (DATA_BLOCK_BYTES if pitch <= SHORT_PITCH_BYTES else chip.row_alignment_bytes) == 0
    return not operand.is_nz and (operand.row_length > LONGEST_ROW or not is_direct)


@lru_cache(maxsize=256)
def footprint_of(problem: AscendProblem) -> Footprint:
    matmul, kind = problem.matmul, INPUT_TYPES[problem.matmul.dtype]
    products, a_rows = product_count(problem), total_rows(problem)
    a = Operand(kind, a_rows, matmul.k, True)
    if matmul.trans_a:
        a = Operand(kind, products * matmul.k, math.ceil(a_rows / products), False)
    b_rows, b_row_length = (matmul.n, matmul.k) if matmul.trans_b else (matmul.k, matmul.n)
    b = Operand(kind, products * b_rows, b_row_length, matmul.trans_b, is_plain_b=not matmul.trans_b)
    if problem.options.b_layout == Layout.NZ:
        b = b.as_nz(products)
    l2 = problem.options.l2
    a, b = replace(a, is_cold=l2 == L2State.COLD), replace(b, is_cold=l2 != L2State.WARM)

    converts = abilities(problem).converts_odd_rows
    operands = [(each, converts and _needs_conversion(problem, each)) for each in (a, b)]
    converted_bytes = sum(each.size_bytes * is_converted for each, is_converted in operands)
    a, b = (each.as_nz(only_if=is_converted) for each, is_converted in operands)
    c_bytes = a_rows * matmul.n * OUTPUT_BYTES[matmul.out_dtype]
    spilled = spilled_share(problem.chip, a.size_bytes + b.size_bytes + c_bytes + converted_bytes)
    return Footprint(a, b, c_bytes, spilled, converted_bytes)

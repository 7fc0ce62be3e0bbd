"""The tiles and number types that both Tenstorrent targets work in."""

from dataclasses import replace
from functools import lru_cache
from math import isqrt

from tilesat.costmodel.algebra import round_up
from tilesat.costmodel.column import choice_column
from tilesat.costmodel.matmul import Matmul
from tilesat.costmodel.problem import UnsupportedError

TILE = 32
TILE_BYTES = {"bf16": 2048, "fp32": 4096, "bfp8_b": 1088, "bfp4_b": 576}
FIDELITIES = ("LoFi", "HiFi2", "HiFi3", "HiFi4")
FIDELITY_COLUMN = choice_column("fidelity", "math fidelity", FIDELITIES)
PADDED_COLUMNS = ("padded_m", "padded_k", "padded_n")


def phases_of(fidelity: int) -> int:
    """Of the multiplier, in one tile product: each of FIDELITIES takes one more than the last."""
    return fidelity + 1


def with_tile_types(matmul: Matmul, kernel_name: str) -> Matmul:
    """The matmul with its default types filled in. A type that has no tile format is refused."""
    matmul = replace(
        matmul, b_dtype=matmul.b_dtype or matmul.dtype, out_dtype=matmul.out_dtype or matmul.dtype
    )
    for column in ("dtype", "b_dtype", "out_dtype"):
        if (dtype := getattr(matmul, column)) not in TILE_BYTES:
            raise UnsupportedError(f"{kernel_name} has no {column} {dtype}; it takes {', '.join(TILE_BYTES)}")
    return matmul


def padded_cells(matmul: Matmul) -> dict[str, int]:
    sizes = matmul.m, matmul.k, matmul.n
    return {name: round_up(size, TILE) for name, size in zip(PADDED_COLUMNS, sizes, strict=True)}


@lru_cache(maxsize=256)
def divisors(number: int) -> tuple[int, ...]:
    """In rising order."""
    small = [divisor for divisor in range(1, isqrt(number) + 1) if number % divisor == 0]
    return tuple(sorted({*small, *(number // divisor for divisor in small)}))

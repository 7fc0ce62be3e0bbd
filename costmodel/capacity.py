"""Whether a device's memory holds a matmul's tensors, or a model's weights."""

import re

from tilesat.costmodel.problem import AnyProblem
from tilesat.hwprofiles.tensix import TensixChip

_GIB = 2**30
# The bits that an element's share of its block's exponent adds, by the start of the type's name.
_EXPONENT_BITS = {"bfp": 8 / 16, "mx": 8 / 32}


def device_bytes(problem: AnyProblem) -> float:
    """0 if the profile does not say."""
    chip = problem.chip
    return float(chip.banks * chip.bank_bytes if isinstance(chip, TensixChip) else chip.hbm_gib * _GIB)


def weight_bytes(problem: AnyProblem) -> float:
    """Of one B, without padding."""
    matmul = problem.matmul
    bits = int(re.findall(r"\d+", matmul.b_dtype)[0])
    shared_bits = sum(more for start, more in _EXPONENT_BITS.items() if matmul.b_dtype.startswith(start))
    return matmul.k * matmul.n * (bits + shared_bits) / 8


def memory_warning(what: str, needed_bytes: float, held_bytes: float) -> str | None:
    if not 0 < held_bytes < needed_bytes:
        return None
    return f"{what} take {needed_bytes / _GIB:.4g} GiB, and the device holds {held_bytes / _GIB:.4g} GiB"

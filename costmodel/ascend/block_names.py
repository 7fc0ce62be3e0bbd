"""BLOCK_M, BLOCK_N and BLOCK_K: a plan's blocks under the names that Python kernel languages use.

In such a language the user gives BLOCK_K, and the compiler cuts it into steps of baseK.
"""

from collections.abc import Mapping
from typing import Any

from tilesat.costmodel.algebra import Value, maximum
from tilesat.costmodel.ascend.dtypes import INPUT_TYPES
from tilesat.costmodel.ascend.kernels import abilities
from tilesat.costmodel.ascend.plan import MAX_BLOCK, AscendProblem
from tilesat.costmodel.column import count_column
from tilesat.costmodel.problem import Pins
from tilesat.costmodel.target import Restated
from tilesat.hwprofiles.errors import InputError

BLOCK_COLUMNS = (
    count_column("BLOCK_M", "baseM", most=MAX_BLOCK),
    count_column("BLOCK_N", "baseN", most=MAX_BLOCK),
    count_column("BLOCK_K", "K of one load into L1: baseK times its steps"),
)
FIELDS_OF_BLOCK = {"BLOCK_M": ("baseM",), "BLOCK_N": ("baseN",), "BLOCK_K": ("baseK", "stepKa", "stepKb")}


def restated(problem: AscendProblem, pins: Pins, blocks: Mapping[str, Any]) -> Restated:
    """BLOCK_K becomes pins where the compiler's baseK is known, and a requirement where it is not."""
    pins = dict(pins)
    for name in ("BLOCK_M", "BLOCK_N"):
        (field,) = FIELDS_OF_BLOCK[name]
        if name in blocks and pins.setdefault(field, blocks[name]) != blocks[name]:
            raise InputError(f"{name}={blocks[name]} and {field}={pins[field]} are one field, and disagree")
    if (block_k := blocks.get("BLOCK_K")) is None:
        return Restated(pins)
    knows_base_k = abilities(problem).chooses_base_k and pins.keys() >= {"baseM", "baseN"}
    if not knows_base_k or pins.keys() & set(FIELDS_OF_BLOCK["BLOCK_K"]):
        return Restated(
            pins, requirements=[f"baseK * {steps} == {block_k}" for steps in ("stepKa", "stepKb")]
        )
    base_k = base_k_of_block(problem, pins["baseM"], pins["baseN"], block_k)
    is_uneven = base_k not in (block_k, compilers_base_k(problem, pins["baseM"], pins["baseN"]))
    pins |= {"baseK": base_k, "stepKa": block_k // base_k, "stepKb": block_k // base_k}
    return Restated(pins, {"uneven_block_k": 1} if is_uneven else {})


def compilers_base_k(problem: AscendProblem, base_m: Value, base_n: Value) -> Value:
    """The baseK that the compiler picks: as much as half of L0A or L0B holds with the block's longer side."""
    chip, multiple = problem.chip, abilities(problem).base_k_multiple
    step_bytes = INPUT_TYPES[problem.matmul.dtype].bytes_of(multiple)
    most_steps = min(chip.l0a_bytes, chip.l0b_bytes) // 2 // step_bytes
    return maximum(1, most_steps // maximum(base_m, base_n)) * multiple


def base_k_of_block(problem: AscendProblem, base_m: int, base_n: int, block_k: int) -> int:
    """The longest baseK that divides BLOCK_K, and is no longer than the compiler's own choice."""
    longest, multiple = compilers_base_k(problem, base_m, base_n), abilities(problem).base_k_multiple
    return next((depth for depth in range(longest, 0, -multiple) if block_k % depth == 0), block_k)

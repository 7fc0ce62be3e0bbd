"""The Ascend plan space: each field's candidates, in the order of the tie-break."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from costmodel.algebra import Value, ceil_div, round_up
from costmodel.ascend.dtypes import INPUT_TYPES
from costmodel.ascend.kernels import abilities
from costmodel.ascend.plan import FRACTAL, MAX_BLOCK, MAX_COUNT, AscendProblem, Plan
from costmodel.ascend.target import AscendTarget
from costmodel.ascend.walk import walk_of
from costmodel.target import Pins
from solver.field_search import FieldSearch

# Nearly every measured plan has K steps of 128 B, four to a load of its larger operand.
USUAL_STEP_BYTES = 128
USUAL_STEPS = 4


def _nearest_first(values: Iterable[int], usual: float) -> list[int]:
    return sorted(values, key=lambda value: (max(value / usual, usual / value), -value))


class AscendSearch(FieldSearch):
    target = AscendTarget()
    bounding_order = (
        "strategy",
        "baseM",
        "baseN",
        "usedCoreNum",
        "skSingleCoreK",
        "mTailCnt",
        "nTailCnt",
        "baseK",
        "stepKa",
        "stepKb",
    )

    def candidates(self, problem: AscendProblem, pins: Pins) -> dict[str, Sequence[int]]:
        chip, matmul, kernel = problem.chip, problem.matmul, abilities(problem)
        kind = INPUT_TYPES[matmul.dtype]
        cores = min(chip.cores, pins.get("usedCoreNum", chip.cores))
        tail_counts = range(1, cores + 1 if kernel.splits_last_round else 2)
        grain = kernel.base_k_multiple

        def lengths(size: int, multiple: int, other_length: int, buffer_bytes: int) -> range:
            longest = min(
                round_up(size, multiple), buffer_bytes // (2 * kind.bytes_of(other_length)), MAX_BLOCK
            )
            return range(multiple, max(longest, multiple) + 1, multiple)

        base_k = pins.get("baseK", grain)
        most_steps = min(
            ceil_div(matmul.k, base_k), chip.l1_bytes // (2 * kind.bytes_of(FRACTAL * base_k)), MAX_COUNT
        )
        steps = _nearest_first(range(1, max(1, most_steps) + 1), USUAL_STEPS)
        slices = (
            [ceil_div(matmul.k, count) for count in range(1, cores + 1)]
            if len(kernel.strategies) > 1
            else [matmul.k]
        )
        if base_k % grain:
            slices.append(base_k)
        fields = {
            "strategy": [strategy.value for strategy in kernel.strategies],
            "l1BufferNum": sorted({2, kernel.most_stages}),
            "dbL0C": (1, 2),
            "output": range(1 + kernel.writes_through_ub),
            "unit_flag": (1, 0),
            "mTailCnt": tail_counts,
            "nTailCnt": tail_counts,
            "skSingleCoreK": list(dict.fromkeys(slices)),
            "usedCoreNum": range(chip.cores, 0, -1),
            "baseM": _nearest_first(lengths(matmul.m, FRACTAL, grain, chip.l0a_bytes), chip.usual_base_m),
            "baseN": _nearest_first(lengths(matmul.n, FRACTAL, grain, chip.l0b_bytes), chip.usual_base_n),
            "baseK": _nearest_first(
                lengths(matmul.k, grain, FRACTAL, chip.l0a_bytes), USUAL_STEP_BYTES / kind.data_bytes
            ),
            "stepKa": steps,
            "stepKb": steps,
        }
        if not kernel.independent_steps:
            del fields["stepKa" if "stepKb" in pins and "stepKa" not in pins else "stepKb"]
        return fields

    def plan_of(self, problem: AscendProblem, pins: Pins, values: Mapping[str, Value]) -> Any:
        steps = values["stepKa"] if "stepKa" in values else values["stepKb"]
        return Plan(**{"stepKa": steps, "stepKb": steps, **pins, **values})

    def reductions(self, problem: AscendProblem, plan: Plan, pins: Pins) -> list[Value]:
        walk, k = walk_of(problem.matmul, plan), problem.matmul.k
        conditions = []
        if "skSingleCoreK" not in pins:
            conditions.append(plan.is_streamk | (plan.skSingleCoreK == k))
        if "usedCoreNum" not in pins:
            pieces = plan.mTailCnt * plan.nTailCnt * walk.k_slices
            conditions.append(plan.usedCoreNum <= walk.tiles * pieces + (plan.is_streamk & (pieces == 1)))
            # This follows from the line above and the rules, but is known before the pieces are.
            conditions.append((plan.usedCoreNum <= walk.tiles + 1) | (plan.usedCoreNum % walk.tiles == 0))
        if not {"stepKa", "stepKb"} & pins.keys():
            conditions += [steps <= ceil_div(k, plan.baseK) for steps in (plan.stepKa, plan.stepKb)]
        return conditions

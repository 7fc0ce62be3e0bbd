"""Fails if Huawei's compiler and tilesat disagree on a chip's buffers, or on whether a plan fits L1 and L0C.

Usage: check_capacity.py FOLDER_OF_THE_COMPILER. `make check-ascend` installs the compiler and runs this.
"""

import itertools
import random
import sys
from collections import Counter
from dataclasses import replace

from compiler import ELEMENT_TYPES, Compiler

from tilesat.costmodel.ascend.kernels import abilities
from tilesat.costmodel.ascend.plan import Plan
from tilesat.costmodel.matmul import Matmul
from tilesat.costmodel.registry import target_for
from tilesat.costmodel.rule import broken
from tilesat.hwprofiles.loader import load_profile
from tilesat.hwprofiles.names import cann_chips

UNKNOWN_TO_THE_COMPILER = ("Ascend910B2C", "Ascend910B4-1", "Ascend910_9363", "Ascend950PR_957bx")
CHIPS = [name for name in cann_chips() if name not in UNKNOWN_TO_THE_COMPILER]
# These kernels have the whole of L1, as the compiler's own does.
JUDGED = (("Ascend910B3", "catlass"), ("Ascend950PR_9589", "matmul-v3"))
# For each limit, chip and type.
PAIRS = 5
# The field that grows until the plan meets each limit.
GROWN = {"L1": ("stepKa", "stepKb"), "L0C": ("baseN",)}
LEAST = {"strategy": 0, "unit_flag": 0, "output": 0, "l1BufferNum": 2}
LEAST |= dict.fromkeys(("usedCoreNum", "stepKa", "stepKb", "dbL0C", "mTailCnt", "nTailCnt"), 1)
TARGET = target_for("matmul-v3")


def broken_rules(problem, plan):
    return {rule.name: rule.needed for rule in broken(TARGET.rules(problem, plan))}


def pairs_at_limit(problem, limit, rng):
    """The last legal plan before the limit, and the first that breaks it and nothing else."""
    kernel, k = abilities(problem), problem.matmul.k
    step = kernel.block_multiple if limit == "L0C" else 1
    while True:
        base_m, base_n = (rng.randrange(kernel.block_multiple, 513, kernel.block_multiple) for _ in "mn")
        plan = Plan(**LEAST, baseM=base_m, baseN=base_n, baseK=kernel.base_k_multiple, skSingleCoreK=k)
        legal = None
        while not (breaches := broken_rules(problem, plan)):
            legal = plan
            plan = replace(plan, **{name: getattr(plan, name) + step for name in GROWN[limit]})
        if legal and list(breaches) == [limit]:
            yield legal, plan


def chip_faults(compiler):
    for name in CHIPS:
        constants = load_profile(name).constants
        for key, value in compiler.chip(name).items():
            if constants[key].value != value:
                yield f"{name}: {key} is {constants[key].value}; the compiler has {value}"


def plan_faults(compiler, verdicts):
    for (name, kernel), dtype, limit in itertools.product(JUDGED, ELEMENT_TYPES, GROWN):
        problem = TARGET.problem(Matmul(4096, 65536, 4096, dtype=dtype), load_profile(name), kernel, {})
        pairs = pairs_at_limit(problem, limit, random.Random(f"{name} {dtype} {limit}"))
        for plan in itertools.chain.from_iterable(itertools.islice(pairs, PAIRS)):
            sizes = plan.baseM, plan.baseN, plan.baseK * plan.stepKa
            buffer, needed_bytes = compiler.overflow(name, dtype, *sizes)
            ours = broken_rules(problem, plan)
            verdicts[f"overflow {buffer}" if buffer else "fit"] += 1
            verdicts["with the bytes needed"] += bool(needed_bytes)
            if ours != ({buffer: needed_bytes or ours.get(buffer)} if buffer else {}):
                yield f"{name} {dtype} {sizes}: tilesat has {ours}; the compiler {buffer}, {needed_bytes}"


def main(binaries):
    compiler, verdicts = Compiler(binaries), Counter()
    faults = [*chip_faults(compiler), *plan_faults(compiler, verdicts)]
    counts = ", ".join(f"{count} {verdict}" for verdict, count in sorted(verdicts.items()))
    print(*faults, f"{len(CHIPS)} chips; plans: {counts}. {len(faults)} disagreements", sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))

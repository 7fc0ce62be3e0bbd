"""Whether the search proves its three best plans where K is long and the output small.

python -m benchmarks.long_k [SHAPES]
"""

import math
import random
import sys
import time

import tilesat

CHIPS = ("ascend-910b1", "ascend-910b2", "ascend-910b3", "ascend-910b4", "ascend-910c")
TOP = 3


def long_k_shapes(count: int, seed: int = 0) -> list[dict[str, object]]:
    """m and n from 8 to 1,024, and k from 8,192 to 262,144. Half of them are aligned."""
    draw = random.Random(seed)

    def size(low: int, high: int, multiple: int) -> int:
        return max(low, round(math.exp(draw.uniform(math.log(low), math.log(high))) / multiple) * multiple)

    return [
        {
            "m": size(8, 1024, multiple),
            "k": size(8192, 262_144, multiple**2),
            "n": size(8, 1024, multiple),
            "trans_b": draw.random() < 0.5,
            "dtype": draw.choice(["bf16", "bf16", "fp32"]),
            "hw": draw.choice(CHIPS),
        }
        for multiple in (draw.choice([1, 32]) for _ in range(count))
    ]


def is_proven_in_order(shape: dict[str, object]) -> bool:
    table = tilesat.batch([shape], kernel="matmul-v3", top=TOP)
    return list(table.status) == ["optimal"] * TOP and table.time_us.is_monotonic_increasing


def main() -> int:
    shapes, start = long_k_shapes(int(sys.argv[1]) if sys.argv[1:] else 300), time.process_time()
    failed = [shape for shape in shapes if not is_proven_in_order(shape)]
    for shape in failed:
        print("unproven or out of order:", shape)
    seconds = time.process_time() - start
    print(f"{len(shapes) - len(failed)} of {len(shapes)} shapes are proven and in order, in {seconds:.0f} s")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())

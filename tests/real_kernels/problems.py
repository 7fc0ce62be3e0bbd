"""Seeded rows for the kernels that tilesat writes whole."""

import math

TRITON_CHIPS = ("ascend-910b3", "ascend-910c", "ascend-950pr")


def size(rng, most):
    """Half are aligned, as in models."""
    drawn = round(math.exp(rng.uniform(0, math.log(most))))
    return drawn if rng.random() < 0.5 else -(-drawn // 16) * 16


def row(rng, kernel, most):
    is_triton = kernel == "triton"
    dtype = rng.choice(["fp16", "bf16", "fp32", *["int8"] * is_triton])
    return {
        "hw": rng.choice(TRITON_CHIPS) if is_triton else "ascend-950pr",
        "kernel": kernel,
        **{name: size(rng, most) for name in ("m", "k", "n")},
        "batch": rng.choice([1, 1, 3]),
        "dtype": dtype,
        "out_dtype": None if is_triton else rng.choice([dtype, dtype, "fp32"]),
        "trans_b": rng.randrange(2),
        "bias": rng.randrange(2) * (dtype != "int8"),
    }


def small_row(rng, kernel):
    """Every other one has small blocks on few cores, so that a core walks over several bands."""
    cells = row(rng, kernel, 300)
    if rng.random() < 0.5:
        return cells
    sizes = {"m": rng.randrange(130, 260), "k": rng.randrange(70, 200), "n": rng.randrange(33, 100)}
    pins = {"baseM": 16, "baseN": 32, "BLOCK_K": 64, "usedCoreNum": 5, "dbL0C": rng.choice([1, 2])}
    return cells | sizes | pins


def cannbot_config(rng):
    """A whole plan near the buffers' limits. About half are illegal."""
    cells = row(rng, "cannbot", 4096)
    steps, sides = rng.choice([1, 1, 2, 3, 4, 6]), [16 * rng.randrange(1, 21) for _ in range(2)]
    return cells | {
        **{"strategy": "basic", "usedCoreNum": 32, "baseM": sides[0], "baseN": sides[1]},
        **{"baseK": 16 * rng.randrange(1, 6), "stepKa": steps, "stepKb": steps},
        **{"l1BufferNum": rng.choice([2, 4]), "dbL0C": rng.choice([1, 2]), "unit_flag": rng.randrange(2)},
        **{"mTailCnt": 1, "nTailCnt": 1, "skSingleCoreK": cells["k"], "output": "direct"},
    }

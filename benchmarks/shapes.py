"""The shapes of the benchmark: seeded sets, and those whose vendor tilings are on record."""

import csv
import math
import random
from collections.abc import Callable
from importlib.resources import files

from tilesat.costmodel.matmul import MAX_PADDED_MACS, Matmul

# (k, n) of projections in MiniCPM5-1B, Llama-3.1-8B, Qwen2.5-7B and DeepSeek-V3.
_WEIGHTS = [
    (1536, 2048), (1536, 256), (1536, 4608), (4608, 1536), (1536, 130560),
    (4096, 4096), (4096, 1024), (4096, 14336), (14336, 4096), (4096, 128256),
    (3584, 18944), (18944, 3584), (7168, 576), (1536, 24576), (16384, 7168),
]  # fmt: skip


def _log_uniform(draw: random.Random, low: int, high: int) -> int:
    return round(math.exp(draw.uniform(math.log(low), math.log(high))))


def _prime_from(start: int) -> int:
    return next(n for n in range(start, 2 * start) if all(n % d for d in range(2, math.isqrt(n) + 1)))


def _projection(draw: random.Random) -> Matmul:
    return Matmul(draw.choice([1, 8, 32, 128, 512, 2048, 8192]), *draw.choice(_WEIGHTS), trans_b=True)


def _square(draw: random.Random) -> Matmul:
    size = 64 * _log_uniform(draw, 1, 256)
    return Matmul(size, size, size)


def _skinny(draw: random.Random) -> Matmul:
    sizes = [_log_uniform(draw, 1, 64), *(32 * _log_uniform(draw, 16, 2048) for _ in range(2))]
    draw.shuffle(sizes)
    return Matmul(sizes[0], sizes[1], sizes[2], trans_b=draw.random() < 0.5)


def _prime(draw: random.Random) -> Matmul:
    m, k, n = (_prime_from(_log_uniform(draw, 30, 20_000)) for _ in range(3))
    return Matmul(m, k, n, trans_b=draw.random() < 0.5)


def _huge(draw: random.Random) -> Matmul:
    while True:
        m, k, n = (1024 * _log_uniform(draw, 8, 2048) for _ in range(3))
        if m * k * n <= MAX_PADDED_MACS:
            return Matmul(m, k, n)


SETS: dict[str, Callable[[random.Random], Matmul]] = {
    "projections": _projection,
    "squares": _square,
    "skinny": _skinny,
    "primes": _prime,
    "huge": _huge,
}


def shape_set(name: str, count: int, seed: int = 0) -> list[Matmul]:
    draw = random.Random(f"{name} {seed}")
    return [SETS[name](draw) for _ in range(count)]


def vendor_shapes(*, with_types: bool) -> list[Matmul]:
    """Each distinct product once. Only Ascend has all of their types and layouts."""
    text = (files("tilesat.hwprofiles") / "vendor" / "matmul-v3-tilings.csv").read_text(encoding="utf-8")
    shapes = []
    for row in csv.DictReader(text.splitlines()):
        shape = Matmul(int(row["m"]), int(row["k"]), int(row["n"]))
        if with_types:
            flags = (row[name] == "1" for name in ("trans_a", "trans_b", "bias"))
            shape = Matmul(shape.m, shape.k, shape.n, 1, row["dtype"], "", row["out_dtype"], *flags)
        shapes.append(shape)
    return list(dict.fromkeys(shapes))

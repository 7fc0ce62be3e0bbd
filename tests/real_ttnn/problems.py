"""Seeded problems, as table cells. Each scenario has the layouts and shapes that a family is meant for."""

from tilesat.costmodel.tensix import FIDELITIES, TILE

DTYPES = ("bf16", "bf16", "bf16", "bfp8_b", "bfp4_b", "fp32")
INTERLEAVED = ("dram_interleaved", "dram_interleaved", "l1_interleaved")
WIDTH, HEIGHT, BLOCK = "l1_width_sharded", "l1_height_sharded", "l1_block_sharded"
BANKS = "dram_width_sharded"


def problem_cells(rng, scenario):
    return _types_and_settings(rng, has_activations=scenario != "reuse") | SCENARIOS[scenario](rng)


def default_cells(rng):
    """For a call with no config, which has no fused activation. Some tensor is in L1."""
    cells = _types_and_settings(rng, has_activations=False)
    cells |= rng.choice([*[_interleaved_a, _sharded_a] * 4, _shared_a])(rng)
    return cells | ({"l1_reserved": 64 * rng.randint(1, 16_000)} if rng.random() < 0.2 else {})


def _interleaved_a(rng):
    shape = _shape(rng, *rng.choice([(64, 64, 64), (200, 16, 200), (1024, 8, 16), (16, 32, 1024)]))
    layouts = {}
    while not any(layout.startswith("l1") for layout in layouts.values()):
        layouts = {name: rng.choice(INTERLEAVED[1:]) for name in ("in0_mem", "in1_mem", "out_mem")}
        layouts |= rng.choice([{}, {}, {"out_mem": rng.choice([WIDTH, HEIGHT, BLOCK])}])
    if rng.random() < 0.1:
        return shape | layouts | {"in0_mem": "l1_interleaved", "in1_mem": BANKS}
    return shape | layouts | _batch(rng, {}, {"shared_b": 1}) | rng.choice([{}, _transposes(rng)])


def _sharded_a(rng):
    layout, shape = rng.choice([(WIDTH, (8, 128, 256)), (HEIGHT, (256, 32, 32)), (BLOCK, (128, 64, 128))])
    outputs = [*INTERLEAVED, *[layout] * 4, rng.choice([WIDTH, HEIGHT, BLOCK])]
    cells = {
        "in0_mem": layout,
        "in1_mem": rng.choice([*INTERLEAVED * 5, BANKS]),
        "out_mem": rng.choice(outputs),
    }
    # Only with height shards is there any plan for a batch of B.
    own_b = [{}, {"in1_mem": HEIGHT}] if layout == HEIGHT and cells["in1_mem"] != BANKS else []
    return _shape(rng, *shape) | cells | _batch(rng, {"shared_b": 1}, *own_b)


def _types_and_settings(rng, has_activations):
    cells = {name: rng.choice(DTYPES) for name in ("dtype", "b_dtype", "out_dtype")}
    cells["bias"] = int(rng.random() < 0.25)
    if rng.random() < 0.5:
        cells["fidelity"] = rng.choice(FIDELITIES)
        cells |= {name: rng.randint(0, 1) for name in ("fp32_dest_acc", "packer_l1_acc")}
    if rng.random() < 0.2 and has_activations:
        cells["fused_activation"] = rng.choice(["silu", "gelu", "relu"])
    return cells


def _size(rng, most_tiles):
    power_of_two = 2 ** rng.randrange(most_tiles.bit_length())
    tiles = rng.choice([1, rng.randint(1, 8), power_of_two, *(rng.randint(1, most_tiles) for _ in range(2))])
    return TILE * tiles - rng.choice([0, 0, rng.randint(0, TILE - 1)])


def _shape(rng, *most_tiles):
    return {name: _size(rng, most) for name, most in zip("mkn", most_tiles, strict=True)}


def _transposes(rng):
    return {name: int(rng.random() < 0.25) for name in ("trans_a", "trans_b")}


def _batch(rng, *ways):
    return {"batch": rng.choice([2, 3, 8]), **rng.choice(ways)} if rng.random() < 0.3 else {}


def _in_dram(rng):
    batch = _batch(rng, {}, {"fuse_batch": 1}, {"shared_b": 1})
    return _shape(rng, 32 if batch else 256, 256, 256) | _transposes(rng) | batch


def _in_l1(rng):
    layouts = {name: rng.choice(INTERLEAVED[1:]) for name in ("in0_mem", "in1_mem", "out_mem")}
    return _shape(rng, 64, 64, 64) | _transposes(rng) | _batch(rng, {}, {"fuse_batch": 1}) | layouts


def _shared_a(rng):
    layouts = {name: rng.choice(INTERLEAVED) for name in ("in0_mem", "in1_mem", "out_mem")}
    sharded = rng.choice([*[{}] * 8, {"in0_mem": HEIGHT}, {"out_mem": HEIGHT}, {"in1_mem": BANKS}])
    batch = {"batch": rng.choice([2, 3, 8]), "shared_a": 1}
    return _shape(rng, 256, 32, 32) | batch | layouts | (sharded or _transposes(rng))


def _sharded(rng, shape, layout, weights):
    """A, the output, or both have the layout."""
    other = rng.choice(INTERLEAVED)
    in0_mem, out_mem = rng.choice([(layout, layout), (layout, other), (other, layout)])
    layouts = {"in0_mem": in0_mem, "in1_mem": rng.choice([*INTERLEAVED, *weights]), "out_mem": out_mem}
    return _shape(rng, *shape) | _batch(rng, {"fuse_batch": 1}) | layouts


def _sharded_weights(rng):
    layouts = {
        "in0_mem": rng.choice([*INTERLEAVED, HEIGHT]),
        "in1_mem": rng.choice([BANKS, BANKS, "any", WIDTH]),
        "out_mem": rng.choice([*INTERLEAVED, BLOCK]),
    }
    return _shape(rng, 32, 32, 128) | _batch(rng, {"fuse_batch": 1}, {"shared_b": 1}) | layouts


def _decode(rng):
    layouts = {"in0_mem": WIDTH, "in1_mem": rng.choice([BANKS, BANKS, "any"]), "out_mem": WIDTH}
    # With about as many tiles of K as cores, A's shards can crowd the workers out.
    crowded = {"k": TILE * rng.randint(88, 130), "n": TILE * 48 * rng.randint(1, 4)}
    # With few tiles of N, a bank's last workers can hold only padding.
    narrow = {"n": TILE * rng.randint(8, 48)}
    shape = _shape(rng, 1, 448, 448) | {"m": rng.choice([TILE, rng.randint(1, TILE + 8)])}
    return shape | rng.choice([{}, {}, crowded, narrow]) | layouts


def _attention(rng):
    cells = _shape(rng, 16, 16, 16) | {"batch": rng.choice([1, 2, 6, 16, 32, 300])}
    layouts = {name: rng.choice([*INTERLEAVED, HEIGHT, HEIGHT]) for name in ("in0_mem", "in1_mem", "out_mem")}
    return cells | rng.choice([_transposes(rng), layouts])


def _minimal(rng):
    layouts = {name: rng.choice(INTERLEAVED) for name in ("in0_mem", "out_mem")}
    layouts["in1_mem"] = rng.choice([*INTERLEAVED, BANKS, "any"])
    batch = _batch(rng, {"fuse_batch": 1}, {"shared_b": 1})
    return _shape(rng, 64, 128, 128) | batch | layouts | {"op": rng.choice(["minimal", "minimal", "any"])}


SCENARIOS = {
    "in DRAM": _in_dram,
    "in L1": _in_l1,
    "shared A": _shared_a,
    "width shards": lambda rng: _sharded(rng, (8, 128, 256), WIDTH, [WIDTH]),
    "height shards": lambda rng: _sharded(rng, (256, 16, 16), HEIGHT, []),
    "block shards": lambda rng: _sharded(rng, (64, 64, 64), BLOCK, [BANKS, "any"]),
    "sharded weights": _sharded_weights,
    "decode": _decode,
    "reuse": _attention,
    "minimal": _minimal,
}

"""Expert parallelism."""

import random
import statistics

import pytest

import tilesat
from support.commands import as_json


def experts(model="qwen3-30b-a3b", **options):
    """The row of the experts' down projection: 8 of 128 experts a token, each 768 wide."""
    shapes = tilesat.shapes(model, **options)
    return shapes[shapes.name.str.endswith("experts.down_proj")].iloc[0]


def test_a_device_holds_its_share_of_the_experts_whole():
    row, alone = experts(tokens=100, tp=4, ep=4), experts(tokens=100)
    assert (row.batch, row.m, row.k) == (32, 7, 768)
    assert row.group_rows == ";".join(["7"] * 8 + ["6"] * 24)
    assert row.weight_copies * 4 == alone.weight_copies and "group_rows" not in alone


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"tokens": 1, "ep": 4, "tp": 4}, (2, 1, 768)),
        ({"tokens": 1, "ep": 4}, (7, 2, 768)),
        ({"tokens": 1, "ep": 128}, (1, 8, 768)),
        ({"tokens": 512, "ep": 1}, (128, 32, 768)),
        ({"tokens": 512, "ep": 3}, (43, 96, 768)),
        ({"tokens": 512, "ep": 2, "tp": 4}, (64, 32, 384)),
        ({"tokens": 512, "ep": 16, "tp": 4}, (8, 128, 768)),
    ],
)
def test_experts_rows_and_width(options, expected):
    row = experts(**options)
    assert (row.batch, row.m, row.k) == expected
    assert len(row.group_rows.split(";")) == row.batch


def test_every_data_parallel_group_sends_its_tokens_to_the_experts():
    shapes = tilesat.shapes("deepseek-v3", tp=4, ep=32, tokens=2048)
    is_routed = shapes.name.str.startswith("mlp.experts")
    assert (set(shapes.m[is_routed]), set(shapes.m[~is_routed])) == ({512}, {2048})


@pytest.mark.parametrize("tokens", [2, 16, 50])
def test_the_experts_reached_are_those_of_random_routing(tokens):
    rng = random.Random(tokens)
    reached = [len({each for _ in range(tokens) for each in rng.sample(range(128), 8)}) for _ in range(200)]
    assert experts(tokens=tokens).batch == pytest.approx(statistics.mean(reached), abs=1)


def test_only_the_experts_change():
    plain, parallel = (as_json(f"shapes deepseek-v3 --tp 8 {flag}").rows for flag in ("", "--ep 8"))
    changed = [a["name"] for a, b in zip(plain, parallel, strict=True) if not a.items() <= b.items()]
    assert changed == ["mlp.experts.gate_up_proj", "mlp.experts.down_proj"]


@pytest.mark.parametrize(
    ("options", "words"),
    [({"ep": 256}, "only 128 experts"), ({"ep": 6, "tp": 4}, "must divide"), ({"ep": 0}, "ep must be")],
)
def test_an_impossible_layout_is_refused(options, words):
    with pytest.raises(tilesat.InputError, match=words):
        experts(**options)


def test_a_dense_model_says_that_nothing_changes():
    assert any("--ep changes nothing" in note for note in tilesat.shapes("qwen3-32b", ep=2).attrs["notes"])

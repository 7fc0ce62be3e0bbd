"""A torch module with example inputs as a source."""

import pytest
import torch
from torch import nn

import tilesat
from support.sources import read, said
from tilesat.hwprofiles.errors import InputError


class Layer(nn.Module):
    """One weight of 24 x 16, applied by the given function."""

    def __init__(self, apply, shape=(24, 16)):
        super().__init__()
        self.w, self.scale = nn.Parameter(torch.ones(shape)), nn.Parameter(torch.ones(16))
        self.multiply = apply

    def forward(self, x):
        return self.multiply(self, x)


class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.router = nn.Linear(16, 4)
        self.experts = nn.ModuleList(nn.Linear(16, 32) for _ in range(4))

    def forward(self, x):
        chosen = self.router(x).topk(2).indices
        return [expert(x[(chosen == index).any(-1)]) for index, expert in enumerate(self.experts)]


def shapes(module, inputs, columns=("m", "k", "n", "batch", "count")):
    return [tuple(row[name] for name in columns) for row in read((module, inputs)).rows]


@pytest.fixture(params=["cpu", "meta"])
def device(request):
    return request.param


def test_a_module_is_solved_like_any_source(device):
    module = nn.Sequential(nn.Linear(64, 128), nn.GELU(), nn.Linear(128, 32, bias=False))
    source = (module.to(device, torch.bfloat16), torch.ones(4, 8, 64, dtype=torch.bfloat16, device=device))
    table = tilesat.batch(source, hw="ascend-950pr")
    assert table[["name", "m", "k", "n", "dtype", "bias", "status"]].values.tolist() == [
        ["0", 32, 64, 128, "bf16", 1, "optimal"],
        ["2", 32, 128, 32, "bf16", 0, "optimal"],
    ]


@pytest.mark.parametrize(
    ("apply", "stored_nk"),
    [
        (lambda self, x: x @ self.w.T, 1),
        (lambda self, x: self.w @ x.mT, 1),
        (lambda self, x: torch.einsum("bmk,nk->bmn", x, self.w), 1),
        (lambda self, x: x.half() @ (self.w * self.scale).half().T, 1),
        (lambda self, x: x @ self.w.view(16, 24), 0),
        (lambda self, x: torch.bmm(x, self.w.T.expand(2, -1, -1)), 1),
        (lambda self, x: (y := x @ self.w.T) @ (y + self.w[:5, :1]).mT, 1),
    ],
)
def test_a_weight_is_found_however_it_is_applied(apply, stored_nk, device):
    found = shapes(Layer(apply).to(device), torch.ones(2, 5, 16), ("m", "k", "n", "batch", "trans_b"))
    assert found == [(10, 16, 24, 1, stored_nk)]


def test_a_stack_of_weights_is_a_batch():
    assert shapes(Layer(lambda self, x: x @ self.w, (3, 16, 8)), torch.ones(3, 5, 16)) == [(5, 16, 8, 3, 1)]


def test_torchs_fused_layers_show_their_matmuls(device):
    x = torch.ones(2, 10, 32, device=device)
    encoder = nn.TransformerEncoderLayer(32, 4, 48, batch_first=True, device=device)
    assert [shape[:3] for shape in shapes(encoder, x)] == [
        (20, 32, 96),
        (20, 32, 32),
        (20, 32, 48),
        (20, 48, 32),
    ]
    lstm = shapes(nn.LSTM(32, 8, batch_first=True, device=device), x)
    assert sum(m * k * n * count for m, k, n, _, count in lstm) == 20 * (32 + 8) * 4 * 8


def test_experts_are_one_row(device):
    assert shapes(Mixture().to(device), torch.randn(12, 16)) == [(12, 16, 4, 1, 1), (6, 16, 32, 4, 1)]


def test_inputs_may_be_a_tuple_or_keywords():
    attention, x, memory = nn.MultiheadAttention(16, 2), torch.ones(5, 1, 16), torch.ones(7, 1, 16)
    expected = [(5, 16, 16, 1, 1), (7, 16, 32, 1, 1), (5, 16, 16, 1, 1)]
    assert shapes(attention, (x, memory, memory)) == expected
    assert shapes(attention, {"query": x, "key": memory, "value": memory}) == expected


def test_the_module_is_left_as_it_was():
    module = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout().eval())
    read((module, torch.randn(8, 4)))
    assert [layer.training for layer in module] == [True, True, False]
    assert module[1].num_batches_tracked == 0
    assert not any(layer._forward_hooks or layer._forward_pre_hooks for layer in module.modules())


def test_what_is_left_out_is_named():
    module = Layer(lambda self, x: self.packed(x @ self.w.T))
    module.spare, module.packed = nn.Linear(2, 2), torch.ao.nn.quantized.dynamic.Linear(24, 8)
    assert "no matmul with them: spare, packed" in said(read((module, torch.ones(5, 16))))


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (nn.Linear(4, 4), {}, r"as the pair \(module, example_inputs\)"),
        ((nn.Linear(4, 4), torch.ones(2, 5)), {}, "fails on the example inputs.*cannot be multiplied"),
        ((nn.Linear(4, 4), torch.ones(2, 4)), {"tp": 2}, "no tensor-parallel plan"),
        ((nn.LazyLinear(4), torch.ones(2, 4)), {}, "fails on the example inputs"),
        ((nn.ReLU(), torch.ones(2, 4)), {}, "no matmul with a weight"),
    ],
)
def test_a_refusal_names_its_cause(source, options, message):
    with pytest.raises(InputError, match=message):
        read(source, **options)

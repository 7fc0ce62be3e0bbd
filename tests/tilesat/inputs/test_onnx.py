import sys

import numpy as np
import onnx
import onnx.parser
import pytest

from support.sources import SAMPLES, read, said, sizes
from tilesat.hwprofiles.errors import InputError


def model(inputs, body, opset=17, functions="", **weights):
    """A graph in ONNX's text syntax. A weight is an array, or the shape of one of floats."""
    opsets = f'["": {opset}, "com.microsoft": 1, "local": 1]'
    text = f"<ir_version: 8, opset_import: {opsets}> g ({inputs}) => (y) {{ {body} }} {functions}"
    built = onnx.parser.parse_model(text)
    for name, weight in weights.items():
        array = np.zeros(weight, np.float32) if isinstance(weight, tuple) else weight
        built.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return built.SerializeToString()


X, X8 = "float[batch, seq, 64] x", "int8[seq, 64] x"
W8, SCALE, ZERO = np.zeros((64, 32), np.int8), np.array(1, np.float32), np.array(0, np.int8)
FORMS = {
    "linear": (model(X, "p = MatMul(x, w) y = Add(b, p)", w=(64, 32), b=(32,)), {"bias": 1, "trans_b": 0}),
    "stored transposed": (model(X, "t = Transpose(w) y = MatMul(x, t)", w=(32, 64)), {"trans_b": 1}),
    "one b with a batch axis": (model(X, "y = MatMul(x, w)", w=(1, 64, 32)), {"batch": 1}),
    "gemm": (
        model("float[batch, 64] x", "y = Gemm<transB=1>(x, w, b)", w=(32, 64), b=(32,)),
        {"trans_b": 1, "bias": 1, "dtype": "fp32"},
    ),
    "gemm of a transposed a": (
        model("float[64, N] x", "y = Gemm<transA=1>(x, w)", w=(64, 32)),
        {"trans_a": 1, "bias": 0},
    ),
    "integer": (model(X8, "y = MatMulInteger(x, w)", w=W8), {"dtype": "int8", "out_dtype": "int32"}),
    "qlinear": (
        model(X8, "y = QLinearMatMul(x, s, z, w, s, z, s, z)", w=W8, s=SCALE, z=ZERO),
        {"dtype": "int8", "out_dtype": "int8"},
    ),
    "dequantised weight": (
        model(X, "d = DequantizeLinear(w, s) y = MatMul(x, d)", w=W8, s=SCALE),
        {"dtype": "fp32", "b_dtype": "int8"},
    ),
    "four bits": (
        model(X, "y = com.microsoft.MatMulNBits<K=64, N=32, bits=4>(x, w, s)", w=W8, s=SCALE),
        {"dtype": "fp32", "b_dtype": "int4"},
    ),
    "in a function": (
        model(
            X,
            "y = local.linear(x, w)",
            functions='<domain: "local", opset_import: ["": 17]> linear (a, b) => (c) { c = MatMul(a, b) }',
            w=(64, 32),
        ),
        {"count": 1},
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_a_matmul(form, saved):
    content, cells = FORMS[form]
    source = saved(content, tokens=(7,))
    assert sizes(source) == [(7, 64, 32)]
    assert source.rows[0].items() >= cells.items()
    assert "could not be inferred" not in said(source)


def test_shapes_that_the_graph_computes_are_followed_in_an_old_opset(saved):
    attention = """
        q = MatMul(x, w)  v = MatMul(x, w)
        shape = Shape(q)  length = Gather(shape, one)  lengths = Unsqueeze<axes=[0]>(length)
        target = Concat<axis=0>(ones, lengths, heads)  split = Reshape(q, target)
        queries = Transpose<perm=[0, 2, 1, 3]>(split)  keys = Transpose<perm=[0, 2, 3, 1]>(split)
        y = MatMul(queries, keys)
    """
    constants = {"one": np.array(1), "ones": np.array([1]), "heads": np.array([4, 16])}
    source = saved(model(X, attention, opset=11, w=(64, 64), **constants), tokens=(1, 100))
    assert sizes(source) == [(1, 64, 64), (1, 16, 1), (100, 64, 64), (100, 16, 100)]
    assert [(r["tokens"], r["batch"], r["count"]) for r in source.rows[2:]] == [(100, 1, 2), (100, 4, 1)]


def test_a_graph_without_a_length_is_listed_once(saved):
    source = saved(model("float[N, 2, 197, 64] x", "y = MatMul(x, w)", w=(64, 32)), tokens=(1, 2))
    assert (sizes(source), source.rows[0]["tokens"]) == ([(394, 64, 32)], None)
    assert "--tokens does not change it" in said(source)


def test_what_is_assumed_or_skipped_is_said(saved):
    body = "a = com.microsoft.Attention(x) p = MatMul(a, w) y = MatMul(p, a)"
    source = saved(model(X, body, w=(64, 32)), tokens=(7,), tp=2)
    assert sizes(source) == [(7, 64, 32)]
    for words in ("m is --tokens there", "inside 'Attention'", "1 node: the shapes", "--tp", "seq = 7"):
        assert words in said(source)


def test_matmuls_in_branches_are_not_passed_over_in_silence(saved):
    branch = "b () => (r) { r = MatMul(x, w) }"
    with pytest.raises(InputError, match="inside 'If' are not read"):
        saved(model(f"{X}, bool c", f"y = If<then_branch = {branch}, else_branch = {branch}>(c)", w=(64, 32)))


def test_external_weights_are_not_opened(tmp_path):
    linear = onnx.load_from_string(FORMS["linear"][0])
    onnx.save(linear, tmp_path / "m.onnx", save_as_external_data=True, location="data", size_threshold=0)
    (tmp_path / "data").unlink()
    assert sizes(read(tmp_path / "m.onnx")) == [(512, 64, 32)]


def test_without_the_library_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(InputError, match="'onnx' extra"):
        read(SAMPLES / "mlp.onnx")

"""Lists the matmuls of an ONNX graph. Equal ones become one row."""

import math
from collections import Counter
from collections.abc import Iterator
from io import BufferedReader
from typing import NamedTuple

import onnx
import onnx.inliner

from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.limits import MOST_BYTES, check_bytes, check_limit, reading
from tilesat.inputs.logs.batch_sizes import broadcast_sizes
from tilesat.inputs.logs.log_format import Shape, SkipRowError, logged_dtype, shape_of
from tilesat.inputs.onnx_graphs.shapes import Shapes
from tilesat.inputs.source import ModelOptions, Row, Source
from tilesat.tables.cells import counted

_MOST_NODES = 500_000


class _Inputs(NamedTuple):
    """The positions of an operator's arguments. A is the first."""

    b: int = 1
    bias: int | None = None


_OPERATORS = {
    "MatMul": _Inputs(),
    "Gemm": _Inputs(bias=2),
    "MatMulInteger": _Inputs(),
    "QLinearMatMul": _Inputs(b=3),
    # ONNX Runtime's own.
    "FusedMatMul": _Inputs(),
    "FusedGemm": _Inputs(bias=2),
    "QGemm": _Inputs(b=3, bias=6),
    "DynamicQuantizeMatMul": _Inputs(bias=4),
    "MatMulIntegerToFloat": _Inputs(bias=6),
    "MatMulNBits": _Inputs(bias=5),
}
_HIDES_MATMULS = ("matmul", "gemm", "einsum", "attention", "moe", "lstm", "gru", "rnn")


def read_onnx(stream: BufferedReader, options: ModelOptions) -> Source:
    with reading("ONNX file"):
        check_bytes(stream, MOST_BYTES, "bytes")
        model = onnx.load_model_from_string(stream.read())
        if model.functions:
            model = onnx.inliner.inline_local_functions(model)
        check_limit(len(model.graph.node), _MOST_NODES, "nodes")
        rows: list[Row] = []
        notes: list[str] = []
        for tokens in options.tokens:
            graph = _Graph(model, tokens)
            rows += graph.rows()
            notes += graph.notes
            if not graph.uses_tokens:
                notes.append("it has no symbolic length, so --tokens does not change it")
                break
    if not rows:
        raise InputError("; ".join(["no matmul could be read from this ONNX graph", *graph.skips()]))
    if options != ModelOptions(options.tokens):
        notes.append("--tp, --ep, --fuse and --head-rows do not change the sizes in an ONNX graph")
    return Source(rows, list(dict.fromkeys([*notes, *graph.skips()])))


class _Graph:
    """A graph at one token count."""

    def __init__(self, model: onnx.ModelProto, tokens: int) -> None:
        self._nodes, self._tokens = model.graph.node, tokens
        self._shapes = Shapes(model, tokens)
        self._makers = {name: node for node in self._nodes for name in node.output}
        self._constants = {tensor.name for tensor in model.graph.initializer}
        for node in self._nodes:
            if self._constants.issuperset(filter(None, node.input)):
                self._constants.update(node.output)
        self._biased = {name for node in self._nodes for name in self._given_a_bias(node)}
        self._skipped: Counter[str] = Counter()
        self.uses_tokens = self._shapes.has_length
        sizes = ", ".join(f"{symbol[:40]} = {size}" for symbol, size in self._shapes.symbols.items())
        self.notes = [f"symbolic sizes were set to {sizes[:300]}"] if sizes else []

    def rows(self) -> list[Row]:
        names: dict[Shape, list[str]] = {}
        for node in self._nodes:
            if node.op_type in _OPERATORS:
                try:
                    names.setdefault(shape_of(self._matmul(node)), []).append(node.name or node.op_type)
                except SkipRowError as skip:
                    self._skipped[str(skip)] += 1
            elif _hides_matmuls(node):
                self._skipped[f"the matmuls inside {node.op_type[:40]!r} are not read"] += 1
        used = sum(map(len, names.values()))
        self.notes.insert(0, f"ONNX graph: used {counted(used, 'node')} for {counted(len(names), 'matmul')}")
        tokens = self._tokens if self.uses_tokens else None
        return [
            {"name": nodes[0], **dict(shape), "count": len(nodes), "tokens": tokens}
            for shape, nodes in names.items()
        ]

    def skips(self) -> list[str]:
        return [f"skipped {counted(count, 'node')}: {why}" for why, count in self._skipped.most_common(12)]

    def _matmul(self, node: onnx.NodeProto) -> Row:
        inputs, settings = _OPERATORS[node.op_type], {each.name: each.i for each in node.attribute}
        if len(node.input) <= inputs.b or not node.output:
            raise SkipRowError("an input or the output is missing")
        if settings.get("transBatchA") or settings.get("transBatchB"):
            raise SkipRowError("its batch axis is transposed")
        a_name, b_name = node.input[0], node.input[inputs.b]
        trans_a, trans_b = bool(settings.get("transA")), bool(settings.get("transB"))
        b, b_dtype = _oriented(self._shapes.dims(b_name), trans_b), self._dtype(b_name)
        if node.op_type == "MatMulNBits":
            b, trans_b = [settings.get("K", 0), settings.get("N", 0)], True
            b_dtype = f"int{settings.get('bits', 4)}"
        elif self._is_transposed_weight(b_name):
            trans_b = not trans_b
        a = _oriented(self._shapes.dims(a_name), trans_a)
        if a is None and b is not None and len(b) == 2 and b_name in self._constants:
            a, self.uses_tokens = [self._tokens, b[0]], True
            self.notes.append("the rows that some weights see could not be inferred: m is --tokens there")
        if not a or not b:
            raise SkipRowError("the shapes of its inputs could not be inferred")
        bias = node.input[inputs.bias] if inputs.bias and inputs.bias < len(node.input) else ""
        return {
            **broadcast_sizes(a, b),
            "dtype": self._dtype(a_name) or (None if node.op_type == "MatMulNBits" else b_dtype),
            "b_dtype": b_dtype,
            "out_dtype": logged_dtype(self._shapes.type_name(node.output[0])),
            "trans_a": int(trans_a),
            "trans_b": int(trans_b),
            "bias": int(self._is_one_row(bias) or node.output[0] in self._biased),
        }

    def _dtype(self, name: str) -> str | None:
        """A quantised model may spell a matmul as a float one whose inputs are dequantised."""
        maker = self._makers.get(name)
        if maker is not None and maker.op_type == "DequantizeLinear" and maker.input:
            name = maker.input[0]
        return logged_dtype(self._shapes.type_name(name))

    def _is_transposed_weight(self, name: str) -> bool:
        maker = self._makers.get(name)
        is_matrix = name in self._constants and len(self._shapes.dims(name) or ()) == 2
        return is_matrix and maker is not None and maker.op_type == "Transpose"

    def _is_one_row(self, name: str) -> bool:
        dims = self._shapes.dims(name)
        return dims is not None and dims[-1:] > [1] and math.prod(dims[:-1]) == 1

    def _given_a_bias(self, node: onnx.NodeProto) -> Iterator[str]:
        """Exporters write a linear layer as a MatMul, then an Add of a stored row."""
        if node.op_type == "Add" and len(node.input) == 2:
            for result, added in (node.input, reversed(node.input)):
                if added in self._constants and self._is_one_row(added):
                    yield result


def _oriented(dims: list[int] | None, is_transposed: bool) -> list[int] | None:
    return [*dims[:-2], *reversed(dims[-2:])] if dims and is_transposed else dims


def _hides_matmuls(node: onnx.NodeProto) -> bool:
    """A fused operator, or a branch or loop with a matmul in its body."""
    inner = (each for attribute in node.attribute for each in attribute.g.node)
    return any(word in node.op_type.lower() for word in _HIDES_MATMULS) or any(map(_hides_matmuls, inner))

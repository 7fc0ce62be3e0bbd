"""The type and shape of each tensor in a graph, once its inputs have sizes.

Exporters compute shapes inside the graph (Shape, Gather, Concat, Reshape), which the library's inference only
partly follows. So it is run a node at a time, and the small tensors that hold sizes are computed on the way.
"""

import math
import re
import warnings
from contextlib import suppress

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

# Tensors of sizes are short. A longer one is data, which is never computed or loaded.
_MOST_VALUES = 64
_ARITHMETIC = frozenset(
    {"Add", "Sub", "Mul", "Div", "Mod", "Neg", "Min", "Max", "Floor", "Ceil", "ReduceProd", "Equal", "Where"}
    | {"Cast", "Concat", "Constant", "ConstantOfShape", "Expand", "Gather", "Identity", "Range", "Reshape"}
    | {"Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"}
)
_INTEGERS = (TensorProto.INT32, TensorProto.INT64)
_LENGTH = re.compile(r"seq|len|token|time|frame", re.IGNORECASE)
_NOT_A_LENGTH = re.compile(r"height|width|channel|feature|hidden|head|^[hwc]$", re.IGNORECASE)


class Shapes:
    def __init__(self, model: onnx.ModelProto, tokens: int) -> None:
        self._opsets = {each.domain.removeprefix("ai.onnx"): each.version for each in model.opset_import}
        self._types: dict[str, onnx.TypeProto] = {}
        self._values: dict[str, TensorProto] = {}
        # The size that was given to each symbolic axis of the inputs.
        self.symbols: dict[str, int] = {}
        self.has_length = False
        graph = model.graph
        for tensor in graph.initializer:
            self._set_constant(tensor.name, tensor)
        for value in graph.input:
            if value.name not in self._types:
                self._choose_sizes(value, tokens)
                self._types[value.name] = self._with_sizes(value)
        # The shapes that the file declares are used where the library does not know a node's operator.
        declared = {value.name: value for value in (*graph.value_info, *graph.output)}
        for node in graph.node:
            self._infer(node)
            for name in node.output:
                if self.dims(name) is None and name in declared:
                    self._types[name] = self._with_sizes(declared[name])

    def dims(self, name: str) -> list[int] | None:
        """None unless every size is known."""
        tensor = self._types.get(name, onnx.TypeProto()).tensor_type
        is_known = tensor.HasField("shape") and all(dim.HasField("dim_value") for dim in tensor.shape.dim)
        return [dim.dim_value for dim in tensor.shape.dim] if is_known else None

    def type_name(self, name: str) -> str:
        code = self._types.get(name, onnx.TypeProto()).tensor_type.elem_type
        return TensorProto.DataType.Name(code) if code and code in TensorProto.DataType.values() else ""

    def _choose_sizes(self, value: onnx.ValueInfoProto, tokens: int) -> None:
        tensor = value.type.tensor_type
        symbols = _symbols(value)
        # The one open axis of a matrix of features is its rows, whatever it is called.
        is_rows = len(symbols) == 1 and len(tensor.shape.dim) <= 2 and tensor.elem_type not in _INTEGERS
        for axis, symbol in symbols.items():
            is_batch = "batch" in symbol.lower() or (axis == 0 and not _LENGTH.search(symbol))
            if symbol in self.symbols or _NOT_A_LENGTH.search(symbol):
                continue
            if is_batch and not is_rows:
                self.symbols[symbol] = 1
            elif re.fullmatch(r"past\w*", symbol):
                self.symbols[symbol] = 0
            else:
                self.symbols[symbol], self.has_length = tokens, True

    def _with_sizes(self, value: onnx.ValueInfoProto) -> onnx.TypeProto:
        sized = onnx.TypeProto()
        sized.CopyFrom(value.type)
        for axis, symbol in _symbols(value).items():
            sized.tensor_type.shape.dim[axis].Clear()
            if symbol in self.symbols:
                sized.tensor_type.shape.dim[axis].dim_value = self.symbols[symbol]
        return sized

    def _set_constant(self, name: str, tensor: TensorProto) -> None:
        self._types[name] = onnx.helper.make_tensor_type_proto(tensor.data_type, list(tensor.dims))
        if math.prod(tensor.dims) <= _MOST_VALUES and tensor.data_location != TensorProto.EXTERNAL:
            self._values[name] = tensor

    def _infer(self, node: onnx.NodeProto) -> None:
        domain, inputs = node.domain.removeprefix("ai.onnx"), [name for name in node.input if name]
        # An unknown operator, or one that the sizes do not suit, leaves its outputs unknown.
        with suppress(Exception):
            schema = onnx.defs.get_schema(node.op_type, self._opsets[domain], domain)
            types = {name: self._types[name] for name in inputs}
            values = {name: self._values[name] for name in inputs if name in self._values}
            opsets = [onnx.helper.make_opsetid(*each) for each in self._opsets.items()]
            self._types |= onnx.shape_inference.infer_node_outputs(
                schema, node, types, values, opset_imports=opsets
            )
            for name, array in zip(node.output, self._computed(node, inputs), strict=False):
                self._set_constant(name, numpy_helper.from_array(array))

    def _computed(self, node: onnx.NodeProto, inputs: list[str]) -> list[np.ndarray]:
        if node.op_type == "Shape" and (dims := self.dims(inputs[0])) is not None:
            bounds = {each.name: each.i for each in node.attribute}
            return [np.array(dims[bounds.get("start") : bounds.get("end")], np.int64)]
        is_small = all(
            (dims := self.dims(name)) is not None and math.prod(dims) <= _MOST_VALUES for name in node.output
        )
        is_external = any(each.t.data_location == TensorProto.EXTERNAL for each in node.attribute)
        if node.op_type not in _ARITHMETIC or is_external or not is_small:
            return []
        arrays = {name: numpy_helper.to_array(self._values[name]) for name in inputs if name in self._values}
        if len(arrays) < len(set(inputs)):
            return []
        # The evaluator only heeds the opset of a whole graph.
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output]
        graph = onnx.helper.make_graph([node], "node", [], outputs)
        evaluator = ReferenceEvaluator(graph, opsets=self._opsets)
        with warnings.catch_warnings(action="ignore"):
            return [np.asarray(each) for each in evaluator.run(None, arrays)]


def _symbols(value: onnx.ValueInfoProto) -> dict[int, str]:
    """A name for each axis that has no size."""
    dims = enumerate(value.type.tensor_type.shape.dim)
    return {
        axis: dim.dim_param or f"{value.name}[{axis}]"
        for axis, dim in dims
        if not dim.HasField("dim_value") or dim.dim_value < 0
    }

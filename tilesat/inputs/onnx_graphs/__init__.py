"""ONNX files: the shapes of a graph, and its matmuls. Needs the `onnx` extra."""

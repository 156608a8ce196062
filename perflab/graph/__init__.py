"""ONNX graphs, with no engine."""

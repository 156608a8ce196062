"""Small ONNX models from text."""

from pathlib import Path

import onnx

HEADER = '<ir_version: 8, opset_import: ["" : 18, "ai.onnx.ml" : 3]>'


def model(text):
    return onnx.parser.parse_model(text if "ir_version" in text else HEADER + text)


def saved(text, name="model.onnx"):
    onnx.save(model(text), name)
    return Path(name).absolute()


RELU = "relu (float[N,4] x) => (float[N,4] y) { y = Relu(x) }"

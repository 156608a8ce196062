"""Small ONNX models from text."""

from pathlib import Path

import numpy as np
import onnx

HEADER = '<ir_version: 8, opset_import: ["" : 18, "ai.onnx.ml" : 3]>'


def model(text):
    return onnx.parser.parse_model(text if "ir_version" in text else HEADER + text)


def saved(text, name="model.onnx"):
    onnx.save(model(text), name)
    return Path(name).absolute()


RELU = "relu (float[N,4] x) => (float[N,4] y) { y = Relu(x) }"


def weighted(text, name="model.onnx", **weights):
    made = model(text)
    made.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(v), k) for k, v in weights.items())
    onnx.save(made, name)
    return Path(name).absolute()


def normal(*shape, seed=0, dtype="float32"):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)

"""Running passes and models in this process, which is quicker than `optimize` and its workers."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

from perflab.graph.passes.catalogue import catalogue
from perflab.graph.pipeline import Pipeline
from perflab.graph.transform import transform
from tests.support.errors import max_error

STANDARD = [name for name, spec in catalogue().items() if spec.standard]
OWN = ["map_ops", "fuse_reshapes", "drop_noop_views", "fold_shapes"]


def rewritten(model, names=STANDARD, shapes=None):
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in.onnx"), Path(folder, "out.onnx")
        source.write_bytes(model.SerializeToString())
        specs = [spec for name, spec in catalogue().items() if name in names]
        report = transform(source, Pipeline(specs, shapes or {}), target)
        return onnx.load(target), report


def session(model):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def assert_same(original, changed, feeds, tolerance=0):
    assert (changed.graph.input, changed.graph.output) == (original.graph.input, original.graph.output)
    before, after = session(original), session(changed)
    for feed in feeds:
        expected, actual = before.run(None, feed), after.run(None, feed)
        assert max_error(expected, actual) <= tolerance, onnx.printer.to_text(original) + onnx.printer.to_text(changed)


def ops(model):
    return [node.op_type for node in model.graph.node]

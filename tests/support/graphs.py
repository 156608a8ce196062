"""Running passes and models in this process, which is quicker than `optimize` and its workers."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

from perflab.graph import census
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


def renamed(model):
    """The same model, in which no node or value has the name that it had."""
    names = {"": ""}

    def new(name):
        return names.setdefault(name, f"v{len(names)}")

    for graph in census.graphs(model.graph):
        for value in (*graph.input, *graph.output, *graph.value_info, *graph.initializer):
            value.name = new(value.name)
        for node in graph.node:
            node.input[:], node.output[:] = list(map(new, node.input)), list(map(new, node.output))
            node.name = f"n{node.output[0]}"
            node.ClearField("metadata_props")
    return model

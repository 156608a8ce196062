"""Rewriting an ONNX file with perflab's passes, and making its inner tensors outputs."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from perflab.engines.protocol import Exposure, Rewriting, Shapes
from perflab.graph.accounts import PipelineReport
from perflab.graph.files import as_file, read_model
from perflab.graph.passes.catalogue import PassSpec


def _rewrite(
    source: Path, specs: Sequence[PassSpec], target: Path | None, shapes: Shapes, announce: Callable[[str], object]
) -> PipelineReport:
    # The lossy passes and other optimisers import onnxruntime themselves.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from perflab.graph.pipeline import Pipeline
    from perflab.graph.transform import transform

    return transform(source, Pipeline(specs, shapes, announce), target)


ONNX_REWRITING = Rewriting(_rewrite, ".onnx")


def _tensors(model: Path) -> dict[str, str]:
    nodes = [node for node in read_model(model).graph.node if node.op_type != "Constant"]
    return {
        name: f"{node.op_type} {node.name!r}" if node.name else node.op_type
        for node in nodes
        for name in node.output
        if name
    }


def _write(model: Path, names: Sequence[str], folder: Path) -> Path:
    import onnx

    copy = onnx.load(model, format="protobuf")
    inferred = onnx.shape_inference.infer_shapes(read_model(model)).graph.value_info
    types, outputs = {value.name: value for value in inferred}, {value.name for value in copy.graph.output}
    copy.graph.output.extend(types.get(name, onnx.ValueInfoProto(name=name)) for name in names if name not in outputs)
    return as_file(copy, folder)


ONNX_EXPOSURE = Exposure(_tensors, _write)

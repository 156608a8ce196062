"""Running an ONNX graph on onnxruntime, to learn of the values inside it. This happens in workers."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import onnx
from onnx import helper

from perflab.graph.census import graphs, subgraphs

_NO_TENSORS = {"SequenceConstruct", "SequenceEmpty", "SequenceErase", "SequenceInsert", "SequenceMap"}
_NO_TENSORS |= {"SplitToSequence", "Optional", "ZipMap"}


def reads(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and whatever its bodies read."""
    inner = [each for body in subgraphs(node) for each in graphs(body)]
    names = (name for body in inner for each in body.node for name in each.input)
    outputs = (value.name for body in inner for value in body.output)
    return list(dict.fromkeys(filter(None, [*node.input, *names, *outputs])))


def computed_tensors(model: onnx.ModelProto) -> dict[str, onnx.NodeProto]:
    """Those of the main graph that depend on an input, in order, each with the node that makes it."""
    graph = model.graph
    live = {value.name for value in graph.input} - {tensor.name for tensor in graph.initializer}
    types = onnx.shape_inference.infer_shapes(model).graph
    others = {
        each.name
        for each in (*types.value_info, *types.output)
        if each.type.WhichOneof("value") not in (None, "tensor_type")
    }
    found: dict[str, onnx.NodeProto] = {}
    for node in graph.node:
        if not live.isdisjoint(reads(node)):
            live.update(node.output)
            found |= {
                name: node for name in node.output if name and name not in others and node.op_type not in _NO_TENSORS
            }
    return found


def with_outputs(model: onnx.ModelProto, names: Iterable[str]) -> onnx.ModelProto:
    """A copy that gives these values too."""
    copy, known = onnx.ModelProto(), {value.name for value in model.graph.output}
    copy.CopyFrom(model)
    copy.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in known)
    return copy


def open_session(model: onnx.ModelProto, folder: Path, level: int = 0, save_to: Path | None = None) -> Any:
    """`folder` has the weights that are kept apart. At level 1 it runs the passes that keep a graph standard."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = ort.GraphOptimizationLevel(level), 3
    # In this order a Shape runs as soon as it can, and so holds no tensor for long.
    options.execution_order = ort.ExecutionOrder.PRIORITY_BASED if not save_to else ort.ExecutionOrder.DEFAULT
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder))
    if save_to:
        options.optimized_model_filepath = str(save_to)
        options.add_session_config_entry(
            "session.optimized_model_external_initializers_file_name", f"{save_to.name}.data"
        )
    return ort.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"], disabled_optimizers=["MatMulAddFusion"]
    )


def taken_by(model: onnx.ModelProto, feed: Mapping[str, Any]) -> dict[str, Any]:
    """A converter may drop an input that is never read."""
    return {value.name: feed[value.name] for value in model.graph.input if value.name in feed}


def shapes_on(
    model: onnx.ModelProto, folder: Path, names: list[str], feed: Mapping[str, Any]
) -> dict[str, tuple[int, ...]]:
    """Of the named tensors, on this input."""
    probes = [f"{name} (perflab's shape)" for name in names]
    copy = with_outputs(model, probes)
    copy.graph.node.extend(
        helper.make_node("Shape", [name], [probe]) for name, probe in zip(names, probes, strict=True)
    )
    found = open_session(copy, folder).run(probes, taken_by(model, feed)) if names else []
    return {name: tuple(shape.tolist()) for name, shape in zip(names, found, strict=True)}
